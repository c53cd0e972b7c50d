"""Where the arrays of a call lie: in ordinary memory, or where the fabric can use them in place."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....graph.graph import Graph
from ....graph.tensor import Tensor
from ....hardware.config import Engines
from ....hardware.jobs.matmul import TILE
from ....hardware.registers import BEAT_BYTES
from ...weights import Weights
from ..buffers import Buffers, DmaBuffer, buffer_of
from .jobs import ceil_div
from .weight_store import Residence

B_ARGUMENT = 1  # the position of a product's B. A call's arguments are its inputs, and then its outputs
REPACK_GAIN, REPACK_CYCLES = 1.2, 64  # a transposing copy on the host must save this much


class Location(NamedTuple):
    """Where a tensor lies in a DMA buffer. It does not keep the buffer alive."""

    buffer: "weakref.ref[DmaBuffer]"
    offset: int
    pixel_bytes: int  # from one pixel, or row of a matrix, to the next

    @classmethod
    def of(cls, array: np.ndarray) -> "Location":
        """That of a contiguous array in DMA memory."""
        buffer = buffer_of(array)
        return cls(weakref.ref(buffer), buffer.offset_of(array), array.shape[-1] * array.itemsize)

    def array(self, tensor: Tensor) -> np.ndarray:
        """A tensor whose base lies here."""
        return tensor.within(np.asarray(self.buffer()), self.offset, self.pixel_bytes)

    def of_block(self, whole: Tensor, index: tuple[slice, ...], pitch: int) -> "Location | None":
        """That of `whole[index]`, or None if transfers cannot move it as pixels of `pitch` channels."""
        block, itemsize = whole[index], whole.dtype.itemsize
        first_byte, run = block.first_channel * itemsize, pitch * itemsize
        offset = self.offset + block.first_pixel * self.pixel_bytes + first_byte
        has_whole_beats = run == self.pixel_bytes or not (run % BEAT_BYTES or self.pixel_bytes % BEAT_BYTES)
        if offset % BEAT_BYTES or first_byte + run > self.pixel_bytes or not has_whole_beats:
            return None
        return Location(self.buffer, offset, self.pixel_bytes)


class Storage(NamedTuple):
    """All that a schedule depends on of one array, beyond its shape and type."""

    location: Location | None = None  # None in ordinary memory
    transposed: bool = False  # a product's B goes to the chip column by column
    residence: "weakref.ref[Residence] | None" = None  # of a B from `dev.weights`


ORDINARY = Storage()
ORDINARY_TRANSPOSED = Storage(transposed=True)


class PackedMatrix:
    """What the FPGA holds for `dev.weights`: a copy in DMA memory, and a claim to a place on the chip."""

    def __init__(self, tiles: int, copy: np.ndarray, transposed: bool) -> None:
        self.copy, self.residence = copy, Residence(tiles)
        self.storage = Storage(Location.of(copy), transposed, weakref.ref(self.residence))


class Locator:
    """Finds the storage of a graph's inputs and outputs, call after call."""

    def __init__(self, engines: Engines, buffers: Buffers, graph: Graph) -> None:
        self._buffers, self._first_output = buffers, len(graph.inputs)
        self._b_transposed: dict[bool, bool] = {}  # for one product, by whether its B lies by columns
        if graph.is_one_product:
            k, n = graph.inputs[B_ARGUMENT].shape[-2:]
            self._b_transposed = {lies: loads_transposed(engines, k, n, lies) for lies in (False, True)}

    def locate(self, arguments: Sequence[Any]) -> tuple[Storage, ...]:
        storage = []
        for at, argument in enumerate(arguments):
            if at == B_ARGUMENT and self._b_transposed:
                storage.append(self._locate_b(argument))
            else:
                storage.append(self._locate(argument, ORDINARY, is_written=at >= self._first_output))
        return tuple(storage)

    def _locate_b(self, b: np.ndarray | Weights) -> Storage:
        if isinstance(b, Weights):
            if b.packed:
                return b.packed.storage
            b = b.matrix
        if self._b_transposed[lies_by_columns(b)]:
            return self._locate(b.swapaxes(-1, -2), ORDINARY_TRANSPOSED)
        return self._locate(b, ORDINARY)

    def _locate(self, array: np.ndarray, if_staged: Storage, is_written: bool = False) -> Storage:
        if array.base is not None and self._buffers.in_place(array, is_written):
            return Storage(Location.of(array), if_staged.transposed)
        return if_staged


def lies_by_columns(b: np.ndarray) -> bool:
    strides = b.strides
    return abs(strides[-2]) < abs(strides[-1])


def loads_transposed(engines: Engines, k: int, n: int, lies_by_columns: bool) -> bool:
    """B loads a word of one row a cycle, so a narrow B loads faster by columns. Others go as they lie."""
    by_rows, by_columns = k * ceil_div(n, engines.stream_bytes), n * ceil_div(k, engines.stream_bytes)
    if n == 1 or k == 1:  # both orders are the same bytes
        return by_columns < by_rows
    if lies_by_columns:
        return k > 2 * TILE or by_columns <= REPACK_GAIN * by_rows + REPACK_CYCLES
    return n <= TILE and by_rows > REPACK_GAIN * by_columns + REPACK_CYCLES
