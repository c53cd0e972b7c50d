"""Runs that go on while the host does other things."""

import subprocess
import sys

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.sim.faults import Fault
from tests.hdl import ROOT
from tests.layers import chained, exact_graph, inputs_of, random_network
from tests.reference import exact_matmul, random_matrix


class Stream:
    """Two slots of a small network, which check their own results."""

    def __init__(self, dev, rng, widths=(16, 16)):
        self.dev, self.rng, self.expected = dev, rng, {}
        with dev.operation():
            self.executable = dev.backend.compile(chained(random_network(rng, widths, [3]), (1, 8, 6, 3)))
            self.slots = [self.executable.new_slot() for _ in range(2)]

    def start(self, turn):
        slot, (x,) = self.slots[turn % 2], inputs_of(self.rng, self.executable.graph)
        self.expected[turn] = exact_graph(self.executable.graph, x)[0]
        slot.stage([x])
        x[...] = 0
        with self.dev.operation():
            slot.start()

    def check(self, turn):
        with self.dev.operation():
            self.slots[turn % 2].wait()
        np.testing.assert_array_equal(self.slots[turn % 2].collect()[0], self.expected[turn])


@pytest.mark.parametrize("widths", [(16, 16), (40, 40, 40)], ids=["fits the chip", "does not fit"])
def test_slots_take_turns_among_other_calls(any_dev, rng, widths):
    stream, a, b = Stream(any_dev, rng, widths), random_matrix(rng, (5, 64)), random_matrix(rng, (64, 200))
    stream.start(0)
    for turn in range(1, 5):
        stream.start(turn)
        if turn > 2:
            assert np.array_equal(any_dev.matmul(a, b), exact_matmul(a, b))
        stream.check(turn - 1)
    stream.check(4)


def test_a_run_counts_toward_the_operation_that_waits_for_it(rng):
    a = random_matrix(rng, (16, 16))
    with pm.open("rtl", "small") as dev:
        dev.matmul(a, a)
        alone = dev.last_run.cycles
        stream = Stream(dev, rng)
        stream.start(0)
        assert dev.backend.runner.is_busy() and dev.last_run.cycles is None
        dev.matmul(a, a)
        assert dev.last_run.cycles == pytest.approx(alone, 0.1)
        stream.check(0)
        assert dev.last_run.cycles == sum(stream.executable.cycles) > alone


@pytest.mark.parametrize("form", ["hls", "rtl"])
def test_a_run_that_a_reset_cut_short_is_run_again(rng, form):
    a = random_matrix(rng, (16, 16))
    with pm.open(form, "small") as dev:
        stream, other = Stream(dev, rng), pm.MMulOverlay(device=dev.device, download=False)
        for turn, disturb in enumerate([dev.download, lambda: other.matmul(a, a)]):
            stream.start(turn)
            disturb()
            stream.check(turn)


def test_a_fault_reaches_the_call_that_waits_and_loses_no_run(rng):
    with pm.open("rtl", "small") as dev:
        stream = Stream(dev, rng)
        dev.device.faults = Fault.SEND_SLAVE_ERROR
        stream.start(0)
        with pytest.raises(pm.DeviceError, match="slave error"):
            stream.check(0)
        dev.device.faults = Fault.NONE
        stream.check(0)


def test_closing_stops_a_run(rng):
    with pm.open("rtl", "small") as dev:
        Stream(dev, rng).start(0)
        runner = dev.backend.runner
        assert runner.is_busy()
    assert not runner.is_busy()


def test_exiting_stops_a_run_before_its_buffers_are_freed():
    program = """
import atexit
atexit.register(lambda: print(runner.is_busy()))  # the first to be registered is the last to run
import numpy as np
import pynq_mmul as pm
from tests.graph.test_slots import Stream
dev = pm.open("rtl", "small")
runner = dev.backend.runner
Stream(dev, np.random.default_rng(0)).start(0)
print(runner.is_busy())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr
