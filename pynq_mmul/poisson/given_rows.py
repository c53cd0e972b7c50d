"""The rows of a grid that a process was given. Under MPI, each rank has some of them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np


class GivenRows:
    """This process's rows, and its way to the other processes'. All make the same calls in the same order.

    This class is a single process, which has every row. distributed/split_rows.py has the other case.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape  # of the whole grid
        self.rows = range(shape[0])

    def largest(self, *values: float) -> Sequence[float]:
        """Of each value, over all the processes."""
        return values

    def stacked(self, values: np.ndarray) -> np.ndarray:
        """All the processes' arrays, joined in order along their first axis."""
        return values

    def with_neighbours(self, u: np.ndarray) -> np.ndarray:
        """The process's rows, with the row before and the row after them where the grid has those."""
        return u

    def raising_on_all(self) -> AbstractContextManager[None]:
        """For a block that does not communicate. If it raises in any process, it does so in all."""
        return nullcontext()

    def require_same(self, **values: object) -> None:
        """Refuses arguments that differ from process to process."""

    def on_any(self, condition: bool | np.bool_) -> bool:
        """Whether `condition` holds in any process."""
        return bool(self.largest(float(condition))[0])

    @property
    def own_shape(self) -> tuple[int, int]:
        return len(self.rows), self.shape[1]

    @property
    def cells(self) -> range:
        """The flat indices, in the whole grid, of the cells in this process's rows."""
        return range(self.rows.start * self.shape[1], self.rows.stop * self.shape[1])

    def among_own(self, cells: np.ndarray) -> np.ndarray:
        """Takes flat indices in the whole grid. Those in this process's rows come back as indices in them."""
        own = self.cells
        return cells[(own.start <= cells) & (cells < own.stop)] - own.start
