"""The connected regions of a mask, found from its runs, which are far fewer than its cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..given_rows import GivenRows


@dataclass(frozen=True, eq=False)
class Regions:
    """Some regions of a grid, numbered from 1. The flattened grid is cut into runs, each with a label."""

    given: GivenRows  # the rows that the runs cover
    starts: np.ndarray  # of the runs
    labels: np.ndarray  # of the runs; 0 outside the regions
    count: int

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.given.cells))

    def sizes(self) -> np.ndarray:
        """The cells in each region."""
        return self._by_region(self.lengths)

    def sums(self, grid: np.ndarray) -> np.ndarray:
        """Over each region, in float64."""
        return self._by_region(np.add.reduceat(grid.ravel(), self.starts, dtype=np.float64))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A grid with each region's value in its cells, and zero elsewhere."""
        return np.repeat(np.append(0.0, values)[self.labels], self.lengths).reshape(self.given.own_shape)

    def middles(self) -> np.ndarray:
        """The flat index of one cell in each region of a whole grid: the middle of its middle run."""
        runs = np.bincount(self.labels, minlength=self.count + 1)
        chosen = np.argsort(self.labels, kind="stable")[np.cumsum(runs)[:-1] + runs[1:] // 2]
        return self.starts[chosen] + self.lengths[chosen] // 2

    def only(self, kept: np.ndarray) -> "Regions":
        """Takes a boolean for each region."""
        numbers = np.append(0, np.cumsum(kept) * kept)
        return Regions(self.given, self.starts, numbers[self.labels], int(kept.sum()))

    def in_rows(self, given: GivenRows) -> "Regions":
        """Some of a whole grid's rows. No region's run crosses a row's end, so the sums keep their bits."""
        cells = given.cells
        starts, stops = (
            np.clip(at, cells.start, cells.stop) for at in (self.starts, self.starts + self.lengths)
        )
        is_there = starts < stops
        return Regions(given, starts[is_there] - cells.start, self.labels[is_there], self.count)

    def _by_region(self, by_run: np.ndarray) -> np.ndarray:
        return np.bincount(self.given.stacked(self.labels), self.given.stacked(by_run), self.count + 1)[1:]


def connected_regions(mask: np.ndarray) -> Regions:
    """Cells are connected through their faces. The outer ring of `mask` is false."""
    (rows, columns), cells = mask.shape, mask.ravel()
    starts = _run_starts(cells)  # the odd runs are the true ones
    # Where a stretch of cells begins that are true, and have a true one below. It joins two runs.
    contacts = _run_starts(cells[:-columns] & cells[columns:])[1::2]
    upper, lower = (np.searchsorted(starts, contacts + step, side="right") - 1 for step in (0, columns))
    roots = _join(len(starts), upper, lower)
    roots[::2] = 0  # the false runs
    found, labels = np.unique(roots, return_inverse=True)
    return Regions(GivenRows((rows, columns)), starts, labels, len(found) - 1)


def _run_starts(cells: np.ndarray) -> np.ndarray:
    return np.append(0, np.flatnonzero(cells[1:] != cells[:-1]) + 1)


def _join(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each node's root in a graph with these edges, by hooking and pointer jumping."""
    roots = np.arange(count)
    while len(first):
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(jumped := roots[roots], roots):
            roots = jumped
        first, second = roots[first], roots[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return roots
