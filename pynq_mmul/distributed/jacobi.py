"""`jacobi` on a grid whose rows are split over the boards."""

from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..poisson.problem import check_rows, check_shape, for_sweeps
from ..poisson.request import check_request
from ..poisson.solution import GridSolution
from ..poisson.solver import prepare, solve_poisson
from ..poisson.sweeps import sweep
from .group import Group
from .multigrid import SplitDomain
from .slabs import SlabGrid, split_grid


def jacobi(
    group: Group,
    u: ArrayLike,
    f: ArrayLike | None,
    h: float,
    iterations: int | None,
    tol: float | None,
    fixed: ArrayLike | None,
    dtype: DTypeLike,
) -> GridSolution:
    """The grid is all the processes' `u`, stacked in rank order. Each gets back the rows that it gave."""
    hosts = group.hosts
    with hosts.raising_on_all():
        request, problem = check_request(iterations, tol, dtype), check_rows(u, f, h, fixed)
        count = request.plain_sweeps
        converted: Any = prepare(problem, request) if count is None else list(for_sweeps(problem))
    rows, columns = problem.u.shape
    hosts.require_same(**{"the number of columns": columns}, h=float(h), **vars(request))
    given = [range(*ends) for ends in pairwise([0, *accumulate(hosts.allgather(rows))])]
    check_shape((given[-1].stop, columns))
    if count is not None:
        return _sweep(group, given, converted, count)
    domain = SplitDomain(group, given, columns, problem.fixed)
    with group.operation(uses_ip=True):
        return solve_poisson(domain, problem, converted, request)


def _sweep(group: Group, given: Sequence[range], arrays: list[Any], count: int) -> GridSolution:
    """It takes `u` and `g` out of `arrays`, so that they go once a device has copied them."""
    hosts, (g, u) = group.hosts, (arrays.pop(), arrays.pop())
    split, boards = split_grid((given[-1].stop, u.shape[1]), group), len(group.local_ranks)
    spans = [split.rows(rank * boards, boards) for rank in range(hosts.size)]
    held = [span.held for span in spans]
    if hosts.maximum(g is not None):
        g = hosts.move_rows(np.zeros_like(u) if g is None else g, given, held)
    u = hosts.move_rows(u, given, held)
    with group.operation(uses_ip=True), closing(SlabGrid(group, split, u, g)) as grid:
        del u, g
        outcome = sweep(grid, count, len(held[hosts.rank]) * split.shape[1])
        result = grid.read()
    return GridSolution(**vars(outcome), u=hosts.move_rows(result, [span.owned for span in spans], given))
