"""Channels of very different sizes, before an activation that is nearly ReLU."""

import numpy as np
import onnx
import pytest

import pynq_mmul as pm
from pynq_mmul.quantization import quantizer
from pynq_mmul.quantization.equalization import equalize
from pynq_mmul.quantization.float_model import ModelIndex, read_float_model
from pynq_mmul.quantization.selection import Selection
from tests.models.graphs import Network, expected

IMAGES = np.random.default_rng(0).standard_normal((16, 4, 8, 8), np.float32)
SIZES = np.float32([400, 3, 3, 3, 3, 3])[:, None, None, None]  # the next layer undoes them


def silu(net, x):
    return net.add("Mul", x, net.add("Sigmoid", x))


def gated_silu(net, x):
    """With squeeze-and-excite."""
    x = silu(net, x)
    weights = net.random(6, 6, 1, 1) / SIZES.reshape(1, 6, 1, 1)
    return net.add("Mul", x, net.add("Sigmoid", net.add("Conv", net.add("GlobalAveragePool", x), weights)))


def hard_swish(net, x):
    return net.add("HardSwish", x)


def tanh(net, x):
    return net.add("Tanh", x)


def silu_and_shortcut(net, x):
    x = silu(net, x)
    return net.add("Add", x, net.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4))


def uneven_network(activate):
    net = Network()
    x = net.add("Conv", "x", net.random(6, 4, 1, 1, size=0.5) * SIZES, net.random(6) * SIZES.ravel())
    net.add("Conv", activate(net, x), net.random(6, 1, 3, 3) / SIZES, group=6)
    return net.model(["batch", 4, 8, 8])


@pytest.mark.parametrize("activate", [silu, gated_silu, hard_swish])
def test_one_large_channel_does_not_drown_the_others(activate, tmp_path, monkeypatch):
    model = uneven_network(activate)
    equalized = pm.quantize(model, IMAGES, tmp_path / "int8.onnx").agreement.error
    monkeypatch.setattr(quantizer, "equalize", lambda selection, feeds: None)
    plain = pm.quantize(model, IMAGES, tmp_path / "int8.onnx").agreement.error
    assert equalized < 0.1 and equalized < plain / 3


@pytest.mark.parametrize("activate", [tanh, silu_and_shortcut])
def test_it_changes_nothing_where_the_factor_could_not_be_undone(activate):
    model, changed = read_float_model(uneven_network(activate)), onnx.ModelProto()
    changed.CopyFrom(model)
    equalize(Selection(ModelIndex(changed)), [{"x": IMAGES}])
    np.testing.assert_array_equal(expected(changed, {"x": IMAGES})[0], expected(model, {"x": IMAGES})[0])
