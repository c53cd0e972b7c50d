"""Multigrid's levels, and the order of a cycle's steps.

A coarse cell obeys (4 + d) e = N + W + S + E + g, so its relaxation weight is 1 / (4 + d). The diagonal
term d stands for fixed cells that the level is too coarse to show. Those are an edge of the grid that falls
between its lines, which this module deals with, and the user's fixed cells, for which see obstacles.py.
They also absorb part of any residual near them, so a lower restriction weight passes on only the rest.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..devices.poisson.levels import Correct, GridStep, Level, Restrict, all_rows, coarser, some_rows
from ..hardware.jobs.jacobi import JACOBI_MIN_SIDE, MAX_RED_BLACK_SWEEPS, MIN_WEIGHT_LOG2, WEIGHT_BITS

# A cycle would leave 5% to 10% of each smooth mode of the error. Correcting by more centres that on zero.
OVERCORRECTION = 1 + 5 / 64


def level_shapes(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """Down to a level with one inner row or column, which sweeps alone solve."""
    shapes = [(shape[0], shape[1])]
    while min(shapes[-1]) > JACOBI_MIN_SIDE:
        shapes.append((coarser(shapes[-1][0]), coarser(shapes[-1][1])))
    return shapes


@lru_cache
def cycle_steps(levels: int, sweeps: int) -> tuple[GridStep, ...]:
    """A V-cycle that smooths only on the way up, with `sweeps` on the finest level."""
    down = [Restrict(level) for level in range(levels - 1)]
    up = [Correct(level, MAX_RED_BLACK_SWEEPS if level else sweeps) for level in reversed(range(levels))]
    return *down, *up


def make_levels(
    shape: tuple[int, int], obstacles: Sequence[np.ndarray] = (), held: Sequence[range] = ()
) -> list[Level]:
    """The levels of a grid, given the `obstacles`' diagonal terms on each coarse one, if it has any.

    For a slab, `held` is its rows of each level, and `obstacles` has only those.
    """
    shapes = level_shapes(shape)
    held = held or [range(rows) for rows, _ in shapes]
    levels = []
    for level, ((rows, columns), own) in enumerate(zip(shapes, held, strict=True)):
        diagonal, restriction = (some_rows(array, rows, own) for array in _plain_rectangle(shape, level))
        if level and obstacles:
            terms = obstacles[level - 1]
            diagonal = all_rows(diagonal, len(own)) + terms
            restriction = all_rows(4 * restriction, len(own)) / (terms + np.float32(4))
        first_row = held[level - 1].start // 2 - own.start if level else 0
        levels.append(Level((len(own), columns), _rounded(1 / diagonal), _rounded(restriction), first_row))
    return levels


@lru_cache(maxsize=32)
def _plain_rectangle(shape: tuple[int, int], level: int) -> tuple[np.ndarray, np.ndarray]:
    """The diagonal and the restriction weights in a level's last three rows, with no obstacles."""
    rows, columns = level_shapes(shape)[level]
    bottom, right = (_edge_term(side, level) for side in shape)
    diagonal = np.full((3, columns), 4, np.float32)
    diagonal[-2] += bottom
    diagonal[:, -2] += right
    restriction = np.full((3, columns), 0.25 if level else 0.25 * OVERCORRECTION, np.float32)
    # Where a side is even, its last inner line lies over one of the next level's, and passes on everything.
    if rows % 2:
        restriction[-2] *= 2 / (2 + bottom)
    if columns % 2:
        restriction[:, -2] *= 2 / (2 + right)
    return diagonal, restriction


def _edge_term(side: int, level: int) -> float:
    """Of the level's last inner line. An edge that is a share s of a cell away adds 1/s - 1."""
    spacing = 2**level
    return spacing / ((side - 2) % spacing + 1) - 1


def _rounded(weights: np.ndarray) -> np.ndarray:
    """To the few bits that the engine's multipliers take, and to no less than its least weight."""
    least = np.float32(2.0**MIN_WEIGHT_LOG2)
    if weights.min() < least:  # it seldom is, and looking is much quicker than raising
        weights = np.maximum(weights, least)
    dropped = 24 - WEIGHT_BITS
    bits = weights.view(np.int32) + (1 << dropped - 1)
    bits &= -1 << dropped
    return bits.view(np.float32)
