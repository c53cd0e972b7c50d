"""The matmul engine and its driver, beside the engine's peak, memory's limit and bare pynq."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import api
from ..device_table import find_device
from ..hardware import registers
from ..hardware.jobs.matmul import MATMUL, TILE
from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.projection import count_cycles, project
from ..measure.references import random_integers, random_operands, reference_matmul, require_same
from ..operations.run import Run, duration
from ..sim.model import DDR_BYTES_PER_CYCLE
from ..support.table import Table
from . import Settings


class Stack(NamedTuple):
    """`products` products of an M x K by a K x N matrix."""

    m: int
    k: int
    n: int
    products: int = 1

    def __str__(self) -> str:
        shape = f"{self.m}×{self.k}×{self.n}"
        return f"{self.products:,} of {shape}" if self.products > 1 else shape


STACKS = [
    Stack(64, 16, 1),
    Stack(128, 32, 128, products=12),
    Stack(129, 129, 129),
    Stack(3136, 576, 64),
    Stack(12544, 16, 96),
    Stack(128, 384, 1536),
    Stack(1, 2048, 2048),
    Stack(1000, 777, 333),
    Stack(100_000, 16, 1),
    Stack(1, 100_000, 1),
    Stack(8, 16, 40_000),
    Stack(32, 32, 32, products=1000),
]
SIMULATED = [("rtl", "kv260-matmul"), ("rtl", "kv260"), ("hls", "kv260")]
LARGE_SIZE = 1024
SMALL_CALLS = 300
LAYER_SIZE = 512


def run(settings: Settings) -> Iterator[Table]:
    size = 128 if settings.quick else LARGE_SIZE
    for name, config in _boards(settings):
        if not find_device(name).is_board:
            raise ValueError(
                f"the matmul suite needs a board, real or simulated; for {name}, use `pynq-mmul compare`"
            )
        with api.open(name, config) as dev:
            a, b = random_operands(size, size, size)
            loaded = _checked_run(dev, a, b)
            if loaded.cycles is not None:
                yield _rate_table(dev, a, b)
                yield _shape_table(dev, STACKS[:3] if settings.quick else STACKS)
                yield _turns_table(dev)
            yield _host_table(dev, size, loaded)


def _boards(settings: Settings) -> Sequence[tuple[str, str | None]]:
    """The devices to measure, each with its configuration."""
    if settings.device:
        return [(settings.device, settings.config)]
    if api.default_device() == "fpga":
        return [("fpga", settings.config)]
    if settings.config:
        return [("rtl", settings.config)]
    return SIMULATED


def _checked_run(dev: Any, a: np.ndarray, b: np.ndarray, weights: Any = None) -> Run:
    result = dev.matmul(a, weights or b)
    require_same(result, reference_matmul(a, b), f"{dev.description}, for {a.shape} by {b.shape},")
    return dev.last_run


def _rate_table(dev: Any, a: np.ndarray, b: np.ndarray) -> Table:
    """Of square matrices. The host's instructions are counted only for a side of LARGE_SIZE."""
    size, peak = len(a), dev.backend.engines.macs_per_cycle
    table = Table(
        f"Matmul rate: {dev.description}",
        [f"{size}³", "Cycles", "Starts", f"Share of {peak:,} MACs a cycle", "Projected, with the host"],
    )
    placed, out = dev.allocate(a.shape, a.dtype), dev.allocate((size, size), np.int32)
    placed[...] = a
    expected = reference_matmul(a, b)
    for label, call, operation in (
        ("Ordinary arrays", partial(dev.matmul, a, b), "large-product"),
        (
            "Allocated arrays and weights",
            partial(dev.matmul, placed, dev.weights(b), out=out),
            "large-in-place",
        ),
    ):
        require_same(call(), expected, f"{dev.description}, with {label.lower()},")
        if dev.simulated and size == LARGE_SIZE:
            projected = str(project(count_cycles(dev, call), HOST_INSTRUCTIONS[operation]))
        else:
            call()  # the first call loaded the weights
            projected = "-"
        done = dev.last_run
        table.add(label, f"{done.cycles:,}", done.starts, f"{size**3 / peak / done.cycles:.1%}", projected)
    return table


def _shape_table(dev: Any, stacks: list[Stack]) -> Table:
    rng = np.random.default_rng(0)
    table = Table(
        f"Matmul shapes, loading B: {dev.description}",
        ["M×K×N", "Cycles", "Floor", "Cycles / floor"],
        note=f"The floor is the largest of MACs over the peak, all bytes over {DDR_BYTES_PER_CYCLE}, "
        "and the bytes each way over the width of the memory ports.",
    )
    for stack in stacks:
        a = random_integers(rng, (stack.products, stack.m, stack.k))
        b = random_integers(rng, (stack.products, stack.k, stack.n), np.int8)
        cycles = _checked_run(dev, a, b).cycles or 0
        floor = _fewest_cycles(dev, stack)
        table.add(stack, f"{cycles:,}", f"{floor:,.0f}", f"{cycles / floor:.2f}")
    return table


def _fewest_cycles(dev: Any, stack: Stack) -> float:
    engines = dev.backend.engines
    macs = stack.products * stack.m * stack.k * stack.n
    bytes_read = stack.products * stack.k * (stack.m + stack.n)
    bytes_written = stack.products * stack.m * stack.n * np.dtype(np.int32).itemsize
    return max(
        macs / engines.macs_per_cycle,
        (bytes_read + bytes_written) / DDR_BYTES_PER_CYCLE,
        max(bytes_read, bytes_written) / (registers.BEAT_BYTES * engines.memory_ports),
    )


def _turns_table(dev: Any) -> Table:
    table = Table(f"Layers used in turn: {dev.description}", [f"1×{LAYER_SIZE}×{LAYER_SIZE}", "Cycles"])
    a, b = random_operands(1, LAYER_SIZE, LAYER_SIZE)
    fitting = dev.backend.engines.matmul_b_tiles * TILE**2 // b.size
    for count, remark in ((fitting, "all that fit"), (fitting + 1, "one too many")):
        layers = [dev.weights(b) for _ in range(count)]
        rounds = [sum(_checked_run(dev, a, b, layer).cycles or 0 for layer in layers) for _ in range(4)]
        table.add(f"A round of {count} layers, {remark}", f"{max(rounds[1:]):,}")
        del layers
    table.add("One layer, loading B", f"{_checked_run(dev, a, b).cycles:,}")
    return table


def _host_table(dev: Any, size: int, loaded: Run) -> Table:
    title = f"Host cost, measured on this machine: {dev.description}"
    table = Table(title, ["Measure", "Result"], note="A call's time leaves out any simulator's.")
    a, b = random_operands(64, 8, 1)
    left, right, out = dev.allocate(a.shape), dev.allocate(b.shape, b.dtype), dev.allocate((64, 1), np.int32)
    left[...], right[...] = a, b
    bare = _python_seconds(dev, _bare_call(dev))
    ours = _python_seconds(dev, lambda: dev.matmul(left, right, out=out))
    require_same(out, reference_matmul(a, b), f"{dev.description}, in place,")
    table.add("A bare pynq send and receive", duration(bare))
    table.add("64×8×1, repeated on allocated arrays", duration(ours))
    table.add("64×8×1 on ordinary arrays", duration(_python_seconds(dev, lambda: dev.matmul(a, b))))
    table.add(f"Simulating {size}³" if dev.simulated else f"{size}³", duration(loaded.seconds))
    rows = [500 * size, 1000 * size]
    extra = [_extra_bytes(dev, m) for m in rows]
    table.add(
        "Memory beyond operands and result",
        " and ".join(f"{used / 2**20:.1f} MiB at {m:,}×16×4" for m, used in zip(rows, extra, strict=True)),
    )
    return table


def _extra_bytes(dev: Any, m: int) -> int:
    """On a simulated board this counts each DMA buffer three times: see sim/memory.py."""
    a, b = random_operands(m, 16, 4)
    dev.backend.buffers.clear()
    tracemalloc.start()
    try:
        result_bytes = dev.matmul(a, b).nbytes
        return tracemalloc.get_traced_memory()[1] - result_bytes
    finally:
        tracemalloc.stop()


def _python_seconds(dev: Any, call: Callable[[], object]) -> float:
    """The median time of a call, less what a simulator took of it."""

    def simulator_seconds() -> float:
        return dev.device.fabric.seconds if dev.simulated else 0

    def seconds() -> float:
        simulated_before = simulator_seconds()
        started = time.perf_counter()
        call()
        whole = time.perf_counter() - started
        return whole - (simulator_seconds() - simulated_before)

    return statistics.median(seconds() for _ in range(SMALL_CALLS))


def _bare_call(dev: Any) -> Callable[[], None]:
    """The least that pynq needs for a product of 64x8 by 8x1, with the registers already set."""
    from ..devices.fpga.pynq_api import pynq

    send, receive = (pynq.allocate(size, np.uint8, target=dev.device) for size in (16 + 64 * 8, 4 * 64))
    ip, sender, receiver = dev.mmul.mmio, dev.dma.sendchannel, dev.dma.recvchannel
    job = [MATMUL.opcode, *MATMUL.pack(m=64, k=8, n=1, load_b=1)]
    for offset, word in zip(registers.INPUTS.values(), job, strict=False):
        ip.write(offset, word)

    def call() -> None:
        ip.write(registers.CONTROL, 1)
        receiver.transfer(receive)
        sender.transfer(send)
        sender.wait()
        receiver.wait()

    return call
