"""Jacobi on OpenCL: many sweeps a launch, with the grid staying on the device."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from ....errors import DeviceError
from ....support.progress import advance
from ...poisson.levels import Grid, has_fixed_cells
from ...poisson.numpy_levels import SlicedGrid
from ...poisson.out_of_core import VisitingGrid
from ..discovery import describe, nvidia_capability
from ..runtime import Runtime, ceil_div, kernel_of

CPU_STAGES = 32
CPU_BLOCK_ROWS = 4  # BLOCK in jacobi_cpu.cl
CPU_STRIP_CELLS = {4: 512, 8: 512, 16: 1024}  # by lanes: CPUs with narrow vectors have smaller caches
CARD_STAGES = 12
INTEGRATED_STAGES = 4  # an integrated GPU has few registers a work-item
GPU_ITEMS = 128
GPU_GROUPS_PER_UNIT = 6
LAUNCHES_IN_FLIGHT = 64
UPDATES_IN_FLIGHT = 1 << 34  # Python sees Ctrl-C only when the queue has drained
MAX_VECTORS = 1 << 30  # the kernels index with int


class Sweeper:
    """Builds a device's Jacobi kernels when they are first needed, and launches them."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self.runtime, self._for_cpu = runtime, for_cpu
        device = runtime.device
        native = device.native_vector_width_float
        self.lanes = native if for_cpu and native in (8, 16) else 4
        gpu_stages = INTEGRATED_STAGES if runtime.shares_memory else CARD_STAGES
        self.stages = CPU_STAGES if for_cpu else gpu_stages
        self._items = 1 if for_cpu else min(GPU_ITEMS, runtime.max_group)
        self._largest_buffer = min(device.max_mem_alloc_size, 4 * self.lanes * MAX_VECTORS)
        self._kernels: dict[tuple[str, ...], cl.Kernel] = {}
        # Flushing in hardware is much faster, but OpenCL makes it only a hint, so a trial decides.
        self.hardware_flushes = True

    def pitch(self, columns: int) -> int:
        """In vectors. On a CPU it is odd, so that a column does not fall into one set of the cache."""
        return ceil_div(columns, self.lanes) | self._for_cpu

    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        if (features := features_of(g)) not in self._kernels:
            self._build_checked(features)
        room = min(self._largest_buffer, self.runtime.lasting_bytes // (2 + (g is not None)))
        if len(u) * 4 * self.lanes * self.pitch(u.shape[1]) <= room:
            return ResidentGrid(self, features, u, g)
        rows = room // (4 * self.lanes * self.pitch(min(u.shape)))
        return VisitingGrid(partial(ResidentGrid, self, features), u, g, rows)

    def launch(
        self,
        features: tuple[str, ...],
        buffers: tuple[cl.Buffer | None, ...],
        shape: tuple[int, ...],
        *work: int,
    ) -> None:
        """`buffers` are u, g, the next u and the change; `work` is the sweeps and whether to measure."""
        runtime, (rows, columns) = self.runtime, shape
        vectors, extra = ceil_div(columns, self.lanes), []
        if self._for_cpu:
            strips = ceil_div(vectors * self.lanes, CPU_STRIP_CELLS[self.lanes])
            bands = min(runtime.compute_units // math.gcd(strips, runtime.compute_units), ceil_div(rows, 64))
            groups, strip = min(runtime.compute_units, strips * bands), ceil_div(vectors, strips)
            lines = groups * 2 * (CPU_BLOCK_ROWS + self.stages)
            line_cells = (strip + 1) * self.lanes + 2 * self.stages
            extra = [runtime.scratch("lines", 4 * lines * line_cells), strip]
            band_rows = ceil_div(rows - 2, bands)
        else:
            strips = ceil_div(vectors, self._items - 2 * ceil_div(self.stages, self.lanes))
            bands = max(1, GPU_GROUPS_PER_UNIT * runtime.compute_units // strips)
            band_rows = max(ceil_div(rows - 2, bands), self.stages)
            groups = strips * ceil_div(rows - 2, band_rows)
        arguments = *buffers, rows, columns, self.pitch(columns), band_rows, *work, *extra
        runtime.launch(self._kernels[features], (groups,), self._items, *arguments)

    def _build_checked(self, features: tuple[str, ...]) -> None:
        with self.runtime.building():
            while not self._build_and_try(features):
                if not self.hardware_flushes:
                    raise DeviceError(f"{describe(self.runtime.device)} gave wrong bits in a trial sweep")
                self.hardware_flushes = False

    def _build_and_try(self, features: tuple[str, ...]) -> bool:
        defines = {"LANES": self.lanes, "STAGES": self.stages, "ITEMS": self._items}
        defines |= dict.fromkeys(features, 1)
        defines |= {"HARDWARE_FLUSHES": 1} if self.hardware_flushes else {}
        defines |= {"PTX": 1} if nvidia_capability(self.runtime.device) > (0, 0) else {}
        options = ["-cl-denorms-are-zero"] if self.hardware_flushes else []
        file, extra = ("poisson/jacobi_cpu.cl", "bi") if self._for_cpu else ("poisson/jacobi_gpu.cl", "")
        program = self.runtime.build(["poisson/jacobi_common.cl", file], defines, options)
        kernel = kernel_of(program, "sweep", "bbbbiiiiii" + extra)
        if self.runtime.largest_group([kernel]) < self._items:
            self._items, self._kernels = self._items // 2, {}
            return self._build_and_try(features)
        self._kernels[features] = kernel
        passed = False
        try:
            passed = self._agrees_with_numpy(features)
        finally:
            if not passed:
                del self._kernels[features]
        return passed

    def _agrees_with_numpy(self, features: tuple[str, ...]) -> bool:
        u, g = _fields_near_underflow()
        if "HAS_FIXED" in features:
            g[7, 15] = np.nan
        source = g if features else None
        ours, expected = ResidentGrid(self, features, u, source), SlicedGrid(u.copy(), source)
        return all(
            ours.sweep(count) == expected.sweep(count) and ours.read().tobytes() == expected.read().tobytes()
            for count in (1, 3)
        )


def features_of(g: np.ndarray | None) -> tuple[str, ...]:
    """The macros that a grid's kernel is built with."""
    return () if g is None else ("HAS_SOURCE", "HAS_FIXED") if has_fixed_cells(g) else ("HAS_SOURCE",)


def _fields_near_underflow() -> np.ndarray:
    rng, shape = np.random.default_rng(0), (2, 12, 24)
    fields = rng.choice([-1.0, 1.0], shape) * rng.uniform(1, 8, shape) * 2.0**-126
    fields[:, :4, :12] = -0.0
    # The largest sums that must give zero. Rounding before flushing would make them the smallest normal.
    fields[0, 0, 1:9:2] = np.array([1, -1, 1, -1]) * 2.0**-124 * (1 - 2.0**-24)
    return fields.astype(np.float32)


class ResidentGrid(Grid):
    def __init__(
        self, sweeper: Sweeper, features: tuple[str, ...], u: np.ndarray, g: np.ndarray | None
    ) -> None:
        self._features = features
        self._sweeper, self._runtime, self._shape = sweeper, sweeper.runtime, u.shape
        rows, columns = u.shape
        pitch = 4 * sweeper.lanes * sweeper.pitch(columns)
        self._size = rows * pitch
        self._layout = {
            "buffer_origin": (0, 0),
            "host_origin": (0, 0),
            "region": (4 * columns, rows),
            "buffer_pitches": (pitch,),
            "host_pitches": (4 * columns,),
        }
        if pitch == 4 * columns:
            self._layout = {}
        with self._runtime.guarded():
            self._u = self._upload(u)
            self._next: Any = self._runtime.new_buffer(self._size)
            self._g = None if g is None else self._upload(g)
            self._change = self._runtime.new_buffer(4)
            for at in (0, self._size - pitch):  # the kernels write every row but these two
                self._runtime.copy_within(self._next, self._u, at, pitch)

    def sweep(self, count: int) -> float:
        runtime, stages = self._runtime, self._sweeper.stages
        in_flight = min(LAUNCHES_IN_FLIGHT, ceil_div(UPDATES_IN_FLIGHT, stages * self._size // 4))
        change = np.zeros(1, np.float32)
        with runtime.guarded():
            runtime.store(self._change, change.copy())
            for launches, left in enumerate(range(count, 0, -stages), 1):
                buffers = self._u, self._g, self._next, self._change
                self._sweeper.launch(self._features, buffers, self._shape, min(left, stages), left <= stages)
                self._u, self._next = self._next, self._u
                advance(min(left, stages) * math.prod(self._shape))
                if launches % in_flight == 0:
                    runtime.finish()
            runtime.fetch(change, self._change)
        return float(change[0])

    def read(self) -> np.ndarray:
        u = np.empty(self._shape, np.float32)
        with self._runtime.guarded():
            self._runtime.fetch(u, self._u, **self._layout)
        return u

    def close(self) -> None:
        self._u = self._next = self._g = None

    def _upload(self, field: np.ndarray) -> Any:
        buffer = self._runtime.new_buffer(self._size)
        self._runtime.store(buffer, field, **self._layout)
        return buffer
