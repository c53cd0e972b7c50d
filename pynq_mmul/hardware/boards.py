"""One record for each board. Every board here has a Zynq UltraScale+ processor and runs PYNQ."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple


class MemoryWindow(NamedTuple):
    """Addresses through which the fabric reaches the processor's memory."""

    address: int
    size: int  # in bytes


# By Vivado's names.
_LOW_2_GIB = {"DDR_LOW": MemoryWindow(address=0, size=2 << 30)}
_HIGH_2_GIB = {"DDR_HIGH": MemoryWindow(address=32 << 30, size=2 << 30)}


@dataclass(frozen=True, eq=False)
class Board:
    """What the build and the driver need to know of one model of board."""

    name: str
    part: str
    resources: Mapping[str, int]  # BRAMs are those of 36 Kb
    preset: str  # Vivado's board part, less its version
    pll_mhz: int  # the IOPLL under that preset. pl_clk0 is this over a whole number
    memory: Mapping[str, MemoryWindow]
    models: tuple[str, ...]  # any of these in the device tree's model, or a carrier's EEPROM, names the board
    module: str | None = None  # a model string that names only a module which several boards carry
    power_watts: float | None = None  # what its cooling is made for, where that is known
    fan_pin: str | None = None  # where Linux drives the fan through the fabric
    ethernet_pins: Mapping[str, str] = field(default_factory=dict)  # by port of mmul_ethernet, from bit 0 up

    @property
    def chip(self) -> str:
        return self.part.partition("-")[0]


KV260 = Board(
    name="kv260",
    part="xck26-sfvc784-2LV-c",
    resources={"luts": 117_120, "flip_flops": 234_240, "dsps": 1_248, "brams": 144, "urams": 64},
    preset="xilinx.com:kv260_som:part0",
    pll_mhz=1000,
    memory=_LOW_2_GIB | _HIGH_2_GIB,
    models=("KV260", "SCK-KV-G"),
    module="K26",
    power_watts=10,  # UG1089
    fan_pin="A12",
)
KR260 = replace(
    KV260,
    name="kr260",
    preset="xilinx.com:kr260_som:part0",
    models=("KR260", "SCK-KR-G"),
    ethernet_pins={
        "ref_clk": "C3",
        # Link 0 is jack J10B, the upper one.
        "phy0_rx_clk": "D4",
        "phy0_rx_ctl": "A4",
        "phy0_rxd": "A1 B3 A3 B4",
        "phy0_tx_clk": "A2",
        "phy0_tx_ctl": "F1",
        "phy0_txd": "E1 D1 F2 E2",
        "phy0_reset_n": "B1",
        "phy0_mdc": "G3",
        "phy0_mdio": "F3",
        # Link 1 is jack J10A, the lower one.
        "phy1_rx_clk": "K4",
        "phy1_rx_ctl": "H3",
        "phy1_rxd": "H1 K2 J2 H4",
        "phy1_tx_clk": "J1",
        "phy1_tx_ctl": "Y8",
        "phy1_txd": "U9 V9 U8 V8",
        "phy1_reset_n": "K1",
        "phy1_mdc": "R8",
        "phy1_mdio": "T8",
    },
)
ZCU104 = Board(
    name="zcu104",
    part="xczu7ev-ffvc1156-2-e",
    resources={"luts": 230_400, "flip_flops": 460_800, "dsps": 1_728, "brams": 312, "urams": 96},
    preset="xilinx.com:zcu104:part0",
    pll_mhz=1500,
    memory=_LOW_2_GIB,
    models=("ZCU104",),
)

BOARDS = {board.name: board for board in (KV260, KR260, ZCU104)}


def find_board(name: str) -> Board:
    if name not in BOARDS:
        raise ValueError(f"unknown board {name!r}; choose one of {', '.join(BOARDS)}")
    return BOARDS[name]
