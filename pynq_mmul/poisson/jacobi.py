"""`jacobi` and `poisson` on one device, and their choice of method: plain sweeps, multigrid or conduction."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from ..devices.poisson.levels import PoissonEngine
from ..support.arguments import as_numbers
from .conduction.geometry import make_geometry
from .conduction.solver import ConductionSolver
from .domain import Domain, OneDevice
from .plate import PlateSolver
from .problem import Poisson, Spacing, check_grid, check_obstacles, check_shape, check_sides, check_spacing
from .request import Request, check_request
from .solution import GridSolution
from .solver import MultigridSolver, solve
from .sweeps import plain_sweeps


def needs_conduction(h: Spacing, k: ArrayLike | None, loss: ArrayLike | None) -> bool:
    """Plain sweeps and multigrid take only one material with no loss, and square cells."""
    down, across = check_spacing(h)
    return k is not None or loss is not None or down != across


def jacobi(
    engine: PoissonEngine,
    u: ArrayLike,
    f: ArrayLike | None,
    h: Spacing,
    iterations: int | None,
    tol: float | None,
    fixed: ArrayLike | None,
    dtype: DTypeLike,
    k: ArrayLike | None,
    loss: ArrayLike | None,
) -> GridSolution:
    """One solve, or a number of plain sweeps."""
    request = check_request(iterations, tol, dtype)
    if needs_conduction(h, k, loss):
        request.refuse_plain_sweeps()
        grid = as_numbers(u, "u")
        return prepare(engine, grid.shape, h, fixed, k, loss).solve(grid, f, request)
    problem = check_grid(u, f, check_spacing(h)[0], fixed)
    return carry_out(OneDevice(engine, problem.u.shape, problem.fixed), problem, request)


def prepare(
    engine: PoissonEngine,
    shape: Any,
    h: Spacing,
    fixed: ArrayLike | None,
    k: ArrayLike | None,
    loss: ArrayLike | None,
) -> PlateSolver:
    """A geometry's solver, by the same method as `jacobi` would use."""
    if needs_conduction(h, k, loss):
        return ConductionSolver(engine.open_conductor, make_geometry(shape, h, fixed, k, loss))
    sides = check_sides(shape)
    check_shape(sides)
    obstacles = check_obstacles(fixed, sides)
    if obstacles is not None:
        obstacles = obstacles.copy()  # the user may change theirs
    return MultigridSolver(OneDevice(engine, sides, obstacles), check_spacing(h)[0], obstacles)


def carry_out(domain: Domain, problem: Poisson, request: Request) -> GridSolution:
    """Plain sweeps or multigrid, on one device or on many."""
    if request.plain_sweeps is None:
        return solve(domain, problem, request)
    return plain_sweeps(domain, problem, request.plain_sweeps)
