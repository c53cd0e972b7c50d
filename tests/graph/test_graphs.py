"""Graphs on every device, against the reference in tests/layers.py."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices import host_layers
from pynq_mmul.graph.epilogue import Epilogue
from pynq_mmul.graph.graph import Graph, Operation, apply
from pynq_mmul.graph.layers import AveragePool, Convolution, Elementwise, MaxPool, Multiply, Product, Window
from pynq_mmul.graph.tensor import Tensor
from tests.layers import (
    INT8,
    chained,
    check_broadcast_factors,
    check_depthwise_layers,
    check_global_pools,
    check_graph,
    check_on_random_images,
    check_random_layers,
    convolution,
    exact_graph,
    graph_of,
    inputs_of,
    random_epilogue,
    random_network,
)
from tests.reference import exact_matmul, random_matrix


@pytest.mark.parametrize("kind", [Convolution, AveragePool, MaxPool, Elementwise, Multiply])
def test_random_layers(any_dev, rng, kind):
    check_random_layers(any_dev, rng, kind, 20 if kind is Convolution else 6)


def test_depthwise_convolutions(any_dev, rng):
    check_depthwise_layers(any_dev, rng, 12)


def test_global_pools(any_dev, rng):
    check_global_pools(any_dev, rng, 8)


def test_a_global_pool_may_scale_each_channel_differently(any_dev, rng):
    layer = AveragePool(
        input_dtype=INT8, channels=40, window=Window((3, 5)), epilogue=random_epilogue(rng, 40, 500)
    )
    check_on_random_images(any_dev, rng, layer, (3, 5))


def test_a_large_max_pool_goes_along_each_axis_in_turn(any_dev, rng):
    for stride, dilation, residual in ((1, 1), (1, 1), False), ((2, 3), (2, 1), True):
        window = Window((5, 6), stride, dilation, (2, 1, 0, 3))
        layer = MaxPool(
            input_dtype=INT8, channels=21, window=window, epilogue=random_epilogue(rng, 21, 128, residual)
        )
        check_on_random_images(any_dev, rng, layer, (11, 9))


def test_either_factor_may_have_one_value_for_each_channel(any_dev, rng):
    check_broadcast_factors(any_dev, rng, 6)


def test_one_pool_serves_an_image_of_its_own_size_and_a_larger_one(any_dev, rng):
    epilogue = Epilogue(scale=np.full(40, 1 / 15, np.float32), dtype=INT8)
    layer = AveragePool(input_dtype=INT8, channels=40, window=Window((3, 5)), epilogue=epilogue)
    images = [random_matrix(rng, (1, *size, 40), INT8) for size in [(3, 5), (4, 7)]]
    with any_dev.operation():
        executables = [any_dev.backend.compile(graph_of(layer, x)) for x in images]
        for executable, x in zip(executables, images, strict=True):
            np.testing.assert_array_equal(executable(x)[0], exact_graph(executable.graph, x)[0])


@pytest.mark.parametrize("block_bytes", [1, 2000, 20_000])
def test_images_go_a_block_at_a_time(host, rng, monkeypatch, block_bytes):
    monkeypatch.setattr(host_layers, "BYTES_PER_BATCH", block_bytes)
    check_random_layers(host, rng, Convolution, 5)


@pytest.mark.parametrize(
    ("widths", "kernels", "side"),
    [([16, 16], [3], 9), ([40] * 7, [1, 3], 9), ([16, 16, 48, 16], [1], 45)],
    ids=["fits the chip", "does not fit", "widens"],
)
def test_a_network_shares_the_chip_with_other_weights(any_dev, rng, widths, kernels, side):
    layers = random_network(rng, widths, kernels)
    a, b = random_matrix(rng, (2, 64)), random_matrix(rng, (64, 200))
    with any_dev.operation():
        small, large = (
            any_dev.backend.compile(chained(layers, shape))
            for shape in [(1, 9, 11, 3), (2, side, side - 3, 3)]
        )
    weights = any_dev.weights(b)
    for turn, executable in enumerate([small, small, large, small]):
        (x,) = inputs_of(rng, executable.graph)
        with any_dev.operation():
            (result,) = executable(x)
        np.testing.assert_array_equal(result, exact_graph(executable.graph, x)[0], strict=True)
        if turn:
            assert np.array_equal(any_dev.matmul(a, weights), exact_matmul(a, b))


def test_operations_read_and_write_views(any_dev, rng):
    """Two layers write halves of one tensor, and a third writes every other pixel of a larger one."""
    x, offset = Tensor((2, 6, 7, 40), INT8, "x"), Tensor((1, 1, 1, 21), INT8, "offset")
    joined, spread = Tensor((2, 6, 7, 37), INT8, "joined"), Tensor((2, 6, 14, 21), INT8, "spread")
    constant = offset.broadcast((2, 6, 7))
    operations = [
        Operation(convolution(rng, 24, 16, 3), x.channel_range(16, 40), joined.channel_range(0, 16)),
        Operation(
            convolution(rng, 16, 21, adds=True),
            joined.channel_range(0, 16),
            joined.channel_range(16, 37),
            constant,
        ),
        Operation(convolution(rng, 37, 21, 3), joined, spread[:, :, ::2]),
        Operation(
            convolution(rng, 40, 21, adds=True), x[:, ::-1], spread[:, :, 1::2], joined.channel_range(16, 37)
        ),
    ]
    graph = Graph([x, offset], operations, [spread, joined[:, 1:4, :, 16:], x[:1]])
    check_graph(any_dev, graph, *inputs_of(rng, graph))


def test_a_product_takes_both_operands_from_layers(any_dev, rng):
    """As in attention: the scores are one layer's result times another's, and then weigh a third's."""
    x = Tensor((2, 48, 20), INT8, "x")
    queries, keys, values = (apply(convolution(rng, 20, n), x, "projection") for n in (32, 32, 21))
    to_bytes = Epilogue(shift=9, dtype=INT8)
    scoring = Product(input_dtype=INT8, channels=32, columns=48, transposed=True, epilogue=to_bytes)
    scores = apply(scoring, queries.output, "scores", right=keys.output)
    biased = replace(to_bytes, bias=rng.integers(-9000, 9000, 21, np.int32))
    weighing = Product(input_dtype=INT8, channels=48, columns=21, epilogue=biased)
    mixed = apply(weighing, scores.output, "mixed", right=values.output)
    last = apply(convolution(rng, 21, 5), mixed.output, "last")
    graph = Graph([x], [queries, keys, scores, values, mixed, last], [last.output])
    check_graph(any_dev, graph, *inputs_of(rng, graph))
    assert any_dev.last_run.starts <= 1


@pytest.mark.parametrize("size", [(8, 12), (9, 7), (6, 32)], ids=str)
@pytest.mark.parametrize("by_planes", [False, True])
@pytest.mark.parametrize("scaled_first", [False, True])
def test_a_strided_first_layer(any_dev, rng, size, by_planes, scaled_first):
    scaling = Convolution(
        input_dtype=INT8,
        channels=3,
        weights=random_matrix(rng, (1, 1, 1, 3), INT8),
        weight_zero_point=np.zeros(3, INT8),
        epilogue=Epilogue(rng.integers(-2000, 2000, 3, np.int32), shift=7, dtype=INT8),
    )
    layers = [scaling] if scaled_first else []
    graph = chained([*layers, convolution(rng, 3, 18, taps=7, stride=2)], (2, *size, 3))
    (x,) = inputs_of(rng, graph)
    planes = x.transpose(0, 3, 1, 2).copy().transpose(0, 2, 3, 1)
    for array in (x, planes):
        check_graph(any_dev, replace(graph, channels_first=graph.inputs if by_planes else ()), array)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("after_a_table", [False, True])
def test_a_first_layer_of_any_stride(rng, channels, after_a_table):
    lookup = Epilogue(dtype=INT8, table=random_matrix(rng, 256, INT8))
    first = [Elementwise(input_dtype=INT8, channels=channels, epilogue=lookup)] if after_a_table else []
    strides = [(1, 1), (2, 2), (1, 2), (2, 1), (3, 3), (4, 4), (2, 3), (8, 2), (5, 1)]
    with pm.open("hls", "small") as dev:
        for stride, by_planes in product(strides, [False, True]):
            layer = convolution(rng, channels, 4, taps=5)
            strided = replace(layer, window=replace(layer.window, stride=stride))
            graph = chained([*first, strided], (2, 6, 48, channels))
            hinted = replace(graph, channels_first=graph.inputs if by_planes else ())
            check_graph(dev, hinted, *inputs_of(rng, graph))


def test_a_leaky_relu_has_a_scale_for_negative_sums(any_dev, rng):
    layer = convolution(rng, 8, 5)
    slopes = rng.uniform(-1, 1, 5).astype(np.float32)
    epilogue = replace(layer.epilogue, negative_scale=layer.epilogue.scale * slopes)
    x = random_matrix(rng, (1, 4, 9, 8), INT8)
    check_graph(any_dev, graph_of(replace(layer, epilogue=epilogue), x), x)


def test_a_batch_is_cut_when_contiguous_memory_is_short(rng):
    x, offset = Tensor((25, 16, 16, 16), INT8, "x"), Tensor((1, 1, 1, 16), INT8, "offset")
    first = apply(convolution(rng, 16, 16), x, "first")
    second = apply(
        convolution(rng, 16, 16, adds=True), first.output, "second", offset.broadcast((25, 16, 16))
    )
    graph = Graph([x, offset], [first, second], [second.output[:, :2]])
    with pm.open("hls", "small") as dev:
        dev.device.memory.capacity = 200_000
        check_graph(dev, graph, *inputs_of(rng, graph))
        assert dev.last_run.starts > 1


def test_graphs_with_the_same_layers_share_their_weights(rng):
    layers = random_network(rng, [16, 16], [3])
    with pm.open("hls", "small") as dev, dev.operation():
        first = dev.backend.compile(chained(layers, (1, 8, 8, 3)))
        buffers = dev.device.memory.buffers
        second = dev.backend.compile(chained(layers, (3, 12, 8, 3)))
        assert dev.device.memory.buffers == buffers
        del first, second
        assert dev.device.memory.buffers == buffers - 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, y: (x.channel_range(8, 24), y), "between multiples of 16"),
        (lambda x, y: (x, y), "takes 16 channels of int8"),
        (lambda x, y: (x.channel_range(0, 16), y[:, 1:]), r"the layer gives \(1, 4, 4, 16\)"),
        (lambda x, y: (y, x.channel_range(0, 16)), "y is read before it is written"),
    ],
)
def test_a_malformed_graph_is_refused(host, rng, make, message):
    x, y = Tensor((1, 4, 4, 32), INT8, "x"), Tensor((1, 4, 4, 16), INT8, "y")
    with pytest.raises(ValueError, match=message):
        host.backend.compile(Graph([x], [Operation(convolution(rng, 16, 16), *make(x, y))], [y]))
