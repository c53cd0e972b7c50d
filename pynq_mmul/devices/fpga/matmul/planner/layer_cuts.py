"""Cuts a convolution, a pool or an elementwise layer into parts, whatever the size of its images."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .....graph.epilogue import INT32, LIMITS
from .....graph.layers import Convolution, Layer, MaxPool
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, TABLE_TILES, TILE
from .. import jobs
from ..geometry import Reach
from ..jobs import ceil_div, round_up
from .depthwise import cut_depthwise
from .pairing import pair_last_columns
from .parts import PARTS_ON_CHIP, Part, Terms, chain, cut_columns

MAX_STRIDE = 255  # of a stride, a dilation or a padding
MAX_TAPS = LAYER.limit("y_taps")


def why_unsupported(engines: Engines, layer: Layer) -> str | None:
    window = layer.window
    if max(*window.stride, *window.dilation, *window.padding) > MAX_STRIDE:
        return f"the engine takes strides, dilations and padding of up to {MAX_STRIDE}"
    # Partial sums add up, but partial maxima do not.
    if (
        isinstance(layer, MaxPool)
        and len(_cut_terms(engines, layer, range(engines.matmul_columns), True)) > 1
    ):
        return f"its window does not fit the engine's buffer of {engines.matmul_image_bytes:,} bytes"
    return None


def cut_layer(engines: Engines, layer: Layer) -> list[Part]:
    """In the order to run them. Their columns and channels are padded to whole tiles."""
    groups, planes = _Groups.of(engines, layer), _weight_planes(layer)
    if parts := cut_depthwise(engines, layer, planes):
        return parts
    for columns in _cut_columns(engines, layer, groups, len(planes)):
        terms = _cut_terms(engines, layer, groups.channels_of(columns), groups.is_diagonal)
        in_planes = [replace(some, weights=plane) for plane, some in product(planes, terms)]
        parts += chain(layer, columns, in_planes, Reach.OWN if groups.is_diagonal else Reach.ALL)
    return [*parts[:-1], *pair_last_columns(engines, parts[-1])]


@dataclass(frozen=True)
class _Groups:
    """Which input channels each output column reads."""

    depth: int  # the input channels of a group
    width: int  # its columns
    channels: int  # of all groups
    strip: int  # the columns that the array takes at once
    is_diagonal: bool

    @classmethod
    def of(cls, engines: Engines, layer: Layer) -> "_Groups":
        strip = engines.matmul_columns
        if not isinstance(layer, Convolution):
            return cls(1, 1, layer.channels, strip, is_diagonal=True)
        depth, width = layer.channels // layer.groups, layer.output_channels // layer.groups
        is_diagonal = layer.groups > 1 and depth == width and strip % width == 0
        return cls(depth, width, layer.channels, strip, is_diagonal)

    def channels_of(self, columns: range) -> range:
        """The whole tiles of channels that some columns read. On a diagonal, they count from each strip."""
        if self.is_diagonal:
            return range(self.strip)
        first = columns.start // self.width * self.depth
        stop = min(ceil_div(columns.stop, self.width) * self.depth, self.channels)
        return range(first // TILE * TILE, round_up(stop, TILE))


def _cut_columns(engines: Engines, layer: Layer, groups: _Groups, planes: int) -> list[range]:
    """As many columns as share their input channels, as a job takes, and as the chip has room for."""
    strip, columns = engines.matmul_columns, round_up(layer.output_channels, TILE)
    epilogue = layer.raw_epilogue
    sharing = columns if groups.is_diagonal else max(strip, round_up(groups.width, TILE))
    channels = max(
        (groups.channels_of(range(at, at + sharing)) for at in range(0, columns, sharing)), key=len
    )
    terms = _cut_terms(engines, layer, channels, groups.is_diagonal)
    is_wide = len(terms) * planes > 1 or epilogue.dtype == INT32

    # What each tile's width of columns takes on the chip.
    tiles = jobs.epilogue_tile_count(engines, replace(epilogue, table=None), TILE, is_wide)
    if isinstance(layer, Convolution):
        tiles += terms[0].count // TILE
    limits = [
        sharing,
        jobs.max_columns(engines, epilogue, is_wide),
        max(strip, engines.matmul_b_tiles // PARTS_ON_CHIP // max(1, tiles) * TILE),
    ]
    if groups.is_diagonal:  # each column brings a channel of its own into the image buffer
        limits.append(jobs.window_bytes(engines) // math.prod(terms[0].window_within(layer.window).span))
    return cut_columns(engines, layer, min(limits), strip)


def _cut_terms(engines: Engines, layer: Layer, channels: range, is_diagonal: bool) -> list[Terms]:
    """Halves the channels, then the kernel's rows, and then its columns, until the terms fit."""
    (rows, columns), depth = layer.window.kernel, len(channels)
    while not _fits(engines, layer, Terms(range(rows), range(columns), range(depth))):
        if depth > TILE and not is_diagonal:
            depth = round_up(ceil_div(depth, 2), TILE)
        elif rows > 1:
            rows = ceil_div(rows, 2)
        else:
            columns = ceil_div(columns, 2)
    all_rows, all_columns = map(range, layer.window.kernel)
    runs = _runs_of(all_rows, rows), _runs_of(all_columns, columns), _runs_of(channels, depth)
    return [Terms(*ranges) for ranges in product(*runs)]


def _runs_of(whole: range, length: int) -> list[range]:
    return [whole[start : start + length] for start in range(0, len(whole), length)]


def _fits(engines: Engines, layer: Layer, terms: Terms) -> bool:
    """Whether one strip of columns can take these terms in one job."""
    (height, width), depth = terms.window_within(layer.window).span, len(terms.channels)
    strip_tiles = terms.count // TILE * (engines.matmul_columns // TILE)
    column_tiles = engines.matmul_columns // 4 * max(1, jobs.records_per_column(layer.epilogue))
    room = engines.matmul_b_tiles // 2 - TABLE_TILES - column_tiles
    return (
        height * round_up(width * depth, engines.stream_bytes) <= jobs.window_bytes(engines)
        and (strip_tiles <= room or not isinstance(layer, Convolution))
        and max(len(terms.rows), len(terms.columns)) <= MAX_TAPS
        and depth <= max(jobs.max_depth(engines), engines.matmul_columns)
    )


def _weight_planes(layer: Layer) -> list[np.ndarray | None]:
    """8-bit arrays that add up to the weights less their zero point, which may need nine bits."""
    if not isinstance(layer, Convolution):
        return [None]
    if not layer.weight_zero_point.any():
        return [layer.weights]
    rest = layer.weights.astype(np.int16) - layer.weight_zero_point
    planes: list[np.ndarray | None] = []
    while not planes or rest.any():
        dtype = np.dtype(np.uint8 if rest.min() >= 0 else np.int8)
        plane = np.clip(rest, *LIMITS[dtype]).astype(dtype)
        planes.append(plane)
        rest -= plane
    return planes
