"""Prints the instructions that a Kria's processor runs for each operation, and fails above a bound.

    scripts/arm/python scripts/host_instructions.py [NAME ...] [--profile]

To add an operation, write a function that prepares it, and give it a row in OPERATIONS and a figure in
pynq_mmul/measure/host_bounds.py.
"""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import pynq_mmul as pm
from pynq_mmul.bench.matmul import LARGE_SIZE
from pynq_mmul.measure.host_bounds import BOUND_MARGIN, HOST_INSTRUCTIONS
from pynq_mmul.measure.instructions import WARM_UP_CALLS, InstructionCounter
from pynq_mmul.measure.projection import SECONDS_PER_INSTRUCTION
from pynq_mmul.operations.problems import hot_edge, obstacle
from pynq_mmul.operations.run import duration
from pynq_mmul.poisson.conduction.examples import microstrip
from pynq_mmul.support.table import Table

Call = Callable[[], object]
GRID_SIDE = 1024
PROFILE_LINES = 40
STREAM_WARM_UP = 4  # each of its two lanes loads the weights, and is timed, once


def open_hls() -> Any:
    return pm.open("hls")


@dataclass(frozen=True)
class Operation:
    description: str
    prepare: Callable[[Any], Call]  # takes the open device, and returns the call to count
    warm_up: int = WARM_UP_CALLS
    open_device: Callable[[], Any] = open_hls
    calls: int = 1  # the count is divided by this, for a call that does the operation several times
    idle: bool = False  # counts only from the end of one program to the start of the next


def product(dev: Any) -> Call:
    a, b = np.ones((64, 8), np.uint8), np.ones((8, 1), np.uint8)
    return lambda: dev.matmul(a, b)


def repeated_product(dev: Any) -> Call:
    a, b = dev.allocate((64, 8), np.uint8), dev.allocate((8, 1), np.uint8)
    out = dev.allocate((64, 1), np.int32)
    return lambda: dev.matmul(a, b, out=out)


def large_product(dev: Any) -> Call:
    a, b = np.ones((2, LARGE_SIZE, LARGE_SIZE), np.uint8)
    return lambda: dev.matmul(a, b)


def large_in_place(dev: Any) -> Call:
    shape = LARGE_SIZE, LARGE_SIZE
    a, out = dev.allocate(shape, np.uint8), dev.allocate(shape, np.int32)
    weights = dev.weights(np.ones(shape, np.uint8))
    return lambda: dev.matmul(a, weights, out=out)


def network(dev: Any) -> Call:
    """A ResNet's first and last layers. Those between them cost the host nothing, and are slow to emulate."""
    from pynq_mmul.bench.onnx_builder import GraphBuilder

    rng = np.random.default_rng(0)
    graph = GraphBuilder()
    scale, zero = np.array(0.02, np.float32), np.array(0, np.int8)

    def quantised(value: str) -> str:
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", value, scale, zero), scale, zero)

    def weights(*shape: int) -> str:
        return graph.add("DequantizeLinear", rng.integers(-8, 8, shape, np.int8), scale, zero)

    x = graph.add("Conv", quantised("x"), weights(16, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    x = graph.add("MaxPool", quantised(x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = graph.add("GlobalAveragePool", quantised(x))
    x = graph.add("Flatten", quantised(x))
    quantised(graph.add("Gemm", quantised(x), weights(1000, 16), transB=1))
    model = dev.load_model(graph.model([1, 3, 224, 224]))
    image = rng.standard_normal((1, 3, 224, 224), np.float32)
    return lambda: model.run(None, {"x": image})


def segmenter(dev: Any) -> Call:
    from pynq_mmul.bench.made_up_networks import UNET_SIZE, float_unet_ends

    return _quantized_network(dev, float_unet_ends(), UNET_SIZE)


def detector(dev: Any) -> Call:
    from pynq_mmul.bench.made_up_networks import YOLO_SIZE, float_yolo_ends

    return _quantized_network(dev, float_yolo_ends(), YOLO_SIZE)


def _quantized_network(dev: Any, float_model: Any, size: int) -> Call:
    from pynq_mmul.bench.onnx_builder import quantized

    image = np.random.default_rng(0).random((1, 3, size, size), np.float32)
    model = dev.load_model(quantized(float_model, [image]))
    return lambda: model.run(None, {"x": image})


def camera_model(dev: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """A classifier's first and last layers, as `pm.quantize` writes them for photographs, and a feed."""
    from pynq_mmul.bench.onnx_builder import GraphBuilder

    rng = np.random.default_rng(0)
    graph = GraphBuilder()
    x = graph.add("Conv", "x", rng.standard_normal((16, 3, 3, 3), np.float32), strides=[2, 2], pads=[1] * 4)
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Gemm", x, rng.standard_normal((1000, 16), np.float32), transB=1)
    frames = rng.integers(256, size=(1, 224, 224, 3), dtype=np.uint8)
    with tempfile.NamedTemporaryFile() as file:
        pm.quantize(graph.model([1, 3, 224, 224]), frames, file.name, (0.5, 0.45, 0.4), (0.23, 0.22, 0.21))
        return dev.load_model(file.name), {"x": frames}


def frame(dev: Any) -> Call:
    model, feed = camera_model(dev)
    return lambda: model.run(None, feed)


def stream(dev: Any) -> Call:
    model, feed = camera_model(dev)
    results = model.stream(itertools.repeat(feed))
    return lambda: next(results)


def poisson(dev: Any) -> Call:
    plate = hot_edge(GRID_SIDE, GRID_SIDE)
    source = 20 * np.random.default_rng(0).random(plate.u.shape, np.float32)
    return lambda: dev.jacobi(plate.u, source, plate.h)


def sweeps(dev: Any) -> Call:
    """The host does the same for any number that one start takes."""
    u, f = np.random.default_rng(0).standard_normal((2, GRID_SIDE, GRID_SIDE), np.float32)
    return lambda: dev.jacobi(u, f, iterations=1)


def obstacles(dev: Any) -> Call:
    plate = obstacle(GRID_SIDE, GRID_SIDE)
    assert plate.fixed is not None
    masks = [plate.fixed.copy() for _ in range(4)]
    for row, mask in enumerate(masks, 1):
        mask[row, 1] = True
    unseen = itertools.cycle(masks)
    return lambda: dev.jacobi(plate.u, plate.f, plate.h, fixed=next(unseen))


def offloaded_world() -> Any:
    """A ring of one board, the same one each time. A host's work does not grow with the ring."""
    from pynq_mmul.mpi import MPI, offload

    return offload(MPI.COMM_WORLD, "hls", "small")


def allreduce(dev: Any) -> Call:
    comm, given, total = offloaded_world(), np.ones(1), np.ones(1)
    return lambda: comm.Allreduce(given, total)


def conduction(dev: Any) -> Call:
    strip = microstrip(GRID_SIDE)
    plate = dev.poisson(strip.u.shape, **strip.geometry)
    return lambda: plate.solve(strip.u)


def plate(dev: Any) -> Call:
    strip = microstrip(GRID_SIDE)
    return lambda: dev.poisson(strip.u.shape, **strip.geometry)


OPERATIONS = {
    "product": Operation("A 64×8×1 product on ordinary arrays", product),
    "repeated-product": Operation("The same, repeated on allocated arrays", repeated_product),
    "large-product": Operation("A 1024³ product on ordinary arrays", large_product, warm_up=1),
    "large-in-place": Operation("The same, repeated on allocated arrays and weights", large_in_place),
    "network": Operation("A network of one start, from a 224×224 float image", network),
    "segmenter": Operation("U-Net, from a 128×128 float image", segmenter),
    "detector": Operation("YOLOv8n, from a 640×640 float image to its boxes", detector),
    "frame": Operation("A classifier of one start, from a 224×224 frame of bytes", frame),
    "stream": Operation("One such frame of a stream", stream, STREAM_WARM_UP),
    "stream-idle": Operation("The part of that in which the fabric waits", stream, STREAM_WARM_UP, idle=True),
    "poisson": Operation("A Poisson solve of 1024², with a source", poisson, warm_up=1),
    "obstacles": Operation("One with obstacles that it has not seen", obstacles, warm_up=1),
    "sweeps": Operation("Plain sweeps of 1024², with a source", sweeps, warm_up=1),
    "allreduce": Operation(
        "An offloaded MPI Allreduce of one number", allreduce, open_device=lambda: offloaded_world().device
    ),
    "conduction": Operation("A repeated solve of a 1024² microstrip", conduction, warm_up=1),
    "plate": Operation("Preparing that microstrip", plate, warm_up=1),
}


def count(counter: InstructionCounter, operation: Operation, profile: bool) -> int:
    with operation.open_device() as dev:
        call = operation.prepare(dev)
        measure = counter.count_idle if operation.idle else counter.count
        instructions = measure(dev, call, operation.warm_up) // operation.calls
        if profile:
            print(f"{operation.description}. Read 'seconds' as thousands of instructions.")
            counter.profile(call).strip_dirs().sort_stats("cumulative").print_stats(PROFILE_LINES)
    return instructions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(OPERATIONS)}; by default all"
    )
    parser.add_argument("--profile", action="store_true", help="show which functions run the instructions")
    args = parser.parse_args()
    if unknown := set(args.names) - set(OPERATIONS):
        parser.error(f"no such operation: {', '.join(sorted(unknown))}")

    counter = InstructionCounter()
    table = Table(
        "The host's part of a warm call on hls, on an emulated Cortex-A53",
        ["Name", "Operation", "Instructions", "Bound", "Projected"],
    )
    above = []
    for name in args.names or OPERATIONS:
        operation, bound = OPERATIONS[name], round(HOST_INSTRUCTIONS[name] * BOUND_MARGIN)
        instructions = count(counter, operation, args.profile)
        seconds = instructions * SECONDS_PER_INSTRUCTION
        table.add(name, operation.description, f"{instructions:,}", f"{bound:,}", duration(seconds))
        if instructions > bound:
            above.append(name)
    print(table, flush=True)
    if above:
        sys.exit(f"Above the bound: {', '.join(above)}")


if __name__ == "__main__":
    main()
