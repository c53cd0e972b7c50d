"""Contiguous memory behind a write-back cache that the fabric does not see."""

import weakref
from typing import Any, Protocol

import numpy as np

from ..devices.fpga.pynq_api import pynq

PAGE_BYTES = 4096
LINE_BYTES = 64  # of a Cortex-A53's caches
FIRST_ADDRESS = 0x8_0000_0000  # the Kria's upper DDR, so that a dropped high word shows


class Bus(Protocol):
    """How the fabric is told where the buffers are."""

    def map(self, address: int, memory: np.ndarray) -> None: ...
    def unmap(self, address: int) -> None: ...


class WriteBackCache:
    """The processor's copy of one buffer, in a cache that does the worst that a real one may.

    A dirty line stays in the cache until the buffer is flushed, so the fabric reads old data without that.
    Or else it is evicted just before the buffer is invalidated, over what the fabric has written.
    """

    def __init__(self, cached: np.ndarray) -> None:
        """`cached` is the bytes that the processor sees. It starts dirty, as after zeroing."""
        self._cached = cached
        self.ddr = np.zeros(cached.size, np.uint8)
        self._as_synced: np.ndarray | None = None
        self._is_syncing = False  # still true if Ctrl-C cut a sync short, when no line's state is known

    def flush(self) -> None:
        """Writes every line, since a store that changes no byte leaves no sign here."""
        self._sync(self._cached, self.ddr)

    def invalidate(self) -> None:
        if not self._is_syncing:
            self._evict_dirty_lines()
        self._sync(self.ddr, self._cached)

    def _evict_dirty_lines(self) -> None:
        if self._as_synced is None:
            self.ddr[:] = self._cached
            return
        changed = self._cached != self._as_synced
        if changed.any():
            dirty_lines = np.logical_or.reduceat(changed, np.arange(0, changed.size, LINE_BYTES))
            np.copyto(self.ddr, self._cached, where=dirty_lines.repeat(LINE_BYTES)[: changed.size])

    def _sync(self, source: np.ndarray, target: np.ndarray) -> None:
        self._is_syncing = True
        if self._as_synced is None:
            self._as_synced = np.empty_like(source)
        target[:] = self._as_synced[:] = source
        self._is_syncing = False


class ContiguousMemory:
    """The simulated board's allocator. As in pynq 3.1, a flush or invalidate syncs a whole buffer."""

    def __init__(self, bus: Bus, capacity: int) -> None:
        self.capacity = capacity
        self._bus = bus
        self._next_address = FIRST_ADDRESS
        self._ddr: dict[int, np.ndarray] = {}  # by address
        self._caches: dict[int, WriteBackCache] = {}  # of the buffers that are cacheable

    @property
    def buffers(self) -> int:
        return len(self._ddr)

    @property
    def used(self) -> int:
        return sum(memory.nbytes for memory in self._ddr.copy().values())

    def allocate(self, device: Any, shape: Any, dtype: Any, cacheable: bool) -> Any:
        size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
        if not 0 < size <= self.capacity - self.used:
            raise RuntimeError(f"Allocate failed: {2**32 - 1}")  # all that pynq says
        address = self._next_address
        self._next_address += (size // PAGE_BYTES + 2) * PAGE_BYTES  # never reused, with a gap after it
        pages = _zeroed_pages(size)
        # Built on a memoryview, so that it is the base of every later view, and goes with the last of them.
        users_array = np.frombuffer(pages.data, np.uint8)
        weakref.finalize(users_array, self._free, address).atexit = False
        if cacheable:
            self._caches[address] = WriteBackCache(pages)
        self._ddr[address] = self._caches[address].ddr if cacheable else pages
        self._bus.map(address, self._ddr[address])
        return pynq.buffer.PynqBuffer(
            shape, dtype, users_array, device=device, device_address=address, bo=address
        )

    def flush(self, address: int) -> None:
        if cache := self._caches.get(address):
            cache.flush()

    def invalidate(self, address: int) -> None:
        if cache := self._caches.get(address):
            cache.invalidate()

    def _free(self, address: int) -> None:
        self._bus.unmap(address)
        self._ddr.pop(address, None)
        self._caches.pop(address, None)


def _zeroed_pages(size: int) -> np.ndarray:
    """Bytes that start on a page."""
    spare = np.zeros(size + PAGE_BYTES, np.uint8)
    start = -spare.ctypes.data % PAGE_BYTES
    return spare[start : start + size]
