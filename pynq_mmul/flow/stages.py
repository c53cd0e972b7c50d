"""The stages of a build: what each reads, what it must leave, and what is checked after it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from ..devices.fpga.bitfile import check_handoff
from ..hardware.design import OVERLAY_NAME
from ..hardware.sources import hls_sources
from . import reports
from .area import recorded_area
from .project import Target

# Paths, and patterns for paths, in the project folder.
BITFILE = f"overlay/{OVERLAY_NAME}.bit"
_HANDOFF = "vivado/mmul.gen/sources_1/bd/system/hw_handoff/system.hwh"
_HLS_REPORT = "hls/solution/syn/report/csynth.xml"
_HLS_IP = "hls/solution/impl/ip/component.xml"
_SYNTHESIS_REPORT = "reports/synthesis_utilization.rpt"
_HLS_INPUTS = ("hls_settings.tcl", "sources/*.cpp", "sources/*.h")
_VIVADO_INPUTS = ("*settings.tcl", "constraints.xdc", "sources/*")


@dataclass(frozen=True)
class Stage:
    """One run of one of AMD's tools, on one Tcl script."""

    name: str  # of its script, log and stamp. It begins with the tool's: "hls" or "vivado"
    task: str  # as users see it
    inputs: tuple[str, ...]  # the project's files that it reads, besides its script
    product: str | None = None  # what later stages need of it
    review: Callable[[Path], Iterable[str]] | None = None  # what to say of the project after it. It may raise

    @property
    def script(self) -> str:
        return f"scripts/{self.name}.tcl"

    @property
    def tool(self) -> str:
        return self.name.partition("_")[0]

    def reads(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in (*self.inputs, self.script, "scripts/common.tcl"))


# The one stage that is the same for both forms of the IP.
CHECK_VIVADO = Stage("vivado_check", "checking Vivado and its board files", ("settings.tcl",))


def plan_stages(target: Target, simulate: bool, cosimulate: bool) -> list[Stage]:
    """The two flags choose the HLS form's optional stages."""
    hls_stages = _hls_stages(target, simulate, cosimulate) if target.form == "hls" else []
    return [CHECK_VIVADO, *hls_stages, *_vivado_stages(target)]


def _hls_stages(target: Target, simulate: bool, cosimulate: bool) -> list[Stage]:
    stages = []
    if simulate:
        stages.append(Stage("hls_simulate", "C simulation", _HLS_INPUTS))
    review = partial(_review_hls, target)
    stages.append(Stage("hls_synthesize", "HLS synthesis", _HLS_INPUTS, _HLS_REPORT, review))
    if cosimulate:
        stages.append(Stage("hls_cosimulate", "co-simulation", _HLS_INPUTS))
    stages.append(Stage("hls_export", "IP export", _HLS_INPUTS, _HLS_IP))
    return stages


def _vivado_stages(target: Target) -> list[Stage]:
    review = partial(_review_synthesis, target)
    return [
        Stage("vivado_design", "block design", _VIVADO_INPUTS, _HANDOFF, _review_design),
        Stage("vivado_synthesize", "synthesis", _VIVADO_INPUTS, _SYNTHESIS_REPORT, review),
        Stage("vivado_implement", "place and route", _VIVADO_INPUTS, BITFILE),
    ]


def _review_hls(target: Target, project: Path) -> Iterable[str]:
    asked = reports.pipelined_loops(hls_sources(target.config).values())
    log = project / "logs" / "hls_synthesize.log"
    return reports.review_hls_report(project / _HLS_REPORT, log, asked, target.config.board)


def _review_design(project: Path) -> Iterable[str]:
    """Stops the build now if the driver would refuse its result."""
    check_handoff(project / _HANDOFF)
    return []


def _review_synthesis(target: Target, project: Path) -> Iterable[str]:
    config = target.config
    return reports.review_utilization(project / _SYNTHESIS_REPORT, config.board, recorded_area(config))
