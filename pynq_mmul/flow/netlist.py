"""Counts the cells of a hierarchical Yosys netlist, and finds its longest path.

Each module is summarised once, from its ports' point of view, so nothing needs to be flattened.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from .yosys import Modules, source_name

Net = int | str  # Yosys numbers its wires, and writes a constant as a string
Pin = tuple[str, int]  # a port and one of its bits
REGISTER = "register"  # stands for the output of every register, as a net at which paths start
# The most levels of logic that lie before some point, by where the path starts: REGISTER, or an input net.
Arrivals = dict[Net, int]


class Arc(NamedTuple):
    """A way to some point from an earlier net."""

    source: Net
    levels: int


@dataclass
class Summary:
    """All that a module's parent needs to know of it."""

    cells: Counter[str]  # primitives, those of submodules included
    inputs: dict[Net, Pin]
    outputs: dict[Pin, Arrivals]
    endings: Arrivals  # of the paths that end at a register inside


class Netlist:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._summaries: dict[str, Summary] = {}

    def cells(self, top: str) -> Counter[str]:
        return self._summary(top).cells

    def depth(self, top: str) -> int:
        """The most LUTs on a path between registers or ports. A whole carry chain counts as one."""
        summary = self._summary(top)
        ends = [summary.endings, *summary.outputs.values()]
        return max((levels for arrivals in ends for levels in arrivals.values()), default=0)

    def _summary(self, name: str) -> Summary:
        if name not in self._summaries:
            module, graph = self._modules[name], _TimingGraph()
            for cell in module["cells"].values():
                if cell["type"] in self._modules:
                    graph.add_instance(cell, self._summary(cell["type"]))
                else:
                    graph.add_primitive(cell)
            self._summaries[name] = graph.summarise(module)
        return self._summaries[name]


class _TimingGraph:
    """The arcs of one module, gathered cell by cell."""

    def __init__(self) -> None:
        self._cells: Counter[str] = Counter()
        self._arcs_to: dict[Net, list[Arc]] = {}
        self._arcs_to_registers: list[Arc] = []

    def add_primitive(self, cell: dict[str, Any]) -> None:
        self._cells[source_name(cell["type"])] += 1
        through = []
        for port, net in pins(cell, "input"):
            levels = _levels(cell["type"], port)
            if levels is None:
                self._arcs_to_registers.append(Arc(net, 0))
            else:
                through.append(Arc(net, levels))
        for _, net in pins(cell, "output"):
            self._arcs_to[net] = through or [Arc(REGISTER, 0)]

    def add_instance(self, cell: dict[str, Any], inner: Summary) -> None:
        def outer_net(start: Net) -> Net:
            if start == REGISTER:
                return REGISTER
            port, bit = inner.inputs[start]
            return cell["connections"][port][bit]

        def as_arcs(arrivals: Arrivals) -> list[Arc]:
            return [Arc(outer_net(start), levels) for start, levels in arrivals.items()]

        self._cells += inner.cells
        self._arcs_to_registers += as_arcs(inner.endings)
        for pin, arrivals in inner.outputs.items():
            if (net := connected_net(cell, pin)) is not None:
                self._arcs_to[net] = as_arcs(arrivals)

    def summarise(self, module: dict[str, Any]) -> Summary:
        inputs = {net: pin for pin, net in port_bits(module, "input")}
        arrivals: dict[Net, Arrivals] = {start: {start: 0} for start in [REGISTER, *inputs]}
        predecessors = {net: [arc.source for arc in arcs] for net, arcs in self._arcs_to.items()}
        for net in TopologicalSorter(predecessors).static_order():
            if net in self._arcs_to:
                arrivals[net] = _latest(self._arcs_to[net], arrivals)
        outputs = {pin: arrivals.get(net, {}) for pin, net in port_bits(module, "output")}
        return Summary(self._cells, inputs, outputs, _latest(self._arcs_to_registers, arrivals))


def _levels(kind: str, port: str) -> int | None:
    """The levels from an input of a primitive to its outputs, or None if the input goes to a register."""
    if kind.startswith(("LUT", "INV")):
        return 1
    if kind.startswith("CARRY"):
        return 0 if port == "CI" else 1
    if kind.startswith("MUXF"):
        return 0
    if re.match(r"RAM\d|SRL", kind) and port.startswith(("A", "DPRA")) and port != "ADDRH":
        return 1  # a LUT RAM's read address
    return None


def _latest(arcs: list[Arc], arrivals: dict[Net, Arrivals]) -> Arrivals:
    """The arrivals at a point that these arcs lead to."""
    latest: Arrivals = {}
    for source, levels in arcs:
        for start, before in arrivals.get(source, {}).items():
            latest[start] = max(latest.get(start, 0), before + levels)
    return latest


def connected_net(cell: dict[str, Any], pin: Pin) -> Net | None:
    """None if the pin is left open."""
    port, bit = pin
    nets = cell["connections"].get(port, [])
    return nets[bit] if bit < len(nets) else None


def pins(cell: dict[str, Any], direction: str) -> Iterator[tuple[str, Any]]:
    """The port and the net of each of a cell's inputs, or outputs."""
    for port, nets in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from ((port, net) for net in nets)


def port_bits(module: dict[str, Any], direction: str) -> Iterator[tuple[Pin, Any]]:
    """The pin and the net of each of a module's inputs, or outputs."""
    for name, port in module["ports"].items():
        if port["direction"] == direction:
            yield from (((name, bit), net) for bit, net in enumerate(port["bits"]))
