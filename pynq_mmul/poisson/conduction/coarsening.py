"""The levels of the V-cycle, down to a single cell. Each cell of a level joins 2x2 cells of the one before.

A coarse face is twice as wide as a fine one and its cells are twice as far apart, so its conductance is half
the sum of its two fine faces. Losses add up. A *link* is a cell's conductance to the held cells. The coarse
cell's centre lies farther from those, so each fine link is put in series with the fine cell's own faces
before the links are added up. Halving their sum instead would take nearly twice the steps.
"""

from typing import NamedTuple

import numpy as np

from ...devices.poisson.conductor import HELD, Smoother, Stencil
from .geometry import MIN_CONDUCTANCE

_TINY = np.float32(2.0**-60)  # in place of a diagonal of zero


class _Equations(NamedTuple):
    """One level, with faces only between free cells."""

    east: np.ndarray
    south: np.ndarray
    links: np.ndarray
    loss: np.ndarray


def make_smoothers(stencil: Stencil) -> list[Smoother]:
    """Finest first."""
    level, smoothers = _finest_level(stencil), []
    while True:
        east, south = _round_to_bfloat16(level.east), _round_to_bfloat16(level.south)
        faces = _sum_of_faces(east, south)
        diagonal = faces + level.links
        diagonal += _TINY
        links_in_series = np.multiply(faces, level.links, out=faces)
        links_in_series /= diagonal
        diagonal += level.loss
        reciprocal = np.divide(diagonal > _TINY, diagonal, out=diagonal)  # zero where a cell is held
        smoothers.append(Smoother(east, south, reciprocal))
        if east.size == 1:
            return smoothers
        level = _Equations(
            east=_coarse_faces(east),
            south=np.ascontiguousarray(_coarse_faces(south.T).T),
            links=_block_sums(links_in_series),
            loss=_block_sums(level.loss),
        )


def _finest_level(stencil: Stencil) -> _Equations:
    """A face between a free cell and a held one becomes a link."""
    free = stencil.loss != HELD
    east, south = stencil.east * free, stencil.south * free
    east[:, :-1] *= free[:, 1:]
    south[:-1] *= free[1:]
    links = _sum_of_faces(stencil.east - east, stencil.south - south)
    links *= free
    return _Equations(east, south, links, stencil.loss * free)


def _sum_of_faces(east: np.ndarray, south: np.ndarray) -> np.ndarray:
    total = east + south
    total[:, 1:] += east[:, :-1]
    total[1:] += south[:-1]
    return total


def _round_to_bfloat16(values: np.ndarray) -> np.ndarray:
    """In place."""
    bits = values.view(np.uint32)
    bits += 0x8000
    bits &= 0xFFFF0000
    return values


def _coarse_faces(east: np.ndarray) -> np.ndarray:
    """The next level's faces toward the east. None that conducts falls below the devices' range."""
    rows, columns = east.shape
    coarse = np.zeros_like(east, shape=((rows + 1) // 2, (columns + 1) // 2))
    halves = _pair_sums(east[:, 1::2]) / 2
    coarse[:, : columns // 2] = np.maximum(halves, np.float32(MIN_CONDUCTANCE)) * (halves > 0)
    return coarse


def _block_sums(values: np.ndarray) -> np.ndarray:
    """Of each 2x2 cells."""
    return _pair_sums(_pair_sums(values).T).T


def _pair_sums(values: np.ndarray) -> np.ndarray:
    """Of each even row and the row after it, if there is one."""
    pairs, sums = len(values) // 2, np.empty_like(values[::2])
    np.add(values[: 2 * pairs : 2], values[1::2], out=sums[:pairs])
    sums[pairs:] = values[2 * pairs :]
    return sums
