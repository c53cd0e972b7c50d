"""Counts the control sets of a hierarchical Yosys netlist: the distinct triples of clock, enable and reset.

Only flip-flops with the same set can share a slice, so a design with many is hard to place.
"""

from functools import cache
from typing import Any

from .netlist import port_bits
from .yosys import Modules

# A flip-flop has the first of each, and a LUT that is a shift register or a memory has another.
_CLOCKS, _ENABLES, _RESETS = ("C", "CLK", "WCLK"), ("CE", "WE"), ("R", "S", "CLR", "PRE")
_CLOCKED = ("FD", "SRL", "RAM32", "RAM64", "RAM128", "RAM256", "RAM512")

ControlSet = tuple[Any, ...]  # of nets. Yosys writes a constant as a string


def count_control_sets(modules: Modules, top: str) -> int:
    @cache
    def summary(name: str) -> tuple[int, set[ControlSet]]:
        """How many sets have a net that stays inside the module, and the others in terms of its ports."""
        module, private = modules[name], 0
        sets: set[ControlSet] = set()
        for instance, cell in module["cells"].items():
            if cell["type"] in modules:
                inside, at_ports = summary(cell["type"])
                private += inside
                sets |= {tuple(_outer_net(pin, instance, cell) for pin in pins) for pins in at_ports}
            elif cell["type"].startswith(_CLOCKED):
                sets.add(_own_set(cell["connections"]))

        ports: dict[Any, Any] = {
            net: pin for way in ("output", "input") for pin, net in port_bits(module, way)
        }
        ports |= {constant: constant for constant in "01x"}
        shared = {nets for nets in sets if all(net in ports for net in nets)}
        return private + len(sets - shared), {tuple(ports[net] for net in nets) for nets in shared}

    private, at_ports = summary(top)
    return private + len(at_ports)


def _own_set(connections: dict[str, list[Any]]) -> ControlSet:
    def net(pins: tuple[str, ...], otherwise: str) -> Any:
        return next((connections[pin][0] for pin in pins if pin in connections), otherwise)

    return net(_CLOCKS, "x"), net(_ENABLES, "1"), net(_RESETS, "0")


def _outer_net(pin: Any, instance: str, cell: dict[str, Any]) -> Any:
    if isinstance(pin, str):
        return pin
    port, bit = pin
    nets = cell["connections"].get(port)
    return nets[bit] if nets else (instance, port, bit)
