"""What a device provides for Poisson problems: a hierarchy of grids, and three steps that work on it.

Level 0 is the user's grid. It holds `u`, and the right-hand side `g = h*h*f`, in which a NaN marks a fixed
cell. Each coarser level holds a right-hand side `g`, and as its `u` a correction to the level above.
Cell (i, j) of a level lies under cell (2i, 2j) of the finer one. Every level's outer ring is fixed.

`numpy_levels.py` defines the arithmetic, and every device gives its bits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Literal, NamedTuple

import numpy as np

from ...hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from .conductor import Conductor, Smoother, Stencil

# A multigrid step's wrong values reach this many cells in from a cut through the grid.
# It is even, so that a cell's colour is the same in a part of the grid as in the whole.
HALO = 2 * MAX_RED_BLACK_SWEEPS + 2
ALL_ROWS = slice(None)

Field = Literal["u", "g"]
# Writes some rows of a field into a float32 array. Values thus go from the user's array straight into
# the device's memory, wherever that is and however it is laid out.
Fill = Callable[[slice, np.ndarray], None]


class Method(Enum):
    """What a hierarchy is opened for, which decides its steps and the values that it may be given."""

    SWEEPS = "plain sweeps"  # `Sweep`, on one level. No value is subnormal
    # `Restrict` and `Correct`. All values are multiples of 2**-126, so no sum is subnormal, and devices
    # agree whether they flush or not. None is large enough to overflow.
    MULTIGRID = "multigrid"


class SourceKind(IntEnum):
    """What level 0's `g` holds. Each kind can stand for those before it."""

    ZERO = 0  # +0 everywhere, given as one row
    CONSTANT = 1  # given as one row; only for multigrid
    VARYING = 2
    WITH_FIXED_CELLS = 3


@dataclass(frozen=True, eq=False)
class Level:
    """The shape of one level, and the two float32 weights of each of its cells.

    Most rows of a plain rectangle are alike, so an array of weights may hold only the level's last rows.
    The rows above those are like the first of them. `all_rows` and `some_rows` read such an array.
    """

    shape: tuple[int, int]
    relaxation_weights: np.ndarray  # a red-black sweep multiplies a cell's sum by this: 1 over the diagonal
    restriction_weights: np.ndarray  # `Restrict` multiplies a cell's residual by this
    first_row: int = 0  # its row that lies under the finer level's first; more than 0 only in a slab


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Describes the levels of a grid, or of a slab or band of its rows, finest first.

    On level 0 all inner cells have a relaxation weight of a quarter, and the same restriction weight.
    """

    method: Method
    levels: Sequence[Level]
    source: SourceKind
    own_rows: slice  # of level 0, from a start to a stop. Any others are halos, which a neighbour owns

    @classmethod
    def for_sweeps(
        cls, shape: tuple[int, int], source: SourceKind, own_rows: slice | None = None
    ) -> "Hierarchy":
        return cls(Method.SWEEPS, [uniform_level(shape)], source, own_rows or slice(0, shape[0]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels[0].shape

    @property
    def g_shape(self) -> tuple[int, int]:
        rows, columns = self.shape
        return (rows if self.source >= SourceKind.VARYING else 1), columns


@dataclass(frozen=True)
class Sweep:
    """Does `count` plain Jacobi sweeps on level 0, and advances the progress bar by the cells updated."""

    count: int


@dataclass(frozen=True)
class Restrict:
    """Sets the next level's `g` to this level's weighted residuals, summed with the stencil (1, 2, 1)²."""

    level: int


@dataclass(frozen=True)
class Correct:
    """Interpolates the next level's `u`, and smooths it by red-black sweeps against this level's residual.

    The result is added to `u` on level 0, and is the new `u` on the others, whose residual is their `g`.
    """

    level: int
    sweeps: int


GridStep = Sweep | Restrict | Correct


class Maxima(NamedTuple):
    """What a device measures, over its own rows, in a step that changes level 0."""

    change: float = 0.0  # of a cell, in the last sweep or the correction. NaN or infinite if any cell is
    size: float = 0.0  # the largest |u|; only a correction measures it


class OpenHierarchy(ABC):
    """A hierarchy that is on a device. A device holds one at a time."""

    hierarchy: Hierarchy

    @abstractmethod
    def run(self, steps: Sequence[GridStep]) -> Maxima:
        """Does the steps in order. No step comes twice, and only the last may change level 0.

        After one that does, level 0's halo rows are undefined until they are written.
        """

    @abstractmethod
    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        """The array may be the device's own, which holds these values until the next `run` or `write`."""

    @abstractmethod
    def write(self, level: int, field: Field, rows: slice, values: np.ndarray) -> None:
        """Level 0's `g` is never read or written."""

    def close(self) -> None:  # noqa: B027
        """Gives back the device's memory."""

    def read_own_rows(self) -> np.ndarray:
        """Level 0's `u`, without halos. It stays valid after `close`."""
        return self.read(0, "u", self.hierarchy.own_rows)

    @property
    def cells(self) -> int:
        """How many a sweep updates, as the progress bar counts them."""
        rows, columns = self.hierarchy.shape
        return rows * columns


class PoissonEngine(ABC):
    """The part of a device that holds grids and works on them."""

    @abstractmethod
    def open(self, hierarchy: Hierarchy, u: Fill, g: Fill) -> OpenHierarchy:
        """Makes room for a hierarchy, and fills level 0 with finite values, but for fixed cells' marks."""

    @abstractmethod
    def open_conductor(self, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
        """Puts a geometry on the device. The arrays are C-contiguous, and never change afterwards."""


def copying(values: np.ndarray) -> Fill:
    """A `Fill` for values that are ready in an array."""

    def fill(rows: slice, out: np.ndarray) -> None:
        out[...] = values[rows]

    return fill


def filled(shape: tuple[int, int], fill: Fill) -> np.ndarray:
    """A new array with a `Fill`'s values."""
    values = np.empty(shape, np.float32)
    fill(slice(0, shape[0]), values)
    return values


def uniform_level(shape: tuple[int, int]) -> Level:
    """A level whose weights are all a quarter."""
    quarters = np.full((1, shape[1]), 0.25, np.float32)
    return Level(shape, quarters, quarters)


def coarser(side: int) -> int:
    """A side of the next level. Where `side` is even, that level's last line lies just outside this one."""
    return side // 2 + 1


def all_rows(last_rows: np.ndarray, rows: int) -> np.ndarray:
    """An array that holds only a level's last rows, in full."""
    if len(last_rows) == rows:
        return last_rows
    return last_rows[np.maximum(np.arange(len(last_rows) - rows, len(last_rows)), 0)]


def some_rows(last_rows: np.ndarray, rows: int, wanted: range) -> np.ndarray:
    """The `wanted` rows of an array that holds only the last of a level's `rows`, in the same form."""
    skipped = rows - len(last_rows)
    return last_rows[max(wanted.start - skipped, 0) : max(wanted.stop - skipped, 1)]
