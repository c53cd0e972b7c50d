"""A Poisson problem as the user gave it, and its conversion to the float32 arrays that devices take."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..devices.host import as_slices
from ..hardware.jobs.jacobi import JACOBI_MIN_SIDE
from ..support.arguments import OperandError, as_numbers, check_real, require_memory

CELLS_AT_ONCE = 1 << 16  # a band that stays in the cache while it is converted and checked
_BYTES_PER_CELL = 16  # on any device: u before a pass and after it, g, and the result or the coarse levels
_TINY = np.finfo(np.float32).tiny
_QUANTUM = np.float32(2.0**-102)  # adding this and taking it away leaves a multiple of 2**-126


@dataclass(frozen=True, eq=False)
class Poisson:
    """The user's own arrays, for a grid or some of its rows. Their values have not been looked at."""

    u: np.ndarray
    f: np.ndarray  # in the shape of u, or one number
    h: float
    fixed: np.ndarray | None

    def bands(self) -> list[slice]:
        return as_slices(len(self.u), CELLS_AT_ONCE // self.u.shape[1])

    def source(self, rows: slice) -> np.ndarray:
        """`h*h*f`, in float64."""
        return np.multiply(np.broadcast_to(self.f, self.u.shape)[rows], self.h * self.h, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Rounded:
    """A problem as `PoissonEngine.open_levels` takes it."""

    u: np.ndarray
    g: np.ndarray
    g_range: tuple[float, float]
    size: float  # the largest value of either


def check_grid(u: ArrayLike, f: ArrayLike | None, h: float, fixed: ArrayLike | None) -> Poisson:
    grid = as_numbers(u, "u")
    check_shape(grid.shape)
    return check_rows(grid, f, h, fixed)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < JACOBI_MIN_SIDE:
        raise ValueError(f"u must be a 2-D grid of at least 3x3, boundary included, not of shape {shape}")


def check_rows(u: ArrayLike, f: ArrayLike | None, h: float, fixed: ArrayLike | None) -> Poisson:
    spacing, rows = check_real(h, "h", zero_allowed=False), as_numbers(u, "u")
    if rows.ndim != 2 or rows.shape[1] < JACOBI_MIN_SIDE:
        raise ValueError(f"u must be rows of a 2-D grid with at least 3 columns, not of shape {rows.shape}")
    require_memory(rows.shape, _BYTES_PER_CELL, "u")
    source = as_numbers(0 if f is None else f, "f")
    if source.ndim and source.shape != rows.shape:
        raise ValueError(f"f must have the shape of u, {rows.shape}, or be one number, not {source.shape}")
    return Poisson(rows, source, 1.0 if f is None else spacing, check_fixed(fixed, rows.shape))


def for_sweeps(problem: Poisson) -> tuple[np.ndarray, np.ndarray | None]:
    """New arrays `u` and `g`, as `PoissonEngine.open_grid` takes them."""
    u, _ = _as_float32(problem.u, "u", None, _flush_subnormals)
    if problem.fixed is None and not (problem.f.ndim or problem.f or np.signbit(problem.f)):
        return u, None
    g, _ = _as_float32(np.broadcast_to(problem.f, u.shape), "f", problem.h * problem.h, _flush_subnormals)
    return u, _marked(g, problem.fixed)


def for_multigrid(problem: Poisson) -> Rounded:
    rows, columns = problem.u.shape
    f = np.broadcast_to(problem.f, (rows if problem.f.ndim or problem.fixed is not None else 1, columns))
    u, u_range = _as_float32(problem.u, "u", None, _quantise)
    g, g_range = _as_float32(f, "f", problem.h * problem.h, _quantise)
    return Rounded(u, _marked(g, problem.fixed), g_range, max(map(abs, u_range + g_range)))


def require_finite(problem: Poisson) -> None:
    for name, values in ("u", problem.u), ("f", np.atleast_2d(problem.f)):
        if not math.isfinite(values.max(initial=0)) or not math.isfinite(values.min(initial=0)):
            index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
            raise OperandError(name, index, f"{values[index]} is not a finite number")


def effect_of_rounding(problem: Poisson, g: np.ndarray, side: int) -> float:
    """Estimates how far float32 moves the solution, on a grid with this shorter `side`.

    Where the signs of `g` cancel, its rounding errors do not, and those are magnified by up to side² / 8.
    They are summed over blocks, since they need not be random. Those of the residual are.
    """
    block = -(-side // 4)
    starts = range(0, g.shape[1], block)
    sums, squares = np.zeros((len(g) // block + 1, g.shape[1])), 0.0
    is_exact = problem.f.dtype == np.float32 and math.frexp(problem.h)[0] == 0.5
    for rows in problem.bands():
        rounded = g[rows] if problem.fixed is None else np.where(problem.fixed[rows], 0, g[rows])
        squares += float(np.einsum("ij,ij->", rounded, rounded))
        if not is_exact:
            errors = problem.source(rows)
            errors -= g[rows]
            if problem.fixed is not None:
                errors[problem.fixed[rows]] = 0
            for top in range(rows.start // block * block, rows.stop, block):
                sums[top // block] += errors[max(top - rows.start, 0) : top + block - rows.start].sum(axis=0)
    mean_error = np.abs(np.add.reduceat(sums, starts, axis=1)).max() / block**2
    return mean_error * side**2 / 12 + 2.0**-24 * math.sqrt(squares / max(g.size, 1)) * side / 8


def check_fixed(fixed: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if fixed is None:
        return None
    marks = as_numbers(fixed, "fixed")
    if marks.shape != shape:
        raise ValueError(f"fixed must have the shape of u, {shape}, not {marks.shape}")
    if marks.dtype != bool and len(wrong := np.argwhere((marks != 0) & (marks != 1) & (marks != 255))):
        index = tuple(wrong[0].tolist())
        raise OperandError("fixed", index, f"{marks[index]} is neither true (1 or 255) nor false (0)")
    return marks.astype(bool, copy=False) if marks[:, 1:-1].any() else None


def _marked(g: np.ndarray, fixed: np.ndarray | None) -> np.ndarray:
    if fixed is not None:
        np.copyto(g, np.float32(np.nan), where=fixed)
    return g


def _as_float32(
    values: np.ndarray, name: str, scale: float | None, flush: Callable[[np.ndarray], None]
) -> tuple[np.ndarray, tuple[float, float]]:
    """A finite float32 copy, and its range. The product with `scale` is taken in float64."""
    result, low, high = np.empty(values.shape, np.float32), 0.0, 0.0
    with np.errstate(all="ignore"):
        # A product of two float32 values is exact in float64, so taking it in float32 gives the same bits.
        is_single = values.dtype == np.float32 and scale is not None and float(np.float32(scale)) == scale
        product_type = np.float32 if is_single else np.float64
        for rows in as_slices(len(values), CELLS_AT_ONCE // values.shape[1]):
            band = result[rows]
            if scale is None or scale == 1:
                band[...] = values[rows]
            else:
                np.multiply(values[rows], scale, out=band, dtype=product_type, casting="same_kind")
            low, high = float(band.min(initial=low)), float(band.max(initial=high))
            if not math.isfinite(high - low):
                row, column = np.argwhere(~np.isfinite(band))[0].tolist()
                value = values[rows][row, column]
                problem = "overflows float32" if scale is None else "times h*h overflows float32"
                problem = problem if np.isfinite(value) else "is not a finite number"
                raise OperandError(name, (rows.start + row, column), f"{value} {problem}")
            flush(band)
    return result, (low, high)


def _flush_subnormals(band: np.ndarray) -> None:
    size = np.abs(band)
    if size.min() < _TINY:
        band *= size >= _TINY  # times zero keeps the sign


def _quantise(band: np.ndarray) -> None:
    band += _QUANTUM
    band -= _QUANTUM
