"""Dense systems: a Krylov method around Jacobi steps, whose 8-bit products the device does.

With each row divided by its diagonal, the system is x = M x + c. The device holds M rounded to 8 bits, and
an inner search solves that nearby system to two digits. Each such solution is one direction of an outer
search, whose products the host takes in float64.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..devices.backend import LONGEST_EXACT_K, Backend
from ..devices.host import as_slices
from ..support.arguments import OperandError, as_numbers, check_iterations, check_real, require_memory
from ..support.convergence import Stop
from ..support.progress import Progress
from .krylov import SearchSpace, norms
from .matmul import matmul
from .solutions import SystemSolution
from .weights import Weights

DEFAULT_ITERATIONS = 100_000
MATRIX_LEVELS = 127
VECTOR_LEVELS = 127 * 256  # two int8 rows, which the engine multiplies at once
INNER_GAIN = 300.0  # about all that an 8-bit matrix is good for
OUTER_GAIN = 1e13  # about all that the outer search's own record of its residual is good for
BETTER = 0.9  # a restart that leaves more than this share of the residual has stalled
UNSOLVED = 1e-3  # if a search of every direction leaves this residual, the matrix is singular in float64
_HELD_BYTES = 3  # for each entry of A: its 8 bits, and the device's copies of them
_ELEMENTS_AT_ONCE = 1 << 16


class _NearbySystem:
    """The system with M in 8 bits, and a scale for each of its rows."""

    def __init__(self, backend: Backend, a: np.ndarray, sides: int) -> None:
        self.products = 0
        self._space = SearchSpace(sides, len(a))
        self._scales = np.empty(len(a))
        levels, diagonal = np.empty(a.shape, np.int8), a.diagonal().copy()
        for rows in as_slices(len(a), _ELEMENTS_AT_ONCE // len(a)):
            block = a[rows].copy()
            np.fill_diagonal(block[:, rows], 0)
            largest = np.maximum(block.max(axis=1), -block.min(axis=1))
            self._scales[rows] = largest / diagonal[rows] / -MATRIX_LEVELS
            block *= (MATRIX_LEVELS / np.maximum(largest, MATRIX_LEVELS * np.finfo(float).tiny))[:, None]
            levels[rows] = np.rint(block, out=block)
        if not np.isfinite(self._scales).all():
            _require_finite(a, "A")
            row = int(np.isfinite(self._scales).argmin())
            raise ValueError(f"row {row} of A overflows float64 when it is divided by its diagonal")
        self._weights = Weights(backend, levels.T)

    def solve(self, c: np.ndarray, limit: int, progress: Progress) -> np.ndarray:
        """Roughly, and without taking `products` past `limit`. Directions are kept for the next call."""
        space, goal = self._space, norms(c) / INNER_GAIN
        space.start(c)
        for _ in range(min(space.capacity, limit - self.products)):
            if (norms(space.residual) <= goal).all() or not space.extend(*self._multiply(space.wanted)):
                break
            progress.advance()
        return space.x + space.residual  # one more Jacobi step, which needs no product

    def _multiply(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A vector of 16-bit integers along `x`, and its exact product with I - M."""
        levels = np.rint(x / _largest(x) * VECTOR_LEVELS)
        high = np.rint(levels / 256 + 2**-10)
        rows = np.concatenate([high, levels - 256 * high]).astype(np.int8)
        sums = matmul(self._weights.backend, rows, self._weights, 0, None, None)
        self.products += 1
        return levels, levels - (256.0 * sums[: len(x)] + sums[len(x) :]) * self._scales


def solve(backend: Backend, a: ArrayLike, b: ArrayLike, tol: float, iterations: int | None) -> SystemSolution:
    tol = check_real(tol, "tol", zero_allowed=True)
    limit = DEFAULT_ITERATIONS if iterations is None else check_iterations(iterations)
    matrix, sides = _check_system(a, b)
    with np.errstate(all="ignore"), Progress("solve", unit="iterations") as progress:
        c = sides.reshape(len(matrix), -1).T / matrix.diagonal()  # a row for each right-hand side
        size = _largest(c)
        _require_finite_solution(size)
        nearby = _NearbySystem(backend, matrix, len(c))
        x, residual, stop, history = _search(matrix, nearby, c / size, tol, limit, progress)
        x *= size
        _require_finite_solution(x)
    return SystemSolution(x.T.reshape(sides.shape), nearby.products, residual, stop, tuple(history))


def _search(
    a: np.ndarray, nearby: _NearbySystem, c: np.ndarray, tol: float, limit: int, progress: Progress
) -> tuple[np.ndarray, float, Stop, list[tuple[int, float]]]:
    """Restarts the outer search from the true residual, for as long as that helps."""
    diagonal, space = a.diagonal().copy(), SearchSpace(*c.shape)
    # The rows as given should meet tol too, where float64 lets them.
    bounds = tol * np.minimum(1, _largest(c * diagonal) / np.abs(diagonal))
    x, left = np.zeros_like(c), c
    history = [(0, float(np.abs(c).max()))]
    stalled = False
    while not (stalled or nearby.products == limit or (np.abs(left) <= bounds).all()):
        space.count = 0
        space.start(left)
        goal = np.maximum(bounds, _largest(left) / OUTER_GAIN)
        for _ in range(space.capacity):
            direction = nearby.solve(space.wanted / _largest(space.wanted), limit, progress)
            if not space.extend(direction, direction @ a.T / diagonal):
                break
            history.append((nearby.products, float(np.abs(space.residual).max())))
            progress.advance(0, f"residual {history[-1][1]:.3g}")
            if nearby.products == limit or (np.abs(space.residual) <= goal).all():
                break
        tried = x + space.x
        tried_left = c - tried @ a.T / diagonal
        gains = norms(tried_left) / norms(left)
        stalled = not (gains < BETTER).any()
        x, left = np.where(gains < 1, tried, x), np.where(gains < 1, tried_left, left)

    residual = float(np.abs(left).max())
    history[-1] = nearby.products, residual
    stop = Stop.CONVERGED if residual <= tol else Stop.LIMIT if nearby.products == limit else Stop.STALLED
    if stop is Stop.STALLED and residual > UNSOLVED and space.capacity == len(a):
        raise ValueError(
            f"it cannot converge, as A is singular or nearly so: the residual stays at {residual:.3g}"
        )
    return x, residual, stop, history


def _check_system(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    matrix, sides = as_numbers(a, "A"), as_numbers(b, "b")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"A must be a square matrix, not of shape {matrix.shape}")
    n = len(matrix)
    if sides.ndim not in (1, 2) or len(sides) != n or not sides.size:
        raise ValueError(f"b must have shape ({n},) or ({n}, k) to match A, not {sides.shape}")
    if n > LONGEST_EXACT_K:
        raise ValueError(f"solve takes at most {LONGEST_EXACT_K:,} unknowns, not {n:,}")
    require_memory(matrix.shape, matrix.itemsize + _HELD_BYTES + 8 * (matrix.dtype != np.float64), "A")
    _require_finite(sides, "b")
    if not np.isfinite(matrix.diagonal()).all():
        _require_finite(matrix, "A")
    if not matrix.diagonal().all():
        row = int(np.flatnonzero(matrix.diagonal() == 0)[0])
        raise OperandError("A", (row, row), "Jacobi iteration cannot divide by a zero on the diagonal")
    return matrix.astype(np.float64, copy=False), sides


def _require_finite(values: np.ndarray, name: str) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise OperandError(name, index, f"{values[index]} is not a finite number")


def _largest(rows: np.ndarray) -> np.ndarray:
    """Each row's largest magnitude as a column to divide by, so 1 for a row of zeros."""
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    return np.where(sizes == 0, 1.0, sizes)


def _require_finite_solution(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError("the solution overflows float64; scale b down")
