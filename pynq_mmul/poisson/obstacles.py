"""Shows the coarse levels the fixed cells that they are too coarse to hold: walls, pins and solids.

A coarse cell's equation is (4 + d) e = N + W + S + E + g. Its *diagonal term* d draws the correction toward
zero, as the fixed cells near it do. Averaging d from level to level would not do: seen from further off, a
pin draws less than its average, and a wall does not.

So each level is matched to the one above on a test problem, the screened equation

    (4 + SCREENING + d) v = N + W + S + E + SCREENING.

Its solution is 1 far from the fixed cells and falls toward them, and each cell absorbs d v. A coarse cell
gets the d with which it absorbs as much as the fine cells around it.

Three Jacobi sweeps from v = 1 solve the test problem well enough, since it only has to be right nearby.
"""

import numpy as np

from ..devices.poisson.host_passes import neighbour_sums
from ..devices.poisson.levels import coarser
from ..devices.poisson.numpy_levels import INSIDE, sums_down
from .coarsening import level_shapes

SCREENING = 0.5
COARSE_DIAGONAL = 4 + 4 * SCREENING  # a coarse cell stands for four fine ones
MIN_COARSE_V = 0.01
REACH = 6  # a coarse row depends on no fine row that is further off than this


def diagonal_terms(fixed: np.ndarray) -> list[np.ndarray]:
    """For each level after the finest."""
    terms: list[np.ndarray] = []
    for _ in level_shapes(fixed.shape)[1:]:
        terms.append(next_diagonal_terms(terms[-1] if terms else fixed))
    return terms


def next_diagonal_terms(level: np.ndarray) -> np.ndarray:
    """Of the level below one that is given by its own terms or, if it is the finest, by its fixed cells."""
    absorbed = _absorbed_by_fixed_cells(level) if level.dtype == bool else _absorbed_by_terms(level)
    # One sweep of the coarse test problem gives its v. Its d is what it must absorb, over that.
    v = np.maximum(1 - absorbed * np.float32(1 / COARSE_DIAGONAL), np.float32(MIN_COARSE_V))
    terms = np.zeros([coarser(side) for side in level.shape], np.float32)
    terms[INSIDE] = absorbed / v
    return terms


def _absorbed_by_terms(terms: np.ndarray) -> np.ndarray:
    """Around each inner cell of the next level."""
    weights = 1 / (terms + np.float32(4 + SCREENING))
    _clear_ring(weights)
    v = weights * np.float32(4 + SCREENING)
    for _ in range(2):
        sums = neighbour_sums(v)
        sums += np.float32(SCREENING)
        np.multiply(sums, weights[1:-1], out=v[1:-1])
    v *= terms
    return _coarse_sums(v) * np.float32(1 / 4)


def _absorbed_by_fixed_cells(fixed: np.ndarray) -> np.ndarray:
    """The same where d is 0 or infinite, in bytes, for speed. The sweeps leave out the screening."""
    free = (~fixed).view(np.uint8)
    _clear_ring(free)
    v = free.copy()
    for _ in range(2):  # each leaves out its division by 4
        np.multiply(neighbour_sums(v), free[1:-1], out=v[1:-1])
    unit = 4 * 4
    absorbed = neighbour_sums(v)
    absorbed += np.uint8(SCREENING * unit)
    np.multiply(absorbed, fixed[1:-1].view(np.uint8), out=v[1:-1])
    return _coarse_sums(v.astype(np.uint16)).astype(np.float32) * np.float32(1 / 4 / unit)


def _coarse_sums(values: np.ndarray) -> np.ndarray:
    """With the stencil (1, 2, 1)², which adds up to 4 for each fine cell. The outer ring is left out."""
    _clear_ring(values)
    return sums_down(sums_down(values).T).T


def _clear_ring(values: np.ndarray) -> None:
    rows, columns = values.shape
    values[:: max(rows - 1, 1)] = 0
    values[:, :: columns - 1] = 0
