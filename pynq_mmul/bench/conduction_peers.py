"""What else solves a conduction problem: PyAMG, and SciPy's sparse LU."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..poisson.conduction.examples import Example
from ..poisson.conduction.geometry import make_geometry

ACCURACY = 1e-6  # of the largest |u|
PYAMG_METHODS = {
    "classical": "ruge_stuben_solver",
    "smoothed aggregation": "smoothed_aggregation_solver",
    "root-node": "rootnode_solver",
}
MAX_STEPS = 200


class Trial(NamedTuple):
    """How one of PyAMG's methods reached ACCURACY."""

    method: str
    steps: int
    seconds: float


class SparseSystem:
    """An example's free cells as `a @ x = b`. It is assembled here, off the peers' clocks."""

    def __init__(self, example: Example) -> None:
        from scipy import sparse

        self._geometry = geometry = make_geometry(example.u.shape, **example.geometry)
        self._u, free, columns = example.u.astype(np.float64), geometry.free.ravel(), example.u.shape[1]
        faces = sparse.diags([geometry.east.ravel()[:-1], geometry.south.ravel()[:-columns]], [1, columns])
        faces = (faces + faces.T).tocsr()
        rows = (sparse.diags(np.ravel(faces.sum(axis=1)) + geometry.loss.ravel()) - faces).tocsr()[free]
        rows /= geometry.scale
        self._a, self._from_held = rows[:, free], -(rows[:, ~free] @ self._u.ravel()[~free])
        self._b = self._right_side(example.f)

    def by_pyamg(self, method: str, steps: int | None, callback: Any = None) -> np.ndarray:
        """Sets up, and takes so many steps of conjugate gradients, or all that float64 can use."""
        import pyamg

        solver = getattr(pyamg, PYAMG_METHODS[method])(self._a)
        x = solver.solve(self._b, tol=1e-12, maxiter=steps or MAX_STEPS, accel="cg", callback=callback)
        return self._grid(x)

    def kept_pyamg(self, tol: float = 1e-7) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """Sets up the classical method. Solves from a first guess for a source, to a residual of `tol`."""
        import pyamg

        solver = pyamg.ruge_stuben_solver(self._a)

        def solve(u: np.ndarray, f: np.ndarray | None) -> np.ndarray:
            guess = u[self._geometry.free].astype(np.float64)
            return self._grid(solver.solve(self._right_side(f), guess, tol, MAX_STEPS, accel="cg"))

        return solve

    def best_pyamg(self, exact: np.ndarray) -> Trial:
        """The quickest method, with the fewest steps. A user could not know these, so this favours PyAMG."""
        return min((self._trial(method, exact) for method in PYAMG_METHODS), key=lambda trial: trial.seconds)

    def factorised(self) -> Callable[[np.ndarray | None], np.ndarray]:
        """Solves for a source. The ordering is SuperLU's best for a symmetric matrix."""
        from scipy.sparse.linalg import splu

        factors = splu(self._a.tocsc(), permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
        return lambda f: self._grid(factors.solve(self._right_side(f)))

    def _trial(self, method: str, exact: np.ndarray) -> Trial:
        errors, allowed = [], ACCURACY * np.abs(exact).max()

        def note_error(x: np.ndarray) -> None:
            errors.append(np.abs(self._grid(x) - exact).max())
            if errors[-1] <= allowed:
                raise StopIteration

        started = time.perf_counter()
        with suppress(StopIteration):
            self.by_pyamg(method, None, note_error)
        return Trial(method, len(errors), time.perf_counter() - started)

    def _right_side(self, f: np.ndarray | None) -> np.ndarray:
        return self._from_held if f is None else self._from_held + f[self._geometry.free]

    def _grid(self, x: np.ndarray) -> np.ndarray:
        u, floating = self._u.copy(), self._geometry.floating
        u[self._geometry.free] = x
        if floating:
            u += floating.spread((floating.sums(self._u) - floating.sums(u)) / floating.sizes())
        return u
