"""Graphs whose tensors the FPGA's planner lays out in ways of its own, against tests/layers.py."""

from dataclasses import replace

import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.matmul.folding import fold_inputs
from pynq_mmul.devices.fpga.matmul.planner.planes import store_in_planes
from pynq_mmul.devices.fpga.matmul.planner.tile import tile
from pynq_mmul.graph.builder import Builder, copying
from pynq_mmul.graph.epilogue import Epilogue
from pynq_mmul.graph.graph import Graph, Operation, apply
from pynq_mmul.graph.layers import Window
from pynq_mmul.graph.tensor import Tensor
from pynq_mmul.graph.transposed import transposed_convolution
from pynq_mmul.hardware.config import load_config
from tests.layers import INT8, chained, check_graph, convolution, graph_of, inputs_of, random_epilogue
from tests.reference import random_matrix

SMALL = load_config("small").engines
WIDE = "kv260-matmul"  # only its engine outruns memory, so only it gains from planes


def upsampling(rng, batch, channels, factor):
    """A U-Net's way up: a transposed convolution joins a skipped tensor, and a convolution reads both."""
    x = Tensor((batch, 3, 4, 20), INT8, "x")
    size = 3 * factor, 4 * factor
    skipped = Tensor((batch, *size, channels), INT8, "skipped")
    joined = Tensor((batch, *size, 2 * channels), INT8, "joined")
    builder = Builder(lambda layer: None)
    builder.copy(skipped, joined[:, :, :, :channels])
    layer = replace(convolution(rng, 20, channels, factor), window=Window((factor,) * 2, (factor,) * 2))
    for region in transposed_convolution(layer, x, size):
        builder.add(Operation(region.layer, region.input, joined[(*region.pixels, slice(channels, None))]))
    y = builder.apply(convolution(rng, 2 * channels, 16, taps=3), joined)
    return Graph([x, skipped], builder.operations, [y])


def check_upsampling(dev, rng):
    for batch, channels, factor in (1, 16, 2), (3, 32, 2), (2, 16, 3):
        graph = upsampling(rng, batch, channels, factor)
        check_graph(dev, graph, *inputs_of(rng, graph))


def test_the_way_up_a_unet(any_dev, rng):
    check_upsampling(any_dev, rng)


@pytest.mark.slow
def test_the_way_up_a_unet_in_planes(rng):
    with pm.open("rtl", WIDE) as dev:
        check_upsampling(dev, rng)


def test_the_phases_of_a_row_share_a_step_and_write_a_plane_of_their_own(rng):
    tiling = tile(load_config(WIDE).engines, upsampling(rng, 1, 16, 2))
    assert tiling.ends[:5] == [1, 2, 2, 3, 3]
    store_in_planes(tiling)
    assert tiling.steps[1].streams.target.base.shape == (2, 1, 6, 8, 16)


@pytest.mark.parametrize(
    ("columns", "taps", "stride"), [(1, 1, 1), (2, 1, 2), (3, 3, 1), (4, 3, 2), (6, 1, 1)]
)
def test_an_output_of_few_channels_has_no_padding(any_dev, rng, columns, taps, stride):
    layer = replace(
        convolution(rng, 20, columns, taps, stride), weight_zero_point=random_matrix(rng, columns, INT8)
    )
    for epilogue in random_epilogue(rng, columns, 50_000), Epilogue():
        # One layer meets both a width that packs and one that does not, and each needs its own weights.
        finished, executables = replace(layer, epilogue=epilogue), []
        for width, pitch in (16, columns), (1, 16):
            x = random_matrix(rng, (2, 3, width * stride, 20), INT8)
            graph = graph_of(finished, x)
            with any_dev.operation():
                executables.append(any_dev.backend.compile(graph))
            assert tile(SMALL, graph).pitches[graph.outputs[0]] == pitch
            check_graph(any_dev, graph, x)


@pytest.mark.parametrize(
    ("shape", "repeated"),
    [((1, 5, 1, 4), (1, 5, 2, 4)), ((2, 3, 1, 4, 1), (2, 3, 2, 4, 3)), ((1, 3, 1, 2), (2, 3, 4, 2))],
    ids=str,
)
def test_a_broadcast_over_many_axes(any_dev, rng, shape, repeated):
    x = Tensor((*shape, 7), INT8, "x")
    operation = apply(copying(x, random_matrix(rng, 256, INT8)), x.broadcast(repeated), "y")
    graph = Graph([x], [operation], [operation.output])
    check_graph(any_dev, graph, *inputs_of(rng, graph))


def test_a_long_sum_over_many_axes(any_dev, rng):
    layer, x = convolution(rng, 700, 5), random_matrix(rng, (2, 1, 3, 2, 700), INT8)
    check_graph(any_dev, graph_of(layer, x), x)


@pytest.mark.parametrize(("stride", "width", "on_device"), [(2, 32, True), (1, 32, True), (2, 30, False)])
def test_the_device_folds_a_frame_whose_rows_fill_whole_beats(rng, stride, width, on_device):
    graph = chained([convolution(rng, 3, 16, 3, stride)], (1, 4, width, 3))
    _, (folding,) = fold_inputs(graph)
    assert (folding.stride, folding.on_device) == ((stride, stride), on_device)
