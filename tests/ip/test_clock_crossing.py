"""Two pixels a cycle cross to the doubled clock, and their sums come back, however the clocks start."""

from pathlib import Path

import cocotb
import numpy as np
from cocotb.triggers import Timer

from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.sources import ip_sources, read_sources
from tests.hdl import run_cocotb

LATENCY, TILE_CYCLES, TILES = 8, 12, 8
rng = np.random.default_rng(2027)


def test_clock_crossing(tmp_path):
    sources = ip_sources(load_config("small")) | read_sources(
        [Path(__file__).with_name("crossing_harness.sv")]
    )
    run_cocotb(__name__, "crossing_harness", sources, tmp_path)


def packed(values):
    return sum((int(value) & 0x1FF) << 9 * index for index, value in enumerate(values.ravel()))


async def fast_cycle(dut, slow):
    dut.clk.value, dut.fast_clk.value = slow, 1
    await Timer(1, "ns")
    dut.fast_clk.value = 0
    await Timer(1, "ns")


@cocotb.test
@cocotb.parametrize(stray_edges=[0, 1, 2, 3], is_signed=[False, True])
async def sums_come_back_in_order(dut, stray_edges, is_signed):
    """While an MMCM locks, one of its outputs may run without the other."""
    dut.is_signed.value, dut.load.value, dut.swap.value = is_signed, 0, 0
    for slow in [0] * stray_edges + [1, 0] * 4:
        await fast_cycle(dut, slow)

    low, high = (-128, 127) if is_signed else (0, 255)
    values = np.array([low, low, high, high, *rng.integers(low, high, 4)])
    weights, pixels = rng.choice(values, (TILES + 1, 2, 4)), rng.choice(values, (TILES, TILE_CYCLES, 2, 4))
    seen = []
    for tile in range(TILES):  # each tile's weights load while the tile before it is in use
        for cycle in range(TILE_CYCLES):
            await fast_cycle(dut, 1)
            dut.pixels.value, dut.swap.value, dut.load.value = (
                packed(pixels[tile, cycle]),
                cycle == 0,
                cycle == 5,
            )
            dut.low_weights.value, dut.high_weights.value = map(packed, weights[tile + 1])
            await fast_cycle(dut, 0)
            seen.append([int(dut.sums.value) >> 20 * lane & 0xFFFFF for lane in range(4)])

    expected = 4 * (np.einsum("tcpk,tnk->tcpn", pixels, weights[:-1]).reshape(-1, 4) + (is_signed << 17))
    assert np.array_equal(seen[TILE_CYCLES + LATENCY :], expected[TILE_CYCLES:-LATENCY])
