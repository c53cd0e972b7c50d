"""What `dev.poisson` returns: a geometry that is prepared once, and solved many times."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .given_rows import GivenRows
from .request import Request, check_request
from .solution import GridSolution


class PlateSolver(Protocol):
    """Either method for one geometry: `MultigridSolver` or `ConductionSolver`."""

    given: GivenRows

    def solve(self, u: ArrayLike, f: ArrayLike | None, request: Request) -> GridSolution: ...

    def describe(self) -> str: ...


class Plate:
    """A prepared geometry. Any memory that it has on its device is freed when this object goes."""

    def __init__(self, solver: PlateSolver, operation: Callable[[], AbstractContextManager]) -> None:
        self._solver, self._operation = solver, operation

    @property
    def shape(self) -> tuple[int, int]:
        """Of the grids that `solve` takes. Under MPI those are this rank's rows."""
        return self._solver.given.own_shape

    def solve(
        self,
        u: ArrayLike,
        f: ArrayLike | None = None,
        tol: float | None = None,
        dtype: DTypeLike = np.float32,
    ) -> GridSolution:
        """Solves -∇·(k∇u) + loss·u = f. `u` gives the held cells' values, and a first guess at the rest.

        Each of `u` and `f` is a grid or one number. `tol` and `dtype` are as for `jacobi`.
        """
        given = self._solver.given
        with self._operation():
            with given.raising_on_all():
                request = check_request(None, tol, dtype)
            given.require_same(tol=request.tol, dtype=request.dtype)
            return self._solver.solve(u, f, request)

    def __repr__(self) -> str:
        rows, columns = self._solver.given.shape
        return f"<Plate {rows}x{columns}, {self._solver.describe()}>"
