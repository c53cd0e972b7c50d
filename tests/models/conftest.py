import pytest

import pynq_mmul as pm


@pytest.fixture(scope="package")
def dev():
    with pm.open("numpy") as device:
        yield device


@pytest.fixture(scope="module", params=["c", "opencl", "hls", "rtl"])
def other_dev(request):
    """The devices that are held to the bits of `dev`, which is held to ONNX's definition."""
    with pm.open(request.param, "small" if request.param in ("hls", "rtl") else None) as device:
        yield device
