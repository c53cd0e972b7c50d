"""slang, a strict front end, elaborates each project's own RTL files as Vivado's synthesis would see them.

Verilator and Yosys both accept some SystemVerilog that the standard, and so Vivado, does not.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from pyslang.driver import Driver

from pynq_mmul.flow.project import Target, project_files
from pynq_mmul.hardware.clocks import has_mmcm
from pynq_mmul.hardware.config import config_names, load_config
from pynq_mmul.hardware.sources import write_sources

pytestmark = pytest.mark.slow

PRIMITIVES = "BUFG|BUFGCE_DIV|DSP48E2|IDDRE1|IDELAYE3|IOBUF|MMCME4_BASE|ODDRE1"
PROJECTS = [
    (name, form)
    for name in config_names()
    for form in ("hls", "rtl")
    if form == "rtl" or not has_mmcm(load_config(name))
]


@pytest.fixture(scope="module")
def primitives():
    """Their ports and parameters, from Yosys's library of AMD's cells."""
    library = Path(shutil.which("yosys")).resolve().parents[1] / "share" / "yosys" / "xilinx"
    text = "".join((library / name).read_text() for name in ("cells_sim.v", "cells_xtra.v"))
    modules = re.findall(rf"^module (?:{PRIMITIVES})\b.*?^endmodule\n", text, re.MULTILINE | re.DOTALL)
    return "".join(map(_with_port_list, modules))


def _with_port_list(module):
    """Yosys writes `(...)` for the ports that the module goes on to declare."""
    ports = re.findall(r"^ +(?:input|output|inout)\b.* (\w+);", module, re.MULTILINE)
    return module.replace("(...)", f"({', '.join(ports)})")


def elaborates(files, primitives, folder):
    """The files go in the project's order, each as a unit of its own. slang prints what is wrong."""
    rtl = {Path(name).name: text for name, text in files.items() if name.endswith((".sv", ".v"))}
    paths = write_sources({"primitives.v": primitives} | rtl, folder)
    tops = [f"--top={path.stem}" for path in paths if path.stem.endswith("_wrapper")]
    assert tops
    driver = Driver()
    driver.addStandardArgs()
    command = ["slang", "-DSYNTHESIS", "--timescale=1ns/1ps", "-Wnone", *tops, *map(str, paths)]
    assert driver.parseCommandLine(shlex.join(command)) and driver.processOptions()
    return driver.parseAllSources() and driver.runFullCompilation(quiet=True)


def files_of(config, form):
    config = load_config(config)
    return project_files(Target(config, form, config.clock_mhz))


@pytest.mark.parametrize(("config", "form"), PROJECTS)
def test_every_project_elaborates(config, form, primitives, tmp_path):
    assert elaborates(files_of(config, form), primitives, tmp_path)


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("mmul_dsp.sv", ".CLK(", ".CLOCK("),
        ("mmul_top.sv", "endmodule", "wire early = late;\nwire late = 1'b0;\nendmodule"),
    ],
)
def test_a_fault_that_only_synthesis_would_meet_is_found(file, right, wrong, primitives, tmp_path):
    files = files_of("small", "rtl")
    assert right in files[f"sources/{file}"]
    files[f"sources/{file}"] = files[f"sources/{file}"].replace(right, wrong)
    assert not elaborates(files, primitives, tmp_path)
