"""Solves a Poisson problem to a tolerance: multigrid cycles in float32, refined in float64 where need be."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..devices.host import as_slices
from ..devices.poisson.host_passes import BAND_CELLS, copy_rows, largest_in
from ..devices.poisson.levels import Method
from ..support.progress import Progress
from .conversion import FirstGuess, RightHandSide, check_values
from .cycles import Cycles
from .domain import Domain
from .estimate import FLOAT32_OVERFLOW, ROUNDING, Estimate, goal_before_rounding
from .given_rows import GivenRows
from .history import History
from .problem import Poisson, check_number_or_grid, check_rows
from .refinement import refine
from .request import Goal, Request
from .solution import GridSolution

MAX_UNSCALED = 2.0**116  # for values times the side squared, below which no sum in a cycle can overflow
MIN_REFINED_IN_FLOAT32 = 2.0**-60  # the corrections of a smaller grid could underflow


class MultigridSolver:
    """Solves many problems with the same `fixed` cells. The domain keeps the levels that it works out."""

    def __init__(self, domain: Domain, h: float, fixed: np.ndarray | None) -> None:
        self.given: GivenRows = domain
        self._domain, self._h, self._fixed = domain, h, fixed

    def solve(self, u: ArrayLike, f: ArrayLike | None, request: Request) -> GridSolution:
        domain = self._domain
        with domain.raising_on_all():
            grid = np.broadcast_to(check_number_or_grid(u, "u", domain.own_shape), domain.own_shape)
            problem = replace(check_rows(grid, f, self._h, None), fixed=self._fixed)
        return solve(domain, problem, request)

    def describe(self) -> str:
        return "one material"


def solve(domain: Domain, problem: Poisson, request: Request) -> GridSolution:
    """`problem` is this process's rows, and so is the solution's `u`."""
    with Progress("jacobi", unit="sweeps", ticking=True) as progress, np.errstate(all="ignore"):
        cycles = Cycles(domain, History(request.limit, progress))
        if request.limit and not domain.on_any(_has_data(domain, problem)):
            # No number of cycles would bring a guess within a share of a solution that is zero.
            with domain.raising_on_all():
                check_values(problem, request)
            u, estimate = np.zeros(problem.u.shape, request.dtype), Estimate(0.0, 0.0)
        elif request.dtype == np.float64:
            u, estimate = _in_float64(cycles, problem, request.goal)
        else:
            u, estimate = _in_float32(cycles, problem, request.goal)
        _restore_fixed_cells(domain, problem, u)
    return cycles.history.solution(u, estimate.error, request.goal(estimate.size))


def _in_float32(cycles: Cycles, problem: Poisson, goal: Goal) -> tuple[np.ndarray, Estimate]:
    """The devices work alone. The host refines their grid only if that cannot show the goal to be met."""

    def needs_more(estimate: Estimate) -> bool:
        return estimate.error > goal(estimate.size) and cycles.history.can_go_on

    domain = cycles.domain
    guess, g = FirstGuess(problem, Method.MULTIGRID), RightHandSide(problem, Method.MULTIGRID)
    with closing(domain.open(Method.MULTIGRID, g.kind, guess, g)) as grid:
        # Opening has passed over both fields, so they now know their extents.
        (largest,) = domain.largest(max(guess.extent.size, g.extent.size))
        could_overflow = largest * min(domain.shape) ** 2 >= MAX_UNSCALED
        estimate = None if could_overflow else cycles.run(grid, goal, g.extent, g.scale_error)
        u = grid.read_own_rows()
    if estimate is None:  # refinement scales the values
        return u, _refine_by_way_of_float64(cycles, problem, u, goal, math.inf)
    # Refining the float32 grid itself is quickest, where the goal leaves room for its rounding.
    has_room = estimate.size > MIN_REFINED_IN_FLOAT32 and goal(estimate.size) > 8 * ROUNDING * estimate.size
    if needs_more(estimate) and has_room:
        estimate = refine(cycles, problem, u, goal, estimate)
    if needs_more(estimate):
        estimate = _refine_by_way_of_float64(cycles, problem, u, goal, estimate.error)
    return u, estimate


def _refine_by_way_of_float64(
    cycles: Cycles, problem: Poisson, u: np.ndarray, goal: Goal, error: float
) -> Estimate:
    """Improves the float32 grid `u` in place, until it is the best that float32 can hold if need be."""
    precise = _as_float64(u)
    _restore_fixed_cells(cycles.domain, problem, precise)
    (size,) = cycles.domain.largest(largest_in(precise))
    estimate = refine(cycles, problem, precise, goal_before_rounding(goal), Estimate(error, size))
    if estimate.size > np.finfo(np.float32).max:
        raise ValueError(FLOAT32_OVERFLOW)
    copy_rows(u, precise)
    half_an_ulp = float(np.spacing(np.nextafter(np.float32(estimate.size), np.float32(0)))) / 2
    return Estimate(estimate.error + half_an_ulp, estimate.size)


def _in_float64(cycles: Cycles, problem: Poisson, goal: Goal) -> tuple[np.ndarray, Estimate]:
    with cycles.domain.raising_on_all():
        problem.require_finite()
    u = _as_float64(problem.u)
    (size,) = cycles.domain.largest(largest_in(u))
    return u, refine(cycles, problem, u, goal, Estimate(math.inf, size))


def _as_float64(u: np.ndarray) -> np.ndarray:
    copy = np.empty(u.shape, np.float64)
    copy_rows(copy, u)
    return copy


def _restore_fixed_cells(domain: Domain, problem: Poisson, u: np.ndarray) -> None:
    """Gives them the user's own values, of which a device's may lack the smallest."""
    for cells in domain.boundary():
        u[cells] = problem.u[cells]
    if problem.fixed is not None:
        np.copyto(u, problem.u, where=problem.fixed, casting="same_kind")


def _has_data(domain: Domain, problem: Poisson) -> bool:
    """Whether this process's rows have a fixed value or a source that is not zero."""
    if any(problem.u[cells].any() for cells in domain.boundary()):
        return True
    is_fixed = np.zeros(problem.u.shape, bool) if problem.fixed is None else problem.fixed.copy()
    for cells in domain.boundary():
        is_fixed[cells] = True
    f = np.broadcast_to(problem.f, problem.u.shape)
    for rows in as_slices(len(f), BAND_CELLS // f.shape[1]):
        if problem.fixed is not None and ((problem.u[rows] != 0) & is_fixed[rows]).any():
            return True
        if (problem.f.ndim or problem.f) and ((f[rows] != 0) & ~is_fixed[rows]).any():
            return True
    return False
