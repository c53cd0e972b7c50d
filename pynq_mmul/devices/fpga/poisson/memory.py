"""Where a hierarchy lies in DMA buffers, in the forms that the Jacobi engine's two jobs read."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....hardware.jobs.jacobi import MULTIGRID_COLUMN_STEP, padded_columns
from ...poisson.levels import Field, Fill, Hierarchy, Level, Method
from ..buffers import buffer_of
from .workspace import Workspace


class CoarseArrays(NamedTuple):
    """One coarse level, with padded rows."""

    u: np.ndarray
    g: np.ndarray
    weights: np.ndarray  # two bfloat16 a cell: the restriction weight, and above it the relaxation weight


class LevelMemory:
    """Level 0 has two arrays, and each pass over it reads one and writes the other.

    For plain sweeps, a cell of those is a pair of `u` and `g`. For multigrid it is `u` alone, and `g` and
    the coarse levels have buffers of their own.
    """

    def __init__(self, workspace: Workspace, hierarchy: Hierarchy, spare_cells: int = 0) -> None:
        """`spare_cells` is the room that a correction needs between two passes."""
        self.hierarchy, self._workspace = hierarchy, workspace
        self._passes = 0  # over level 0, so far
        self._finest: Sequence[np.ndarray]
        rows, columns = hierarchy.shape
        if hierarchy.method is Method.SWEEPS:
            shape = rows, padded_columns(columns), 2
            self._finest = [workspace.array("u", shape), workspace.array("next u", shape)]
            self.g = self._finest[0][..., 1]
            self.arrays = list(self._finest)
        else:
            both = workspace.array("u", (2, *padded_shape(hierarchy.shape)))
            self._finest = [both[0], both[1]]
            self.g = workspace.array("g", padded_shape(hierarchy.g_shape))
            coarse_cells = sum(math.prod(padded_shape(level.shape)) for level in hierarchy.levels[1:])
            self._coarse = workspace.array(
                "coarse levels", (max(len(CoarseArrays._fields) * coarse_cells, 1),)
            )
            self.spare = workspace.array("correction", (max(spare_cells, 1),))
            self.arrays = [both, self.g, self._coarse, self.spare]

    def load(self, u: Fill, g: Fill) -> None:
        """Writes level 0 and the coarse levels' weights, and hands all the buffers to the fabric."""
        hierarchy = self.hierarchy
        columns = hierarchy.shape[1]
        for array, fill, (rows, _) in (
            (self.field(0, "u"), u, hierarchy.shape),
            (self.g, g, hierarchy.g_shape),
        ):
            fill(slice(0, rows), array[:rows, :columns])
            array[:, columns:] = 0
            array[rows:] = array[0]
        if hierarchy.method is Method.SWEEPS:
            for halo in slice(hierarchy.own_rows.start), slice(hierarchy.own_rows.stop, None):
                self._finest[1][halo] = self._finest[0][
                    halo
                ]  # a pass may leave these rows, and their `g`, out
        else:
            self._workspace.load_once(self._coarse, tuple(hierarchy.levels), self._load_weights)
        for array in self.arrays:
            buffer_of(array).flush()

    @property
    def arrangement(self) -> Hashable:
        """All that a program's addresses and job arguments depend on, besides the buffers."""
        return self._shapes, self._passes % 2

    def finest(self, after_passes: int = 0) -> np.ndarray:
        """The array that holds level 0, now or after some more passes."""
        return self._finest[(self._passes + after_passes) % 2]

    def count_passes(self, passes: int) -> None:
        """Notes that the engine has passed over level 0 so many more times."""
        self._passes += passes

    @cached_property
    def coarse(self) -> dict[int, CoarseArrays]:
        """By the level's number."""
        arrays, start = {}, 0
        for number, level in enumerate(self.hierarchy.levels[1:], 1):
            shape = len(CoarseArrays._fields), *padded_shape(level.shape)
            stop = start + math.prod(shape)
            arrays[number] = CoarseArrays(*self._coarse[start:stop].reshape(shape))
            start = stop
        return arrays

    def field(self, level: int, field: Field) -> np.ndarray:
        """A field's padded rows. Level 0's is always `u`."""
        if level:
            return getattr(self.coarse[level], field)
        return self.finest()[..., 0] if self.hierarchy.method is Method.SWEEPS else self.finest()

    def unused_rows(self, level: int, field: Field) -> np.ndarray:
        """Rows like a multigrid field's, in the same buffer, that nothing needs once it has been written."""
        if level:
            return self.field(level, "g" if field == "u" else "u")
        return self.finest(after_passes=1)

    @cached_property
    def _shapes(self) -> Hashable:
        hierarchy = self.hierarchy
        levels = tuple((level.shape, level.first_row) for level in hierarchy.levels)
        return levels, hierarchy.g_shape, hierarchy.own_rows.start, hierarchy.own_rows.stop

    def _load_weights(self) -> None:
        for number, arrays in self.coarse.items():
            _pack_weights(self.hierarchy.levels[number], arrays.weights.view(np.uint32))


def padded_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Of a level's arrays in multigrid."""
    return shape[0], padded_columns(shape[1], MULTIGRID_COLUMN_STEP)


def _pack_weights(level: Level, out: np.ndarray) -> None:
    """A weight has 8 significant bits, so the lower half of its float32 is zero."""
    packed = level.restriction_weights.view(np.uint32) >> 16
    packed |= level.relaxation_weights.view(np.uint32)
    rows, columns = level.shape
    alike = rows - len(packed)
    out[:alike, :columns] = packed[0]
    out[alike:, :columns] = packed
