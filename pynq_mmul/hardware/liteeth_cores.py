"""The parts of the MAC that come from LiteEth and Migen, as Verilog. Needs the `ethernet` extra.

rtl/ethernet/ instantiates them. Each core's `ports` names the signals that become its ports.
"""

from itertools import pairwise
from typing import Any

from liteeth.common import eth_fcs_length, eth_min_frame_length, eth_phy_description
from liteeth.mac.crc import LiteEthMACCRC32Checker, LiteEthMACCRC32Inserter
from liteeth.mac.gap import LiteEthMACGap
from liteeth.mac.padding import LiteEthMACPaddingInserter
from liteeth.mac.preamble import LiteEthMACPreambleChecker, LiteEthMACPreambleInserter
from migen import ClockDomain, Module, Signal
from migen.fhdl.verilog import convert
from migen.genlib.fifo import AsyncFIFO

from .sources import Sources

BYTE = 8
WORD_BITS = 75  # mmul_ethernet_pkg::word_t
# Enough to cover the pointers' round trip. More would only queue frames where the network block cannot see.
CROSSING_WORDS = 4
# Migen marks the flip-flops on both sides of a clock crossing so. The constraints name them.
VIVADO_ATTRIBUTES = {"no_retiming": ("keep", "true")}
GENERATED_STYLE = (
    "CASEINCOMPLETE",
    "CMPCONST",
    "COMBDLY",
    "INITIALDLY",
    "PROCASSINIT",
    "UNOPTFLAT",
    "UNUSED",
    "WIDTH",
)


class Core(Module):
    """A Migen module that collects the ports of its Verilog."""

    def __init__(self) -> None:
        self.ports: set[Signal] = set()

    def add_clock(self, domain_name: str, prefix: str = "", reset: bool = True) -> None:
        domain = ClockDomain(domain_name, reset_less=not reset)
        self.clock_domains += domain
        self.add_input(f"{prefix}clk", domain.clk)
        if reset:
            self.add_input(f"{prefix}rst", domain.rst)

    def add_input(self, name: str, target: Signal) -> None:
        port = Signal(len(target), name_override=name)
        self.ports.add(port)
        self.comb += target.eq(port)

    def add_output(self, name: str, value: Signal) -> None:
        port = Signal(len(value), name_override=name)
        self.ports.add(port)
        self.comb += port.eq(value)

    def add_stages(self, *stages: Any) -> None:
        """Chains byte-wide LiteEth stages between the ports s_* and m_*. Nothing stalls m_*."""
        self.submodules += stages
        for before, after in pairwise(stages):
            self.comb += before.source.connect(after.sink)
        sink, source = stages[0].sink, stages[-1].source
        self.comb += [sink.last_be.eq(sink.last), source.ready.eq(1)]
        for field in ("data", "valid", "last", "error"):
            self.add_input(f"s_{field}", getattr(sink, field))
            self.add_output(f"m_{field}", getattr(source, field))


class Framer(Core):
    """Adds padding, FCS, preamble and the gap between frames."""

    def __init__(self) -> None:
        super().__init__()
        padding = LiteEthMACPaddingInserter(BYTE, eth_min_frame_length - eth_fcs_length)
        fcs = LiteEthMACCRC32Inserter(eth_phy_description(BYTE))
        preamble = LiteEthMACPreambleInserter(BYTE)
        self.add_clock("sys")
        self.add_stages(padding, fcs, preamble, LiteEthMACGap(BYTE))
        self.add_output("s_ready", padding.sink.ready)
        # Each of these two stages takes a cycle to wake, so wake them together.
        self.comb += preamble.sink.valid.eq(fcs.source.valid | padding.source.valid)


class Deframer(Core):
    """Strips the preamble and the FCS. m_error with m_last reports a wrong FCS."""

    def __init__(self) -> None:
        super().__init__()
        self.add_clock("sys")
        self.add_stages(LiteEthMACPreambleChecker(BYTE), LiteEthMACCRC32Checker(eth_phy_description(BYTE)))


class Crossing(Core):
    """A FIFO between two clocks. It has no reset, so either clock may stop at any time."""

    def __init__(self) -> None:
        super().__init__()
        fifo = AsyncFIFO(WORD_BITS, CROSSING_WORDS)
        self.submodules += fifo
        self.add_clock("write", "s_", reset=False)
        self.add_input("s_word", fifo.din)
        self.add_input("s_valid", fifo.we)
        self.add_output("s_ready", fifo.writable)
        self.add_clock("read", "m_", reset=False)
        self.add_output("m_word", fifo.dout)
        self.add_output("m_valid", fifo.readable)
        self.add_input("m_ready", fifo.re)


def generate() -> Sources:
    cores = {
        "mmul_liteeth_framer": Framer(),
        "mmul_liteeth_deframer": Deframer(),
        "mmul_liteeth_crossing": Crossing(),
    }
    return {f"{name}.v": _verilog(name, core) for name, core in cores.items()}


def _verilog(name: str, core: Core) -> str:
    module = convert(core, core.ports, name, attr_translate=VIVADO_ATTRIBUTES).main_source
    waivers = "".join(f"// verilator lint_off {warning}\n" for warning in GENERATED_STYLE)
    return (
        "// Generated from LiteEth and Migen, which are under the BSD 2-Clause licence.\n"
        f"// verilator lint_save\n{waivers}{module}// verilator lint_restore\n"
    )
