"""What a device provides for multigrid: a hierarchy of grids, and two steps between its levels.

Level 0 holds `u` and `g`. Each coarser level holds a right-hand side `g`, and as its `u`
a correction to the level above. Cell (i, j) of a level lies under cell (2i, 2j) of the finer one.

All values are multiples of 2**-126, so no sum is subnormal, and devices agree whether they flush or not.
None is large enough to overflow. `numpy_levels.py` is the definition of the arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeGuard

import numpy as np

from ...errors import DeviceError
from ...hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from .conductor import Conductor, Smoother, Stencil

# A step's wrong values reach this far in from a cut through the grid. It is even, to keep the cells' colours.
HALO = 2 * MAX_RED_BLACK_SWEEPS + 2

Field = Literal["u", "g"]


@dataclass(frozen=True, eq=False)
class Level:
    shape: tuple[int, int]
    # Both are float32, and hold only the level's last rows. The rows above those are like the first of them.
    weights: np.ndarray  # a sweep multiplies a cell's sum by this
    shares: np.ndarray  # `Restrict` multiplies a cell's residual by this
    first_row: int = 0  # its row that lies under the finer level's first; more than 0 only in a slab


@dataclass(frozen=True)
class Restrict:
    """Sets the next level's `g` to the shares of the residual, summed with the stencil (1, 2, 1)²."""

    level: int


@dataclass(frozen=True)
class Correct:
    """Interpolates the next level's `u`, and smooths it by red-black sweeps against this level's residual.

    The result is added to `u` on level 0, and is the new `u` on the others, whose residual is their `g`.
    """

    level: int
    sweeps: int


Step = Restrict | Correct


class Levels(ABC):
    """A hierarchy that stays on a device. Each level's outer ring is fixed.

    On level 0 all inner cells have the same share, and a weight of a quarter.
    """

    @abstractmethod
    def run(self, steps: Sequence[Step]) -> tuple[float, float]:
        """No step comes twice, and a `Correct` on level 0 can only be the last.

        After one, this returns the largest correction and the largest `|u|` in the counted rows, and need
        not have kept level 0's other rows.
        """

    @abstractmethod
    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        """The array may be the device's own, which holds these values until the next `run` or `write`."""

    @abstractmethod
    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        """Level 0's `g` is never read or written."""

    def close(self) -> None:  # noqa: B027
        """Gives back the device's memory."""


class Grid(ABC):
    """A Jacobi problem that stays on a device between sweeps."""

    @abstractmethod
    def sweep(self, count: int) -> float:
        """Does `count` sweeps, one or more, and returns the last one's `change`.

        The change is NaN or infinite if any cell is. It advances the progress bar by the cells updated.
        """

    @abstractmethod
    def read(self) -> np.ndarray:
        """The grid as it stands, in an array that the caller may keep."""

    def close(self) -> None:  # noqa: B027
        """Gives back the device's memory."""


class PoissonEngine(ABC):
    """The part of a device that holds grids and works on them."""

    @abstractmethod
    def open_grid(self, u: np.ndarray, g: np.ndarray | None) -> Grid:
        """Puts a grid and its right-hand side `h*h*f` on the device; None is +0 everywhere.

        Both are C-contiguous float32 without subnormals, and are the device's to overwrite. They are finite,
        except that a NaN in `g` marks a fixed cell.
        """

    @abstractmethod
    def open_levels(self, levels: Sequence[Level], u: np.ndarray, g: np.ndarray, counted: slice) -> Levels:
        """Puts a grid on the device for multigrid. The arrays are as above, but `g` may be a single row."""

    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        """Puts a geometry on the device. The arrays are C-contiguous, and never change afterwards."""
        raise DeviceError("this device cannot solve conduction problems; the opencl, c and numpy devices can")


def has_fixed_cells(g: np.ndarray | None) -> TypeGuard[np.ndarray]:
    return g is not None and bool(np.isnan(g.max()))


def coarser(side: int) -> int:
    """A side of the next level. Where `side` is even, that level's last line lies just outside this one."""
    return side // 2 + 1


def all_rows(last_rows: np.ndarray, rows: int) -> np.ndarray:
    """An array that is given like `Level.weights`, in full."""
    if len(last_rows) == rows:
        return last_rows
    return last_rows[np.maximum(np.arange(len(last_rows) - rows, len(last_rows)), 0)]


def some_rows(last_rows: np.ndarray, rows: int, wanted: range) -> np.ndarray:
    """Part of an array that is given like `Level.weights`, in the same form."""
    skipped = rows - len(last_rows)
    return last_rows[max(wanted.start - skipped, 0) : max(wanted.stop - skipped, 1)]
