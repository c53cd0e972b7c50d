"""The vector kernels for CPUs, and which of them a processor can run."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from ...graph.epilogue import INT32, LIMITS
from ...support.progress import advance
from ..host import as_slices
from .discovery import is_pocl
from .family import Family, contiguous, writable_in_place
from .runtime import Runtime, ceil_div, round_up

CPU_INFO = Path("/proc/cpuinfo")
GROUP_BYTES = 1 << 17  # of B's panels that a task uses: they stay in the second-level cache
# In multiply instructions, of which a core does one or two a cycle.
TASK_WORK = 1 << 14
MIN_WORKER_WORK = 1 << 15  # less is done before another thread has woken
MAX_NARROW_COLUMNS, MIN_NARROW_K = 3, 16  # where plain dot products beat tiles that are mostly padding
COUNTER_STEP = 32  # words: a pair of cache lines


class Shape(NamedTuple):
    """The constants of cpu_matmul.cl, and the flag that Linux lists for the instructions."""

    lanes: int
    vectors: int
    rows: int
    depth: int
    flag: str = ""


# Fastest first.
SHAPES = {
    "avx512-vnni": Shape(16, 4, 6, 4, "avx512_vnni"),
    "avx-vnni": Shape(8, 2, 6, 4, "avx_vnni"),
    "avx512": Shape(16, 4, 6, 2, "avx512bw"),
    "avx2": Shape(8, 2, 6, 2, "avx2"),
    "vector": Shape(4, 4, 4, 1),  # sized for a Cortex-A53
}


class Plan(NamedTuple):
    """How a launch is cut into tasks, each of some rows and a group of panels, or of some whole matrices."""

    matrices: int
    m: int
    k: int
    n: int
    b_by_columns: bool
    b_packed: bool
    narrow: bool
    a_sign: int
    b_sign: int
    shift: int
    low: int
    high: int
    workers: int
    scratch_bytes: int  # for each worker: a group of panels, and a tile's rows of A
    group_panels: int
    task_rows: int
    task_matrices: int
    tasks: int


def cpu_families(device: cl.Device) -> list[str]:
    takes_assembly = is_pocl(device.platform) and CPU_INFO.exists()
    flags = {"", *(CPU_INFO.read_text().split() if takes_assembly else ())}
    return [name for name, shape in SHAPES.items() if shape.flag in flags]


class CpuFamily(Family):
    def __init__(self, runtime: Runtime, name: str) -> None:
        super().__init__(runtime, name)
        self._shape = shape = SHAPES[name]
        self.panel_rows, self.panel_columns = shape.rows, shape.lanes * shape.vectors
        self._kernels: dict[bool, tuple[cl.Kernel, cl.Kernel]] = {}
        self._plan = lru_cache(256)(self._new_plan)

    def line_bytes(self, k: int) -> int:
        return round_up(k, 4) * (1 if self._shape.depth == 4 else 2) + 4

    def pack_weights(self, b: np.ndarray, packed: cl.Buffer) -> None:
        _, fields = self._plan((1, len(b)), b.shape, b.dtype, b.dtype, not b.flags.c_contiguous)
        panels = ceil_div(b.shape[1], self.panel_columns)
        self.runtime.run_in_place(self._built(b.dtype)[0], panels, (b, packed, fields))

    def multiply(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray, timed: bool
    ) -> None:
        if self._is_narrow(b.shape):
            b, packed = b.copy(order="F" if b.ndim == 2 else "C"), None
        elif packed is None:  # OpenCL does not let two buffers borrow the same memory
            b = contiguous(b.copy(order="K") if np.may_share_memory(a, b) else b)
        rows = self.block_rows(*b.shape) if a.ndim == 2 else len(a)
        if len(a) <= rows:
            self._multiply_block(a, b, packed, shift, out)
            return
        for block in as_slices(len(a), rows):
            self._multiply_block(a[block], b, packed, shift, out[block])

    def _multiply_block(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray
    ) -> None:
        runtime, result, kernel = self.runtime, writable_in_place(out), self._built(b.dtype)[1]
        by_columns, is_packed = not b.flags.c_contiguous, packed is not None
        plan, fields = self._plan(a.shape, b.shape, a.dtype, b.dtype, by_columns, is_packed, shift, out.dtype)
        arrays = np.ascontiguousarray(a), b if packed is None else packed, result
        scratch = runtime.scratch("matmul", plan.workers * plan.scratch_bytes)
        # PoCL gives its first thread more than an even share of the work-groups, so some are spare.
        runtime.run_in_place(kernel, 2 * plan.workers - 1, (*arrays, scratch, fields.copy()), result)
        if result is not out:
            out[...] = result
        advance(out.size * plan.k)

    def _is_narrow(self, b_shape: tuple[int, ...]) -> bool:
        widest = MAX_NARROW_COLUMNS if self._shape.depth < 4 and len(b_shape) == 2 else 1
        return b_shape[-1] <= widest and b_shape[-2] >= MIN_NARROW_K

    def _new_plan(
        self,
        a_shape: tuple[int, ...],
        b_shape: tuple[int, ...],
        a_type: np.dtype,
        b_type: np.dtype,
        b_by_columns: bool,
        b_packed: bool = False,
        shift: int = 0,
        dtype: np.dtype = INT32,
    ) -> tuple[Plan, np.ndarray]:
        """A plan, and the same as the kernel takes it, followed by its counters."""
        (count, m, k), n, shape = (1, *a_shape)[-3:], b_shape[-1], self._shape
        panels, panel_bytes = ceil_div(n, self.panel_columns), self.panel_columns * self.line_bytes(k)
        row_work = ceil_div(n, shape.lanes) * (
            k // shape.depth + 8
        )  # with the stores and the loops' own cost
        work = count * (m if b_packed else m + 4 * shape.depth) * row_work
        narrow = self._is_narrow(b_shape)
        workers = max(1, min(self.runtime.compute_units, work // MIN_WORKER_WORK))
        # Packing reads B's rows faster in long runs, which counts for most when A has few rows.
        room = min(GROUP_BYTES * (1 if b_packed or m > 100 else 4), self.runtime.buffer_bytes // 2)
        groups = ceil_div(panels, max(1, room // panel_bytes))
        if (
            workers > 1 and count * m < n
        ):  # the workers then share the columns, and no two need the same panel
            groups = round_up(groups, workers)
        group_panels = ceil_div(panels, groups)
        groups = ceil_div(panels, group_panels)
        task_rows = round_up(ceil_div(TASK_WORK * groups, row_work), shape.rows)
        task_matrices = max(1, task_rows // m)
        scratch_bytes = round_up(group_panels * panel_bytes + shape.rows * self.line_bytes(k), 128)
        plan = Plan(
            *(
                count,
                m,
                k,
                n,
                b_by_columns,
                b_packed,
                narrow,
                _sign(a_type),
                _sign(b_type),
                shift,
                *LIMITS[dtype],
            ),
            max(1, min(workers, self.runtime.buffer_bytes // scratch_bytes)),
            *(scratch_bytes, group_panels, task_rows, task_matrices),
            ceil_div(count, task_matrices) * groups * ceil_div(m, task_rows),
        )
        fields = np.zeros(COUNTER_STEP * (2 + plan.workers), np.int32)
        fields[: len(plan)] = plan
        return plan, fields

    def _built(self, b_type: np.dtype) -> tuple[cl.Kernel, cl.Kernel]:
        """The kernels that pack and multiply. PoCL compiles at the first launch, so one is made here."""
        shape = self._shape
        b_signed = shape.depth == 4 and b_type.kind == "i"
        if b_signed not in self._kernels:
            defines = {
                "LANES": shape.lanes,
                "VECTORS": shape.vectors,
                "ROWS": shape.rows,
                "DEPTH": shape.depth,
            }
            with self.runtime.building():
                program = self.runtime.build(
                    ["cpu_matmul.cl"], defines | {"B_SIGNED": int(b_signed), "COUNTER_STEP": COUNTER_STEP}
                )
                self._kernels[b_signed] = cl.Kernel(program, "pack_b"), cl.Kernel(program, "multiply")
                one = np.ones((1, 1), b_type)
                packed = self.runtime.new_buffer(self.packed_bytes(1, 1))
                self.pack_weights(one, packed)
                self._multiply_block(one, one, packed, 0, np.empty((1, 1), INT32))
        return self._kernels[b_signed]


def _sign(dtype: np.dtype) -> int:
    return 128 if dtype.kind == "i" else 0
