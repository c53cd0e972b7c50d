"""Multigrid on OpenCL: the whole hierarchy stays on the device, and a step is at most one launch."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyopencl as cl

from ....errors import DeviceError
from ....hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS, MIN_WEIGHED_LOG2
from ...poisson.levels import HALO, Correct, Field, Level, Levels, Restrict, Step
from ...poisson.numpy_levels import NumpyLevels
from ...poisson.out_of_core import VisitingLevels
from ..discovery import describe
from ..runtime import FLAGS, Runtime, ceil_div, kernel_of, round_up

CPU_STRIP_CELLS = 384  # ten rows of three arrays then fill a first-level cache
CPU_SHARED_CELLS = 1 << 15  # a smaller level is quicker on one core, in one launch with the next
GPU_ITEMS = 128
GPU_GROUPS_PER_UNIT = 8
GPU_MIN_BAND_ROWS = 8
MAX_CELLS = 1 << 30  # the kernels index with int
BYTES_PER_CELL = 24  # u twice and g, and four arrays on the coarse levels, which may have 3/4 as many cells
MAX_KEPT_BYTES = (
    32 << 20
)  # of a buffer that stays for the next solve, since making one can take a millisecond
SPARE_CELLS = 64  # for vectors that reach past the last row of an array
_COMMON = "bbbbbbbiiiiii"  # STEP_ARGUMENTS


class MultigridKernels:
    """Builds a device's kernels when they are first needed, and launches them."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self.runtime, self.for_cpu = runtime, for_cpu
        native = runtime.device.native_vector_width_float
        self._lanes = native if native in (8, 16) else 4
        self._items = 1 if for_cpu else min(GPU_ITEMS, runtime.max_group)
        self._kernels: list[cl.Kernel] = []

    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        if not self._kernels:
            self._build_checked()
        runtime = self.runtime
        cells = min(
            runtime.lasting_bytes // BYTES_PER_CELL, runtime.device.max_mem_alloc_size // 8, MAX_CELLS
        )
        if u.size <= cells:
            return ResidentLevels(self, levels, u, g, counted)
        return VisitingLevels(
            levels, u, g, counted, lambda *band: ResidentLevels(self, *band), cells // u.shape[1]
        )

    def launch(self, steps: Sequence[Step], levels: Sequence[Level], arguments: tuple[Any, ...]) -> None:
        """`arguments` are the kernels' first ones, up to the level."""
        runtime = self.runtime
        if self.for_cpu:
            line = CPU_STRIP_CELLS // (2 * self._lanes) + 1
            widest = max(level.shape[1] for level in levels)
            vectors = 2 + max(6 * HALO * line, ceil_div(widest, 2 * self._lanes))
            scratch = runtime.scratch("lines", 4 * self._lanes * vectors * runtime.compute_units)
            for shared, *work in _cpu_launches(steps, levels):
                groups = runtime.compute_units if shared else 1
                runtime.launch(
                    self._kernels[0], (groups,), 1, *arguments, *work, scratch, vectors, runtime.compute_units
                )
            return
        for step in steps:
            rows, columns = levels[step.level].shape
            if isinstance(step, Restrict):
                groups = ceil_div(rows // 2 * (columns // 2 + 1), self._items)
                runtime.launch(self._kernels[0], (groups,), self._items, *arguments, step.level, 0)
            else:
                strips = ceil_div(columns, 2 * (self._items - HALO))
                bands = max(1, GPU_GROUPS_PER_UNIT * runtime.compute_units // strips)
                band_rows = max(round_up(ceil_div(rows, bands), 2), GPU_MIN_BAND_ROWS)
                groups, work = strips * ceil_div(rows, band_rows), [step.level, step.sweeps, band_rows]
                runtime.launch(self._kernels[1], (groups,), self._items, *arguments, *work)

    def _build_checked(self) -> None:
        with self.runtime.building():
            try:
                self._build()
                if not self._agrees_with_numpy():
                    raise DeviceError(
                        f"{describe(self.runtime.device)} gave wrong bits in a trial of multigrid"
                    )
            except BaseException:
                self._kernels = []
                raise

    def _build(self) -> None:
        defines = {
            "MAX_SWEEPS": MAX_RED_BLACK_SWEEPS,
            "HALO": HALO,
            "MIN_WEIGHED": f"0x1p{MIN_WEIGHED_LOG2}f",
        }
        if self.for_cpu:
            defines |= {"LANES": self._lanes, "STRIP_PAIRS": CPU_STRIP_CELLS // (2 * self._lanes)}
            program = self.runtime.build(["poisson/multigrid_common.cl", "poisson/multigrid_cpu.cl"], defines)
            self._kernels = [kernel_of(program, "steps", _COMMON + "iibii")]
            return
        while True:
            program = self.runtime.build(
                ["poisson/multigrid_common.cl", "poisson/multigrid_gpu.cl"], defines | {"ITEMS": self._items}
            )
            self._kernels = [
                kernel_of(program, "restrict_residual", _COMMON),
                kernel_of(program, "correct", _COMMON + "i"),
            ]
            if self.runtime.largest_group(self._kernels) >= self._items:
                return
            self._items //= 2

    def _agrees_with_numpy(self) -> bool:
        rng = np.random.default_rng(0)
        u, g = rng.standard_normal((2, 12, 45), np.float32)
        g[5, 7] = np.nan
        quarters = [np.full((1, columns), 0.25, np.float32) for columns in (45, 23)]
        levels = [Level((rows, row.size), row, row) for rows, row in zip((12, 7), quarters, strict=True)]
        steps, rows = (Restrict(0), Correct(1, MAX_RED_BLACK_SWEEPS), Correct(0, 3)), slice(0, len(u))
        expected = NumpyLevels(levels, u.copy(), g, rows)
        with closing(ResidentLevels(self, levels, u, g, rows)) as ours:
            return ours.run(steps) == expected.run(steps) and np.array_equal(
                ours.read(0, "u", rows), expected.u[0]
            )


def _cpu_launches(steps: Sequence[Step], levels: Sequence[Level]) -> list[list[int]]:
    """Whether all cores share each launch, and then its `level`, `sweeps`, `down` and `up`."""
    launches: list[list[int]] = []
    for step in steps:
        rows, columns = levels[step.level].shape
        shared, level, sweeps, down, up = launches[-1] if launches else [True] * 5
        corrects = isinstance(step, Correct)
        follows = step.level == level + down - up and (sweeps == MAX_RED_BLACK_SWEEPS if corrects else not up)
        if shared or rows * columns > CPU_SHARED_CELLS or not follows:
            launches.append([rows * columns > CPU_SHARED_CELLS, step.level, MAX_RED_BLACK_SWEEPS, 0, 0])
        launches[-1][3 + corrects] += 1
        if isinstance(step, Correct):
            launches[-1][2] = step.sweeps
    return launches


class ResidentLevels(Levels):
    """A device holds one at a time. On a CPU, level 0 stays in the arrays that it came in."""

    def __init__(
        self, kernels: MultigridKernels, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice
    ) -> None:
        self._kernels, self._runtime, self._levels = kernels, kernels.runtime, levels
        runtime, factors, table = self._runtime, [], []
        cells = factor_cells = 0
        for number, level in enumerate(levels):
            (rows, columns), held = level.shape, level.weights.size
            size = rows * columns if number else 0
            offsets = cells, cells + size, factor_cells, factor_cells + held
            table.append((rows, columns, *offsets, len(level.weights), level.first_row))
            factors += [level.weights.ravel(), level.shares.ravel()]
            cells, factor_cells = cells + 2 * size, factor_cells + 2 * held
        self._table = np.array(table, np.int32)
        self._zeros = np.zeros(2 + 2 * len(levels) * runtime.compute_units * kernels.for_cpu, np.float32)
        with runtime.guarded():
            spare = np.zeros(SPARE_CELLS, np.float32)
            self._u, self._g = self._adopt("u", u), self._adopt("g", g if len(g) > 1 else np.append(g, spare))
            self._next = (
                self._adopt("next u", np.empty_like(u)) if runtime.is_cpu else self._room("next u", u.nbytes)
            )
            self._coarse = self._room("coarse levels", 4 * (cells + SPARE_CELLS))
            self._results = self._room("results", self._zeros.nbytes)
            self._tables = (
                self._adopt("factors", np.concatenate([*factors, spare])),
                self._adopt("table", self._table),
            )
        self._sizes = len(levels), g.shape[1] * (len(g) > 1), counted.start, counted.stop

    def run(self, steps: Sequence[Step]) -> tuple[float, float]:
        runtime, results = self._runtime, self._zeros.copy()
        with runtime.guarded():
            runtime.store(self._results, self._zeros)
            buffers = self._u, self._g, self._next, self._coarse, *self._tables, self._results
            self._kernels.launch(steps, self._levels, buffers + self._sizes)
            runtime.fetch(results, self._results)
        if isinstance(steps[-1], Correct) and not steps[-1].level:
            self._u, self._next = self._next, self._u
        return float(results[0]), float(results[1])

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        buffer, offset, shape = self._place(level, field, rows)
        values = buffer.hostbuf[rows] if self._runtime.is_cpu and not level else np.empty(shape, np.float32)
        with self._runtime.guarded():
            self._runtime.fetch(values, buffer, src_offset=offset)
        return values

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        buffer, offset, _ = self._place(level, field, rows)
        with self._runtime.guarded():
            self._runtime.store(buffer, np.ascontiguousarray(values), dst_offset=offset)

    def close(self) -> None:
        del self._u, self._g, self._next, self._coarse, self._tables

    def _place(self, level: int, field: Field, rows: slice) -> tuple[Any, int, tuple[int, int]]:
        """The buffer that holds some rows, their offset in bytes, and their shape."""
        height, columns, g, u = self._table[level, :4].tolist()
        start, stop, _ = rows.indices(height)
        offset = 4 * ((u if field == "u" else g) + start * columns)
        return self._coarse if level else self._u, offset, (stop - start, columns)

    def _adopt(self, role: str, array: np.ndarray) -> Any:
        runtime = self._runtime
        if runtime.is_cpu:
            return cl.Buffer(runtime.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=array)
        buffer = self._room(role, array.nbytes)
        runtime.store(buffer, array)
        return buffer

    def _room(self, role: str, size: int) -> Any:
        runtime = self._runtime
        if size > min(MAX_KEPT_BYTES, runtime.buffer_bytes // 8):
            return runtime.new_buffer(size)
        return runtime.scratch(f"multigrid's {role}", size)
