from pathlib import Path

import pytest

from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.ethernet import ethernet_sources
from pynq_mmul.hardware.sources import read_sources, rtl_sources, write_sources
from pynq_mmul.support.cache import run_tool
from tests.hdl import run_cocotb

HERE = Path(__file__).parent


@pytest.mark.slow
def test_two_boards_pin_to_pin(tmp_path):
    bench = read_sources([HERE.parent / "ethernet" / "primitives.sv", HERE / "two_boards.sv"])
    sources = rtl_sources(load_config("small"), "common", "net") | ethernet_sources() | bench
    run_cocotb(
        "tests.ip.net.pin_to_pin",
        "two_boards",
        sources,
        tmp_path,
        build_args=["--timing"],
        public=["board_fabric"],
    )


@pytest.mark.parametrize("config", ["small", "kr260"])
def test_lint(config, tmp_path):
    paths = write_sources(rtl_sources(load_config(config), "common", "net"), tmp_path)
    run_tool(["verilator", "--lint-only", "-Wall", "--top-module", "mmul_net", *paths], tmp_path)
