"""Operators that join, cut and enlarge images, for aligned channels and for others."""

import numpy as np
import pytest

from .definition import assert_follows_definition
from .graphs import CONVERSIONS, Qdq, operators, random_input


def concat(net, x, channels):
    other = net.rounded(net.add("Conv", x, net.weights(5, channels, 1, 1)), 0.0213, 140, np.uint8)
    return net.add("Concat", x, other, x, axis=1)


def split(net, x, channels):
    left, right = net.split(x, [channels // 2] * 2)
    return net.add("Add", net.rounded(left, 0.0217), right)


def yolo_block(net, x, channels):
    """The halves of a 1 x 1 convolution join a Concat, and one of them is read by a layer too."""
    x = net.rounded(net.add("Conv", x, net.weights(channels, channels, 1, 1)))
    left, right = net.split(x, [channels // 2] * 2)
    deeper = net.add("Conv", right, net.weights(channels // 2, channels // 2, 3, 3), pads=[1] * 4)
    return net.add("Concat", left, right, net.add("Add", right, net.rounded(deeper, 0.0217)), axis=1)


def cut(net, x, channels):
    return net.add("Slice", x, *np.int64([[1, 1], [-1, 99], [1, 3], [1, 2]]))


def nearest(net, x, channels):
    return net.add("Resize", x, "", np.float32([1, 1, 2, 3]))


def bilinear(net, x, channels):
    return net.add("Resize", x, "", np.float32([1, 1, 2, 4]), mode="linear")


def bilinear_by_eight(net, x, channels):
    return net.add("Resize", x, "", np.float32([1, 1, 8, 8]), mode="linear")


def transposed(net, x, channels):
    window = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 0]}
    return net.add("ConvTranspose", x, net.weights(channels, 7, 3, 4), net.random(7), **window)


def pixel_shuffle(net, x, channels):
    return net.add("DepthToSpace", x, blocksize=2, mode="CRD")


def depth_to_space(net, x, channels):
    return net.add("DepthToSpace", x, blocksize=2)


def zero_pad(net, x, channels):
    return net.add("Pad", x, np.int64([0, 3, 1, 0, 0, 1, 2, 3]))


def reflect(net, x, channels):
    return net.add("Pad", x, np.int64([0, 0, 2, 1, 0, 0, 1, 2]), mode="reflect")


def batch_normalization(net, x, channels):
    return net.add("BatchNormalization", x, *net.random(3, channels), np.ones(channels, np.float32))


def squeeze_and_excite(net, x, channels):
    gate = net.add("Sigmoid", net.rounded(net.add("GlobalAveragePool", x), 0.0097))
    return net.add("Mul", net.rounded(gate, 1 / 256, 0, np.uint8), x)


BUILDERS = [
    concat,
    split,
    yolo_block,
    cut,
    nearest,
    bilinear,
    bilinear_by_eight,
    transposed,
    pixel_shuffle,
    depth_to_space,
]
BUILDERS += [zero_pad, reflect, batch_normalization, squeeze_and_excite]
each_operator = pytest.mark.parametrize("build", BUILDERS)
each_width = pytest.mark.parametrize("channels", [12, 64])


def model_with(build, channels):
    net = Qdq()
    net.rounded(build(net, net.rounded(net.image_conv(channels)), channels), 0.0373, 99, np.uint8)
    return net.model([2, 6, 3, 4])


@each_operator
@each_width
def test_it_gives_what_onnx_defines_in_one_start(dev, build, channels):
    model = model_with(build, channels)
    assert_follows_definition(dev, model, {"x": random_input(model)})
    loaded = dev.load_model(model)
    assert set(operators(loaded, False)) == CONVERSIONS and loaded.report().starts == 1


@each_operator
@each_width
def test_every_device_runs_it_with_the_same_bits(dev, other_dev, build, channels):
    model = model_with(build, channels)
    loaded, feeds = other_dev.load_model(model), {"x": random_input(model)}
    np.testing.assert_array_equal(loaded.run(None, feeds)[0], dev.load_model(model).run(None, feeds)[0])
    assert set(operators(loaded, False)) == CONVERSIONS


def test_a_yolo_block_needs_no_copy_and_its_multiplications_count_once(dev):
    loaded = dev.load_model(model_with(yolo_block, 64))
    nodes, pixels = loaded.report().nodes, 2 * 3 * 4
    assert [node.note.startswith("part of") for node in nodes if node.operator == "Concat"] == [True]
    assert sum(node.macs or 0 for node in nodes) == pixels * (6 * 9 * 64 + 64 * 64 + 32 * 9 * 32)
