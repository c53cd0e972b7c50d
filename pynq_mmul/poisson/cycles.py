"""Multigrid cycles in float32, until the error is small enough or can get no smaller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from .coarsening import cycle_steps, level_shapes
from .conversion import Extent
from .domain import Domain, OpenGrid
from .estimate import NOISE, Estimate, remaining_error, rounding_error
from .history import History
from .request import Goal

PATIENCE = 4  # cycles in which the change must halve


@dataclass
class Cycles:
    """Runs all the cycles of one solve, on whichever grids it opens."""

    domain: Domain
    history: History

    def run(self, grid: OpenGrid, goal: Goal, g: Extent, scale_error: float = 0, unit: float = 1) -> Estimate:
        """`g` is the extent of this process's right-hand side. The grid, goal and result are in `unit`s."""
        history = self.history
        level_count, side = len(level_shapes(self.domain.shape)), min(self.domain.shape)
        below_zero, above_zero, scale_error = self.domain.largest(-g.low, g.high, scale_error)
        whole_g = Extent(-below_zero, above_zero)
        estimate = Estimate(math.inf, 0.0)
        changes: list[float] = []
        while history.can_go_on:
            sweeps = int(min(MAX_RED_BLACK_SWEEPS, history.limit - history.sweeps))
            change, size = grid.run(cycle_steps(level_count, sweeps))
            history.add(sweeps, change * unit)
            if sweeps < MAX_RED_BLACK_SWEEPS:
                # All that is known of a cycle that the limit cut short is how far it moved the grid.
                return Estimate(estimate.error + change + NOISE * size, size)
            changes.append(change)
            rounding = rounding_error(size, whole_g, scale_error, side)
            estimate = Estimate(rounding + remaining_error(changes, size, level_count), size)
            is_out_of_reach = rounding > goal(size) and estimate.error < 2 * rounding
            if estimate.error <= goal(size) or is_out_of_reach or _have_stalled(changes, size):
                break
        return estimate


def _have_stalled(changes: Sequence[float], size: float) -> bool:
    if len(changes) > 1 and max(changes[-2:]) <= NOISE * size:
        return True
    return len(changes) > PATIENCE and changes[-1] > changes[-1 - PATIENCE] / 2
