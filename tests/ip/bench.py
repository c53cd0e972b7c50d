"""A cocotb bench for the IP's top, in either form, and the way to run tests on it."""

import logging
import os
import random
import struct
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

from pynq_mmul.hardware import registers
from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.jobs.program import FOLLOW, JobFlag
from pynq_mmul.hardware.registers import Control
from pynq_mmul.hardware.sources import RTL_TOP, ip_sources, read_sources
from tests.hdl import run_cocotb

# PYNQ_MMUL_HLS_VERILOG names a folder of Verilog from Vitis HLS, to test in place of rtl/.
GENERATED_VERILOG = os.environ.get("PYNQ_MMUL_HLS_VERILOG")
CONFIG = load_config(os.environ.get("PYNQ_MMUL_TEST_CONFIG", "small"))
FULL_KEEP = (1 << CONFIG.engines.stream_bytes) - 1
# Each is the share of cycles that the source idles, and that the sink pushes back.
PACES = [(0, 0), (0.5, 0), (0, 0.7), (0.3, 0.3)]
POLL_CYCLES = 20
MAX_SILENT_POLLS = 1500  # with no output. A hang then fails in seconds, and not at the test's timeout


def run_on_ip(module, folder, config=CONFIG.name, build_args=()):
    if not GENERATED_VERILOG:
        sources = ip_sources(load_config(config))
        env = {"PYNQ_MMUL_TEST_CONFIG": config}
        return run_cocotb(module, RTL_TOP, sources, folder, build_args=build_args, env=env)
    generated = Path(GENERATED_VERILOG)
    sources = read_sources(sorted([*generated.glob("*.v"), *generated.glob("*.vh")]))
    for contents in generated.glob("*.dat"):  # $readmemh looks where the simulation runs
        (folder / contents.name).write_bytes(contents.read_bytes())
    return run_cocotb(module, RTL_TOP, sources, folder, build_args=["-Wno-fatal", "--no-timing"])


def pauses(share):
    while True:
        yield random.random() < share


class Bench:
    @classmethod
    async def start(cls, dut, pace=(0, 0)):
        bench = cls(dut)
        bench.set_pace(pace)
        await bench.reset()
        cocotb.start_soon(bench._check_output_rules())
        return bench

    def __init__(self, dut):
        self.dut = dut
        self._silent_polls = 0
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        dut.ap_rst_n.value = 0
        for name in ("job", "side", "weight"):
            getattr(dut, f"{name}_stream_TVALID").value = 0
        Clock(dut.ap_clk, 4, unit="ns").start()
        if CONFIG.engines.matmul_pumps == 2:
            Clock(dut.ap_clk_2x, 2, unit="ns").start()
        clocking = (dut.ap_clk, dut.ap_rst_n, False)
        self.control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), *clocking)
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "in_stream"), *clocking)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "out_stream"), *clocking)

    def set_pace(self, pace):
        for stream, share in zip((self.source, self.sink), pace, strict=True):
            stream.set_pause_generator(pauses(share) if share else None)
            stream.pause = False

    async def reset(self):
        self.dut.ap_rst_n.value = 0
        await ClockCycles(self.dut.ap_clk, 16)
        self.source.clear()
        self.sink.clear()
        self.dut.ap_rst_n.value = 1
        await ClockCycles(self.dut.ap_clk, 4)

    async def start_job(self, opcode, words):
        for offset, value in ((registers.OPCODE, opcode), *zip(registers.ARGS, words, strict=False)):
            await self.control.write_dword(offset, value)
        await self.control.write_dword(registers.CONTROL, Control.START)

    async def finish_job(self):
        """The job's error code and its output packet, which must have left by the time that it is done."""
        self._silent_polls = 0
        while not await self.control.read_dword(registers.CONTROL) & Control.DONE:
            await ClockCycles(self.dut.ap_clk, POLL_CYCLES)
            self._silent_polls += 1
            assert self._silent_polls < MAX_SILENT_POLLS, "the job hangs"
        error = await self.control.read_dword(registers.ERROR)
        await ClockCycles(self.dut.ap_clk, 4)
        reply = b"" if self.sink.empty() else bytes(self.sink.recv_nowait().tdata)
        assert self.sink.empty(), "more than one packet came out"
        return error, reply

    async def run_job(self, opcode, words, packet=None):
        if packet is not None:
            await self.source.send(packet)
        await self.start_job(opcode, words)
        return await self.finish_job()

    async def _check_output_rules(self):
        """AXI-Stream's rules for a master, and the DMA's for TKEEP."""
        dut, waiting, was_in_reset = self.dut, None, False
        signals = (dut.out_stream_TDATA, dut.out_stream_TKEEP, dut.out_stream_TSTRB, dut.out_stream_TLAST)
        while True:
            await RisingEdge(dut.ap_clk)
            valid, in_reset = bool(dut.out_stream_TVALID.value), not dut.ap_rst_n.value
            if in_reset:
                assert not (valid and was_in_reset), "TVALID is high in reset"
                waiting = None
            elif valid:
                beat = _, keep, strobe, last = [int(signal.value) for signal in signals]
                assert waiting in (None, beat), "a beat changed before it was taken"
                assert strobe == keep
                assert keep == FULL_KEEP or (last and keep and keep & (keep + 1) == 0), f"TKEEP is {keep:#x}"
                waiting = None if dut.out_stream_TREADY.value else beat
                if waiting is None:
                    self._silent_polls = 0
            else:
                assert waiting is None, "TVALID fell before its beat was taken"
            was_in_reset = in_reset


class SequencedBench(Bench):
    """Also drives the streams that only the sequencer has. They idle as much as the input does."""

    def __init__(self, dut):
        super().__init__(dut)
        dut.status_stream_TREADY.value = 1
        self.side, self.weight, self._jobs = (
            AxiStreamSource(AxiStreamBus.from_prefix(dut, f"{name}_stream"), dut.ap_clk, dut.ap_rst_n, False)
            for name in ("side", "weight", "job")
        )

    def set_pace(self, pace):
        super().set_pace(pace)
        for source in self.side, self.weight:
            source.set_pause_generator(pauses(pace[0]) if pace[0] else None)

    async def follow(self, opcode, words, image=b"", side=b"", weight=b""):
        """Runs one job as the sequencer would. The job must take the whole of each packet."""
        packets = {self.source: image, self.side: side, self.weight: weight}
        for source, packet in packets.items():
            if packet:
                await source.send(packet)
        await self._jobs.send(struct.pack(f"<{1 + len(words)}I", opcode | JobFlag.LAST, *words))
        ending = await self.run_job(FOLLOW.opcode, [])
        assert all(source.idle() for source in packets)
        return ending
