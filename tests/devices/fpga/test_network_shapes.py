"""The cycles of whole networks, whose results must also be those of the host.

tests/models/test_cycles.py has those that depend on how a model is lowered.
"""

from functools import partial

import numpy as np
import pytest

import pynq_mmul as pm
from tests.devices.fpga.networks import EFFICIENTNET_B0, MOBILENET_V2, mobile_network, resnet
from tests.layers import inputs_of

pytestmark = pytest.mark.slow

NETWORKS = {
    "MobileNetV2": partial(mobile_network, stages=MOBILENET_V2),
    "EfficientNet-B0": partial(mobile_network, stages=EFFICIENTNET_B0),
    "ResNet-18": partial(resnet, depth=18),
    "ResNet-50": partial(resnet, depth=50),
}


@pytest.mark.parametrize(
    ("name", "config", "most_cycles"),
    [
        ("MobileNetV2", "kv260-matmul", 395_000),
        ("EfficientNet-B0", "kv260-matmul", 690_000),
        ("ResNet-50", "kv260-matmul", 1_372_000),
        ("ResNet-18", "kv260", 2_080_000),
        pytest.param("ResNet-50", "kv260", 4_540_000, marks=pytest.mark.exhaustive),
    ],
)
def test_a_network_is_one_start_and_within_its_cycles(rng, name, config, most_cycles):
    graph = NETWORKS[name](rng)
    (image,) = inputs_of(rng, graph)
    with pm.open("rtl", config) as dev, dev.operation():
        (scores,) = dev.backend.compile(graph)(image)
    with pm.open("numpy") as host, host.operation():
        (expected,) = host.backend.compile(graph)(image)
    assert dev.last_run.starts == 1 and dev.last_run.cycles <= most_cycles
    np.testing.assert_array_equal(scores, expected, strict=True)
    assert len(np.unique(scores)) > 20
