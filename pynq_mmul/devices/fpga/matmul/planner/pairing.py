"""Fills an array of 32 columns when a convolution has only 16 left, by giving it two pixels at once.

Neighbouring windows overlap, so the two together have far fewer taps than twice those of one.
"""

from dataclasses import replace

import numpy as np

from .....graph.layers import Convolution
from .....hardware.config import Engines
from .....hardware.jobs.matmul import TILE
from .. import jobs
from ..geometry import Reach
from ..jobs import ceil_div
from .parts import PARTS_ON_CHIP, Part


def pair_last_columns(engines: Engines, part: Part) -> list[Part]:
    """The part as it is, or with its last 16 columns as a paired part of their own if that is quicker."""
    layer = part.layer
    if not isinstance(layer, Convolution) or layer.groups > 1 or part.is_wide:
        return [part]
    if len(part.columns) % engines.matmul_columns == 0 or layer.window.dilation[1] > 1:
        return [part]
    others, last = part.columns[:-TILE], part.columns[-TILE:]
    paired = replace(part, columns=last, reach=Reach.PAIRED)
    if paired.constant_tile_count(engines) > engines.matmul_b_tiles // PARTS_ON_CHIP:
        return [part]

    # The cycles for each output pixel. Beside other columns, the paired part reads the image a second time.
    (rows, taps), (down, across) = layer.window.kernel, layer.window.stride
    channels = len(part.terms.channels)
    alone = rows * ceil_div(taps * channels, engines.matmul_depth) / engines.matmul_pumps
    in_pairs = rows * ceil_div((taps + across) * channels, engines.matmul_depth) / engines.matmul_pumps / 2
    moving = (down * across * channels + jobs.SHORTEST_RUN) / jobs.MEMORY_BYTES if others else 0
    if taps == 1 or max(in_pairs, moving) >= alone:
        return [part]
    return [replace(part, columns=others), paired] if others else [paired]


def neighbours_kernel(kernel: np.ndarray, stride: int, pixels: int, zero: np.ndarray | int = 0) -> np.ndarray:
    """From (rows, taps, channels, columns) to the weights of so many pixels, which lie `stride` taps apart.

    `zero` is the weight that adds nothing, for each column.
    """
    rows, taps, channels, columns = kernel.shape
    wide = np.full((rows, taps + (pixels - 1) * stride, channels, pixels, columns), zero, kernel.dtype)
    for pixel in range(pixels):
        wide[:, pixel * stride : pixel * stride + taps, :, pixel] = kernel
    return wide.reshape(rows, -1, channels, pixels * columns)
