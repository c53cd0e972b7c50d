"""The MMCM of a double-clocked configuration, as Yosys reads the project's own files."""

import json
import re
import shutil
from fnmatch import fnmatchcase

import pytest

from pynq_mmul.devices.fpga.bitfile import check_handoff
from pynq_mmul.flow.yosys import run_yosys
from tests.overlay_files import DOUBLE_CLOCKED, handoff

from .workshop import Workshop

VCO_MHZ = (800, 1600)  # DS925

pytestmark = pytest.mark.parametrize("config", DOUBLE_CLOCKED)


@pytest.fixture
def workshop(config, tmp_path, monkeypatch):
    yosys = shutil.which("yosys")
    workshop = Workshop(tmp_path, monkeypatch)
    (workshop.bin / "yosys").symlink_to(yosys)
    workshop.give("mmul.hwh", handoff(config, "rtl"))
    return workshop


def read_clocks(workshop):
    names = ["mmul_clocks.sv", "mmul_clocks_wrapper.v"]
    script = f"read_verilog -sv {' '.join(names)}; hierarchy -top mmul_clocks_wrapper; proc; flatten"
    files = {name: (workshop.work / "sources" / name).read_text() for name in names}
    return json.loads(run_yosys(f"{script}; write_json result", files))["modules"]["mmul_clocks_wrapper"]


@pytest.mark.parametrize(
    ("options", "mhz"), [([], 250), (["--clock", 230], 227.27), (["--clock", 143], 142.86)]
)
def test_the_mmcm_makes_the_two_clocks_that_vivado_is_told_of(workshop, config, options, mhz):
    assert workshop.build("--config", config, *options) == 0
    assert workshop.stages() == ["vivado_check", "vivado_design", "vivado_synthesize", "vivado_implement"]
    (reference,) = re.findall(r"FREQMHZ ([\d.]+)", str(workshop.calls("set_property")))
    clocks = read_clocks(workshop)
    mmcm = clocks["cells"]["block.fabric_mmcm"]
    settings = {name: float(text) for name, text in mmcm["parameters"].items() if "." in text}
    vco = float(reference) * settings["CLKFBOUT_MULT_F"] / int(mmcm["parameters"]["DIVCLK_DIVIDE"], 2)
    assert VCO_MHZ[0] <= vco <= VCO_MHZ[1]
    assert settings["CLKIN1_PERIOD"] == pytest.approx(1000 / float(reference), rel=1e-4)
    buffers = {name: cell for name, cell in clocks["cells"].items() if cell["type"] == "BUFGCE_DIV"}
    for port, wanted in (("ap_clk", mhz), ("ap_clk_2x", 2 * mhz)):
        (buffer,) = [
            cell for cell in buffers.values() if cell["connections"]["O"] == clocks["ports"][port]["bits"]
        ]
        assert buffer["connections"]["I"] == mmcm["connections"]["CLKOUT0"]
        made = vco / settings["CLKOUT0_DIVIDE_F"] / int(buffer["parameters"]["BUFGCE_DIVIDE"], 2)
        told = (
            int(clocks["netnames"][port]["attributes"]["X_INTERFACE_PARAMETER"].removeprefix("FREQ_HZ "))
            / 1e6
        )
        assert [made, told] == pytest.approx([wanted, wanted], rel=1e-4)
    (pattern,) = re.findall(
        r"CLOCK_DELAY_GROUP.*NAME =~ ([^}]+)", (workshop.work / "constraints.xdc").read_text()
    )
    assert all(fnmatchcase(f"{name.replace('.', '/')}/O", pattern) for name in buffers)


def test_a_miss_on_the_fast_clock_counts_twice(workshop, config, capsys):
    clocks = "clk_pl_0 fast slow"
    workshop.answer(
        setup="-0.15", REQUIREMENT="2.000", clocks=clocks, fabric_clocks=clocks, slow_clocks="slow fast"
    )
    assert workshop.build("--config", config) == 0
    assert "meets 232.5 MHz. It will run at 227.3 MHz" in capsys.readouterr().err
    assert check_handoff(workshop.output / "mmul.hwh").clock.max_mhz == 232.5


def test_what_the_mmcm_cannot_do_is_refused(workshop, config, capsys):
    workshop.answer(setup="-3.5")
    assert workshop.build("--config", config) == 1
    assert (
        workshop.build("--config", config, "--clock", 125)
        == workshop.build("--config", config, "--ip", "hls")
        == 2
    )
    said = capsys.readouterr().err
    assert all(cause in said for cause in ["cannot run below 142", "from 142 to 250 MHz", "only --ip rtl"])
