"""The real driver on the sequencer and the IP, as Vivado gets them, with cocotbext-axi for the memory.

That memory checks AXI's rules, and stalls every channel at random.
"""

import logging
import re

import cocotb
import numpy as np
import pytest
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from pynq_mmul import MMulOverlay
from pynq_mmul.flow.wrappers import wrapper, wrapper_name
from pynq_mmul.hardware import design
from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.sources import RTL_TOP, SEQUENCER_TOP, ip_sources, sequencer_sources
from pynq_mmul.sim.board import SimulatedKria
from tests.hdl import run_cocotb
from tests.ip.bench import pauses
from tests.reference import exact_matmul, random_matrix

CONFIG = load_config("small")
POLL_CYCLES = 30


def system(wrappers):
    """Joins the pins that have one name in both wrappers. All others become ports."""
    pins = {
        top: re.findall(r"(input|output) wire (\[\d+:0\] )?(\w+)", text) for top, text in wrappers.items()
    }
    declarations, instances = {}, []
    for top, own in pins.items():
        nets = {name: f"{top}_{name}" if re.match("s_axi|ap_rst", name) else name for _, _, name in own}
        nets |= {"ap_clk_2x": "ap_clk"} if "ap_clk_2x" in nets else {}
        for direction, bits, name in own:
            if direction == "output" or nets[name] not in declarations:
                declarations[nets[name]] = f"{direction} wire {bits}{nets[name]}"
        instances.append(
            f"{wrapper_name(top)} {top}_cell ({', '.join(f'.{p}({n})' for p, n in nets.items())});"
        )
    # cocotbext-axi needs IDs, which a master with a single ID leaves out.
    for port in range(CONFIG.engines.memory_ports):
        declarations |= {(port, name): f"input wire m_axi{port}_{name}ID" for name in ("AW", "B", "AR", "R")}
    return "\n".join([f"module system ({', '.join(declarations.values())});", *instances, "endmodule", ""])


@pytest.mark.slow
def test_system(tmp_path):
    sources = sequencer_sources(CONFIG) | ip_sources(CONFIG)
    wrappers = {top: wrapper(top, sources, CONFIG.clock_mhz) for top in (SEQUENCER_TOP, RTL_TOP)}
    sources |= {f"{wrapper_name(top)}.v": text for top, text in wrappers.items()}
    sources["system.v"] = system(wrappers)
    run_cocotb(__name__, "system", sources, tmp_path, build_args=["-Wno-fatal", "-Wno-lint"])


class BenchFabric:
    """Takes the place of the native board. It has no DMA, whose registers read zero."""

    def __init__(self, dut):
        self.dut, self.buffers = dut, {}
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        dut.mmul_sequencer_ap_rst_n.value = dut.mmul_top_ap_rst_n.value = dut.halt.value = 0
        Clock(dut.ap_clk, 4, unit="ns", impl="gpi").start()
        clocking = dut.ap_clk, dut.mmul_sequencer_ap_rst_n
        self.masters = {
            cell.address: AxiLiteMaster(AxiLiteBus.from_prefix(dut, f"{top}_s_axi_control"), *clocking, False)
            for cell, top in ((design.IP, RTL_TOP), (design.SEQUENCER, SEQUENCER_TOP))
        }
        for port in range(CONFIG.engines.memory_ports):
            slave = AxiSlave(AxiBus.from_prefix(dut, f"m_axi{port}"), *clocking, Memory(self.buffers), False)
            reads, writes = slave.read_if, slave.write_if
            for channel in (
                reads.ar_channel,
                reads.r_channel,
                writes.aw_channel,
                writes.w_channel,
                writes.b_channel,
            ):
                channel.set_pause_generator(pauses(0.2 + 0.3 * port))

    def map(self, address, memory):
        self.buffers[address] = memory

    def unmap(self, address):
        del self.buffers[address]

    @resume
    async def program(self):
        await ClockCycles(self.dut.ap_clk, 16)
        self.dut.mmul_sequencer_ap_rst_n.value = self.dut.mmul_top_ap_rst_n.value = 1

    @resume
    async def read(self, address):
        master = self.masters.get(address - address % design.ADDRESS_RANGE)
        await ClockCycles(self.dut.ap_clk, POLL_CYCLES if address == design.SEQUENCER.address else 1)
        return await master.read_dword(address % design.ADDRESS_RANGE) if master else 0

    @resume
    async def write(self, address, value):
        if address == design.RESET.address:
            self.dut.halt.value, self.dut.mmul_top_ap_rst_n.value = value, not value
            await ClockCycles(self.dut.ap_clk, 16)
        elif master := self.masters.get(address - address % design.ADDRESS_RANGE):
            await master.write_dword(address % design.ADDRESS_RANGE, value)


class Memory:
    def __init__(self, buffers):
        self.buffers = buffers

    def bytes_at(self, address, length):
        base = max(start for start in self.buffers if start <= address)
        return self.buffers[base][address - base :][:length]

    async def read(self, address, length):
        return self.bytes_at(address, length).tobytes()

    async def write(self, address, data):
        self.bytes_at(address, len(data))[:] = np.frombuffer(data, np.uint8)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def the_real_driver_runs_on_the_bench(dut):
    rng = np.random.default_rng(2027)
    board = SimulatedKria("rtl", CONFIG, BenchFabric(dut))
    a, b = random_matrix(rng, (11, 300), np.int8), random_matrix(rng, (300, 73))

    def use_the_driver():
        with MMulOverlay(device=board) as overlay:
            weights = overlay.weights(b[:40])
            return overlay.matmul(a, b), overlay.matmul(a[:, :40], weights, dtype=np.int8)

    tiled, resident = await bridge(use_the_driver)()
    assert np.array_equal(tiled, exact_matmul(a, b))
    assert np.array_equal(resident, exact_matmul(a[:, :40], b[:40], dtype=np.int8))
