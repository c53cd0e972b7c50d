"""Conduction on OpenCL. A geometry's levels and grids lie in one buffer, as conduction_grids.cl says."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from ....errors import DeviceError
from ....hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2, MIN_VALUE_LOG2
from ...poisson.conductor import TOTALS, Conductor, Scaled, Smoother, Stencil, Totals
from ..discovery import describe
from ..runtime import FLAGS, Runtime, ceil_div, kernel_of, round_up

# Each uses those before it.
SOURCES = [
    "poisson/conduction_grids.cl",
    "poisson/conduction_totals.cl",
    "poisson/conduction_cycle.cl",
    "poisson/conduction.cl",
]

CPU_SHARED_CELLS = 100_000  # a smaller level is quicker on one core, in one launch with the steps round it
CPU_MIN_BAND_ROWS = 32
GPU_BAND_ROWS = 8  # unless that makes too many bands. With its halos, such a band takes one turn
GPU_LANES = 4
GPU_ITEMS = 256
GPU_STRIDE = 16
GPU_GROUPS_PER_UNIT = 4

# Every level has the grids before EAST. Those from there on are only on the finest.
Grid = IntEnum("Grid", "FACES RECIPROCAL R SMOOTHED Z EAST SOUTH LOSS U F X P Q", start=0)
Kind = IntEnum(
    "Kind", "BEGIN UPDATE_GUESS TAKE_RESIDUAL UPDATE_RESIDUAL GO_DOWN GO_UP UPDATE_DIRECTION TAKE_INFLOW"
)


class ConductionStep(NamedTuple):
    """An entry of the kernel's program."""

    kind: int
    level: int = 0


class TableRow(NamedTuple):
    """Tells the kernels where a level lies, as conduction_grids.cl's TableRow. Offsets count cells."""

    grids: int  # the offset of its first grid's first cell
    windows: int  # the offset of its first work-group's windows
    rows: int  # rounded up to an even number
    width: int  # of half a row, rounded up to whole vectors


class Launch(NamedTuple):
    """A range of the program's steps, and how many work-groups run them."""

    groups: int
    first: int
    stop: int


@dataclass(frozen=True)
class WorkGroup:
    """How a work-group goes over its band of rows. All three are powers of two."""

    lanes: int  # the cells of a vector
    items: int
    stride: int  # the rows of a turn

    @property
    def window_rows(self) -> int:
        """A power of two that holds a turn's rows, and those that its last stage still needs."""
        return 1 << (self.stride + HALF_SWEEPS + 1).bit_length()


class ConductionKernels:
    """A device's kernels, built when they are first needed."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self.runtime, self._for_cpu, self._is_built = runtime, for_cpu, False

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        if not self._is_built:
            with self.runtime.building():
                self._build()
        return OpenCLConductor(self, stencil, smoothers)

    def groups(self, rows: int, columns: int) -> int:
        """How many bands a level is cut into."""
        units = self.runtime.compute_units
        if not self._for_cpu:
            return min(ceil_div(rows, GPU_BAND_ROWS), GPU_GROUPS_PER_UNIT * units)
        if rows * columns <= CPU_SHARED_CELLS:
            return 1
        return max(1, min(rows // CPU_MIN_BAND_ROWS, units))

    def _build(self) -> None:
        if self._for_cpu:
            native = self.runtime.device.native_vector_width_float
            self._compile(WorkGroup(lanes=native if native in (8, 16) else 4, items=1, stride=1))
        else:
            self._compile_for_gpu()
        zeros = np.zeros((1, 1), np.float32)  # PoCL compiles a kernel when it first runs
        OpenCLConductor(self, Stencil(zeros, zeros, zeros), [Smoother.of_zeros()]).restart(0.0)
        self._is_built = True

    def _compile_for_gpu(self) -> None:
        """Halves the work-group until the device, and the kernels' registers, have room for it."""
        items = GPU_ITEMS
        while items > self.runtime.max_group:
            items //= 2
        while True:
            self._compile(WorkGroup(GPU_LANES, items, min(GPU_STRIDE, items)))
            if self.runtime.largest_group([self.run_steps, self.copy_grid]) >= items:
                return
            items //= 2

    def _compile(self, group: WorkGroup) -> None:
        defines = {
            "LANES": group.lanes,
            "HALF_LANES": group.lanes // 2,
            "ITEMS": group.items,
            "STRIDE": group.stride,
            "WINDOW_ROWS": group.window_rows,
            "HALF_SWEEPS": HALF_SWEEPS,
            "MIN_VALUE": f"0x1p{MIN_VALUE_LOG2}f",
            "MAX_TERM": f"0x1p{MAX_TERM_LOG2}f",
            **{member.name: member.value for member in (*Grid, *Kind)},
        }
        program = self.runtime.build(SOURCES, defines)
        self.group = group
        self.copy_grid = kernel_of(program, "copy_grid", "bbbiiiii")
        self.run_steps = cl.Kernel(program, "run_steps")
        self.run_steps.set_scalar_arg_dtypes([None] * 4 + [np.int32] * 2 + [np.float32] * 3)


class OpenCLConductor(Conductor):
    """One geometry on an OpenCL device. Each pass is a fixed list of launches."""

    def __init__(self, kernels: ConductionKernels, stencil: Stencil, smoothers: Sequence[Smoother]) -> None:
        self._kernels, self._runtime = kernels, kernels.runtime
        shapes = [smoother.east.shape for smoother in (*smoothers, Smoother.of_zeros())]
        self._groups = [kernels.groups(*shape) for shape in shapes]
        table, size = self._lay_out(shapes)
        self._require_room(size, shapes[0])
        self._host_u, self._host_f = np.empty((2, *shapes[0]), np.float32)
        self._host_results = np.empty(self._groups[0], TOTALS)
        self._plan_passes(len(smoothers))

        runtime = self._runtime
        with runtime.guarded():
            self._memory = runtime.new_buffer(size)
            cl.enqueue_fill_buffer(runtime.queue, self._memory, np.zeros(4, np.uint32), 0, size)
            runtime.set_aside(size, self)
            self._table = self._constant(np.array(table, np.int64))
            self._program = self._constant(np.array(self._steps, np.int32))
            self._results = cl.Buffer(runtime.context, FLAGS.READ_WRITE, max(self._groups) * TOTALS.itemsize)
            self._write(0, Grid.EAST, stencil.east)
            self._write(0, Grid.SOUTH, stencil.south)
            self._write(0, Grid.LOSS, stencil.loss)
            for level, smoother in enumerate(smoothers):
                self._write(level, Grid.FACES, smoother.packed_faces())
                self._write(level, Grid.RECIPROCAL, smoother.reciprocal)

    def load(self, u: Scaled, f: Scaled) -> None:
        with self._runtime.guarded():
            u.round_into(self._host_u)
            self._write(0, Grid.U, self._host_u)
            f.round_into(self._host_f)
            self._write(0, Grid.F, self._host_f)
            self._launch(self._begin)

    def restart(self, alpha: float) -> Totals:
        return self._totals_of(self._restart, alpha, 0.0, 0.0)

    def precondition(self, alpha: float, scale: float) -> Totals:
        return self._totals_of(self._precondition, alpha, 0.0, scale)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        return self._totals_of(self._search, alpha, beta, scale)

    def read(self, alpha: float) -> np.ndarray:
        runtime, u = self._runtime, self._host_u
        with runtime.guarded():
            self._launch(self._update_guess, alpha)
            buffer = runtime.space_for(u)
            self._copy_grid(buffer, 0, Grid.U, u.shape, is_read=True)
            runtime.fetch(u, buffer)
        return u

    def _lay_out(self, shapes: Sequence[tuple[int, ...]]) -> tuple[list[TableRow], int]:
        """The table, and the buffer's bytes."""
        group, table = self._kernels.group, []
        cells = group.lanes  # zeros, for the first row's neighbours to the west
        for level, (rows, columns) in enumerate(shapes):
            even_rows, width = round_up(rows, 2), round_up(columns, 2 * group.lanes) // 2
            pitch = 2 * (width + group.lanes)
            grid_count = Grid.EAST if level else len(Grid)
            windows = cells + grid_count * (even_rows + 2 * HALF_SWEEPS) * pitch
            table.append(TableRow(cells + HALF_SWEEPS * pitch, windows, even_rows, width))
            cells = windows + self._groups[level] * 2 * group.window_rows * pitch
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

    def _plan_passes(self, level_count: int) -> None:
        self._steps: list[ConductionStep] = []
        down = [ConductionStep(Kind.GO_DOWN, level) for level in range(level_count)]
        up = [ConductionStep(Kind.GO_UP, level) for level in reversed(range(level_count))]
        self._begin = self._plan(ConductionStep(Kind.BEGIN))
        self._update_guess = self._plan(ConductionStep(Kind.UPDATE_GUESS))
        self._restart = self._plan(ConductionStep(Kind.UPDATE_GUESS), ConductionStep(Kind.TAKE_RESIDUAL))
        self._precondition = self._plan(ConductionStep(Kind.UPDATE_RESIDUAL), *down, *up)
        self._search = self._plan(ConductionStep(Kind.UPDATE_DIRECTION), ConductionStep(Kind.TAKE_INFLOW))

    def _plan(self, *steps: ConductionStep) -> list[Launch]:
        """Adds steps to the program. Neighbours that take one work-group share a launch."""
        launches = []
        for groups, alike in groupby(steps, key=lambda step: self._groups[step.level]):
            first = len(self._steps)
            self._steps += alike
            stop = len(self._steps)
            if groups == 1:
                launches.append(Launch(1, first, stop))
            else:
                launches += [Launch(groups, at, at + 1) for at in range(first, stop)]
        return launches

    def _launch(
        self, launches: list[Launch], alpha: float = 0.0, beta: float = 0.0, scale: float = 0.0
    ) -> None:
        kernel, items = self._kernels.run_steps, self._kernels.group.items
        buffers = self._memory, self._table, self._program, self._results
        for groups, first, stop in launches:
            self._runtime.launch(kernel, (groups,), items, *buffers, first, stop, alpha, beta, scale)

    def _totals_of(self, launches: list[Launch], alpha: float, beta: float, scale: float) -> Totals:
        with self._runtime.guarded():
            self._launch(launches, alpha, beta, scale)
            self._runtime.fetch(self._host_results, self._results)
        return Totals.of_parts(self._host_results)

    def _write(self, level: int, grid: int, values: np.ndarray) -> None:
        self._copy_grid(self._runtime.send("conduction", values), level, grid, values.shape, is_read=False)

    def _copy_grid(
        self, plain: cl.Buffer, level: int, grid: int, shape: tuple[int, ...], is_read: bool
    ) -> None:
        kernel, items = self._kernels.copy_grid, self._kernels.group.items
        arguments = self._memory, self._table, plain, level, grid, *shape, is_read
        self._runtime.launch(kernel, (self._groups[level],), items, *arguments)

    def _constant(self, values: np.ndarray) -> cl.Buffer:
        return cl.Buffer(self._runtime.context, FLAGS.READ_ONLY | FLAGS.COPY_HOST_PTR, hostbuf=values)
