"""Plain Verilog around a SystemVerilog module, since a block design takes no other kind as a cell.

A wrapper also fits the module's AXI ports to what Vivado expects, and tells Vivado the role of each port.
"""

import math
import re
from dataclasses import dataclass, replace

from ..hardware.design import ADDRESS_RANGE, MEMORY_MASTER
from ..hardware.registers import BEAT_BYTES
from ..hardware.sources import Sources

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PORT = re.compile(r"(input|output|inout)\s+(?:wire|logic)\s*(?:\[([^\]]+):0\])?\s*(\w+)")
_BUS_SIGNAL = re.compile(r"(\w+)_(T(?:DATA|KEEP|STRB|LAST|VALID|READY)|(?:AW|AR|W|R|B)[A-Z]+)")
_CLOCK, _DOUBLE_CLOCK, _REFERENCE_CLOCK, _RESET = "ap_clk", "ap_clk_2x", "reference_clk", "ap_rst_n"

_REGISTER_ADDRESS_BITS = ADDRESS_RANGE.bit_length() - 1  # Vivado sizes the block of registers by this
_MEMORY_ADDRESS_BITS = 49  # of the processor's ports
_MASTER_PARAMETERS = (
    "PROTOCOL AXI4, MAX_BURST_LENGTH 16, NUM_READ_OUTSTANDING 16, NUM_WRITE_OUTSTANDING 16, "
    "SUPPORTS_NARROW_BURST 0"
)
# What a master leaves out, as (bits, value): whole beats, INCR, and bufferable memory with no cache.
_MASTER_CONSTANTS = {
    **dict.fromkeys(["AWSIZE", "ARSIZE"], (3, BEAT_BYTES.bit_length() - 1)),
    **dict.fromkeys(["AWBURST", "ARBURST"], (2, 0b01)),
    **dict.fromkeys(["AWCACHE", "ARCACHE"], (4, 0b0011)),
    "AWPROT": (3, 0),
}


@dataclass(frozen=True)
class Port:
    direction: str
    width: int
    name: str

    @property
    def bus_signal(self) -> tuple[str, str]:
        """The AXI interface that the port belongs to and its name there, or two empty strings."""
        match = _BUS_SIGNAL.fullmatch(self.name)
        return (match[1], match[2]) if match else ("", "")


def module_ports(top: str, sources: Sources) -> list[Port]:
    """The ports of `top`. A width may be a product of numbers, parameters and the package's constants."""
    constants = dict(re.findall(r"localparam int (\w+) = (\d+);", sources.get("mmul_pkg.sv", "")))
    text = _COMMENT.sub("", sources[f"{top}.sv"])
    header = text[text.index(f"module {top}") :].partition(");")[0].replace("mmul_pkg::", "")
    for name, value in re.findall(r"parameter int (\w+) = (\w+)", header):
        constants[name] = constants.get(value, value)
    return [Port(direction, _width(bit, constants), name) for direction, bit, name in _PORT.findall(header)]


def _width(top_bit: str, constants: dict[str, str]) -> int:
    """`top_bit` is as in `7`, as in `8*PORTS-1`, or empty."""
    if not top_bit:
        return 1
    product, minus_one, _ = top_bit.replace(" ", "").partition("-1")
    value = math.prod(int(constants.get(factor, factor)) for factor in product.split("*"))
    return value if minus_one else value + 1


def wrapper_name(top: str) -> str:
    return f"{top}_wrapper"


def wrapper(top: str, sources: Sources, clock_mhz: float) -> str:
    """The Verilog of the wrapper of the module `top`."""
    wiring = _Wiring(module_ports(top, sources))
    hertz = round(clock_mhz * 1e6)
    parameters = f" #(.CLOCK_HZ({hertz}))" if "parameter int CLOCK_HZ" in sources[f"{top}.sv"] else ""
    buses = list(dict.fromkeys(port.bus_signal[0] for port in wiring.ports if port.bus_signal[0]))
    lines = [
        f"// Generated from {top}.sv. Do not edit.",
        f"module {wrapper_name(top)} (",
        ",\n".join(_declaration(port, buses, hertz) for port in wiring.ports),
        ");",
        *(f"  assign {name} = {value};" for name, value in wiring.constants.items()),
        f"  {top}{parameters} block (",
        ",\n".join(f"      .{name}({nets})" for name, nets in wiring.connections.items()),
        "  );",
        "endmodule",
    ]
    return "\n".join(lines) + "\n"


class _Wiring:
    """A wrapper's own ports, and how they meet those of the module inside.

    Each of the module's `MEMORY_MASTER` signals holds several masters side by side. Outside, each master is
    an interface of its own.
    """

    def __init__(self, inner_ports: list[Port]) -> None:
        self.ports: list[Port] = []
        self.connections: dict[str, str] = {}  # by the module's port
        self.constants: dict[str, str] = {}  # by the output, or the bits of one, that each drives
        count = sum(port.width for port in inner_ports if port.name == f"{MEMORY_MASTER}_ARVALID")
        self._masters = [f"{MEMORY_MASTER}{index}" for index in range(count)]
        for port in inner_ports:
            self.connections[port.name] = self._bring_out(port)
        for master in self._masters:
            for signal, (bits, value) in _MASTER_CONSTANTS.items():
                self.ports.append(Port("output", bits, f"{master}_{signal}"))
                self.constants[f"{master}_{signal}"] = f"{bits}'d{value}"

    def _bring_out(self, port: Port) -> str:
        """Adds the outer ports for an inner one, and returns the expression to connect to it."""
        bus, signal = port.bus_signal
        if signal == "TSTRB":  # the DMA has none, and AXI's default for it is TKEEP
            return f"{bus}_TKEEP" if port.direction == "input" else ""
        if bus != MEMORY_MASTER:
            return self._add_port(port, _REGISTER_ADDRESS_BITS)
        width = port.width // len(self._masters)
        parts = [Port(port.direction, width, f"{master}_{signal}") for master in self._masters]
        nets = [self._add_port(part, _MEMORY_ADDRESS_BITS) for part in parts]
        return nets[0] if len(nets) == 1 else "{" + ", ".join(reversed(nets)) + "}"

    def _add_port(self, port: Port, address_bits: int) -> str:
        """An address is widened to `address_bits`. Returns the bits that the module uses."""
        if not port.bus_signal[1].endswith("ADDR"):
            self.ports.append(port)
            return port.name
        self.ports.append(replace(port, width=address_bits))
        if port.direction == "output":
            unused_bits = f"{port.name}[{address_bits - 1}:{port.width}]"
            self.constants[unused_bits] = f"{address_bits - port.width}'d0"
        return f"{port.name}[{port.width - 1}:0]"


def _declaration(port: Port, buses: list[str], hertz: int) -> str:
    role, parameter = _role(port, buses, hertz)
    # A port with no role is marked so, or Vivado would guess one from its name.
    attributes = [f'X_INTERFACE_INFO = "xilinx.com:{role}"' if role else 'X_INTERFACE_IGNORE = "true"']
    if parameter:
        attributes.append(f'X_INTERFACE_PARAMETER = "{parameter}"')
    bits = f"[{port.width - 1}:0] " if port.width > 1 else ""
    lines = [*(f"(* {attribute} *)" for attribute in attributes), f"{port.direction} wire {bits}{port.name}"]
    return "\n".join(f"    {line}" for line in lines)


def _role(port: Port, buses: list[str], hertz: int) -> tuple[str, str]:
    """What the port is to Vivado, and the parameters of its interface. Either may be empty."""
    if port.name in (_CLOCK, _DOUBLE_CLOCK, _REFERENCE_CLOCK):
        return f"signal:clock:1.0 {port.name} CLK", _clock_parameter(port, buses, hertz)
    if port.name == _RESET:
        return f"signal:reset:1.0 {_RESET} RST", "POLARITY ACTIVE_LOW"
    bus, signal = port.bus_signal
    if not bus:
        return "", ""
    protocol = "axis" if signal.startswith("T") else "aximm"
    role = f"interface:{protocol}:1.0 {bus} {signal}"
    if signal != "AWADDR":  # one signal speaks for its whole interface
        return role, ""
    return role, "PROTOCOL AXI4LITE" if port.direction == "input" else _MASTER_PARAMETERS


def _clock_parameter(port: Port, buses: list[str], hertz: int) -> str:
    """An input has no FREQ_HZ, so that it follows whatever drives it."""
    if port.direction == "output":
        return f"FREQ_HZ {2 * hertz if port.name == _DOUBLE_CLOCK else hertz}"
    if port.name != _CLOCK:
        return ""
    reset = f"ASSOCIATED_RESET {_RESET}"
    return f"{reset}, ASSOCIATED_BUSIF {':'.join(buses)}" if buses else reset
