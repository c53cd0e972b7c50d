"""Conduction in NumPy. This is the definition of the arithmetic, which every device matches bit for bit.

Each product and sum is rounded to float32, in the order of the brackets. A cell is red if its row and its
column add up to an even number, and black otherwise.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ...hardware.jobs.conduction import HALF_SWEEPS, MAX_TERM_LOG2, MIN_VALUE_LOG2
from .conductor import HELD, Conductor, Scaled, Smoother, Stencil, Totals

RED, BLACK = 0, 1
BORDER = 2  # lines of zeros round a level. It is even, so that cells keep their colours
_MIN_VALUE = np.float32(2.0**MIN_VALUE_LOG2)
_Cells = tuple[slice, slice]


class NumpyConductor(Conductor):
    """One geometry in NumPy arrays."""

    def __init__(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> None:
        self._stencil, self._free = stencil, stencil.loss != HELD
        self._levels = [_Level(smoother) for smoother in smoothers]

    def load(self, u: Scaled, f: Scaled) -> None:
        self._u, self._f, self._x, self._p = np.zeros((4, *self._free.shape), np.float32)
        u.round_into(self._u)
        f.round_into(self._f)
        self._u, self._f = flushed(self._u), flushed(self._f)

    def restart(self, alpha: float) -> Totals:
        self._u = self.read(alpha)
        self._x, self._r = np.zeros((2, *self._u.shape), np.float32)
        self._q = (self._inflow(self._u) + self._f) * self._free
        return Totals(0, _largest(self._q), _largest(self._u))

    def precondition(self, alpha: float, scale: float) -> Totals:
        self._r += _times(alpha, self._q)
        self._z = _v_cycle(self._levels, self._r)
        return _totals(self._z, self._r, scale)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        self._x += _times(alpha, self._p)
        self._p = self._z + _times(beta, self._p)
        self._q = self._inflow(self._p) * self._free
        return _totals(self._p, self._q, scale)

    def read(self, alpha: float) -> np.ndarray:
        return self._u + (self._x + _times(alpha, self._p))

    def _inflow(self, v: np.ndarray) -> np.ndarray:
        """Both cells of a face see the same rounded flux, so rounding makes no heat there."""
        across = self._stencil.east[1:-1, :-1] * np.diff(v[1:-1], axis=1)
        down = self._stencil.south[:-1, 1:-1] * np.diff(v[:, 1:-1], axis=0)
        inflow = np.zeros_like(v)
        lost = self._stencil.loss[1:-1, 1:-1] * v[1:-1, 1:-1]
        inflow[1:-1, 1:-1] = (np.diff(across, axis=1) + np.diff(down, axis=0)) - lost
        return inflow


class _Level:
    """A `Smoother` whose grids are bordered."""

    def __init__(self, smoother: Smoother) -> None:
        self.east, self.south, self.reciprocal = map(
            bordered, (smoother.east, smoother.south, smoother.reciprocal)
        )

    def cells(self, colour: int) -> Iterator[_Cells]:
        """Those of one colour in the even rows, and then in the odd rows."""
        rows, columns = self.east.shape
        for row in 0, 1:
            first_column = (row + colour) % 2
            yield slice(BORDER + row, rows - BORDER, 2), slice(BORDER + first_column, columns - BORDER, 2)

    def neighbour_sum(self, e: np.ndarray, cells: _Cells) -> np.ndarray:
        """Of the neighbours' values, each times the conductance of the face between."""
        west, east, north, south = (_moved(cells, *step) for step in ((0, -1), (0, 1), (-1, 0), (1, 0)))
        across = self.east[west] * e[west] + self.east[cells] * e[east]
        down = self.south[north] * e[north] + self.south[cells] * e[south]
        return across + down

    def relax(self, e: np.ndarray, r: np.ndarray, colour: int) -> None:
        for cells in self.cells(colour):
            e[cells] = flushed((self.neighbour_sum(e, cells) + r[cells]) * self.reciprocal[cells])


def _v_cycle(levels: Sequence[_Level], residual: np.ndarray) -> np.ndarray:
    """Half-sweeps from red to black, the next level's correction, and the same half-sweeps backward."""
    level = levels[0]
    r = bordered(residual)
    e = np.zeros_like(r)
    for turn in range(HALF_SWEEPS - 1):
        level.relax(e, r, turn % 2)
    before = e.copy()
    level.relax(e, r, BLACK)
    if len(levels) > 1:
        # The black cells are now in balance, and a red one is out of balance by its neighbours' change.
        change = e - before
        upper, lower = (level.neighbour_sum(change, cells) for cells in level.cells(RED))
        correction = _v_cycle(levels[1:], upper + lower)
        for cells in level.cells(RED):
            e[cells] += correction
    for turn in range(HALF_SWEEPS):
        level.relax(e, r, 1 - turn % 2)
    return without_border(e, residual.shape)


def bordered(values: np.ndarray) -> np.ndarray:
    """With a border of zeros all round, and one more line where a side is odd."""
    padded = np.zeros([side + side % 2 + 2 * BORDER for side in values.shape], np.float32)
    without_border(padded, values.shape)[...] = values
    return padded


def without_border(grids: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = shape
    return grids[..., BORDER : BORDER + rows, BORDER : BORDER + columns]


def _moved(cells: _Cells, down: int, across: int) -> _Cells:
    rows, columns = cells
    moved_rows = slice(rows.start + down, rows.stop + down, 2)
    return moved_rows, slice(columns.start + across, columns.stop + across, 2)


def flushed(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _MIN_VALUE, np.float32(0), values)


def _times(factor: float, values: np.ndarray) -> np.ndarray:
    return flushed(np.float32(factor) * values)


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max())


def _totals(values: np.ndarray, others: np.ndarray, scale: float) -> Totals:
    terms = values * others
    units = terms * np.float32(scale)
    units[~(np.abs(units) < 2.0**MAX_TERM_LOG2)] = 0
    return Totals(int(units.astype(np.int64).sum()), _largest(terms), _largest(values))
