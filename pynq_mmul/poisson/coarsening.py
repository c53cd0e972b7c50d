"""Multigrid's coarse levels, and the order of a cycle's steps.

A coarse cell obeys (4 + leak) e = N + W + S + E + g, so its weight is 1 / (4 + leak). The leak stands for
the fixed cells that the level is too coarse to show: an edge that falls between its lines, a wall or a pin.
These also absorb part of any residual near them, and only the remaining share goes to the next level.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..devices.poisson.levels import Correct, Level, Restrict, Step, all_rows, coarser, some_rows
from ..devices.poisson.numpy_levels import INSIDE, full_weighting, smooth
from ..hardware.jobs.jacobi import JACOBI_MIN_SIDE, MAX_RED_BLACK_SWEEPS, MIN_WEIGHT_LOG2, WEIGHT_BITS

# A cycle would leave 5% to 10% of each smooth mode of the error. Correcting by more centres that on zero.
OVERCORRECTION = 1 + 5 / 64
FIXED_LEAK = np.float32(1e4)
SCREENING = 0.5  # keeps the dips in `coarsen` within a few cells of each leak
DIP_HALF_SWEEPS = 4, 3  # on the fine and the coarse level
MIN_HEIGHT = 0.01
COARSEN_REACH = 14  # what `coarsen` gives for a row depends on no row that is further off

Obstacles = tuple[np.ndarray, np.ndarray]  # a coarse level's leaks and shares, from the fixed cells


def level_shapes(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """Down to a level with one inner row or column, which sweeps alone solve."""
    shapes = [(shape[0], shape[1])]
    while min(shapes[-1]) > JACOBI_MIN_SIDE:
        shapes.append((coarser(shapes[-1][0]), coarser(shapes[-1][1])))
    return shapes


@lru_cache
def cycle_steps(levels: int, sweeps: int) -> tuple[Step, ...]:
    """A V-cycle that smooths only on the way up, with `sweeps` on the finest level."""
    up = [Correct(level, MAX_RED_BLACK_SWEEPS if level else sweeps) for level in reversed(range(levels))]
    return *map(Restrict, range(levels - 1)), *up


def coarse_obstacles(fixed: np.ndarray) -> list[Obstacles]:
    """For each level after the finest."""
    levels, (leaks, _) = [], coarsen(fixed * FIXED_LEAK)
    for _ in level_shapes(fixed.shape)[1:]:
        coarser_leaks, shares = coarsen(leaks)
        levels.append((leaks, shares))
        leaks = coarser_leaks
    return levels


def coarsen(leaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next level's leaks, and this level's shares.

    It lets a field of ones dip at the leaks, and finds the coarse leaks that drain as much. An average would
    not do: a pin drains less the further off it is seen from, and a wall does not.
    """
    weights = 1 / (leaks + np.float32(4 + SCREENING))
    dip, height = np.zeros_like(leaks), np.zeros_like(leaks)
    smooth(dip, leaks, weights, DIP_HALF_SWEEPS[0])
    around = (dip[:-2, 1:-1] + dip[1:-1, :-2]) + (dip[2:, 1:-1] + dip[1:-1, 2:])
    height[INSIDE] = weights[INSIDE] * (4 + SCREENING - around)  # 1 - dip, without its rounding

    drained = np.pad(full_weighting(leaks * height) / 4, 1)
    dip, weights = np.zeros_like(drained), np.broadcast_to(np.float32(1 / (4 + 4 * SCREENING)), drained.shape)
    smooth(dip, drained, weights, DIP_HALF_SWEEPS[1])
    coarse_height = np.maximum(1 - dip, MIN_HEIGHT)
    height /= _bilinear(coarse_height)[: len(leaks), : leaks.shape[1]]
    return drained / coarse_height, np.minimum(height, 1, out=height)


def make_levels(
    shape: tuple[int, int], obstacles: Sequence[Obstacles] = (), held: Sequence[range] = ()
) -> list[Level]:
    """The hierarchy of a grid, or of the rows of each level that a slab has `held`, as `obstacles` are."""
    levels: list[Level] = []
    for level, (rows, columns) in enumerate(level_shapes(shape)):
        own = held[level] if held else range(rows)
        down, across = (_edge_leak(side, level) for side in shape)
        last_rows = np.empty((3, 2, columns), np.float32)
        diagonal, shares = last_rows.swapaxes(0, 1)
        diagonal[...], shares[...] = 4, 0.25 if level else 0.25 * OVERCORRECTION
        diagonal[1] += down
        diagonal[:, -2] += across
        shares[1] *= 2 / (
            2 + down * (rows % 2)
        )  # a line that lies over one of the next level's loses nothing
        shares[:, -2] *= 2 / (2 + across * (columns % 2))
        diagonal, shares = some_rows(last_rows, rows, own).swapaxes(0, 1)
        if level and obstacles:
            diagonal = all_rows(diagonal, len(own)) + obstacles[level - 1][0]
            shares = all_rows(shares, len(own)) * obstacles[level - 1][1]
        first_row = held[level - 1].start // 2 - own.start if level and held else 0
        levels.append(Level((len(own), columns), _rounded(1 / diagonal), _rounded(shares), first_row))
    return levels


def _edge_leak(side: int, level: int) -> float:
    """Of the level's last inner line, from which the grid's edge may be less than a cell away."""
    spacing = 2**level
    return spacing / ((side - 2) % spacing + 1) - 1


def _rounded(factors: np.ndarray) -> np.ndarray:
    """To the few bits that the engine's multipliers take."""
    dropped = 24 - WEIGHT_BITS
    bits = np.maximum(factors, np.float32(2.0**MIN_WEIGHT_LOG2)).view(np.int32)
    bits += 1 << dropped - 1
    bits &= -1 << dropped
    return bits.view(np.float32)


def _bilinear(coarse: np.ndarray) -> np.ndarray:
    fine = np.empty([2 * side - 1 for side in coarse.shape], np.float32)
    fine[::2, ::2] = coarse
    fine[::2, 1::2] = (coarse[:, :-1] + coarse[:, 1:]) / 2
    fine[1::2] = (fine[:-1:2] + fine[2::2]) / 2
    return fine
