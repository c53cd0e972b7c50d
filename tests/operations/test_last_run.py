"""`host_seconds` holds the host's work, and leaves out waiting and simulating."""

import re
import time

import numpy as np

import pynq_mmul as pm
from pynq_mmul.operations.run import Run

NAP = 0.05


def test_the_hosts_work_counts_on_every_device(any_dev):
    class SlowToConvert:
        def __array__(self, *_, **__):
            time.sleep(NAP)
            return np.ones((40, 40), np.uint8)

    any_dev.matmul(SlowToConvert(), np.ones((40, 40), np.uint8))
    run = any_dev.last_run
    assert NAP <= run.host_seconds <= run.seconds
    assert (run.host_seconds == run.seconds) == (any_dev.name in ("numpy", "c"))


def test_simulating_does_not_count(monkeypatch):
    with pm.open("hls", "small") as dev:
        write, writes = dev.device.fabric.write, []
        monkeypatch.setattr(
            dev.device.fabric, "write", lambda *access: writes.append((time.sleep(NAP), write(*access)))
        )
        dev.matmul([[1]], [[1]])
    assert dev.last_run.seconds - dev.last_run.host_seconds >= NAP * len(writes) > 0


def test_a_record_does_not_change_afterwards():
    with pm.open("hls", "small") as dev:
        dev.matmul([[1]], [[1]])
        dev.download()
        assert dev.last_run.starts == 1


def test_it_is_shown():
    run = Run("a device", True, 0.25, host_seconds=0.002, cycles=5000, clock_mhz=250)
    assert str(run) == (
        "a device: 250 ms, with 2 ms of host time, 5,000 simulated cycles "
        "(fabric alone, projected: 20 us at 250 MHz)"
    )
    assert re.search(r"Host time +\| 2 ms", run._repr_markdown_())
