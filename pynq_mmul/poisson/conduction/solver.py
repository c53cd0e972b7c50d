"""Solves on a geometry that stays on its device: in float32 there, and refined in float64 if need be."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...devices.host import largest_size
from ...devices.poisson.conductor import Conductor, Scaled, Smoother, Stencil
from ...support.convergence import Stop
from ...support.progress import Progress
from ..given_rows import GivenRows
from ..request import Request
from ..solution import GridSolution
from .coarsening import make_smoothers
from .estimate import ROUNDING, Noise, measure_sensitivity, round_sources
from .geometry import Geometry, check_field
from .gradients import ConjugateGradients, Estimate, Log

MAX_IMBALANCE = 1e-5  # of a floating region's sources, beside the sum of their sizes
ROUND_GAIN = 1e-5  # what one round of refinement aims for at most
SIZE_LOG2 = 36  # the most that u can reach on the device, which leaves room for the terms of r.z
_FLOAT32 = np.finfo(np.float32)

Goal = Callable[[float], float]  # from the largest |u| to the error that is allowed
OpenConductor = Callable[[Stencil, Sequence[Smoother]], Conductor]


class Field(NamedTuple):
    """One number or a grid, with bounds on its values in all the processes."""

    values: np.ndarray
    least: float
    greatest: float

    @classmethod
    def of(cls, values: np.ndarray, rows: GivenRows) -> "Field":
        if not values.size:
            return cls(values, math.inf, -math.inf).over_all(rows)
        return cls(values, float(values.min()), float(values.max())).over_all(rows)

    def over_all(self, rows: GivenRows) -> "Field":
        """Widens the bounds from this process's rows to the whole grid."""
        minus_least, greatest = rows.largest(-self.least, self.greatest)
        return Field(self.values, -minus_least, greatest)

    @property
    def size(self) -> float:
        return max(-self.least, self.greatest)


class Answer(NamedTuple):
    u: np.ndarray
    error: float
    size: float  # the largest |u|, or a little less


_ZERO = Field(np.zeros((), np.float32), 0.0, 0.0)


class ConductionSolver:
    """Takes a whole grid's geometry. Under MPI its solves, and its conductor, take only some `rows`."""

    def __init__(
        self, open_conductor: OpenConductor, geometry: Geometry, rows: GivenRows | None = None
    ) -> None:
        stencil = geometry.stencil()
        self._conductor = open_conductor(stencil, make_smoothers(stencil))
        self._sensitivity = measure_sensitivity(geometry, self._conductor)
        self.geometry = geometry.in_rows(rows) if rows else geometry
        self._rows = self.geometry.given
        # Giving a floating region its mean back may double what is wrong in it, and halve its largest value.
        self._doubt = 2 if geometry.floating else 1

    def solve(self, u: ArrayLike, f: ArrayLike | None, request: Request) -> GridSolution:
        goal = request.goal
        given, sources = check_fields(self.geometry, u, f)
        limit = math.inf if request.iterations is None else request.iterations
        with Progress("jacobi", unit="sweeps") as progress, np.errstate(all="ignore"):
            log = Log(limit, progress)
            solve = self._in_float32 if request.dtype == np.float32 else self._in_float64
            answer = solve(given, sources, goal, log)
        stop = (
            Stop.CONVERGED
            if answer.error <= goal(answer.size)
            else Stop.LIMIT
            if log.is_full
            else Stop.STALLED
        )
        change = log.history[-1][1] if log.history else 0.0
        return GridSolution(log.sweeps, change, answer.error, stop, tuple(log.history), answer.u)

    def _in_float32(self, given: Field, sources: Field, goal: Goal, log: Log) -> Answer:
        doubt, floating = self._doubt, self.geometry.floating
        guess = self._first_guess(given, sources)
        found, estimate = self._on_device(guess, sources, lambda size: goal(size / doubt), log)
        if floating:
            error = estimate.floor + doubt * (estimate.left + estimate.drift)
            answer = _narrowed(self._finished(found, given, error))
        else:
            u = np.empty(self.geometry.shape, np.float32)
            found.round_into(u)
            self._restore_held_cells(u, given)
            answer = Answer(u, estimate.error + _subnormal_rounding(estimate.size), estimate.size)
        is_near_overflow = 2 * answer.size > _FLOAT32.max
        if (answer.error <= goal(answer.size) or log.is_full) and not is_near_overflow:
            return answer

        def goal_before_rounding(size: float) -> float:
            return max(goal(size) - ROUNDING * size, ROUNDING * size / 64)

        has_overflowed = self._rows.on_any(not np.isfinite(answer.u).all())
        start = Answer(given.values, math.inf, 0.0) if has_overflowed else answer
        return _narrowed(self._refined(start, given, sources, goal_before_rounding, log))

    def _in_float64(self, given: Field, sources: Field, goal: Goal, log: Log) -> Answer:
        guess = np.broadcast_to(self._first_guess(given, sources).values, self.geometry.shape)
        return self._refined(Answer(guess, math.inf, 0.0), given, sources, goal, log)

    def _refined(self, start: Answer, given: Field, sources: Field, goal: Goal, log: Log) -> Answer:
        """Each round takes the residual in float64, and solves for the error on the device."""
        geometry = self.geometry
        answer = self._finished(Scaled(start.u, 1.0), given, start.error)
        before = math.inf
        while not log.is_full:
            residual = geometry.inflow(answer.u) / geometry.scale + sources.values
            residual.ravel()[geometry.held] = 0
            aim = goal(answer.size) / (2 * self._doubt)
            found, estimate = self._on_device(
                _ZERO, Field.of(residual, self._rows), partial(_round_goal, aim), log
            )
            u = answer.u + np.multiply(found.values, found.scale, dtype=np.float64)
            answer = self._finished(Scaled(u, 1.0), given, 0.0)
            from_sources = self._sensitivity.scatter * geometry.scale * sources.size
            floor = 2.0**-53 * (8 * answer.size + (from_sources if _has_both_signs(sources) else 0))
            answer = answer._replace(error=floor + self._doubt * estimate.error)
            if answer.error <= max(goal(answer.size), 2 * floor) or not answer.error < before / 2:
                break
            before = answer.error
        return answer

    def _on_device(self, guess: Field, sources: Field, goal: Goal, log: Log) -> tuple[Scaled, Estimate]:
        """Takes and gives the user's units. The grid may be the device's own."""
        geometry, sensitivity = self.geometry, self._sensitivity
        gain = max(sensitivity.heating, ROUNDING) * geometry.scale
        reach = guess.size + sources.size * gain
        if not math.isfinite(reach):
            raise ValueError("the solution overflowed float64; scale u and f down")
        unit = 2.0 ** max(math.frexp(reach)[1] - SIZE_LOG2, -1000, math.log2(geometry.scale) - 1000)
        u, f, noise = Scaled(guess.values, 1 / unit), Scaled(sources.values, geometry.scale / unit), Noise()
        if _has_both_signs(sources) and sensitivity.heating:
            f, noise = round_sources(f, geometry)

        def scaled_goal(size: float) -> float:
            return goal(size * unit) / unit

        found, estimate = ConjugateGradients(geometry, self._conductor, sensitivity, noise, scaled_goal).run(
            u, f, log
        )
        return Scaled(found, unit), Estimate(*(part * unit if reach else 0.0 for part in estimate))

    def _first_guess(self, given: Field, sources: Field) -> Field:
        """Zero if that is the solution, since no number of steps would bring a guess within a share of it."""
        geometry, on_any = self.geometry, self._rows.on_any
        if not given.size or on_any(given.values.flat[geometry.held].any()):
            return given
        return given if sources.size and on_any(np.any(sources.values * geometry.free)) else _ZERO

    def _finished(self, found: Scaled, given: Field, error: float) -> Answer:
        """In float64, with the held values and the floating regions' means as they were given."""
        u, floating = (
            np.multiply(found.values, found.scale, dtype=np.float64, order="C"),
            self.geometry.floating,
        )
        self._restore_held_cells(u, given)
        if floating:
            u += floating.spread((floating.sums(given.values) - floating.sums(u)) / floating.sizes())
        (size,) = self._rows.largest(largest_size(u))
        if not math.isfinite(size):
            raise ValueError("the solution overflowed float64; scale u and f down")
        return Answer(u, error, size)

    def _restore_held_cells(self, u: np.ndarray, given: Field) -> None:
        """A device rounds them, and flushes tiny ones. The cell that held a floating region is left alone."""
        kept = self.geometry.kept
        u.ravel()[kept] = given.values.flat[kept]


def check_fields(geometry: Geometry, u: ArrayLike, f: ArrayLike | None) -> tuple[Field, Field]:
    """`u` as a grid, and the sources with those of floating regions balanced."""
    rows = geometry.given
    with rows.raising_on_all():
        values, least, greatest = check_field(u, "u", geometry.shape)
        sources = _ZERO if f is None else Field(*check_field(f, "f", geometry.shape))
    given = Field(np.broadcast_to(values, geometry.shape), least, greatest)
    return given.over_all(rows), _balanced(sources.over_all(rows), geometry)


def _balanced(sources: Field, geometry: Geometry) -> Field:
    """Takes each floating region's mean out of its sources, which must nearly cancel already."""
    floating = geometry.floating
    if not (floating and sources.size):
        return sources
    f = np.broadcast_to(sources.values, geometry.shape)
    sums, sizes = floating.sums(f), floating.sums(np.abs(f))
    if (wrong := np.abs(sums) > MAX_IMBALANCE * sizes).any():
        region = int(np.argmax(wrong))
        row, column = divmod(int(geometry.pins[region]), geometry.shape[1])
        raise ValueError(
            f"the sources cannot balance in the region of {floating.sizes()[region]:,.0f} cells round cell "
            f"({row}, {column}): it touches no fixed value and has no loss, but f adds up to "
            f"{sums[region]:g} there. Fix a cell in it, give it a loss, or subtract the mean from f"
        )
    return Field.of(f - floating.spread(sums / floating.sizes()), geometry.given) if sums.any() else sources


def _round_goal(aim: float, size_of_correction: float) -> float:
    return max(aim, ROUND_GAIN * size_of_correction)


def _has_both_signs(field: Field) -> bool:
    return field.least < 0 < field.greatest


def _narrowed(answer: Answer) -> Answer:
    """To float32."""
    if answer.size > _FLOAT32.max:
        raise ValueError("the solution overflowed float32; scale u and f down, or ask for float64")
    rounding = 2.0 ** (math.frexp(answer.size)[1] - 25) if answer.size else 0.0
    error = answer.error + rounding + _subnormal_rounding(answer.size)
    return Answer(answer.u.astype(np.float32), error, answer.size)


def _subnormal_rounding(size: float) -> float:
    return float(_FLOAT32.smallest_subnormal) if size else 0.0
