"""`jacobi` on a grid whose rows are split over the boards."""

from itertools import accumulate, pairwise

from numpy.typing import ArrayLike, DTypeLike

from ..poisson.conduction.geometry import Spacing, check_spacing
from ..poisson.jacobi import carry_out
from ..poisson.problem import check_rows, check_shape
from ..poisson.request import check_request
from ..poisson.solution import GridSolution
from .group import Group
from .split_domain import SplitDomain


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
        if k is not None or loss is not None or down != across:
            raise ValueError("k, loss and two spacings need a single device; rings and MPI do not take them")
        request, problem = check_request(iterations, tol, dtype), check_rows(u, f, down, fixed)
    rows, columns = problem.u.shape
    hosts.require_same(**{"the number of columns": columns}, h=down, **vars(request))
    given = [range(*ends) for ends in pairwise([0, *accumulate(hosts.allgather(rows))])]
    check_shape((given[-1].stop, columns))
    with group.operation(uses_ip=True):
        return carry_out(SplitDomain(group, given, columns, problem.fixed), problem, request)
