"""The tape: the constant tiles of all a graph's parts, in memory in the order of use."""

from collections.abc import Sequence

import numpy as np

from .....graph.layers import Convolution, Product
from .....hardware.config import Engines
from .....hardware.jobs.matmul import TILE
from .. import jobs
from ..geometry import Reach
from .depthwise import diagonal_tiles
from .pairing import neighbours_kernel
from .parts import Part


def tape_shape(engines: Engines, parts: Sequence[Part]) -> tuple[int, int, int]:
    """A stack of matrices that are one word wide, so that any run of them loads at the full rate."""
    tiles = sum(part.constant_tile_count(engines) for part in parts)
    return tiles // jobs.tiles_per_word(engines), TILE, engines.stream_bytes


def write_tape(engines: Engines, parts: Sequence[Part], tape: np.ndarray) -> None:
    start = 0
    for part in parts:
        words = jobs.as_tape(engines, _constant_tiles(engines, part))
        tape[start : start + len(words)] = words
        start += len(words)


def _constant_tiles(engines: Engines, part: Part) -> np.ndarray:
    """The epilogue's tiles, and then the weights'."""
    epilogue = jobs.epilogue_tiles(engines, part.epilogue, part.job_columns, part.is_wide)
    if isinstance(part.layer, Product):
        return epilogue
    return np.concatenate([epilogue, _weight_tiles(engines, part)])


def _weight_tiles(engines: Engines, part: Part) -> np.ndarray:
    if part.reach is Reach.POOLED:
        return np.ones((1, TILE, TILE), np.uint8)
    if part.reach is Reach.SPREAD:
        return diagonal_tiles(engines, part)
    if isinstance(part.layer, Convolution):
        matrix = _weight_matrix(engines, part.layer, part)
    else:
        matrix = np.eye(engines.matmul_columns, dtype=np.uint8)
    # The tiles of each 16 columns lie together, in the order that a window meets them.
    tiles = matrix.reshape(len(matrix) // TILE, TILE, -1, TILE).transpose(2, 0, 1, 3)
    return tiles.reshape(-1, TILE, TILE)


def _weight_matrix(engines: Engines, layer: Convolution, part: Part) -> np.ndarray:
    """A row for each term, and zeros where a channel or a column is only padding."""
    terms, columns = part.terms, part.columns
    assert terms.weights is not None
    kernel = terms.weights[terms.rows.start : terms.rows.stop, terms.columns.start : terms.columns.stop]
    dense = np.zeros((*kernel.shape[:2], len(terms.channels), len(columns)), kernel.dtype)
    if layer.groups == 1:
        block = kernel[:, :, terms.channels.start : terms.channels.stop, columns.start : columns.stop]
        dense[:, :, : block.shape[2], : block.shape[3]] = block
    else:
        _scatter_groups(engines, layer, part, kernel, dense)
    if part.reach is Reach.PAIRED:
        dense = neighbours_kernel(dense, layer.window.stride[1], pixels=2)
    return dense.reshape(-1, dense.shape[3]).view(np.uint8)


def _scatter_groups(
    engines: Engines, layer: Convolution, part: Part, kernel: np.ndarray, dense: np.ndarray
) -> None:
    """Gives each column the weights for the channels of its own group."""
    depth, width = kernel.shape[2], layer.output_channels // layer.groups
    first = part.columns.start
    columns = np.arange(first, min(part.columns.stop, layer.output_channels))
    if part.reach is Reach.OWN:
        first_channels = first + (columns - first) // engines.matmul_columns * engines.matmul_columns
    else:
        first_channels = np.full(len(columns), part.terms.channels.start)
    rows = columns // width * depth - first_channels + np.arange(depth)[:, None]
    channel, column = np.nonzero((rows >= 0) & (rows < len(part.terms.channels)))
    dense[:, :, rows[channel, column], column] = kernel[:, :, channel, columns[column]]
