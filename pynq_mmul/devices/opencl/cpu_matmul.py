"""The vector kernels for CPUs, and which of them a processor can run."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ...graph.epilogue import INT32
from ...support.progress import advance
from ..host import as_slices
from .cpu_plan import COUNTER_STEP, Plan, Product, Vectors, plan_product
from .discovery import is_pocl
from .family import Family, contiguous, unshared, writable_in_place
from .runtime import Runtime, ceil_div

CPU_INFO = Path("/proc/cpuinfo")
CACHED_PLANS = 256

# Fastest first. The last needs no special instructions, and is sized for a Cortex-A53.
CPU_FAMILIES = {
    "avx512-vnni": Vectors(
        16, tile_vectors=4, tile_rows=6, depth=4, narrow_columns=1, cpu_flag="avx512_vnni"
    ),
    "avx-vnni": Vectors(8, tile_vectors=2, tile_rows=6, depth=4, narrow_columns=1, cpu_flag="avx_vnni"),
    "avx512": Vectors(16, tile_vectors=4, tile_rows=6, depth=2, narrow_columns=3, cpu_flag="avx512bw"),
    "avx2": Vectors(8, tile_vectors=2, tile_rows=6, depth=2, narrow_columns=3, cpu_flag="avx2"),
    "vector": Vectors(4, tile_vectors=4, tile_rows=4, depth=1, narrow_columns=1, cpu_flag=None),
}


class CpuKernels(NamedTuple):
    pack_b: cl.Kernel
    multiply: cl.Kernel


def cpu_families(device: cl.Device) -> list[str]:
    """The names of those that the device can run. Only PoCL takes their inline assembly."""
    takes_assembly = is_pocl(device.platform) and CPU_INFO.exists()
    flags = CPU_INFO.read_text().split() if takes_assembly else []
    return [name for name, vectors in CPU_FAMILIES.items() if vectors.cpu_flag in (None, *flags)]


class CpuFamily(Family):
    """cpu_matmul.cl, built for one set of vector instructions. It packs and multiplies in one launch."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        super().__init__(runtime, name)
        self._vectors = CPU_FAMILIES[name]
        self.panel_rows = self._vectors.tile_rows
        self.panel_columns = self._vectors.panel_columns
        self._kernels: dict[bool, CpuKernels] = {}
        self._plan = lru_cache(CACHED_PLANS)(self._new_plan)

    def line_bytes(self, k: int) -> int:
        return self._vectors.line_bytes(k)

    def pack_weights(self, b: np.ndarray, packed: cl.Buffer) -> None:
        k, n = b.shape
        by_columns = not b.flags.c_contiguous
        # Packing reads only B's part of a plan, so any A will do.
        _, words = self._plan((1, k), b.shape, b.dtype, b.dtype, by_columns, False, 0, INT32)
        panels = ceil_div(n, self.panel_columns)
        self.runtime.run_in_place(self._kernels_for(b.dtype).pack_b, panels, (b, packed, words))

    def multiply(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray, timed: bool
    ) -> None:
        is_stack = a.ndim > 2
        if self._vectors.is_narrow(b.shape):
            b = b.copy(order="C" if is_stack else "F")
            packed = None
        elif packed is None:
            b = contiguous(unshared(b, a))

        if is_stack or len(a) <= self.block_rows(*b.shape):
            self._multiply_block(a, b, packed, shift, out)
            return
        for rows in as_slices(len(a), self.block_rows(*b.shape)):
            self._multiply_block(a[rows], b, packed, shift, out[rows])

    def _multiply_block(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray
    ) -> None:
        kernel = self._kernels_for(b.dtype).multiply
        by_columns = not b.flags.c_contiguous
        is_packed = packed is not None
        plan, words = self._plan(a.shape, b.shape, a.dtype, b.dtype, by_columns, is_packed, shift, out.dtype)

        result = writable_in_place(out)
        scratch = self.runtime.scratch("matmul", plan.workers * plan.scratch_bytes)
        arguments = np.ascontiguousarray(a), packed if is_packed else b, result, scratch, words.copy()
        # PoCL gives its first thread more than an even share of the work-groups, so some are spare.
        self.runtime.run_in_place(kernel, 2 * plan.workers - 1, arguments, result)
        if result is not out:
            out[...] = result
        advance(out.size * plan.k)

    def _new_plan(self, *product: Any) -> tuple[Plan, np.ndarray]:
        """It takes a Product's fields, so that a call that finds its plan cached need not make one."""
        plan = plan_product(Product(*product), self._vectors, self.runtime)
        return plan, plan.as_words()

    def _kernels_for(self, b_type: np.dtype) -> CpuKernels:
        # Only the instruction of depth 4 takes bytes, and so depends on their sign.
        b_signed = self._vectors.depth == 4 and b_type.kind == "i"
        if b_signed not in self._kernels:
            with self.runtime.building():
                self._kernels[b_signed] = self._build(b_signed)
                self._launch_once(b_type)
        return self._kernels[b_signed]

    def _build(self, b_signed: bool) -> CpuKernels:
        defines = {
            "LANES": self._vectors.lanes,
            "VECTORS": self._vectors.tile_vectors,
            "ROWS": self._vectors.tile_rows,
            "DEPTH": self._vectors.depth,
            "B_SIGNED": int(b_signed),
            "COUNTER_STEP": COUNTER_STEP,
        }
        program = self.runtime.build(["cpu_matmul.cl"], defines)
        return CpuKernels(cl.Kernel(program, "pack_b"), cl.Kernel(program, "multiply"))

    def _launch_once(self, b_type: np.dtype) -> None:
        """PoCL compiles a kernel at its first launch, which would otherwise count in a product's time."""
        one = np.ones((1, 1), b_type)
        packed = self.runtime.new_buffer(self.packed_bytes(1, 1))
        self.pack_weights(one, packed)
        self._multiply_block(one, one, packed, 0, np.empty((1, 1), INT32))
