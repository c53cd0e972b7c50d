"""The KR260's two fabric Ethernet ports: the sources and constraints of `mmul_ethernet`.

In the block design, each of its `link*` ports joins the network block's port of that name, `ap_clk` and
`ap_rst_n` are the network block's, and each external port becomes a top-level port of the same name.
"""

from dataclasses import dataclass

from ..errors import DeviceError
from ..support.paths import RTL
from .boards import KR260, Board
from .clocks import xdc_pin
from .sources import Sources, packages_first, read_sources

ETHERNET_TOP = "mmul_ethernet"
LINKS = (0, 1)
REFERENCE_HZ = 25_000_000
BYTE_NS = 8.0
RX_CLOCK_DELAY_NS = 1.25  # as mmul_phy_setup.sv sets it in the PHY
# RGMII's limits: the skew between a PHY's outputs, and what its inputs need.
RX_SKEW_NS = 0.5
TX_SETUP_AND_HOLD_NS = 1.0
# A FIFO's pointer crosses within the shortest clock period, so that its Gray codes arrive in order.
# Its words have the two further cycles that the pointer spends in the synchroniser.
POINTER_CROSSING_NS = 4.0
WORD_CROSSING_NS = 8.0


@dataclass(frozen=True)
class ExternalPort:
    """A port of `mmul_ethernet` that goes to pins of the chip."""

    name: str
    direction: str  # "I", "O" or "IO", as create_bd_port takes it
    pins: tuple[str, ...]  # package pins, from bit 0 up

    @property
    def width(self) -> int:
        return len(self.pins)


def external_ports(board: Board) -> list[ExternalPort]:
    return [
        ExternalPort(name, _direction(name), tuple(pins.split()))
        for name, pins in board.ethernet_pins.items()
    ]


def _direction(port: str) -> str:
    if "_mdio" in port:
        return "IO"
    return "I" if port == "ref_clk" or "_rx" in port else "O"


def ethernet_sources() -> Sources:
    """Every file that `mmul_ethernet` needs besides AMD's primitives. The generated ones end in .v."""
    try:
        from . import liteeth_cores
    except ImportError as error:
        raise DeviceError(
            f"the Ethernet MAC is generated with LiteEth, which cannot be imported ({error}); "
            "install it with: pip install 'pynq-mmul[ethernet]'"
        ) from error
    paths = packages_first(sorted((RTL / "ethernet").glob("*.sv")))
    return read_sources(paths) | liteeth_cores.generate()


def ethernet_constraints(board: Board = KR260) -> str:
    """The text of an XDC file. It names cells inside the block, so use it in implementation only."""
    sections = [
        _pin_constraints(board),
        _clock_constraints(),
        *map(_link_constraints, LINKS),
        _fifo_constraints(),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _pin_constraints(board: Board) -> list[str]:
    lines = ["# Pins of the fabric's Ethernet ports"]
    for port in external_ports(board):
        for bit, pin in enumerate(port.pins):
            name = f"{port.name}[{bit}]" if port.width > 1 else port.name
            properties = f"PACKAGE_PIN {pin} IOSTANDARD LVCMOS18{_drive(port)}"
            lines.append(f"set_property -dict {{{properties}}} [get_ports {{{name}}}]")
    return lines


def _drive(port: ExternalPort) -> str:
    if port.direction == "I":
        return ""
    if "_tx" in port.name:
        return " SLEW FAST DRIVE 12"
    if port.direction == "IO":
        return " SLEW SLOW DRIVE 4 PULLTYPE PULLUP"
    return " SLEW SLOW DRIVE 4"


def _clock_constraints() -> list[str]:
    return [
        "# Clocks",
        "# UltraScale+ would count the quarter period as latency, and so pair the wrong edges at the outputs",
        f"set_property PHASESHIFT_MODE WAVEFORM {_cells('ethernet_mmcm')}",
        f"create_clock -name ref_clk -period {1e9 / REFERENCE_HZ} [get_ports ref_clk]",
        f"set ethernet_tx_clock [get_clocks -of_objects {xdc_pin('ethernet_mmcm/CLKOUT0')}]",
        f"set ethernet_fabric_clock [get_clocks -of_objects {xdc_pin('ethernet_fabric_rst_reg/C')}]",
        f"set_property CLOCK_DELAY_GROUP ethernet_tx "
        f"[get_nets -of_objects {xdc_pin('ethernet_tx_*buffer/O')}]",
        "# Keeps each receiver beside its pins, and so its clock tree short, however full the chip is",
        f"set_property CLOCK_LOW_FANOUT TRUE [get_nets -of_objects {xdc_pin('ethernet_rx_buffer/O')}]",
        *_crossing("$ethernet_fabric_clock", "$ethernet_tx_clock"),
    ]


def _link_constraints(link: int) -> list[str]:
    phy = f"phy{link}"
    received = f"[get_ports {{{phy}_rx_ctl {phy}_rxd[*]}}]"
    sent = f"[get_ports {{{phy}_tx_ctl {phy}_txd[*]}}]"
    arrival = BYTE_NS / 2 - RX_CLOCK_DELAY_NS
    lines = [
        f"# Link {link}. Received data moves shortly before the edge that captures it.",
        "# Vivado counts an input's delay from the edge before that one.",
        f"create_clock -name {phy}_rx_clk -period {BYTE_NS} [get_ports {phy}_rx_clk]",
        f"create_generated_clock -name {phy}_tx_clk -source {xdc_pin('ethernet_mmcm/CLKOUT1')} "
        f"-divide_by 1 [get_ports {phy}_tx_clk]",
    ]
    for edge in ("", " -clock_fall -add_delay"):
        lines += [
            f"set_input_delay -clock {phy}_rx_clk{edge} -max {arrival + RX_SKEW_NS} {received}",
            f"set_input_delay -clock {phy}_rx_clk{edge} -min {arrival - RX_SKEW_NS} {received}",
            f"set_output_delay -clock {phy}_tx_clk{edge} -max {TX_SETUP_AND_HOLD_NS} {sent}",
            f"set_output_delay -clock {phy}_tx_clk{edge} -min {-TX_SETUP_AND_HOLD_NS} {sent}",
        ]
    return [
        *lines,
        *_crossing("$ethernet_fabric_clock", f"[get_clocks {phy}_rx_clk]"),
        f"set_false_path -to [get_ports {{{phy}_reset_n {phy}_mdc {phy}_mdio}}]",
        f"set_false_path -from [get_ports {phy}_mdio]",
    ]


def _fifo_constraints() -> list[str]:
    return [
        "# The pointers of the FIFOs between clocks",
        f"set_property ASYNC_REG TRUE {_cells('crossing/*_regs?_reg*')}",
        f"set_max_delay -datapath_only -from {_cells('crossing/*_q_reg*')} "
        f"-to {_cells('crossing/*_regs0_reg*')} {POINTER_CROSSING_NS}",
    ]


def _crossing(one: str, other: str) -> list[str]:
    return [
        f"set_max_delay -datapath_only -from {source} -to {target} {WORD_CROSSING_NS}"
        for source, target in ((one, other), (other, one))
    ]


def _cells(name: str) -> str:
    return f"[get_cells -hierarchical -filter {{NAME =~ */{name}}}]"
