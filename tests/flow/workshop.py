"""A computer with stand-ins for AMD's tools, which run the real Tcl in tclsh."""

import json
import os
import shutil
from pathlib import Path

from pynq_mmul.cli.main import main
from pynq_mmul.flow import tools
from pynq_mmul.flow.area import RECORD
from pynq_mmul.flow.reports import pipelined_loops
from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.sources import hls_sources
from tests.overlay_files import bitstream, handoff

STAND_INS = Path(__file__).with_name("stand_ins.tcl")
OURS = json.loads(RECORD.read_bytes())["kv260"]
ALL_MET = pipelined_loops(hls_sources(load_config("kv260")).values())


def hls_report(intervals=None, **resources):
    """With the elements of Vitis HLS's csynth.xml. An interval of None leaves the loop unpipelined."""
    modules = "".join(
        f"<Module><Name>top_Pipeline_{name}</Name><PerformanceEstimates><SummaryOfLoopLatency><{name}>"
        f"<Name>{name}</Name>{f'<PipelineII>{interval}</PipelineII>' if interval else ''}"
        f"</{name}></SummaryOfLoopLatency></PerformanceEstimates></Module>"
        for name, interval in (ALL_MET if intervals is None else intervals).items()
    )
    used = {"BRAM_18K": 140, "DSP": 1070, "FF": 150000, "LUT": 100000, "URAM": 64} | resources
    return (
        "<profile><UserAssignments><TargetClockPeriod>4.00</TargetClockPeriod></UserAssignments>"
        "<PerformanceEstimates><SummaryOfTimingAnalysis><EstimatedClockPeriod>2.920</EstimatedClockPeriod>"
        "</SummaryOfTimingAnalysis></PerformanceEstimates><AreaEstimates><Resources>"
        + "".join(f"<{tag}>{count}</{tag}>" for tag, count in used.items())
        + f"</Resources></AreaEstimates><ModuleInformation>{modules}</ModuleInformation></profile>"
    )


def utilization_report(luts=61234, dsps=OURS["dsps"], urams=OURS["urams"]):
    return f"""
|          Site Type         |  Used | Fixed | Prohibited | Available | Util% |
| CLB LUTs*                  | {luts} |     0 |          0 |    117120 | 52.28 |
|   LUT as Logic             | 55000 |     0 |          0 |    117120 | 46.96 |
| CLB Registers              | 90000 |     0 |          0 |    234240 | 38.42 |
| Block RAM Tile    | 70.5 |     0 |          0 |       144 | 48.96 |
| URAM              | {urams} |     0 |          0 |        64 | 100.0 |
| DSPs           | {dsps} |     0 |          0 |      1248 | 82.53 |
"""


def power_report(fabric_watts=3.0):
    return f"""
| Total On-Chip Power (W)  | {fabric_watts + 3.1:.3f} |
| Design Power Budget (W)  | Unspecified* |
| Dynamic (W)              | {fabric_watts + 2.7:.3f} |
| Device Static (W)        | 0.400        |

| On-Chip                  | Power (W) | Used     | Available | Utilization (%) |
| Clocks                   |     0.500 |        5 |       --- |             --- |
| PS8                      |     2.700 |        1 |       --- |             --- |
"""


class Workshop:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.home, self.bin, self.work, self.output = (
            folder / name for name in ("home", "bin", "work", "out")
        )
        (self.home / "rtl").mkdir(parents=True)
        self._tclsh = shutil.which("tclsh")
        self.give("empty", "")
        self.give("csynth.xml", hls_report())
        self.give("utilization.rpt", utilization_report())
        self.give("power.rpt", power_report())
        self.give("mmul.bit", bitstream())
        self.give("mmul.hwh", handoff())
        self.install(self.bin, "vivado", "vitis-run")
        monkeypatch.setenv("STAND_IN", str(self.home))
        monkeypatch.setenv("PATH", str(self.bin))
        monkeypatch.setattr(tools, "INSTALL_ROOTS", [folder / "Xilinx"])
        for name in [name for name in os.environ if name.startswith("XILINX_")]:
            monkeypatch.delenv(name)

    def install(self, folder, *programs):
        folder.mkdir(parents=True, exist_ok=True)
        for name in programs:
            (folder / name).write_text(f'#!/bin/sh\nexec "{self._tclsh}" "{STAND_INS}" {name} "$@"\n')
            (folder / name).chmod(0o755)

    def give(self, name, content):
        """Sets what a tool will write."""
        (self.home / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def answer(self, **answers):
        self.give("answers.tcl", "".join(f"set answer({key}) {{{text}}}\n" for key, text in answers.items()))

    def build(self, *options):
        self.give("calls", "")
        return main(["build", "--work", str(self.work), "--output", str(self.output), *map(str, options)])

    def calls(self, command=None):
        lines = [line.split("\t") for line in (self.home / "calls").read_text(encoding="utf-8").splitlines()]
        return [words[1:] for words in lines if words[0] == command] if command else lines

    def stages(self):
        return [Path(words[-1]).stem for words in self.calls("run")]

    def overlay(self):
        return {path.name: path.read_bytes() for path in self.output.glob("*")}
