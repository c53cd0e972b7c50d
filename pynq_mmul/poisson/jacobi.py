"""`jacobi` on one device: a number of plain sweeps, or a solve by multigrid."""

from contextlib import closing

from numpy.typing import ArrayLike, DTypeLike

from ..devices.backend import Backend
from .problem import check_grid, for_sweeps
from .request import check_request
from .solution import GridSolution
from .solver import OneDevice, prepare, solve_poisson
from .sweeps import sweep


def jacobi(
    backend: Backend,
    u: ArrayLike,
    f: ArrayLike | None,
    h: float,
    iterations: int | None,
    tol: float | None,
    fixed: ArrayLike | None,
    dtype: DTypeLike,
) -> GridSolution:
    request = check_request(iterations, tol, dtype)
    problem = check_grid(u, f, h, fixed)
    if request.plain_sweeps is None:
        return solve_poisson(OneDevice(backend, problem), problem, prepare(problem, request), request)
    with closing(backend.poisson_engine().open_grid(*for_sweeps(problem))) as grid:
        return GridSolution(**vars(sweep(grid, request.plain_sweeps, problem.u.size)), u=grid.read())
