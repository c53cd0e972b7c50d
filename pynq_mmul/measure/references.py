"""Random operands, the results that NumPy gives for them, and the checks against those."""

import numpy as np
from numpy.typing import ArrayLike

from .. import api
from ..errors import DeviceError
from ..poisson.solution import GridSolution


def random_integers(rng: np.random.Generator, shape: tuple[int, ...], dtype: type = np.uint8) -> np.ndarray:
    """Over the type's whole range."""
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_operands(m: int, k: int, n: int, b_type: type = np.int8) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 A and a B, the same on every run."""
    rng = np.random.default_rng([m, k, n])
    return random_integers(rng, (m, k)), random_integers(rng, (k, n), b_type)


def random_grids(rows: int, columns: int) -> np.ndarray:
    """A float32 `u` and `f`, the same on every run."""
    return np.random.default_rng([rows, columns]).standard_normal((2, rows, columns), np.float32)


def reference_matmul(a: np.ndarray, b: np.ndarray, shift: int = 8, dtype: type = np.int32) -> np.ndarray:
    """In float64, which holds these sums exactly and is far quicker than NumPy's integers."""
    limits: np.iinfo = np.iinfo(dtype)
    sums = np.matmul(a.astype(np.float64), b.astype(np.float64))
    return np.clip(np.floor(sums / 2**shift), limits.min, limits.max).astype(dtype)


def reference_sweeps(u: ArrayLike, f: ArrayLike | None, iterations: int, h: float = 1.0) -> GridSolution:
    """Plain sweeps on the numpy device."""
    with api.open("numpy") as host:
        return host.jacobi(u, f, h, iterations=iterations)


def same_bits(found: np.ndarray, expected: np.ndarray) -> bool:
    """Unlike `==`, it tells -0.0 from 0.0."""
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    return np.array_equal(_bits(found), _bits(expected))


def require_same(found: ArrayLike, expected: ArrayLike, source: str) -> None:
    """Raises DeviceError unless the two have the same shape, type and bits. `source` gave `found`."""
    found, expected = np.asarray(found), np.asarray(expected)
    if same_bits(found, expected):
        return
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        fault = f"it is {found.dtype} of shape {found.shape}, not {expected.dtype} of shape {expected.shape}"
    else:
        wrong = np.argwhere(_bits(found) != _bits(expected))
        first = tuple(wrong[0].tolist())
        fault = (
            f"{len(wrong):,} of {expected.size:,} values differ from NumPy's; "
            f"at {first} it gave {found[first]}, not {expected[first]}"
        )
    raise DeviceError(f"{source} gave a wrong result: {fault}")


def require_same_sweeps(found: GridSolution, expected: GridSolution, source: str) -> None:
    require_same(found.u, expected.u, source)
    require_same(found.change, expected.change, source)


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")
