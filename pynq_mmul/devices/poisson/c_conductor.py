"""Conduction on the `c` device, by the loops of conductor.c."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ...hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2, MIN_VALUE_LOG2
from .conductor import TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from .numpy_conductor import bordered, flushed, without_border

# A level is one array of these grids, as in conductor.c. Only the finest has those from FINE_EAST on.
EAST, SOUTH, RECIPROCAL, R, Z, CHANGE, FINE_EAST, FINE_SOUTH, LOSS, U, F, X, P, Q = _GRIDS = range(14)


class CConductor(Conductor):
    """One geometry in the host's memory. `run` calls a C function on some arrays and sizes."""

    def __init__(self, run: Callable[..., None], stencil: Stencil, smoothers: Sequence[Smoother]) -> None:
        self._run = run
        self._finest = _make_level(smoothers[0], len(_GRIDS))
        coarse = [_make_level(smoother, FINE_EAST) for smoother in (*smoothers[1:], Smoother.of_zeros())]
        self._levels_and_next = list(pairwise([self._finest, *coarse]))
        self._cells = without_border(self._finest, stencil.loss.shape)
        self._cells[[FINE_EAST, FINE_SOUTH, LOSS]] = stencil.east, stencil.south, stencil.loss

    def load(self, u: Scaled, f: Scaled) -> None:
        for grid, values in (U, u), (F, f):
            values.round_into(self._cells[grid])
            self._finest[grid] = flushed(self._finest[grid])
        self._finest[[X, P]] = 0

    def restart(self, alpha: float) -> Totals:
        finest = self._finest
        self.read(alpha)
        finest[[X, R]] = 0
        self._run("conduction_inflow", [finest, finest[U], finest[F]], *finest.shape[1:])
        return Totals(0, float(np.abs(finest[Q]).max()), float(np.abs(finest[U]).max()))

    def precondition(self, alpha: float, scale: float) -> Totals:
        self._combine(R, R, alpha, Q)
        for level, coarser in self._levels_and_next:
            self._smooth("conduction_down", level, coarser[R])
        for level, coarser in reversed(self._levels_and_next):
            self._smooth("conduction_up", level, coarser[Z])
        return self._totals(Z, R, scale)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        finest = self._finest
        self._combine(X, X, alpha, P)
        self._combine(P, Z, beta, P)
        self._run("conduction_inflow", [finest, finest[P], None], *finest.shape[1:])
        return self._totals(P, Q, scale)

    def read(self, alpha: float) -> np.ndarray:
        self._combine(X, X, alpha, P)
        self._finest[U] += self._finest[X]
        return self._cells[U]

    def _smooth(self, name: str, level: np.ndarray, coarse_grid: np.ndarray) -> None:
        _, rows, pitch = level.shape
        self._run(name, [level, coarse_grid, _numbers(0.0)], rows, pitch, coarse_grid.shape[1], HALF_SWEEPS)

    def _combine(self, target: int, first: int, factor: float, second: int) -> None:
        """target = first + factor * second."""
        grids = [self._finest[grid] for grid in (target, first, second)]
        self._run("conduction_combine", [*grids, _numbers(factor)], grids[0].size)

    def _totals(self, values: int, others: int, scale: float) -> Totals:
        result, finest = np.zeros(1, TOTALS), self._finest
        self._run(
            "conduction_totals", [finest[values], finest[others], _numbers(scale), result], finest[0].size
        )
        return Totals.of_parts(result)


def _make_level(smoother: Smoother, grid_count: int) -> np.ndarray:
    coefficients = [bordered(grid) for grid in (smoother.east, smoother.south, smoother.reciprocal)]
    grids = np.zeros((grid_count, *coefficients[0].shape), np.float32)
    grids[[EAST, SOUTH, RECIPROCAL]] = coefficients
    return grids


def _numbers(factor: float) -> np.ndarray:
    """conductor.c's `Numbers`."""
    return np.array([factor, 2.0**MIN_VALUE_LOG2, 2.0**MAX_TERM_LOG2], np.float32)
