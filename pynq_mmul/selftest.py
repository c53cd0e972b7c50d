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
from typing import Any, NamedTuple

import numpy as np

from . import api
from .device_table import find_device
from .devices.board_model import model_name, possible_boards
from .devices.power_sensor import find_power_sensor, measure_power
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
from .operations.run import Run, duration
from .support.progress import Progress
from .support.table import Table

Shape = tuple[int, ...]


class Work(NamedTuple):
    """What a check's last operation did, from which its rate follows."""

    amount: int
    unit: str


# Raises DeviceError if the device is wrong. One that is too small to give a rate returns None.
Check = Callable[[Any, np.random.Generator], Work | None]


@dataclass(frozen=True)
class Sizes:
    product: Shape  # M, K and N
    grid: Shape
    elements: int  # of a collective


# The product's B fills the whole weight store, and the grid's rows the line buffers.
FULL_SIZES = Sizes((1024, 2048, 1024), (1024, 1024), 1 << 20)
SIMULATED_SIZES = Sizes((64, 256, 64), (48, 70), 1 << 10)
SWEEPS = 48  # more than a pass of any configuration's chain
MULTIGRID_SWEEPS = 7  # a whole cycle and a short one
POWER_SECONDS = 3.0
SEED = 2027


def selftest(dev: Any) -> tuple[Table, bool]:
    """The report on a device, and whether every check passed."""
    kind = "Simulator's rate" if dev.simulated else "Measured rate"
    table = Table(f"Self-test of {dev.description}", ["Check", "Result", "Time", kind, "Cycles"])
    notes = [f"Load time, which is in no other figure: {duration(dev.load_seconds)}."]
    failures = []
    for name, check in _checks(dev):
        try:
            with Progress(f"checking {name}", ticking=True):
                work = check(dev, np.random.default_rng(SEED))
        except DeviceError as error:
            failures.append(f"{name}: {error}")
            table.add(name, "FAILED", "", "", "")
        else:
            table.add(name, "passed", *_figures(work, dev.last_run))
    if dev.simulated:
        notes.append("The board is simulated, so no time or rate here is a Kria's.")
    elif _is_board(dev):
        notes.append(f"The fabric runs {dev.bitfile_name} at {dev.backend.clock_mhz:.4g} MHz.")
        if not failures:
            notes.append(_power_note(dev))
    table.note = "\n".join([*notes, *failures])
    return table, not failures


def _figures(work: Work | None, run: Run) -> tuple[str, str, str]:
    """A check's time, rate and cycles."""
    if work is None:
        return "", "", ""
    cycles = "" if run.cycles is None else f"{run.cycles:,}"
    return duration(run.seconds), f"{rate(work.amount / 1e6, run.seconds)} M{work.unit}/s", cycles


def _power_note(dev: Any) -> str:
    """Random operands that are already in place keep the multipliers as busy as they can be."""
    sensor = find_power_sensor()
    if sensor is None:
        return "The board shows no power sensor."
    (m, k, n), rng = FULL_SIZES.product, np.random.default_rng(SEED)
    a, out = dev.allocate((m, k)), dev.allocate((m, n))
    a[:] = random_integers(rng, (m, k))
    weights = dev.weights(random_integers(rng, (k, n), np.int8))
    with Progress("measuring the power", ticking=True):
        draw = measure_power(sensor, lambda: dev.matmul(a, weights, out=out), POWER_SECONDS)
    note = (
        f"The module drew {draw.at_rest:.1f} W at rest, and {draw.mean:.1f} W in a dense product, "
        f"with a peak of {draw.peak:.1f} W."
    )
    for board in possible_boards():
        if board.power_watts and draw.mean > board.power_watts:
            return f"{note} That is over its budget of {board.power_watts:g} W: build with a lower --clock."
    return note


def _is_board(dev: Any) -> bool:
    return find_device(dev.name).is_board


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
    """What a bug report needs of an open device."""
    table = Table(dev.description, ["Item", "Value"])
    facts = dev.backend.facts()
    if _is_board(dev):
        facts |= dev.backend.platform.facts()
    for label, value in facts.items():
        table.add(label, value)
    return table


def _checks(dev: Any) -> Iterator[tuple[str, Check]]:
    """The name and the function of each check that the device has the engines for."""
    sizes = SIMULATED_SIZES if dev.simulated else FULL_SIZES
    engines = dev.backend.engines if _is_board(dev) else None
    product, grid = _by(sizes.product), _by(sizes.grid)
    if not engines or engines.macs_per_cycle:
        yield "matmul 64x8x1", partial(_product, (64, 8, 1))
        yield "matmul, every type and layout", _every_type
        yield f"matmul {product}", partial(_product, sizes.product)
        yield f"matmul {product}, B resident, in place", partial(_resident_product, sizes.product)
        yield "matmul with bias, scale, zero point and table", _epilogue
        yield "convolution, pooling, residual and Mul layers", _layers
    if not engines or engines.jacobi_stages:
        yield f"Jacobi {grid}, {SWEEPS} sweeps", partial(_sweeps, sizes.grid)
        yield "Jacobi near the subnormals", _tiny_sweeps
        yield f"multigrid {grid}, with obstacles", partial(_multigrid, sizes.grid)
    if not engines or engines.jacobi_conduction_width:
        yield f"conduction {grid}", partial(_conduction, sizes.grid)
    if engines and engines.links:
        yield "network block, a ring of one", partial(_collective, sizes.elements)
    if engines:
        yield "reset and recovery", _recovery


def _product(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    m, k, n = shape
    a, b = random_integers(rng, (m, k)), random_integers(rng, (k, n))
    require_same(dev.matmul(a, b), reference_matmul(a, b), dev.name)
    return Work(m * k * n, "MAC")


def _resident_product(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    m, k, n = shape
    a, out = dev.allocate((m, k)), dev.allocate((m, n), np.int32)
    b = random_integers(rng, (k, n))
    weights = dev.weights(b)
    for _ in range(2):  # the second time shows a stale cache
        a[:] = random_integers(rng, (m, k))
        require_same(dev.matmul(a, weights, out=out), reference_matmul(a, b), dev.name)
    return Work(m * k * n, "MAC")


def _every_type(dev: Any, rng: np.random.Generator) -> None:
    byte_types: list[Any] = [np.uint8, np.int8]
    cases = itertools.product(byte_types, byte_types, [np.int32, *byte_types], "CF")
    for a_type, b_type, result_type, b_order in cases:
        a = random_integers(rng, (11, 150), a_type)
        b = random_integers(rng, (150, 21), b_type).copy(b_order)
        # The largest products, which would show one lane of a DSP spilling into the other.
        a[:2] = _largest(a_type)
        b[:, 0] = _largest(b_type)
        shift = int(rng.integers(15))
        expected = reference_matmul(a, b, shift, result_type)
        require_same(dev.matmul(a, b, shift, result_type), expected, dev.name)


def _largest(byte_type: Any) -> int:
    """The value that is furthest from zero."""
    return -128 if byte_type is np.int8 else 255


def _epilogue(dev: Any, rng: np.random.Generator) -> None:
    a, b = random_integers(rng, (40, 150)), random_integers(rng, (150, 37), np.int8)
    bias = rng.integers(-99_999, 99_999, 37)
    scale = rng.uniform(-1e-3, 1e-3, 37).astype(np.float32)
    table = rng.permutation(256).astype(np.uint8)
    rounded = np.rint((reference_matmul(a, b, 0) + bias) * scale.astype(np.float64)).astype(int)
    found = dev.matmul(a, b, dtype=np.int8, bias=bias, scale=scale, zero_point=-3, table=table)
    require_same(found, table[np.clip(rounded - 3, -128, 127)], dev.name)


def _layers(dev: Any, rng: np.random.Generator) -> None:
    images = random_integers(rng, (2, 23, 18, 3))
    graph = sample_graph(rng, images.shape)
    with dev.operation():
        results = dev.backend.compile(graph)(images)
    for tensor, found, expected in zip(graph.outputs, results, reference_outputs(graph, images), strict=True):
        require_same(found, expected, f"{dev.name}, in the {tensor.name} layer,")


def _sweeps(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    u, f = rng.standard_normal((2, *shape), np.float32)
    require_same_sweeps(dev.jacobi(u, f, iterations=SWEEPS), reference_sweeps(u, f, SWEEPS), dev.name)
    return Work((shape[0] - 2) * (shape[1] - 2) * SWEEPS, "update")


def _tiny_sweeps(dev: Any, rng: np.random.Generator) -> None:
    u, f = rng.standard_normal((2, 9, 21), np.float32) * 8 * np.finfo(np.float32).tiny
    require_same_sweeps(dev.jacobi(u, f, iterations=5), reference_sweeps(u, f, 5), dev.name)


def _multigrid(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    u, f = rng.standard_normal((2, *shape), np.float32)
    fixed = obstacle(shape[0], shape[1]).fixed
    with api.open("numpy") as host:
        expected = host.jacobi(u, f, iterations=MULTIGRID_SWEEPS, tol=0, fixed=fixed)
    require_same_sweeps(dev.jacobi(u, f, iterations=MULTIGRID_SWEEPS, tol=0, fixed=fixed), expected, dev.name)
    return Work(u.size, "cell")


def _conduction(shape: Shape, dev: Any, rng: np.random.Generator) -> Work:
    u, f, k = rng.random((3, *shape), np.float32)
    arguments: dict[str, Any] = {"k": k, "loss": 0.01, "iterations": MULTIGRID_SWEEPS, "tol": 0}
    with api.open("numpy") as host:
        expected = host.jacobi(u, f, **arguments)
    require_same_sweeps(dev.jacobi(u, f, **arguments), expected, dev.name)
    return Work(u.size, "cell")


def _collective(elements: int, dev: Any, rng: np.random.Generator) -> Work:
    from .devices.network import Call, Node, complete

    values = random_integers(rng, (1, elements), np.int32)
    node = Node(dev.backend, rank=0, size=1)
    with dev.operation():
        complete(node.join(1 + secrets.randbits(31)))
        total = complete(node.collective(Call(Collective.ALLREDUCE, elements, values.dtype), values))
        complete(node.leave())
    require_same(np.asarray(total).reshape(values.shape), values, dev.name)
    return Work(values.nbytes, "B")


def _recovery(dev: Any, rng: np.random.Generator) -> None:
    _product((5, 33, 7), dev, rng)
    with dev.operation():
        ip = getattr(dev, design.IP.name)
        ip.write(registers.ARGS[0], 1)
        dev.backend.runner.reset()
        if ip.read(registers.ARGS[0]):
            raise DeviceError("the reset line does not reach the IP")
    _product((5, 33, 7), dev, rng)


def _by(shape: Shape) -> str:
    return "x".join(map(str, shape))
