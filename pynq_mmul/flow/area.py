"""Yosys's estimate of the RTL's area, logic depth and fan-out. Vivado's figures will differ."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..hardware.boards import Board
from ..hardware.config import Config
from ..hardware.ethernet import ETHERNET_TOP
from ..hardware.sources import Sources
from .blocks import rtl_blocks
from .control_sets import count_control_sets
from .fanout import fanouts
from .netlist import Netlist
from .yosys import DSP_MODULE, Modules, elaborate, synthesize

MAX_FANOUT = 320
MAX_CONTROL_SETS = 2196  # AMD's guideline for the K26, in report_failfast
# Each configuration's figures, for the tests to hold it to and for builds that have no Yosys.
RECORD = Path(__file__).with_name("area.json")
RESOURCE_NAMES = {
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "dsps": "DSPs",
    "brams": "BRAMs",
    "urams": "URAMs",
}

# The primitives that take each resource, as patterns, and how much each takes.
_TAKES: dict[str, dict[str, float]] = {
    "luts": {
        r"LUT\d|INV|SRLC?\d+E|RAM(32|64)X1S": 1,
        "RAM(32|64)X1D|RAM128X1S": 2,
        "RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        "RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW|RAM256X1D|RAM512X1S": 8,
    },
    "flip_flops": {"FD[RSCP]E(_1)?": 1},
    "dsps": {f"DSP48E2|{DSP_MODULE}": 1},
    "brams": {"RAMB36E2": 1, "RAMB18E2": 0.5},
    "urams": {"URAM288": 1},
}


@dataclass(frozen=True)
class Area:
    luts: int  # LUT RAM and shift registers included
    flip_flops: int
    dsps: int
    brams: float  # of 36 Kb
    urams: int
    control_sets: int
    depth: int  # the most LUTs between two registers
    fanout: int  # the most pins that one net drives, clocks apart


def budget(board: Board) -> dict[str, int]:
    """A fuller chip is hard to route. The DMA and the interconnect get 10,000 LUTs and their FIFOs' BRAMs."""
    chip = board.resources
    return {**chip, "luts": chip["luts"] * 8 // 10 - 10_000, "brams": chip["brams"] - 8}


def measure(config: Config) -> Area:
    """The IP in its RTL form, with the network block and the MACs where `config` has links."""
    parts = [asdict(measure_module(top, sources)) for top, sources in rtl_blocks(config).items()]
    totals = {
        resource: sum(part[resource] for part in parts) for resource in (*RESOURCE_NAMES, "control_sets")
    }
    return Area(**totals, **{worst: max(part[worst] for part in parts) for worst in ("depth", "fanout")})


def source_digest(config: Config) -> str:
    """Of the RTL that is ours. The MACs' text depends on the release of LiteEth that wrote it."""
    blocks = {top: sources for top, sources in rtl_blocks(config).items() if top != ETHERNET_TOP}
    return hashlib.sha256(json.dumps(blocks, sort_keys=True).encode()).hexdigest()[:16]


def recorded_area(config: Config) -> dict[str, float]:
    """Empty if the configuration is a user's own, or if it or the RTL has been edited."""
    record = json.loads(RECORD.read_bytes()).get(config.name, {})
    return record if record and record.pop("sources") == source_digest(config) else {}


def measure_module(top: str, sources: Sources) -> Area:
    return netlist_area(synthesize(elaborate(top, sources), top), top)


def netlist_area(modules: Modules, top: str) -> Area:
    netlist = Netlist(modules)
    taken = {name: _taken(netlist.cells(top), takes) for name, takes in _TAKES.items()}
    return Area(
        **taken,
        control_sets=count_control_sets(modules, top),
        depth=netlist.depth(top),
        fanout=max(fanouts(modules, top).values(), default=0),
    )


def excesses(used: Mapping[str, float], limits: Mapping[str, int]) -> list[str]:
    """A phrase for each resource that is over its limit."""
    return [
        f"{used[resource]:,g} {RESOURCE_NAMES[resource]} of {limit:,}"
        for resource, limit in limits.items()
        if used[resource] > limit
    ]


def _taken(cells: Mapping[str, int], takes: Mapping[str, float]) -> Any:
    return sum(
        count * amount
        for pattern, amount in takes.items()
        for kind, count in cells.items()
        if re.fullmatch(pattern, kind)
    )
