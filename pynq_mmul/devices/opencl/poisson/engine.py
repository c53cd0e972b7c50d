"""Puts grids on an OpenCL device."""

from collections.abc import Sequence

import numpy as np

from ...poisson.conductor import Conductor, Smoother, Stencil
from ...poisson.levels import Grid, Level, Levels, PoissonEngine
from ..runtime import Runtime
from .conduction import ConductionKernels
from .jacobi import Sweeper
from .multigrid import MultigridKernels


class OpenCLEngine(PoissonEngine):
    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self.sweeper = Sweeper(runtime, for_cpu)
        self.multigrid = MultigridKernels(runtime, for_cpu)
        self.conduction = ConductionKernels(runtime, for_cpu)

    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        return self.sweeper.open_grid(u, g)

    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        return self.multigrid.open_levels(levels, u, g, counted)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return self.conduction.open_conductor(stencil, smoothers)
