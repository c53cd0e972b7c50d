"""Plain sweeps and multigrid on the `c` device, by the loops of plain_c.c."""

from collections.abc import Sequence
from ctypes import c_float

import numpy as np

from ...support.progress import advance
from ..backend import Backend
from ..c_library import STEPS_PER_CALL, CLibrary
from ..host import as_slices
from .c_conductor import CConductor
from .conductor import Conductor, Smoother, Stencil
from .levels import Grid, Level, Levels, PoissonEngine
from .numpy_levels import HostLevels


class PlainCEngine(PoissonEngine):
    def __init__(self, backend: Backend, library: CLibrary) -> None:
        self._backend, self.library = backend, library

    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        return PlainCGrid(self, u, g)

    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        return PlainCLevels(self, levels, u, g, counted)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return CConductor(self.run_timed, stencil, smoothers)

    def run_timed(self, name: str, arrays: Sequence[np.ndarray | None], *sizes: int) -> None:
        self.library.run_timed(self._backend.meter, name, arrays, *sizes)


class PlainCGrid(Grid):
    def __init__(self, engine: PlainCEngine, u: np.ndarray, g: np.ndarray | None) -> None:
        self._engine = engine
        self._u, self._other, self._g = u, u.copy(), g

    def sweep(self, count: int) -> float:
        for run in as_slices(count, STEPS_PER_CALL // self._u.size):
            sweeps = run.stop - run.start
            self._engine.run_timed("jacobi", (self._u, self._g, self._other), *self._u.shape, sweeps)
            advance(sweeps * self._u.size)
            if sweeps % 2:
                self._u, self._other = self._other, self._u
        return self._engine.library.call(
            "largest_change", (self._other, self._u), self._u.size, result=c_float
        )

    def read(self) -> np.ndarray:
        return self._u.copy()


class PlainCLevels(HostLevels):
    def __init__(
        self, engine: PlainCEngine, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice
    ) -> None:
        super().__init__(levels, u, g, counted)
        self._engine = engine

    def restrict(self, level: int, coarse: np.ndarray) -> None:
        self._call("restrict_residual", level, self.levels[level].shares, [coarse])

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> tuple[float, float]:
        e = np.zeros_like(self.u[level])
        self._call("find_correction", level, self.levels[level].weights, [coarse, e], sweeps)
        return self.apply(level, e)

    def _call(self, name: str, level: int, factors: np.ndarray, arrays: list, *sizes: int) -> None:
        u, g = self.u[level], self.g[level]
        arrays = [None if level else u, g, factors, np.zeros_like(u), *arrays]
        self._engine.run_timed(name, arrays, len(g), len(factors), *u.shape, *sizes)
