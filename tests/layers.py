"""Random layers, and what they must give, worked out tap by tap in Python's own integers."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from pynq_mmul.graph.epilogue import Epilogue, Residual
from pynq_mmul.graph.graph import Graph, apply
from pynq_mmul.graph.layers import AveragePool, Convolution, Elementwise, MaxPool, Multiply, Product, Window
from pynq_mmul.graph.tensor import Tensor
from tests.reference import random_matrix

INT8 = np.dtype(np.int8)
BYTES = [INT8, np.dtype(np.uint8)]
nearest_even = np.vectorize(round, [object])
fractions = np.vectorize(lambda value: Fraction(float(value)), [object])


def saturated(values, dtype):
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)


def exact_epilogue(sums, epilogue, residual=None):
    values = sums.astype(object) + (0 if epilogue.bias is None else epilogue.bias.astype(object))
    if epilogue.scale is None:
        values = values // 2**epilogue.shift
    else:
        below = epilogue.scale if epilogue.negative_scale is None else epilogue.negative_scale
        values = nearest_even(values * np.where(values < 0, fractions(below), fractions(epilogue.scale)))
    values = saturated(values + epilogue.zero_point, epilogue.dtype)
    if add := epilogue.residual:
        both = (values - epilogue.zero_point) * add.multiplier
        both += (residual.astype(object) - add.input_zero_point) * add.input_multiplier
        values = saturated(nearest_even(both * Fraction(1, 2**20)) + add.zero_point, add.dtype)
    values = values.astype(np.int64)
    return (values if epilogue.table is None else epilogue.table[values]).astype(epilogue.result_dtype)


def exact_layer(layer, x, second=None):
    """`second` is the residual, or the second operand."""
    if isinstance(layer, Product):
        b = second.swapaxes(-1, -2) if layer.transposed else second
        return exact_epilogue(x.astype(np.int64) @ b, layer.epilogue)
    if isinstance(layer, Multiply):
        left, right = (
            x.astype(np.int64) - layer.input_zero_point,
            second.astype(np.int64) - layer.right_zero_point,
        )
        return exact_epilogue(left * right, layer.epilogue)
    if x.ndim != 4:  # the layer is pointwise
        rows = [each.reshape(1, 1, -1, each.shape[-1]) for each in (x, second) if each is not None]
        return exact_layer(layer, *rows).reshape(*x.shape[:-1], -1)
    window, is_max = layer.window, isinstance(layer, MaxPool | Elementwise)
    top, left, bottom, right = window.padding
    x = x.astype(np.int64) - (0 if is_max else layer.input_zero_point)
    edges = (0, 0), (top, bottom), (left, right), (0, 0)
    x = np.pad(x, edges, constant_values=np.iinfo(layer.input_dtype).min if is_max else 0)
    terms = []
    for tap in np.ndindex(window.kernel):
        rows, columns = (
            np.arange(0, size - (kernel - 1) * dilation, stride) + at * dilation
            for at, size, kernel, stride, dilation in zip(
                tap, x.shape[1:3], window.kernel, window.stride, window.dilation, strict=True
            )
        )
        pixels = x[:, rows][:, :, columns]
        if isinstance(layer, Convolution):
            weights = layer.weights[tap].astype(np.int64) - layer.weight_zero_point
            groups = zip(np.split(pixels, layer.groups, 3), np.split(weights, layer.groups, 1), strict=True)
            pixels = np.concatenate([a @ b for a, b in groups], 3)
        terms.append(pixels)
    return exact_epilogue(np.max(terms, 0) if is_max else np.sum(terms, 0), layer.epilogue, second)


def places_of(tensor):
    """The index of each of a view's values among its base's pixels, and channels."""
    view = tensor.as_view()
    *axes, channels = np.indices(view.shape, sparse=True)
    pixels = view.first_pixel + sum(axis * stride for axis, stride in zip(axes, view.strides, strict=True))
    return pixels, view.first_channel + channels


def exact_graph(graph, *inputs):
    memory = {tensor: x.reshape(-1, tensor.channels) for tensor, x in zip(graph.inputs, inputs, strict=True)}
    for operation in graph.operations:
        base = operation.output.base
        result = exact_layer(operation.layer, *(memory[x.base][places_of(x)] for x in operation.inputs))
        memory.setdefault(base, np.zeros((base.pixels, base.channels), base.dtype))
        memory[base][places_of(operation.output)] = result
    return [memory[tensor.base][places_of(tensor)] for tensor in graph.outputs]


def graph_of(layer, *arrays):
    """The graph of one layer, for the inputs that `random_layer` gives."""
    x, *others = tensors = [
        Tensor(array.shape, array.dtype, f"input {at}") for at, array in enumerate(arrays)
    ]
    second = {"residual" if layer.epilogue.residual else "right": tensor for tensor in others}
    operation = apply(layer, x, "y", **second)
    return Graph(tensors, [operation], [operation.output])


def check_graph(dev, graph, *inputs):
    with dev.operation():
        found = dev.backend.compile(graph)(*inputs)
    for result, expected in zip(found, exact_graph(graph, *inputs), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def random_byte(rng, dtype):
    return int(random_matrix(rng, (), dtype))


def random_epilogue(rng, columns, spread, residual=False):
    """Sums of about `spread` fill the result's range."""
    dtype, other, sum_type, table_type = (BYTES[i] for i in rng.integers(2, size=4))
    shifts, add = rng.random() < 0.25, None
    if residual:
        theirs, ours = map(int, rng.integers(1 << 20, size=2))
        add = Residual(other, random_byte(rng, other), theirs, ours, random_byte(rng, sum_type), sum_type)
    return Epilogue(
        bias=rng.integers(-spread, spread, columns, np.int32) if rng.random() < 0.8 else None,
        shift=max(0, spread.bit_length() - 6) if shifts else 0,
        scale=None if shifts else (rng.uniform(-80, 80, columns) / spread).astype(np.float32),
        zero_point=random_byte(rng, dtype),
        dtype=dtype,
        residual=add,
        table=random_matrix(rng, 256, table_type) if rng.random() < 0.3 else None,
    )


def sometimes_leaky(rng, epilogue):
    """Only a graph's layers can have a scale for negative sums."""
    if epilogue.scale is None or rng.random() < 0.7:
        return epilogue
    return replace(
        epilogue, negative_scale=epilogue.scale * rng.uniform(-1, 1, len(epilogue.scale)).astype(np.float32)
    )


def random_layer(rng, kind):
    """A layer, and a list of inputs for it."""

    def some(low, high, count=2):
        return tuple(map(int, rng.integers(low, high, count, endpoint=True)))

    dtype, weight_type = (BYTES[i] for i in rng.integers(2, size=2))
    window = (
        Window()
        if kind in (Elementwise, Multiply)
        else Window(some(1, 4), some(1, 3), some(1, 2), some(0, 2, 4))
    )
    groups = int(rng.choice([1, 1, 1, 3, 19]))
    depth, width = some(1, {1: 40, 3: 20, 19: 2}[groups])
    channels = columns = groups * depth
    extra, spread = {}, 128
    if kind is Multiply:
        extra["right_zero_point"], spread = random_byte(rng, weight_type), 10_000
    if kind in (Convolution, AveragePool, Multiply):
        extra["input_zero_point"] = random_byte(rng, dtype)
    if kind is Convolution:
        columns, weights = (
            groups * width,
            random_matrix(rng, (*window.kernel, depth, groups * width), weight_type),
        )
        zero_point = random_matrix(rng, columns, weight_type) * (rng.random() < 0.5)
        extra |= {"weights": weights, "weight_zero_point": zero_point}
        spread = int(10_000 * weights[..., 0].size ** 0.7)
    epilogue = random_epilogue(rng, columns, spread, rng.random() < 0.4 and kind is not Multiply)
    epilogue = sometimes_leaky(rng, epilogue)
    if kind is Convolution and rng.random() < 0.15:
        epilogue = Epilogue(epilogue.bias)
    layer = kind(input_dtype=dtype, channels=channels, window=window, epilogue=epilogue, **extra)
    shape = (*some(1, 2, 1), *np.add(window.span, some(0, 6)), channels)
    inputs = [random_matrix(rng, shape, dtype)]
    if epilogue.residual:
        inputs.append(random_matrix(rng, layer.output_shape(shape), epilogue.residual.input_dtype))
    if kind is Multiply:
        inputs.append(random_matrix(rng, shape, weight_type))
    return layer, inputs


def check_random_layers(dev, rng, kind, count):
    for _ in range(count):
        layer, inputs = random_layer(rng, kind)
        check_graph(dev, graph_of(layer, *inputs), *inputs)


def check_depthwise_layers(dev, rng, count, most_channels=100):
    for _ in range(count):
        channels, (dtype, weight_type) = int(rng.integers(2, most_channels)), rng.choice(BYTES, 2)
        kernel, stride, dilation = (
            tuple(rng.choice(sizes, 2).tolist()) for sizes in ([2, 3, 3, 5], [1, 2], [1, 1, 2])
        )
        layer = Convolution(
            input_dtype=dtype,
            input_zero_point=random_byte(rng, dtype),
            channels=channels,
            window=Window(kernel, stride, dilation, tuple(rng.integers(3, size=4).tolist())),
            weights=random_matrix(rng, (*kernel, 1, channels), weight_type),
            weight_zero_point=np.zeros(channels, weight_type),
            epilogue=sometimes_leaky(
                rng, random_epilogue(rng, channels, 40_000, residual=rng.random() < 0.3)
            ),
        )
        check_on_random_images(dev, rng, layer, (layer.window.span + rng.integers(7, size=2)).tolist())


def check_global_pools(dev, rng, count, most_channels=150):
    """With one bias and scale for all channels, as a model's pool has."""
    for _ in range(count):
        channels, dtype = int(rng.integers(1, most_channels)), rng.choice(BYTES)
        size = tuple(rng.integers(1, 20, 2).tolist())
        epilogue = random_epilogue(rng, 1, 128 * size[0] * size[1], residual=rng.random() < 0.3)
        layer = AveragePool(
            input_dtype=dtype,
            input_zero_point=random_byte(rng, dtype),
            channels=channels,
            window=Window(size),
            epilogue=sometimes_leaky(rng, epilogue).for_columns(np.zeros(channels, int)),
        )
        check_on_random_images(dev, rng, layer, size)


def check_on_random_images(dev, rng, layer, size):
    shape = (int(rng.integers(1, 4)), *size, layer.channels)
    inputs = [random_matrix(rng, shape, layer.input_dtype)]
    if residual := layer.epilogue.residual:
        inputs.append(random_matrix(rng, layer.output_shape(shape), residual.input_dtype))
    check_graph(dev, graph_of(layer, *inputs), *inputs)


def check_broadcast_factors(dev, rng, count):
    for turn in range(count):
        layer, arrays = random_layer(rng, Multiply)
        pixels = arrays[0].shape[:3]
        arrays[turn % 2] = arrays[turn % 2][: 1 if turn % 3 == 0 else None, :1, :1]
        inputs = [Tensor(array.shape, array.dtype, "factor") for array in arrays]
        operation = apply(layer, inputs[0].broadcast(pixels), "y", right=inputs[1].broadcast(pixels))
        check_graph(dev, Graph(inputs, [operation], [operation.output]), *arrays)


def convolution(rng, inputs, channels, taps=1, stride=1, adds=False):
    """It has a gain near one, so that a wrong value anywhere reaches the output."""
    scale = np.full(channels, 1 / (64 * taps * inputs**0.5), np.float32)
    residual = Residual(INT8, 0, 1 << 19, 1 << 20, 0, INT8) if adds else None
    return Convolution(
        input_dtype=INT8,
        input_zero_point=9,
        channels=inputs,
        window=Window((taps, taps), (stride, stride), padding=(taps // 2,) * 4),
        weights=random_matrix(rng, (taps, taps, inputs, channels), INT8),
        weight_zero_point=np.zeros(channels, INT8),
        epilogue=Epilogue(scale=scale, dtype=INT8, residual=residual),
    )


def random_network(rng, widths, kernels):
    """A strided layer on three channels, and then layers that may each add the output from two before."""
    layers = [convolution(rng, 3, widths[0], taps=5, stride=2)]
    for index, (inputs, channels) in enumerate(pairwise(widths), 1):
        adds = index % 3 == 2 and channels == widths[index - 2]
        layers.append(convolution(rng, inputs, channels, int(rng.choice(kernels)), adds=adds))
    return layers


def chained(layers, shape):
    tensors, operations = [Tensor(shape, INT8, "x")], []
    for layer in layers:
        residual = tensors[-2] if layer.epilogue.residual else None
        operations.append(apply(layer, tensors[-1], f"t{len(tensors)}", residual))
        tensors.append(operations[-1].output)
    return Graph(tensors[:1], operations, tensors[-1:])


def inputs_of(rng, graph):
    return [random_matrix(rng, tensor.shape, tensor.dtype) for tensor in graph.inputs]
