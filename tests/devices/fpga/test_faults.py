"""Each fault gives a named error, and then a right result once its cause is gone."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.matmul import executable
from pynq_mmul.devices.fpga.pynq_api import pynq
from pynq_mmul.sim.faults import Fault
from tests.reference import exact_matmul, random_matrix

MESSAGES = {
    Fault.SEND_SLAVE_ERROR: "a read ended with a slave error",
    Fault.SEND_DECODE_ERROR: "a read ended with a decode error",
    Fault.RECEIVE_SLAVE_ERROR: "a write ended with a slave error",
    Fault.RECEIVE_DECODE_ERROR: "a write ended with a decode error",
    Fault.FETCH_ERROR: "memory refused to give the program",
    Fault.EARLY_TLAST_IN: "the IP reports error 3: the input packet ended early",
    Fault.LATE_TLAST_IN: "input packet ran past its length",
    Fault.MISSING_TLAST_IN: "timed out after 0.05 s in step 1 .* waiting for the IP",
    Fault.EARLY_TLAST_OUT: "output packet ended early",
    Fault.LATE_TLAST_OUT: "output packet ran past its length",
    Fault.MISSING_TLAST_OUT: "timed out .* waiting for the output",
    Fault.STALLED_IP: "timed out .* the IP and the",
}


@pytest.fixture
def a(rng):
    return random_matrix(rng, (40, 30))


@pytest.fixture
def b(rng):
    return random_matrix(rng, (30, 20), np.int8)


@pytest.mark.parametrize("fault", MESSAGES, ids=lambda fault: fault.name)
def test_stream_and_bus_faults(dev, a, b, fault):
    weights = dev.weights(b)
    dev.device.faults = fault
    with pytest.raises(pm.DeviceError, match=MESSAGES[fault]):
        dev.matmul(a, b)
    dev.device.faults = Fault.NONE
    assert dev.mmul.read(0) & 4, "the IP was left busy"
    assert np.array_equal(dev.matmul(a, weights), exact_matmul(a, b))


def test_weights_whose_load_failed_are_loaded_again(dev, a, b, rng):
    weights = dev.weights(b)
    dev.weights(random_matrix(rng, (128, 128)))  # takes the whole memory
    dev.device.faults = Fault.EARLY_TLAST_IN
    with pytest.raises(pm.DeviceError):
        dev.matmul(a[:1], weights)
    dev.device.faults = Fault.NONE
    assert np.array_equal(dev.matmul(a, weights), exact_matmul(a, b))


def test_a_dma_that_will_not_reset(hls, a, b):
    hls.timeout = 0.05
    hls.device.faults = Fault.STUCK_DMA_RESET | Fault.SEND_SLAVE_ERROR
    for message in ("slave error", "waiting for the DMA's reset"):
        with pytest.raises(pm.DeviceError, match=message):
            hls.matmul(a, b)
    hls.device.faults = Fault.NONE
    assert np.array_equal(hls.matmul(a, b), exact_matmul(a, b))


def test_memory_that_stops_answering(dev, a, b):
    dev.device.faults = Fault.STALLED_MEMORY
    for message in ("waiting for the program itself", "waiting for memory to finish its bursts"):
        with pytest.raises(pm.DeviceError, match=message):
            dev.matmul(a, b)
    dev.device.faults = Fault.NONE
    assert np.array_equal(dev.matmul(a, b), exact_matmul(a, b))


def test_the_driver_does_not_need_the_dma(hls, a, b):
    hls.dma.sendchannel.stop()
    assert np.array_equal(hls.matmul(a, b), exact_matmul(a, b))


def test_exhausted_contiguous_memory(hls, a, b):
    hls.device.memory.capacity = 1 << 20
    hls.matmul(a, b)
    hog = hls.allocate((1 << 20) - 4096)  # the pool gives way
    for call in (lambda: hls.matmul(a, b), lambda: hls.allocate(1)):
        with pytest.raises(pm.DeviceError, match="out of contiguous memory"):
            call()
    weights = hls.weights(b)  # they wait in ordinary memory
    del hog
    assert np.array_equal(hls.matmul(a, weights), exact_matmul(a, b))


def test_another_overlay_loaded_underneath(dev, a, b, tmp_path):
    weights = dev.weights(b)
    other = tmp_path / "other.bit"
    other.touch()
    other.with_suffix(".hwh").write_bytes(Path(dev.bitfile_name).with_suffix(".hwh").read_bytes())
    pynq.Overlay(str(other), device=dev.device)
    cycles = dev.device.fabric.cycles
    with pytest.raises(pm.DeviceError, match=r"holds .*other.bit.*call download\(\)"):
        dev.matmul(a, weights)
    assert dev.device.fabric.cycles == cycles, "a register was touched"
    assert not hasattr(dev, "misspelt")
    dev.download()
    assert np.array_equal(dev.matmul(a, weights), exact_matmul(a, b))


@pytest.mark.parametrize("download", [True, False])
def test_two_overlays_share_a_board(dev, a, b, download):
    weights = dev.weights(b)
    second = pm.MMulOverlay(device=dev.device, download=download)
    for _ in range(2):
        assert np.array_equal(second.matmul(a, ~b), exact_matmul(a, ~b))
        assert np.array_equal(dev.matmul(a, weights), exact_matmul(a, b))


def test_ctrl_c_at_any_line(hls, rng, monkeypatch):
    monkeypatch.setattr(executable, "STAGED_BYTES", 1024)
    a, b, other = (random_matrix(rng, shape) for shape in [(20, 40), (40, 12), (256, 64)])
    weights = hls.weights(b)

    def interrupter(after):
        lines = itertools.count()

        def trace(frame, event, _):
            if "devices/fpga" not in frame.f_code.co_filename:
                return None
            if event == "line" and next(lines) == after:
                raise KeyboardInterrupt
            return trace

        return trace

    for line in itertools.count():
        hls.weights(other)  # evicts the weights, so that the interrupted call is loading them
        sys.settrace(interrupter(line))
        try:
            hls.matmul(a, weights)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert np.array_equal(hls.matmul(a, weights), exact_matmul(a, b)), line
    assert line > 200
