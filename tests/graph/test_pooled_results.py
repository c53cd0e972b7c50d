"""A convolution and the max pool after it, which one configuration runs as one layer."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.matmul.planner.tile import tile
from pynq_mmul.graph.epilogue import Epilogue
from pynq_mmul.graph.graph import Graph, Operation, apply
from pynq_mmul.graph.layers import MaxPool, Window
from pynq_mmul.graph.tensor import Tensor
from pynq_mmul.hardware.config import load_config
from tests.layers import INT8, check_graph, convolution, inputs_of, places_of, random_epilogue

POOLING = "kv260-matmul"
ENGINES = load_config(POOLING).engines
RESNET_POOL = Window((3, 3), (2, 2), padding=(1, 1, 1, 1))


def pooled(layer, shape, window=RESNET_POOL, **changes):
    first = apply(layer, Tensor((*shape, layer.channels), INT8, "x"), "results")
    dtype = first.output.dtype
    pool = MaxPool(
        input_dtype=dtype, channels=layer.output_channels, window=window, epilogue=Epilogue(dtype=dtype)
    )
    second = apply(replace(pool, **changes), first.output, "y")
    return Graph([first.input], [first, second], [second.output])


def is_one_layer(graph, engines=ENGINES):
    return all(step.pool for step in tile(engines, graph).steps)


def random_pooled(rng, shape, size, padding, columns):
    layer = convolution(rng, int(rng.integers(9, 40)), columns, int(rng.choice([1, 3])))
    layer = replace(layer, epilogue=random_epilogue(rng, columns, 60_000))
    return pooled(layer, shape, Window((size, size), (2, 2), padding=padding))


@pytest.fixture(scope="module")
def fpga():
    with pm.open("rtl", POOLING) as dev:
        yield dev


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3])
def test_every_padding_of_odd_and_even_images(fpga, rng, size):
    for padding, extra in product(product([0, 1], repeat=4), [0, 1]):
        top, left, bottom, right = padding
        smallest = np.maximum(1, [size - top - bottom, size - left - right])
        height, width = (smallest + extra + 2 * rng.integers(3, size=2)).tolist()
        shape = int(rng.integers(1, 4)), height, width
        graph = random_pooled(rng, shape, size, padding, int(rng.choice([20, 32, 64, 90])))
        assert is_one_layer(graph)
        check_graph(fpga, graph, *inputs_of(rng, graph))


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize(
    ("shape", "columns"),
    [((2, 4, 139), 256), ((1, 131, 17), 1024), ((1, 3, 5), 1120)],
    ids=["strips", "rows", "parts"],
)
def test_a_layer_that_is_cut(fpga, rng, size, shape, columns):
    layer = convolution(rng, 16, columns)
    graph = pooled(layer, shape, Window((size, size), (2, 2), padding=(1, 1, 1, 1)))
    assert is_one_layer(graph) and len(tile(ENGINES, graph).steps) > 1
    (x,) = inputs_of(rng, graph)
    with fpga.operation():
        (found,) = fpga.backend.compile(graph)(x)
    with pm.open("numpy") as host, host.operation():
        (expected,) = host.backend.compile(graph)(x)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.slow
def test_a_pool_that_writes_into_a_concatenation(fpga, rng):
    alone = pooled(convolution(rng, 16, 32, 3), (2, 7, 6))
    first, pool = alone.operations
    joined = Tensor((2, 4, 3, 64), INT8, "joined")
    operations = [
        first,
        replace(pool, output=joined[:, :, :, 32:]),
        Operation(convolution(rng, 16, 32, 3, stride=2), first.input, joined[:, :, :, :32]),
    ]
    graph = Graph(alone.inputs, operations, [joined])
    assert tile(ENGINES, graph).steps[0].pool
    check_graph(fpga, graph, *inputs_of(rng, graph))


@pytest.mark.parametrize("size", [2, 3])
def test_the_steps_of_a_large_image_fit_the_engine_and_write_each_value_once(rng, size):
    window = Window((size, size), (2, 2), padding=(1, 1, 0, 0))
    graph = pooled(convolution(rng, 16, 64, 3), (1, 131, 1201), window)
    tiling, (y,) = tile(ENGINES, graph), graph.outputs
    writes = np.zeros((y.pixels, y.channels), int)
    for step in tiling.steps:
        assert step.pool and step.pace.block_pixels
        assert 2 * step.streams.target.shape[2] <= ENGINES.matmul_max_pool_words
        writes[places_of(step.streams.target)] += 1
    assert (writes == 1).all()
    assert graph.operations[0].output not in tiling.pitches


@pytest.mark.parametrize(
    "changes",
    [
        {"window": Window((3, 3), (1, 1))},
        {"window": Window((2, 3), (2, 2))},
        {"window": Window((4, 4), (2, 2))},
        {"window": Window((2, 2), (2, 2), dilation=(2, 2))},
        {"window": Window((3, 3), (2, 2), padding=(0, 0, 2, 2))},
        {"epilogue": Epilogue(shift=1, dtype=INT8)},
    ],
)
def test_other_pools_stay_layers_of_their_own(rng, changes):
    graph = pooled(convolution(rng, 16, 32), (1, 9, 9), **changes)
    assert not any(step.pool for step in tile(ENGINES, graph).steps)


def test_results_that_are_needed_elsewhere_are_not_pooled_away(rng):
    graph = pooled(convolution(rng, 16, 32), (1, 9, 9))
    assert is_one_layer(graph)
    assert not is_one_layer(replace(graph, outputs=[operation.output for operation in graph.operations]))
    assert not is_one_layer(graph, load_config("kv260").engines)


def test_a_deep_layer_in_narrow_strips_is_not_computed_twice_for_the_sake_of_its_pool(rng):
    assert not is_one_layer(pooled(convolution(rng, 1024, 64, 3), (1, 40, 80)))
