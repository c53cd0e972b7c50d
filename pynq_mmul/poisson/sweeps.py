"""A given number of plain Jacobi sweeps."""

import math
from contextlib import closing

from ..devices.poisson.levels import Method, Sweep
from ..support.convergence import Stop
from ..support.progress import Progress
from .conversion import FirstGuess, RightHandSide
from .domain import Domain, OpenGrid
from .problem import Poisson
from .solution import GridSolution, Outcome

STEP_SWEEPS = 960  # between two looks at `change`; a whole number of passes on most chains
HISTORY_SPACING = 1.01  # keeps the history's length logarithmic


def plain_sweeps(domain: Domain, problem: Poisson, count: int) -> GridSolution:
    """`problem` is this process's rows, and so is the solution's `u`."""
    g = RightHandSide(problem, Method.SWEEPS)
    with closing(domain.open(Method.SWEEPS, g.kind, FirstGuess(problem, Method.SWEEPS), g)) as grid:
        return GridSolution(**vars(sweep(grid, count)), u=grid.read_own_rows())


def sweep(grid: OpenGrid, count: int) -> Outcome:
    history: list[tuple[int, float]] = []
    done, change = 0, 0.0
    with Progress("jacobi", count * grid.cells, "updates", ticking=True) as progress:
        while done < count:
            step = Sweep(min(STEP_SWEEPS, count - done))
            change = grid.run([step]).change
            done += step.count
            progress.advance(0, f"change {change:.3g}")
            if not math.isfinite(change):
                raise ValueError(f"the grid overflowed float32 within {done:,} sweeps; scale u and f down")
            if len(history) > 1 and history[-1][0] < history[-2][0] * HISTORY_SPACING:
                history.pop()
            history.append((done, change))
    return Outcome(done, change, math.inf, Stop.COUNT, tuple(history))
