"""The values that a user gives for the cells, and the checks on them. Each is one number or a grid."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...support.arguments import OperandError
from ..given_rows import GivenRows
from ..problem import check_number_or_grid


class CellValues(NamedTuple):
    """One number or a grid, with the least and the greatest of its values."""

    values: np.ndarray
    least: float
    greatest: float

    @classmethod
    def of(cls, values: np.ndarray) -> "CellValues":
        if not values.size:  # an MPI rank may have no rows
            return cls(values, math.inf, -math.inf)
        return cls(values, float(values.min()), float(values.max()))

    def over_all(self, given: GivenRows) -> "CellValues":
        """Widens the bounds from this process's rows to the whole grid."""
        minus_least, greatest = given.largest(-self.least, self.greatest)
        return CellValues(self.values, -minus_least, greatest)

    @property
    def size(self) -> float:
        """The largest absolute value."""
        return max(-self.least, self.greatest)

    @property
    def has_both_signs(self) -> bool:
        return self.least < 0 < self.greatest


ZERO = CellValues.of(np.zeros((), np.float32))


def check_finite(values: ArrayLike, name: str, shape: tuple[int, int]) -> CellValues:
    cells = CellValues.of(check_number_or_grid(values, name, shape))
    if cells.values.size and not (math.isfinite(cells.least) and math.isfinite(cells.greatest)):
        raise bad_value(cells.values, name, ~np.isfinite(cells.values), "is not a finite number")
    return cells


def check_material(values: ArrayLike, name: str, shape: tuple[int, int]) -> CellValues:
    """`k` or `loss`."""
    cells = check_finite(values, name, shape)
    if cells.least < 0:
        raise bad_value(cells.values, name, cells.values < 0, f"is negative, and {name} must be 0 or more")
    return cells


def bad_value(values: np.ndarray, name: str, is_wrong: np.ndarray, problem: str) -> ValueError:
    """An error that names the first wrong cell."""
    if not values.ndim:
        return ValueError(f"{name}: {values} {problem}")
    index = tuple(np.argwhere(is_wrong)[0].tolist())
    return OperandError(name, index, f"{values[index]} {problem}")
