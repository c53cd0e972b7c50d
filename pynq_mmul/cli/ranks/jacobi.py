"""`pynq-mmul jacobi` under mpiexec."""

import argparse
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...distributed.hosts import Hosts
from ...distributed.jacobi import jacobi
from ...hardware.jobs.jacobi import JACOBI_MIN_SIDE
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
    """This rank's rows of the files, and the whole grid's shape. Each rank checks its own rows' values."""
    with hosts.raising_on_all():
        h = check_real(poisson.spacing(args), "h", zero_allowed=False)
        whole = _open_files(args, h) if hosts.rank == 0 else None
    own, shape = _scatter_problem(hosts, whole)
    with hosts.raising_on_all(), poisson.naming_files(args, own_rows(hosts, shape[0]).start):
        poisson.check_values(args, check_rows(own.u, own.f, h, own.fixed))
    return own, shape


def _open_files(args: argparse.Namespace, h: float) -> Problem:
    """Checks only their shapes, so that a .npy file can stay on the disk."""
    u = _open(args.grid)
    f = None if args.source is None else _open(args.source)
    fixed = None if args.fixed is None else _open(args.fixed)
    is_grid = u.ndim == 2 and min(u.shape) >= JACOBI_MIN_SIDE
    f_fits = f is None or f.shape in (u.shape, ())
    fixed_fits = fixed is None or fixed.shape == u.shape
    if not (is_grid and f_fits and fixed_fits):
        with poisson.naming_files(args):
            check_grid(u, f, h, fixed)  # refuses it in the words of one process
    return Problem(u, f, h, fixed=fixed)


def _read_conduction(hosts: Hosts, args: argparse.Namespace) -> tuple[Problem, tuple[int, int]]:
    """Rank 0 reads and checks the files whole, since every rank will work out the whole geometry anyway."""
    with hosts.raising_on_all():
        whole = poisson.set_up(args) if hosts.rank == 0 else None
    return _scatter_problem(hosts, whole)


def _scatter_problem(hosts: Hosts, whole: Problem | None) -> tuple[Problem, tuple[int, int]]:
    """Takes rank 0's problem. Returns this rank's rows of it, and the whole grid's shape."""

    def own_part(name: str) -> Any:
        """A number, a pair of spacings, or None goes to every rank as it is."""
        value: Any = getattr(whole, name, None)
        is_grid = hosts.from_first(np.ndim(value) == 2)
        return scatter(hosts, value) if is_grid else hosts.from_first(value)

    own = Problem(**{name: own_part(name) for name in ("u", "f", "h", "fixed", "k", "loss")})
    return own, hosts.from_first(whole.u.shape if whole else None)


def _open(path: str) -> np.ndarray:
    return read_matrix(path) if (array := mapped(path)) is None else array


def _plot(hosts: Hosts, args: argparse.Namespace, solution: GridSolution, shape: tuple[int, int]) -> None:
    """Draws every row and column whose number is a multiple of a step."""
    step = math.ceil(max(shape) / PLOTTED_SIDE)
    first_plotted = -own_rows(hosts, shape[0]).start % step
    parts = list(hosts.gather(solution.u[first_plotted::step, ::step]))
    if hosts.rank == 0:
        figure = replace(solution, u=np.concatenate(parts)).plot()
        figure.axes[0].images[0].set_extent((-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5))
        poisson.save_plot(figure, args.plot)
