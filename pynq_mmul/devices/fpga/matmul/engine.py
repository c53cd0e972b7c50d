"""The matmul engine as its executables share it: the hardware, its ring of weights, and their copies."""

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ....hardware.config import Engines
from ....hardware.jobs.matmul import TILE
from ...weights import Weights
from ..buffers import Buffers, OutOfContiguousMemory, buffer_of
from ..program import Program
from ..runner import Runner
from .jobs import matrix_tiles, round_up
from .locations import PackedMatrix, lies_by_columns, loads_transposed
from .planner.emit import add_load
from .planner.parts import Part
from .planner.tape import tape_shape, write_tape
from .weight_store import Residence, WeightStore

MAX_WEIGHT_COPY_BYTES = 256 << 20  # of contiguous memory, for weights that then load with no copy by the host


@dataclass
class Tape:
    """A graph's constant tiles in DMA memory, and their claim to a place on the chip."""

    words: np.ndarray
    residence: Residence


class MatmulEngine:
    """The state that lasts from one executable's run to another's."""

    def __init__(self, sizes: Engines, runner: Runner, buffers: Buffers) -> None:
        self.sizes, self.runner, self.buffers = sizes, runner, buffers
        self.store = WeightStore(sizes.matmul_b_tiles)
        self._packed: weakref.WeakSet[Weights] = weakref.WeakSet()
        self._tapes: weakref.WeakValueDictionary[Hashable, Tape] = weakref.WeakValueDictionary()

    def tape(self, key: Hashable, parts: Sequence[Part]) -> Tape:
        """The tape of these parts. Callers with an equal `key` share one, for as long as any holds it."""
        tape = self._tapes.get(key)
        if tape is None:
            words = self.buffers.allocate(tape_shape(self.sizes, parts))
            if words.size:
                write_tape(self.sizes, parts, words)
                buffer_of(words).flush()
            tape = self._tapes[key] = Tape(words, Residence(words.size // TILE**2))
        return tape

    def pack(self, weights: Weights) -> PackedMatrix | None:
        """Copies weights to DMA memory, and on to the chip if they fit. With None, each use stages them."""
        b = weights.matrix
        if b.nbytes + sum(other.matrix.nbytes for other in self._packed) > MAX_WEIGHT_COPY_BYTES:
            return None
        transposed = loads_transposed(self.sizes, b.shape[0], b.shape[1], lies_by_columns(b))
        stored = b.T if transposed else b
        try:
            copy = self.buffers.allocate((len(stored), round_up(stored.shape[1], TILE)), b.dtype)
        except OutOfContiguousMemory:
            return None
        copy[:, : stored.shape[1]] = stored
        buffer_of(copy).flush()
        packed = PackedMatrix(matrix_tiles(*b.shape), copy, transposed)
        if packed.residence.tiles <= self.store.tiles:
            self._load(packed)
        self._packed.add(weights)
        return packed

    def drop_copies(self) -> bool:
        """Frees the contiguous memory that weights take, and returns whether there was any."""
        packed = list(self._packed)
        if packed:
            self.buffers.clear()  # and so every schedule, since some read the copies
        for weights in packed:
            weights.packed = None
        self._packed.clear()
        return bool(packed)

    def _load(self, packed: PackedMatrix) -> None:
        store, runner = self.store, self.runner
        store.begin(runner.resets)
        store.note_use(packed.residence)
        first_tile, _ = store.place(packed.residence)
        runner.run(add_load(self.sizes, Program(), packed.copy[None], first_tile))
        store.end(runner.resets)
