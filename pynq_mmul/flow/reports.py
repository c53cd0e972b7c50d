"""Reads the reports and logs of Vitis HLS and Vivado. Only a design that cannot fit is refused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ..errors import DeviceError
from ..hardware.boards import Board
from .area import RESOURCE_NAMES, excesses

_PIPELINED_LOOP = re.compile(
    r"(\w+):\s*(?:for|while|do)\b[^{}]*\{\s*(?://.*\s*|#pragma.*\s*)*?#pragma HLS PIPELINE II=(\d+)"
)
# Among hundreds of warnings, those that foretell a slow, large or stuck design.
_NOTEWORTHY = re.compile(
    r"CRITICAL WARNING|Worst \w+ slack|Timing: |Hold: |Power: "
    r"|WARNING: \[(HLS (200-(471|656|805|871|880|885)|214-11\d)|Synth 8-(327|6849))\]"
    r"|WARNING: .*(?i:free.running pipeline|deadlock|ignor\w+ .*pragma)"
    r"|INFO: .*(?i:disabl\w+ .*free.running)"
)
_ERROR = re.compile(r"ERROR|.*\berror:|FAIL ")
_MAX_LINES_PER_MESSAGE = 3
_MAX_ERROR_LINES = 8
_HLS_RESOURCES = {"luts": "LUT", "flip_flops": "FF", "dsps": "DSP", "brams": "BRAM_18K", "urams": "URAM"}
_VIVADO_ROWS = {
    "luts": "CLB LUTs",
    "flip_flops": "CLB Registers",
    "dsps": "DSPs",
    "brams": "Block RAM Tile",
    "urams": "URAM",
}
_HARD_BLOCKS = ("dsps", "brams", "urams")  # later steps may still trim LUTs and flip-flops
_COUNT_TOLERANCE = 0.1


@dataclass(frozen=True)
class HlsReport:
    """What HLS expects of the IP."""

    target_ns: float
    estimate_ns: float
    resources: dict[str, float]
    loops: list[tuple[str, int | None]]  # each loop's name and its II, or None if it is not pipelined


def noteworthy(log: Iterable[str]) -> Iterator[str]:
    """The lines of a tool's log that a user should see, and only the first few of each kind."""
    kinds: dict[str, list[str]] = {}
    for line in dict.fromkeys(filter(_NOTEWORTHY.match, log)):
        kinds.setdefault(line.partition("]")[0], []).append(line)
    for lines in kinds.values():
        yield from lines[:_MAX_LINES_PER_MESSAGE]
        if len(lines) > _MAX_LINES_PER_MESSAGE:
            yield f"the log has {len(lines) - _MAX_LINES_PER_MESSAGE} more of that kind"


def cause_of_failure(log: list[str], status: int) -> list[str]:
    """The first errors in a failed tool's log, or else the log's end."""
    errors = list(dict.fromkeys(filter(_ERROR.match, log)))
    return errors[:_MAX_ERROR_LINES] or [*log[-_MAX_ERROR_LINES:], f"(exit status {status})"]


def pipelined_loops(sources: Iterable[str]) -> dict[str, int]:
    """The II that each pipelined loop asks for, by its label."""
    return {label: int(interval) for text in sources for label, interval in _PIPELINED_LOOP.findall(text)}


def read_hls_report(path: Path) -> HlsReport:
    """`path` is csynth.xml, the only report that holds every loop."""
    root = ElementTree.parse(path).getroot()
    resources = {
        name: float(root.findtext(f"AreaEstimates/Resources/{tag}", ""))
        for name, tag in _HLS_RESOURCES.items()
    }
    resources["brams"] /= 2  # HLS counts halves
    target = float(root.findtext("UserAssignments/TargetClockPeriod", ""))
    estimate = float(root.findtext("PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod", ""))
    loops = []
    for loop in root.iterfind("ModuleInformation/Module/PerformanceEstimates/SummaryOfLoopLatency//*[Name]"):
        interval = loop.findtext("PipelineII", "").strip()
        loops.append((loop.findtext("Name", ""), int(interval) if interval.isdigit() else None))
    return HlsReport(target, estimate, resources, loops)


def review_hls_report(path: Path, log: Path, asked: Mapping[str, int], board: Board) -> Iterator[str]:
    """What to tell the user of csynth.xml. `asked` is the II that each pipelined loop asks for.

    It only warns: a slow loop still gives right answers, and Vivado often needs half of HLS's area.
    """
    try:
        report = read_hls_report(path)
    except (ElementTree.ParseError, ValueError, OSError) as error:
        yield f"warning: {path} cannot be read ({error}), so no loop's II was checked"
        return
    yield from _review_loops(report, log, asked)
    if over := excesses(report.resources, board.resources):
        yield f"warning: HLS estimates {' and '.join(over)}; Vivado's count will decide. The log is {log}"
    yield f"HLS estimates {report.estimate_ns:g} of {report.target_ns:g} ns, and {describe(report.resources)}"


def read_utilization(path: Path) -> dict[str, float]:
    """What Vivado's report_utilization says that the design takes, as far as the rows can be found."""
    text = path.read_text(encoding="utf-8", errors="replace")
    rows = {
        name: re.search(rf"^\|\s*{row}\*?\s*\|\s*([\d.]+)\s*\|", text, re.MULTILINE)
        for name, row in _VIVADO_ROWS.items()
    }
    return {name: float(match[1]) for name, match in rows.items() if match}


def review_utilization(path: Path, board: Board, expected: Mapping[str, float]) -> Iterator[str]:
    """What to tell the user of the synthesised design. `expected` is Yosys's count, or empty."""
    used = read_utilization(path)
    limits = {name: board.resources[name] for name in used}
    advice = (
        f"(see {path}). Make the engines smaller in the configuration's config.ini, or try the other --ip"
    )
    hard_limits = {name: limit for name, limit in limits.items() if name in _HARD_BLOCKS}
    if over := excesses(used, hard_limits):
        raise DeviceError(f"the design does not fit the chip: it needs {' and '.join(over)} {advice}")
    if over := excesses(used, limits):
        yield f"warning: the design is unlikely to fit: it needs {' and '.join(over)} {advice}"
    for name in ("dsps", "urams"):
        if name not in used or name not in expected:
            continue
        if abs(used[name] - expected[name]) > _COUNT_TOLERANCE * expected[name]:
            yield (
                f"warning: Vivado uses {used[name]:,g} {RESOURCE_NAMES[name]}, where the RTL is written for "
                f"{expected[name]:,g}. It has mapped some of them differently, which may cost area and speed"
            )


def _review_loops(report: HlsReport, log: Path, asked: Mapping[str, int]) -> Iterator[str]:
    slow, unseen = set(), set(asked)
    for name, interval in report.loops:
        for label in asked:
            # HLS joins the labels of loops that it flattens, and may number the copies of one.
            if f"_{label}_" not in f"_{name}_":
                continue
            unseen.discard(label)
            if interval is None or interval > asked[label]:
                slow.add(f"{label} has II={interval}" if interval else f"{label} is not pipelined")
    if slow:
        yield f'warning: the IP will be slow: {", ".join(sorted(slow))}. Look for "II Violation" in {log}'
    if unseen:
        yield f"warning: the HLS report gives no II for {', '.join(sorted(unseen))}"


def describe(used: Mapping[str, float]) -> str:
    return ", ".join(f"{count:,g} {RESOURCE_NAMES[name]}" for name, count in used.items())
