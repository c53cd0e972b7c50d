"""Cuts a product, or a stack of them, into parts.

Unless all of B stays on the chip, two parts take turns there: one loads while the other is multiplied.
"""

import math
from dataclasses import dataclass
from itertools import product

from .....graph.epilogue import INT32
from .....graph.layers import Product
from .....graph.tensor import Shape
from .....hardware.config import Engines
from .....hardware.jobs.matmul import COLUMN_WORDS, LAYER, TABLE_TILES, TILE
from .. import jobs
from ..jobs import ceil_div, even_ranges
from .parts import Part, Terms, chain

OVERLAP_CYCLES = 800  # what one more part costs, when its B loads while the part before it is multiplied
MIN_OVERLAPPED_COLUMNS = 256  # with fewer, reading A again for each part takes longer than multiplying it


@dataclass(frozen=True)
class ProductCuts:
    """The ranges that a product is cut into along each axis. There is a part for each combination."""

    matrices: list[range]
    columns: list[range]
    depths: list[range]

    def parts(self, layer: Product) -> list[Part]:
        terms = [Terms(range(1), range(1), channels) for channels in self.depths]
        return [
            part
            for matrices, columns in product(self.matrices, self.columns)
            for part in chain(layer, columns, terms, matrices=matrices)
        ]


def cut_product(engines: Engines, layer: Product, a_shape: Shape, b_stays: bool) -> ProductCuts:
    count, k, n = math.prod(a_shape[:-2]), layer.channels, layer.columns
    strip, epilogue = engines.matmul_columns, layer.epilogue
    column_tiles, b_tiles = _share_half_the_chip(engines, layer)

    deepest = jobs.max_depth(engines)
    if not b_stays:
        deepest = min(deepest, b_tiles // (strip // TILE) * TILE)
    depths = even_ranges(k, deepest)
    tiles_down = ceil_div(len(depths[0]), TILE)
    is_wide = len(depths) > 1 or epilogue.dtype == INT32

    # More parts hide more of the loading, until what each part costs outweighs that.
    best_part_count = max(1, math.isqrt(count * k * n // engines.stream_bytes // OVERLAP_CYCLES))
    widest = jobs.max_columns(engines, epilogue, is_wide)
    if epilogue.has_columns:
        words = column_tiles // jobs.records_per_column(epilogue)
        widest = min(widest, words * jobs.word_columns(engines, is_wide))
    if not b_stays:
        overlapped = max(MIN_OVERLAPPED_COLUMNS, n * count * len(depths) // best_part_count)
        widest = min(widest, b_tiles // tiles_down * TILE, overlapped)
    unit = min(max(strip, engines.stream_bytes), max(TILE, widest // TILE * TILE))
    columns = even_ranges(n, widest, unit)

    matrices_at_once = min(
        b_tiles // (tiles_down * ceil_div(len(columns[0]), TILE)),
        ceil_div(count, best_part_count),
        longest_job_rows(engines, len(depths[0]), len(columns[0])) // a_shape[-2],
        LAYER.limit("images"),
    )
    step = max(1, matrices_at_once)
    return ProductCuts([range(count)[at : at + step] for at in range(0, count, step)], columns, depths)


def b_can_stay(engines: Engines, layer: Product, a_shape: Shape) -> bool:
    """Whether the chip holds all of B, beside the constants of a part."""
    tiles = jobs.matrix_tiles(layer.channels, layer.columns)
    if tiles > engines.matmul_b_tiles:
        return False
    parts = cut_product(engines, layer, a_shape, b_stays=True).parts(layer)
    return tiles + max(part.constant_tile_count(engines) for part in parts) <= engines.matmul_b_tiles


def longest_job_rows(engines: Engines, k: int, n: int) -> int:
    """The most rows of A that one job may take."""
    padded_macs = jobs.round_up(k, engines.matmul_depth) * jobs.round_up(n, engines.matmul_columns)
    by_time = jobs.MAX_CYCLES_PER_JOB * engines.macs_per_cycle // padded_macs
    return min(by_time, jobs.MAX_BYTES_PER_JOB // max(k, INT32.itemsize * n))


def _share_half_the_chip(engines: Engines, layer: Product) -> tuple[int, int]:
    """The tiles that a part may take for its biases and scales, and for its piece of B."""
    epilogue, room = layer.epilogue, engines.matmul_b_tiles // 2
    if epilogue.table is not None:
        room -= TABLE_TILES
    column_tiles = min(COLUMN_WORDS, room // 4) if epilogue.has_columns else 0
    return column_tiles, room - jobs.round_up(column_tiles, jobs.tiles_per_word(engines))
