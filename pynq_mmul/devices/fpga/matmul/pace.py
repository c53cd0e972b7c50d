"""Estimates a job's cycles, and so chooses its block: the pixels that share each tile of weights.

A larger block wastes fewer cycles on loading tiles, but takes longer to begin and to drain.
"""

from functools import lru_cache
from typing import NamedTuple

from ....hardware.config import Engines
from ....hardware.jobs.matmul import BLOCK_CYCLES, IMAGE_MARGIN_WORDS, TILE
from .geometry import Geometry, Reach, walk_of
from .jobs import MIN_TILE_CYCLES, ceil_div, load_cycles, round_up, word_columns

# A small block's sums are on their way for longer than it takes, and few blocks can be on their way at once.
MIN_BLOCK_CYCLES = 8


class Pace(NamedTuple):
    """A block size, and what a job then takes."""

    block_pixels: int  # 0 if not even one pixel's rows fit
    cycles: int  # an estimate, for memory that keeps up


@lru_cache(4096)
def choose_block(engines: Engines, geometry: Geometry, is_wide: bool) -> Pace:
    job = _JobModel(engines, geometry, is_wide)
    if geometry.reach is Reach.POOLED:  # its block is a row of windows, whose sums the other rows add to
        return Pace(job.row_windows, job.cycles(job.row_windows))
    paces = []
    for block in range(1, min(job.windows, BLOCK_CYCLES * engines.matmul_pumps) + 1):
        if not job.fits(block):
            break
        paces.append(Pace(block, job.cycles(block)))
    return min(paces, key=lambda pace: pace.cycles, default=Pace(0, 0))


class _JobModel:
    """Three stages run side by side: the image comes in, the array multiplies, and the sums go out."""

    def __init__(self, engines: Engines, geometry: Geometry, is_wide: bool) -> None:
        self._engines, self._geometry = engines, geometry
        walk = walk_of(engines, geometry)
        self.row_windows = walk.row_windows
        self.windows = geometry.out_height * walk.row_windows  # of one image
        self._row_bytes = round_up(geometry.width * geometry.channels, engines.stream_bytes)
        self._row_cycles = self._row_bytes // engines.stream_bytes
        self._strips = ceil_div(walk.columns, engines.matmul_columns)
        pixel_words = ceil_div(walk.columns // walk.window_pixels, word_columns(engines, is_wide))
        self._window_words = walk.window_pixels * pixel_words
        self._finished_windows = self.row_windows if geometry.reach is Reach.POOLED else self.windows
        tiles_per_run = ceil_div(walk.run_pieces * TILE, engines.matmul_depth)
        tiles_per_strip = geometry.window.kernel[0] * walk.runs * tiles_per_run
        self._tiles = self._strips * tiles_per_strip  # that each block meets
        self._least_tile_cycles = MIN_TILE_CYCLES if geometry.reach is Reach.POOLED else load_cycles(engines)

    def fits(self, block: int) -> bool:
        engines = self._engines
        usable = engines.matmul_image_bytes - IMAGE_MARGIN_WORDS * engines.stream_bytes
        has_rows = self._rows_under(block) * self._row_bytes <= usable
        return has_rows and self._sum_words(block) <= engines.matmul_sum_words

    def cycles(self, block: int) -> int:
        engines, geometry = self._engines, self._geometry
        whole_blocks, rest = divmod(self.windows, block)
        cycles_per_tile = whole_blocks * self._tile_cycles(block) + (self._tile_cycles(rest) if rest else 0)
        computing = geometry.images * cycles_per_tile * self._tiles
        filling = geometry.images * geometry.height * self._row_cycles
        draining = geometry.images * self._finished_windows * self._window_words
        # What a buffer cannot hold twice has to wait for the array, and the array for it.
        if self._rows_under(2 * block) * self._row_bytes > engines.matmul_image_bytes:
            computing += filling
        if 2 * self._sum_words(block) > engines.matmul_sum_words:
            computing += draining
        blocks = geometry.images * ceil_div(self.windows, block)
        first_rows = min(self._rows_under(block), geometry.height) * self._row_cycles
        last_sums = (rest or block) * self._window_words
        return first_rows + max(computing, filling, draining, MIN_BLOCK_CYCLES * blocks) + last_sums

    def _tile_cycles(self, pixels: int) -> int:
        return max(self._least_tile_cycles, ceil_div(pixels, self._engines.matmul_pumps))

    def _sum_words(self, block: int) -> int:
        return ceil_div(block, self._engines.matmul_pumps) * self._strips

    def _rows_under(self, pixels: int) -> int:
        """The most rows of the image that the windows of so many pixels in a row may cover."""
        geometry = self._geometry
        rows_crossed = min(ceil_div(pixels - 1, self.row_windows), geometry.out_height - 1)
        return rows_crossed * geometry.window.stride[0] + geometry.window.span[0]
