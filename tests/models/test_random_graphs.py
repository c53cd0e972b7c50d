"""Random quantised graphs, beside ONNX's own definition."""

import numpy as np
import pytest

from .definition import assert_follows_definition
from .random_graphs import random_graph

SEEDS = [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 600))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_gives_what_onnx_defines(dev, seed):
    model, feeds = random_graph(seed)
    checked = assert_follows_definition(dev, model, feeds)
    # Without the inner tensors among its outputs, more of the model is fused.
    for found, wanted in zip(dev.load_model(model).run(None, feeds), checked, strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, atol=1e-4 * (1 + np.abs(wanted).max()))


@pytest.mark.parametrize("seed", range(12))
def test_every_device_gives_the_same_bits(dev, other_dev, seed):
    model, feeds = random_graph(seed)
    found, wanted = (device.load_model(model).run(None, feeds) for device in (other_dev, dev))
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
