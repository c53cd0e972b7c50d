"""`Restrict` and `Correct` as jobs for the Jacobi engine: one for each pass over each strip of a level."""

import math
from typing import NamedTuple

import numpy as np

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import (
    MAX_RED_BLACK_SWEEPS,
    MULTIGRID,
    MULTIGRID_COLUMN_STEP,
    Start,
    padded_columns,
)
from ....hardware.layout import Job
from ...host import as_slices
from ...poisson.levels import Correct, Hierarchy, Restrict
from ...poisson.spans import Span
from ..program import MAX_STEPS, Program
from .memory import MultigridMemory, padded_shape
from .tiling import padded, plan_strips, slowest_pass_cycles

MAX_HALF_SWEEPS = 2 * MAX_RED_BLACK_SWEEPS
RESTRICTION_HALO = 2


class Programs:
    """As many programs as some jobs need, to be run in order."""

    def __init__(self) -> None:
        self.all = [Program()]

    def with_room(self) -> Program:
        """The one to add the next job to."""
        if len(self.all[-1]) == MAX_STEPS:
            self.all.append(Program())
        return self.all[-1]


class _Inputs(NamedTuple):
    """What a job reads of one strip."""

    cells: np.ndarray  # `u` on level 0. A coarse level starts from zero, and has its cells' weights here
    g: np.ndarray
    start: np.ndarray | None = None  # the correction to go on from


def half_sweeps_per_pass(engines: Engines) -> int:
    """A correction with more takes several passes."""
    if engines.jacobi_width <= 4 * MULTIGRID_COLUMN_STEP:  # a whole correction's halos would fill a strip
        return min(engines.jacobi_stages, MAX_HALF_SWEEPS - 1)
    return min(engines.jacobi_stages, MAX_HALF_SWEEPS)


def spare_cells(engines: Engines, hierarchy: Hierarchy) -> int:
    """The room that a correction needs between two passes."""
    if half_sweeps_per_pass(engines) == MAX_HALF_SWEEPS:
        return 0
    return max(math.prod(padded_shape(level.shape)) for level in hierarchy.levels)


class MultigridJobs:
    """Adds the jobs of a step to some programs, on the arrays that hold the levels at present."""

    def __init__(self, engines: Engines, memory: MultigridMemory, programs: Programs) -> None:
        self._engines, self._memory, self._programs = engines, memory, programs
        self._levels = memory.hierarchy.levels

    def add(self, step: Restrict | Correct) -> None:
        if isinstance(step, Restrict):
            self._restrict(step.level)
        else:
            self._correct(step.level, 2 * step.sweeps)

    def _restrict(self, level: int) -> None:
        first, rows = self._levels[level + 1].first_row, self._levels[level].shape[0]
        inner_rows = self._memory.coarse[level + 1].g[first + 1 : first + rows // 2]
        for strip in self._strips(level, RESTRICTION_HALO):
            job = self._job(level, strip, self._levels[level].restriction_weights, sweeps=1, restricts=1)
            self._add_job(level, job, self._inputs(level, strip), inner_rows[:, _under(strip.owned)])

    def _correct(self, level: int, half_sweeps: int) -> None:
        """The passes take turns with the result's array and a spare one, and the last writes the result."""
        memory = self._memory
        result = memory.coarse[level].u if level else memory.finest(after_passes=1)
        passes = as_slices(half_sweeps, half_sweeps_per_pass(self._engines))
        earlier = None
        for number, part in enumerate(passes, 1):
            passes_left = len(passes) - number
            target = memory.spare[: result.size].reshape(result.shape) if passes_left % 2 else result
            self._correction_pass(level, part, earlier, target, adds=level == 0 and passes_left == 0)
            earlier = target

    def _correction_pass(
        self, level: int, half_sweeps: slice, earlier: np.ndarray | None, target: np.ndarray, adds: bool
    ) -> None:
        """`earlier` is what the pass before left. A pass that `adds` gives level 0's new `u`."""
        rows, count = len(target), half_sweeps.stop - half_sweeps.start
        kept = self._memory.hierarchy.own_rows if adds else slice(0, rows)
        for strip in self._strips(level, halo=count + 1):
            start, start_cells = self._start_of(level, strip, earlier)
            job = self._job(
                level,
                strip,
                self._levels[level].relaxation_weights,
                sweeps=count,
                start=start,
                black_first=half_sweeps.start % 2,
                adds=adds,
                halo_top=kept.start,
                halo_bottom=rows - kept.stop,
            )
            inputs = self._inputs(level, strip)._replace(start=start_cells)
            self._add_job(level, job, inputs, target[kept, _padded(strip.owned)], measured=adds)

    def _start_of(
        self, level: int, strip: Span, earlier: np.ndarray | None
    ) -> tuple[Start, np.ndarray | None]:
        """What a pass starts its correction from, and the cells that hold it."""
        if earlier is not None:
            return Start.EARLIER, earlier[:, _padded(strip.held)]
        if level + 1 == len(self._levels):
            return Start.ZERO, None
        first, rows = self._levels[level + 1].first_row, self._levels[level].shape[0]
        coarse_u = self._memory.coarse[level + 1].u
        return Start.COARSER, coarse_u[first : first + (rows + 1) // 2, _under(strip.held)]

    def _strips(self, level: int, halo: int) -> list[Span]:
        columns = self._levels[level].shape[1]
        return plan_strips(columns, self._engines.jacobi_width, halo, step=MULTIGRID_COLUMN_STEP)

    def _job(self, level: int, strip: Span, weights: np.ndarray, **fields: int) -> Job:
        """Level 0's cells all have the same of these `weights`, which is an argument of the job."""
        if level:
            fields["coarse"] = 1
        else:
            fields["factor"] = int(weights.view(np.uint32)[0, 1]) >> 16
        rows, (left, right) = self._levels[level].shape[0], strip.halos
        return MULTIGRID.job(rows=rows, columns=len(strip.held), halo_left=left, halo_right=right, **fields)

    def _inputs(self, level: int, strip: Span) -> _Inputs:
        if level:
            cells, g = self._memory.coarse[level].weights, self._memory.coarse[level].g
        else:
            cells = self._memory.finest()
            g = np.broadcast_to(self._memory.g, cells.shape)
        return _Inputs(cells[:, _padded(strip.held)], g[:, _padded(strip.held)])

    def _add_job(
        self, level: int, job: Job, inputs: _Inputs, target: np.ndarray, measured: bool = False
    ) -> None:
        """The IP's three input ports have the matmul engine's names."""
        rows, columns = inputs.cells.shape
        self._programs.with_room().add(
            job,
            source=inputs.cells,
            weights=inputs.g,
            side=inputs.start,
            target=target,
            cycles=slowest_pass_cycles(self._engines, rows, columns + MULTIGRID_COLUMN_STEP),
            measured=measured,
            name=f"multigrid on level {level}",
        )


def _padded(columns: range) -> slice:
    return padded(columns, MULTIGRID_COLUMN_STEP)


def _under(columns: range) -> slice:
    """The next level's columns under a strip's."""
    return slice(columns.start // 2, padded_columns(columns.stop, MULTIGRID_COLUMN_STEP) // 2)
