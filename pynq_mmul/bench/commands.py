"""Whole processes, from start to exit, as a user waits for them."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .. import api
from ..errors import DeviceError
from ..measure.references import (
    random_grids,
    random_operands,
    reference_matmul,
    reference_sweeps,
    require_same,
)
from ..measure.timer import ROUNDS, time_in_turns
from ..operations.run import duration
from ..support.table import Table
from . import Settings


@dataclass(frozen=True)
class Process:
    """One run of Python."""

    arguments: list[str]
    prints: np.ndarray | None = None  # the matrix that it must print, if any


def run(settings: Settings) -> Iterator[Table]:
    device = settings.device or api.default_device()
    matrices = _matrices(64 if settings.quick else 4096)
    processes = _processes(device, settings.config, matrices)
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in matrices.items():
            np.savetxt(Path(folder, f"{name}.csv"), matrix, "%.9g", ",")
        start = partial(subprocess.run, cwd=folder, capture_output=True, text=True)
        calls = {
            label: partial(start, [sys.executable, *each.arguments]) for label, each in processes.items()
        }
        timings = time_in_turns(calls, 1 if settings.quick else ROUNDS, check=partial(_check, processes))
    table = Table(
        f"Whole processes with the {device} device, measured on this machine",
        ["Command", "Wall time"],
        note="Medians, after a first run that fills the build cache. Every run's result is checked.",
    )
    for label, timing in timings.items():
        table.add(label, duration(timing.median))
    yield table


def _matrices(size: int) -> dict[str, np.ndarray]:
    """What the commands read, by the stems of their files."""
    a, b = random_operands(64, 8, 1)
    big, long = random_operands(size, size, 1)
    u, f = random_grids(64, 64)
    return {"a": a, "b": b, "big": big, "long": long, "u": u, "f": f}


def _processes(device: str, config: str | None, matrices: dict[str, np.ndarray]) -> dict[str, Process]:
    options = ["--device", device, "--config", config] if config else ["--device", device]

    def command(line: str, prints: np.ndarray | None = None) -> Process:
        return Process(["-m", "pynq_mmul", *line.split(), *options], prints)

    def product(left: str, right: str) -> Process:
        return command(f"matmul {left}.csv {right}.csv", reference_matmul(matrices[left], matrices[right]))

    size = len(matrices["big"])
    swept = reference_sweeps(matrices["u"], matrices["f"], 1000).u
    return {
        "import pynq_mmul": Process(["-c", "import pynq_mmul"]),
        "--help": Process(["-m", "pynq_mmul", "--help"]),
        "open the device": Process(["-c", f"import pynq_mmul; pynq_mmul.open({device!r}, {config!r})"]),
        "matmul, 64×8×1": product("a", "b"),
        f"matmul, {size}×{size}×1 from CSV": product("big", "long"),
        "jacobi, 64×64, 1,000 sweeps": command("jacobi u.csv -f f.csv --iterations 1000", swept),
        "selftest": command("selftest"),
    }


def _check(processes: dict[str, Process], label: str, done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        raise DeviceError(f"{label} failed: {done.stderr.strip()}")
    expected = processes[label].prints
    if expected is not None:
        printed = np.loadtxt(done.stdout.splitlines(), expected.dtype, delimiter=",", ndmin=2)
        require_same(printed, expected, label)
