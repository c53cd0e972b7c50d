"""The MACs at their pins and under Verilator's lint. Run with -s to see the latency."""

import json
from pathlib import Path

import pytest

from pynq_mmul.hardware.ethernet import ETHERNET_TOP, ethernet_sources
from pynq_mmul.hardware.sources import read_sources, write_sources
from pynq_mmul.support.cache import run_tool
from tests.hdl import run_cocotb

HERE = Path(__file__).parent
PRIMITIVES = read_sources([HERE / "primitives.sv"])


@pytest.fixture(scope="module")
def sources():
    return ethernet_sources()


def simulate(sources, folder, test_filter):
    bench = sources | PRIMITIVES | read_sources([HERE / "bench.sv"])
    env = {"COCOTB_TEST_FILTER": test_filter}
    run_cocotb(
        "tests.ip.ethernet.at_the_pins",
        "ethernet_bench",
        bench,
        folder,
        build_args=["--timing"],
        env=env,
        public=["mmul_phy_setup"],
    )


@pytest.mark.slow
def test_frames_and_faults(sources, tmp_path):
    simulate(sources, tmp_path, "^(?!.*(every_length|latency|the_phys_are_set_up))")


@pytest.mark.slow
def test_phy_setup(sources, tmp_path):
    simulate(sources, tmp_path, "the_phys_are_set_up")


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
def test_every_length(sources, tmp_path):
    simulate(sources, tmp_path, "every_length")


@pytest.mark.slow
def test_latency(sources, tmp_path):
    simulate(sources, tmp_path, "latency")
    delays = json.loads((tmp_path / "latency.json").read_text())
    for direction, ns in delays.items():
        print(f"\n{direction}: {min(ns):.0f} to {max(ns):.0f} ns, simulated")
    assert max(delays["transmit"]) <= 48
    assert max(delays["receive"]) <= 40


def test_lint(sources, tmp_path):
    paths = write_sources(sources | PRIMITIVES, tmp_path)
    run_tool(
        ["verilator", "--lint-only", "-Wall", "--timing", "--top-module", ETHERNET_TOP, *paths], tmp_path
    )
