"""Moves a grid's float32 rows between the host and an OpenCL device."""

from typing import Any

import numpy as np
import pyopencl as cl

from ...host import as_slices
from ...poisson.host_passes import copy_rows
from ...poisson.levels import Fill
from ..runtime import FLAGS, Runtime, ceil_div, page_aligned

# A buffer up to this size stays for the next solve, since making one can take a millisecond.
MAX_KEPT_BYTES = 32 << 20
MAX_STAGED_BYTES = 64 << 20  # in one batch of rows
PIECE_CELLS = 8 << 20  # one piece of a batch travels while the next is filled
SPARE_CELLS = 64  # for vectors that reach past the last row of an array


def room(runtime: Runtime, role: str, cells: int) -> cl.Buffer:
    """A buffer whose values are not yet set."""
    if not _is_kept(runtime, cells):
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
        self._staging_role = "g" if role == "g" else "u"  # so that one can travel while the other is filled
        self._rows, self._columns = shape
        cells = self._rows * pitch + SPARE_CELLS
        self._host_rows = None
        if runtime.is_cpu:
            self._is_kept = _is_kept(runtime, cells)
            raw = runtime.staging(f"grid's {role}", 4 * cells) if self._is_kept else page_aligned(4 * cells)
            memory = raw.view(np.float32)
            self._host_rows = memory[:-SPARE_CELLS].reshape(self._rows, pitch)
            if fill:
                fill(slice(0, self._rows), self._host_rows[:, : self._columns])
            self.buffer: Any = _in_place(runtime, memory)
        else:
            self.buffer = room(runtime, role, cells)
            if fill:
                self.write(slice(0, self._rows), fill)

    def write(self, rows: slice, fill: Fill) -> None:
        """The `Fill` counts from the first of these rows. The last transfer is only started."""
        first, stop, _ = rows.indices(self._rows)
        for batch in self._batches(stop - first):
            if batch.start:
                self._runtime.finish()  # the last batch must have left the pinned memory
            staged = self._staged(batch)
            pieces = max(round(staged.size / PIECE_CELLS), 1)
            for piece in as_slices(len(staged), ceil_div(len(staged), pieces)):
                start = batch.start + piece.start
                fill(slice(start, batch.start + piece.stop), staged[piece, : self._columns])
                self._runtime.store(self.buffer, staged[piece], dst_offset=4 * (first + start) * self._pitch)
                self._runtime.queue.flush()

    def read(self, rows: slice) -> np.ndarray:
        """On a CPU this may be the device's own array."""
        first, stop, _ = rows.indices(self._rows)
        if self._host_rows is not None:  # fetching it to where it lies moves nothing
            self._runtime.fetch(self._host_rows[rows], self.buffer, src_offset=4 * first * self._pitch)
            cells = self._host_rows[rows, : self._columns]
            return cells.copy() if self._is_kept else np.ascontiguousarray(cells)
        values = np.empty((stop - first, self._columns), np.float32)
        for batch in self._batches(stop - first):
            staged = self._staged(batch)
            self._runtime.fetch(staged, self.buffer, src_offset=4 * (first + batch.start) * self._pitch)
            copy_rows(values[batch], staged[:, : self._columns])
        return values

    def copy_end_rows_to(self, other: "DeviceGrid") -> None:
        for row in 0, self._rows - 1:
            self._runtime.copy_within(other.buffer, self.buffer, 4 * row * self._pitch, 4 * self._pitch)

    def _batches(self, rows: int) -> list[slice]:
        return as_slices(rows, MAX_STAGED_BYTES // (4 * self._pitch))

    def _staged(self, batch: slice) -> np.ndarray:
        rows = batch.stop - batch.start
        return (
            self._runtime.staging(self._staging_role, 4 * rows * self._pitch)
            .view(np.float32)
            .reshape(rows, self._pitch)
        )


def _is_kept(runtime: Runtime, cells: int) -> bool:
    return 4 * cells <= min(MAX_KEPT_BYTES, runtime.buffer_bytes // 8)


def _in_place(runtime: Runtime, array: np.ndarray) -> cl.Buffer:
    return cl.Buffer(runtime.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=array)
