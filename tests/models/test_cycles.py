"""The cycles of whole networks, which the manual quotes. They do not depend on what the weights are."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.bench.onnx_builder import quantized
from pynq_mmul.bench.timm_networks import float_resnet

from .graphs import Network

MAX_RESNET18_CYCLES = 570_000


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


@pytest.mark.slow
def test_resnet18_takes_one_start_and_few_cycles(dev, rng):
    feeds = {"x": rng.standard_normal((1, 3, 224, 224), np.float32)}
    model = quantized(float_resnet(resnet18_weights()), [feeds["x"]])
    with pm.open("rtl", "kv260-matmul") as fpga:
        loaded = fpga.load_model(model)
        (scores,) = loaded.run(None, feeds)
        assert fpga.last_run.starts == 1 and fpga.last_run.cycles <= MAX_RESNET18_CYCLES
    assert loaded.report().multiplications.on_device == 1_814_073_344
    np.testing.assert_array_equal(scores, dev.load_model(model).run(None, feeds)[0])
