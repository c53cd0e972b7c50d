"""Iterative refinement: the host takes a grid's residual in float64, and a device solves for its error."""

import math
from contextlib import closing
from typing import NoReturn

import numpy as np

from ..devices.host import largest_size
from ..devices.poisson.host_passes import for_each_band, largest_in, neighbour_sums
from ..devices.poisson.levels import Method, SourceKind
from .conversion import Float32Field
from .cycles import Cycles
from .domain import Domain
from .estimate import FLOAT64_OVERFLOW, ROUNDING, Estimate
from .problem import Poisson
from .request import Goal

AIM_SHARE = 0.9  # of the goal, which may shrink with the grid's size
ROUND_GAIN = 1e-6  # the most that one round aims to shrink the error by
# Adding this many units and taking them away rounds values of up to one unit to multiples of 2**-50 units.
# Their Laplacian is then exact, so that there is no rounding for the equations to magnify.
ALIGNER = 6.0
MAX_SIZE = 2.0**1020  # beyond which that would overflow
ROUNDING_OF_A_ROUND = 2.0**-49  # in units: of the free cells and the fixed ones as above, and of the sum


class Residual(Float32Field):
    """A grid's residual, taken in float64 and given in `unit`s. No |u| is above one unit."""

    def __init__(self, domain: Domain, problem: Poisson, u: np.ndarray, unit: float) -> None:
        super().__init__(Method.MULTIGRID, problem.fixed)
        self._problem, self._unit = problem, unit
        self._u = domain.with_neighbours(u)
        self._rows_above = min(domain.rows.start, 1)  # that `_u` has before the process's own

    def compute(self, rows: slice, band: np.ndarray) -> None:
        first = max(rows.start, 1 - self._rows_above)
        stop = min(rows.stop, len(self._u) - 1 - self._rows_above)
        inner = slice(first - rows.start, stop - rows.start)  # the band's rows that are not the grid's edges
        if first < stop:
            np.divide(self._in_float64(first, stop), self._unit, out=band[inner], casting="same_kind")
        band[: inner.start] = band[inner.stop :] = band[:, 0] = band[:, -1] = 0
        if self._problem.fixed is not None:
            np.copyto(band, np.float32(0), where=self._problem.fixed[rows])

    def refuse(self, row: int, column: int) -> NoReturn:
        raise ValueError(FLOAT64_OVERFLOW)

    def _in_float64(self, first: int, stop: int) -> np.ndarray:
        around = self._u[first + self._rows_above - 1 : stop + self._rows_above + 1]
        aligned = np.add(around, ALIGNER * self._unit, dtype=np.float64)
        aligned -= ALIGNER * self._unit
        residual = neighbour_sums(aligned)
        aligned *= 4
        residual -= aligned[1:-1]
        residual += self._problem.source(slice(first, stop), out=aligned[1:-1])
        return residual


def refine(cycles: Cycles, problem: Poisson, u: np.ndarray, goal: Goal, known: Estimate) -> Estimate:
    """Improves the grid `u` in place, in rounds, from what is `known` of it."""
    domain, scale = cycles.domain, known.size
    if math.isinf(known.error):  # a solution is at least an eighth of its largest source; a guess need not be
        (source,) = domain.largest(largest_in(np.atleast_2d(problem.f)) * problem.h * problem.h)
        scale = max(scale, source / 8)
    # Float32 rounds the fixed values and the result.
    share_rounded = 2 * ROUNDING if u.dtype == np.float32 else 0
    best = math.inf
    while cycles.history.can_go_on:
        unit = _power_of_two_above(scale)
        aim = (goal(known.size) - share_rounded * known.size) * AIM_SHARE
        correction, left = _solve_for_error(cycles, problem, u, unit, aim)
        (size,) = domain.largest(_add(u, correction, unit))
        if not math.isfinite(size):
            raise ValueError(FLOAT64_OVERFLOW)
        rounding = ROUNDING_OF_A_ROUND * max(unit, size) + share_rounded * size
        # After a round that was cut short, all that is known is how far it moved the grid.
        known = Estimate(rounding + min(unit * left.error, known.error + unit * left.size), size)
        is_at_rounding = known.error <= 2 * rounding and unit <= 2 * size
        if known.error <= goal(size) or is_at_rounding or not known.error < best / 2:
            break
        best, scale = known.error, size
    return known


def _solve_for_error(
    cycles: Cycles, problem: Poisson, u: np.ndarray, unit: float, aim: float
) -> tuple[np.ndarray, Estimate]:
    """The float32 correction to `u`, and its own error and size, all in `unit`s."""

    def goal(size: float) -> float:
        return max(aim / unit, ROUND_GAIN * size)

    residual = Residual(cycles.domain, problem, u, unit)
    source = SourceKind.VARYING if problem.fixed is None else SourceKind.WITH_FIXED_CELLS
    with closing(cycles.domain.open(Method.MULTIGRID, source, _fill_with_zeros, residual)) as grid:
        estimate = cycles.run(grid, goal, residual.extent, unit=unit)
        return grid.read_own_rows(), estimate


def _fill_with_zeros(rows: slice, out: np.ndarray) -> None:
    for_each_band(out.shape, lambda band: out[band].fill(0))


def _add(u: np.ndarray, correction: np.ndarray, unit: float) -> float:
    """Returns the new largest |u|."""

    def add_band(rows: slice) -> float:
        u[rows] += np.multiply(correction[rows], unit, dtype=u.dtype)
        return largest_size(u[rows])

    return float(np.max(for_each_band(u.shape, add_band), initial=0))


def _power_of_two_above(size: float) -> float:
    if not size <= MAX_SIZE:
        raise ValueError(FLOAT64_OVERFLOW)
    mantissa, exponent = math.frexp(size)
    return size if mantissa == 0.5 else 2.0**exponent
