"""Averages over whole images, which pass through the engine at the rate of memory, whatever their size.

The engine treats each 16 channels as an output pixel, so they must all have the same bias and scale.
"""

import math

from .....graph.layers import AveragePool, Layer, Window
from .....graph.tensor import Shape
from .....hardware.config import Engines
from .....hardware.jobs.matmul import BLOCK_CYCLES, TILE
from .. import jobs
from ..geometry import Geometry, Reach
from ..pace import choose_block
from .parts import Part, Terms, cut_columns


def cut_global_pool(engines: Engines, layer: Layer, input_shape: Shape) -> list[Part]:
    """Gives no parts if the layer is of another kind, or if one job would take too long."""
    window, epilogue = layer.window, layer.raw_epilogue
    if not isinstance(layer, AveragePool) or len(input_shape) < 4 or any(window.padding):
        return []
    if window.kernel != input_shape[1:3] or window.kernel == (1, 1):
        return []
    per_column = epilogue.bias, epilogue.scale, epilogue.negative_scale
    if any(values is not None and (values != values[0]).any() for values in per_column):
        return []
    widest = min(
        BLOCK_CYCLES * engines.matmul_pumps * TILE,
        jobs.window_bytes(engines),
        jobs.MAX_BYTES_PER_JOB // math.prod(window.kernel),
    )
    if widest < TILE:
        return []
    terms = Terms(range(window.kernel[0]), range(window.kernel[1]), range(TILE))
    return [
        Part(layer, columns, terms, True, True, Reach.POOLED)
        for columns in cut_columns(engines, layer, widest, TILE)
    ]


def pooled_geometry(engines: Engines, source_shape: Shape) -> Geometry:
    """The pixels arrive in order, so the job may take them as rows of whichever length is quickest."""
    images, height, width, channels = source_shape
    pixels = height * width
    longest = min(pixels, jobs.window_bytes(engines) // channels)
    shapes = [(pixels // length, length) for length in range(1, longest + 1) if pixels % length == 0]
    candidates = [
        Geometry(images, rows, length, channels, rows, 1, channels, Window((1, length)), Reach.POOLED)
        for rows, length in shapes
    ]
    return min(candidates, key=lambda geometry: choose_block(engines, geometry, False).cycles)
