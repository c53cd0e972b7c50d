"""Products on a GPU: the operands are sent, packed in panels, and multiplied a tile to a work-group."""

from typing import NamedTuple

import numpy as np
import pyopencl as cl

from ...support.progress import advance
from ..host import as_slices
from .direct import MAX_TINY_MACS, DirectKernel
from .family import Family, contiguous, unshared, writable_in_place
from .gpu_tilings import CHUNK_BYTES, Tiling, best_left_unpacked, for_sm_90a, tiling_for, unpacked_tiling_for
from .operand import Operand
from .runtime import Runtime, ceil_div, kernel_of, round_up

MAX_PACK_GROUP = 64
PACKED_BYTES_PER_ITEM = 4 * CHUNK_BYTES
RESULT_TYPES = {"int32": "int", "uint8": "uchar", "int8": "char"}


class Packing(NamedTuple):
    """One operand's part in a launch of gpu_pack.cl."""

    operand: Operand
    target: cl.Buffer
    groups: int

    def idle(self) -> "Packing":
        """The kernel always takes two operands. This stands for one that needs no packing."""
        return self._replace(groups=0)


class TileKernel(NamedTuple):
    kernel: cl.Kernel
    items: int  # in a work-group


class GpuFamily(Family):
    """The kernels of one family in gpu_tilings.py. Each pair of types is built when it is first used."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        super().__init__(runtime, name)
        self._tiling = tiling_for(name, runtime, runtime.max_group)
        self._unpacked_tiling = unpacked_tiling_for(name, runtime)
        self.panel_rows = self._tiling.rows
        self.panel_columns = self._tiling.columns
        self._kernels: dict[tuple[Tiling, bool, bool, np.dtype], TileKernel] = {}
        self._build_packing(min(MAX_PACK_GROUP, runtime.max_group))

    def line_bytes(self, k: int) -> int:
        return round_up(k, CHUNK_BYTES * self._tiling.step_chunks)

    def pack_weights(self, b: np.ndarray, packed: cl.Buffer) -> None:
        columns = self._send("b", b.T)
        packing = Packing(columns, packed, self._pack_groups(self.packed_bytes(*b.shape)))
        self._pack(packing.idle(), packing)

    def multiply(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray, timed: bool
    ) -> None:
        k, n = b.shape[-2:]
        is_stack = a.ndim > 2
        if is_stack or out.size * k <= MAX_TINY_MACS:
            result = writable_in_place(out)
            self._direct.multiply(a, b, shift, result, timed or is_stack)
            _deliver(result, out, k)
            return
        with self.runtime.guarded():
            if packed is None:
                columns = self._send("b", unshared(b, a).T)
            else:
                columns = Operand(packed, n, k, signed=b.dtype.kind == "i", packed=True)
            for rows in as_slices(len(a), self.block_rows(k, n)):
                columns = self._multiply_block(a[rows], columns, shift, out[rows])

    def multiply_on_device(
        self, a: Operand, b: Operand, shift: int, out: cl.Buffer, dtype: np.dtype
    ) -> Operand:
        """Packs what is not packed yet and multiplies. Returns B as more rows of A should take it."""
        if self._unpacked_tiling and best_left_unpacked(a, b):
            self._launch(self._unpacked_tiling, a, b, a.k // CHUNK_BYTES, shift, out, dtype)
            return b
        of_a = self._packing("packed a", a, self.panel_rows)
        if b.packed:
            self._pack(of_a, of_a.idle())
        else:
            of_b = self._packing("packed b", b, self.panel_columns)
            self._pack(of_a, of_b)
            b = b.packed_in(of_b.target)
        chunks = self.line_bytes(a.k) // CHUNK_BYTES
        self._launch(self._tiling, a.packed_in(of_a.target), b, chunks, shift, out, dtype)
        return b

    def _multiply_block(self, a: np.ndarray, b: Operand, shift: int, out: np.ndarray) -> Operand:
        """As `multiply_on_device`, from rows on the host to results on the host."""
        result = writable_in_place(out)
        space = self.runtime.space_for(result)
        b = self.multiply_on_device(self._send("a", a), b, shift, space, out.dtype)
        self.runtime.fetch(result, space)
        self.runtime.finish()
        _deliver(result, out, b.k)
        return b

    def _send(self, role: str, lines: np.ndarray) -> Operand:
        lines = contiguous(lines)
        count, k = lines.shape
        buffer = self.runtime.send(role, lines)
        return Operand(buffer, count, k, signed=lines.dtype.kind == "i", contiguous=lines.flags.c_contiguous)

    def _packing(self, role: str, operand: Operand, panel_lines: int) -> Packing:
        size = round_up(operand.lines, panel_lines) * self.line_bytes(operand.k)
        return Packing(operand, self.runtime.scratch(role, size), self._pack_groups(size))

    def _pack_groups(self, packed_bytes: int) -> int:
        return ceil_div(packed_bytes, PACKED_BYTES_PER_ITEM * self._pack_items)

    def _pack(self, of_a: Packing, of_b: Packing) -> None:
        a, b = of_a.operand, of_b.operand
        self.runtime.launch(
            self._pack_kernel,
            (of_a.groups + of_b.groups,),
            self._pack_items,
            *(a.buffer, of_a.target, a.lines, a.contiguous, of_a.groups),
            *(b.buffer, of_b.target, b.lines, b.contiguous),
            a.k,
            self.line_bytes(a.k) // CHUNK_BYTES,
        )

    def _launch(
        self, tiling: Tiling, a: Operand, b: Operand, chunks: int, shift: int, out: cl.Buffer, dtype: np.dtype
    ) -> None:
        variant = tiling, a.signed, b.signed, dtype
        if variant not in self._kernels:
            with self.runtime.building():
                self._kernels[variant] = self._build_tile_kernel(*variant)
        kernel, items = self._kernels[variant]
        groups = ceil_div(a.lines, tiling.rows) * ceil_div(b.lines, tiling.columns)
        if tiling.persistent:
            groups = min(groups, self.runtime.compute_units)
        arguments = a.buffer, b.buffer, out, a.lines, chunks, b.lines, shift
        self.runtime.launch(kernel, (groups,), items, *arguments)

    def _build_packing(self, items: int) -> None:
        """Builds the packing and direct kernels, for smaller work-groups if they cannot have `items`."""
        defines = {"TILE_M": self.panel_rows, "TILE_N": self.panel_columns, "PACK_GROUP": items}
        program = self.runtime.build(["direct.cl", "gpu_pack.cl"], defines)
        pack = kernel_of(program, "pack", "bbiiibbiiii")
        direct = kernel_of(program, "multiply_directly", "bbiiiiiiiiii")
        limit = self.runtime.largest_group([pack, direct])
        if limit < items:
            self._build_packing(limit)
            return
        self._pack_kernel = pack
        self._pack_items = items
        self._direct = DirectKernel(self.runtime, direct, items)

    def _build_tile_kernel(
        self, tiling: Tiling, a_signed: bool, b_signed: bool, dtype: np.dtype
    ) -> TileKernel:
        defines = {
            "A_KIND": "s" if a_signed else "u",
            "B_KIND": "s" if b_signed else "u",
            "RESULT": RESULT_TYPES[dtype.name],
            "TILE_M": tiling.rows,
            "TILE_N": tiling.columns,
            "STEP_CHUNKS": tiling.step_chunks,
            **tiling.defines,
        }
        rewrite = for_sm_90a if tiling.needs_sm_90a else None
        program = self.runtime.build(["gpu_common.cl", *tiling.files], defines, tiling.options, rewrite)
        kernel = kernel_of(program, "multiply", "bbbiiii")
        # The tensor-core kernels cannot shrink, but NVIDIA's driver runs more than the 256 that it reports.
        if tiling.can_shrink and (limit := self.runtime.largest_group([kernel])) < tiling.items:
            smaller = tiling_for(self.name, self.runtime, limit)
            return self._build_tile_kernel(smaller, a_signed, b_signed, dtype)
        return TileKernel(kernel, tiling.items)


def _deliver(result: np.ndarray, out: np.ndarray, k: int) -> None:
    """Copies results to `out` unless they were written there, and reports the progress."""
    if result is not out:
        out[...] = result
    advance(out.size * k)
