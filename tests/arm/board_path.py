"""Counts a repeated product on a real board's code path: its file lock, clock check and look at the FPGA.

test_board_path.py runs this under the emulator. The fabric is plain memory that says it has finished,
and XRT's sync is an empty C function, so nothing needs to be left out of the count.
"""

import ctypes
import math

import numpy as np
import pytest
from pynq.pl_server import xrt_device

import pynq_mmul as pm
from pynq_mmul.devices.fpga import kria
from pynq_mmul.devices.fpga.pynq_api import cache_syncs
from pynq_mmul.hardware import registers
from pynq_mmul.hardware.jobs.program import SequencerRegister
from pynq_mmul.measure.instructions import InstructionCounter
from pynq_mmul.sim.board import SimulatedKria
from tests.devices.kria import machine
from tests.devices.kria.conftest import bitfile, board  # noqa: F401

BOUNDS = {"soon after another call": 212_000, "after a pause": 248_000}


@pytest.fixture(autouse=True)
def without_the_network_block(monkeypatch):
    monkeypatch.setattr(machine, "LinkedKria", SimulatedKria)


def replace_fabric_with_memory(runner):
    cells = runner._cells
    cells.ip._words, cells.sequencer._words = np.zeros((2, 64), np.uint32)
    cells.ip.write(registers.OPCODE, cells.mark)
    cells.sequencer.write(SequencerRegister.STATE, registers.Control.IDLE)
    cells.sequencer.write(SequencerRegister.CYCLES, 400)
    xrt_device.xrt.libc.__getitem__.side_effect = lambda _: ctypes.CDLL(None).sched_yield
    for buffer in runner._program.buffers():
        buffer.flush, buffer.invalidate = cache_syncs(buffer.buffer)


def test_a_repeated_product(bitfile, monkeypatch):  # noqa: F811
    counter, dev = InstructionCounter(), pm.MMulOverlay()
    a, b, out = dev.allocate((64, 8)), dev.allocate((8, 1)), dev.allocate((64, 1), np.int32)
    dev.matmul(a, b, out=out)
    replace_fabric_with_memory(dev.backend.runner)
    for when, trust_seconds in (("after a pause", 0), ("soon after another call", math.inf)):
        monkeypatch.setattr(kria, "TRUST_SECONDS", trust_seconds)
        count = counter.count(dev, lambda: dev.matmul(a, b, out=out))
        print(f"{when}: {count:,} instructions")
        assert count <= BOUNDS[when] and dev.last_run.cycles == 400
