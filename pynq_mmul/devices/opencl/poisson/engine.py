"""Puts grids on an OpenCL device, whole or in bands, once a trial has shown that its kernels are right."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from ....hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from ...poisson.conductor import Conductor, Smoother, Stencil
from ...poisson.levels import (
    Correct,
    Fill,
    GridStep,
    Hierarchy,
    Method,
    OpenHierarchy,
    PoissonEngine,
    Restrict,
    SourceKind,
    Sweep,
    copying,
    uniform_level,
)
from ...poisson.numpy_levels import NumpyHierarchy
from ...poisson.out_of_core import OutOfCoreHierarchy, band_columns
from ..runtime import Runtime
from .conduction import ConductionKernels
from .levels import ResidentHierarchy
from .multigrid_kernels import MultigridKernels
from .sweep_kernels import SweepKernels

# u twice and g, and four arrays on the coarse levels, which may have three quarters as many cells.
MULTIGRID_BYTES_PER_CELL = 24


class OpenCLEngine(PoissonEngine):
    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self._runtime = runtime
        self.sweeps = SweepKernels(runtime, for_cpu)
        self.multigrid = MultigridKernels(runtime, for_cpu)
        self.conduction = ConductionKernels(runtime, for_cpu)

    def open(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        if hierarchy.method is Method.SWEEPS:
            self.sweeps.prepare(hierarchy.source, lambda: self._sweeps_are_right(hierarchy.source))
        else:
            self.multigrid.prepare(self._multigrid_is_right)
        rows, columns = hierarchy.shape
        if rows <= self._most_rows(hierarchy, columns):
            return self._open_whole(hierarchy, u, g)
        band_rows = self._most_rows(hierarchy, band_columns(hierarchy))
        return OutOfCoreHierarchy(hierarchy, u, g, self._open_whole, band_rows)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return self.conduction.open_conductor(stencil, smoothers)

    def _open_whole(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        return ResidentHierarchy(self._runtime, self.sweeps, self.multigrid, hierarchy, u, g)

    def _most_rows(self, hierarchy: Hierarchy, columns: int) -> int:
        """That the device can hold of a grid like this one, with so many columns."""
        free_bytes = self._runtime.lasting_bytes
        if hierarchy.method is Method.MULTIGRID:
            return min(free_bytes // MULTIGRID_BYTES_PER_CELL, self.multigrid.max_cells) // columns
        arrays = 2 if hierarchy.source is SourceKind.ZERO else 3
        return min(free_bytes // (4 * arrays), self.sweeps.max_cells) // self.sweeps.pitch(columns)

    def _sweeps_are_right(self, source: SourceKind) -> bool:
        u, g = _fields_near_underflow()
        if source is SourceKind.ZERO:
            g[...] = 0
        elif source is SourceKind.WITH_FIXED_CELLS:
            g[7, 15] = np.nan
        return self._agrees_with_numpy(Hierarchy.for_sweeps(u.shape, source), u, g, [[Sweep(1)], [Sweep(3)]])

    def _multigrid_is_right(self) -> bool:
        u, g = np.random.default_rng(0).standard_normal((2, 12, 45), np.float32)
        g[5, 7] = np.nan
        levels = [uniform_level((12, 45)), uniform_level((7, 23))]
        hierarchy = Hierarchy(Method.MULTIGRID, levels, SourceKind.WITH_FIXED_CELLS, slice(0, 12))
        cycle: list[GridStep] = [Restrict(0), Correct(1, MAX_RED_BLACK_SWEEPS), Correct(0, 3)]
        return self._agrees_with_numpy(hierarchy, u, g, [cycle])

    def _agrees_with_numpy(
        self, hierarchy: Hierarchy, u: np.ndarray, g: np.ndarray, runs: Sequence[Sequence[GridStep]]
    ) -> bool:
        expected = NumpyHierarchy(hierarchy, copying(u), copying(g))
        with closing(self._open_whole(hierarchy, copying(u), copying(g))) as ours:
            return all(
                ours.run(steps) == expected.run(steps)
                and ours.read_own_rows().tobytes() == expected.read_own_rows().tobytes()
                for steps in runs
            )


def _fields_near_underflow() -> np.ndarray:
    rng, shape = np.random.default_rng(0), (2, 12, 24)
    fields = rng.choice([-1.0, 1.0], shape) * rng.uniform(1, 8, shape) * 2.0**-126
    fields[:, :4, :12] = -0.0
    # The largest sums that must give zero. Rounding before flushing would make them the smallest normal.
    fields[0, 0, 1:9:2] = np.array([1, -1, 1, -1]) * 2.0**-124 * (1 - 2.0**-24)
    return fields.astype(np.float32)
