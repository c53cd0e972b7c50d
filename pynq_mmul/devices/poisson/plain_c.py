"""The three steps on the `c` device, by the loops of plain_c.c."""

from collections.abc import Sequence

import numpy as np

from ...support.progress import advance
from ..backend import Backend
from ..c_library import STEPS_PER_CALL, CLibrary
from ..host import as_slices
from .c_conductor import CConductor
from .conductor import Conductor, Smoother, Stencil
from .host_hierarchy import HostHierarchy
from .levels import Fill, Hierarchy, Maxima, OpenHierarchy, PoissonEngine, SourceKind


class PlainCEngine(PoissonEngine):
    def __init__(self, backend: Backend, library: CLibrary) -> None:
        self._backend, self._library = backend, library

    def open(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        return PlainCHierarchy(self, hierarchy, u, g)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return CConductor(self.run_timed, stencil, smoothers)

    def run_timed(self, name: str, arrays: Sequence[np.ndarray | None], *sizes: int) -> None:
        self._library.run_timed(self._backend.meter, name, arrays, *sizes)


class PlainCHierarchy(HostHierarchy):
    def __init__(self, engine: PlainCEngine, hierarchy: Hierarchy, u: Fill, g: Fill) -> None:
        super().__init__(hierarchy, u, g)
        self._engine = engine

    def sweep(self, u: np.ndarray, spare: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        g = None if self.hierarchy.source is SourceKind.ZERO else self.g[0]
        for part in as_slices(count, STEPS_PER_CALL // u.size):
            sweeps = part.stop - part.start
            self._engine.run_timed("jacobi", (u, g, spare), *u.shape, sweeps)
            advance(sweeps * u.size)
            if sweeps % 2:
                u, spare = spare, u
        return u, spare

    def restrict(self, level: int, coarse: np.ndarray) -> None:
        self._call("restrict_residual", level, self.levels[level].restriction_weights, [coarse])

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> Maxima:
        correction = np.zeros_like(self.u[level])
        weights = self.levels[level].relaxation_weights
        self._call("find_correction", level, weights, [coarse, correction], sweeps)
        return self.apply(level, correction)

    def _call(
        self, name: str, level: int, weights: np.ndarray, arrays: Sequence[np.ndarray | None], *sizes: int
    ) -> None:
        """Calls one of multigrid's steps. Its own `arrays` and `sizes` follow those that both steps take."""
        u, g = self.u[level], self.g[level]
        residual = np.zeros_like(u)
        common = [None if level else u, g, weights, residual]
        self._engine.run_timed(name, [*common, *arrays], len(g), len(weights), *u.shape, *sizes)
