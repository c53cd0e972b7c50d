import pytest

import pynq_mmul as pm
from pynq_mmul.device_table import DEVICES

from .devices import FAMILIES, open_opencl

# OpenCL is tested once for each family of kernels, and the boards have folders of their own.
HOST_DEVICES = [name for name, device in DEVICES.items() if not device.is_board and name != "opencl"]
JACOBI_DEVICES = [*HOST_DEVICES, FAMILIES[0], "portable"]


def _opened(name):
    with pm.open(name) if name in HOST_DEVICES else open_opencl(name) as device:
        yield device


@pytest.fixture(scope="module", params=[*HOST_DEVICES, *FAMILIES])
def dev(request):
    yield from _opened(request.param)


@pytest.fixture(scope="module", params=JACOBI_DEVICES)
def jacobi_dev(request):
    yield from _opened(request.param)
