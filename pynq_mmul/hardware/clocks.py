"""The fabric's clock. It is the processor's pl_clk0 itself, or comes from that through `mmul_clocks`."""

import math

from .config import Config

CLOCKS_TOP = "mmul_clocks"
CLOCKS_NAME = "clocks"  # its cell in the block design

# As rtl/clocks/mmul_clocks.sv sets its MMCM. A slow pl_clk0 has fine steps: 250, 238, 227 MHz and so on.
MMCM_MULTIPLIER = 5
MIN_LOCKED_MHZ = 800 / 6  # the oscillator's lowest frequency, over its ratio to the fabric's clock

_MIN_MHZ = 20
_MIN_MHZ_WITH_LINKS = 100  # below this, the MACs cannot keep up with the line
_MIN_MHZ_WITH_MMCM = 142  # a step above MIN_LOCKED_MHZ, since the boot firmware's PLL may have other steps


def has_mmcm(config: Config) -> bool:
    return config.engines.matmul_pumps == 2


def min_clock_mhz(config: Config) -> float:
    if has_mmcm(config):
        return _MIN_MHZ_WITH_MMCM
    if config.engines.links:
        return _MIN_MHZ_WITH_LINKS
    return _MIN_MHZ


def pl_clk0_divisor(config: Config) -> int:
    """For the fastest clock that is no faster than the configuration's, give or take rounding."""
    return math.ceil(_multiplier(config) * config.board.pll_mhz / (config.clock_mhz * 1.005))


def pl_clk0_mhz(config: Config) -> float:
    return config.board.pll_mhz / pl_clk0_divisor(config)


def actual_clock_mhz(config: Config) -> float:
    return _multiplier(config) * pl_clk0_mhz(config)


def clock_constraints() -> str:
    """Vivado derives both clocks from pl_clk0, and so times every path between them."""
    return (
        "# The two clocks of the fabric get trees of equal delay\n"
        f"set_property CLOCK_DELAY_GROUP fabric [get_nets -of_objects {xdc_pin('fabric_?x_buffer/O')}]\n"
    )


def xdc_pin(name: str) -> str:
    """Finds a cell's pin wherever the block design has put the block."""
    return f"[get_pins -hierarchical -filter {{NAME =~ */{name}}}]"


def _multiplier(config: Config) -> int:
    return MMCM_MULTIPLIER if has_mmcm(config) else 1
