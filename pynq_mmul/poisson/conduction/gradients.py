"""Preconditioned conjugate gradients in float32, with all its grids on the device.

The updated residual drifts from the true one by rounding. So once the first steps have settled, the device
adds the correction to u and takes the residual afresh. The search direction is kept, so this costs no steps.
"""

import math

import numpy as np

from ...devices.poisson.conductor import Conductor, Scaled, Totals
from ...hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2
from ..history import History
from ..request import Goal
from .estimate import MIN_UNITS_PER_TERM, ErrorParts, Sensitivity, SourceNoise, least_ritz_value
from .geometry import Geometry

SWEEPS_PER_STEP = HALF_SWEEPS  # half of them on each side of the V-cycle
SETTLED = 2.0**-9  # z beside the distance moved, when a restart leaves little to drift
PATIENCE = 300  # steps in which z must halve
SEARCH_UNITS_LOG2 = 40  # for r.z, to which p.q is close
_MIN_TERM = 2.0**-100  # devices may differ below this


class ConjugateGradients:
    """One run, in the device's units. devices/poisson/conductor.py names its grids and passes."""

    def __init__(
        self,
        geometry: Geometry,
        conductor: Conductor,
        sensitivity: Sensitivity,
        noise: SourceNoise,
        goal: Goal,
    ) -> None:
        self._geometry, self._conductor, self._sensitivity = geometry, conductor, sensitivity
        self._noise, self._goal = noise, goal
        self._alphas: list[float] = []
        self._betas: list[float] = []
        self._ritz_value = 1.0
        self._pending = 0.0  # the step along p that x has yet to take
        self._rz = self._last_rz = 0.0  # r.z now, and before the last step; 0 drops the old direction
        self._largest_z = self._largest_term = 0.0  # the terms are those of r.z
        # These are set at each restart.
        self._first_step = 0
        self._size = self._largest_residual = 0.0
        self._moved = 0.0  # the sum of the steps' largest changes
        self._last_drift = math.inf  # that the restart removed

    def run(self, u: Scaled, f: Scaled, history: History) -> tuple[np.ndarray, ErrorParts]:
        """Gives the solution, which may be the device's own array, and its error."""
        self._conductor.load(u, f)
        self._restart()
        best_z, best_step = math.inf, 0
        while True:
            estimate = self._estimate()
            if self._is_finished(estimate):
                break
            if self._largest_z < best_z / 2:
                best_z, best_step = self._largest_z, len(self._alphas)
            if not history.can_go_on or len(self._alphas) > best_step + PATIENCE:
                break
            if self._needs_restart(estimate) and self._largest_z <= SETTLED * self._moved:
                self._last_drift = estimate.drift
                self._restart()
            elif (change := self._step()) is not None:
                history.add(SWEEPS_PER_STEP, change / u.scale)
            else:
                break
        self._update_ritz_value()
        return self._conductor.read(self._pending), self._estimate()

    def _restart(self) -> None:
        """Adds the correction to u, and takes the residual afresh."""
        _, self._largest_residual, self._size = self._conductor.restart(self._pending)
        self._pending, self._moved, self._first_step = 0.0, 0.0, len(self._alphas)
        if not self._alphas:
            # A first guess at the terms of r.z. z lies between r over a conductance, and the response to r.
            response = math.sqrt(self._sensitivity.uniform_response / self._geometry.greatest_conductance)
            self._largest_term = 16 * self._largest_residual**2 * response
        updated_rz = self._rz
        self._precondition(1.0)
        if self._rz > 4 * updated_rz:  # the old direction says nothing of so different a residual
            self._last_rz = 0.0

    def _step(self) -> float | None:
        """Returns the largest change, or None if rounding has left no direction to go in."""
        if not self._rz > 0:
            return None
        beta = float(np.float32(self._rz / self._last_rz)) if self._last_rz else 0.0
        scale = _scale_to(self._rz, SEARCH_UNITS_LOG2)
        totals = self._conductor.search(self._pending, beta, scale)
        self._pending = 0.0
        if not (totals.dot < 0 and totals.largest_term * scale < 2.0**MAX_TERM_LOG2):
            return None
        self._pending = alpha = float(np.float32(self._rz * scale / -totals.dot))
        self._alphas.append(alpha)
        self._betas.append(beta)
        self._moved += alpha * totals.largest_value
        self._last_rz = self._rz
        self._precondition(alpha)
        return alpha * totals.largest_value

    def _precondition(self, alpha: float) -> None:
        """The scale of r.z is guessed from the last one. If that was far out, the V-cycle runs again."""
        room_log2 = MAX_TERM_LOG2 - self._geometry.cells.bit_length()
        scale = _scale_to(self._largest_term, room_log2 - 4)
        totals = self._conductor.precondition(alpha, scale)
        if not self._is_resolved(totals, scale) and totals.largest_term > _MIN_TERM:
            scale = _scale_to(totals.largest_term, room_log2)
            totals = self._conductor.precondition(0.0, scale)
        self._rz, self._largest_z = totals.dot / scale, totals.largest_value
        self._largest_term = totals.largest_term

    def _is_resolved(self, totals: Totals, scale: float) -> bool:
        """Whether a dot product neither overflowed nor lost its digits at this scale."""
        cells = self._geometry.cells
        fits = cells * totals.largest_term * scale <= 2.0**MAX_TERM_LOG2
        return fits and totals.dot >= MIN_UNITS_PER_TERM * cells

    def _estimate(self) -> ErrorParts:
        sensitivity, ritz_value = self._sensitivity, self._ritz_value
        steps = len(self._alphas) - self._first_step
        return ErrorParts(
            remaining=sensitivity.remaining(self._largest_z, ritz_value),
            drift=sensitivity.drift(self._moved, steps, self._largest_residual, ritz_value),
            rounding=sensitivity.rounding(self._size + self._moved, self._noise, ritz_value),
            size=max(self._size - self._moved, 0.0),
        )

    def _is_finished(self, estimate: ErrorParts) -> bool:
        """The Ritz value takes long to find, so it is brought up to date only when it would end the run."""
        if not self._is_enough(estimate):
            return False
        self._update_ritz_value()
        return self._is_enough(self._estimate())

    def _is_enough(self, estimate: ErrorParts) -> bool:
        """Whether the goal is met, or is out of reach and further steps would gain little."""
        goal, lasting = self._goal(estimate.size), estimate.drift + estimate.rounding
        if estimate.error <= goal:
            return True
        return lasting >= goal and estimate.remaining <= lasting / 8 and not self._needs_restart(estimate)

    def _needs_restart(self, estimate: ErrorParts) -> bool:
        """Whether the drift stands in the way of the goal, and restarts still lessen it."""
        is_in_the_way = 2 * estimate.drift + estimate.rounding > self._goal(estimate.size)
        is_worth_removing = self._moved > 0 and estimate.drift > estimate.rounding / 16
        return is_in_the_way and is_worth_removing and estimate.drift < self._last_drift / 2

    def _update_ritz_value(self) -> None:
        if self._alphas:
            self._ritz_value = min(self._ritz_value, least_ritz_value(self._alphas, self._betas))


def _scale_to(value: float, log2: int) -> float:
    """The power of two that brings a value to just below 2**log2, if float32 can."""
    return 2.0 ** min(max(log2 - math.frexp(max(value, _MIN_TERM))[1], -120), 120)
