"""A Jacobi grid on the IP. It passes back and forth between two DMA buffers, all in one program."""

import numpy as np

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import JACOBI, JACOBI_LANES, padded_columns
from ...poisson.levels import Grid
from ..buffers import buffer_of
from ..program import Program
from .tiling import padded, plan_strips
from .workspace import Workspace

# Upper bounds on what either form of the engine takes, from which the time to wait for a pass follows.
SLOWEST_ROW_CYCLES = 16
SLOWEST_STAGE_CYCLES = 64
STEPS_PER_STRIP = 4  # in a program: two passes in its loop, and two after it


def slowest_pass_cycles(engines: Engines, rows: int, columns: int) -> int:
    row_cycles = max(padded_columns(columns) // JACOBI_LANES, SLOWEST_ROW_CYCLES)
    stages = engines.jacobi_stages + 4  # as which multigrid's parts count
    return (rows + stages) * row_cycles + stages * SLOWEST_STAGE_CYCLES


class FpgaGrid(Grid):
    """A grid that is wider than the line buffers passes through them in overlapping strips."""

    def __init__(self, engines: Engines, workspace: Workspace, u: np.ndarray, g: np.ndarray | None) -> None:
        self._engines, self._workspace, self._shape = engines, workspace, u.shape
        rows, columns = u.shape
        self._depth = engines.jacobi_stages
        if columns > engines.jacobi_width:
            self._depth = min(self._depth, engines.jacobi_width // 4)
        self._strips = plan_strips(columns, engines.jacobi_width, self._depth)
        self._cells = [workspace.array(role, (rows, padded_columns(columns), 2)) for role in ("u", "next u")]
        self._cells[0][:, :columns, 0] = u
        self._cells[0][:, :columns, 1] = 0 if g is None else g
        for cells in self._cells:
            buffer_of(cells).flush()
        self._passes_done = 0

    def sweep(self, count: int) -> float:
        key = self._shape, self._passes_done % 2, count
        (program,) = self._workspace.programs(key, self._cells, lambda: [self._program(count)])
        self._workspace.runner.run(program)
        self._passes_done += -(-count // self._depth)
        return self._workspace.result()

    def read(self) -> np.ndarray:
        cells = self._cells[self._passes_done % 2]
        buffer_of(cells).invalidate()
        return cells[:, : self._shape[1], 0].copy()

    def close(self) -> None:
        self._cells = []

    def _program(self, count: int) -> Program:
        program, (earlier, last_sweeps) = Program(), divmod(count - 1, self._depth)
        if earlier > 1:
            with program.repeat(earlier // 2):
                self._add_pass(program, 0, self._depth)
                self._add_pass(program, 1, self._depth)
        if earlier % 2:
            self._add_pass(program, 0, self._depth)
        self._add_pass(program, earlier, last_sweeps + 1, measured=True)
        return program

    def _add_pass(self, program: Program, index: int, sweeps: int, measured: bool = False) -> None:
        source, target = (self._cells[(self._passes_done + index + later) % 2] for later in (0, 1))
        rows = len(source)
        for strip in self._strips:
            columns, (left, right) = len(strip.held), strip.halos
            program.add(
                JACOBI.job(rows=rows, columns=columns, sweeps=sweeps, halo_left=left, halo_right=right),
                source=source[:, padded(strip.held)],
                target=target[:, padded(strip.owned)],
                cycles=slowest_pass_cycles(self._engines, rows, columns),
                work=sweeps * rows * len(strip.owned),
                measured=measured,
            )
