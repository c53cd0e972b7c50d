"""Estimates the HLS form's area and cycles, from a written count of the operators and loops in its source.

docs/build-internals.md says where the costs come from. A build's own reports replace all of this.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from pynq_mmul.hardware.clocks import has_mmcm
from pynq_mmul.hardware.config import Engines, config_names, load_config
from pynq_mmul.support.table import Table

Cost = NDArray[np.float64]
LUT, FLIP_FLOP, DSP, BRAM = np.eye(4)

BARE_ADD = 226 * LUT + 320 * FLIP_FLOP + 2 * DSP
FLOAT_ADD = BARE_ADD + 40 * LUT  # with the flush of subnormals
BARE_MULTIPLY = 83 * LUT + 150 * FLIP_FLOP + 3 * DSP  # a reported loop of sixteen takes 1,324 LUTs
FLOAT_MULTIPLY = BARE_MULTIPLY + 80 * LUT
CONTROL_PORT = 680 * LUT + 450 * FLIP_FLOP
ARGUMENT_FIFO = 30 * LUT + 40 * FLIP_FLOP  # the tool makes one for each field of a plan that a process uses
WIDE_LANES = 4  # of the matmul engine's output, which can give int32

# The depths of pipelines, in cycles, at 250 MHz.
FLOAT_ADD_CYCLES = 7
JOB_CYCLES = 60  # to read and plan a job, start its processes, and report
MATMUL_CYCLES = 90  # through its nine processes
STAGE_CYCLES = 3 * FLOAT_ADD_CYCLES + 12


def register(bits: int) -> Cost:
    return bits * FLIP_FLOP


def add(bits: int) -> Cost:
    """At 250 MHz, every sum and every shift is taken to end in a register."""
    return (bits + 7) * LUT + register(bits)


def select(bits: int) -> Cost:
    return bits * LUT


def compare(bits: int) -> Cost:
    return (bits // 2 + 4) * LUT


def shift(bits: int) -> Cost:
    return 3.7 * bits * LUT + register(bits)


def fifo(bits: int) -> Cost:
    return (bits + 30) * LUT + register(bits)


def counters(count: int, bits: int) -> Cost:
    return (add(bits) + select(bits) + compare(bits)) * float(count)


def matmul_area(engines: Engines) -> Cost:
    depth, columns = engines.matmul_depth, engines.matmul_columns
    array = depth * columns / 2 * DSP + columns * (depth / 4 * add(22) + add(32) + 3 * select(32))
    # The present and the waiting weights are read before they are written, so a swap needs no multiplexer.
    weights = 2 * register(27 * depth * columns // 2)
    operands = 4 * register(9 * depth) + register(36 * depth * columns // 8)
    store = 128 * (2 * select(16) + add(10)) + 5 * select(128) + 2 * register(2048)
    side_product = DSP + add(10) + select(32)
    scale = 4 * DSP + 2 * add(33) + select(64 + 32)
    residual_and_table = 2 * DSP + add(37) + 4 * add(19) + 3 * select(40)
    rows = 9 * shift(128) + 7 * select(128)
    gather = depth // 16 * (2 * add(18) + 2 * compare(18) + 4 * select(16))
    windows = gather + 2 * select(8 * depth) + 3 * register(8 * depth) + counters(60, 20) + 3 * DSP
    fifos = 3 * fifo(8 * depth) + 3 * fifo(32 * columns) + 10 * fifo(128) + 100 * ARGUMENT_FIFO
    rings = (engines.matmul_image_bytes / 4096 + columns * ceil(engines.matmul_sum_words / 512) / 2) * BRAM
    lanes = columns * (side_product + scale + residual_and_table)
    dividers = (columns - WIDE_LANES) * divider_area(10) + WIDE_LANES * (divider_area(32) + 2 * add(32))
    return array + weights + operands + store + lanes + dividers + rows + windows + fifos + rings


def divider_area(bits: int) -> Cost:
    """Six steps of a shift that keep `bits` of the result, and then the rounding and saturation of a byte."""
    area = 2 * add(12) + 2 * compare(12) + 3 * select(12)
    for step in (32, 16, 8, 4, 2, 1):
        kept = min(59, max(bits + step, 10 + 2 * step))
        area += select(kept) + register(kept) + 2 * compare(step) + select(4)
    return area


def jacobi_area(engines: Engines) -> Cost:
    stages, weighted = engines.jacobi_stages, min(engines.jacobi_stages, 8)
    line = ceil(engines.jacobi_width / 1024) / 2 * BRAM
    stage = 6 * FLOAT_ADD + 6 * line + 14 * select(32) + counters(3, 32) + select(160) + fifo(160)
    ends = 20 * FLOAT_ADD + 9 * line + 60 * select(32) + counters(12, 32) + 2 * fifo(192)
    waiting = 2 * ceil((weighted * (engines.jacobi_width / 2 + 64) + 8 * stages + 64) / 1024) * BRAM
    arguments = (7 * stages + 40) * ARGUMENT_FIFO
    sweeps = stages * stage + weighted * (2 * FLOAT_MULTIPLY + line) + ends + waiting + arguments
    return sweeps + conduction_area(engines.jacobi_conduction_width)


def conduction_area(width: int) -> Cost:
    """The V-cycle's loop takes two cycles a trip, so its operators each serve twice, behind multiplexers."""
    flush = compare(8) + select(32)
    count = shift(64) + 2 * add(64) + select(64) + 2 * compare(31)
    line = ceil(width / 1024) * BRAM
    inflow = 9 * BARE_ADD + 6 * BARE_MULTIPLY + 3 * flush + 18 * select(32) + count + 4 * line
    shared = 10 * BARE_ADD + 13 * BARE_MULTIPLY + 23 * select(64)
    smoothing = shared + 7 * flush + 30 * select(32) + 2 * count + 22 * line
    delays = 30 * (32 * LUT + register(32))
    return (inflow + smoothing + delays + counters(4, 32) + register(224)) * float(width > 0)


def top_area() -> Cost:
    plans = 12 * DSP + counters(20, 32) + 2 * select(736)
    return CONTROL_PORT + plans + 4 * (counters(2, 32) + 2 * select(128)) + 8 * fifo(128)


def ip_area(engines: Engines) -> Cost:
    return top_area() + matmul_area(engines) + jacobi_area(engines)


def product_cycles(engines: Engines, side: int) -> tuple[int, int]:
    """The trips of the array's loop, with resident weights, and the cycles that fill and empty the engine."""
    block_words = 32 * side // 16  # a block's rows arrive before it begins, and its sums leave after it ends
    return side**3 // engines.macs_per_cycle, JOB_CYCLES + MATMUL_CYCLES + 2 * block_words


def pass_cycles(engines: Engines, side: int) -> tuple[int, int]:
    stages = engines.jacobi_stages
    return (side + stages + 1) * (side // 2), JOB_CYCLES + (stages + 1) * STAGE_CYCLES


def main() -> None:
    area = Table(
        "The HLS form of the IP alone, estimated from its operators",
        ["Configuration", "Matmul LUTs", "Jacobi LUTs", "All LUTs", "Flip-flops", "DSPs", "BRAMs"],
    )
    cycles = Table(
        "Its cycles, estimated as loop trips + filling and emptying, if memory keeps up",
        ["Configuration", "256³ product, with bytes out", "Pass over a 1,024² grid"],
    )
    for config in map(load_config, config_names()):
        if has_mmcm(config) or config.name == "small":
            continue
        parts = matmul_area(config.engines), jacobi_area(config.engines)
        luts, flip_flops, dsps, brams = ip_area(config.engines)
        rounded = (
            f"{round(count, -3):,.0f}" for count in (*(part @ LUT for part in parts), luts, flip_flops)
        )
        area.add(config.name, *rounded, f"{dsps:.0f}", f"{brams:.0f}")
        jobs = product_cycles(config.engines, 256), pass_cycles(config.engines, 1024)
        cycles.add(config.name, *(f"{trips:,} + {rest:,}" for trips, rest in jobs))
    print(area, cycles, sep="\n\n")


if __name__ == "__main__":
    main()
