"""Counts the pins that each net of a hierarchical Yosys netlist drives. Clocks are left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .netlist import Pin, connected_net, pins, port_bits
from .yosys import Modules, source_name

_CLOCK_PORTS = {"CLK", "WCLK", "CLKARDCLK", "CLKBWRCLK", "clk"}


@dataclass(eq=False)
class _Net:
    """Wires of one module that are joined, as far as is known yet. A submodule can join several."""

    loads: int = 0
    driver: str | None = None  # None while no cell is known to drive it, as for a constant
    wires: set[int] = field(default_factory=set)
    pins: list[Pin] = field(default_factory=list)  # at which it leaves the module


class _ModuleNets:
    """The nets of one module, by wire."""

    def __init__(self) -> None:
        self._by_wire: dict[int, _Net] = {}

    def join(self, bits: Iterable[Any], loads: int = 0, driver: str | None = None) -> _Net:
        """Makes one net of `bits`, and adds to its loads. Constants and open pins are no wires."""
        wires = {bit for bit in bits if isinstance(bit, int)}
        known = dict.fromkeys(self._by_wire[wire] for wire in wires if wire in self._by_wire)
        net, *others = [*known, _Net(loads, driver, wires)]
        for other in others:
            net.loads += other.loads
            net.driver = net.driver or other.driver
            net.wires |= other.wires
        self._by_wire.update(dict.fromkeys(net.wires, net))
        return net

    def distinct(self) -> list[_Net]:
        return list(dict.fromkeys(self._by_wire.values()))


def fanouts(modules: Modules, top: str) -> Counter[str]:
    """By "module.signal", the most pins that one of its bits drives."""
    counter = _FanoutCounter(modules, top)
    counter.nets_at_ports(top)
    return counter.counts


class _FanoutCounter:
    """Visits each module once. A net that reaches a port goes on being counted in the module's parents."""

    def __init__(self, modules: Modules, top: str) -> None:
        self.counts: Counter[str] = Counter()
        self._modules, self._top = modules, top
        self._nets_at_ports: dict[str, list[_Net]] = {}

    def nets_at_ports(self, name: str) -> list[_Net]:
        if name not in self._nets_at_ports:
            nets = self._nets_of(name)
            for net in nets:
                self._record(net)
            self._nets_at_ports[name] = [net for net in nets if net.pins]
        return self._nets_at_ports[name]

    def _nets_of(self, name: str) -> list[_Net]:
        module, nets = self._modules[name], _ModuleNets()
        signals = _signal_names(module, source_name(name))
        for cell in module["cells"].values():
            if cell["type"] in self._modules:
                self._add_instance(nets, cell)
                continue
            for port, bit in pins(cell, "input"):
                if not _is_clock(cell["type"], port):
                    nets.join([bit], loads=1)
            for _, bit in pins(cell, "output"):
                nets.join([bit], driver=signals.get(bit) or f"{source_name(name)}.({cell['type']})")
        for pin, bit in port_bits(module, "input"):
            driver = signals[bit] if name == self._top else None
            nets.join([bit], driver=driver).pins.append(pin)
        for pin, bit in port_bits(module, "output"):
            nets.join([bit]).pins.append(pin)
        return nets.distinct()

    def _add_instance(self, nets: _ModuleNets, cell: dict[str, Any]) -> None:
        for inner in self.nets_at_ports(cell["type"]):
            bits = [connected_net(cell, pin) for pin in inner.pins]
            self._record(nets.join(bits, inner.loads, inner.driver))

    def _record(self, net: _Net) -> None:
        if net.driver:
            self.counts[net.driver] = max(self.counts[net.driver], net.loads)


def _is_clock(kind: str, port: str) -> bool:
    return port in _CLOCK_PORTS or (port == "C" and kind.startswith("FD"))


def _signal_names(module: dict[str, Any], prefix: str) -> dict[int, str]:
    """The shortest name that the source gives each wire."""
    named = [name for name, net in module["netnames"].items() if not net["hide_name"]]
    longest_first = sorted(named, key=len, reverse=True)
    return {bit: f"{prefix}.{name}" for name in longest_first for bit in module["netnames"][name]["bits"]}
