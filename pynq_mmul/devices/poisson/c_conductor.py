"""Conduction on the `c` device, by the loops of conductor.c."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ...hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2, MIN_VALUE_LOG2
from .conductor import TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from .numpy_conductor import bordered, flushed

EAST, SOUTH, RECIPROCAL, R, Z, CHANGE, FINE_EAST, FINE_SOUTH, LOSS, U, F, X, P, Q = _GRIDS = range(14)


class CConductor(Conductor):
    """`run` calls a C function on some arrays and sizes."""

    def __init__(self, run: Callable[..., None], stencil: Stencil, smoothers: Sequence[Smoother]) -> None:
        self._run = run
        self._levels: list[np.ndarray] = []
        zeros = np.zeros((1, 1), np.float32)  # as a level below the last
        for smoother in *smoothers, Smoother(zeros, zeros, zeros):
            given = list(map(bordered, (smoother.east, smoother.south, smoother.reciprocal)))
            grids = np.zeros((FINE_EAST if self._levels else len(_GRIDS), *given[0].shape), np.float32)
            grids[[EAST, SOUTH, RECIPROCAL]] = given
            self._levels.append(grids)
        rows, columns = stencil.loss.shape
        self._fine, self._inner = self._levels[0], self._levels[0][:, 2 : 2 + rows, 2 : 2 + columns]
        self._inner[[FINE_EAST, FINE_SOUTH, LOSS]] = stencil.east, stencil.south, stencil.loss
        self._numbers = np.array([0, 0, 0, 2.0**MIN_VALUE_LOG2, 2.0**MAX_TERM_LOG2], np.float32)

    def load(self, u: Scaled, f: Scaled) -> None:
        for grid, given in (U, u), (F, f):
            given.round_into(self._inner[grid])
            self._fine[grid] = flushed(self._fine[grid])
        self._fine[[X, P]] = 0

    def restart(self, alpha: float) -> Totals:
        fine = self._fine
        self.read(alpha)
        fine[[X, R]] = 0
        self._run("conduction_inflow", [fine, fine[U], fine[F]], *fine.shape[1:])
        return self._totals(U, Q)

    def precondition(self, alpha: float, scale: float) -> Totals:
        self._numbers[:3] = alpha, 0, scale
        self._update("conduction_add", R, Q)
        pairs = list(pairwise(self._levels))
        for name, grid, order in ("conduction_down", R, pairs), ("conduction_up", Z, pairs[::-1]):
            for level, coarser in order:
                sizes = *level.shape[1:], coarser.shape[2], HALF_SWEEPS
                self._run(name, [level, coarser[grid], self._numbers], *sizes)
        return self._totals(Z, R)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        fine = self._fine
        self._numbers[:3] = alpha, beta, scale
        self._update("conduction_add", X, P)
        self._update("conduction_direct", P, Z)
        self._run("conduction_inflow", [fine, fine[P], None], *fine.shape[1:])
        return self._totals(P, Q)

    def read(self, alpha: float) -> np.ndarray:
        self._numbers[:3] = alpha, 0, 0
        self._update("conduction_add", X, P)
        self._fine[U] += self._fine[X]
        return self._inner[U]

    def _update(self, name: str, target: int, source: int) -> None:
        self._run(name, [self._fine[target], self._fine[source], self._numbers], self._fine[0].size)

    def _totals(self, values: int, others: int) -> Totals:
        result, fine = np.zeros(1, TOTALS), self._fine
        self._run("conduction_totals", [fine[values], fine[others], self._numbers, result], fine[0].size)
        return Totals.of_parts(result)
