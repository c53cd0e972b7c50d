"""A hierarchy on the IP. It stays in DMA buffers, and a whole cycle or `Sweep` is one program."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ....hardware.config import Engines
from ...poisson.levels import Correct, Field, Fill, GridStep, Hierarchy, Maxima, OpenHierarchy, Sweep
from ..buffers import buffer_of
from ..program import Program
from .memory import GridMemory, MultigridMemory, SweepMemory
from .multigrid_jobs import MultigridJobs, Programs, spare_cells
from .sweep_jobs import count_passes, sweep_program
from .workspace import Workspace


class FpgaHierarchy(OpenHierarchy):
    """What plain sweeps and multigrid share: the host's access to the buffers, and the cached programs."""

    def __init__(self, engines: Engines, workspace: Workspace, memory: GridMemory) -> None:
        self._engines, self._workspace = engines, workspace
        self.hierarchy, self.memory = memory.hierarchy, memory

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        buffer_of(self.memory.field(level, field)).invalidate()
        return self.memory.copy_of(level, field, rows)

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        cells = self.memory.field(level, field)
        buffer_of(cells).invalidate()
        cells[rows, : self.hierarchy.levels[level].shape[1]] = values
        buffer_of(cells).flush()

    def close(self) -> None:
        del self.memory

    def _cached(self, steps: Sequence[Hashable], build: Callable[[], list[Program]]) -> list[Program]:
        return self._workspace.programs((self.memory.arrangement, tuple(steps)), self.memory.arrays, build)


class FpgaSweeps(FpgaHierarchy):
    """A grid that is open for plain sweeps."""

    def __init__(
        self, engines: Engines, workspace: Workspace, hierarchy: Hierarchy, u: Fill, g: Fill
    ) -> None:
        super().__init__(engines, workspace, SweepMemory(workspace, hierarchy))
        self.memory.load(u, g)

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        (step,) = steps
        assert isinstance(step, Sweep)
        (program,) = self._cached(steps, lambda: [sweep_program(self._engines, self.memory, step.count)])
        self._workspace.runner.run(program)
        self.memory.note_passes(count_passes(self._engines, self.hierarchy.shape[1], step.count))
        return Maxima(self._workspace.result())


class FpgaMultigrid(FpgaHierarchy):
    """A hierarchy that is open for multigrid. A ring does the parts of `run` itself, with more steps."""

    memory: MultigridMemory

    def __init__(
        self, engines: Engines, workspace: Workspace, hierarchy: Hierarchy, u: Fill, g: Fill
    ) -> None:
        super().__init__(
            engines, workspace, MultigridMemory(workspace, hierarchy, spare_cells(engines, hierarchy))
        )
        self.memory.load(u, g)

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        maxima = []
        for program in self.programs(steps, self.add_step):
            self._workspace.runner.run(program)
            maxima.append(self.maxima())
        return self.finish(steps[-1], maxima)

    def programs(self, steps: Sequence[Hashable], add_step: Callable[[Programs, Any], None]) -> list[Program]:
        """There is one, unless the grid is millions of columns wide."""

        def build() -> list[Program]:
            programs = Programs()
            for step in steps:
                add_step(programs, step)
            return programs.all

        return self._cached(steps, build)

    def add_step(self, programs: Programs, step: Any) -> None:
        """Adds the jobs of a `Restrict` or a `Correct`."""
        MultigridJobs(self._engines, self.memory, programs).add(step)

    def maxima(self) -> Maxima:
        """Of the program that ran last."""
        return Maxima(self._workspace.result(0), self._workspace.result(1))

    def finish(self, last_step: object, maxima: Sequence[Maxima]) -> Maxima:
        """Notes which array now holds level 0, and combines the programs' maxima."""
        if isinstance(last_step, Correct) and last_step.level == 0:
            self.memory.note_passes(1)
        return Maxima(*map(max, zip(*maxima, strict=True)))
