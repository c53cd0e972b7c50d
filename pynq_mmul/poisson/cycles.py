"""Multigrid cycles in float32, until the error is small enough or can get no smaller."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from ..support.progress import Progress
from .coarsening import cycle_steps, level_shapes
from .conversion import Extent
from .domain import Domain, OpenGrid
from .estimate import NOISE, Estimate, remaining_error, rounding_error

PATIENCE = 4  # cycles in which the change must halve

Goal = Callable[[float], float]  # the error to reach, given the largest |u|


@dataclass
class Cycles:
    """Runs and counts all the cycles of one solve, on whichever grids it opens."""

    domain: Domain
    limit: float  # on the sweeps of the full grid
    progress: Progress
    sweeps: int = 0
    history: list[tuple[int, float]] = field(default_factory=list)  # the sweeps and the change at each cycle

    @property
    def can_go_on(self) -> bool:
        return self.sweeps < self.limit

    def run(self, grid: OpenGrid, goal: Goal, g: Extent, scale_error: float = 0, unit: float = 1) -> Estimate:
        """`g` is the extent of this process's right-hand side. The grid, goal and result are in `unit`s."""
        level_count, side = len(level_shapes(self.domain.shape)), min(self.domain.shape)
        below_zero, above_zero, scale_error = self.domain.largest(-g.low, g.high, scale_error)
        whole_g = Extent(-below_zero, above_zero)
        estimate = Estimate(math.inf, 0.0)
        changes: list[float] = []
        while self.can_go_on:
            sweeps = int(min(MAX_RED_BLACK_SWEEPS, self.limit - self.sweeps))
            change, size = grid.run(cycle_steps(level_count, sweeps))
            self.sweeps += sweeps
            self.history.append((self.sweeps, change * unit))
            if sweeps < MAX_RED_BLACK_SWEEPS:
                # All that is known of a cycle that the limit cut short is how far it moved the grid.
                return Estimate(estimate.error + change + NOISE * size, size)
            changes.append(change)
            rounding = rounding_error(size, whole_g, scale_error, side)
            estimate = Estimate(rounding + remaining_error(changes, size, level_count), size)
            self.progress.advance(sweeps, f"error {estimate.error * unit:.2g}")
            is_out_of_reach = rounding > goal(size) and estimate.error < 2 * rounding
            if estimate.error <= goal(size) or is_out_of_reach or _have_stalled(changes, size):
                break
        return estimate


def _have_stalled(changes: Sequence[float], size: float) -> bool:
    if len(changes) > 1 and max(changes[-2:]) <= NOISE * size:
        return True
    return len(changes) > PATIENCE and changes[-1] > changes[-1 - PATIENCE] / 2
