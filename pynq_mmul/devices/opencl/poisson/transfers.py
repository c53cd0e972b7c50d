"""Moves a grid's float32 rows between the host and an OpenCL device."""

from typing import Any

import numpy as np
import pyopencl as cl

from ...host import as_slices
from ...poisson.host_passes import copy_rows
from ...poisson.levels import Fill
from ..runtime import FLAGS, Runtime, page_aligned

MAX_KEPT_BYTES = (
    32 << 20
)  # of a buffer that stays for the next solve, since making one can take a millisecond
MAX_STAGED_BYTES = 64 << 20
SPARE_CELLS = 64  # for vectors that reach past the last row of an array


def room(runtime: Runtime, role: str, cells: int) -> cl.Buffer:
    """A buffer whose values are not yet set."""
    if 4 * cells > min(MAX_KEPT_BYTES, runtime.buffer_bytes // 8):
        return runtime.new_buffer(4 * cells)
    return runtime.scratch(f"grid's {role}", 4 * cells)


def send_table(runtime: Runtime, role: str, table: np.ndarray) -> cl.Buffer:
    """Starts to put a small array of 32-bit values on the device."""
    if runtime.is_cpu:
        return _in_place(runtime, table)
    buffer = room(runtime, role, table.size)
    runtime.store(buffer, table)
    return buffer


class DeviceGrid:
    """One field of level 0, in a buffer whose rows are `pitch` cells apart.

    A CPU works in a host array. A card's rows pass through pinned memory, which it reaches several times
    faster than it does an ordinary array.
    """

    def __init__(
        self, runtime: Runtime, role: str, shape: tuple[int, int], pitch: int, fill: Fill | None
    ) -> None:
        self._runtime, self._pitch = runtime, pitch
        self._rows, self._columns = shape
        cells = self._rows * pitch + SPARE_CELLS
        self._host_rows = None
        if runtime.is_cpu:
            memory = page_aligned(4 * cells).view(np.float32)
            self._host_rows = memory[:-SPARE_CELLS].reshape(self._rows, pitch)
            if fill:
                fill(slice(0, self._rows), self._host_rows[:, : self._columns])
            self.buffer: Any = _in_place(runtime, memory)
        else:
            self.buffer = room(runtime, role, cells)
            if fill:
                self.write(slice(0, self._rows), fill)

    def write(self, rows: slice, fill: Fill) -> None:
        """The `Fill` counts from the first of these rows."""
        first, stop, _ = rows.indices(self._rows)
        for piece in self._pieces(stop - first):
            staged = self._staged(piece)
            fill(piece, staged[:, : self._columns])
            self._runtime.store(self.buffer, staged, dst_offset=4 * (first + piece.start) * self._pitch)
            self._runtime.finish()

    def read(self, rows: slice) -> np.ndarray:
        """On a CPU this may be the device's own array."""
        first, stop, _ = rows.indices(self._rows)
        if self._host_rows is not None:  # fetching it to where it lies moves nothing
            self._runtime.fetch(self._host_rows[rows], self.buffer, src_offset=4 * first * self._pitch)
            return np.ascontiguousarray(self._host_rows[rows, : self._columns])
        values = np.empty((stop - first, self._columns), np.float32)
        for piece in self._pieces(stop - first):
            staged = self._staged(piece)
            self._runtime.fetch(staged, self.buffer, src_offset=4 * (first + piece.start) * self._pitch)
            copy_rows(values[piece], staged[:, : self._columns])
        return values

    def copy_end_rows_to(self, other: "DeviceGrid") -> None:
        for row in 0, self._rows - 1:
            self._runtime.copy_within(other.buffer, self.buffer, 4 * row * self._pitch, 4 * self._pitch)

    def _pieces(self, rows: int) -> list[slice]:
        return as_slices(rows, MAX_STAGED_BYTES // (4 * self._pitch))

    def _staged(self, piece: slice) -> np.ndarray:
        rows = piece.stop - piece.start
        return self._runtime.staging(4 * rows * self._pitch).view(np.float32).reshape(rows, self._pitch)


def _in_place(runtime: Runtime, array: np.ndarray) -> cl.Buffer:
    return cl.Buffer(runtime.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=array)
