"""The cycles of whole networks, which the manual quotes. They do not depend on what the weights are."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.bench.made_up_networks import float_unet, float_yolo
from pynq_mmul.bench.onnx_builder import GraphBuilder, quantized
from pynq_mmul.bench.timm_networks import float_resnet

from .graphs import Network, random_input


def resnet18_weights():
    """Random ones, under timm's names."""
    random, weights = Network().random, {}

    def add_layer(name, norm, outputs, inputs, size):
        weights[f"{name}.weight"] = random(outputs, inputs, size, size, size=(inputs * size * size) ** -0.5)
        weights[f"{norm}.weight"] = weights[f"{norm}.running_var"] = np.ones(outputs, np.float32)
        weights[f"{norm}.bias"] = weights[f"{norm}.running_mean"] = random(outputs, size=0.1)

    add_layer("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, width in enumerate([64, 128, 256, 512], 1):
        for block in f"layer{stage}.0", f"layer{stage}.1":
            add_layer(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            add_layer(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                add_layer(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
            inputs = width
    return weights | {"fc.weight": random(1000, 512, size=0.05), "fc.bias": random(1000)}


def float_resnet18():
    return float_resnet(resnet18_weights())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "macs", "most_cycles"),
    [
        (float_resnet18, 1_814_073_344, 540_000),
        (float_unet, 3_018_326_016, 900_000),
        (float_yolo, 4_371_456_000, 1_670_000),
    ],
)
def test_a_network_takes_one_start_and_few_cycles(dev, network, macs, most_cycles):
    model = network()
    feeds = {"x": random_input(model, batch=1)}
    model = quantized(model, [feeds["x"]])
    with pm.open("rtl", "kv260-matmul") as fpga:
        loaded = fpga.load_model(model)
        results = loaded.run(None, feeds)
        assert fpga.last_run.starts == 1 and fpga.last_run.cycles <= most_cycles
    assert loaded.report().multiplications.on_device == macs
    for found, wanted in zip(results, dev.load_model(model).run(None, feeds), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "most_cycles"), [((0.5, 0.45, 0.4), [8_500, 14_500]), (None, [23_000])])
def test_the_device_normalises_and_folds_a_cameras_frame_in_few_cycles(tmp_path, mean, most_cycles):
    net = GraphBuilder()
    net.add("Conv", "x", Network().random(32, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    frames = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype=np.uint8)
    pm.quantize(net.model([1, 3, 224, 224]), frames, tmp_path / "int8.onnx", mean)
    with pm.open("rtl", "kv260-matmul") as fpga:
        model = fpga.load_model(tmp_path / "int8.onnx")
        model.run(None, {"x": frames})
    cycles = [node.cycles for node in model.report().nodes if node.cycles]
    assert all(taken <= most for taken, most in zip(cycles, most_cycles, strict=True))
