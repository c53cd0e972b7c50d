"""Runs the OpenCL tests again on Mesa's rusticl, and on a PoCL whose work-groups are small."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hdl import ROOT

RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")
CHOSEN = "portable and (types0 or times_itself or jacobi)"  # each pair of types is another compilation


def passes(**settings):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        *(f"tests/devices/test_{name}.py" for name in ("matmul", "jacobi")),
    ]
    done = subprocess.run(
        [*command, "-k", CHOSEN], cwd=ROOT, env={**os.environ, **settings}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.slow
def test_on_rusticl():
    assert RUSTICL.exists(), "run: sudo apt install mesa-opencl-icd"
    passes(OCL_ICD_VENDORS=str(RUSTICL), RUSTICL_ENABLE="llvmpipe", LP_CL="1")


@pytest.mark.slow
def test_with_small_work_groups():
    passes(POCL_MAX_WORK_GROUP_SIZE="32")
