from dataclasses import replace

import pytest

from pynq_mmul.hardware.config import config_names, load_config
from pynq_mmul.hardware.sources import RTL_TOP, SEQUENCER_TOP, ip_sources, sequencer_sources, write_sources
from pynq_mmul.support.cache import run_tool
from pynq_mmul.support.paths import RTL

SOURCES = {RTL_TOP: ip_sources, SEQUENCER_TOP: sequencer_sources}
# Configurations that differ only in their board have the same RTL.
CONFIGS = {load_config(name).engines: name for name in reversed(config_names())}


def lint(top, config, folder):
    files = write_sources(SOURCES[top](config), folder)
    command = ["verilator", "--lint-only", "-Wall", "--top", top, RTL / "lint.vlt", *files]
    assert "%Warning" not in run_tool(command, folder)


@pytest.mark.parametrize("top", SOURCES)
@pytest.mark.parametrize("config", sorted(CONFIGS.values()))
def test_verilator_has_no_warning(top, config, tmp_path):
    lint(top, load_config(config), tmp_path)


def test_conduction_can_be_left_out(tmp_path):
    config = load_config("small")
    lint(RTL_TOP, replace(config, engines=replace(config.engines, jacobi_conduction_width=0)), tmp_path)
