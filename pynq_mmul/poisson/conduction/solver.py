"""Solves on a geometry that stays on its device: in float32 there, and refined in float64 if need be."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...devices.host import largest_size
from ...devices.poisson.conductor import Conductor, Scaled, Smoother, Stencil
from ...support.progress import Progress
from ..estimate import FLOAT32_OVERFLOW, FLOAT64_OVERFLOW, ROUNDING, goal_before_rounding
from ..given_rows import GivenRows
from ..history import History
from ..request import Goal, Request
from ..solution import GridSolution
from .coarsening import make_smoothers
from .estimate import ErrorParts, SourceNoise, measure_sensitivity, round_sources
from .fields import ZERO, CellValues, check_finite
from .geometry import Geometry
from .gradients import SWEEPS_PER_STEP, ConjugateGradients

MAX_IMBALANCE = 1e-5  # of a floating region's sources, beside the sum of their sizes
ROUND_GAIN = 1e-5  # the most that one round of refinement aims to shrink the error by
# A rounded grid's residual lies mostly in the best conductors, where its noise is above the mean.
RESIDUAL_NOISE_MARGIN = 4
MAX_DEVICE_SIZE_LOG2 = 36  # of u on the device, which leaves room for the terms of r.z
MAX_SCALE_LOG2 = 1000  # of the factors that bring u and f into the device's units, which float64 must hold
FLOAT64_ROUNDING = 2.0**-53
FLOAT64_ROUNDINGS = 8  # of the largest |u|, in a round of refinement
FLOAT32 = np.finfo(np.float32)

OpenConductor = Callable[[Stencil, Sequence[Smoother]], Conductor]


class Inputs(NamedTuple):
    """The checked arguments of one solve. `u` is a grid, and `f` cancels in each floating region."""

    u: CellValues
    f: CellValues


class Answer(NamedTuple):
    """A grid, and an estimate of its largest error."""

    u: np.ndarray
    error: float
    size: float  # the largest |u|, or a little less


class ConductionSolver:
    """Keeps a whole grid's geometry on a device. Under MPI, its solves take only the `given` rows."""

    def __init__(
        self, open_conductor: OpenConductor, geometry: Geometry, given: GivenRows | None = None
    ) -> None:
        stencil = geometry.stencil()
        self._conductor = open_conductor(stencil, make_smoothers(stencil))
        self._sensitivity = measure_sensitivity(geometry, self._conductor)
        self._geometry = geometry.in_rows(given) if given else geometry
        self.given = self._geometry.given
        # Giving a floating region its mean back may double what is wrong in it, and halve its largest value.
        self._margin = 2 if geometry.floating else 1

    def solve(self, u: ArrayLike, f: ArrayLike | None, request: Request) -> GridSolution:
        inputs = check_inputs(self._geometry, u, f)
        with Progress("jacobi", unit="sweeps") as progress, np.errstate(all="ignore"):
            history = History(request.limit, progress, shortest_step=SWEEPS_PER_STEP)
            if request.dtype == np.float32:
                answer = self._in_float32(inputs, request.goal, history)
            else:
                answer = self._in_float64(inputs, request.goal, history)
        return history.solution(answer.u, answer.error, request.goal(answer.size))

    def describe(self) -> str:
        geometry = self._geometry
        cells = f"{geometry.free_cells + len(geometry.pins):,} free cells"
        return f"{cells}, {geometry.floating.count:,} floating regions" if geometry.floating else cells

    def _in_float32(self, inputs: Inputs, goal: Goal, history: History) -> Answer:
        """The device works alone. The host refines its grid only if that cannot show the goal to be met."""
        answer = self._without_refinement(inputs, goal, history)
        needs_more = not answer.error <= goal(answer.size) and history.can_go_on
        is_near_overflow = 2 * answer.size > FLOAT32.max
        if not (needs_more or is_near_overflow):
            return answer
        if self.given.on_any(not np.isfinite(answer.u).all()):
            answer = Answer(inputs.u.values, math.inf, 0.0)
        return _as_float32(self._refined(answer, inputs, goal_before_rounding(goal), history))

    def _without_refinement(self, inputs: Inputs, goal: Goal, history: History) -> Answer:
        margin, guess = self._margin, self._first_guess(inputs)
        found, parts = self._on_device(guess, inputs.f, lambda size: goal(size / margin), history)
        if self._geometry.floating:
            error = parts.rounding + margin * (parts.remaining + parts.drift)
            return _as_float32(self._finished(found.as_float64(), inputs, error))
        u = np.empty(self._geometry.shape, np.float32)
        found.round_into(u)
        self._restore_held_cells(u, inputs)
        return Answer(u, parts.error + _subnormal_rounding(parts.size), parts.size)

    def _in_float64(self, inputs: Inputs, goal: Goal, history: History) -> Answer:
        guess = np.broadcast_to(self._first_guess(inputs).values, self._geometry.shape)
        return self._refined(Answer(guess, math.inf, 0.0), inputs, goal, history)

    def _refined(self, start: Answer, inputs: Inputs, goal: Goal, history: History) -> Answer:
        """Each round takes the residual in float64, and solves for the error on the device."""
        answer = self._finished(start.u.astype(np.float64, order="C"), inputs, start.error)
        errors: list[float] = []
        while history.can_go_on:
            residual = CellValues.of(self._geometry.residual(answer.u, inputs.f.values)).over_all(self.given)
            aim = goal(answer.size) / (2 * self._margin)
            correction, parts = self._on_device(ZERO, residual, partial(_goal_of_round, aim), history)
            answer = self._finished(answer.u + correction.as_float64(), inputs, 0.0)
            rounding = self._float64_rounding(answer.size, inputs.f)
            left_by_device = parts.remaining + parts.drift + RESIDUAL_NOISE_MARGIN * parts.rounding
            answer = answer._replace(error=rounding + self._margin * left_by_device)
            errors.append(answer.error)
            if answer.error <= max(goal(answer.size), 2 * rounding) or _have_stalled(errors):
                break
        return answer

    def _float64_rounding(self, size: float, f: CellValues) -> float:
        """The error that no round of refinement removes."""
        from_sources = 0.0
        if f.has_both_signs:
            from_sources = self._sensitivity.response_to_noise() * self._geometry.scale * f.size
        return FLOAT64_ROUNDING * (FLOAT64_ROUNDINGS * size + from_sources)

    def _on_device(
        self, guess: CellValues, sources: CellValues, goal: Goal, history: History
    ) -> tuple[Scaled, ErrorParts]:
        """One run of conjugate gradients, from and to the user's units. The grid may be the device's own."""
        geometry, sensitivity = self._geometry, self._sensitivity
        response = max(sensitivity.uniform_response, ROUNDING) * geometry.scale
        expected_size = guess.size + sources.size * response
        unit = _device_unit(expected_size, geometry.scale)
        u, f = Scaled(guess.values, 1 / unit), Scaled(sources.values, geometry.scale / unit)
        noise = SourceNoise()
        if sources.has_both_signs and sensitivity.uniform_response:
            f, noise = round_sources(f, geometry)

        def scaled_goal(size: float) -> float:
            return goal(size * unit) / unit

        gradients = ConjugateGradients(geometry, self._conductor, sensitivity, noise, scaled_goal)
        found, parts = gradients.run(u, f, history)
        if not expected_size:  # the solution is exactly zero
            return Scaled(found, unit), ErrorParts(0.0, 0.0, 0.0, 0.0)
        return Scaled(found, unit), ErrorParts(*(part * unit for part in parts))

    def _first_guess(self, inputs: Inputs) -> CellValues:
        """Zero if that is the solution, since no number of steps would bring a guess within a share of it."""
        u, f = inputs
        geometry, on_any = self._geometry, self.given.on_any
        if not u.size or on_any(u.values.flat[geometry.held].any()):
            return u
        has_sources = f.size and on_any(np.any(f.values * geometry.free))
        return u if has_sources else ZERO

    def _finished(self, u: np.ndarray, inputs: Inputs, error: float) -> Answer:
        """Gives a float64 grid the user's held values, and the means that its floating regions had."""
        self._restore_held_cells(u, inputs)
        if floating := self._geometry.floating:
            u += floating.spread((floating.sums(inputs.u.values) - floating.sums(u)) / floating.sizes())
        (size,) = self.given.largest(largest_size(u))
        if not math.isfinite(size):
            raise ValueError(FLOAT64_OVERFLOW)
        return Answer(u, error, size)

    def _restore_held_cells(self, u: np.ndarray, inputs: Inputs) -> None:
        """A device rounds them, and flushes tiny ones."""
        cells = self._geometry.held_by_user
        u.ravel()[cells] = inputs.u.values.flat[cells]


def check_inputs(geometry: Geometry, u: ArrayLike, f: ArrayLike | None) -> Inputs:
    given = geometry.given
    with given.raising_on_all():
        guess = check_finite(u, "u", geometry.shape)
        sources = ZERO if f is None else check_finite(f, "f", geometry.shape)
    guess = guess._replace(values=np.broadcast_to(guess.values, geometry.shape))
    return Inputs(guess.over_all(given), _balanced(sources.over_all(given), geometry))


def _balanced(sources: CellValues, geometry: Geometry) -> CellValues:
    """Takes each floating region's mean out of its sources, which must nearly cancel already."""
    floating = geometry.floating
    if not (floating and sources.size):
        return sources
    f = np.broadcast_to(sources.values, geometry.shape)
    sums, sums_of_sizes = floating.sums(f), floating.sums(np.abs(f))
    if (is_wrong := np.abs(sums) > MAX_IMBALANCE * sums_of_sizes).any():
        region = int(np.argmax(is_wrong))
        row, column = divmod(int(geometry.pins[region]), geometry.shape[1])
        raise ValueError(
            f"the sources cannot balance in the region of {floating.sizes()[region]:,.0f} cells round cell "
            f"({row}, {column}): it touches no fixed value and has no loss, but f adds up to "
            f"{sums[region]:g} there. Fix a cell in it, give it a loss, or subtract the mean from f"
        )
    if not sums.any():
        return sources
    return CellValues.of(f - floating.spread(sums / floating.sizes())).over_all(geometry.given)


def _device_unit(expected_size: float, conductance_scale: float) -> float:
    """The power of two that is 1 on the device."""
    if not math.isfinite(expected_size):
        raise ValueError(FLOAT64_OVERFLOW)
    wanted_log2 = math.frexp(expected_size)[1] - MAX_DEVICE_SIZE_LOG2
    least_log2 = max(math.log2(conductance_scale), 0) - MAX_SCALE_LOG2
    return 2.0 ** max(wanted_log2, least_log2)


def _have_stalled(errors: Sequence[float]) -> bool:
    """One round may gain nothing, since a float32 grid's residual can be larger than the sources."""
    return len(errors) > 2 and not errors[-1] < errors[-3] / 2


def _goal_of_round(aim: float, size_of_correction: float) -> float:
    return max(aim, ROUND_GAIN * size_of_correction)


def _as_float32(answer: Answer) -> Answer:
    if answer.size > FLOAT32.max:
        raise ValueError(FLOAT32_OVERFLOW)
    half_an_ulp = ROUNDING * 2.0 ** (math.frexp(answer.size)[1] - 1) if answer.size else 0.0
    error = answer.error + half_an_ulp + _subnormal_rounding(answer.size)
    return Answer(answer.u.astype(np.float32), error, answer.size)


def _subnormal_rounding(size: float) -> float:
    return float(FLOAT32.smallest_subnormal) if size else 0.0
