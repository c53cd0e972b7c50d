"""Iterative refinement: the host takes a float64 grid's residual, and a device solves for its error."""

import math
from contextlib import closing
from typing import NoReturn

import numpy as np

from ..devices.host import largest_size
from ..devices.poisson.host_passes import for_each_band
from ..devices.poisson.levels import Method, Source
from ..devices.poisson.numpy_levels import laplacian
from .conversion import Float32Field
from .cycles import Cycles, Goal
from .domain import Domain
from .estimate import Estimate
from .problem import Poisson

ROUND_GAIN = 1e-6  # the most that one round aims to shrink the error by
# Added to values between -1 and 1, this puts them all between 4 and 8, where they are multiples of 2**-50.
# Their Laplacian is then exact, so that there is no rounding for the equations to magnify.
COMMON_EXPONENT = 6.0
ROUNDING_OF_A_ROUND = 2.0**-49  # in units: of the free cells and the fixed ones as above, and of the sum


class Residual(Float32Field):
    """The residual of a float64 grid in `unit`s, where no |u| is above one unit."""

    def __init__(self, domain: Domain, problem: Poisson, u: np.ndarray, unit: float) -> None:
        super().__init__(Method.MULTIGRID, problem.fixed)
        self._problem, self._unit = problem, unit
        self._u = domain.with_neighbours(u)
        self._rows_above = min(domain.rows.start, 1)  # that `_u` has before the process's own

    def compute(self, rows: slice, band: np.ndarray) -> None:
        # The rows that have one above and one below: in `_u`, and in the process's own.
        first = max(rows.start + self._rows_above, 1)
        stop = min(rows.stop + self._rows_above, len(self._u) - 1)
        inner = slice(first - self._rows_above, stop - self._rows_above)
        shifted = self._u[first - 1 : stop + 1] / self._unit
        shifted += COMMON_EXPONENT
        residual = self._problem.source(inner)[:, 1:-1]
        residual /= self._unit
        residual += laplacian(shifted)
        band[...] = 0
        band[inner.start - rows.start : inner.stop - rows.start, 1:-1] = residual
        if self._problem.fixed is not None:
            np.copyto(band, np.float32(0), where=self._problem.fixed[rows])

    def refuse(self, row: int, column: int) -> NoReturn:
        raise ValueError("the residual overflowed float64; scale u and f down")


def refine(cycles: Cycles, problem: Poisson, u: np.ndarray, goal: Goal, known: Estimate) -> Estimate:
    """Improves the float64 grid `u` in place, in rounds, from what is `known` of it."""
    domain = cycles.domain
    # A solution is at least an eighth of its largest source, which a first guess need not be.
    (scale,) = domain.largest(max(known.size, largest_size(problem.f) * problem.h * problem.h / 8))
    best = math.inf
    while cycles.can_go_on:
        unit = _power_of_two_above(scale)
        correction, left = _solve_for_error(cycles, problem, u, unit, goal(known.size) / 2)
        (size,) = domain.largest(_add(u, correction, unit))
        if not math.isfinite(size):
            raise ValueError("the solution overflowed float64; scale u and f down")
        rounding = ROUNDING_OF_A_ROUND * max(unit, size)
        known = Estimate(rounding + unit * min(left.error, known.error / unit + left.size), size)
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
    source = Source.VARYING if problem.fixed is None else Source.WITH_FIXED_CELLS
    with closing(cycles.domain.open(Method.MULTIGRID, source, _fill_with_zeros, residual)) as grid:
        estimate = cycles.run(grid, goal, residual.extent, unit=unit)
        return grid.read_own_rows(), estimate


def _fill_with_zeros(rows: slice, out: np.ndarray) -> None:
    for_each_band(out.shape, lambda band: out[band].fill(0))


def _add(u: np.ndarray, correction: np.ndarray, unit: float) -> float:
    """Returns the new largest |u|."""

    def add_band(rows: slice) -> float:
        u[rows] += np.multiply(correction[rows], unit, dtype=np.float64)
        return largest_size(u[rows])

    return float(np.max(for_each_band(u.shape, add_band), initial=0))


def _power_of_two_above(size: float) -> float:
    if not size < 2.0**1023:
        raise ValueError("the solution overflowed float64; scale u and f down")
    mantissa, exponent = math.frexp(size)
    return size if mantissa == 0.5 else 2.0**exponent
