"""cocotb tests of two network blocks joined through their real MACs, with streams that stall at random."""

import itertools
import logging
import random

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource

from pynq_mmul.devices.network.packets import packets_of
from pynq_mmul.hardware import registers
from pynq_mmul.hardware.jobs.network import NET_COLLECTIVE, NET_HALO, NET_JOIN, Collective, NetStatus


def stalls():
    while True:
        yield from [random.random() < 0.5] * random.choice([1, 1, 2, 40])


class Board:
    def __init__(self, dut, rank):
        self.rank, self.fabric = rank, dut.second if rank else dut.first
        self.clock = dut.second_clk if rank else dut.first_clk
        Clock(self.clock, 4000 + 2 * rank, "ps", impl="gpi").start()
        logging.getLogger(f"cocotb.{self.fabric._name}").setLevel(logging.WARNING)
        self.control = AxiLiteMaster(AxiLiteBus.from_prefix(self.fabric, "s_axi_control"), self.clock)
        self.from_dma, self.from_ip = (
            self._stream(AxiStreamSource, name) for name in ("from_dma", "from_ip")
        )
        self.to_dma, self.to_ip = (self._stream(AxiStreamSink, name) for name in ("to_dma", "to_ip"))

    def _stream(self, kind, name):
        stream = kind(AxiStreamBus.from_prefix(self.fabric, name), self.clock)
        stream.set_pause_generator(stalls())
        return stream

    async def start(self, job, **fields):
        for offset, word in zip(
            (registers.OPCODE, *registers.ARGS), (job.opcode, *job.pack(**fields)), strict=False
        ):
            await self.control.write_dword(offset, word)
        await self.control.write_dword(registers.CONTROL, 1)
        await ClockCycles(self.clock, 4)  # it begins just after the write; data from memory comes far later

    async def finish(self):
        while not await self.control.read_dword(registers.CONTROL) & registers.Control.IDLE:
            await ClockCycles(self.clock, 50)
        assert await self.control.read_dword(registers.ERROR) == 0


async def two_joined_boards(dut):
    dut.noise.value = 0
    boards = [Board(dut, rank) for rank in (0, 1)]
    for level in (0, 1):
        for board in boards:
            board.fabric.ap_rst_n.value = level
        await Timer(1, "us")
    for board in boards:
        await board.start(NET_JOIN, session=5, rank=board.rank, last_rank=1, silence_log2=20)
        await board.finish()
    return boards


@cocotb.test(timeout_time=200, timeout_unit="us")
async def a_sum_survives_a_damaged_frame(dut):
    boards = await two_joined_boards(dut)
    data = np.random.default_rng(1).integers(-(2**30), 2**30, (2, 801), np.int32)
    length = data[0].nbytes
    for board in boards:
        given, got = packets_of(Collective.ALLREDUCE, length, 0, 0, board.rank, 2)
        packet = np.zeros(16 * given.beats, np.uint8)
        given.pack(data[board.rank].view(np.uint8)[None], packet)
        sizes = {"block_words": given.block_words, "chunk_words": given.chunk_words}
        beats = {"in_beats": given.beats, "out_beats": got.beats}
        await board.start(NET_COLLECTIVE, length=length, kind=Collective.ALLREDUCE, **sizes, **beats)
        board.from_dma.send_nowait(packet.tobytes())
    for level, microseconds in ((1, 5), (0, 0.1)):
        await Timer(microseconds, "us")
        dut.noise.value = level

    for board in boards:
        result = np.empty((1, length), np.uint8)
        packet = np.frombuffer((await board.to_dma.recv()).tdata, np.uint8)
        packets_of(Collective.ALLREDUCE, length, 0, 0, board.rank, 2)[1].unpack(packet, result)
        assert np.array_equal(result.view(np.int32)[0], data.sum(0))
        await board.finish()
        assert board.to_ip.empty()
    assert await boards[0].control.read_dword(NetStatus.COUNTS1) == 1  # a resend
    assert await boards[1].control.read_dword(NetStatus.COUNTS0) == 1 << 16  # a bad frame


@cocotb.test(timeout_time=200, timeout_unit="us")
async def edge_rows_arrive_turned_round_in_the_next_pass(dut):
    boards = await two_joined_boards(dut)
    rng = np.random.default_rng(2)
    own, halo, columns = 5, 2, 8
    outputs = rng.random((3, 2, own, columns, 2), np.float32)  # by pass and rank
    for turn in range(3):
        inputs = rng.random((2, own + halo, columns, 2), np.float32)
        for board in boards:
            for stream in (board.from_ip, board.to_dma):  # at first unstalled, while the pipes still open
                stream.set_pause_generator(stalls() if turn else itertools.repeat(False))
            beats = {"halo_beats": halo * 4, "in_beats": (own + halo) * 4, "out_beats": own * 4}
            place = {"neighbours": 2 >> board.rank, "turned": board.rank}
            await board.start(NET_HALO, session=6, opens=not turn, splices=turn > 0, **beats, **place)
            board.from_dma.send_nowait(inputs[board.rank].tobytes())
            board.from_ip.send_nowait(outputs[turn, board.rank].tobytes())
        if turn:
            inputs[:, own:, :, 0] = outputs[turn - 1, ::-1, : -halo - 1 : -1, ::-1, 0]
        for board in boards:
            assert (await board.to_ip.recv()).tdata == inputs[board.rank].tobytes()
            assert (await board.to_dma.recv()).tdata == outputs[turn, board.rank].tobytes()
            await board.finish()

    packet = random.randbytes(203)  # with no job, both streams pass as they are
    for source, sink in ((boards[0].from_dma, boards[0].to_ip), (boards[0].from_ip, boards[0].to_dma)):
        await source.send(packet)
        assert (await sink.recv()).tdata == packet
