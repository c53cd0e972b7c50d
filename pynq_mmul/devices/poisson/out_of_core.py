"""A grid that is too large for its device. It stays on the host, and each step sends it through in bands."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..host import as_slices
from .host_hierarchy import HostHierarchy
from .levels import (
    ALL_ROWS,
    HALO,
    Correct,
    Fill,
    Hierarchy,
    Level,
    Maxima,
    Method,
    OpenHierarchy,
    Restrict,
    SourceKind,
    Sweep,
    coarser,
    copying,
    some_rows,
    uniform_level,
)
from .spans import Span, as_slice, within

MAX_SWEEPS_PER_BAND = 32
MIN_BAND_ROWS = {Method.SWEEPS: 3, Method.MULTIGRID: 2 * HALO + 2}

OpenWhole = Callable[[Hierarchy, Fill, Fill], OpenHierarchy]  # puts a hierarchy that fits on the device


def band_columns(hierarchy: Hierarchy) -> int:
    """The width of a band. Transposing keeps a plain sweep's bits, so sweeps take the shorter side."""
    return min(hierarchy.shape) if hierarchy.method is Method.SWEEPS else hierarchy.shape[1]


@dataclass(frozen=True)
class _Band:
    """Some rows of one level, while they are on the device."""

    on_device: OpenHierarchy
    level: int  # its number there
    rows: Span


class OutOfCoreHierarchy(HostHierarchy):
    """The device can hold `band_rows` rows of `band_columns(hierarchy)` cells."""

    def __init__(self, hierarchy: Hierarchy, u: Fill, g: Fill, open_whole: OpenWhole, band_rows: int) -> None:
        needed = MIN_BAND_ROWS[hierarchy.method]
        if band_rows < needed:
            raise ValueError(
                f"the device's memory cannot hold {needed} rows of {band_columns(hierarchy):,} cells"
            )
        super().__init__(hierarchy, u, g)
        self._open_whole, self._band_rows = open_whole, band_rows

    def sweep(self, u: np.ndarray, spare: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        g = np.broadcast_to(self.g[0], u.shape)
        is_wide = band_columns(self.hierarchy) < u.shape[1]
        longest = max(1, min(MAX_SWEEPS_PER_BAND, self._band_rows // 4))
        passes = [part.stop - part.start for part in as_slices(count - 1, longest)]
        for sweeps in [*passes, 1]:  # the last sweep goes alone, so that the host sees the grid before it
            if is_wide:
                self._sweep_in_bands(u.T, g.T, spare.T, sweeps)
            else:
                self._sweep_in_bands(u, g, spare, sweeps)
            u, spare = spare, u
        return u, spare

    def restrict(self, level: int, coarse: np.ndarray) -> None:
        for band in self._bands(level, ALL_ROWS):
            band.on_device.run([Restrict(band.level)])
            own = range(band.rows.owned.start // 2, -(-band.rows.owned.stop // 2))
            held = _under(band.rows.held)
            coarse[as_slice(own)] = band.on_device.read(band.level + 1, "g", within(held, own))

    def correct(self, level: int, sweeps: int, coarse: np.ndarray | None) -> Maxima:
        new_u, maxima = self.u[level].copy(), []
        for band in self._bands(level, ALL_ROWS if level else self.hierarchy.own_rows):
            if coarse is not None:
                band.on_device.write(band.level + 1, "u", ALL_ROWS, coarse[as_slice(_under(band.rows.held))])
            maxima.append(band.on_device.run([Correct(band.level, sweeps)]))
            new_u[as_slice(band.rows.owned)] = band.on_device.read(band.level, "u", band.rows.own)
        self.u[level] = new_u
        return Maxima(*np.max(maxima, axis=0).tolist())

    def _sweep_in_bands(self, u: np.ndarray, g: np.ndarray, out: np.ndarray, sweeps: int) -> None:
        rows, columns = u.shape
        for part in as_slices(rows - 2, self._band_rows - 2 * sweeps):
            band = Span.around(range(part.start + 1, part.stop + 1), sweeps, rows)
            hierarchy = Hierarchy.for_sweeps((len(band.held), columns), self.hierarchy.source, band.own)
            held = as_slice(band.held)
            with closing(self._open_whole(hierarchy, copying(u[held]), copying(g[held]))) as on_device:
                on_device.run([Sweep(sweeps)])
                out[as_slice(band.owned)] = on_device.read_own_rows()

    def _bands(self, level: int, wanted: slice) -> Iterator[_Band]:
        """Puts each band of a level on the device in turn. Bands start on even rows, to keep the colours."""
        rows = self.levels[level].shape[0]
        first, stop, _ = wanted.indices(rows)
        height = (self._band_rows - 2 * HALO) // 2 * 2
        for start in range(first // 2 * 2, stop, height):
            owned = range(max(start, first), min(start + height, stop))
            span = Span.around(owned, HALO, rows, alignment=2)
            with closing(self._open_band(level, span)) as on_device:
                yield _Band(on_device, min(level, 1), span)

    def _open_band(self, level: int, span: Span) -> OpenHierarchy:
        levels = self._levels_of_band(level, span.held)
        g = some_rows(self.g[level], self.levels[level].shape[0], span.held)
        if level == 0:
            hierarchy = Hierarchy(Method.MULTIGRID, levels, self.hierarchy.source, span.own)
            return self._open_whole(hierarchy, copying(self.u[0][as_slice(span.held)]), copying(g))
        # A device treats its level 0 as the user's grid, so a coarse band lies under a tiny one of zeros.
        zeros = np.zeros((3, 3), np.float32)
        hierarchy = Hierarchy(
            Method.MULTIGRID, [uniform_level((3, 3)), *levels], SourceKind.ZERO, slice(0, 3)
        )
        on_device = self._open_whole(hierarchy, copying(zeros), copying(zeros))
        on_device.write(1, "g", ALL_ROWS, g)
        return on_device

    def _levels_of_band(self, level: int, held: range) -> list[Level]:
        """The band itself, and room for the part of the next level that lies under it."""
        whole = self.levels[level]
        rows, columns = whole.shape
        band = Level(
            (len(held), columns),
            some_rows(whole.relaxation_weights, rows, held),
            some_rows(whole.restriction_weights, rows, held),
        )
        if level + 1 == len(self.levels):
            return [band]
        return [band, uniform_level((coarser(len(held)), coarser(columns)))]


def _under(rows: range) -> range:
    """The next level's rows under these, which start on an even one."""
    return range(rows.start // 2, rows.start // 2 + coarser(len(rows)))
