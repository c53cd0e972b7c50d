"""`jacobi` and `poisson` on a grid whose rows are split over the boards."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from ..poisson.jacobi import carry_out, needs_conduction
from ..poisson.plate import PlateSolver
from ..poisson.problem import Spacing, check_fixed, check_rows, check_sides, check_spacing
from ..poisson.request import check_request
from ..poisson.solution import GridSolution
from ..poisson.solver import MultigridSolver
from .conduction import prepare_conduction
from .group import Group
from .split_domain import SplitDomain
from .split_rows import stack_rows


def jacobi(
    group: Group,
    u: ArrayLike,
    f: ArrayLike | None,
    h: Spacing,
    iterations: int | None,
    tol: float | None,
    fixed: ArrayLike | None,
    dtype: DTypeLike,
    k: ArrayLike | None = None,
    loss: ArrayLike | None = None,
) -> GridSolution:
    """The grid is all the processes' `u`, stacked in rank order. Each gets back the rows that it gave."""
    hosts = group.hosts
    with hosts.raising_on_all():
        down, _ = check_spacing(h)
        request = check_request(iterations, tol, dtype)
        problem = check_rows(u, f, down, fixed)
    hosts.require_same(h=down, **vars(request))

    if hosts.on_any(needs_conduction(h, k, loss)):
        request.refuse_plain_sweeps()
        with group.operation(uses_ip=True):
            return prepare_conduction(group, problem.u.shape, h, fixed, k, loss).solve(problem.u, f, request)

    given = stack_rows(hosts, problem.u.shape)
    with group.operation(uses_ip=True):
        return carry_out(SplitDomain(group, given, problem.u.shape[1], problem.fixed), problem, request)


def prepare(
    group: Group, shape: Any, h: Spacing, fixed: ArrayLike | None, k: ArrayLike | None, loss: ArrayLike | None
) -> PlateSolver:
    """`shape` and the arrays are of this process's rows. The caller is inside the group's `operation`."""
    hosts = group.hosts
    with hosts.raising_on_all():
        own_shape, (down, _) = check_sides(shape), check_spacing(h)
        own_fixed = check_fixed(fixed, own_shape)
    if hosts.on_any(needs_conduction(h, k, loss)):
        return prepare_conduction(group, shape, h, fixed, k, loss)
    hosts.require_same(h=down)
    if own_fixed is not None:
        own_fixed = own_fixed.copy()  # the user may change theirs
    domain = SplitDomain(group, stack_rows(hosts, own_shape), own_shape[1], own_fixed)
    return MultigridSolver(domain, down, own_fixed)
