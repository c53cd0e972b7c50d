"""The Jacobi engine and its driver, beside the engine's peak rate."""

import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import api
from ..device_table import find_device
from ..errors import DeviceError
from ..flow import area
from ..hardware.config import DEFAULT_CONFIG, load_config
from ..hardware.jobs.jacobi import JACOBI_LANES
from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.projection import Cycles, Projection, count_cycles, project
from ..measure.references import random_grids, reference_sweeps, require_same_sweeps
from ..operations.run import Run, duration
from ..poisson.sweeps import STEP_SWEEPS
from ..support.table import Table
from . import Settings

MAIN_SHAPE = (1024, 1024)
OTHER_SHAPES = [(64, 64), (333, 777), (20_000, 9), (1024, 3072)]
QUICK_SHAPE = (96, 96)
MEMORY_SHAPE = (256, 256)


def run(settings: Settings) -> Iterator[Table]:
    name = settings.device or ("fpga" if api.default_device() == "fpga" else "rtl")
    if not find_device(name).is_board:
        raise ValueError(f"the jacobi suite runs on fpga, rtl or hls; for {name}, use `pynq-mmul compare`")
    both = name == "rtl" and settings.config is None and not settings.quick
    for config in [DEFAULT_CONFIG, "kv260-stencil"] if both else [settings.config]:
        with api.open(name, config) as dev:
            yield _rate_table(dev, config or DEFAULT_CONFIG, settings.quick)
            if not settings.quick:
                yield _shape_table(dev)


def _rate_table(dev: Any, config: str, quick: bool) -> Table:
    table = Table(f"Jacobi: {dev.description}", ["Measure", "Result"])
    peak = JACOBI_LANES * _stages(dev)
    table.add("Peak", f"{peak} updates a cycle")
    if dev.name == "rtl" and not quick:
        table.add("Area of the whole design, by Yosys", _area(config))

    shape = QUICK_SHAPE if quick else MAIN_SHAPE
    done, updates = _checked_run(dev, shape)
    label = f"{shape[0]}×{shape[1]} with a right-hand side"
    if done.cycles is not None:
        share = updates / done.cycles / peak
        table.add(label, f"{updates / done.cycles:.1f} updates a cycle, {share:.1%} of peak")
    if done.cycles is not None and dev.simulated and not quick:
        table.add(f"{STEP_SWEEPS} sweeps of it, projected with the host", str(_projected_sweeps(dev)))
    table.add(f"Host time, {label}", f"{duration(done.seconds)}, {_rate(updates, done)}")

    counts = [_stages(dev), 4 * _stages(dev)]
    few, many = (_grids_held(dev, count) for count in counts)
    held = f"{few:.1f} grids at {counts[0]} sweeps, {many:.1f} at {counts[1]}"
    table.add("Peak host memory", held)
    if dev.simulated:
        table.note = "Host time is the simulator's. Memory includes the DMA buffers and the board's DDR."
    return table


def _projected_sweeps(dev: Any) -> Projection:
    """Of the most sweeps that one start does. Every pass takes the same cycles, so two stand for all."""
    u, f = random_grids(*MAIN_SHAPE)
    sweeps = 2 * _stages(dev)
    few = count_cycles(dev, lambda: dev.jacobi(u, f, iterations=sweeps))
    cycles = Cycles(slow=few.slow * STEP_SWEEPS / sweeps, fast=few.fast * STEP_SWEEPS / sweeps)
    return project(cycles, HOST_INSTRUCTIONS["sweeps"])


def _area(config: str) -> str:
    try:
        used = area.measure(load_config(config))
    except DeviceError as error:
        return f"not estimated: {error}"
    return f"{used.luts:,} LUTs, {used.brams:g} BRAMs"


def _shape_table(dev: Any) -> Table:
    table = Table(f"Jacobi shapes: {dev.description}", ["Grid", "Cycles", "Updates a cycle", "Host time"])
    for rows, columns in OTHER_SHAPES:
        done, updates = _checked_run(dev, (rows, columns))
        cycles = (f"{done.cycles:,}", f"{updates / done.cycles:.1f}") if done.cycles else ("no counter", "")
        table.add(f"{rows}×{columns}", *cycles, f"{duration(done.seconds)}, {_rate(updates, done)}")
    return table


def _stages(dev: Any) -> int:
    return dev.backend.engines.jacobi_stages


def _rate(updates: int, done: Run) -> str:
    return f"{updates / done.seconds / 1e6:,.0f} M updates/s"


def _checked_run(dev: Any, shape: tuple[int, int]) -> tuple[Run, int]:
    """The record of a run that gave NumPy's bits, and its updates of interior cells."""
    u, f = random_grids(*shape)
    sweeps = _stages(dev) * (2 if dev.simulated else 20)
    result = dev.jacobi(u, f, iterations=sweeps)
    require_same_sweeps(result, reference_sweeps(u, f, sweeps), dev.description)
    return dev.last_run, (shape[0] - 2) * (shape[1] - 2) * sweeps


def _grids_held(dev: Any, sweeps: int) -> float:
    u = np.ones(MEMORY_SHAPE, np.float32)
    dev.backend.buffers.clear()
    tracemalloc.start()
    try:
        dev.jacobi(u, u, iterations=sweeps)
        return tracemalloc.get_traced_memory()[1] / u.nbytes
    finally:
        tracemalloc.stop()
