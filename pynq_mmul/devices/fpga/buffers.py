"""Memory that the fabric can reach: a bounded pool for staging, and the arrays that users allocate.

All of it is handed out as plain arrays. A PynqBuffer would give a false physical address to its copies.
"""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...errors import DeviceError
from ...hardware.registers import BEAT_BYTES

MIN_STAGING_BYTES = 4096
# Copying a small part of an array is quicker than syncing all of it, unless it is small itself.
MAX_SYNCED_PER_BYTE = 16
QUICKLY_SYNCED_BYTES = 1 << 16


class OutOfContiguousMemory(DeviceError):
    pass


class DmaBuffer:
    """The base of plain arrays over a PynqBuffer. It keeps the buffer alive as long as any of them.

    `flush()` lets the fabric see what the host has written, and `invalidate()` the reverse. A buffer that
    the fabric will write needs a flush too, or the cache could later write old values over the result.
    Both sync the whole buffer, as pynq does for any part of one.
    """

    def __init__(self, buffer: Any, used_bytes: int) -> None:
        from .pynq_api import cache_syncs  # here, since MPI ranks on host devices import this module

        self.buffer = buffer
        self.device = buffer.device
        self.used_bytes = used_bytes
        self.nbytes = buffer.nbytes  # rounded up to whole beats
        self.device_address = int(buffer.device_address)
        self.flush, self.invalidate = cache_syncs(buffer)
        self.__array_interface__ = buffer.__array_interface__
        self._address = _address_of(buffer)

    def offset_of(self, view: np.ndarray) -> int:
        return _address_of(view) - self._address


def buffer_of(array: np.ndarray) -> DmaBuffer:
    """The buffer behind an array from `Buffers`, or behind any view of one."""
    owner = _owner_of(array)
    if not isinstance(owner, DmaBuffer):
        raise ValueError("the fabric cannot reach an array in ordinary memory")
    return owner


def staging_bytes(size: int) -> int:
    """The length of the pooled buffer that holds `size` bytes: a power of two."""
    return max(MIN_STAGING_BYTES, 1 << (size - 1).bit_length())


class Buffers:
    """One board's allocator. Only the garbage collector frees a buffer, so no view outlives its memory."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._pool: dict[tuple[str, int], np.ndarray] = {}  # by role and length
        # Whatever holds on to staging buffers between calls. `clear` calls its `return_buffers`.
        self.borrowers: weakref.WeakSet[Any] = weakref.WeakSet()

    def allocate(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> np.ndarray:
        """A zeroed array in a buffer of its own, not yet flushed. The pool gives way if memory is short."""
        elements = shape if isinstance(shape, int) else math.prod(shape)
        size = elements * np.dtype(dtype).itemsize
        if size == 0:
            return np.zeros(shape, dtype)
        memory = np.asarray(self._new_buffer(size))
        memory[:] = 0
        return memory[:size].view(dtype).reshape(shape)

    def staging(self, role: str, size: int) -> np.ndarray:
        """`size` bytes that hold whatever the role's last user left there.

        Each role has one buffer of each power of two, because pynq syncs a whole buffer for any part
        of it. Nothing is checked out or handed back, so nothing can leak.
        """
        length = staging_bytes(size)
        memory = self._pool.get((role, length))
        if memory is None:
            memory = self.allocate(length)
            buffer_of(memory).flush()  # or its zeros could later be written over a result
            self._pool[role, length] = memory
        return memory[:size]

    def clear(self) -> None:
        """Empties the pool."""
        for borrower in list(self.borrowers):
            borrower.return_buffers()
        self._pool.clear()

    def in_place(self, array: np.ndarray, written: bool = False) -> DmaBuffer | None:
        """The buffer that holds `array`, or None if the array is better copied.

        The fabric writes only whole buffers: invalidating one would undo other threads' writes to the rest.
        """
        buffer = _owner_of(array)
        if not isinstance(buffer, DmaBuffer) or buffer.device is not self._device:
            return None
        if not array.flags.c_contiguous:
            return None
        if array.nbytes == buffer.used_bytes:
            return buffer
        if written or buffer.used_bytes > max(MAX_SYNCED_PER_BYTE * array.nbytes, QUICKLY_SYNCED_BYTES):
            return None
        return None if buffer.offset_of(array) % BEAT_BYTES else buffer

    def _new_buffer(self, size: int) -> DmaBuffer:
        whole_beats = -(-size // BEAT_BYTES) * BEAT_BYTES
        try:
            buffer = self._device.allocate((whole_beats,), np.uint8, cacheable=True)
        except RuntimeError as error:
            if not self._pool:
                raise OutOfContiguousMemory(
                    f"out of contiguous memory for a DMA buffer of {size:,} bytes; delete arrays from "
                    "allocate() or pynq.allocate(), or raise cma= on the kernel's command line"
                ) from error
            self.clear()
            return self._new_buffer(size)
        return DmaBuffer(buffer, size)


def _address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _owner_of(array: np.ndarray) -> Any:
    """The end of an array's chain of bases."""
    owner: Any = array
    while hasattr(owner, "base"):  # as_strided leaves an object of its own in the chain
        owner = owner.base
    return owner
