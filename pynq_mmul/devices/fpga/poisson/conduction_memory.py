"""Where a conduction problem lies in DMA buffers: the whole grid, or one board's slab of it.

Each array is rows of words, in a form that hardware/jobs/conduction.py gives. A job's output never overwrites
its input, whose halos the next strip still needs. So the state and the finest level's work have two arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ....errors import DeviceError
from ....hardware.jobs.conduction import CONDUCTION, CONDUCTION_COLUMN_STEP
from ....hardware.jobs.jacobi import padded_columns
from ...poisson.conductor import HELD, Scaled, Smoother, Stencil
from ...poisson.spans import Span, as_slice
from ..buffers import Buffers, buffer_of

MAX_CELLS = 1 << 26  # which keeps each buffer under 4 GiB
BEAT_WORDS = 4


@dataclass(frozen=True, eq=False)
class LevelArrays:
    """The held rows of one level of the V-cycle, padded with zeros to an even number."""

    rows: Span
    columns: int  # with the padding
    smoother: np.ndarray
    works: np.ndarray  # zeros beyond `columns` make up the next level's padding
    z: np.ndarray


class ConductionMemory:
    """Holds the rows of each level that `spans` names, out of the whole grid's stencil and smoothers."""

    def __init__(
        self, buffers: Buffers, stencil: Stencil, smoothers: Sequence[Smoother], spans: Sequence[Span]
    ) -> None:
        self._rows, self._columns = spans[0], stencil.loss.shape[1]
        rows, columns = _padded_shape(self._rows, self._columns)
        if rows * columns > MAX_CELLS or rows > CONDUCTION.limit("rows"):
            raise DeviceError(
                f"the IP solves conduction on at most {MAX_CELLS:,} cells, "
                f"with rows padded to {CONDUCTION_COLUMN_STEP}"
            )
        # pynq syncs a whole buffer for any part of it, so what the host touches in a solve has its own.
        self.u, self.f = (buffers.allocate((rows, columns), np.float32) for _ in range(2))
        self._uniform_f: float | None = 0.0  # the one value that `f` holds, if it does
        self.states = buffers.allocate((2, rows, BEAT_WORDS * columns), np.float32)
        self.stencil = buffers.allocate((rows, BEAT_WORDS * columns), np.float32)
        self.stencil[:, 2::BEAT_WORDS] = HELD
        for word, values in enumerate((stencil.east, stencil.south, stencil.loss)):
            self._unpadded(self.stencil[:, word::BEAT_WORDS])[...] = values[as_slice(self._rows.held)]
        self._make_levels(buffers, smoothers, spans)
        for array in self.u, self.f, self.states, self.stencil, self.levels[0].z:
            buffer_of(array).flush()

    def load(self, u: Scaled, f: Scaled) -> None:
        """Takes the held rows."""
        u.round_into(self._unpadded(self.u))
        buffer_of(self.u).flush()
        uniform_f = None if f.values.ndim else float(f.values) * f.scale
        if uniform_f is None or uniform_f != self._uniform_f:
            self._uniform_f = None
            f.round_into(self._unpadded(self.f))
            buffer_of(self.f).flush()
            self._uniform_f = uniform_f

    def read_own_rows(self) -> np.ndarray:
        """Of `u`, where they lie in its buffer."""
        buffer_of(self.u).invalidate()
        return self._unpadded(self.u)[self._rows.own]

    def _unpadded(self, array: np.ndarray) -> np.ndarray:
        return array[: len(self._rows.held), : self._columns]

    def _make_levels(self, buffers: Buffers, smoothers: Sequence[Smoother], spans: Sequence[Span]) -> None:
        """They share one buffer, since a program reaches only a few."""
        shapes: list[tuple[int, ...]] = []
        for number, (smoother, span) in enumerate(zip(smoothers, spans, strict=True)):
            rows, columns = _padded_shape(span, smoother.east.shape[1])
            work_words = 2 * padded_columns(columns, 2 * CONDUCTION_COLUMN_STEP)
            shapes += [(rows, 2 * columns), (1 if number else 2, rows, work_words), (rows, columns)]
        finest_work_words = shapes[1][-1]
        shapes.append((max(self._rows.halos), finest_work_words))

        arrays = iter(_in_one_buffer(buffers, shapes))
        self.levels: list[LevelArrays] = []
        for smoother, span in zip(smoothers, spans, strict=True):
            packed, works, z = next(arrays), next(arrays), next(arrays)
            _pack(smoother, span.held, packed.reshape(len(packed), -1, BEAT_WORDS))
            self.levels.append(LevelArrays(span, z.shape[1], packed, works, z))
        self.unused = next(arrays)  # room for a halo that no job reads


def _padded_shape(rows: Span, columns: int) -> tuple[int, int]:
    return padded_columns(len(rows.held), 2), padded_columns(columns, CONDUCTION_COLUMN_STEP)


def _in_one_buffer(buffers: Buffers, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(buffers.allocate(int(ends[-1]), np.float32), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _pack(smoother: Smoother, held: range, packed: np.ndarray) -> None:
    """`held` starts on an even row, so the cells keep their colours."""
    halves, reciprocal = packed.view(np.uint16), smoother.reciprocal[as_slice(held)]
    east, south = (faces.view(np.uint16)[as_slice(held), 1::2] for faces in (smoother.east, smoother.south))
    for row, column in product((0, 1), repeat=2):
        cells, colour = np.s_[row::2, column::2], (row + column) % 2
        rows, pairs = east[cells].shape
        halves[row::2][:rows, :pairs, column] = east[cells]
        halves[row::2][:rows, :pairs, 2 + colour] = south[cells]
        packed[row::2][:rows, :pairs, 2 + colour] = reciprocal[cells]
