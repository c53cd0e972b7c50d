"""The three steps in NumPy. Every other device gives the same bits as these."""

from collections.abc import Sequence

import numpy as np

from ...hardware.jobs.jacobi import MIN_WEIGHED_LOG2
from ...support.progress import advance
from ..host import as_slices
from .conductor import Conductor, Smoother, Stencil
from .host_hierarchy import SMALLEST_NORMAL, HostHierarchy
from .levels import Fill, Hierarchy, Maxima, OpenHierarchy, PoissonEngine, SourceKind, all_rows
from .numpy_conductor import NumpyConductor

SWEPT_AT_ONCE = 1 << 15  # the cells of a band whose temporaries stay in the cache
SMALLEST_KEPT_SUM = np.float32(2.0**-124)  # a quarter of it is the smallest normal number
MIN_WEIGHED = np.float32(2.0**MIN_WEIGHED_LOG2)
INSIDE = np.s_[1:-1, 1:-1]
RED, BLACK = 1, 0  # (row + column) % 2. The cells that lie over the next level's are black


class NumpyEngine(PoissonEngine):
    def open(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        return NumpyHierarchy(hierarchy, u, g)

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        return NumpyConductor(stencil, smoothers)


class NumpyHierarchy(HostHierarchy):
    def sweep(self, u: np.ndarray, spare: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        g = np.broadcast_to(self.g[0], u.shape)
        fixed = np.isnan(g) if self.hierarchy.source is SourceKind.WITH_FIXED_CELLS else None
        bands = as_slices(len(u) - 2, SWEPT_AT_ONCE // u.shape[1])
        for _ in range(count):
            for band in bands:
                rows = slice(band.start + 1, band.stop + 1)
                _sweep_band(u[band.start : band.stop + 2], g[rows, 1:-1], spare[rows, 1:-1])
                if fixed is not None:
                    np.copyto(spare[rows], u[rows], where=fixed[rows])
            u, spare = spare, u
            advance(u.size)
        return u, spare

    def restrict(self, level: int, coarse: np.ndarray) -> None:
        residual = self._residual(level)
        weights = all_rows(self.levels[level].restriction_weights, len(residual))
        coarse[INSIDE] = full_weighting(weigh(residual, weights))

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> Maxima:
        correction = np.zeros_like(self.u[level])
        fixed = np.ones(correction.shape, bool)
        fixed[INSIDE] = np.isnan(np.broadcast_to(self.g[level], fixed.shape)[INSIDE])
        if coarse is not None:
            _interpolate(coarse, correction)
            correction[fixed] = 0
        weights = np.where(fixed, np.float32(0), all_rows(self.levels[level].relaxation_weights, len(fixed)))
        _smooth(correction, self._residual(level), weights, 2 * sweeps)
        return self.apply(level, correction)

    def _residual(self, level: int) -> np.ndarray:
        """It is zero at the fixed cells."""
        u, g = self.u[level], np.broadcast_to(self.g[level], self.u[level].shape)[INSIDE]
        residual = np.zeros_like(u)
        residual[INSIDE] = g if level else laplacian(u) + g
        residual[INSIDE][np.isnan(g)] = 0
        return residual


def laplacian(u: np.ndarray) -> np.ndarray:
    """Of the inner cells. A difference between neighbours is exact unless it is larger than one of them."""
    return np.diff(u[1:-1], 2, axis=1) + np.diff(u[:, 1:-1], 2, axis=0)


def weigh(values: np.ndarray, weights: np.ndarray | np.float32) -> np.ndarray:
    """Multigrid's only multiplication. Small values give +0, so that a product is a multiple of 2**-126."""
    products = values * weights
    products[np.abs(values) < MIN_WEIGHED] = 0
    return products


def full_weighting(values: np.ndarray) -> np.ndarray:
    """The sums with the stencil (1, 2, 1)², around each inner cell of the next level. Along rows first."""
    return sums_down(sums_down(values.T).T)


def sums_down(values: np.ndarray) -> np.ndarray:
    """The sums with the stencil (1, 2, 1) down the columns, around each inner row of the next level."""
    stop = len(values) // 2 * 2
    middle = values[2:stop:2]
    return (values[1 : stop - 1 : 2] + values[3:stop:2]) + (middle + middle)


def _sweep_band(u: np.ndarray, g: np.ndarray, out: np.ndarray) -> None:
    """Sets `out` to the next values of the inner cells of `u`."""
    # A cell's S + E is the N + W of its neighbour down and to the right.
    pairs = _flush(u[:-1, 1:] + u[1:, :-1], SMALLEST_NORMAL)
    sums = _flush(pairs[:-1, :-1] + pairs[1:, 1:], SMALLEST_NORMAL)
    sums += g
    np.multiply(_flush(sums, SMALLEST_KEPT_SUM), np.float32(0.25), out=out)


def _flush(values: np.ndarray, limit: np.float32) -> np.ndarray:
    """Turns what is smaller than `limit` into zero of the same sign, in place."""
    return np.multiply(values, np.float32(0), out=values, where=np.abs(values) < limit)


def _smooth(e: np.ndarray, residual: np.ndarray, weights: np.ndarray, half_sweeps: int) -> None:
    """Updates the red inner cells of the correction `e`, then the black ones, and so on."""
    rows, columns = e.shape
    for done in range(half_sweeps):
        colour = BLACK if done % 2 else RED
        for row in (1, 2):
            column = 1 + (row + colour + 1) % 2  # the first inner one of this colour
            cells, north, west, south, east = (
                np.s_[row + down : rows - 1 + down : 2, column + right : columns - 1 + right : 2]
                for down, right in ((0, 0), (-1, 0), (0, -1), (1, 0), (0, 1))
            )
            e[cells] = weigh((e[north] + e[west]) + (e[south] + e[east]) + residual[cells], weights[cells])


def _interpolate(coarse: np.ndarray, e: np.ndarray) -> None:
    """Sets only the black cells, since the first half-sweep overwrites the red ones."""
    rows, columns = e[::2, ::2].shape
    e[::2, ::2] = coarse[:rows, :columns]
    pairs = coarse[:-1] + coarse[1:]
    e[1::2, 1::2] = weigh(pairs[:, :-1] + pairs[:, 1:], np.float32(0.25))
