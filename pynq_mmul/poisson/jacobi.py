"""`jacobi`: a number of plain sweeps, or a solve by multigrid."""

from numpy.typing import ArrayLike, DTypeLike

from ..devices.backend import Backend
from .domain import Domain, OneDevice
from .problem import Poisson, check_grid
from .request import Request, check_request
from .solution import GridSolution
from .solver import solve
from .sweeps import plain_sweeps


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
    """On one device."""
    request = check_request(iterations, tol, dtype)
    problem = check_grid(u, f, h, fixed)
    return carry_out(OneDevice(backend.poisson_engine(), problem), problem, request)


def carry_out(domain: Domain, problem: Poisson, request: Request) -> GridSolution:
    """On one device or on many."""
    if request.plain_sweeps is None:
        return solve(domain, problem, request)
    return plain_sweeps(domain, problem, request.plain_sweeps)
