"""Puts grids on the Jacobi engine: whole if contiguous memory and a job can hold them, or in bands."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import JACOBI, MULTIGRID_COLUMN_STEP, padded_columns
from ...poisson.levels import Grid, Level, Levels, PoissonEngine
from ...poisson.out_of_core import VisitingGrid, VisitingLevels
from ..buffers import MIN_STAGING_BYTES, Buffers, OutOfContiguousMemory
from ..program import MAX_STEPS
from ..runner import Runner
from .grid import STEPS_PER_STRIP, FpgaGrid
from .levels import FpgaLevels
from .workspace import Workspace

MAX_ROWS = JACOBI.limit("rows")
MAX_CELLS = 1 << 28  # which keeps each buffer and packet under 4 GiB
# Of a band. They allow for pooled buffers, which may be twice as large as they need be, and for programs.
GRID_BYTES_PER_CELL, LEVELS_BYTES_PER_CELL = 40, 80


class JacobiEngine(PoissonEngine):
    def __init__(self, engines: Engines, runner: Runner, buffers: Buffers) -> None:
        self._engines, self._buffers, self._workspace = engines, buffers, Workspace(runner, buffers)

    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        open_whole = partial(FpgaGrid, self._engines, self._workspace)
        max_columns = MAX_STEPS // STEPS_PER_STRIP * self._engines.jacobi_width // 2
        if _fits_jobs(u) and u.shape[1] <= max_columns:
            with suppress(OutOfContiguousMemory):
                return open_whole(u, g)
        return VisitingGrid(open_whole, u, g, self._band_rows(u.size, min(u.shape), GRID_BYTES_PER_CELL))

    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        open_whole = partial(FpgaLevels, self._engines, self._workspace)
        if _fits_jobs(u):
            with suppress(OutOfContiguousMemory):
                return open_whole(levels, u, g, counted)
        band_rows = self._band_rows(u.size, u.shape[1], LEVELS_BYTES_PER_CELL)
        return VisitingLevels(levels, u, g, counted, open_whole, band_rows)

    def _band_rows(self, cells: int, columns: int, bytes_per_cell: int) -> int:
        """Finds by trial how much contiguous memory there is."""
        size = min(cells * bytes_per_cell, MAX_CELLS)
        while True:
            try:
                self._buffers.allocate(size)
                return min(size // bytes_per_cell // padded_columns(columns, MULTIGRID_COLUMN_STEP), MAX_ROWS)
            except OutOfContiguousMemory:
                if size <= 4 * MIN_STAGING_BYTES:
                    raise
                size = size * 3 // 4


def _fits_jobs(u: np.ndarray) -> bool:
    return len(u) <= MAX_ROWS and len(u) * padded_columns(u.shape[1], MULTIGRID_COLUMN_STEP) <= MAX_CELLS
