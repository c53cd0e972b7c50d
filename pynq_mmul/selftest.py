"""Checks each engine of an open device against NumPy, and measures its rate."""

import itertools
import os
import platform
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from . import api
from .device_table import find_device
from .devices.board_model import model_name
from .errors import DeviceError
from .hardware import design, registers
from .hardware.jobs.network import Collective
from .measure.layers import reference_outputs, sample_graph
from .measure.references import (
    random_integers,
    reference_matmul,
    reference_sweeps,
    require_same,
    require_same_sweeps,
)
from .measure.timer import rate
from .operations.problems import obstacle
from .operations.run import duration
from .support.progress import Progress
from .support.table import Table

Shape = tuple[int, ...]
Work = tuple[int, str] | None  # what a check's last operation did, and in which unit


@dataclass(frozen=True)
class Sizes:
    product: Shape  # M, K and N
    grid: Shape
    elements: int


# The product's B fills the whole weight store, and the grid's rows the line buffers.
FULL_SIZES = Sizes((1024, 2048, 1024), (1024, 1024), 1 << 20)
SIMULATED_SIZES = Sizes((64, 256, 64), (48, 70), 1 << 10)
SWEEPS = 48  # more than a pass of any configuration's chain
MULTIGRID_SWEEPS = 7  # a whole cycle and a short one


def selftest(dev: Any) -> tuple[Table, bool]:
    """The report on a device, and whether every check passed."""
    kind = "Simulator's rate" if dev.simulated else "Measured rate"
    table = Table(f"Self-test of {dev.description}", ["Check", "Result", "Host time", kind, "Cycles"])
    load_time = duration(dev.load_seconds)
    failures = []
    for name, check in _checks(dev):
        try:
            with Progress(f"checking {name}", ticking=True):
                work = check(dev, np.random.default_rng(2027))
        except DeviceError as error:
            failures.append(f"{name}: {error}")
            table.add(name, "FAILED", "", "", "")
            continue
        figures = ["", "", ""]
        if work:
            (amount, unit), run = work, dev.last_run
            cycles = "" if run.cycles is None else f"{run.cycles:,}"
            figures = [duration(run.seconds), f"{rate(amount / 1e6, run.seconds)} M{unit}/s", cycles]
        table.add(name, "passed", *figures)
    notes = [f"Load time, which is in no other figure: {load_time}."]
    if dev.simulated:
        notes.append("The board is simulated, so no time or rate here is a Kria's.")
    elif find_device(dev.name).is_board:
        notes.append(f"The fabric runs {dev.bitfile_name} at {dev.backend.clock_mhz:.4g} MHz.")
    table.note = "\n".join([*notes, *failures])
    return table, not failures


def describe_system() -> Table:
    """What a bug report needs of the machine."""
    table = Table("The system", ["Item", "Value"])
    table.add("Date", date.today())
    table.add("Board", model_name() or "none")
    table.add("System", f"{platform.platform()}, {os.cpu_count()} cores")
    table.add("Python", platform.python_version())
    for package in ("pynq-mmul", "numpy", "pynq", "pynqmetadata"):
        with suppress(metadata.PackageNotFoundError):
            table.add(package, metadata.version(package))
    with suppress(OSError):
        for name, amount in re.findall(r"(MemTotal|Cma\w+): +(.*)", Path("/proc/meminfo").read_text()):
            table.add(name, amount)
    return table


def describe_device(dev: Any) -> Table:
    table = Table(dev.description, ["Item", "Value"])
    facts = dev.backend.facts() | (dev.backend.platform.facts() if find_device(dev.name).is_board else {})
    for item in facts.items():
        table.add(*item)
    return table


def _checks(dev: Any) -> Iterator[tuple[str, Callable[[Any, np.random.Generator], Work]]]:
    sizes = SIMULATED_SIZES if dev.simulated else FULL_SIZES
    yield "matmul 64x8x1", partial(_product, (64, 8, 1))
    yield "matmul, every type and layout", _every_type
    yield f"matmul {_by(sizes.product)}", partial(_product, sizes.product)
    yield f"matmul {_by(sizes.product)}, B resident, in place", partial(_resident_product, sizes.product)
    yield "matmul with bias, scale, zero point and table", _epilogue
    yield "convolution, pooling and residual layers", _layers
    yield f"Jacobi {_by(sizes.grid)}, {SWEEPS} sweeps", partial(_sweeps, sizes.grid)
    yield "Jacobi near the subnormals", _tiny_sweeps
    yield f"multigrid {_by(sizes.grid)}, with obstacles", partial(_multigrid, sizes.grid)
    if find_device(dev.name).is_board:
        if dev.backend.engines.links:
            yield "network block, a ring of one", partial(_collective, sizes.elements)
        yield "reset and recovery", _recovery


def _product(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    m, k, n = shape
    a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
    require_same(dev.matmul(a, b), reference_matmul(a, b), dev.name)
    return m * k * n, "MAC"


def _resident_product(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    m, k, n = shape
    a, b, out = dev.allocate((m, k)), random_integers(rng, (k, n)), dev.allocate((m, n), np.int32)
    weights = dev.weights(b)
    for _ in range(2):  # the second time shows a stale cache
        a[:] = random_integers(rng, (m, k))
        require_same(dev.matmul(a, weights, out=out), reference_matmul(a, b), dev.name)
    return m * k * n, "MAC"


def _every_type(dev: Any, rng: np.random.Generator) -> Work:
    bytes_: list[Any] = [np.uint8, np.int8]
    for a_type, b_type, result_type, by_columns in itertools.product(
        bytes_, bytes_, (np.int32, *bytes_), (False, True)
    ):
        a = random_integers(rng, (11, 150), a_type)
        b = (
            random_integers(rng, (21, 150), b_type).T
            if by_columns
            else random_integers(rng, (150, 21), b_type)
        )
        # The largest products, which would show one lane of a DSP spilling into the other.
        a[:2], b[:, 0] = -128 if a_type is np.int8 else 255, -128 if b_type is np.int8 else 255
        shift = int(rng.integers(15))
        require_same(
            dev.matmul(a, b, shift, result_type), reference_matmul(a, b, shift, result_type), dev.name
        )
    return None


def _epilogue(dev: Any, rng: np.random.Generator) -> Work:
    a, b = random_integers(rng, (40, 150)), random_integers(rng, (150, 37), np.int8)
    bias, scale = rng.integers(-99_999, 99_999, 37), rng.uniform(-1e-3, 1e-3, 37).astype(np.float32)
    table = rng.permutation(256).astype(np.uint8)
    rounded = np.rint((reference_matmul(a, b, 0) + bias) * scale.astype(np.float64)).astype(int)
    found = dev.matmul(a, b, dtype=np.int8, bias=bias, scale=scale, zero_point=-3, table=table)
    require_same(found, table[np.clip(rounded - 3, -128, 127)], dev.name)
    return None


def _layers(dev: Any, rng: np.random.Generator) -> Work:
    images = random_integers(rng, (2, 23, 18, 3))
    graph = sample_graph(rng, images.shape)
    with dev.operation():
        results = dev.backend.compile(graph)(images)
    for tensor, found, expected in zip(graph.outputs, results, reference_outputs(graph, images), strict=True):
        require_same(found, expected, f"{dev.name}, in the {tensor.name} layer,")
    return None


def _sweeps(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    u, f = rng.standard_normal((2, *shape), np.float32)
    require_same_sweeps(dev.jacobi(u, f, iterations=SWEEPS), reference_sweeps(u, f, SWEEPS), dev.name)
    return (shape[0] - 2) * (shape[1] - 2) * SWEEPS, "update"


def _tiny_sweeps(dev: Any, rng: np.random.Generator) -> Work:
    u, f = rng.standard_normal((2, 9, 21), np.float32) * 8 * np.finfo(np.float32).tiny
    require_same_sweeps(dev.jacobi(u, f, iterations=5), reference_sweeps(u, f, 5), dev.name)
    return None


def _multigrid(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    u, f, fixed = *rng.standard_normal((2, *shape), np.float32), obstacle(shape[0], shape[1]).fixed
    with api.open("numpy") as host:
        expected = host.jacobi(u, f, iterations=MULTIGRID_SWEEPS, tol=0, fixed=fixed)
    require_same_sweeps(dev.jacobi(u, f, iterations=MULTIGRID_SWEEPS, tol=0, fixed=fixed), expected, dev.name)
    return u.size, "cell"


def _collective(elements: int, dev: Any, rng: np.random.Generator) -> Work:
    from .devices.network import Call, Node, complete

    values = random_integers(rng, (1, elements), np.int32)
    node = Node(dev.backend, rank=0, size=1)
    with dev.operation():
        complete(node.join(1 + secrets.randbits(31)))
        total = complete(node.collective(Call(Collective.ALLREDUCE, elements, values.dtype), values))
        complete(node.leave())
    require_same(np.asarray(total).reshape(values.shape), values, dev.name)
    return values.nbytes, "B"


def _recovery(dev: Any, rng: np.random.Generator) -> Work:
    _product((5, 33, 7), dev, rng)
    with dev.operation():
        ip = getattr(dev, design.IP.name)
        ip.write(registers.ARGS[0], 1)
        dev.backend.runner.reset()
        if ip.read(registers.ARGS[0]):
            raise DeviceError("the reset line does not reach the IP")
    _product((5, 33, 7), dev, rng)
    return None


def _by(shape: Shape) -> str:
    return "x".join(map(str, shape))
