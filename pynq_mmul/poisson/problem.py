"""A Poisson problem as the user gave it, and the checks on its shapes and types."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..hardware.jobs.jacobi import JACOBI_MIN_SIDE
from ..support.arguments import (
    OperandError,
    as_numbers,
    check_real,
    check_whole,
    require_finite,
    require_memory,
)

_BYTES_PER_CELL = 16  # on any device: u before a pass and after it, g, and the result or the coarse levels

Spacing = float | tuple[float, float]


@dataclass(frozen=True, eq=False)
class Poisson:
    """The user's own arrays, for a grid or some of its rows. Their values have not been looked at."""

    u: np.ndarray
    f: np.ndarray  # in the shape of u, or one number
    h: float
    fixed: np.ndarray | None  # None is quicker than a mask that adds nothing to the boundary

    def source(self, rows: slice, out: np.ndarray) -> np.ndarray:
        """`g = h*h*f`, in float64."""
        f = np.broadcast_to(self.f, self.u.shape)
        return np.multiply(f[rows], self.h * self.h, out=out, dtype=np.float64)

    def require_finite(self) -> None:
        require_finite(self.u, "u")
        require_finite(np.atleast_2d(self.f), "f")


def check_grid(u: ArrayLike, f: ArrayLike | None, h: float, fixed: ArrayLike | None) -> Poisson:
    """A whole grid."""
    grid = as_numbers(u, "u")
    check_shape(grid.shape)
    return replace(check_rows(grid, f, h, None), fixed=check_obstacles(fixed, grid.shape))


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < JACOBI_MIN_SIDE:
        raise ValueError(f"u must be a 2-D grid of at least 3x3, boundary included, not of shape {shape}")


def check_sides(shape: Any) -> tuple[int, int]:
    """Of a grid, or of any of its rows."""
    if np.ndim(shape) != 1:
        raise TypeError(f"shape must be (rows, columns), not {shape!r}")
    sides = tuple(check_whole(side, "each side of shape") for side in shape)
    if len(sides) != 2 or min(sides) < 0:
        check_shape(sides)
    return sides[0], sides[1]


def check_spacing(h: Any) -> tuple[float, float]:
    """Down and across."""
    spacings = list(h) if np.ndim(h) == 1 else [h, h]
    if len(spacings) != 2:
        raise ValueError(f"h must be one number, or the two spacings (down, across), not {h!r}")
    down, across = (check_real(spacing, "h", zero_allowed=False) for spacing in spacings)
    return down, across


def check_rows(u: ArrayLike, f: ArrayLike | None, h: float, fixed: ArrayLike | None) -> Poisson:
    """Any rows of a grid, whose first and last need not be its boundary."""
    spacing, rows = check_real(h, "h", zero_allowed=False), as_numbers(u, "u")
    if rows.ndim != 2 or rows.shape[1] < JACOBI_MIN_SIDE:
        raise ValueError(f"u must be rows of a 2-D grid with at least 3 columns, not of shape {rows.shape}")
    require_memory(rows.shape, _BYTES_PER_CELL, "u")
    source = check_number_or_grid(0 if f is None else f, "f", rows.shape)
    return Poisson(rows, source, 1.0 if f is None else spacing, check_fixed(fixed, rows.shape))


def check_number_or_grid(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    numbers = as_numbers(values, name)
    if numbers.ndim and numbers.shape != shape:
        raise ValueError(f"{name} must have the grid's shape, {shape}, or be one number, not {numbers.shape}")
    return numbers


def check_obstacles(fixed: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """A whole grid's mask, or None if it fixes nothing but the outer ring."""
    mask = check_fixed(fixed, shape)
    return mask if mask is not None and mask[1:-1, 1:-1].any() else None


def check_fixed(fixed: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """The mask of any rows, as booleans, or None if it fixes nothing but their ends."""
    if fixed is None:
        return None
    marks = as_numbers(fixed, "fixed")
    if marks.shape != shape:
        raise ValueError(f"fixed must have the grid's shape, {shape}, not {marks.shape}")
    if marks.dtype != bool and (is_wrong := (marks != 0) & (marks != 1) & (marks != 255)).any():
        index = tuple(np.argwhere(is_wrong)[0].tolist())
        raise OperandError("fixed", index, f"{marks[index]} is neither true (1 or 255) nor false (0)")
    return marks.astype(bool, copy=False) if marks[:, 1:-1].any() else None
