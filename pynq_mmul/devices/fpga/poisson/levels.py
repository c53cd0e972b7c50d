"""A hierarchy on the IP. It stays in DMA buffers, and a whole cycle or `Sweep` is one program."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ....hardware.config import Engines
from ...poisson.levels import Correct, Field, Fill, GridStep, Hierarchy, Levels, Maxima, Sweep
from ..buffers import buffer_of
from ..program import MAX_STEPS, Program
from .memory import LevelMemory
from .multigrid_jobs import Jobs, MultigridJobs, spare_cells
from .sweep_jobs import count_passes, sweep_program
from .workspace import Workspace


class FpgaLevels(Levels):
    """`run` is `programs`, then `maxima` after each has run, then `finish`. A ring calls those for itself."""

    def __init__(
        self, engines: Engines, workspace: Workspace, hierarchy: Hierarchy, u: Fill, g: Fill
    ) -> None:
        self.hierarchy, self._engines, self._workspace = hierarchy, engines, workspace
        self.memory = LevelMemory(workspace, hierarchy, spare_cells(engines, hierarchy))
        self.memory.load(u, g)

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        maxima = []
        for program in self.programs(steps):
            self._workspace.runner.run(program)
            maxima.append(self.maxima())
        return self.finish(steps[-1], maxima)

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        return self.on_host(level, field)[rows].copy()

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        cells = self.on_host(level, field)
        cells[rows] = values
        buffer_of(cells).flush()

    def close(self) -> None:
        del self.memory

    def on_host(self, level: int, field: Field) -> np.ndarray:
        """A field where it lies in its buffer, as the fabric last wrote it."""
        cells = self.memory.field(level, field)
        buffer_of(cells).invalidate()
        return cells[:, : self.hierarchy.levels[level].shape[1]]

    def programs(
        self, steps: Sequence[Hashable], jobs_of: Callable[[Any], Jobs] | None = None
    ) -> list[Program]:
        """There is one, unless the grid is millions of columns wide. A ring gives its own `jobs_of`."""
        key = self.memory.arrangement, tuple(steps)
        return self._workspace.programs(
            key, self.memory.arrays, lambda: self._build(steps, jobs_of or self.jobs)
        )

    def jobs(self, step: Any) -> Jobs:
        """Of a step of multigrid."""
        return MultigridJobs(self._engines, self.memory).of(step)

    def maxima(self) -> Maxima:
        """Of the program that ran last."""
        return Maxima(self._workspace.result(0), self._workspace.result(1))

    def finish(self, last_step: object, maxima: Sequence[Maxima]) -> Maxima:
        """Notes which array now holds level 0, and combines the programs' maxima."""
        if isinstance(last_step, Sweep):
            self.memory.count_passes(count_passes(self._engines, self.hierarchy.shape[1], last_step.count))
            return Maxima(maxima[0].change)
        if isinstance(last_step, Correct) and last_step.level == 0:
            self.memory.count_passes(1)
        return Maxima(*map(max, zip(*maxima, strict=True)))

    def _build(self, steps: Sequence[Hashable], jobs_of: Callable[[Any], Jobs]) -> list[Program]:
        if isinstance(steps[0], Sweep):
            return [sweep_program(self._engines, self.memory, steps[0].count)]
        programs = [Program()]
        for step in steps:
            for job in jobs_of(step):
                if len(programs[-1]) == MAX_STEPS:
                    programs.append(Program())
                programs[-1].add(**job)
        return programs
