"""Depthwise convolutions and average pools, with the taps of a row side by side in each tile.

Each column has one weight for each tap, so a 16 x 16 part of a tile is diagonal, and is stored as one row of
16 bytes. With 32 columns, a window gives two neighbouring pixels, which share most of their taps.
"""

from dataclasses import replace

import numpy as np

from .....graph.epilogue import INT32, RAW_SUMS
from .....graph.layers import AveragePool, Convolution, Layer
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, TABLE_TILES, TILE
from .. import jobs
from ..geometry import Reach, SpreadRow
from ..jobs import ceil_div, round_up
from .parts import PARTS_ON_CHIP, Part, Terms, cut_columns


def cut_depthwise(engines: Engines, layer: Layer, planes: list[np.ndarray | None]) -> list[Part]:
    """Gives no parts if the layer is of another kind, would gain nothing, or is too large to go whole."""
    has_one_weight_a_tap = isinstance(layer, AveragePool) or (
        isinstance(layer, Convolution) and layer.groups == layer.channels == layer.output_channels
    )
    if not has_one_weight_a_tap or len(planes) > 1 or layer.epilogue.dtype == INT32:
        return []
    (rows, taps), row = layer.window.kernel, SpreadRow.of(engines, layer.window)
    if ceil_div(row.length * TILE, engines.matmul_depth) >= taps or rows > LAYER.limit("y_taps"):
        return []

    terms = Terms(range(rows), range(taps), range(TILE), planes[0])
    one_strip = Part(layer, range(TILE), terms, True, True, Reach.SPREAD)
    strip_tiles = one_strip.weight_tile_count(engines)
    strip_tiles += jobs.epilogue_tile_count(engines, replace(layer.raw_epilogue, table=None), TILE, False)
    room = min(engines.matmul_b_tiles // PARTS_ON_CHIP, engines.matmul_b_tiles // 2 - TABLE_TILES)
    seen_pixels = layer.window.span[0] * round_up(row.span, jobs.tiles_per_word(engines))
    widest = min(
        jobs.max_columns(engines, layer.raw_epilogue, is_wide=False),
        jobs.max_columns(engines, RAW_SUMS, is_wide=False) // row.window_pixels,
        jobs.window_bytes(engines) // seen_pixels,
        room // strip_tiles * TILE,
    )
    if widest < TILE:
        return []
    return [replace(one_strip, columns=columns) for columns in cut_columns(engines, layer, widest, TILE)]


def diagonal_tiles(engines: Engines, part: Part) -> np.ndarray:
    """A row for each strip of 16 channels, pixel of the output, row of the window, and pixel of that row."""
    window, row = part.layer.window, SpreadRow.of(engines, part.layer.window)
    kernel = np.ones((*window.kernel, len(part.columns)), np.uint8)
    if part.terms.weights is not None:
        own = part.terms.weights[:, :, 0, part.columns.start : part.columns.stop]
        kernel[..., : own.shape[2]] = own.view(np.uint8)
    strips = kernel.reshape(*window.kernel, -1, TILE).transpose(2, 0, 1, 3)

    diagonals = np.zeros((len(strips), row.window_pixels, window.kernel[0], row.length, TILE), np.uint8)
    for pixel in range(row.window_pixels):
        taps = (pixel * window.stride[1] + np.arange(window.kernel[1]) * window.dilation[1]) // row.spacing
        diagonals[:, pixel][:, :, taps] = strips
    diagonals[1::2] = diagonals[1::2, ::-1].copy()  # the engine wants every other strip's pixels exchanged
    return np.pad(diagonals.ravel(), (0, -diagonals.size % TILE**2)).reshape(-1, TILE, TILE)
