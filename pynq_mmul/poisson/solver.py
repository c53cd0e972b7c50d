"""Solves a Poisson problem to a tolerance: multigrid cycles in float32, refined in float64 where need be."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from ..devices.backend import Backend
from ..devices.host import as_slices, largest_size
from ..devices.poisson.levels import Field, Step
from ..devices.poisson.numpy_levels import laplacian
from ..hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS, MIN_WEIGHED_LOG2
from ..support.convergence import Stop
from ..support.progress import Progress
from .coarsening import coarse_obstacles, cycle_steps, level_shapes, make_levels
from .problem import CELLS_AT_ONCE, Poisson, Rounded, effect_of_rounding, for_multigrid, require_finite
from .request import Request
from .solution import GridSolution

DEFAULT_TOLERANCE = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-12}  # of the largest |u|
# The error after a cycle is within this share of its correction in all trials, with room to spare. A
# correction counts as at least `rate` times the last one, since it can be small by chance.
SHARE_AND_RATE = 0.2, 0.03
SHARE_AND_RATE_WITH_FIXED = 1.5, 0.25
MIN_FIRST_SHARE = 2.0  # after a first cycle, or one with fewer sweeps, the error may be rough
SLOWEST_RATE = 0.95
PATIENCE = 4  # cycles in which the correction must halve
ROUND_GAIN = 1e-6  # what one round of refinement aims for at most
MAX_UNSCALED = 2.0**116  # for values times the side squared, below which no sum in a cycle can overflow
_ROUNDING = 2.0**-24
_plain_levels = lru_cache(maxsize=1)(make_levels)  # for a program that solves many grids of one shape


class Cycles(Protocol):
    """The part of `Levels` that a solve needs, which a grid that is spread over boards also has."""

    def run(self, steps: Sequence[Step]) -> tuple[float, float]: ...

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray: ...

    def close(self) -> None: ...


class Domain(ABC):
    """Where a grid is solved. Each process has some of its rows, and all make the same calls in turn."""

    shape: tuple[int, int]
    rows: range  # this process's

    @abstractmethod
    def open(self, u: np.ndarray, g: np.ndarray) -> Cycles:
        """Takes this process's rows, and `Cycles.read` gives the same ones."""

    def largest(self, *values: float) -> Sequence[float]:
        """Of each value, over all the processes."""
        return values

    def with_neighbours(self, u: np.ndarray) -> np.ndarray:
        """The process's rows, with the row before and the row after them where the grid has those."""
        return u

    def ring(self) -> list[Any]:
        """Indexes the grid's outer ring in the process's rows."""
        ends = [row - self.rows.start for row in (0, self.shape[0] - 1) if row in self.rows]
        return [*ends, np.s_[:, 0], np.s_[:, -1]]


class OneDevice(Domain):
    def __init__(self, backend: Backend, problem: Poisson) -> None:
        rows, columns = problem.u.shape
        self.shape, self.rows, self._backend = (rows, columns), range(rows), backend
        if problem.fixed is None:
            self._levels = _plain_levels(self.shape)
        else:
            self._levels = make_levels(self.shape, coarse_obstacles(problem.fixed))

    def open(self, u: np.ndarray, g: np.ndarray) -> Cycles:
        return self._backend.poisson_engine().open_levels(self._levels, u, g, slice(0, len(u)))


def prepare(problem: Poisson, request: Request) -> Rounded | None:
    """Refuses bad values. A float64 solve starts from a residual, so it needs no float32 copy."""
    if request.dtype == np.float32:
        return for_multigrid(problem)
    require_finite(problem)
    return None


def solve_poisson(
    domain: Domain, problem: Poisson, rounded: Rounded | None, request: Request
) -> GridSolution:
    """`problem` is this process's rows, and so is the solution's `u`. `rounded` is what `prepare` gave."""

    def goal(size: float) -> float:
        return DEFAULT_TOLERANCE[request.dtype] * size if request.tol is None else request.tol

    def goal_before_rounding(size: float) -> float:
        return max(goal(size) - _ROUNDING * size, _ROUNDING * size / 64)

    def restore_fixed_cells(u: np.ndarray) -> np.ndarray:
        for cells in domain.ring():
            u[cells] = problem.u[cells]
        if problem.fixed is not None:
            np.copyto(u, problem.u, where=problem.fixed, casting="same_kind")
        return u

    limit = math.inf if request.iterations is None else request.iterations
    with Progress("jacobi", unit="sweeps", ticking=True) as progress, np.errstate(all="ignore"):
        has_fixed, has_data = domain.largest(problem.fixed is not None, _has_data(problem, domain))
        solver = _Solver(domain, bool(has_fixed), limit, progress)
        if limit and not has_data:  # no number of cycles would bring a guess within a share of zero
            u, error, size = np.zeros(problem.u.shape, request.dtype), 0.0, 0.0
        elif rounded is None:
            u = problem.u.astype(np.float64, order="C")
            error, size = solver.in_float64(problem, u, goal, math.inf)
        else:
            u, error, size = rounded.u, math.inf, 0.0
            if domain.largest(rounded.size)[0] * min(domain.shape) ** 2 < MAX_UNSCALED:
                u, error, size = solver.in_float32(problem, rounded, goal, 1.0)
            if error > goal(size) and solver.sweeps < limit:
                exact = restore_fixed_cells(u.astype(np.float64))
                error, size = solver.in_float64(problem, exact, goal_before_rounding, math.inf)
                u = exact.astype(np.float32)
                if size > np.finfo(np.float32).max:
                    raise ValueError(
                        "the solution overflowed float32; scale u and f down, or ask for float64"
                    )
                error += domain.largest(largest_size(u - exact))[0]
        restore_fixed_cells(u)
    stop = Stop.CONVERGED if error <= goal(size) else Stop.LIMIT if solver.sweeps == limit else Stop.STALLED
    change = solver.history[-1][1] if solver.history else 0.0
    return GridSolution(solver.sweeps, change, error, stop, tuple(solver.history), u)


@dataclass
class _Solver:
    """Each method works toward an error of `goal(size)`, where the size is the largest |u|."""

    domain: Domain
    has_fixed: bool
    limit: float
    progress: Progress
    sweeps: int = 0
    history: list[tuple[int, float]] = field(default_factory=list)

    def in_float32(
        self, problem: Poisson, rounded: Rounded, goal: Callable[[float], float], unit: float
    ) -> tuple[np.ndarray, float, float]:
        """Returns u, its error and its size. They and the problem are in `unit`s, and the history is not."""
        domain, side = self.domain, min(self.domain.shape)
        has_sinks, has_sources = domain.largest(-rounded.g_range[0], rounded.g_range[1])
        noise = 2.0 ** (MIN_WEIGHED_LOG2 + 2) * side**2  # for what is flushed to zero
        if has_sinks and has_sources:
            noise += domain.largest(effect_of_rounding(problem, rounded.g, side))[0]
        roundings = 4 if has_sinks or has_sources else 2  # u as given and as stored, and g
        depth, error, size = len(level_shapes(domain.shape)), math.inf, 0.0
        changes: list[float] = []
        with closing(domain.open(rounded.u, rounded.g)) as levels:
            while self.sweeps < self.limit:
                sweeps = int(min(MAX_RED_BLACK_SWEEPS, self.limit - self.sweeps))
                change, size = levels.run(cycle_steps(depth, sweeps))
                self.sweeps += sweeps
                changes.append(change)
                self.history.append((self.sweeps, change * unit))
                floor, left = roundings * _ROUNDING * size + noise, self._error_left(changes, sweeps, size)
                error = floor + left
                self.progress.advance(sweeps, f"error {error * unit:.2g}")
                out_of_reach = floor > max(goal(size), left) or max(changes[-2:]) <= 2 * _ROUNDING * size
                stalled = len(changes) > PATIENCE and change > changes[-1 - PATIENCE] / 2
                if error <= goal(size) or out_of_reach or stalled:
                    break
            return levels.read(0, "u", slice(None)), error, size

    def in_float64(
        self, problem: Poisson, u: np.ndarray, goal: Callable[[float], float], error: float
    ) -> tuple[float, float]:
        """Improves `u` in rounds, each of which solves for its error in float32. Returns error and size."""
        domain = self.domain
        size, source = domain.largest(largest_size(u), largest_size(problem.f) * problem.h * problem.h)
        while self.sweeps < self.limit:
            r = _residual(problem, u, domain)
            (largest,) = domain.largest(largest_size(r))
            if not math.isfinite(largest):
                raise ValueError("the residual overflowed float64; scale u and f down")
            left = self._remove_error(u, r, problem.fixed, largest, goal(size) / 2) if largest else 0.0
            (size,) = domain.largest(largest_size(u))
            if not math.isfinite(size):
                raise ValueError("the solution overflowed float64; scale u and f down")
            floor = 2.0**-53 * (4 * size + source * min(domain.shape) / 8)
            before, error = error, floor + left
            if error <= max(goal(size), 2 * floor) or not error < before / 2:
                break
        return error, size

    def _remove_error(
        self, u: np.ndarray, r: np.ndarray, fixed: np.ndarray | None, largest: float, aim: float
    ) -> float:
        unit = 2.0 ** (math.frexp(largest)[1] - 1)
        r /= unit
        problem = Poisson(np.broadcast_to(np.float32(0), u.shape), r, 1.0, fixed)
        e, error, _ = self.in_float32(
            problem, for_multigrid(problem), lambda size: max(aim / unit, ROUND_GAIN * size), unit
        )
        for rows in problem.bands():
            u[rows] += np.multiply(e[rows], unit, dtype=np.float64)
        return error * unit

    def _error_left(self, changes: list[float], sweeps: int, size: float) -> float:
        share, rate = SHARE_AND_RATE_WITH_FIXED if self.has_fixed else SHARE_AND_RATE
        change = max([changes[-1], *(rate * earlier for earlier in changes[-2:-1])])
        if len(changes) == 1 or sweeps < MAX_RED_BLACK_SWEEPS:
            share = max(share, MIN_FIRST_SHARE)
        if len(changes) > 1 and changes[-1] > 16 * _ROUNDING * size:  # or the rate would be that of noise
            rate = min(changes[-1] / changes[-2], SLOWEST_RATE)
            share = max(share, 2 * rate / (1 - rate))
        return share * change


def _has_data(problem: Poisson, domain: Domain) -> bool:
    """Whether the solution is anything but zero."""
    if any(problem.u[cells].any() for cells in domain.ring()):
        return True
    held = np.zeros(problem.u.shape, bool) if problem.fixed is None else problem.fixed.copy()
    for cells in domain.ring():
        held[cells] = True
    return any(np.where(held[rows], problem.u[rows], problem.source(rows)).any() for rows in problem.bands())


def _residual(problem: Poisson, u: np.ndarray, domain: Domain) -> np.ndarray:
    """In float64, and zero at the fixed cells."""
    around, r = domain.with_neighbours(u), np.zeros_like(u)
    first = int(domain.rows.start == 0)
    for band in as_slices(len(around) - 2, CELLS_AT_ONCE // u.shape[1]):
        cells, rows = around[band.start : band.stop + 2], slice(band.start + first, band.stop + first)
        r[rows, 1:-1] = laplacian(cells) + problem.source(rows)[:, 1:-1]
    if problem.fixed is not None:
        r[problem.fixed] = 0
    return r
