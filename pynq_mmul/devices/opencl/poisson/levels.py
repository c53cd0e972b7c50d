"""A hierarchy that stays on an OpenCL device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....support.progress import advance
from ...host import as_slices
from ...poisson.levels import (
    Correct,
    Field,
    Fill,
    GridStep,
    Hierarchy,
    Maxima,
    Method,
    OpenHierarchy,
    Restrict,
    SourceKind,
    Sweep,
    copying,
)
from ..runtime import Runtime, ceil_div
from .multigrid_kernels import MultigridKernels
from .sweep_kernels import SweepKernels
from .transfers import SPARE_CELLS, DeviceGrid, room, send_table

# Python sees Ctrl-C only when the queue has drained, so it holds no more than this.
LAUNCHES_IN_FLIGHT = 64
UPDATES_IN_FLIGHT = 1 << 34


class TableRow(NamedTuple):
    """Tells the kernels where a level lies, as multigrid_common.cl's TableRow. Offsets count cells."""

    rows: int
    columns: int
    g: int  # this and the next are offsets in the buffer of coarse levels
    u: int
    relaxation_weights: int  # this and the next are offsets in the buffer of weights
    restriction_weights: int
    weight_rows: int
    first_row: int


class ResidentHierarchy(OpenHierarchy):
    """Level 0 has a buffer for `g`, and two for `u`, since a step reads one and writes the other."""

    def __init__(
        self,
        runtime: Runtime,
        sweeps: SweepKernels,
        multigrid: MultigridKernels,
        hierarchy: Hierarchy,
        u: Fill,
        g: Fill,
    ) -> None:
        self.hierarchy, self._runtime, self._sweeps, self._multigrid = hierarchy, runtime, sweeps, multigrid
        is_swept, columns = hierarchy.method is Method.SWEEPS, hierarchy.shape[1]
        pitch = sweeps.pitch(columns) if is_swept else columns
        self._zeros = np.zeros(len(Maxima._fields) + multigrid.counters(len(hierarchy.levels)), np.float32)
        with runtime.guarded():
            self._u = DeviceGrid(runtime, "u", hierarchy.shape, pitch, u)
            self._g = DeviceGrid(runtime, "g", hierarchy.g_shape, pitch, g)
            self._next = DeviceGrid(runtime, "next u", hierarchy.shape, pitch, None)
            self._results = room(runtime, "results", self._zeros.size)
            self._coarse: Any = None
            if is_swept:
                self._u.copy_end_rows_to(self._next)  # a sweep writes every row but these two
            else:
                self._place_coarse_levels()

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        runtime, results = self._runtime, self._zeros.copy()
        with runtime.guarded():
            runtime.store(self._results, self._zeros)
            if isinstance(steps[0], Sweep):
                self._sweep(steps[0].count)
            else:
                self._run_multigrid([step for step in steps if isinstance(step, Restrict | Correct)])
            runtime.fetch(results, self._results)
        return Maxima(float(results[0]), float(results[1]))

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        with self._runtime.guarded():
            if level == 0:
                return self._u.read(rows)
            offset, shape = self._find(level, field, rows)
            values = np.empty(shape, np.float32)
            self._runtime.fetch(values, self._coarse, src_offset=offset)
            return values

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        with self._runtime.guarded():
            if level == 0:
                self._u.write(rows, copying(values))
            else:
                offset, _ = self._find(level, field, rows)
                self._runtime.store(self._coarse, np.ascontiguousarray(values), dst_offset=offset)

    def close(self) -> None:
        del self._u, self._g, self._next, self._coarse

    def _sweep(self, count: int) -> None:
        stages = self._sweeps.stages
        in_flight = min(LAUNCHES_IN_FLIGHT, ceil_div(UPDATES_IN_FLIGHT, stages * self.cells))
        for launches, part in enumerate(as_slices(count, stages), 1):
            sweeps = part.stop - part.start
            buffers = self._u.buffer, self._g.buffer, self._next.buffer, self._results
            self._sweeps.launch(self.hierarchy, buffers, sweeps, measures=part.stop == count)
            self._u, self._next = self._next, self._u
            advance(sweeps * self.cells)
            if launches % in_flight == 0:
                self._runtime.finish()

    def _run_multigrid(self, steps: Sequence[Restrict | Correct]) -> None:
        hierarchy = self.hierarchy
        g_pitch = hierarchy.shape[1] if hierarchy.source >= SourceKind.VARYING else 0
        arguments = (
            *(self._u.buffer, self._g.buffer, self._next.buffer),
            *(self._coarse, self._weights, self._table_buffer, self._results),
            *(len(hierarchy.levels), g_pitch, hierarchy.own_rows.start, hierarchy.own_rows.stop),
        )
        self._multigrid.launch(steps, hierarchy.levels, arguments)
        if isinstance(steps[-1], Correct) and steps[-1].level == 0:
            self._u, self._next = self._next, self._u

    def _place_coarse_levels(self) -> None:
        """All their `g` and `u` share one buffer, and all levels' weights another."""
        self._table: list[TableRow] = []
        weights: list[np.ndarray] = []
        cells_so_far = weights_so_far = 0
        for number, level in enumerate(self.hierarchy.levels):
            rows, columns = level.shape
            cells = rows * columns if number else 0
            self._table.append(
                TableRow(
                    rows,
                    columns,
                    g=cells_so_far,
                    u=cells_so_far + cells,
                    relaxation_weights=weights_so_far,
                    restriction_weights=weights_so_far + level.relaxation_weights.size,
                    weight_rows=len(level.relaxation_weights),
                    first_row=level.first_row,
                )
            )
            weights += [level.relaxation_weights.ravel(), level.restriction_weights.ravel()]
            cells_so_far += 2 * cells
            weights_so_far += 2 * level.relaxation_weights.size
        runtime, spare = self._runtime, np.zeros(SPARE_CELLS, np.float32)
        self._coarse = room(runtime, "coarse levels", cells_so_far + SPARE_CELLS)
        self._weights = send_table(runtime, "weights", np.concatenate([*weights, spare]))
        self._table_buffer = send_table(runtime, "table", np.array(self._table, np.int32))

    def _find(self, level: int, field: Field, rows: slice) -> tuple[int, tuple[int, int]]:
        """The offset in bytes of some rows of a coarse level, and their shape."""
        entry = self._table[level]
        start, stop, _ = rows.indices(entry.rows)
        return 4 * (getattr(entry, field) + start * entry.columns), (stop - start, entry.columns)
