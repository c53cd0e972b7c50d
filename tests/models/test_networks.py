"""Whole networks in each of the quantiser's formats, beside ONNX's own definition."""

import numpy as np
import pytest

import pynq_mmul as pm

from . import graphs
from .definition import assert_follows_definition, evaluate
from .graphs import CONVERSIONS, DYNAMIC, STATIC, Network, assert_close, operators, quantize, random_input

# The layers after fusion, the starts, and what is left for the host, in the float operators' names.
PLANS = {
    graphs.resnet: (9, 1, set()),
    graphs.mobilenet: (6, 1, set()),
    graphs.vgg: (6, 1, set()),
    graphs.audio: (3, 1, {"Tanh"}),
    graphs.inception: (11, 1, {"Softmax"}),
    graphs.transformer: (8, 2, {"LayerNormalization", "Transpose", "MatMul", "Div", "Softmax"}),
}
each_network = pytest.mark.parametrize("network", PLANS, ids=lambda network: network.__name__)


def check(loaded, model, **sizes):
    """A value that is rounded the other way in an early layer moves some of those after it."""
    feeds = {"x": random_input(model, **sizes)}
    (found,), (wanted,) = loaded.run(None, feeds), evaluate(model, feeds)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert np.abs(found - wanted).max() <= 0.02 * np.ptp(wanted)
    assert np.mean(np.isclose(found, wanted, atol=1e-6)) > 0.7
    return found


@each_network
@pytest.mark.parametrize(
    "form", [*list(STATIC)[:1], *(pytest.param(form, marks=pytest.mark.slow) for form in list(STATIC)[1:])]
)
def test_static_quantisation(dev, network, form):
    model = quantize(network(Network()), form)
    loaded = dev.load_model(model)
    check(loaded, model, batch=5)
    assert_follows_definition(dev, model, {"x": random_input(model, batch=2)})
    layers, starts, on_host = PLANS[network]
    if (network, form) == (graphs.inception, "qdq-symmetric"):
        layers += 1  # a Relu that is a table stands before the addition
    assert (loaded.report().layers, loaded.report().starts) == (layers, starts)
    assert {name.removeprefix("QLinear") for name in operators(loaded, False)} - CONVERSIONS == on_host


@each_network
@pytest.mark.parametrize("form", DYNAMIC)
def test_dynamic_quantisation(dev, network, form):
    model = quantize(network(Network()), form)
    loaded = dev.load_model(model)
    check(loaded, model, batch=3)
    products = [node.op_type for node in model.graph.node if node.op_type.endswith("Integer")]
    assert operators(loaded, True) == products


@pytest.mark.parametrize("network", [graphs.audio, graphs.transformer])
def test_sizes_change_from_run_to_run(dev, network):
    model = quantize(network(Network()), "qoperator-u8s8-by-channel")
    loaded = dev.load_model(model)
    for batch, length in (1, 8), (4, 30), (2, 15), (1, 8):
        check(loaded, model, batch=batch, length=length)


@each_network
def test_every_device_gives_the_same_bits(dev, other_dev, network):
    for form in "qdq-s8s8-by-channel", "qoperator-u8u8-by-channel", "dynamic-u8":
        model = quantize(network(Network()), form)
        ours, theirs = dev.load_model(model), other_dev.load_model(model)
        for batch in 2, 1:
            feeds = {"x": random_input(model, batch=batch)}
            np.testing.assert_array_equal(theirs.run(None, feeds)[0], ours.run(None, feeds)[0], strict=True)


def test_a_batch_is_its_images_one_by_one(dev):
    model = quantize(graphs.resnet(Network()))
    loaded, x = dev.load_model(model), random_input(model, batch=4)
    alone = np.concatenate([loaded.run(None, {"x": image[None]})[0] for image in x])
    assert_close(loaded.run(["y"], {"x": x})[0], alone, steps=0)


def test_models_outlive_each_other_but_not_their_device():
    model = quantize(graphs.vgg(Network()))
    with pm.open("hls", "small") as dev:
        first = dev.load_model(model)
        before = check(first, model, batch=1)
        other = quantize(graphs.audio(Network()))
        check(dev.load_model(other), other, batch=1)
        dev.matmul(np.ones((3, 40)), np.ones((40, 5)))
        np.testing.assert_array_equal(check(first, model, batch=1), before)
    with pytest.raises(pm.DeviceError, match="closed"):
        check(first, model)


def test_on_rtl_the_layers_take_one_start_and_their_cycles_add_up():
    model = quantize(graphs.resnet(Network()))
    with pm.open("rtl", "small") as dev:
        loaded = dev.load_model(model)
        assert not any(node.cycles for node in loaded.report().nodes)
        check(loaded, model, batch=2)
        layers = [node for node in loaded.report().nodes if node.cycles]
        assert (dev.last_run.starts, len(layers)) == (1, 9)
        assert sum(node.cycles for node in layers) == dev.last_run.cycles
        assert layers[0].macs == 2 * 16 * 16 * 7 * 7 * 3 * 8
