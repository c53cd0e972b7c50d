"""The equations of one conduction problem: checked, and scaled into the range that devices work in."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...devices.poisson.conductor import HELD, Stencil
from ...devices.poisson.spans import Span, as_slice
from ...hardware.jobs.conduction import MIN_CONDUCTANCE_LOG2
from ...support.arguments import OperandError, as_numbers, check_real, check_whole, require_memory
from ..given_rows import GivenRows
from ..problem import check_fixed, check_shape
from .regions import Regions, connected_regions

MAX_CONDUCTANCE_LOG2 = 24  # the largest conductance or loss is scaled to just below this
MIN_CONDUCTANCE = 2.0**MIN_CONDUCTANCE_LOG2
MAX_SPAN = 1e12  # between the largest and the least, which then stays above MIN_CONDUCTANCE
_BYTES_PER_CELL = 120  # the equations in float64 and float32, the levels, and the grids of a solve

Spacing = float | tuple[float, float]


@dataclass(frozen=True, eq=False)
class Geometry:
    """Conductances and losses are float64, and have been multiplied by `scale`, a power of two.

    Its grids and indices are those of the rows that are `given`, which under MPI may be only some.
    """

    given: GivenRows
    scale: float
    east: np.ndarray  # these three also have the row before and the row after, where the grid has those
    south: np.ndarray
    loss: np.ndarray  # zero at the held cells
    free: np.ndarray
    free_cells: int  # in the whole grid
    held: np.ndarray  # the flat indices of the others
    # Regions that touch no fixed value and have no loss. Their level is not set by the equations, so one cell
    # of each, its pin, is held while the rest is solved.
    floating: Regions | None
    pins: np.ndarray  # as flat indices in the whole grid
    kept: np.ndarray  # the held cells without the pins
    least_conductance: float  # leaving out those that are zero
    greatest_conductance: float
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
            kept=given.among_own(self.kept),
        )

    def stencil(self) -> Stencil:
        loss = self.loss.astype(np.float32)
        loss *= loss >= MIN_CONDUCTANCE
        loss.ravel()[self.held] = HELD
        return Stencil(self.east.astype(np.float32), self.south.astype(np.float32), loss)

    def inflow(self, u: np.ndarray) -> np.ndarray:
        """The heat that flows into each cell less its loss, in float64. That of a held cell means nothing."""
        u = self.given.with_neighbours(u)
        inflow = self.loss * -u
        across, down = self.east[:, :-1] * np.diff(u, axis=1), self.south[:-1] * np.diff(u, axis=0)
        inflow[1:-1, 1:-1] += np.diff(across[1:-1], axis=1) + np.diff(down[:, 1:-1], axis=0)
        return inflow[_with_neighbours(self.given).own]


def make_geometry(
    shape: Any, h: Spacing, fixed: ArrayLike | None, k: ArrayLike | None, loss: ArrayLike | None
) -> Geometry:
    shape = check_sides(shape)
    check_shape(shape)
    require_memory(shape, _BYTES_PER_CELL, "a grid")
    down, across = check_spacing(h)
    conductivity, least_k, greatest_k = check_material(1 if k is None else k, "k", shape)
    losses, _, greatest_loss = check_material(0 if loss is None else loss, "loss", shape)
    fixed_cells = check_fixed(fixed, shape)

    conducts = np.broadcast_to(conductivity > 0, shape)
    free = conducts.copy()
    if fixed_cells is not None:
        free &= ~fixed_cells
    free[[0, -1]] = free[:, [0, -1]] = False
    insulates = least_k == 0
    if insulates:
        least_k = float(np.min(conductivity, where=conductivity > 0, initial=greatest_k))
    if not greatest_k:  # every cell is held, so any scale will do
        least_k, greatest_k, greatest_loss, down, across = 1.0, 1.0, 0.0, 1.0, 1.0
    finer, coarser = sorted((down, across))
    least, greatest = least_k / coarser / coarser, greatest_k / finer / finer
    scale = _scale(conductivity, least_k, least, max(greatest, greatest_loss))

    east, south = _faces(conductivity, shape, scale / across / across, scale / down / down)
    scaled_loss = np.multiply(free, np.multiply(losses, scale, dtype=np.float64), order="C")
    floating = _floating_regions(free, conducts, scaled_loss) if insulates else None
    held = kept = np.flatnonzero(~free)
    pins = floating.middles() if floating else np.empty(0, int)
    if floating:
        held = np.append(kept, pins)
        free.ravel()[pins] = False
    return Geometry(
        given=GivenRows(shape),
        scale=scale,
        east=east,
        south=south,
        loss=scaled_loss,
        free=free,
        free_cells=free.size - len(held),
        held=held,
        floating=floating,
        pins=pins,
        kept=kept,
        least_conductance=least * scale,
        greatest_conductance=greatest * scale,
        has_walls=insulates and _has_walls(conducts),
    )


def check_spacing(h: Any) -> tuple[float, float]:
    """Down and across."""
    spacings = list(h) if np.ndim(h) == 1 else [h, h]
    if len(spacings) != 2:
        raise ValueError(f"h must be one number, or the two spacings (down, across), not {h!r}")
    down, across = (check_real(spacing, "h", zero_allowed=False) for spacing in spacings)
    return down, across


def check_field(values: ArrayLike, name: str, shape: tuple[int, int]) -> tuple[np.ndarray, float, float]:
    """One finite number or a grid of them, with the least and the greatest."""
    field = as_numbers(values, name)
    if field.ndim and field.shape != shape:
        raise ValueError(f"{name} must have the grid's shape, {shape}, or be one number, not {field.shape}")
    if not field.size:  # an MPI rank may have no rows
        return field, math.inf, -math.inf
    least, greatest = float(field.min()), float(field.max())
    if not (math.isfinite(least) and math.isfinite(greatest)):
        raise _bad_value(field, name, ~np.isfinite(field), "is not a finite number")
    return field, least, greatest


def check_sides(shape: Any) -> tuple[int, int]:
    """Of a grid, or of any of its rows."""
    if np.ndim(shape) != 1:
        raise TypeError(f"shape must be (rows, columns), not {shape!r}")
    sides = tuple(check_whole(side, "each side of shape") for side in shape)
    if len(sides) != 2 or min(sides) < 0:
        check_shape(sides)
    return sides[0], sides[1]


def check_material(values: ArrayLike, name: str, shape: tuple[int, int]) -> tuple[np.ndarray, float, float]:
    field, least, greatest = check_field(values, name, shape)
    if least < 0:
        raise _bad_value(field, name, field < 0, f"is negative, and {name} must be 0 or more")
    return field, least, greatest


def _with_neighbours(given: GivenRows) -> Span:
    return Span.around(given.rows, 1, given.shape[0])


def _bad_value(field: np.ndarray, name: str, wrong: np.ndarray, problem: str) -> ValueError:
    if not field.ndim:
        return ValueError(f"{name}: {field} {problem}")
    index = tuple(np.argwhere(wrong)[0].tolist())
    return OperandError(name, index, f"{field[index]} {problem}")


def _scale(conductivity: np.ndarray, least_k: float, least: float, greatest: float) -> float:
    """`least` and `greatest` are of the conductances, and `greatest` of the losses too."""
    if not 1e-200 < greatest < 1e200:
        raise ValueError(f"k / h² and loss reach {greatest:g}; choose units that bring them nearer to 1")
    if greatest > MAX_SPAN * least:
        problem = (
            f"gives a conductance k / h² of {least:g}, more than {MAX_SPAN:g} times below the greatest "
            f"conductance or loss, {greatest:g}; use k = 0 for an insulator, and `fixed` to hold a value"
        )
        raise _bad_value(conductivity, "k", conductivity == least_k, problem)
    return 2.0 ** (MAX_CONDUCTANCE_LOG2 - math.frexp(greatest)[1])


def _faces(
    conductivity: np.ndarray, shape: tuple[int, int], across: float, down: float
) -> tuple[np.ndarray, np.ndarray]:
    """The harmonic mean of each face's two cells, times its axis's factor."""
    east, south = np.zeros(shape), np.zeros(shape)
    with np.errstate(divide="ignore"):
        resistivity = np.broadcast_to(np.divide(1, np.abs(conductivity), dtype=np.float64), shape)
    np.add(resistivity[:, :-1], resistivity[:, 1:], out=east[:, :-1])
    np.add(resistivity[:-1], resistivity[1:], out=south[:-1])
    np.divide(2 * across, east[:, :-1], out=east[:, :-1])
    np.divide(2 * down, south[:-1], out=south[:-1])
    return east, south


def _floating_regions(free: np.ndarray, conducts: np.ndarray, loss: np.ndarray) -> Regions | None:
    anchors = conducts & ~free
    anchored = loss >= MIN_CONDUCTANCE
    anchored[1:-1, 1:-1] |= anchors[:-2, 1:-1] | anchors[2:, 1:-1] | anchors[1:-1, :-2] | anchors[1:-1, 2:]
    regions = connected_regions(free)
    floating = regions.only(regions.sums(anchored) == 0)
    if not floating.count:
        return None
    if (lossy := floating.sums(loss) > 0).any():
        row, column = divmod(int(floating.middles()[lossy][0]), free.shape[1])
        raise ValueError(
            f"the region round cell ({row}, {column}) touches no fixed value, and its loss is more than "
            f"{MAX_SPAN:g} times below the greatest conductance k / h²; make that loss 0, or larger"
        )
    return floating


def _has_walls(conducts: np.ndarray) -> bool:
    """Whether the inner cells that conduct are anything but a whole rectangle."""
    inner = conducts[1:-1, 1:-1]
    rows, columns = np.flatnonzero(inner.any(axis=1)), np.flatnonzero(inner.any(axis=0))
    return bool(len(rows)) and not inner[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].all()
