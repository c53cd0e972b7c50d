"""A given number of plain Jacobi sweeps."""

import math

from ..devices.poisson.levels import Grid
from ..support.convergence import Stop
from ..support.progress import Progress
from .solution import Outcome

STEP_SWEEPS = 960  # between two looks at `change`; a whole number of passes on every chain
HISTORY_SPACING = 1.01  # keeps the history's length logarithmic


def sweep(grid: Grid, count: int, cells: int) -> Outcome:
    """`cells` are those that this process updates in a sweep, for the progress bar."""
    history: list[tuple[int, float]] = []
    done, change = 0, 0.0
    with Progress("jacobi", count * cells, "updates", ticking=True) as progress:
        while done < count:
            step = min(STEP_SWEEPS, count - done)
            change = float(grid.sweep(step))
            done += step
            progress.advance(0, f"change {change:.3g}")
            if not math.isfinite(change):
                raise ValueError(f"the grid overflowed float32 within {done:,} sweeps; scale u and f down")
            if len(history) > 1 and history[-1][0] < history[-2][0] * HISTORY_SPACING:
                history.pop()
            history.append((done, change))
    return Outcome(done, change, math.inf, Stop.COUNT, tuple(history))
