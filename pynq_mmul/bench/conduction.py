"""The `conduction` suite: whole solves to the default accuracy, each checked against another solver."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from typing import Any

import numpy as np

from .. import api
from ..errors import DeviceError
from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.projection import count_cycles, project
from ..measure.timer import TURN_SECONDS, best_seconds, time_in_turns
from ..operations.problems import obstacle
from ..operations.run import duration
from ..poisson.conduction.examples import Example, cavity, circuit_board, microstrip
from ..poisson.conduction.gradients import SWEEPS_PER_STEP
from ..poisson.solution import GridSolution
from ..support.table import Table
from . import Settings
from .conduction_peers import ACCURACY, SparseSystem

EXAMPLES = {"Microstrip": microstrip, "Cavity": cavity, "Circuit board": circuit_board}
SIDE, REPEATED_SIDE, BOARD_SIDE, QUICK_SIDE = 1000, 256, 1024, 40
PYAMG_ROUNDS = 2  # each takes seconds


def run(settings: Settings) -> Iterator[Table]:
    name = settings.device or ("fpga" if api.default_device() == "fpga" else "opencl")
    with api.open(name, settings.config) as dev:
        if dev.simulated:
            yield _in_cycles(dev, QUICK_SIDE if settings.quick else BOARD_SIDE)
            return
        if not (find_spec("scipy") and find_spec("pyamg")):
            raise DeviceError("the conduction suite runs beside SciPy and PyAMG: pip install scipy pyamg")
        yield _beside_kept_factors(dev, settings.quick)
        yield _beside_multigrid(dev, settings.quick)
        yield _beside_pyamg(dev, settings.quick)


def _solve(dev: Any, example: Example) -> GridSolution:
    return dev.jacobi(example.u, example.f, **example.geometry)


def _require_right(dev: Any, solution: GridSolution, exact: np.ndarray) -> None:
    if not (solution.converged and np.abs(solution.u - exact).max() <= ACCURACY * np.abs(exact).max()):
        raise DeviceError(f"{dev.description} gave a wrong answer: {solution}")


def _beside_pyamg(dev: Any, quick: bool) -> Table:
    side = QUICK_SIDE if quick else SIDE
    table = Table(
        f"{side}×{side} with set-up, beside PyAMG's best method with conjugate gradients: {dev.description}",
        ["Problem", "Steps", "Time", "PyAMG's method", "Its steps", "Its time", "Speed-up"],
    )
    for name, make in EXAMPLES.items():
        example = make(side)
        system, solution = SparseSystem(example), _solve(dev, example)
        exact = system.by_pyamg("classical", steps=None)
        _require_right(dev, solution, exact)
        best = system.best_pyamg(exact)
        calls: dict[str, Callable[[], object]] = {
            "ours": partial(_solve, dev, example),
            "peer": partial(system.by_pyamg, best.method, best.steps),
        }
        timings = time_in_turns(calls, 1 if quick else PYAMG_ROUNDS, 0 if quick else TURN_SECONDS)
        ours, peer = (timing.best for timing in timings.values())
        our_steps = solution.iterations // SWEEPS_PER_STEP
        table.add(
            name, our_steps, duration(ours), best.method, best.steps, duration(peer), f"{peer / ours:.1f}"
        )
    return table


def _beside_multigrid(dev: Any, quick: bool) -> Table:
    table = Table(
        f"One material with a disc and a thin wall, by each method, with set-up: {dev.description}",
        ["Grid", "Multigrid", "Conduction"],
    )
    side = QUICK_SIDE if quick else SIDE
    problem = obstacle(side, side)
    by_multigrid = partial(dev.jacobi, problem.u, fixed=problem.fixed)
    _require_right(dev, by_multigrid(k=1), by_multigrid(dtype=np.float64).u)
    seconds = best_seconds({"multigrid": by_multigrid, "conduction": partial(by_multigrid, k=1)}, quick)
    table.add(f"{side}×{side}", *map(duration, seconds.values()))
    return table


def _beside_kept_factors(dev: Any, quick: bool) -> Table:
    side = QUICK_SIDE if quick else REPEATED_SIDE
    table = Table(
        f"A repeated solve of a cavity from a guess of zero, beside SciPy's kept LU: {dev.description}",
        ["Grid", "Time", "SciPy", "Speed-up"],
    )
    example, sources = cavity(side), [cavity(side, seed).f for seed in range(4)]
    plate, by_factors = dev.poisson(example.u.shape, **example.geometry), SparseSystem(example).factorised()
    for f in sources:
        _require_right(dev, plate.solve(example.u, f), by_factors(f))
    turns = cycle(sources)
    calls = {"ours": lambda: plate.solve(example.u, next(turns)), "peer": lambda: by_factors(next(turns))}
    ours, peer = best_seconds(calls, quick).values()
    table.add(f"{side}×{side}", duration(ours), duration(peer), f"{peer / ours:.2f}")
    return table


def _in_cycles(dev: Any, side: int) -> Table:
    table = Table(
        f"A {side}×{side} microstrip: {dev.description}",
        ["Call", "Cycles", "With slow memory", "Projected"],
        note="A projection adds the instructions of a Kria's processor, which are counted for 1024×1024.",
    )
    example = microstrip(side)
    with api.open("c") as host:
        exact = host.jacobi(example.u, dtype=np.float64, **example.geometry).u
    plate = dev.poisson(example.u.shape, **example.geometry)
    has_counter, solutions = bool(dev.last_run.cycles), []

    def solve() -> None:
        solutions.append(plate.solve(example.u))
        _require_right(dev, solutions[-1], exact)

    def figures(call: Callable[[], object], host_cost: str) -> list[str]:
        if not has_counter:
            call()
            return ["no counter", "", ""]
        cycles = count_cycles(dev, call)
        projected = str(project(cycles, HOST_INSTRUCTIONS[host_cost])) if side == BOARD_SIDE else ""
        return [f"{cycles.fast:,}", f"{cycles.slow:,}", projected]

    table.add("Preparing", *figures(lambda: dev.poisson(example.u.shape, **example.geometry), "plate"))
    solving = figures(solve, "conduction")
    table.add(f"A repeated solve, in {solutions[0].iterations // SWEEPS_PER_STEP} steps", *solving)
    return table
