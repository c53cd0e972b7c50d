"""The count of a solve's sweeps, with its limit, its progress bar and its convergence curve."""

from dataclasses import dataclass, field

import numpy as np

from ..support.convergence import Stop
from ..support.progress import Progress
from .solution import GridSolution


@dataclass
class History:
    """The steps of one solve, over all its rounds of refinement."""

    limit: float  # on the sweeps of the full grid
    progress: Progress
    shortest_step: int = 1  # in sweeps
    sweeps: int = 0
    changes: list[tuple[int, float]] = field(default_factory=list)  # after so many sweeps

    @property
    def can_go_on(self) -> bool:
        return self.sweeps + self.shortest_step <= self.limit

    def add(self, sweeps: int, change: float) -> None:
        self.sweeps += sweeps
        self.changes.append((self.sweeps, change))
        self.progress.advance(sweeps, f"change {change:.2g}")

    def solution(self, u: np.ndarray, error: float, allowed_error: float) -> GridSolution:
        if error <= allowed_error:
            stop = Stop.CONVERGED
        elif self.can_go_on:
            stop = Stop.STALLED
        else:
            stop = Stop.LIMIT
        change = self.changes[-1][1] if self.changes else 0.0
        return GridSolution(self.sweeps, change, error, stop, tuple(self.changes), u)
