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

PATIENCE = 4  # cycles in which the correction must halve

Goal = Callable[[float], float]  # the error to reach, given the largest |u|


@dataclass
class Cycles:
    """Runs and counts all the cycles of one solve, on whichever grids it opens."""

    domain: Domain
    limit: float  # on the sweeps of the full grid
    progress: Progress
    sweeps: int = 0
    history: list[tuple[int, float]] = field(default_factory=list)  # the sweeps and correction at each cycle

    @property
    def can_go_on(self) -> bool:
        return self.sweeps < self.limit

    def run(self, grid: OpenGrid, goal: Goal, g: Extent, scale_error: float = 0, unit: float = 1) -> Estimate:
        """`g` is the extent of this process's right-hand side. The grid, goal and result are in `unit`s."""
        levels, side = len(level_shapes(self.domain.shape)), min(self.domain.shape)
        lowest, highest, scale_error = self.domain.largest(-g.low, g.high, scale_error)
        estimate = Estimate(math.inf, 0.0)
        corrections: list[float] = []
        while self.can_go_on:
            sweeps = int(min(MAX_RED_BLACK_SWEEPS, self.limit - self.sweeps))
            correction, size = grid.run(cycle_steps(levels, sweeps))
            self.sweeps += sweeps
            self.history.append((self.sweeps, correction * unit))
            if (
                sweeps < MAX_RED_BLACK_SWEEPS
            ):  # all that is known of a short cycle is how far it moved the grid
                return Estimate(estimate.error + correction + NOISE * size, size)
            corrections.append(correction)
            rounding = rounding_error(size, Extent(-lowest, highest), scale_error, side)
            estimate = Estimate(rounding + remaining_error(corrections, size, levels), size)
            self.progress.advance(sweeps, f"error {estimate.error * unit:.2g}")
            is_out_of_reach = rounding > goal(size) and estimate.error < 2 * rounding
            if estimate.error <= goal(size) or is_out_of_reach or _have_stalled(corrections, size):
                break
        return estimate


def _have_stalled(corrections: Sequence[float], size: float) -> bool:
    if len(corrections) > 1 and max(corrections[-2:]) <= NOISE * size:
        return True
    return len(corrections) > PATIENCE and corrections[-1] > corrections[-1 - PATIENCE] / 2
