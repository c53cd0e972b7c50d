import sqlite3  # noqa: F401  (loads conda's C++ library before onnxruntime loads the system's older one)

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import pynq_mmul as pm

pytest_plugins = ["tests.cpu_time"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="module")
def host():
    with pm.open("c") as device:
        yield device


@pytest.fixture(scope="module", params=["numpy", "c", "opencl", "hls", "rtl"])
def any_dev(request):
    with pm.open(request.param, "small" if request.param in ("hls", "rtl") else None) as device:
        yield device
