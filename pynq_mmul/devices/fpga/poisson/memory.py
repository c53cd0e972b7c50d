"""Where a hierarchy lies in DMA buffers, in the forms that the Jacobi engine's two jobs read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....hardware.jobs.jacobi import MULTIGRID_COLUMN_STEP, padded_columns
from ...host import as_slices
from ...poisson.host_passes import BAND_CELLS
from ...poisson.levels import Field, Fill, Hierarchy, Level
from ..buffers import buffer_of
from .workspace import Workspace


class GridMemory(ABC):
    """A hierarchy's arrays. Level 0 has two, and each pass over it reads one and writes the other."""

    arrays: Sequence[np.ndarray]  # one in each of its buffers
    g: np.ndarray  # of level 0
    _finest: Sequence[np.ndarray]

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self._passes = 0  # over level 0, so far
        levels = tuple((level.shape, level.first_row) for level in hierarchy.levels)
        self._shapes = levels, hierarchy.g_shape, hierarchy.own_rows.start, hierarchy.own_rows.stop

    @abstractmethod
    def field(self, level: int, field: Field) -> np.ndarray:
        """A field's padded rows. Level 0's is always `u`."""

    @abstractmethod
    def copy_of(self, level: int, field: Field, rows: slice) -> np.ndarray:
        """Some of a field's rows, without their padding."""

    @abstractmethod
    def _load_u(self, u: Fill) -> None:
        """Writes level 0's `u`. It may overwrite `g`."""

    @abstractmethod
    def _load_the_rest(self) -> None:
        """Writes what else the jobs read, once level 0 is in place."""

    def load(self, u: Fill, g: Fill) -> None:
        """Fills level 0, and hands all the buffers to the fabric."""
        self._load_u(u)
        _fill_padded(self.g, self.hierarchy.g_shape, g)
        self._load_the_rest()
        for array in self.arrays:
            buffer_of(array).flush()

    @property
    def arrangement(self) -> Hashable:
        """All that a program's addresses and job arguments depend on, besides the buffers."""
        return self._shapes, self._passes % 2

    def finest(self, after_passes: int = 0) -> np.ndarray:
        """The array that holds level 0, now or after some more passes."""
        return self._finest[(self._passes + after_passes) % 2]

    def note_passes(self, passes: int) -> None:
        """The engine has passed over level 0 so many more times."""
        self._passes += passes


class SweepMemory(GridMemory):
    """For plain sweeps, a cell is a pair of `u` and `g`, and a pass copies the `g`.

    NumPy converts between integers of 32 and 64 bits several times as fast as it copies every other word.
    So the host treats `u` as the lower half of an integer.
    """

    def __init__(self, workspace: Workspace, hierarchy: Hierarchy) -> None:
        super().__init__(hierarchy)
        rows, columns = hierarchy.shape
        shape = rows, padded_columns(columns), 2
        self.arrays = self._finest = [workspace.array("u", shape), workspace.array("next u", shape)]
        self.g = self._finest[0][..., 1]

    def field(self, level: int, field: Field) -> np.ndarray:
        return self.finest()[..., 0]

    def copy_of(self, level: int, field: Field, rows: slice) -> np.ndarray:
        cells = self._as_integers()[rows, : self.hierarchy.shape[1]]
        return cells.astype(np.uint32).view(np.float32)

    def _load_u(self, u: Fill) -> None:
        (rows, columns), cells = self.hierarchy.shape, self._as_integers()
        for band in as_slices(rows, BAND_CELLS // columns):
            values = np.empty((band.stop - band.start, columns), np.float32)
            u(band, values)
            cells[band, :columns] = values.view(np.uint32)
        cells[:, columns:] = 0

    def _as_integers(self) -> np.ndarray:
        return self.finest().view(np.uint64)[..., 0]

    def _load_the_rest(self) -> None:
        """A pass may leave the halo rows out, so both arrays need their `g` from the start."""
        own = self.hierarchy.own_rows
        for halo in slice(own.start), slice(own.stop, None):
            self._finest[1][halo] = self._finest[0][halo]


class CoarseArrays(NamedTuple):
    """One coarse level, with padded rows."""

    u: np.ndarray
    g: np.ndarray
    weights: np.ndarray  # two bfloat16 a cell: the restriction weight, and above it the relaxation weight


class MultigridMemory(GridMemory):
    """For multigrid, one buffer has level 0's two `u`, one its `g`, and one the coarse levels."""

    def __init__(self, workspace: Workspace, hierarchy: Hierarchy, spare_cells: int) -> None:
        """`spare_cells` is the room that a correction needs between two passes."""
        super().__init__(hierarchy)
        self._workspace = workspace
        both = workspace.array("u", (2, *padded_shape(hierarchy.shape)))
        self._finest = [both[0], both[1]]
        self.g = workspace.array("g", padded_shape(hierarchy.g_shape))
        coarse_cells = sum(math.prod(_coarse_shape(level)) for level in hierarchy.levels[1:])
        self._coarse = workspace.array("coarse levels", (max(coarse_cells, 1),))
        self.spare = workspace.array("correction", (max(spare_cells, 1),))
        self.arrays = [both, self.g, self._coarse, self.spare]

    @cached_property
    def coarse(self) -> dict[int, CoarseArrays]:
        """By the level's number."""
        arrays, start = {}, 0
        for number, level in enumerate(self.hierarchy.levels[1:], 1):
            stop = start + math.prod(_coarse_shape(level))
            arrays[number] = CoarseArrays(*self._coarse[start:stop].reshape(_coarse_shape(level)))
            start = stop
        return arrays

    def field(self, level: int, field: Field) -> np.ndarray:
        return getattr(self.coarse[level], field) if level else self.finest()

    def copy_of(self, level: int, field: Field, rows: slice) -> np.ndarray:
        return self.field(level, field)[rows, : self.hierarchy.levels[level].shape[1]].copy()

    def _load_u(self, u: Fill) -> None:
        _fill_padded(self.finest(), self.hierarchy.shape, u)

    def unused_rows(self, level: int, field: Field) -> np.ndarray:
        """Rows like a field's, in the same buffer, that nothing needs once it has been written."""
        if level:
            return self.field(level, "g" if field == "u" else "u")
        return self.finest(after_passes=1)

    def _load_the_rest(self) -> None:
        self._workspace.load_once(self._coarse, tuple(self.hierarchy.levels), self._load_weights)

    def _load_weights(self) -> None:
        for number, arrays in self.coarse.items():
            _pack_weights(self.hierarchy.levels[number], arrays.weights.view(np.uint32))


def padded_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Of a level's arrays in multigrid."""
    return shape[0], padded_columns(shape[1], MULTIGRID_COLUMN_STEP)


def _coarse_shape(level: Level) -> tuple[int, int, int]:
    return len(CoarseArrays._fields), *padded_shape(level.shape)


def _fill_padded(array: np.ndarray, shape: tuple[int, int], fill: Fill) -> None:
    """The array may be wider than the field, and may have many rows where the field is given as one."""
    rows, columns = shape
    fill(slice(0, rows), array[:rows, :columns])
    array[:rows, columns:] = 0
    array[rows:] = array[0]


def _pack_weights(level: Level, out: np.ndarray) -> None:
    """A weight has 8 significant bits, so the lower half of its float32 is zero."""
    packed = level.restriction_weights.view(np.uint32) >> 16
    packed |= level.relaxation_weights.view(np.uint32)
    rows, columns = level.shape
    alike = rows - len(packed)
    out[:alike, :columns] = packed[0]
    out[alike:, :columns] = packed
