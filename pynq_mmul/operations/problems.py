"""Built-in Poisson problems, on a plate whose longer side has length 1. `part` picks some rows of one."""

from dataclasses import dataclass

import numpy as np

from ..hardware.jobs.jacobi import JACOBI_MIN_SIDE
from ..support.arguments import require_memory

ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class Problem:
    u: np.ndarray
    f: np.ndarray | None
    h: float
    exact: np.ndarray | None = None  # the solution of the differential equation, where it is known
    fixed: np.ndarray | None = None
    k: np.ndarray | float | None = None
    loss: np.ndarray | float | None = None


def hot_edge(rows: int, columns: int, part: slice = ALL_ROWS) -> Problem:
    """The top edge at 1 and the other three at 0."""
    u, h, row = _plate(rows, columns, part)
    u[row == 0] = 1
    return Problem(u, None, h)


def sine(rows: int, columns: int, part: slice = ALL_ROWS) -> Problem:
    """A source whose exact solution is half a sine wave in each direction."""
    u, h, _ = _plate(rows, columns, part)
    down, across = (np.sin(np.linspace(0, np.pi, side)) for side in (rows, columns))
    exact = np.outer(down[part], across)
    return Problem(u, exact * sum((np.pi / (h * (side - 1))) ** 2 for side in (rows, columns)), h, exact)


def dipole(rows: int, columns: int, part: slice = ALL_ROWS) -> Problem:
    """Opposite unit charges in a grounded box."""
    u, h, row = _plate(rows, columns, part)
    f = np.zeros_like(u)
    f[row == rows // 2, columns // 3] += h**-2
    f[row == rows // 2, -1 - columns // 3] -= h**-2
    return Problem(u, f, h)


def obstacle(rows: int, columns: int, part: slice = ALL_ROWS) -> Problem:
    """A disc at 1 in a box at 0, behind a wall at 0 that is one cell thick and has a gap."""
    u, h, row = _plate(rows, columns, part)
    fixed = np.hypot(row[:, None] - rows / 2, np.arange(columns) - columns / 3) < min(rows, columns) / 8
    u[fixed] = 1
    fixed[abs(row - rows / 2) > rows / 10, 3 * columns // 5] = True
    return Problem(u, None, h, fixed=fixed)


PROBLEMS = {"hot-edge": hot_edge, "sine": sine, "dipole": dipole, "obstacle": obstacle}


def _plate(rows: int, columns: int, part: slice) -> tuple[np.ndarray, float, np.ndarray]:
    """Zeros, the spacing, and each row's number."""
    if min(rows, columns) < JACOBI_MIN_SIDE:
        raise ValueError(f"a grid is at least 3x3, boundary included, not {rows}x{columns}")
    start, stop, _ = part.indices(rows)
    shape = stop - start, columns
    require_memory(shape, np.dtype(np.float64).itemsize, "the grid" if part == ALL_ROWS else "a slab")
    return np.zeros(shape, np.float32), 1 / (max(rows, columns) - 1), np.arange(start, stop)
