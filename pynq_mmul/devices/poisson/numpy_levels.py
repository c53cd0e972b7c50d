"""Multigrid's steps in NumPy. Every other device gives the same bits as these."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ...hardware.jobs.jacobi import MIN_WEIGHED_LOG2
from ...support.progress import advance
from ..host import as_slices, largest_size
from .conductor import Conductor, Smoother, Stencil
from .levels import (
    Field,
    Grid,
    Level,
    Levels,
    PoissonEngine,
    Restrict,
    Step,
    all_rows,
    coarser,
    has_fixed_cells,
)
from .numpy_conductor import NumpyConductor

CELLS_AT_ONCE = 1 << 15  # a band of the grid whose temporaries stay in the cache

SMALLEST_NORMAL = np.float32(2.0**-126)
SMALLEST_KEPT_SUM = np.float32(2.0**-124)
MIN_WEIGHED = np.float32(2.0**MIN_WEIGHED_LOG2)
INSIDE = np.s_[1:-1, 1:-1]
RED, BLACK = 1, 0  # (row + column) % 2. The cells that lie over the next level's are black


class HostLevels(Levels):
    """A hierarchy in NumPy arrays. Subclasses do the arithmetic."""

    def __init__(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> None:
        self.levels, self.counted = levels, counted
        self.u = [u, *(np.zeros(level.shape, np.float32) for level in levels[1:])]
        self.g = [g, *(np.zeros(level.shape, np.float32) for level in levels[1:])]

    @abstractmethod
    def restrict(self, level: int, coarse: np.ndarray) -> None:
        """Sets the inner cells of `coarse`, which is the part of the next `g` that lies under this level."""

    @abstractmethod
    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> tuple[float, float]:
        """`coarse` is the part of the next `u` that lies under this level. Returns what `run` does."""

    def run(self, steps: Sequence[Step]) -> tuple[float, float]:
        results = 0.0, 0.0
        with np.errstate(all="ignore"):
            for step in steps:
                if isinstance(step, Restrict):
                    self.restrict(step.level, self._under(step.level, self.g))
                else:
                    coarse = self._under(step.level, self.u) if step.level + 1 < len(self.levels) else None
                    results = self.correct(step.level, step.sweeps, coarse)
        return results

    def apply(self, level: int, e: np.ndarray) -> tuple[float, float]:
        if level:
            self.u[level] = e
            return 0.0, 0.0
        self.u[0] += e
        return largest_size(e[self.counted]), largest_size(self.u[0][self.counted])

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        return (self.u if field == "u" else self.g)[level][rows]

    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        self.read(level, field, rows)[...] = values

    def _under(self, level: int, field: list[np.ndarray]) -> np.ndarray:
        first = self.levels[level + 1].first_row
        return field[level + 1][first : first + coarser(len(self.u[level]))]


class NumpyLevels(HostLevels):
    def restrict(self, level: int, coarse: np.ndarray) -> None:
        r = self._residual(level)
        coarse[INSIDE] = full_weighting(weigh(r, all_rows(self.levels[level].shares, len(r))))

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> tuple[float, float]:
        e = np.zeros_like(self.u[level])
        fixed = np.ones(e.shape, bool)
        fixed[INSIDE] = np.isnan(np.broadcast_to(self.g[level], e.shape)[INSIDE])
        if coarse is not None:
            _interpolate(coarse, e)
            e[fixed] = 0
        weights = np.where(fixed, np.float32(0), all_rows(self.levels[level].weights, len(e)))
        smooth(e, self._residual(level), weights, 2 * sweeps)
        return self.apply(level, e)

    def _residual(self, level: int) -> np.ndarray:
        u, g = self.u[level], np.broadcast_to(self.g[level], self.u[level].shape)[INSIDE]
        r = np.zeros_like(u)
        r[INSIDE] = g if level else laplacian(u) + g
        r[INSIDE][np.isnan(g)] = 0
        return r


class SlicedGrid(Grid):
    def __init__(self, u: np.ndarray, g: np.ndarray | None) -> None:
        self._u, self._next, self._g = u, u.copy(), g
        self._fixed = np.isnan(g) if has_fixed_cells(g) else None
        self._bands = as_slices(len(u) - 2, CELLS_AT_ONCE // u.shape[1])

    def sweep(self, count: int) -> float:
        with np.errstate(all="ignore"):
            for _ in range(count):
                for band in self._bands:
                    self._update(band.start + 1, band.stop + 1)
                self._u, self._next = self._next, self._u
                advance(self._u.size)
            changes = [np.abs(self._u[1:-1][band] - self._next[1:-1][band]).max() for band in self._bands]
            return float(_flush(np.array(changes), SMALLEST_NORMAL).max())

    def read(self) -> np.ndarray:
        return self._u.copy()

    def _update(self, top: int, bottom: int) -> None:
        u = self._u
        # A cell's S + E is the N + W of its neighbour down and to the right.
        pairs = _flush(u[top - 1 : bottom, 1:] + u[top : bottom + 1, :-1], SMALLEST_NORMAL)
        sums = _flush(pairs[:-1, :-1] + pairs[1:, 1:], SMALLEST_NORMAL)
        sums += np.float32(0) if self._g is None else self._g[top:bottom, 1:-1]
        np.multiply(_flush(sums, SMALLEST_KEPT_SUM), np.float32(0.25), out=self._next[top:bottom, 1:-1])
        if self._fixed is not None:
            np.copyto(self._next[top:bottom], u[top:bottom], where=self._fixed[top:bottom])


def _flush(values: np.ndarray, limit: np.float32) -> np.ndarray:
    """Turns what is smaller than `limit` into zero of the same sign, in place."""
    return np.multiply(values, np.float32(0), out=values, where=np.abs(values) < limit)


class NumpyEngine(PoissonEngine):
    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        return SlicedGrid(u, g)

    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        return NumpyLevels(levels, u, g, counted)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return NumpyConductor(stencil, smoothers)


def laplacian(u: np.ndarray) -> np.ndarray:
    """Of the inner cells. Neighbours' differences are nearly always exact, however large `u` is."""
    return np.diff(u[1:-1], 2, axis=1) + np.diff(u[:, 1:-1], 2, axis=0)


def weigh(values: np.ndarray, weights: np.ndarray | np.float32) -> np.ndarray:
    """The only multiplication. Small values give +0, so that a product is a multiple of 2**-126."""
    products = values * weights
    products[np.abs(values) < MIN_WEIGHED] = 0
    return products


def full_weighting(r: np.ndarray) -> np.ndarray:
    """The sums of `r` with the stencil (1, 2, 1)², around each inner cell of the next level."""
    for _ in range(2):
        stop = r.shape[1] // 2 * 2
        middle = r[:, 2:stop:2]
        r = ((r[:, 1 : stop - 1 : 2] + r[:, 3:stop:2]) + (middle + middle)).T
    return r


def smooth(e: np.ndarray, r: np.ndarray, weights: np.ndarray, half_sweeps: int) -> None:
    """Updates the red inner cells of `e`, then the black ones, and so on."""
    rows, columns = e.shape
    for done in range(half_sweeps):
        for row in (1, 2):
            column = 1 + (row + (BLACK if done % 2 else RED) + 1) % 2
            cells, north, west, south, east = (
                np.s_[row + down : rows - 1 + down : 2, column + right : columns - 1 + right : 2]
                for down, right in ((0, 0), (-1, 0), (0, -1), (1, 0), (0, 1))
            )
            e[cells] = weigh((e[north] + e[west]) + (e[south] + e[east]) + r[cells], weights[cells])


def _interpolate(coarse: np.ndarray, e: np.ndarray) -> None:
    """Sets only the black cells, since the first half-sweep overwrites the red ones."""
    rows, columns = e[::2, ::2].shape
    e[::2, ::2] = coarse[:rows, :columns]
    pairs = coarse[:-1] + coarse[1:]
    e[1::2, 1::2] = weigh(pairs[:, :-1] + pairs[:, 1:], np.float32(0.25))
