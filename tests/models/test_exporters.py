"""The forms in which exporters and quantisers write common layers. Each runs on the device in one start."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from .definition import assert_follows_definition, evaluate
from .graphs import CONVERSIONS, Qdq, assert_close, operators, random_input

IMAGE = [2, 6, 8, 8]


def check(dev, net, layers, shape=IMAGE):
    model = net.model(shape)
    assert_follows_definition(dev, model, {"x": random_input(model)})
    loaded = dev.load_model(model)
    assert set(operators(loaded, False)) <= CONVERSIONS
    assert (loaded.report().layers, loaded.report().starts) == (layers, 1)


def dequantized(net, integers, scale=0.003):
    return net.add("DequantizeLinear", integers, np.float32(scale))


def random_int8(net, *shape):
    return net.rng.integers(-128, 128, shape).astype(np.int8)


def test_constants_come_through_any_operator(dev):
    net = Qdq()
    weights = net.add("Clip", net.add("Neg", random_int8(net, 4, 6, 3, 3)), np.int8(-127), np.int8(127))
    zero = net.add("Cast", net.add("ConstantOfShape", np.int64([1])), to=TensorProto.INT32)
    bias = net.add("DequantizeLinear", np.int32([5, -700, 90, 0]), np.float32([0.031 * 0.003]), zero)
    net.rounded(net.add("Conv", net.rounded("x"), dequantized(net, weights), bias))
    check(dev, net, layers=1)


def test_weights_that_are_moved_after_they_are_dequantised(dev):
    """As PyTorch writes a Linear layer on a sequence, and as attention's three projections are joined."""
    net = Qdq()
    parts = [net.weights(5, 8, scale=np.linspace(2e-3, 4e-3, 5), axis=0), net.weights(3, 8)]
    weights = net.add("Transpose", net.add("Concat", *parts, axis=0))
    net.rounded(net.add("MatMul", net.rounded("x"), weights))
    check(dev, net, layers=1, shape=[2, 7, 8])


def test_dense_layers_as_tf2onnx_writes_them(dev):
    net = Qdq()
    x = net.rounded("x")
    for _ in range(2):
        bias = dequantized(net, net.rng.integers(-900, 900, 8).astype(np.int32), 0.031 * 0.0029)
        x = net.rounded(net.add("Relu", net.add("Add", net.add("MatMul", x, net.weights(8, 8)), bias)))
    check(dev, net, layers=2, shape=[30, 8])


def test_images_with_their_channels_last_as_tf2onnx_writes_them(dev):
    net = Qdq()
    x = net.add("Transpose", net.rounded("x"), perm=[0, 3, 1, 2])
    x = net.add("Pad", x, np.int64([0, 0, 0, 0, 0, 0, 1, 1]))
    x = net.rounded(net.add("Conv", x, net.weights(4, 3, 3, 3), strides=[2, 2]))
    x = net.add("Reshape", net.add("Transpose", x, perm=[0, 2, 3, 1]), np.int64([2, 4, 1, 4, 4]))
    x = net.add("Reshape", net.add("Tile", x, np.int64([1, 1, 2, 1, 1])), np.int64([2, -1]))
    net.rounded(net.add("MatMul", x, net.weights(128, 5)))
    check(dev, net, layers=3, shape=[2, 8, 8, 3])


@pytest.mark.parametrize("activation", ["LeakyRelu", "PRelu"])
def test_an_activation_before_the_quantiser_as_amds_quantiser_leaves_it(dev, activation):
    net = Qdq()
    slope = [net.random(6, 1, 1, size=0.3)] if activation == "PRelu" else []
    x = net.rounded(net.add(activation, net.image_conv(), *slope), 0.0173)
    net.rounded(net.add("Conv", x, net.weights(4, 6, 1, 1)))
    check(dev, net, layers=2)


@pytest.mark.parametrize("rounded_first", [False, True])
def test_a_max_pool_with_no_quantiser_of_its_own(dev, rounded_first):
    net = Qdq()
    x = net.add("Relu", net.image_conv())
    x = net.max_pool(net.rounded(x)) if rounded_first else net.rounded(net.max_pool(x))
    net.rounded(net.add("Conv", x, net.weights(4, 6, 1, 1)))
    check(dev, net, layers=3)


def test_a_result_with_a_quantiser_for_each_reader_is_computed_once(dev):
    """As NVIDIA's tools write it."""
    net = Qdq()
    x = net.add("Relu", net.image_conv())
    branch = net.rounded(net.add("Conv", net.rounded(x), net.weights(6, 6, 1, 1)), 0.0173)
    net.rounded(net.add("Add", branch, net.rounded(x)), 0.0413)
    check(dev, net, layers=2)
    report = dev.load_model(net.model(IMAGE)).report()
    assert sum(node.macs or 0 for node in report.nodes) == report.multiplications.on_device


def test_a_head_as_pytorch_trains_it(dev):
    """The global pool has no quantiser."""
    net = Qdq()
    means = net.add("Flatten", net.add("GlobalAveragePool", net.rounded(net.image_conv())))
    net.rounded(net.add("Gemm", means, net.weights(10, 6), net.random(10), transB=1), 0.0173)
    check(dev, net, layers=2)


def test_layers_of_four_bits_as_brevitas_writes_them(dev):
    """The sums' units are so coarse that the weights must be scaled up to hold the bias."""
    net = Qdq()
    weights = dequantized(net, net.rng.integers(-7, 8, (8, 6, 1, 1)).astype(np.int8), 0.1)
    x = net.add("Conv", net.rounded("x", 0.4), weights)
    x = net.add("BatchNormalization", x, *net.random(3, 8), np.ones(8, np.float32))
    x = net.add("Clip", net.add("QuantizeLinear", net.add("Relu", x), np.float32(0.2)), "", np.uint8(15))
    dequantized(net, x, 0.2)
    check(dev, net, layers=1)


def test_a_channel_that_training_has_switched_off(dev):
    net = Qdq()
    gains = np.float32([1, 0, 1e-12, -1, 0.5, 2])
    x = net.add("BatchNormalization", net.image_conv(), gains, *net.random(2, 6), np.ones(6, np.float32))
    net.rounded(x)
    check(dev, net, layers=1)


def divided_then_transposed(net, mean, std):
    x = net.add("Div", net.add("Cast", "x", to=TensorProto.FLOAT), np.float32(255))
    return net.add("Transpose", net.add("Div", net.add("Sub", x, mean), std), perm=[0, 3, 1, 2])


def transposed_then_multiplied(net, mean, std):
    x = net.add("Cast", net.add("Transpose", "x", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    return net.add("Add", net.add("Mul", x, (1 / 255 / std)[:, None, None]), (-mean / std)[:, None, None])


def dequantised_alike(net, mean, std):
    x = net.add("Sub", dequantized(net, "x", 1 / 255), mean[0])
    return net.add("Transpose", net.add("Div", x, std[0]), perm=[0, 3, 1, 2])


@pytest.mark.parametrize("size", [(16, 18), (15, 17)], ids=str)
@pytest.mark.parametrize(
    "normalise", [divided_then_transposed, transposed_then_multiplied, dequantised_alike]
)
def test_the_device_normalises_a_cameras_bytes_up_to_the_padded_edges(any_dev, rng, normalise, size):
    net = Qdq()
    x = normalise(net, np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225]))
    x = net.rounded(x, 0.01866, 114, np.uint8)
    net.rounded(net.add("Conv", x, net.weights(8, 3, 7, 7), strides=[2, 2], pads=[3] * 4), 0.0373)
    model = net.model([1, *size, 3])
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.UINT8, [1, *size, 3]))
    del model.graph.value_info[:]
    feeds = {"x": rng.integers(256, size=(1, *size, 3)).astype(np.uint8)}
    loaded = any_dev.load_model(model)
    assert_close(loaded.run(None, feeds)[0], evaluate(model, feeds)[0], equal=0.995)
    assert (operators(loaded, False), loaded.report().starts) == (["DequantizeLinear"], 1)
