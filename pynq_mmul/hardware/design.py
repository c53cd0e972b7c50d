"""The block design's cells and addresses, shared by the driver, the simulated board and the build."""

from dataclasses import dataclass
from typing import NamedTuple

from .clocks import pl_clk0_mhz
from .config import Config
from .registers import BEAT_BYTES, VERSION

OVERLAY_NAME = "mmul"  # of the .bit and .hwh files
SIMULATED_NAME = "simulated"  # the design's name in a simulated board's .hwh
ADDRESS_RANGE = 0x1_0000


@dataclass(frozen=True)
class Cell:
    """A block that the processor reaches over AXI-Lite."""

    name: str
    address: int
    interface: str


class CellContents(NamedTuple):
    """What Vivado puts in a cell."""

    vlnv: str
    settings: dict[str, int]


IP = Cell("mmul", 0xA000_0000, "s_axi_control")
DMA = Cell("dma", 0xA001_0000, "S_AXI_LITE")
# An AXI GPIO. While bit 0 of its data register is set, the IP and the network block are held in reset,
# and the sequencer halts.
RESET = Cell("ip_reset", 0xA002_0000, "S_AXI")
# Sits on the in and out streams between the sequencer and the IP, in configurations with links.
NETWORK = Cell("net", 0xA003_0000, "s_axi_control")
SEQUENCER = Cell("sequencer", 0xA004_0000, "s_axi_control")
ETHERNET_NAME = "ethernet"
MEMORY_MASTER = "m_axi"  # the sequencer's. Master N goes straight to the processor's port HPN


def module_vlnv(top: str) -> str:
    """Of the cell that holds one of our RTL modules."""
    return f"xilinx.com:module_ref:{top}_wrapper:1.0"


DMA_VLNV = "xilinx.com:ip:axi_dma:7.1"
RESET_VLNV = "xilinx.com:ip:axi_gpio:2.0"
SEQUENCER_VLNV = module_vlnv("mmul_sequencer")
NETWORK_VLNV = module_vlnv("mmul_net")
IP_VLNV = {"hls": f"xilinx.com:hls:mmul_top:{VERSION}.0", "rtl": module_vlnv("mmul_top")}

DMA_SETTINGS = {
    "c_include_sg": 0,
    "c_sg_include_stscntrl_strm": 0,
    "c_sg_length_width": 26,
    "c_addr_width": 64,
    "c_include_mm2s": 1,
    "c_include_s2mm": 1,
    "c_include_mm2s_dre": 0,
    "c_include_s2mm_dre": 0,
    "c_m_axi_mm2s_data_width": 8 * BEAT_BYTES,
    "c_m_axis_mm2s_tdata_width": 8 * BEAT_BYTES,
    "c_m_axi_s2mm_data_width": 8 * BEAT_BYTES,
    "c_s_axis_s2mm_tdata_width": 8 * BEAT_BYTES,
    "c_mm2s_burst_size": 64,
    "c_s2mm_burst_size": 64,
}
RESET_SETTINGS = {"C_GPIO_WIDTH": 1, "C_ALL_OUTPUTS": 1, "C_IS_DUAL": 0}

# Linux drives the fan through the fabric, with this timer's wave.
_FAN_SETTINGS = {
    "PSU__TTC0__PERIPHERAL__ENABLE": 1,
    "PSU__TTC0__WAVEOUT__ENABLE": 1,
    "PSU__TTC0__WAVEOUT__IO": "EMIO",
}


def processor_settings(config: Config) -> dict[str, object]:
    """What the design changes in the board's preset."""
    return {
        **_port_settings(config.engines.memory_ports),
        **(_FAN_SETTINGS if config.board.fan_pin else {}),
        "PSU__FPGA_PL0_ENABLE": 1,
        "PSU__FPGA_PL1_ENABLE": 0,
        "PSU__CRL_APB__PL0_REF_CTRL__SRCSEL": "IOPLL",  # pynq can select no other
        "PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ": round(pl_clk0_mhz(config), 3),
    }


def _port_settings(memory_ports: int) -> dict[str, object]:
    """Registers are on HPM0, which Vivado calls M_AXI_GP0. S_AXI_GP0 is the DMA's HPC0, and GP2 is HP0."""
    slaves = [0, *range(2, 2 + memory_ports)]
    return {
        "PSU__USE__M_AXI_GP0": 1,
        "PSU__USE__M_AXI_GP1": 0,
        "PSU__USE__M_AXI_GP2": 0,
        **{f"PSU__USE__S_AXI_GP{port}": 1 for port in slaves},
        "PSU__MAXIGP0__DATA_WIDTH": 128,
        **{f"PSU__SAXIGP{port}__DATA_WIDTH": 8 * BEAT_BYTES for port in slaves},
        "PSU__USE__IRQ0": 0,
    }


def addressed_cells(config: Config, form: str) -> dict[Cell, CellContents]:
    """Each cell on the register bus, with its core. `form` is "hls" or "rtl"."""
    cells = {
        IP: CellContents(IP_VLNV[form], {}),
        DMA: CellContents(DMA_VLNV, DMA_SETTINGS),
        RESET: CellContents(RESET_VLNV, RESET_SETTINGS),
        SEQUENCER: CellContents(SEQUENCER_VLNV, {}),
    }
    if config.engines.links:
        cells[NETWORK] = CellContents(NETWORK_VLNV, {})
    return cells


def register_segment(vlnv: str) -> str:
    """Vivado's name for a cell's block of registers."""
    return "reg0" if ":module_ref:" in vlnv else "Reg"
