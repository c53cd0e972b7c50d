"""What Vivado gets: the sources through Yosys, and the constraints against that netlist."""

import json
import re
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatchcase

import pytest

from pynq_mmul.hardware.boards import KR260
from pynq_mmul.hardware.ethernet import ETHERNET_TOP, ethernet_constraints, ethernet_sources, external_ports
from pynq_mmul.hardware.sources import write_sources
from pynq_mmul.support.cache import run_tool

EXTERNAL_PORTS = external_ports(KR260)
LUTS_IN_CELL = {"INV": 1, "RAM32M16": 8, **{f"LUT{inputs}": 1 for inputs in range(1, 7)}}

# Stands in for Vivado: a query returns its own text, and each constraint is printed on a line.
TCL_STAND_INS = """
foreach query {get_ports get_pins get_cells get_clocks get_nets} {
    proc $query args "return <\\[list $query {*}\\$args\\]>"
}
foreach command {set_property create_clock create_generated_clock set_input_delay set_output_delay
                 set_max_delay set_false_path} {
    proc $command args "puts \\"$command \\[join \\$args\\]\\""
}
"""


@pytest.fixture(scope="module")
def netlist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthesis")
    names = " ".join(path.name for path in write_sources(ethernet_sources(), folder))
    script = (
        f"read_verilog -sv {names}; "
        f"synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top {ETHERNET_TOP}; "
        "check -assert; write_json netlist.json"
    )
    run_tool(["yosys", "-q", "-p", script], folder)
    return json.loads((folder / "netlist.json").read_text())["modules"][ETHERNET_TOP]


@pytest.fixture(scope="module")
def constraints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("constraints")
    (folder / "run.tcl").write_text(TCL_STAND_INS + ethernet_constraints(KR260))
    return run_tool(["tclsh", "run.tcl"], folder).splitlines()


def test_area(netlist):
    cells = Counter(cell["type"] for cell in netlist["cells"].values())
    luts = sum(LUTS_IN_CELL.get(kind, 0) * count for kind, count in cells.items())
    print(f"\nboth ports: {luts} LUTs, {cells['FDRE'] + cells['FDSE']} flip-flops, by Yosys")
    assert 0 < luts <= 1500
    assert not [kind for kind in cells if kind.startswith(("RAMB", "DSP", "LD"))]


def test_the_external_ports_are_the_modules_own(netlist):
    declared = {
        name: ({"input": "I", "output": "O", "inout": "IO"}[port["direction"]], len(port["bits"]))
        for name, port in netlist["ports"].items()
        if not name.startswith(("link", "ap_"))
    }
    assert declared == {port.name: (port.direction, port.width) for port in EXTERNAL_PORTS}


def test_each_bit_has_a_pin_of_its_own_and_is_timed(constraints):
    pins = re.findall(r"PACKAGE_PIN (\w+)", "\n".join(constraints))
    assert len(set(pins)) == len(pins) == sum(port.width for port in EXTERNAL_PORTS)
    timing = [line for line in constraints if not line.startswith("set_property")]
    timed = {name for line in timing for name in re.findall(r"\w+", line.partition("<get_ports")[2])}
    assert timed == {port.name for port in EXTERNAL_PORTS}


def test_each_cell_that_the_constraints_name_exists(netlist, constraints):
    """Vivado only warns of a name that matches nothing. It calls a register `name_reg`."""
    cells = netlist["cells"]
    stored = {cell["connections"]["Q"][0] for cell in cells.values() if cell["type"].startswith("FD")}
    registers = [f"{name}_reg" for name, net in netlist["netnames"].items() if stored >= set(net["bits"])]
    pins = [f"{name}/{pin}" for name, cell in cells.items() for pin in cell["connections"]]
    names = [
        f"top/{name}".replace(".", "/")
        for name in [*cells, *pins, *registers, *(f"{r}/C" for r in registers)]
    ]
    patterns = set(re.findall(r"NAME =~ ([^}]+)", "\n".join(constraints)))
    matches = {pattern: sum(fnmatchcase(name, pattern) for name in names) for pattern in patterns}
    assert matches and all(matches.values()), matches


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_another_process_generates_the_same_text_in_silence():
    done = run_python("from pynq_mmul.hardware.ethernet import *; print(ethernet_sources(), end='')")
    assert (done.stdout, done.stderr) == (str(ethernet_sources()), "")


def test_a_missing_extra_is_named():
    done = run_python(
        "import sys; sys.modules['liteeth'] = None\n"
        "from pynq_mmul.hardware.ethernet import *; ethernet_sources()"
    )
    assert re.search(r"DeviceError: .*pip install 'pynq-mmul\[ethernet\]'", done.stderr)


def test_the_constraints_are_the_kr260s_by_default():
    assert ethernet_constraints() == ethernet_constraints(KR260)
    assert "PACKAGE_PIN C3 " in ethernet_constraints()
