"""A job's images and windows, and the fields that make the engine walk over them."""

import math
from enum import Enum, auto
from typing import NamedTuple

from ....graph.layers import POINTWISE, Window
from ....hardware.config import Engines
from ....hardware.jobs.matmul import TILE
from .jobs import Fields, ceil_div, round_up


class Reach(Enum):
    """Which of a window's values each strip of columns reads. See docs/matmul-engine.md."""

    ALL = auto()  # every channel
    PAIRED = auto()  # the same, with 16 columns for each of two neighbouring pixels
    OWN = auto()  # the channels of the same numbers, a tap to each tile
    SPREAD = auto()  # 16 of those, with neighbouring taps side by side in a tile
    POOLED = auto()  # 16 of those, from the whole image. The window is one row of it

    @property
    def is_dense(self) -> bool:
        return self in (Reach.ALL, Reach.PAIRED)


class Geometry(NamedTuple):
    """A job's images as they arrive, and the windows that it reads from them.

    A product's A is an image that is one pixel wide, with any number of channels. In other images they are a
    multiple of 16. Only the top and left of the window's padding count.
    """

    images: int
    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    columns: int
    window: Window = POINTWISE
    reach: Reach = Reach.ALL


class Walk(NamedTuple):
    """A geometry as the engine goes through it. Distances along a row count pieces of 16 bytes."""

    row_windows: int
    columns: int  # of the array, that a window takes
    x_stride: int
    runs: int  # in each row of a window
    run_pieces: int
    x_dilation: int  # from one run to the next; if the job spreads, from one piece to the next
    x_per_strip: int
    spreads: bool = False
    window_pixels: int = 1  # of the output


class SpreadRow(NamedTuple):
    """The evenly spaced pixels that hold a row of taps for each output pixel of a spread window."""

    window_pixels: int  # of the output: one for each 16 columns of the array
    spacing: int
    length: int

    @classmethod
    def of(cls, engines: Engines, window: Window) -> "SpreadRow":
        pixels, stride, dilation = engines.matmul_columns // TILE, window.stride[1], window.dilation[1]
        between_outputs = (pixels - 1) * stride
        spacing = math.gcd(between_outputs, dilation)
        return cls(pixels, spacing, (window.span[1] - 1 + between_outputs) // spacing + 1)

    @property
    def span(self) -> int:
        return (self.length - 1) * self.spacing + 1


def walk_of(engines: Engines, g: Geometry) -> Walk:
    pieces, taps = ceil_div(g.channels, TILE), g.window.kernel[1]
    stride, dilation = g.window.stride[1] * pieces, g.window.dilation[1] * pieces
    if g.reach is Reach.ALL:
        runs, run_pieces = (1, taps * pieces) if dilation == pieces else (taps, pieces)
        return Walk(g.out_width, g.columns, stride, runs, run_pieces, dilation, 0)
    if g.reach is Reach.PAIRED:
        # Two pixels leave in one word, as if they were one, unless the engine must drop the last of each row.
        run_pieces, pixels = taps * pieces + stride, 1 + g.out_width % 2
        row_windows = ceil_div(g.out_width, 2)
        return Walk(row_windows, 2 * TILE, 2 * stride, 1, run_pieces, dilation, 0, window_pixels=pixels)
    if g.reach is Reach.OWN:
        strip = engines.matmul_columns // TILE
        return Walk(g.out_width, g.columns, stride, taps, strip, dilation, strip)
    if g.reach is Reach.POOLED:
        return Walk(pieces, TILE, 1, 1, taps, pieces, 0, spreads=True)
    pixels, spacing, length = SpreadRow.of(engines, g.window)
    return Walk(
        row_windows=ceil_div(g.out_width, pixels),
        columns=pixels * g.columns,
        x_stride=pixels * stride,
        runs=1,
        run_pieces=length,
        x_dilation=spacing * pieces,
        x_per_strip=1,
        spreads=True,
        window_pixels=pixels,
    )


def window_fields(engines: Engines, g: Geometry, block: int) -> Fields:
    """Distances in the image count pieces of 16 bytes, with each row padded to whole words."""
    walk, row_bytes = walk_of(engines, g), g.width * g.channels
    pitch = round_up(row_bytes, engines.stream_bytes) // TILE
    return {
        "in_bytes": g.images * g.height * row_bytes,
        "images": g.images,
        "rows": g.images * g.height,
        "row_bytes": row_bytes,
        "image_size": g.height * pitch,
        "pixels": g.out_height * walk.row_windows,
        "out_width": walk.row_windows,
        "n": walk.columns,
        "block": block,
        "block_words": ceil_div(block, engines.matmul_pumps) * ceil_div(walk.columns, engines.matmul_columns),
        "top_padding": g.window.padding[0] * pitch,
        "y_taps": g.window.kernel[0],
        "y_stride": g.window.stride[0] * pitch,
        "y_dilation": g.window.dilation[0] * pitch,
        "y_span": g.window.span[0] * pitch,
        "left_padding": g.window.padding[1] * ceil_div(g.channels, TILE),
        "x_taps": walk.runs,
        "x_stride": walk.x_stride,
        "x_dilation": walk.x_dilation,
        "x_per_strip": walk.x_per_strip,
        "run_pieces": walk.run_pieces,
        "spreads": walk.spreads,
        "pools": g.reach is Reach.POOLED,
        "pairs": walk.window_pixels == 2,
        "odd_width": g.out_width % walk.window_pixels,
    }
