"""`jacobi` on a grid whose rows are split over the boards."""

from numpy.typing import ArrayLike, DTypeLike

from ..poisson.conduction.geometry import Spacing, check_spacing
from ..poisson.conduction.plate import require_solve
from ..poisson.jacobi import carry_out
from ..poisson.problem import check_rows
from ..poisson.request import check_request
from ..poisson.solution import GridSolution
from .conduction import prepare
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
        down, across = check_spacing(h)
        request = check_request(iterations, tol, dtype)
        problem = check_rows(u, f, down, fixed)
    hosts.require_same(h=down, **vars(request))

    if hosts.on_any(k is not None or loss is not None or down != across):
        require_solve(request)
        with group.operation(uses_ip=True):
            return prepare(group, problem.u.shape, h, fixed, k, loss).solve(problem.u, f, request)

    given = stack_rows(hosts, problem.u.shape)
    with group.operation(uses_ip=True):
        return carry_out(SplitDomain(group, given, problem.u.shape[1], problem.fixed), problem, request)
