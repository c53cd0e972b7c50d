"""Parts: the pieces of a layer whose weights and windows fit the engine at one time.

A layer is cut across its output columns, and across the terms of its sums. The parts that share their
columns pass int32 partial sums from one to the next, through memory, and the last applies the epilogue.
`layer_cuts`, `depthwise`, `global_pools`, `pairing` and `product_cuts` choose the sizes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .....graph.epilogue import INT32, RAW_SUMS, Epilogue
from .....graph.layers import Convolution, Layer, Product, Window
from .....hardware.config import Engines
from .....hardware.jobs.matmul import TILE
from .. import jobs
from ..geometry import Reach, SpreadRow
from ..jobs import ceil_div, even_ranges, round_up

PARTS_ON_CHIP = 3  # so that later parts can load while one is in use


@dataclass(frozen=True, eq=False)
class Terms:
    """Some of the terms of a layer's sums."""

    rows: range  # of the kernel
    columns: range
    channels: range  # of the input
    weights: np.ndarray | None = None  # of a convolution: the 8-bit plane that these terms multiply by

    @property
    def count(self) -> int:
        return len(self.rows) * len(self.columns) * len(self.channels)

    def window_within(self, window: Window) -> Window:
        return replace(window, kernel=(len(self.rows), len(self.columns)))


@dataclass(frozen=True, eq=False)
class Part:
    """Some columns of a layer's output, and some of the terms of their sums."""

    layer: Layer
    columns: range
    terms: Terms
    starts_sums: bool
    ends_sums: bool
    reach: Reach = Reach.ALL
    matrices: range = range(1)  # of a product's stack

    @cached_property
    def epilogue(self) -> Epilogue:
        if not self.ends_sums:
            return RAW_SUMS
        whole, first = self.layer.raw_epilogue, self.columns.start
        if self.reach is Reach.PAIRED:
            return whole.for_columns(np.tile(np.minimum(self.columns, self.layer.output_channels - 1), 2))
        return whole.for_columns(slice(first, first + self.job_columns))

    @property
    def job_columns(self) -> int:
        """How many its job has biases and scales for."""
        return {Reach.POOLED: TILE, Reach.PAIRED: 2 * TILE}.get(self.reach, round_up(len(self.columns), TILE))

    @property
    def paired_depth(self) -> int:
        """The terms of a window that has two neighbouring pixels' taps."""
        terms = self.terms
        return len(terms.rows) * (len(terms.columns) + self.layer.window.stride[1]) * len(terms.channels)

    @property
    def has_whole_sums(self) -> bool:
        return self.starts_sums and self.ends_sums

    @property
    def is_wide(self) -> bool:
        """Whether its sums come in or go out as int32."""
        return not self.has_whole_sums or self.layer.epilogue.dtype == INT32

    @property
    def input_channels(self) -> range:
        return self.terms.channels if self.reach.is_dense else self.columns

    def epilogue_tile_count(self, engines: Engines) -> int:
        return jobs.epilogue_tile_count(engines, self.epilogue, self.job_columns, self.is_wide)

    def constant_tile_count(self, engines: Engines) -> int:
        """The tiles that it has on the tape: its epilogue's, then its weights', in whole words."""
        weight_tiles = 0 if isinstance(self.layer, Product) else self.weight_tile_count(engines)
        return round_up(self.epilogue_tile_count(engines) + weight_tiles, jobs.tiles_per_word(engines))

    def weight_tile_count(self, engines: Engines) -> int:
        """Of its weights, or of a product's second matrices."""
        if self.reach is Reach.POOLED:
            return 1  # of ones
        if self.reach is Reach.PAIRED:
            return 2 * self.paired_depth // TILE
        if self.reach is Reach.SPREAD:
            row = SpreadRow.of(engines, self.layer.window)
            diagonals = row.window_pixels * len(self.terms.rows) * row.length * len(self.columns) // TILE
            return ceil_div(diagonals, TILE)
        if not isinstance(self.layer, Convolution | Product):
            return (engines.matmul_columns // TILE) ** 2  # an identity matrix
        tiles_down, tiles_across = ceil_div(self.terms.count, TILE), ceil_div(len(self.columns), TILE)
        return math.prod((len(self.matrices), tiles_down, tiles_across))


def chain(
    layer: Layer,
    columns: range,
    terms: Sequence[Terms],
    reach: Reach = Reach.ALL,
    matrices: range = range(1),
) -> Iterator[Part]:
    """The parts that add up to the sums of some columns."""
    for index, some in enumerate(terms):
        yield Part(layer, columns, some, index == 0, index == len(terms) - 1, reach, matrices)


def cut_columns(engines: Engines, layer: Layer, widest: int, strip: int) -> list[range]:
    """A layer's columns in whole strips, and in whole words of the streams if they may be that wide."""
    unit = max(strip, engines.stream_bytes) if widest >= engines.stream_bytes else strip
    return even_ranges(round_up(layer.output_channels, TILE), widest, unit)
