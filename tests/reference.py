"""Independent references and random operands."""

import numpy as np


def random_matrix(rng, shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def exact_matmul(a, b, shift=8, dtype=np.int32):
    """NumPy's own product in int64, floor-divided, and saturated for the 8-bit types."""
    result = np.matmul(np.asarray(a).astype(np.int64), np.asarray(b).astype(np.int64)) // 2**shift
    if np.dtype(dtype).itemsize == 1:
        return np.clip(result, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return result


def direct_poisson(u, f=0.0, h=1.0, fixed=None):
    """The exact solution of the five-point equations, by SciPy's sparse LU with two steps of refinement."""
    return poisson_solver(u.shape, fixed)(u, f, h)


def poisson_solver(shape, fixed=None):
    """`direct_poisson` for many problems with one geometry."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    free = np.pad(np.ones(np.subtract(shape, 2), bool), 1)
    free &= True if fixed is None else ~fixed
    down, across = (sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n)) for n in shape)
    equations = sparse.kronsum(across, down, "csr")[free.ravel()][:, free.ravel()].tocsc()
    factors = splu(equations) if free.any() else None

    def solve(u, f=0.0, h=1.0):
        x, g = np.where(free, 0, u).astype(np.longdouble), h * h * np.asarray(f, float)
        for _ in range(3 if factors else 0):
            residual = np.pad(np.diff(x[1:-1], 2, axis=1) + np.diff(x[:, 1:-1], 2, axis=0), 1) + g
            x[free] += factors.solve(residual[free].astype(float))
        return x.astype(float)

    return solve
