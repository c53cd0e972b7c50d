"""The `poisson` suite: whole solves to the default accuracy. Each is checked against another solver."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import api
from ..devices.poisson.levels import HALO, Method
from ..distributed.ring import cluster
from ..errors import DeviceError
from ..hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.projection import count_cycles, project
from ..measure.references import require_same
from ..measure.timer import best_seconds, time_in_turns
from ..operations.problems import Problem, hot_edge, obstacle
from ..operations.run import duration
from ..poisson.coarsening import cycle_steps, level_shapes
from ..poisson.conversion import FirstGuess, RightHandSide
from ..poisson.domain import OneDevice
from ..poisson.problem import check_grid
from ..poisson.solution import GridSolution
from ..support.table import Table
from . import Settings
from .ethernet_model import ASSUMPTIONS, GridCall
from .poisson_peers import AlgebraicMultigrid, sine_transform, torch_has_a_gpu, torch_sine_transform

HOST_SHAPES = [(1000, 1500), (500, 700), (1024, 1024), (3000, 2000)]
HOST_SHAPES_FOR_TRANSFORM = [(1025, 1025), (2049, 2049), (4097, 4097)]  # it is at its best on 2**k + 1
OBSTACLE_SHAPE = (1000, 1000)
GPU_SHAPES = [(1025, 1025), (3001, 2003), (4000, 6000), (8193, 8193)]
BOARD_SHAPE = (1024, 1024)
RING_BOARDS = 8
SLAB_SHAPE = (1024, 256)  # on each of those. A narrow grid is quicker to simulate
QUICK_SHAPE = (45, 70)
SCIPY, TORCH = "scipy.fft", "PyTorch on the GPU"
TRANSFORMS: dict[str, Callable[[Problem], np.ndarray]] = {SCIPY: sine_transform, TORCH: torch_sine_transform}


def run(settings: Settings) -> Iterator[Table]:
    if find_spec("scipy") is None:
        raise DeviceError("the poisson suite checks its answers with SciPy: pip install scipy pyamg")
    name = settings.device or ("fpga" if api.default_device() == "fpga" else "opencl")
    with api.open(name, settings.config) as dev:
        if dev.simulated:
            yield _in_cycles(dev, settings.quick)
        else:
            runtime = getattr(dev.backend, "runtime", None)
            if runtime and not runtime.shares_memory:
                yield _on_the_device(dev, settings.quick)
                if torch_has_a_gpu():
                    yield _beside_transform(dev, TORCH, GPU_SHAPES, settings.quick)
            yield _beside_transform(dev, SCIPY, HOST_SHAPES + HOST_SHAPES_FOR_TRANSFORM, settings.quick)
            if find_spec("pyamg"):
                yield _beside_pyamg(dev, settings.quick)
    if name == "rtl":
        yield _on_a_ring(settings)


def heated_plate(rows: int, columns: int) -> Problem:
    """A hot edge, and a source that differs from cell to cell."""
    source = 20 * np.random.default_rng([rows, columns]).random((rows, columns), np.float32)
    return replace(hot_edge(rows, columns), f=source)


def _solve(dev: Any, problem: Problem) -> GridSolution:
    return dev.jacobi(problem.u, problem.f, problem.h, fixed=problem.fixed)


def _error(u: np.ndarray, exact: np.ndarray) -> float:
    return float(np.abs(u - exact).max() / np.abs(exact).max())


def _checked(dev: Any, problem: Problem, exact: np.ndarray) -> tuple[GridSolution, float]:
    solution = _solve(dev, problem)
    if not (solution.converged and (error := _error(solution.u, exact)) <= 1e-6):
        raise DeviceError(f"{dev.description} gave a wrong answer: {solution}")
    return solution, error


def _beside_transform(dev: Any, library: str, shapes: list[tuple[int, int]], quick: bool) -> Table:
    table = Table(
        f"Host array to host array, beside a sine transform in float32 by {library}: {dev.description}",
        ["Grid", "Time", "Error", "Transform", "Its error", "Speed-up"],
    )
    transform = TRANSFORMS[library]
    for shape in [QUICK_SHAPE] if quick else shapes:
        problem = heated_plate(*shape)
        exact = sine_transform(problem, np.float64)
        errors = _checked(dev, problem, exact)[1], _error(transform(problem), exact)
        calls = {"ours": partial(_solve, dev, problem), "peer": partial(transform, problem)}
        ours, peer = best_seconds(calls, quick).values()  # type: ignore[arg-type]
        figures = duration(ours), f"{errors[0]:.0e}", duration(peer), f"{errors[1]:.0e}", f"{peer / ours:.2f}"
        table.add(_by(shape), *figures)
    return table


def _beside_pyamg(dev: Any, quick: bool) -> Table:
    table = Table(
        f"With a disc and a thin wall, beside PyAMG with conjugate gradients: {dev.description}",
        ["Grid", "Time", "Error", "PyAMG", "Its error", "Speed-up"],
    )
    problem = obstacle(*QUICK_SHAPE if quick else OBSTACLE_SHAPE)
    rival = AlgebraicMultigrid(problem)
    exact = rival.solve(1e-12)
    errors = _checked(dev, problem, exact)[1], _error(rival.solve(), exact)
    timings = time_in_turns({"ours": partial(_solve, dev, problem), "peer": rival.solve}, 1 if quick else 3)
    ours, peer = (timing.best for timing in timings.values())
    figures = duration(ours), f"{errors[0]:.0e}", duration(peer), f"{errors[1]:.0e}", f"{peer / ours:.1f}"
    table.add(_by(problem.u.shape), *figures)
    return table


def _on_the_device(dev: Any, quick: bool) -> Table:
    table = Table(f"With the grid on the device: {dev.description}", ["Grid", "Cycles", "Time"])
    for shape in [QUICK_SHAPE] if quick else GPU_SHAPES:
        problem = heated_plate(*shape)
        solution, _ = _checked(dev, problem, sine_transform(problem, np.float64))
        given = check_grid(problem.u, problem.f, problem.h, None)
        u, g = FirstGuess(given, Method.MULTIGRID), RightHandSide(given, Method.MULTIGRID)
        steps = cycle_steps(len(level_shapes(shape)), MAX_RED_BLACK_SWEEPS)
        domain = OneDevice(dev.backend.poisson_engine(), shape, None)
        with closing(domain.open(Method.MULTIGRID, g.kind, u, g)) as levels:

            def cycles(levels: Any = levels, steps: Any = steps, count: int = len(solution.history)) -> None:
                for _ in range(count):
                    levels.run(steps)

            cycles()
            require_same(levels.read_own_rows(), solution.u, dev.name)
            seconds = best_seconds({"cycles": cycles}, quick)["cycles"]  # each costs the same, whatever u is
        table.add(_by(shape), len(solution.history), duration(seconds))
    return table


def _in_cycles(dev: Any, quick: bool) -> Table:
    table = Table(
        f"Whole solves: {dev.description}",
        ["Grid", "Obstacles", "Sweeps", "Starts by the host", "Cycles", "With slow memory", "Projected"],
        note="A projection adds the instructions of a Kria's processor, which are counted for 1024×1024.",
    )
    shape = QUICK_SHAPE if quick else BOARD_SHAPE
    for name, problem in ("poisson", heated_plate(*shape)), ("obstacles", obstacle(*shape)):
        with api.open("c") as host:
            exact = host.jacobi(problem.u, problem.f, problem.h, fixed=problem.fixed, dtype=float).u
            solution = _solve(host, problem)
        solve = partial(_checked, dev, problem, exact)
        if dev.name == "rtl":
            cycles = count_cycles(dev, solve)
            projected = "" if quick else str(project(cycles, HOST_INSTRUCTIONS[name]))
            figures = [f"{cycles.fast:,}", f"{cycles.slow:,}", projected]
        else:
            solve()
            figures = ["no counter", "", ""]
        obstacles = "no" if problem.fixed is None else "yes"
        table.add(_by(shape), obstacles, solution.iterations, dev.last_run.starts, *figures)
    return table


def _on_a_ring(settings: Settings) -> Table:
    rows, columns = QUICK_SHAPE if settings.quick else SLAB_SHAPE
    table = Table(
        f"Weak scaling of a whole solve, with {rows}×{columns} cells on each simulated board",
        ["Boards", "Sweeps", "Starts by a host", "Cycles", "Efficiency", "Projected under MPI"],
        note=f"The projection includes the hosts' time. {ASSUMPTIONS}",
    )
    alone = 0
    for boards in 1, 2 if settings.quick else RING_BOARDS:
        problem = heated_plate(boards * rows, columns)
        with cluster(boards, "small" if settings.config == "small" else "kr260") as ring:
            solution, _ = _checked(ring, problem, sine_transform(problem, np.float64))
            done = ring.last_run
        assert done and done.cycles and done.projected_seconds
        alone = alone or done.cycles
        on_the_host = GridCall("poisson", rows, columns, HALO, done.starts).host_seconds(boards)
        projected = duration(done.projected_seconds + on_the_host)
        efficiency = f"{alone / done.cycles:.0%}"
        table.add(boards, solution.iterations, done.starts, f"{done.cycles:,}", efficiency, projected)
    return table


def _by(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
