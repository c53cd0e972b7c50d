"""Every device gives on aarch64 the bits that it gives here, where the other tests check them."""

import numpy as np
import onnx
import pytest

from tests.models import graphs

from .emulator import PYTHON, run
from .results import results

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "resnet.onnx"
    onnx.save(graphs.quantize(graphs.resnet(graphs.Network())), path)
    return path


@pytest.mark.parametrize("device", ["numpy", "c", "opencl", "hls", "rtl", "ring"])
def test_results_are_the_same(device, model, tmp_path):
    run(PYTHON, "-m", "tests.arm.results", device, model, tmp_path / "results.npz")
    found, expected = np.load(tmp_path / "results.npz"), results(device, model)
    assert list(found) == list(expected)
    for name, values in expected.items():
        if name.endswith("system"):  # its float64 sums are BLAS's, in an order that suits the processor
            np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-13, err_msg=name)
        else:
            assert found[name].tobytes() == values.tobytes(), name
