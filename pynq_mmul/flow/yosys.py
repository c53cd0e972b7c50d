"""Synthesises a design for UltraScale+ with Yosys, and caches each netlist by its logic."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..hardware.sources import Sources, write_sources
from ..support.cache import cached_build, find_program, run_tool, scratch_folder

Modules = dict[str, Any]  # that part of Yosys's JSON

# Yosys would put only the multiplier of this module into a DSP48E2, where Vivado puts all of it.
DSP_MODULE = "mmul_dsp"
_MIN_PART_MODULES = 6
READ_PRIMITIVES = "read_verilog -lib -specify +/xilinx/cells_sim.v; read_verilog -lib +/xilinx/cells_xtra.v"
_ELABORATE = """
# Yosys misreads some SystemVerilog, such as an array of structs, with no more than these warnings.
logger -werror implicitly.declared|Resizing.cell.port
read_verilog -defer -sv {files}
hierarchy -top {top}
proc
rename -enumerate -pattern @%
write_rtlil result
"""
_SYNTHESIZE = f"""
read_rtlil design.il
{READ_PRIMITIVES}
synth_xilinx -family xcup -uram -nowidelut -noiopad -noclkbuf -run prepare:check
json -o result *
"""
# In RTLIL, Yosys's own text form.
_SOURCE_ATTRIBUTE = re.compile(r"^ *attribute \\(src|top) .*\n", re.MULTILINE)
_MODULE = re.compile(r"^(?:attribute .*\n)*module \\?(?P<name>\S+)\n(?s:.*?)^end\n", re.MULTILINE)


def run_yosys(script: str, files: Sources) -> str:
    """Returns the file `result`, which the script writes."""
    with scratch_folder() as folder:
        write_sources({**files, "script.ys": script}, Path(folder))
        run_tool([*_yosys(), "-q", "script.ys"], Path(folder))
        return Path(folder, "result").read_text(encoding="utf-8")


def elaborate(top: str, sources: Sources) -> dict[str, str]:
    """The RTLIL of each module under `top`, free of line numbers and of the names of other modules' cells."""
    text = run_yosys(_ELABORATE.format(files=" ".join(sources), top=top), sources)
    text = _SOURCE_ATTRIBUTE.sub("", text)
    text = text.replace("\\@", "$")  # the cells that were numbered are private again
    return {module["name"]: module[0] for module in _MODULE.finditer(text)}


def synthesize(modules: dict[str, str], top: str) -> Modules:
    """The netlist of elaborated modules.

    Each large part is synthesised and cached apart, so configurations share what they have in common, and
    an edit redoes little. Finer parts would cost more in starting Yosys than they save.
    """
    inside = [kind for kind in submodules(modules[top]) if kind in modules]
    parts = [kind for kind in inside if len(subtree(modules, kind)) >= _MIN_PART_MODULES]
    netlist = _synthesize_together(subtree(modules, top, stop_at=parts), top)
    for part in parts:
        netlist |= synthesize(modules, part)
    return netlist


def _synthesize_together(modules: dict[str, str], top: str) -> Modules:
    design = "".join(modules.values())

    def build(folder: Path) -> None:
        (folder / "netlist.json").write_text(run_yosys(_SYNTHESIZE, {"design.il": design}), encoding="utf-8")

    inputs = [run_tool([*_yosys(), "-V"], Path()), _SYNTHESIZE, design]
    netlist = cached_build(f"synthesising {source_name(top)} with Yosys", "netlist.json", inputs, build)
    return json.loads(netlist.read_bytes())["modules"]


def submodules(rtlil: str) -> list[str]:
    """The kinds of cell in a module."""
    return sorted(set(re.findall(r"^ +cell \\?(\S+)", rtlil, re.MULTILINE)))


def subtree(modules: dict[str, str], top: str, stop_at: Collection[str] = ()) -> dict[str, str]:
    """`top` and the modules under it. Those in `stop_at`, and the DSP's, become black boxes."""
    if top in stop_at or source_name(top) == DSP_MODULE:
        return {top: black_box(modules[top])}
    tree = {top: modules[top]}
    for kind in submodules(modules[top]):
        if kind in modules:
            tree |= subtree(modules, kind, stop_at)
    return tree


def source_name(module: str) -> str:
    """A module's name in the source, without the parameters that Yosys adds to it."""
    return module.split("\\")[1] if module.startswith("$paramod") else module


def black_box(rtlil: str) -> str:
    """A module with nothing left but its ports."""
    lines = re.findall(r"^(?:module .*|  wire .*\b(?:input|output|inout) \d+ .*)\n", rtlil, re.MULTILINE)
    return "".join(["attribute \\blackbox 1\n", *lines, "end\n"])


def _yosys() -> list[str]:
    return find_program("yosys", "this needs Yosys, which scripts/setup installs")
