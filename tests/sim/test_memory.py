"""The simulated memory shows a driver's mistakes, and keeps to its stated limits."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.hardware.jobs.matmul import MATMUL
from pynq_mmul.sim.memory import LINE_BYTES, WriteBackCache


def test_a_dirty_line_is_written_over_the_fabrics_result():
    cached = np.zeros(2 * LINE_BYTES + 16, np.uint8)
    cache = WriteBackCache(cached)
    cache.flush()
    cached[LINE_BYTES + 3] = 5
    assert not cache.ddr.any()
    cache.ddr[:] = 9
    cache.invalidate()
    assert cached.tolist() == [9] * LINE_BYTES + [0, 0, 0, 5] + [0] * (LINE_BYTES - 4) + [9] * 16


def test_a_new_buffer_is_dirty_until_it_is_flushed():
    cached = np.zeros(100, np.uint8)
    cache = WriteBackCache(cached)
    cache.ddr[:] = 9
    cache.invalidate()
    assert not cached.any()


@pytest.fixture
def rtl():
    with pm.open("rtl", "small") as dev:
        yield dev


def cycles_to_load(dev, b):
    """B is 16 columns wide, and its rows may lie apart."""
    with dev.operation():
        dev.backend.runner.run_in_place(Program().add(MATMUL.job(k=len(b), n=16, load_b=1), source=b))
    return dev.last_run.cycles


def test_a_port_has_at_most_eight_bursts_under_way(rtl):
    rows = 512
    bursts_under_way = 8 * rtl.backend.engines.memory_ports
    assert cycles_to_load(rtl, rtl.allocate((rows, 64))[:, :16]) >= 50 * rows / bursts_under_way


def test_the_memorys_rate_can_be_set(rtl):
    b = rtl.allocate((512, 16))
    assert cycles_to_load(rtl, b) < b.nbytes / 4
    rtl.device.ddr_bytes_per_cycle = 2
    assert cycles_to_load(rtl, b) == pytest.approx(b.nbytes / 2, rel=0.2)
    with pytest.raises(ValueError, match="1 to 128 whole bytes"):
        rtl.device.ddr_bytes_per_cycle = 0
