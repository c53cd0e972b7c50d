"""Conduction on OpenCL. A geometry's levels and grids lie in one buffer, laid out as conduction.cl says."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from ....errors import DeviceError
from ....hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2, MIN_VALUE_LOG2
from ...poisson.conductor import TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from ..discovery import describe
from ..runtime import FLAGS, PAGE_BYTES, Runtime, kernel_of, round_up

RING_ROWS = 8  # a power of two, above the rows that a band's half-sweeps span
CPU_SHARED_CELLS = 100_000  # a smaller level is quicker on one core, in one launch with the steps round it
CPU_MIN_BAND_ROWS, GPU_MIN_BAND_ROWS = 32, 16
GPU_ITEMS, GPU_LANES, GPU_GROUPS_PER_UNIT = 64, 4, 4

# Every level has the grids before EAST.
Grid = IntEnum("Grid", "FACES RECIPROCAL R SMOOTHED Z EAST SOUTH LOSS U F X P Q", start=0)
Step = IntEnum("Step", "BEGIN FOLD TAKE_RESIDUAL UPDATE_RESIDUAL GO_DOWN GO_UP UPDATE_DIRECTION TAKE_INFLOW")


class Entry(NamedTuple):
    """A level's row in the kernels' table. The first two are offsets in the buffer, in cells."""

    origin: int
    lines: int
    rows: int  # rounded up to an even number
    width: int


class Launch(NamedTuple):
    groups: int
    first: int  # in the program
    stop: int


class ConductionKernels:
    """Builds a device's kernels when they are first needed."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self.runtime, self._for_cpu, self._is_built = runtime, for_cpu, False
        native = runtime.device.native_vector_width_float
        self.lanes = native if for_cpu and native in (8, 16) else GPU_LANES
        self.items = 1 if for_cpu else min(GPU_ITEMS, runtime.max_group)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        if not self._is_built:
            with self.runtime.building():
                self._build()
        return OpenCLConductor(self, stencil, smoothers)

    def groups(self, rows: int, columns: int) -> int:
        """The bands that a level is cut into."""
        units = self.runtime.compute_units
        if not self._for_cpu:
            return max(1, min(rows // GPU_MIN_BAND_ROWS, GPU_GROUPS_PER_UNIT * units))
        return max(1, min(rows // CPU_MIN_BAND_ROWS, units)) if rows * columns > CPU_SHARED_CELLS else 1

    def _build(self) -> None:
        defines = {
            "LANES": self.lanes,
            "HALF_LANES": self.lanes // 2,
            "ITEMS": self.items,
            "HALF_SWEEPS": HALF_SWEEPS,
            "RING_ROWS": RING_ROWS,
            "TABLE_COLUMNS": len(Entry._fields),
            "MIN_VALUE": f"0x1p{MIN_VALUE_LOG2}f",
            "MAX_TERM": f"0x1p{MAX_TERM_LOG2}f",
            **{member.name: member.value for member in (*Grid, *Step)},
        }
        program = self.runtime.build(["poisson/conduction.cl"], defines)
        self.exchange = kernel_of(program, "exchange", "bbbiiiii")
        self.run_steps = cl.Kernel(program, "run_steps")
        self.run_steps.set_scalar_arg_dtypes([None] * 4 + [np.int32] * 2 + [np.float32] * 3)
        zeros = np.zeros((1, 1), np.float32)  # PoCL compiles a kernel when it first runs
        OpenCLConductor(self, Stencil(zeros, zeros, zeros), [Smoother(zeros, zeros, zeros)]).restart(0.0)
        self._is_built = True


class OpenCLConductor(Conductor):
    def __init__(self, kernels: ConductionKernels, stencil: Stencil, smoothers: Sequence[Smoother]) -> None:
        self._kernels, self._runtime = kernels, kernels.runtime
        shapes = [smoother.east.shape for smoother in smoothers] + [(1, 1)]  # below the last, one of zeros
        self._groups = [kernels.groups(*shape) for shape in shapes]
        table, size = self._lay_out(shapes)
        self._require_room(size, shapes[0])
        self._plain = np.empty((2, *shapes[0]), np.float32)
        self._results = np.empty(self._groups[0] * kernels.items, TOTALS)

        self._program: list[tuple[int, int]] = []
        levels = range(len(smoothers))
        cycle = [(Step.GO_DOWN, level) for level in levels] + [(Step.GO_UP, level) for level in levels[::-1]]
        self._begin = self._plan([(Step.BEGIN, 0)])
        self._fold = self._plan([(Step.FOLD, 0)])
        self._restart = self._plan([(Step.FOLD, 0), (Step.TAKE_RESIDUAL, 0)])
        self._precondition = self._plan([(Step.UPDATE_RESIDUAL, 0), *cycle])
        self._search = self._plan([(Step.UPDATE_DIRECTION, 0), (Step.TAKE_INFLOW, 0)])

        runtime = self._runtime
        with runtime.guarded():
            self._buffers = (
                self._zeros(size),
                self._constant(np.array(table, np.int64)),
                self._constant(np.array(self._program, np.int32)),
                cl.Buffer(
                    runtime.context, FLAGS.READ_WRITE, max(self._groups) * kernels.items * TOTALS.itemsize
                ),
            )
            runtime.set_aside(size, self)
            for grid, values in (
                (Grid.EAST, stencil.east),
                (Grid.SOUTH, stencil.south),
                (Grid.LOSS, stencil.loss),
            ):
                self._write(0, grid, values)
            for level, smoother in enumerate(smoothers):
                self._write(level, Grid.FACES, smoother.packed_faces())
                self._write(level, Grid.RECIPROCAL, smoother.reciprocal)

    def load(self, u: Scaled, f: Scaled) -> None:
        with self._runtime.guarded():
            for grid, given, plain in zip((Grid.U, Grid.F), (u, f), self._plain, strict=True):
                given.round_into(plain)
                self._write(0, grid, plain)
            self._launch(self._begin)

    def restart(self, alpha: float) -> Totals:
        return self._totals_of(self._restart, alpha, 0.0, 0.0)

    def precondition(self, alpha: float, scale: float) -> Totals:
        return self._totals_of(self._precondition, alpha, 0.0, scale)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        return self._totals_of(self._search, alpha, beta, scale)

    def read(self, alpha: float) -> np.ndarray:
        runtime, plain = self._runtime, self._plain[0]
        with runtime.guarded():
            self._launch(self._fold, alpha)
            buffer = runtime.space_for(plain)
            self._exchange(buffer, 0, Grid.U, plain.shape, is_read=True)
            runtime.fetch(plain, buffer)
        return plain

    def _lay_out(self, shapes: Sequence[tuple[int, ...]]) -> tuple[list[Entry], int]:
        """The table, and the buffer's bytes."""
        lanes, table = self._kernels.lanes, []
        cells = lanes
        for level, (rows, columns) in enumerate(shapes):
            even_rows, width = round_up(rows, 2), round_up(columns, 2 * lanes) // 2
            pitch = 2 * (width + lanes)
            lines = cells + (Grid.EAST if level else len(Grid)) * (even_rows + 2 * HALF_SWEEPS) * pitch
            table.append(Entry(cells + HALF_SWEEPS * pitch, lines, even_rows, width))
            cells = lines + self._groups[level] * (2 * RING_ROWS + 1) * pitch
        return table, 4 * cells

    def _require_room(self, size: int, shape: tuple[int, ...]) -> None:
        device = self._runtime.device
        room = min(self._runtime.lasting_bytes, device.max_mem_alloc_size)
        if size > room:
            raise DeviceError(
                f"conduction on a {shape[0]}x{shape[1]} grid needs {size / 2**20:,.0f} MiB, and "
                f"{describe(device)} has room for {room / 2**20:,.0f}; "
                "delete other plates, or use the c device"
            )

    def _plan(self, steps: Sequence[tuple[int, int]]) -> list[Launch]:
        """Adds steps to the program. Neighbours that take one work-group share a launch."""
        launches = []
        for groups, alike in groupby(steps, key=lambda step: self._groups[step[1]]):
            first = len(self._program)
            self._program += alike
            stop = len(self._program)
            if groups == 1:
                launches.append(Launch(1, first, stop))
            else:
                launches += [Launch(groups, at, at + 1) for at in range(first, stop)]
        return launches

    def _launch(
        self, launches: list[Launch], alpha: float = 0.0, beta: float = 0.0, scale: float = 0.0
    ) -> None:
        kernel, items = self._kernels.run_steps, self._kernels.items
        for groups, first, stop in launches:
            self._runtime.launch(kernel, (groups,), items, *self._buffers, first, stop, alpha, beta, scale)

    def _totals_of(self, launches: list[Launch], alpha: float, beta: float, scale: float) -> Totals:
        results = self._results
        with self._runtime.guarded():
            self._launch(launches, alpha, beta, scale)
            self._runtime.fetch(results, self._buffers[3])
        return Totals.of_parts(results)

    def _write(self, level: int, grid: int, values: np.ndarray) -> None:
        self._exchange(self._runtime.send("conduction", values), level, grid, values.shape, is_read=False)

    def _exchange(
        self, plain: cl.Buffer, level: int, grid: int, shape: tuple[int, ...], is_read: bool
    ) -> None:
        kernels, arguments = self._kernels, (*self._buffers[:2], plain, level, grid, *shape, is_read)
        self._runtime.launch(kernels.exchange, (self._groups[level],), kernels.items, *arguments)

    def _zeros(self, size: int) -> cl.Buffer:
        runtime = self._runtime
        if runtime.is_cpu:  # fresh pages are zero already
            pages = np.zeros(size + PAGE_BYTES, np.uint8)
            aligned = pages[-pages.ctypes.data % PAGE_BYTES :][:size]
            return cl.Buffer(runtime.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=aligned)
        buffer = runtime.new_buffer(size)
        cl.enqueue_fill_buffer(runtime.queue, buffer, np.zeros(4, np.uint32), 0, size)
        return buffer

    def _constant(self, values: np.ndarray) -> cl.Buffer:
        return cl.Buffer(self._runtime.context, FLAGS.READ_ONLY | FLAGS.COPY_HOST_PTR, hostbuf=values)
