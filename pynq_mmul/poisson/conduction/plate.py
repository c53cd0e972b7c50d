"""Conduction as users call it: a plate that `dev.poisson` prepares, or one solve by `dev.jacobi`."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...devices.poisson.levels import PoissonEngine
from ...support.arguments import as_numbers
from ..request import Request, check_request
from ..solution import GridSolution
from .geometry import Spacing, make_geometry
from .solver import ConductionSolver, check_fields


class Plate:
    """A geometry and its materials, which stay on their device for as long as this object lives."""

    def __init__(self, solver: ConductionSolver, operation: Callable[[], AbstractContextManager]) -> None:
        self._solver, self._operation = solver, operation

    @property
    def shape(self) -> tuple[int, int]:
        """Of the grids that `solve` takes. Under MPI those are this rank's rows."""
        return self._solver.geometry.shape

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
        rows = self._solver.geometry.given
        with self._operation():
            with rows.raising_on_all():
                request = check_request(None, tol, dtype)
            rows.require_same(tol=request.tol, dtype=request.dtype)
            return self._solver.solve(u, f, request)

    def __repr__(self) -> str:
        geometry = self._solver.geometry
        rows, columns = geometry.given.shape
        floating = f", {geometry.floating.count:,} floating regions" if geometry.floating else ""
        return f"<Plate {rows}x{columns}, {geometry.free_cells + len(geometry.pins):,} free cells{floating}>"


def solve_once(
    engine: PoissonEngine,
    u: ArrayLike,
    f: ArrayLike | None,
    h: Spacing,
    fixed: ArrayLike | None,
    k: ArrayLike | None,
    loss: ArrayLike | None,
    request: Request,
) -> GridSolution:
    require_solve(request)
    grid = as_numbers(u, "u")
    geometry = make_geometry(grid.shape, h, fixed, k, loss)
    return ConductionSolver(engine.open_conductor, geometry).solve(grid, f, request)


def require_solve(request: Request) -> None:
    if request.plain_sweeps is not None:
        raise ValueError(
            "plain sweeps take no k, no loss and one spacing; to cap a solve's iterations, give tol as well"
        )


def check_conduction(
    u: ArrayLike,
    f: ArrayLike | None,
    h: Spacing,
    fixed: ArrayLike | None,
    k: ArrayLike | None,
    loss: ArrayLike | None,
) -> None:
    """Refuses what `solve_once` would, without a device."""
    grid = as_numbers(u, "u")
    check_fields(make_geometry(grid.shape, h, fixed, k, loss), grid, f)
