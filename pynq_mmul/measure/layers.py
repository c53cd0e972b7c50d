"""A small network that uses every stage of the matmul engine, and NumPy's results for a graph."""

import math
from dataclasses import replace

import numpy as np

from .. import api
from ..graph.epilogue import INT32, Epilogue, Residual
from ..graph.graph import Graph, Operation, apply
from ..graph.layers import POINTWISE, AveragePool, Convolution, Layer, MaxPool, Multiply, Window
from ..graph.tensor import Shape, Tensor
from .references import random_integers

BYTE = np.dtype(np.uint8)
CHANNELS = 24


def sample_graph(rng: np.random.Generator, shape: Shape) -> Graph:
    """It reads uint8 images of at least 12x12 pixels, and gives every layer's result."""
    image = Tensor(shape, BYTE, "image")
    operations: list[Operation] = []

    def add(name: str, layer: Layer, **more_inputs: Tensor) -> Tensor:
        operations.append(apply(layer, operations[-1].output if operations else image, name, **more_inputs))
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
    add("residual", replace(dilated, epilogue=replace(dilated.epilogue, residual=residual)), residual=pooled)

    scale = np.full(CHANNELS, 1 / 70, np.float32)
    leaky = Epilogue(scale=scale, negative_scale=scale / 3, zero_point=110, dtype=BYTE)
    product = Multiply(
        input_dtype=BYTE, channels=CHANNELS, epilogue=leaky, input_zero_point=110, right_zero_point=150
    )
    add("product", product, right=pooled)

    _, height, width, _ = add("average", _average(Window((3, 3)))).shape
    add("global average", _average(Window((height, width))))

    dense = _convolution(rng, POINTWISE, CHANNELS)
    add("dense", replace(dense, epilogue=Epilogue(dense.epilogue.bias, dtype=INT32)))
    return Graph([image], operations, [operation.output for operation in operations])


def _average(window: Window) -> AveragePool:
    scale = np.full(CHANNELS, 1 / math.prod(window.kernel), np.float32)
    mean = Epilogue(scale=scale, zero_point=110, dtype=BYTE)
    return AveragePool(
        input_dtype=BYTE, channels=CHANNELS, window=window, epilogue=mean, input_zero_point=110
    )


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
