"""Multigrid on the IP. Every level stays in DMA buffers, and a whole cycle is one program."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS, MULTIGRID, Start, padded_columns
from ....hardware.jobs.jacobi import MULTIGRID_COLUMN_STEP as STEP
from ...host import as_slices
from ...poisson.levels import Correct, Field, Level, Levels, Restrict, Step
from ..buffers import buffer_of
from ..program import MAX_STEPS, Program
from .grid import slowest_pass_cycles
from .tiling import Span, padded, plan_strips
from .workspace import Workspace

Jobs = Iterator[dict[str, Any]]  # the arguments of `Program.add`


class FpgaLevels(Levels):
    """A chain that is shorter than a correction's half-sweeps takes several passes over it."""

    def __init__(
        self,
        engines: Engines,
        workspace: Workspace,
        levels: Sequence[Level],
        u: np.ndarray,
        g: np.ndarray,
        counted: slice,
    ) -> None:
        self._engines, self._workspace, self._levels, self._counted = engines, workspace, levels, counted
        self._layout = (
            *((level.shape, level.first_row) for level in levels),
            len(g),
            counted.start,
            counted.stop,
        )
        too_narrow = engines.jacobi_width <= 4 * STEP  # for the halos of a whole correction
        self._depth = min(engines.jacobi_stages, 2 * MAX_RED_BLACK_SWEEPS - too_narrow)
        self._turn = 0  # which of the finest level's two arrays holds u

        shapes = [(level.shape[0], padded_columns(level.shape[1], STEP)) for level in levels]
        sizes = [rows * pitch for rows, pitch in shapes]
        self._finest = workspace.array("u", (2, *shapes[0]))
        own_g = workspace.array("g", (len(g), shapes[0][1]))
        coarse = workspace.array("coarse levels", (3 * sum(sizes[1:]) + 1,))
        self._earlier = workspace.array(
            "correction", (max(sizes) if self._depth < 2 * MAX_RED_BLACK_SWEEPS else 1,)
        )
        self._arrays = [self._finest, own_g, coarse, self._earlier]
        self._finest_g = np.broadcast_to(own_g, shapes[0])
        parts = np.split(coarse, [3 * end for end in accumulate(sizes[1:])])
        self._coarse = [part.reshape(3, *shape) for part, shape in zip(parts, shapes[1:], strict=False)]

        for held, given in (self._finest[0], u), (own_g, g):
            held[:, : u.shape[1]], held[:, u.shape[1] :] = given, 0
        for level, (_, _, factors) in zip(levels[1:], self._coarse, strict=True):
            both = level.weights.view(np.uint32) | level.shares.view(np.uint32) >> 16
            held, alike = factors.view(np.uint32)[:, : level.shape[1]], len(factors) - len(both)
            held[:alike], held[alike:] = both[0], both
        for array in self._arrays:
            buffer_of(array).flush()

    def run(self, steps: Sequence[Step]) -> tuple[float, float]:
        results = []
        for program in self.programs(steps, self.jobs):
            self._workspace.runner.run(program)
            results.append(self.results())
        return self.finish(steps, results)

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        return self._on_host(level, field)[rows].copy()

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        cells = self._on_host(level, field)
        cells[rows] = values
        buffer_of(cells).flush()

    def close(self) -> None:
        del self._arrays, self._finest, self._finest_g, self._coarse, self._earlier

    def jobs(self, step: Step) -> Jobs:
        """One for each pass over each strip."""
        if isinstance(step, Restrict):
            return self._restrict(step.level)
        return self._correct(step.level, 2 * step.sweeps)

    def programs(self, steps: Sequence[Any], jobs: Callable[[Any], Jobs]) -> list[Program]:
        """There is one, unless the grid is millions of columns wide. A ring adds steps of its own."""

        def build() -> list[Program]:
            programs = [Program()]
            for job in (job for step in steps for job in jobs(step)):
                if len(programs[-1]) == MAX_STEPS:
                    programs.append(Program())
                programs[-1].add(**job)
            return programs

        return self._workspace.programs((self._layout, self._turn, *steps), self._arrays, build)

    def results(self) -> tuple[float, float]:
        """Of the last program."""
        return self._workspace.result(0), self._workspace.result(1)

    def finish(self, steps: Sequence[Any], results: Sequence[tuple[float, float]]) -> tuple[float, float]:
        """Takes the results of all the steps' programs."""
        self._turn ^= isinstance(steps[-1], Correct) and steps[-1].level == 0
        change, size = map(max, zip(*results, strict=True))
        return change, size

    def rows_and_unused(self, level: int, field: Field) -> tuple[np.ndarray, np.ndarray]:
        """A field's padded rows, and as many in the same buffer that are free when it has been written."""
        if level == 0:
            return self._finest[self._turn], self._finest[1 - self._turn]
        u, g, _ = self._coarse[level - 1]
        return (u, g) if field == "u" else (g, u)

    def _on_host(self, level: int, field: Field) -> np.ndarray:
        cells, _ = self.rows_and_unused(level, field)
        buffer_of(cells).invalidate()
        return cells[:, : self._levels[level].shape[1]]

    def _restrict(self, level: int) -> Jobs:
        first, rows = self._levels[level + 1].first_row, self._levels[level].shape[0]
        coarse_g = self._coarse[level][1, first + 1 : first + rows // 2]
        for strip in self._strips(level, halo=2):
            job = self._job(level, strip, self._levels[level].shares, sweeps=1, restricts=1)
            yield job | {"target": coarse_g[:, _halved(strip.owned)]}

    def _correct(self, level: int, half_sweeps: int) -> Jobs:
        result = self._coarse[level - 1][0] if level else self._finest[1 - self._turn]
        rows, passes = len(result), as_slices(half_sweeps, self._depth)
        # The passes take turns with two arrays, so that the last one writes the result.
        arrays = (
            [result] if len(passes) == 1 else [result, self._earlier[: result.size].reshape(result.shape)]
        )
        for later, part in zip(reversed(range(len(passes))), passes, strict=True):
            sweeps, adds = part.stop - part.start, not (level or later)
            own_rows = self._counted if adds else slice(0, rows)
            fields = {"sweeps": sweeps, "black_first": part.start % 2, "adds": adds}
            fields |= {"halo_top": own_rows.start, "halo_bottom": rows - own_rows.stop}
            for strip in self._strips(level, halo=sweeps + 1):
                start, side = Start.ZERO, None
                if part.start:
                    start, side = Start.EARLIER, arrays[1 - later % 2][:, padded(strip.held, STEP)]
                elif level + 1 < len(self._levels):
                    coarse_u = self._coarse[level][0, self._levels[level + 1].first_row :]
                    start, side = Start.COARSER, coarse_u[: (rows + 1) // 2, _halved(strip.held)]
                job = self._job(level, strip, self._levels[level].weights, start=start, **fields)
                target = arrays[later % 2][own_rows, padded(strip.owned, STEP)]
                yield job | {"side": side, "target": target, "measured": adds}

    def _strips(self, level: int, halo: int) -> list[Span]:
        return plan_strips(self._levels[level].shape[1], self._engines.jacobi_width, halo, step=STEP)

    def _job(self, level: int, strip: Span, factors: np.ndarray, **fields: int) -> dict[str, Any]:
        if level:
            _, g, source = self._coarse[level - 1]
            fields["coarse"] = 1
        else:
            g, source = self._finest_g, self._finest[self._turn]
            fields["factor"] = int(factors.view(np.uint32)[0, 1]) >> 16
        rows, columns, (left, right) = len(source), len(strip.held), strip.halos
        return {
            "job": MULTIGRID.job(rows=rows, columns=columns, halo_left=left, halo_right=right, **fields),
            "source": source[:, padded(strip.held, STEP)],
            "weights": g[:, padded(strip.held, STEP)],
            "cycles": slowest_pass_cycles(self._engines, rows, columns + STEP),
            "name": f"multigrid on level {level}",
        }


def _halved(columns: range) -> slice:
    """The next level's columns under a strip's."""
    return slice(columns.start // 2, padded_columns(columns.stop, STEP) // 2)
