"""The `poisson` suite: whole solves to the default accuracy. Each is checked against another solver."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import api
from ..distributed.ring import cluster
from ..errors import DeviceError
from ..hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS
from ..measure.references import require_same
from ..measure.timer import best_seconds, time_in_turns
from ..operations.problems import Problem, hot_edge, obstacle
from ..operations.run import duration
from ..poisson.coarsening import cycle_steps, level_shapes
from ..poisson.problem import check_grid, for_multigrid
from ..poisson.solution import GridSolution
from ..poisson.solver import OneDevice
from ..support.table import Table, verdict
from . import Settings
from .poisson_peers import AlgebraicMultigrid, sine_transform

# With the least speed-up over the transform, which is at its best on sides of 2**k + 1.
HOST_SHAPES = {(1000, 1500): 1, (500, 700): 1, (1024, 1024): 1, (3000, 2000): 1}
HOST_SHAPES_FOR_TRANSFORM = {(side, side): 1 / 1.5 for side in (1025, 2049, 4097)}
OBSTACLE_SHAPE, OBSTACLE_LEAD = (1000, 1000), 10
GPU_SHAPES, GPU_SECONDS = [(8193, 8193), (1025, 1025), (4000, 6000)], 0.020
BOARD_SHAPE, BOARD_CYCLES = (1024, 1024), {"no": 12_000_000, "yes": 40_000_000}
RING_BOARDS, RING_EFFICIENCY = 8, 0.6
QUICK_SHAPE = (45, 70)


def run(settings: Settings) -> Iterator[Table]:
    if find_spec("scipy") is None:
        raise DeviceError("the poisson suite checks its answers with SciPy: pip install scipy pyamg")
    name = settings.device or ("fpga" if api.default_device() == "fpga" else "opencl")
    with api.open(name, settings.config) as dev:
        if dev.simulated:
            yield _in_cycles(dev, settings.quick)
        else:
            runtime = getattr(dev.backend, "runtime", None)
            if is_card := bool(runtime and not runtime.shares_memory):
                yield _on_the_device(dev, settings.quick)
            yield _beside_transform(dev, settings.quick, has_targets=not is_card)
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


def _beside_transform(dev: Any, quick: bool, has_targets: bool) -> Table:
    table = Table(
        f"Host array to host array, beside scipy.fft's sine transform in float32: {dev.description}",
        ["Grid", "Time", "Error", "Transform", "Its error", "Speed-up", "Target", ""],
    )
    for shape, target in ({QUICK_SHAPE: 0} if quick else HOST_SHAPES | HOST_SHAPES_FOR_TRANSFORM).items():
        problem = heated_plate(*shape)
        exact = sine_transform(problem, np.float64)
        errors = _checked(dev, problem, exact)[1], _error(sine_transform(problem), exact)
        calls = {"ours": partial(_solve, dev, problem), "peer": partial(sine_transform, problem)}
        ours, peer = best_seconds(calls, quick).values()  # type: ignore[arg-type]
        figures = duration(ours), f"{errors[0]:.0e}", duration(peer), f"{errors[1]:.0e}", f"{peer / ours:.2f}"
        table.add(
            _by(shape),
            *figures,
            *((f"{target:.2g}", verdict(peer / ours >= target)) if has_targets else ("", "")),
        )
    return table


def _beside_pyamg(dev: Any, quick: bool) -> Table:
    table = Table(
        f"With a disc and a thin wall, beside PyAMG with conjugate gradients: {dev.description}",
        ["Grid", "Time", "Error", "PyAMG", "Its error", "Speed-up", "Target", ""],
    )
    problem = obstacle(*QUICK_SHAPE if quick else OBSTACLE_SHAPE)
    rival = AlgebraicMultigrid(problem)
    exact = rival.solve(1e-12)
    errors = _checked(dev, problem, exact)[1], _error(rival.solve(), exact)
    timings = time_in_turns({"ours": partial(_solve, dev, problem), "peer": rival.solve}, 1 if quick else 3)
    ours, peer = (timing.best for timing in timings.values())
    figures = duration(ours), f"{errors[0]:.0e}", duration(peer), f"{errors[1]:.0e}", f"{peer / ours:.1f}"
    table.add(_by(problem.u.shape), *figures, OBSTACLE_LEAD, verdict(peer / ours >= OBSTACLE_LEAD))
    return table


def _on_the_device(dev: Any, quick: bool) -> Table:
    table = Table(f"With the grid on the device: {dev.description}", ["Grid", "Cycles", "Time", "Target", ""])
    for shape in [QUICK_SHAPE] if quick else GPU_SHAPES:
        problem = heated_plate(*shape)
        solution, _ = _checked(dev, problem, sine_transform(problem, np.float64))
        given = check_grid(problem.u, problem.f, problem.h, None)
        rounded, steps = for_multigrid(given), cycle_steps(len(level_shapes(shape)), MAX_RED_BLACK_SWEEPS)
        with closing(OneDevice(dev.backend, given).open(rounded.u, rounded.g)) as levels:

            def cycles(levels: Any = levels, steps: Any = steps, count: int = len(solution.history)) -> None:
                for _ in range(count):
                    levels.run(steps)

            cycles()
            require_same(levels.read(0, "u", slice(None)), solution.u, dev.name)
            seconds = best_seconds({"cycles": cycles}, quick)["cycles"]  # each costs the same, whatever u is
        target = (
            (duration(GPU_SECONDS), verdict(seconds < GPU_SECONDS)) if shape == GPU_SHAPES[0] else ("", "")
        )
        table.add(_by(shape), len(solution.history), duration(seconds), *target)
    return table


def _in_cycles(dev: Any, quick: bool) -> Table:
    table = Table(
        f"Whole solves: {dev.description}",
        ["Grid", "Obstacles", "Sweeps", "Starts by the host", "Cycles", "Projected", "Target", ""],
    )
    shape = QUICK_SHAPE if quick else BOARD_SHAPE
    for problem, (obstacles, target) in zip(
        (heated_plate(*shape), obstacle(*shape)), BOARD_CYCLES.items(), strict=True
    ):
        with api.open("c") as host:
            solution, _ = _checked(
                dev, problem, host.jacobi(problem.u, problem.f, problem.h, fixed=problem.fixed, dtype=float).u
            )
        done = dev.last_run
        figures = ["no counter", "", "", ""]
        if done.cycles:
            figures = [
                f"{done.cycles:,}",
                duration(done.projected_seconds),
                f"{target:,}",
                verdict(done.cycles <= target),
            ]
        table.add(_by(shape), obstacles, solution.iterations, len(solution.history), *figures)
    return table


def _on_a_ring(settings: Settings) -> Table:
    rows, columns = QUICK_SHAPE if settings.quick else BOARD_SHAPE
    table = Table(
        f"Weak scaling of a whole solve, with {rows}×{columns} cells on each simulated board",
        ["Boards", "Sweeps", "Cycles", "Efficiency", "Target", ""],
    )
    alone = 0
    for boards in 1, 2 if settings.quick else RING_BOARDS:
        problem = heated_plate(boards * rows, columns)
        with cluster(boards, "small" if settings.config == "small" else "kr260") as ring:
            solution, _ = _checked(ring, problem, sine_transform(problem, np.float64))
            cycles = max(getattr(ring.last_run, "cycles", 0), 1)
        alone = alone or cycles
        target = (
            (f"{RING_EFFICIENCY:.0%}", verdict(alone / cycles >= RING_EFFICIENCY)) if boards > 1 else ("", "")
        )
        table.add(boards, solution.iterations, f"{cycles:,}", f"{alone / cycles:.0%}", *target)
    return table


def _by(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
