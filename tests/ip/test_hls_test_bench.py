"""The C test bench, built as Vitis HLS builds it: C++14 with AMD's own ap_int.h.

hls4ml ships the header of 2019, whose constructors leave an integer unset.
"""

from importlib.util import find_spec
from pathlib import Path

import pytest

from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.sources import hls_sources, write_sources
from pynq_mmul.sim.hls_model import stand_in_headers
from pynq_mmul.sim.model import compiler
from pynq_mmul.support.cache import run_tool

A_CASE_OF_EACH_OPERATION = [
    "a good job after bad ones",
    "a strided convolution with a residual",
    "depthwise, with taps side by side",
    "max pooling",
    "global pooling",
    "a factor for each channel",
    "whole chain, full width",
    "restriction",
    "correction",
    "conduction's state",
    "conduction's V-cycle",
]


def run_test_bench(config, tmp_path, optimisation):
    (ap_types,) = Path(find_spec("hls4ml").origin).parent.glob("templates/vivado/ap_types")
    files = write_sources(stand_in_headers(integers=False) | hls_sources(load_config(config)), tmp_path)
    units = [path for path in files if path.suffix == ".cpp"]
    flags = ["-std=c++14", "-ffp-contract=off", optimisation]
    checks = ["-Wall", "-Werror", "-Wno-unknown-pragmas", "-Wno-unused-label"]
    checks += ["-Wno-uninitialized", "-Wno-maybe-uninitialized"]  # AMD's constructors mask unset bits
    header = tmp_path / "amd.h"  # compiled once, since it takes longer than any of our files
    header.write_text("#include <ap_int.h>\n")
    command = [*compiler(), *flags, *checks, "-I.", "-isystem", ap_types]
    run_tool([*command, "-x", "c++-header", "-c", header.name], tmp_path)
    for unit in units:  # one by one, so that ccache can serve them
        run_tool([*command, "-fpch-preprocess", "-include", header.name, "-c", unit.name], tmp_path)
    run_tool([*compiler(), *(unit.with_suffix(".o") for unit in units), "-o", "bench"], tmp_path)
    return run_tool([tmp_path / "bench"], tmp_path)


@pytest.mark.parametrize(
    ("config", "optimisation"), [("small", "-O0"), pytest.param("kv260", "-O2", marks=pytest.mark.slow)]
)
def test_the_test_bench_passes_with_amds_integers(config, optimisation, tmp_path):
    """A build optimises it, which drops any zeroing that AMD's constructors do not promise."""
    report = run_test_bench(config, tmp_path, optimisation)
    assert [case for case in A_CASE_OF_EACH_OPERATION if f"pass {case}\n" not in report] == []
    assert "FAIL" not in report
