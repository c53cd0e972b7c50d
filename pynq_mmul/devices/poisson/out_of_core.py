"""Grids that are too large for their device. They stay on the host, and visit it in overlapping bands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np

from ..host import as_slices
from .levels import HALO, Correct, Grid, Level, Levels, Restrict, coarser, some_rows
from .numpy_levels import HostLevels

SWEEPS_PER_VISIT = 32
_ALL = slice(None)


class VisitingGrid(Grid):
    """`band_rows` rows of the shorter side fit the device. Transposing does not change a sweep's bits."""

    def __init__(
        self, open_band: Callable[..., Grid], u: np.ndarray, g: np.ndarray | None, band_rows: int
    ) -> None:
        _require_rows(3, band_rows, min(u.shape))
        self._open_band, self._band_rows = open_band, band_rows
        self._turn = np.transpose if len(u) < u.shape[1] else np.asarray
        self._u, self._next, self._g = (
            self._turn(u),
            self._turn(u.copy()),
            None if g is None else self._turn(g),
        )

    def sweep(self, count: int) -> float:
        longest = max(1, min(SWEEPS_PER_VISIT, self._band_rows // 4))
        for left in range(count - 1, 0, -longest):
            self._visit(min(left, longest))
        return self._visit(1)  # alone, since the overlap of a longer visit spoils the change

    def read(self) -> np.ndarray:
        return self._turn(self._u).copy()

    def _visit(self, sweeps: int) -> float:
        changes = []
        for band in as_slices(len(self._u) - 2, self._band_rows - 2 * sweeps):
            top, bottom = band.start + 1, band.stop + 1
            sent = slice(max(0, top - sweeps), bottom + sweeps)
            g = None if self._g is None else self._g[sent].copy()
            with closing(self._open_band(self._u[sent].copy(), g)) as grid:
                changes.append(grid.sweep(sweeps))
                self._next[top:bottom] = grid.read()[top - sent.start : bottom - sent.start]
        self._u, self._next = self._next, self._u
        return float(np.max(changes))


class VisitingLevels(HostLevels):
    """Each step takes its level to the device in bands of at most `band_rows`."""

    def __init__(
        self,
        levels: Sequence[Level],
        u: np.ndarray,
        g: np.ndarray,
        counted: slice,
        open_band: Callable[[Sequence[Level], np.ndarray, np.ndarray, slice], Levels],
        band_rows: int,
    ) -> None:
        _require_rows(2 * HALO + 2, band_rows, u.shape[1])
        super().__init__(levels, u, g, counted)
        self._open_band, self._band_rows = open_band, band_rows

    def restrict(self, level: int, coarse: np.ndarray) -> None:
        for band, at, own, top in self._bands(level, _ALL, has_next=True):
            band.run([Restrict(at)])
            start, stop = own.start // 2, -(-own.stop // 2)
            coarse[start:stop] = band.read(at + 1, "g", slice(start - top // 2, stop - top // 2))

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> tuple[float, float]:
        u, results = self.u[level].copy(), []
        for band, at, own, top in self._bands(
            level, _ALL if level else self.counted, has_next=coarse is not None
        ):
            if coarse is not None:
                rows = coarser(min(own.stop + HALO, len(u)) - top)
                band.write(at + 1, "u", _ALL, coarse[top // 2 :][:rows])
            results.append(band.run([Correct(at, sweeps)]))
            u[own] = band.read(at, "u", slice(own.start - top, own.stop - top))
        self.u[level] = u
        return tuple(np.max(results, axis=0).tolist())

    def _bands(self, level: int, wanted: slice, has_next: bool) -> Iterator[tuple[Levels, int, slice, int]]:
        """Each band on the device, its number there, its own rows, and the first row that it holds."""
        whole, (rows, columns) = self.levels[level], self.levels[level].shape
        first, stop, _ = wanted.indices(rows)
        height = (self._band_rows - 2 * HALO) // 2 * 2
        for start in range(first // 2 * 2, stop, height):
            own = slice(max(start, first), min(start + height, stop))
            held = range(max(start - HALO, 0), min(own.stop + HALO, rows))
            weights, shares = (some_rows(array, rows, held) for array in (whole.weights, whole.shares))
            levels = [Level((len(held), columns), weights, shares)]
            levels += [_unused_level(coarser(len(held)), coarser(columns))] * has_next
            u, g = self.u[level][held.start : held.stop], some_rows(self.g[level], rows, held)
            counted = slice(own.start - held.start, own.stop - held.start)
            if level:  # a device's first level is always a finest one
                u, unused_g = np.zeros((2, 3, 3), np.float32)
                band = self._open_band([_unused_level(3, 3), *levels], u, unused_g, counted)
            else:
                band = self._open_band(levels, u.copy(), g.copy(), counted)
            with closing(band):
                if level:
                    band.write(1, "g", _ALL, g)
                yield band, min(level, 1), own, held.start


def _require_rows(needed: int, band_rows: int, columns: int) -> None:
    if band_rows < needed:
        raise ValueError(f"the device's memory cannot hold {needed} rows of {columns:,} cells")


def _unused_level(rows: int, columns: int) -> Level:
    """One that no step runs on."""
    ones = np.ones((1, columns), np.float32)
    return Level((rows, columns), ones, ones)
