"""Puts grids on the Jacobi engine: whole if contiguous memory and a job can hold them, or else in bands."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import JACOBI, MULTIGRID_COLUMN_STEP, padded_columns
from ...poisson.conductor import Conductor, Smoother, Stencil
from ...poisson.levels import Fill, Hierarchy, Method, OpenHierarchy, PoissonEngine
from ...poisson.out_of_core import OutOfCoreHierarchy, band_columns
from ..buffers import MIN_STAGING_BYTES, Buffers, OutOfContiguousMemory
from ..program import MAX_STEPS
from .conductor import FpgaConductor
from .levels import FpgaHierarchy, FpgaMultigrid, FpgaSweeps
from .memory import padded_shape
from .sweep_jobs import STEPS_PER_STRIP
from .workspace import Workspace

if TYPE_CHECKING:  # MPI ranks on other devices import this module without pynq
    from ..runner import Runner

MAX_ROWS = JACOBI.limit("rows")
MAX_CELLS = 1 << 28  # which keeps each buffer and packet under 4 GiB
# These allow for pooled buffers, which may be twice as large as they need be, and for programs.
BYTES_PER_BAND_CELL = {Method.SWEEPS: 40, Method.MULTIGRID: 80}


class JacobiEngine(PoissonEngine):
    def __init__(self, engines: Engines, runner: "Runner", buffers: Buffers) -> None:
        self._engines, self._buffers, self._workspace = engines, buffers, Workspace(runner, buffers)

    def open(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        if self._fits_programs(hierarchy):
            with suppress(OutOfContiguousMemory):
                return self.open_whole(hierarchy, u, g)
        return OutOfCoreHierarchy(hierarchy, u, g, self.open_whole, self._band_rows(hierarchy))

    def open_whole(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> FpgaHierarchy:
        """As `open`, but a hierarchy that contiguous memory cannot hold is an error."""
        kind = FpgaSweeps if hierarchy.method is Method.SWEEPS else FpgaMultigrid
        return kind(self._engines, self._workspace, hierarchy, u, g)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return FpgaConductor(self._engines, self._workspace.runner, self._buffers, stencil, smoothers)

    def _fits_programs(self, hierarchy: Hierarchy) -> bool:
        rows, pitch = padded_shape(hierarchy.shape)
        if rows > MAX_ROWS or rows * pitch > MAX_CELLS:
            return False
        widest_sweep = MAX_STEPS // STEPS_PER_STRIP * self._engines.jacobi_width // 2
        return hierarchy.method is Method.MULTIGRID or hierarchy.shape[1] <= widest_sweep

    def _band_rows(self, hierarchy: Hierarchy) -> int:
        rows, columns = hierarchy.shape
        cell_bytes = BYTES_PER_BAND_CELL[hierarchy.method]
        room = self._largest_buffer(min(rows * columns * cell_bytes, MAX_CELLS))
        pitch = padded_columns(band_columns(hierarchy), MULTIGRID_COLUMN_STEP)
        return min(room // cell_bytes // pitch, MAX_ROWS)

    def _largest_buffer(self, size: int) -> int:
        """Finds by trial how much contiguous memory there is, up to `size` bytes."""
        while True:
            try:
                self._buffers.allocate(size)
                return size
            except OutOfContiguousMemory:
                if size <= 4 * MIN_STAGING_BYTES:
                    raise
                size = size * 3 // 4
