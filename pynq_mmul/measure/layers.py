"""A small network that uses every stage of the matmul engine, and NumPy's results for a graph."""

from dataclasses import replace

import numpy as np

from .. import api
from ..graph.epilogue import INT32, Epilogue, Residual
from ..graph.graph import Graph, Operation, apply
from ..graph.layers import POINTWISE, AveragePool, Convolution, Layer, MaxPool, Window
from ..graph.tensor import Shape, Tensor
from .references import random_integers

BYTE = np.dtype(np.uint8)
CHANNELS = 24


def sample_graph(rng: np.random.Generator, shape: Shape) -> Graph:
    """It reads uint8 images of at least 12x12 pixels, and gives every layer's result."""
    image = Tensor(shape, BYTE, "image")
    operations: list[Operation] = []

    def add(name: str, layer: Layer, residual: Tensor | None = None) -> Tensor:
        operations.append(apply(layer, operations[-1].output if operations else image, name, residual))
        return operations[-1].output

    same_size = Window((3, 3), padding=(1, 1, 1, 1))
    add("strided", _convolution(rng, Window((5, 5), (2, 2), padding=(2, 1, 2, 2)), image.channels))

    halving = replace(same_size, stride=(2, 2))
    pooled = add(
        "maximum", MaxPool(input_dtype=BYTE, channels=CHANNELS, window=halving, epilogue=Epilogue(dtype=BYTE))
    )

    depthwise = _convolution(rng, same_size, CHANNELS, groups=CHANNELS)
    table = rng.permutation(256).astype(BYTE)
    add("depthwise", replace(depthwise, epilogue=replace(depthwise.epilogue, table=table)))

    dilated = _convolution(rng, Window((3, 3), dilation=(2, 2), padding=(2, 2, 2, 2)), CHANNELS)
    residual = Residual(BYTE, 150, 600_001, 700_003, 110, BYTE)
    add("residual", replace(dilated, epilogue=replace(dilated.epilogue, residual=residual)), pooled)

    mean = Epilogue(scale=np.full(CHANNELS, 1 / 9, np.float32), zero_point=110, dtype=BYTE)
    add(
        "average",
        AveragePool(
            input_dtype=BYTE, channels=CHANNELS, window=Window((3, 3)), epilogue=mean, input_zero_point=110
        ),
    )

    dense = _convolution(rng, POINTWISE, CHANNELS)
    add("dense", replace(dense, epilogue=Epilogue(dense.epilogue.bias, dtype=INT32)))
    return Graph([image], operations, [operation.output for operation in operations])


def _convolution(rng: np.random.Generator, window: Window, channels: int, groups: int = 1) -> Convolution:
    weights = random_integers(rng, (*window.kernel, channels // groups, CHANNELS), np.int8)
    scale = rng.uniform(0.005, 0.01, CHANNELS) / weights[..., 0].size ** 0.5
    bias = rng.integers(-5000, 5000, CHANNELS, np.int32)
    return Convolution(
        input_dtype=BYTE,
        channels=channels,
        window=window,
        epilogue=Epilogue(bias, scale=scale.astype(np.float32), zero_point=120, dtype=BYTE),
        weights=weights,
        weight_zero_point=rng.integers(-9, 9, CHANNELS, np.int8),
        input_zero_point=131,
    )


def reference_outputs(graph: Graph, *inputs: np.ndarray) -> list[np.ndarray]:
    """The graph's outputs on the numpy device."""
    with api.open("numpy") as host, host.operation():
        return host.backend.compile(graph)(*inputs)
