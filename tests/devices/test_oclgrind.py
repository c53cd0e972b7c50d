"""Runs the portable GPU kernels under Oclgrind, which reports races and accesses out of bounds."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.opencl import runtime
from tests.reference import exact_matmul, random_matrix

from .checks import check_multigrid, check_product, check_sweeps, underflowing_field
from .devices import open_opencl

ROOT = Path(__file__).parents[2]


def under_oclgrind(case, tmp_path):
    """Oclgrind's log. A wrong result fails here."""
    vendors = Path(os.environ.get("PYNQ_MMUL_TOOLS", ROOT / ".tools"), "oclgrind", "vendors")
    assert vendors.is_dir(), "Oclgrind is missing: run scripts/setup"
    log = tmp_path / "oclgrind.log"
    settings = {"OCL_ICD_VENDORS": str(vendors), "OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": str(log)}
    command = [sys.executable, "-m", __name__, case]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, **settings}, capture_output=True, text=True)
    assert done.returncode == 0 or case == "faulty", done.stderr
    return log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["card", "integrated"])
def test_no_race_and_no_stray_access(case, tmp_path):
    assert under_oclgrind(case, tmp_path) == ""


@pytest.mark.slow
def test_a_missing_barrier_and_a_missing_bound_are_caught(tmp_path):
    log = under_oclgrind("faulty", tmp_path)
    assert "data race" in log and "Invalid write" in log


def exercise(shares_memory):
    rng = np.random.default_rng(5)
    device = open_opencl(shares_memory=shares_memory)
    assert "Oclgrind" in device.description and "portable" in device.description
    for shape in [(5, 19, 3), (67, 35, 66), (12, 270, 12)]:
        check_product(device, rng, shape)
    a, b = random_matrix(rng, (48, 33), np.int8).T, random_matrix(rng, (35, 48)).T
    np.testing.assert_array_equal(device.matmul(a, b, 9, np.int8), exact_matmul(a, b, 9, np.int8))
    for shape in [(3, 3), (16, 515)]:
        check_sweeps(device, underflowing_field(rng, shape), underflowing_field(rng, shape), [5])
    check_multigrid(device, rng, (9, 240), kinds=[int(shares_memory)])
    u, k = rng.random((2, 34, 9))
    ours, expected = (dev.jacobi(u, k=k, tol=0, iterations=4).u for dev in (device, pm.open("numpy")))
    np.testing.assert_array_equal(ours, expected)


def exercise_faulty():
    def broken(context, text, flags):
        text = text.replace("barrier(CLK_LOCAL_MEM_FENCE);\n    if (contiguous)", "if (contiguous)")
        return compiled(
            context, text.replace("if (row < m && column < n)", "if (row <= m && column < n)"), flags=flags
        )

    compiled, runtime.compiled = runtime.compiled, broken
    open_opencl()


if __name__ == "__main__":
    exercise_faulty() if sys.argv[1] == "faulty" else exercise(sys.argv[1] == "integrated")
