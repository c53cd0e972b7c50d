"""The `opencl` suite: OpenCL matmul beside onnxruntime, NumPy, CLBlast, cuBLAS and bare PyOpenCL."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from .. import api
from ..devices.opencl import require_pyopencl
from ..measure.references import random_integers, random_operands, reference_matmul, require_same
from ..measure.timer import ROUNDS, TURN_SECONDS, best_seconds, rate, speed_up, time_in_turns
from ..operations.accelerator import Accelerator
from ..operations.run import duration
from ..support.table import Table
from . import Settings

require_pyopencl()

from ..devices.opencl.backend import OpenCLBackend  # noqa: E402
from ..devices.opencl.gpu_matmul import GpuFamily  # noqa: E402
from ..devices.opencl.gpu_tilings import gpu_families  # noqa: E402
from ..devices.opencl.operand import Operand  # noqa: E402
from . import opencl_peers as peers  # noqa: E402

Shape = tuple[int, int, int]
# A table's note compares the first shape of its list.
HOST_SHAPES = [
    (1024, 1024, 1024),
    (128, 128, 128),
    (2048, 2048, 2048),
    (1001, 777, 1203),
    (16384, 256, 16),
    (16, 4096, 4096),
    (4096, 4096, 1),
]
RESIDENT_SHAPES = [
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (3136, 576, 64),
    (128, 384, 1536),
    (1, 2048, 2048),
    (1001, 777, 1203),
    (49, 4608, 512),
    (12544, 16, 96),
    (197, 768, 3072),
    (8, 768, 3072),
]
STACKS = [(100_000, 2, 2, 2), (10_000, 4, 4, 4), (3000, 5, 7, 11), (1000, 16, 16, 16), (12, 128, 32, 128)]
DEVICE_SHAPES = [
    (4096, 4096, 4096),
    (1024, 1024, 1024),
    (8192, 8192, 8192),
    (4001, 3999, 4003),
    (3000, 5000, 7000),
    (65536, 1024, 64),
    (64, 8192, 8192),
]
QUICK_SHAPES: list[Shape] = [(128, 128, 128), (101, 77, 123)]
REPEATS = 10  # launches a timing, so that one wait for the GPU is not counted as its work
FLOAT64, CUBLAS_ROWS, CUBLAS_COLUMNS = "NumPy float64", "cuBLAS, row-major B", "cuBLAS, column-major B"


def open_opencl(settings: Settings) -> tuple[Accelerator, OpenCLBackend]:
    name = settings.device or "opencl"
    if name.partition(":")[0] != "opencl":
        raise ValueError(f"this suite measures an OpenCL device, not {name!r}")
    dev = api.open(name)
    return dev, cast(OpenCLBackend, dev.backend)


def run(settings: Settings) -> Iterator[Table]:
    dev, backend = open_opencl(settings)
    with dev:
        yield host_to_host(dev, backend, settings.quick)
        if backend.runtime.is_cpu:
            yield with_weights(dev, settings.quick)
        else:
            yield on_the_device(backend, settings.quick)
        yield stacks(dev, settings.quick)
        yield latency(dev, backend, settings.quick)


def host_to_host(dev: Accelerator, backend: OpenCLBackend, quick: bool) -> Table:
    on_cpu = backend.runtime.is_cpu
    names = [
        "OpenCL",
        "onnxruntime",
        FLOAT64,
        "numpy device",
        "CLBlast" if on_cpu else "OpenCL, allocated arrays",
    ]
    table = Table(f"Matmul, host array to host array, in GOP/s: {dev.description}", ["M x K x N", *names])
    blas = api.open("numpy")
    for shape in QUICK_SHAPES if quick else HOST_SHAPES:
        a, b = random_operands(*shape)
        _require_exact(dev.matmul(a, b), a, b)
        calls: list[peers.Call | None] = [
            partial(dev.matmul, a, b),
            peers.onnxruntime(a, b, resident=False),
            peers.float64_blas(a, b),
            partial(blas.matmul, a, b),
            peers.clblast(backend.runtime, a, b) if on_cpu else allocated_product(dev, a, b),
        ]
        seconds = best_seconds({name: call for name, call in zip(names, calls, strict=True) if call}, quick)
        _add_row(table, shape, seconds, 1e9)
        if shape == HOST_SHAPES[0] and on_cpu:
            leads = [speed_up(seconds, "OpenCL", peer) for peer in (FLOAT64, "CLBlast")]
            table.note = f"At 1024^3: {' '.join(leads)} CLBlast's time leaves out conversions and copies."
    return table


def with_weights(dev: Accelerator, quick: bool) -> Table:
    table = Table(
        f"Matmul with resident weights: {dev.description}",
        ["M x K x N", "OpenCL", "onnxruntime", "Share of its speed"],
    )
    for shape in QUICK_SHAPES if quick else RESIDENT_SHAPES:
        a, b = random_operands(*shape)
        ours = partial(dev.matmul, a, dev.weights(b))
        _require_exact(ours(), a, b)
        calls: dict[str, peers.Call] = {"ours": ours}
        if peer := peers.onnxruntime(a, b, resident=True):
            calls["peer"] = peer
        seconds = best_seconds(calls, quick)
        beside = ["-", "-"]
        if "peer" in seconds:
            beside = [duration(seconds["peer"]), f"{seconds['peer'] / seconds['ours']:.2f}"]
        table.add(_by(shape), duration(seconds["ours"]), *beside)
    return table


def stacks(dev: Accelerator, quick: bool) -> Table:
    table = Table(
        f"Stacks of small products: {dev.description}",
        ["Count x M x K x N", "OpenCL", "numpy device", "np.matmul in int32"],
    )
    rng, blas = np.random.default_rng(0), api.open("numpy")
    for count, m, k, n in STACKS[-1:] if quick else STACKS:
        a, b = random_integers(rng, (count, m, k)), random_integers(rng, (count, k, n), np.int8)
        _require_exact(dev.matmul(a, b), a, b)
        products: dict[str, Any] = {
            "ours": dev.matmul,
            "blas": blas.matmul,
            "int32": partial(np.matmul, dtype=np.int32),
        }
        seconds = best_seconds({name: partial(call, a, b) for name, call in products.items()}, quick)
        table.add(_by((count, m, k, n)), *map(duration, seconds.values()))
    return table


def allocated_product(dev: Accelerator, a: np.ndarray, b: np.ndarray) -> peers.Call:
    """With all three arrays from `allocate`, which pins them for a card."""
    left, right = dev.allocate(a.shape), dev.allocate(b.shape, b.dtype)
    left[...], right[...] = a, b
    call = partial(dev.matmul, left, right, out=dev.allocate((len(a), b.shape[1]), np.int32))
    _require_exact(call(), a, b)
    return call


def on_the_device(backend: OpenCLBackend, quick: bool) -> Table:
    device = backend.runtime.device
    kernels = {name: OpenCLBackend(device, family=name) for name in gpu_families(device)}
    table = Table(
        f"Matmul on row-major operands on the device, packing included, in TOP/s: {device.name}",
        ["M x K x N", *kernels, "CLBlast", CUBLAS_ROWS, CUBLAS_COLUMNS],
    )
    for shape in QUICK_SHAPES if quick else DEVICE_SHAPES:
        a, b = random_operands(*shape, np.uint8)
        calls = {
            **{name: resident_product(kernel, a, b) for name, kernel in kernels.items()},
            "CLBlast": peers.clblast(backend.runtime, a, b, REPEATS),
            CUBLAS_ROWS: peers.cublas(a, b, False, REPEATS),
            CUBLAS_COLUMNS: peers.cublas(a, b, True, REPEATS),
        }
        seconds = best_seconds({name: call for name, call in calls.items() if call}, quick)
        _add_row(table, shape, seconds, 1e12 / REPEATS)
        if shape == DEVICE_SHAPES[0]:
            best = next(iter(kernels))
            leads = [speed_up(seconds, best, peer) for peer in (CUBLAS_ROWS, "CLBlast", CUBLAS_COLUMNS)]
            leads.append(speed_up(seconds, "portable", "CLBlast"))
            table.note = f"At 4096^3: {' '.join(leads)}"
    return table


def resident_product(backend: OpenCLBackend, a: np.ndarray, b: np.ndarray) -> peers.Call:
    runtime, family = backend.runtime, cast(GpuFamily, backend.family)
    rows = Operand(peers.resident(runtime, a), len(a), len(b), signed=False)
    columns = Operand(peers.resident(runtime, b), len(b.T), len(b), signed=False, contiguous=False)
    out = np.full((len(a), b.shape[1]), -1, np.int32)
    space = peers.resident(runtime, out)

    def call() -> None:
        for _ in range(REPEATS):
            family.multiply_on_device(rows, columns, 8, space, out.dtype)
        runtime.finish()

    call()
    with runtime.guarded():
        runtime.fetch(out, space)
    _require_exact(out, a, b)
    return call


def latency(dev: Accelerator, backend: OpenCLBackend, quick: bool) -> Table:
    a, b = random_operands(64, 8, 1, np.uint8)
    calls: dict[str, peers.Call] = {
        "ours": partial(dev.matmul, a, b),
        "bare": peers.bare_pyopencl(backend.runtime.device, a, b),
    }
    # In long turns, since a GPU takes far longer to change context than to run either.
    timings = time_in_turns(calls, 1 if quick else ROUNDS, TURN_SECONDS)
    ours, bare = (timing.median for timing in timings.values())
    table = Table(f"64 x 8 x 1, host to host: {dev.description}", ["OpenCL", "Bare PyOpenCL", "Ratio"])
    table.add(duration(ours), duration(bare), f"{ours / bare:.2f}")
    return table


def _require_exact(result: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    require_same(result, reference_matmul(a, b), f"OpenCL, for {a.shape} by {b.shape},")


def _add_row(table: Table, shape: Shape, seconds: dict[str, float], unit: float) -> None:
    operations = 2 * math.prod(shape) / unit
    table.add(_by(shape), *(rate(operations, seconds.get(name)) for name in table.columns[1:]))


def _by(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))
