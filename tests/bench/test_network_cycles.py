"""The cycles that the manual gives for whole networks. The weights do not matter, and are made up."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.bench.timm_networks import float_resnet
from tests.models.graphs import quantize, random_input

ALLOWED = 1.05  # times the manual's figure


def resnet_18_weights(rng):
    """With timm's names and shapes."""
    weights = {"fc.weight": rng.normal(0, 0.05, (1000, 512)), "fc.bias": rng.normal(0, 0.05, 1000)}

    def convolution(name, norm, outputs, inputs, side):
        weights[f"{name}.weight"] = rng.normal(0, 1 / side / inputs**0.5, (outputs, inputs, side, side))
        for part in "weight", "running_var":
            weights[f"{norm}.{part}"] = rng.uniform(0.8, 1.2, outputs)
        for part in "bias", "running_mean":
            weights[f"{norm}.{part}"] = rng.normal(0, 0.1, outputs)

    convolution("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, width in enumerate([64, 128, 256, 512], 1):
        for block in f"layer{stage}.0", f"layer{stage}.1":
            convolution(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            convolution(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                convolution(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
            inputs = width
    return {name: values.astype(np.float32) for name, values in weights.items()}


@pytest.fixture(scope="module")
def resnet_18():
    return quantize(float_resnet(resnet_18_weights(np.random.default_rng(18))))


@pytest.mark.slow
@pytest.mark.parametrize(("config", "cycles"), [("kv260-matmul", 566_849), ("kv260", 2_068_580)])
def test_resnet_18_is_one_start_and_within_its_cycles(resnet_18, config, cycles):
    feeds = {"x": random_input(resnet_18, batch=1)}
    with pm.open("rtl", config) as dev, pm.open("numpy") as host:
        (scores,) = dev.load_model(resnet_18).run(None, feeds)
        (expected,) = host.load_model(resnet_18).run(None, feeds)
        print(f"{dev.last_run.cycles:,} cycles")
        assert dev.last_run.starts == 1 and dev.last_run.cycles <= ALLOWED * cycles
    np.testing.assert_array_equal(scores, expected, strict=True)
    assert len(np.unique(scores)) > 50
