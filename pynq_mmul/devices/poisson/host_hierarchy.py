"""A hierarchy in the host's own memory."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ..host import largest_size
from .host_passes import for_each_band
from .levels import Field, Fill, GridStep, Hierarchy, Maxima, OpenHierarchy, Restrict, Sweep, coarser, filled

SMALLEST_NORMAL = np.float32(2.0**-126)


class HostHierarchy(OpenHierarchy):
    """Keeps each level's `u` and `g` in NumPy arrays, and leaves the arithmetic to its subclasses."""

    def __init__(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> None:
        self.hierarchy, self.levels = hierarchy, hierarchy.levels
        coarse_shapes = [level.shape for level in self.levels[1:]]
        self.u = [filled(hierarchy.shape, u), *(np.zeros(shape, np.float32) for shape in coarse_shapes)]
        self.g = [filled(hierarchy.g_shape, g), *(np.zeros(shape, np.float32) for shape in coarse_shapes)]

    @abstractmethod
    def sweep(self, u: np.ndarray, spare: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Sweeps back and forth between two equal grids. Returns them as the last one and the one before."""

    @abstractmethod
    def restrict(self, level: int, coarse: np.ndarray) -> None:
        """Sets the inner cells of `coarse`, which is the part of the next `g` that lies under this level."""

    @abstractmethod
    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> Maxima:
        """`coarse` is the part of the next `u` that lies under this level, if there is a next."""

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        maxima = Maxima()
        with np.errstate(all="ignore"):
            for step in steps:
                if isinstance(step, Sweep):
                    self.u[0], before = self.sweep(self.u[0], self.u[0].copy(), step.count)
                    maxima = Maxima(self._change_since(before))
                elif isinstance(step, Restrict):
                    self.restrict(step.level, self._under(step.level, self.g))
                else:
                    coarse = self._under(step.level, self.u) if step.level + 1 < len(self.levels) else None
                    maxima = self.correct(step.level, step.sweeps, coarse)
        return maxima

    def apply(self, level: int, correction: np.ndarray) -> Maxima:
        """Ends a `Correct` step."""
        if level:
            self.u[level] = correction
            return Maxima()
        self.u[0] += correction
        own = self.hierarchy.own_rows
        return Maxima(largest_size(correction[own]), largest_size(self.u[0][own]))

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        return (self.u if field == "u" else self.g)[level][rows]

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        self.read(level, field, rows)[...] = values

    def _change_since(self, before: np.ndarray) -> float:
        new, old = self.u[0][self.hierarchy.own_rows], before[self.hierarchy.own_rows]
        change = np.max(for_each_band(new.shape, lambda rows: largest_size(new[rows] - old[rows])))
        return 0.0 if change < SMALLEST_NORMAL else float(change)

    def _under(self, level: int, field: list[np.ndarray]) -> np.ndarray:
        first = self.levels[level + 1].first_row
        return field[level + 1][first : first + coarser(len(self.u[level]))]
