"""The `opencl-jacobi` suite: beside OpenMP and NumPy on a CPU, and the memory's limit on a GPU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from ..devices.poisson.levels import Hierarchy, SourceKind, Sweep, copying
from ..measure.references import random_grids, require_same
from ..measure.timer import best_seconds, rate, speed_up
from ..operations.accelerator import Accelerator
from ..support.cache import cached_build, find_program, run_tool
from ..support.table import Table
from . import Settings
from .opencl import OpenCLBackend, open_opencl

# Side and sweeps. A table's note compares the first of its list.
CPU_PROBLEMS = [(2048, 256), (256, 1024), (1001, 256), (4099, 64)]
GPU_PROBLEMS = [(8192, 256), (1024, 1024), (4099, 256), (16384, 64)]
QUICK_PROBLEMS = [(131, 40)]
OPENMP_SOURCE = Path(__file__).with_name("openmp_sweep.c")
OPENMP_FLAGS = ("-O3", "-march=native", "-fopenmp", "-ffp-contract=off", "-shared", "-fPIC")
COPIES = 10
LIMIT = "memory limit"


def run(settings: Settings) -> Iterator[Table]:
    dev, backend = open_opencl(settings)
    with dev:
        if backend.runtime.is_cpu:
            yield beside_cpu_peers(dev, settings.quick)
        else:
            yield beside_memory_limit(backend, settings.quick)


def beside_cpu_peers(dev: Accelerator, quick: bool) -> Table:
    table = Table(
        f"Jacobi with a right-hand side, host array to host array, in G updates/s: {dev.description}",
        ["Grid", "Sweeps", "OpenCL", "OpenMP", "NumPy slicing"],
    )
    openmp = _openmp_sweeps()
    for side, count in QUICK_PROBLEMS if quick else CPU_PROBLEMS:
        u, f = random_grids(side, side)
        calls: dict[str, Callable[[], object]] = {
            "OpenCL": partial(dev.jacobi, u, f, iterations=count),
            "OpenMP": partial(openmp, u, f, count),
            "NumPy slicing": partial(_sliced_sweeps, u, f, count),
        }
        require_same(dev.jacobi(u, f, iterations=count).u, openmp(u, f, count), "OpenCL")
        seconds = best_seconds(calls, quick)
        table.add(
            f"{side} x {side}", count, *(rate(_updates(side, count), time) for time in seconds.values())
        )
        if (side, count) == CPU_PROBLEMS[0]:
            leads = [speed_up(seconds, "OpenCL", peer) for peer in ("OpenMP", "NumPy slicing")]
            table.note = f"At {side} x {side}: {' '.join(leads)}"
    return table


def beside_memory_limit(backend: OpenCLBackend, quick: bool) -> Table:
    bandwidth = _copy_bandwidth(backend, quick)
    table = Table(
        f"Jacobi on a grid on the device, in G updates/s: {backend.runtime.device.name}",
        ["Grid", "Sweeps", "Right-hand side", "OpenCL", "Memory limit"],
        note=f"The limit is one sweep a pass, 8 or 12 bytes a cell, at a copy's {bandwidth / 1e9:,.0f} GB/s.",
    )
    openmp, engine = _openmp_sweeps(), backend.poisson_engine()
    for side, count in QUICK_PROBLEMS if quick else GPU_PROBLEMS:
        u, f = random_grids(side, side)
        for source, g in (SourceKind.ZERO, np.zeros_like(f)), (SourceKind.VARYING, f):
            with closing(engine.open(Hierarchy.for_sweeps(u.shape, source), copying(u), copying(g))) as grid:
                grid.run([Sweep(count)])
                require_same(grid.read_own_rows(), openmp(u, g, count), "OpenCL")
                seconds = best_seconds({"OpenCL": partial(grid.run, [Sweep(count)])}, quick)
            has_f = source is SourceKind.VARYING
            seconds[LIMIT] = 1e9 * _updates(side, count) * (12 if has_f else 8) / bandwidth
            rates = (rate(_updates(side, count), time) for time in seconds.values())
            table.add(f"{side} x {side}", count, "yes" if has_f else "no", *rates)
            if (side, count) == GPU_PROBLEMS[0]:
                table.note += f" {'With' if has_f else 'Without'} f: {speed_up(seconds, 'OpenCL', LIMIT)}"
    return table


def _copy_bandwidth(backend: OpenCLBackend, quick: bool) -> float:
    """Bytes read and written a second."""
    runtime = backend.runtime
    size = runtime.buffer_bytes
    source, target = runtime.new_buffer(size), runtime.new_buffer(size)

    def copy() -> None:
        with runtime.guarded():
            for _ in range(COPIES):
                runtime.copy_within(target, source, 0, size)

    return 2 * size * COPIES / best_seconds({"copy": copy}, quick)["copy"]


def _openmp_sweeps() -> Callable[[np.ndarray, np.ndarray, int], np.ndarray]:
    compiler = find_program("cc", "the OpenMP rival needs a C compiler, such as: sudo apt install gcc", "CC")
    product = "openmp_sweep.so"

    def build(folder: Path) -> None:
        run_tool([*compiler, *OPENMP_FLAGS, OPENMP_SOURCE, "-o", product], folder)

    inputs: list[Path | str] = [OPENMP_SOURCE, *compiler, *OPENMP_FLAGS, platform.node()]
    library = ctypes.CDLL(str(cached_build("compiling the OpenMP rival", product, inputs, build)))

    def sweeps(u: np.ndarray, g: np.ndarray, count: int) -> np.ndarray:
        grids = u.copy(), u.copy()
        library.sweeps(
            grids[0].ctypes, g.ctypes, grids[1].ctypes, ctypes.c_long(len(u)), ctypes.c_long(count)
        )
        return grids[count % 2]

    return sweeps


def _sliced_sweeps(u: np.ndarray, g: np.ndarray, count: int) -> np.ndarray:
    u = u.copy()
    for _ in range(count):
        u[1:-1, 1:-1] = 0.25 * (((u[:-2, 1:-1] + u[1:-1, :-2]) + (u[2:, 1:-1] + u[1:-1, 2:])) + g[1:-1, 1:-1])
    return u


def _updates(side: int, count: int) -> float:
    """In billions."""
    return (side - 2) ** 2 * count / 1e9
