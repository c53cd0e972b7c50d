"""The equations of one conduction problem: checked, and scaled into the range that devices work in."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...devices.poisson.conductor import HELD, Stencil
from ...devices.poisson.spans import Span, as_slice
from ...hardware.jobs.conduction import MIN_CONDUCTANCE_LOG2
from ...support.arguments import require_memory
from ..given_rows import GivenRows
from ..problem import Spacing, check_fixed, check_shape, check_sides, check_spacing
from .fields import CellValues, bad_value, check_material
from .regions import Regions, connected_regions

MAX_CONDUCTANCE_LOG2 = 24  # the largest conductance or loss is scaled to just below this
MIN_CONDUCTANCE = 2.0**MIN_CONDUCTANCE_LOG2
MAX_SPAN = 1e12  # between the largest and the least, which then stays above MIN_CONDUCTANCE
_BYTES_PER_CELL = 120  # the equations in float64 and float32, the levels, and the grids of a solve


@dataclass(frozen=True, eq=False)
class Geometry:
    """The conductances of the faces between cells, and which cells are free to change.

    Conductances and losses are float64, and have been multiplied by `scale`, a power of two.
    Its grids and indices are those of the rows that are `given`, which under MPI may be only some.
    """

    given: GivenRows
    scale: float
    # As in `Stencil`. These three also have the row before and the row after, where the grid has those.
    east: np.ndarray
    south: np.ndarray
    loss: np.ndarray  # zero at the held cells
    free: np.ndarray  # a mask
    free_cells: int  # in the whole grid
    held: np.ndarray  # the flat indices of the cells that are not free
    # Regions that touch no fixed value and have no loss. Their level is not set by the equations, so one cell
    # of each, its pin, is held while the rest is solved.
    floating: Regions | None
    pins: np.ndarray  # as flat indices in the whole grid
    held_by_user: np.ndarray  # the held cells without the pins
    least_conductance: float  # leaving out those that are zero
    greatest_conductance: float
    least_region_loss: float  # the least total loss of a region that only its loss holds, or infinity
    has_walls: bool  # whether some cells without conductance lie among the others, and not only round them

    @property
    def shape(self) -> tuple[int, int]:
        return self.given.own_shape

    @property
    def cells(self) -> int:
        """In the whole grid."""
        return math.prod(self.given.shape)

    def in_rows(self, given: GivenRows) -> "Geometry":
        """Some of a whole grid's rows. They are copies, so that the rest can be freed."""
        rows, around = as_slice(given.rows), as_slice(_with_neighbours(given).held)
        return replace(
            self,
            given=given,
            east=self.east[around].copy(),
            south=self.south[around].copy(),
            loss=self.loss[around].copy(),
            free=self.free[rows].copy(),
            held=given.among_own(self.held),
            floating=self.floating and self.floating.in_rows(given),
            held_by_user=given.among_own(self.held_by_user),
        )

    def stencil(self) -> Stencil:
        """The equations as a device takes them."""
        loss = self.loss.astype(np.float32)
        loss *= loss >= MIN_CONDUCTANCE
        loss.ravel()[self.held] = HELD
        return Stencil(self.east.astype(np.float32), self.south.astype(np.float32), loss)

    def residual(self, u: np.ndarray, f: np.ndarray) -> np.ndarray:
        """The heat that each free cell gains, in float64 and the user's units. It is zero at the others."""
        u = self.given.with_neighbours(u)
        inflow = self.loss * -u
        across, down = self.east[:, :-1] * np.diff(u, axis=1), self.south[:-1] * np.diff(u, axis=0)
        inflow[1:-1, 1:-1] += np.diff(across[1:-1], axis=1) + np.diff(down[:, 1:-1], axis=0)
        residual = inflow[_with_neighbours(self.given).own] / self.scale + f
        residual.ravel()[self.held] = 0
        return residual


class Scaling(NamedTuple):
    """A geometry's `scale`, and some values that have been multiplied by it."""

    scale: float
    down: float  # the conductance of a face toward the next row, where k is 1
    across: float  # and toward the next column
    least_conductance: float
    greatest_conductance: float


def make_geometry(
    shape: Any, h: Spacing, fixed: ArrayLike | None, k: ArrayLike | None, loss: ArrayLike | None
) -> Geometry:
    shape = check_sides(shape)
    check_shape(shape)
    require_memory(shape, _BYTES_PER_CELL, "a grid")
    spacings = check_spacing(h)
    conductivity = check_material(1 if k is None else k, "k", shape)
    losses = check_material(0 if loss is None else loss, "loss", shape)
    fixed_cells = check_fixed(fixed, shape)

    scaling = _choose_scaling(conductivity, losses.greatest, *spacings)
    east, south = _faces(conductivity.values, shape, scaling)
    conducts = np.broadcast_to(conductivity.values > 0, shape)
    free = conducts.copy()
    if fixed_cells is not None:
        free &= ~fixed_cells
    free[[0, -1]] = free[:, [0, -1]] = False
    scaled_loss = np.multiply(free, np.multiply(losses.values, scaling.scale, dtype=np.float64), order="C")

    has_insulators = conductivity.least == 0
    floating, least_region_loss = None, math.inf
    if has_insulators:
        floating, least_region_loss = _split_by_loss(_detached_regions(free, conducts), scaled_loss)
    held = held_by_user = np.flatnonzero(~free)
    pins = floating.middles() if floating else np.empty(0, int)
    if floating:
        held = np.append(held_by_user, pins)
        free.ravel()[pins] = False
    return Geometry(
        given=GivenRows(shape),
        scale=scaling.scale,
        east=east,
        south=south,
        loss=scaled_loss,
        free=free,
        free_cells=free.size - len(held),
        held=held,
        floating=floating,
        pins=pins,
        held_by_user=held_by_user,
        least_conductance=scaling.least_conductance,
        greatest_conductance=scaling.greatest_conductance,
        least_region_loss=least_region_loss,
        has_walls=has_insulators and _has_walls(conducts),
    )


def _with_neighbours(given: GivenRows) -> Span:
    return Span.around(given.rows, 1, given.shape[0])


def _choose_scaling(k: CellValues, greatest_loss: float, down: float, across: float) -> Scaling:
    """Brings the greatest conductance or loss to the top of the devices' range."""
    if not k.greatest:  # every cell is held, so any scale will do
        return _choose_scaling(CellValues.of(np.ones(())), 0.0, 1.0, 1.0)
    least_k = k.least or float(np.min(k.values, where=k.values > 0, initial=k.greatest))
    finer, coarser = sorted((down, across))
    least, greatest = least_k / coarser / coarser, k.greatest / finer / finer
    top = max(greatest, greatest_loss)
    if not 1e-200 < top < 1e200:
        raise ValueError(f"k / h² and loss reach {top:g}; choose units that bring them nearer to 1")
    if top > MAX_SPAN * least:
        problem = (
            f"gives a conductance k / h² of {least:g}, more than {MAX_SPAN:g} times below the greatest "
            f"conductance or loss, {top:g}; use k = 0 for an insulator, and `fixed` to hold a value"
        )
        raise bad_value(k.values, "k", k.values == least_k, problem)
    scale = 2.0 ** (MAX_CONDUCTANCE_LOG2 - math.frexp(top)[1])
    return Scaling(scale, scale / down / down, scale / across / across, least * scale, greatest * scale)


def _faces(k: np.ndarray, shape: tuple[int, int], scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Toward the east and the south: the harmonic mean of each face's two cells, times its axis's factor."""
    with np.errstate(divide="ignore"):  # `abs` keeps a k of -0 from having a resistivity of minus infinity
        resistivity = np.broadcast_to(np.divide(1, np.abs(k), dtype=np.float64), shape)
    east, south = np.empty(shape), np.empty(shape)
    np.add(resistivity[:, :-1], resistivity[:, 1:], out=east[:, :-1])
    np.add(resistivity[:-1], resistivity[1:], out=south[:-1])
    east[:, -1] = south[-1] = math.inf  # these faces lead out of the grid
    np.divide(2 * scaling.across, east, out=east)
    np.divide(2 * scaling.down, south, out=south)
    return east, south


def _detached_regions(free: np.ndarray, conducts: np.ndarray) -> Regions:
    """The regions of free cells in which none has a held neighbour that conducts."""
    held = conducts & ~free
    is_beside_held = np.zeros_like(held)
    is_beside_held[1:-1, 1:-1] = held[:-2, 1:-1] | held[2:, 1:-1] | held[1:-1, :-2] | held[1:-1, 2:]
    regions = connected_regions(free)
    return regions.only(regions.sums(is_beside_held) == 0)


def _split_by_loss(detached: Regions, loss: np.ndarray) -> tuple[Regions | None, float]:
    """The regions that have no loss, and the least total loss among the others."""
    if not loss.any():
        return detached if detached.count else None, math.inf
    losses, losses_on_device = detached.sums(loss), detached.sums(loss * (loss >= MIN_CONDUCTANCE))
    if (is_too_small := (losses > 0) & (losses_on_device == 0)).any():
        row, column = divmod(int(detached.middles()[is_too_small][0]), loss.shape[1])
        raise ValueError(
            f"the region round cell ({row}, {column}) touches no fixed value, and its loss is more than "
            f"{MAX_SPAN:g} times below the greatest conductance k / h²; make that loss 0, or larger"
        )
    floating = detached.only(losses == 0)
    return floating if floating.count else None, float(np.min(losses, where=losses > 0, initial=math.inf))


def _has_walls(conducts: np.ndarray) -> bool:
    """Whether the inner cells that conduct are anything but a whole rectangle."""
    inner = conducts[1:-1, 1:-1]
    rows, columns = np.flatnonzero(inner.any(axis=1)), np.flatnonzero(inner.any(axis=0))
    return bool(len(rows)) and not inner[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].all()
