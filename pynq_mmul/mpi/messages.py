"""mpi4py's buffer specifications, as the bytes that the engine moves."""

import operator
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from mpi4py import MPI

from ..devices.network.calls import ELEMENTS

DLPACK_CPU = 1
BYTES = np.dtype(np.uint8)

_packing = threading.Lock()


class Message:
    """A buffer of a collective: `blocks` blocks of `count` items of `datatype`.

    It refuses a specification only where mpi4py does, or if the buffer is on a GPU.
    """

    def __init__(self, spec: Any, blocks: int = 1, writable: bool = False) -> None:
        buffer, count, start, datatype = _parts(spec)
        self.blocks = blocks
        self.datatype = _datatype(buffer, datatype)
        if not self.datatype.is_predefined:
            self.datatype.Pack_size(0, _loopback())  # raises unless it is committed
        self._memory = _memory(buffer, writable)  # which keeps the buffer where it is
        extent = self.datatype.extent
        offset = 0 if start is None else _offset(start, extent, len(self._memory))
        if count is None:
            self.count = _items_in_a_block(len(self._memory) - offset, extent, blocks)
        else:
            self.count = operator.index(count)
        if self.count < 0 or (self.count and buffer is None):
            raise ValueError("the count is wrong")
        self.block_bytes = self.count * self.datatype.size
        self._address = self._memory.address + offset
        self._has_gaps = not self.datatype.is_predefined or self.datatype.size != extent
        if self.block_bytes and not (self._address or self._has_gaps):
            raise ValueError("the buffer is null")

    def cut(self, blocks: int) -> None:
        """Takes its one block as so many equal ones."""
        self.blocks = blocks
        self.count //= blocks
        self.block_bytes //= blocks

    def room(self) -> np.ndarray:
        """Bytes with a block in each row, to fill and then `store`. With no gaps, the buffer's own."""
        shape = self.blocks, self.block_bytes
        if self._has_gaps or not self.block_bytes:
            return np.empty(shape, BYTES)
        # By address, since a count may run past a view, as from one row of an array into the next.
        memory: Any = MPI.buffer.fromaddress(self._address, self.blocks * self.block_bytes)
        return np.ndarray(shape, BYTES, memory)

    def load(self) -> np.ndarray:
        """As `room`, with the buffer's contents."""
        data = self.room()
        if data.size and self._has_gaps:
            _copy(self._spec(), (data, MPI.PACKED))
        return data

    def store(self, data: np.ndarray) -> None:
        if data.size and self._has_gaps:
            _copy((data, MPI.PACKED), self._spec())

    def _spec(self) -> Any:
        return MPI.buffer.fromaddress(self._address, 0), self.blocks * self.count, self.datatype


def is_in_place(spec: Any) -> bool:
    if isinstance(spec, list | tuple) and spec:
        return spec[0] is MPI.IN_PLACE
    return spec is None or spec is MPI.IN_PLACE


def are_like_arrays(source: Any, target: Any) -> bool:
    """Whether both are contiguous arrays of one type and size, and the target is writable."""
    return (
        type(source) is type(target) is np.ndarray
        and source.dtype is target.dtype
        and source.size == target.size
        and source.flags.c_contiguous
        and target.flags.carray
    )


def element_type(spec: Any) -> np.dtype | None:
    """The type of a buffer's items, if the engine can reduce them."""
    if type(spec) is np.ndarray:
        return spec.dtype if spec.dtype in ELEMENTS else None
    buffer, _, _, datatype = _parts(spec)
    if datatype is None and type(buffer) is np.ndarray:
        return element_type(buffer)
    return _ELEMENT_TYPES.get(_datatype(buffer, datatype).handle)


def _parts(spec: Any) -> tuple[Any, Any, Any, Any]:
    """The buffer, count, displacement and datatype, from any of mpi4py's forms. Those not given are None."""
    if not isinstance(spec, (list, tuple)):
        return spec, None, None, None
    if len(spec) == 4:
        return tuple(spec)
    if len(spec) != 2:
        buffer, size, datatype = spec
    elif isinstance(spec[1], (MPI.Datatype, str)):
        buffer, datatype = spec
        size = None
    else:
        buffer, size = spec
        datatype = None
    count, start = size if isinstance(size, (list, tuple)) else (size, None)
    return buffer, count, start, datatype


def _offset(start: Any, extent: int, buffer_bytes: int) -> int:
    """The bytes before item `start`."""
    offset = operator.index(start) * extent
    if start and not (start > 0 and extent > 0 and offset <= buffer_bytes):
        raise ValueError("the displacement is outside the buffer")
    return offset


def _items_in_a_block(room_bytes: int, extent: int, blocks: int) -> int:
    if not room_bytes:
        return 0
    if extent <= 0 or room_bytes % (extent * blocks):
        raise ValueError("the buffer does not hold whole blocks")
    return room_bytes // (extent * blocks)


def _datatype(buffer: Any, datatype: Any) -> MPI.Datatype:
    if datatype is None:
        try:
            code = memoryview(buffer).format
        except TypeError:
            code = np.from_dlpack(_on_host(buffer)).data.format
        datatype = code.lstrip("@<")
    if not isinstance(datatype, MPI.Datatype):
        return MPI.Datatype.fromcode(datatype)
    if not datatype:
        raise ValueError("the datatype is null")
    return datatype


def _memory(buffer: Any, writable: bool) -> MPI.buffer:
    if buffer is None or buffer is MPI.BOTTOM:
        return MPI.buffer()
    if isinstance(buffer, np.ndarray):
        return MPI.buffer.frombuffer(buffer.T if buffer.flags.f_contiguous else buffer, not writable)
    return MPI.buffer.frombuffer(_on_host(buffer), not writable)


def _on_host(buffer: Any) -> Any:
    if hasattr(buffer, "__dlpack_device__"):
        device_type, _ = buffer.__dlpack_device__()
        is_on_gpu = device_type != DLPACK_CPU
    else:
        is_on_gpu = hasattr(buffer, "__cuda_array_interface__")
    if is_on_gpu:
        raise BufferError("the buffer is on a GPU")
    return buffer


def _copy(source: Any, target: Any) -> None:
    """A message to oneself packs any type, even in a buffer that ends before the type's extent does."""
    with _packing:
        _loopback().Sendrecv(source, 0, recvbuf=target)


@cache
def _loopback() -> MPI.Comm:
    """Holds this process alone. Unlike a duplicate, it copies none of the program's attributes."""
    comm = MPI.COMM_SELF.Split()
    comm.Set_errhandler(MPI.ERRORS_RETURN)
    return comm


def _element_types() -> dict[int, np.dtype]:
    found = {}
    for datatype in vars(MPI).values():
        if isinstance(datatype, MPI.Datatype) and datatype:
            with suppress(TypeError):  # NumPy has no such type
                found[datatype.handle] = np.dtype(datatype.typestr)
    return {handle: dtype for handle, dtype in found.items() if dtype in ELEMENTS}


_ELEMENT_TYPES = _element_types()
