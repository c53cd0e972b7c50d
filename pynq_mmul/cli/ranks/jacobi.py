"""`pynq-mmul jacobi` under mpiexec."""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from ...distributed.hosts import Hosts
from ...distributed.jacobi import jacobi
from ...operations.problems import Problem
from ...poisson.problem import check_grid, check_rows
from ...poisson.solution import GridSolution
from ...support.arguments import check_real
from .. import poisson
from ..matrix_files import read_matrix
from .command import mapped, open_group, own_rows, run_on_ranks, scatter, write_rows

PLOTTED_SIDE = 2048  # a larger grid is thinned for its plot


def run_ranks(args: argparse.Namespace) -> int:
    return run_on_ranks(_solve, args)


def _solve(hosts: Hosts, args: argparse.Namespace) -> int:
    with hosts.raising_on_all():
        if hosts.rank == 0:
            poisson.check_arguments(args)
    if args.grid is None:
        shape = args.size or poisson.DEFAULT_SIZE
        with hosts.raising_on_all():
            problem = poisson.built_in(args, own_rows(hosts, shape[0]))
    elif poisson.is_conduction(args):
        problem, shape = _read_conduction(hosts, args)
    else:
        problem, shape = _read_slabs(hosts, args)

    with open_group(hosts, args, "jacobi") as group:
        solution = jacobi(group, *poisson.arguments_of_jacobi(args, problem), k=problem.k, loss=problem.loss)
    write_rows(hosts, solution.u, args.output)
    distances = hosts.allgather(poisson.distance_from_exact(problem, solution))
    whole = replace(solution, u=np.broadcast_to(np.float32(0), shape))  # which is here only for its shape
    poisson.say_outcome(whole, None if problem.exact is None else max(distances))
    if args.plot is not None:
        _plot(hosts, args, solution, shape)
    return poisson.exit_status(solution)


def _read_slabs(hosts: Hosts, args: argparse.Namespace) -> tuple[Problem, tuple[int, int]]:
    u = f = fixed = None
    with hosts.raising_on_all():
        h = check_real(poisson.spacing(args), "h", zero_allowed=False)
        if hosts.rank == 0:
            u, f, fixed = (
                _open(args.grid),
                *(None if path is None else _open(path) for path in (args.source, args.fixed)),
            )
            with poisson.naming_files(args):
                shapes = {
                    array.shape
                    for array in (f, fixed)
                    if array is not None and (array.ndim or array is fixed)
                }
                if u.ndim != 2 or min(u.shape) < 3 or shapes - {u.shape}:
                    check_grid(u, f, h, fixed)  # refuses it in the words of one process
            f = f if f is None or f.ndim else np.broadcast_to(f, u.shape)
    shape = hosts.allgather(None if u is None else u.shape)[0]
    u, f, fixed = scatter(hosts, u), args.source and scatter(hosts, f), args.fixed and scatter(hosts, fixed)
    with hosts.raising_on_all(), poisson.naming_files(args, own_rows(hosts, shape[0]).start):
        poisson.check_values(args, check_rows(u, f, h, fixed))
    return Problem(u, f, h, fixed=fixed), shape


def _read_conduction(hosts: Hosts, args: argparse.Namespace) -> tuple[Problem, tuple[int, int]]:
    """Rank 0 reads and checks the files whole, since every rank will work out the whole geometry anyway."""
    with hosts.raising_on_all():
        whole = poisson.set_up(args) if hosts.rank == 0 else None

    def own_part(name: str) -> Any:
        """This rank's rows of a grid. A number, or None, goes to all as it is."""
        value: Any = getattr(whole, name, None)
        return scatter(hosts, value) if hosts.from_first(np.ndim(value)) else hosts.from_first(value)

    parts = {name: own_part(name) for name in ("u", "f", "fixed", "k", "loss")}
    return Problem(h=poisson.spacing(args), **parts), hosts.from_first(whole and whole.u.shape)


def _open(path: str) -> np.ndarray:
    return read_matrix(path) if (array := mapped(path)) is None else array


def _plot(hosts: Hosts, args: argparse.Namespace, solution: GridSolution, shape: tuple[int, int]) -> None:
    step = -(-max(shape) // PLOTTED_SIDE)
    parts = list(hosts.gather(solution.u[-own_rows(hosts, shape[0]).start % step :: step, ::step]))
    if hosts.rank == 0:
        figure = replace(solution, u=np.concatenate(parts)).plot()
        figure.axes[0].images[0].set_extent((-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5))
        poisson.save_plot(figure, args.plot)
