"""A command that is stopped, or runs out of disk, says why and leaves users' files as they were."""

import contextvars
import gc
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pynq_mmul as pm
from tests.hdl import ROOT

MATMUL = [sys.executable, "-m", "pynq_mmul", "matmul", "A.npy", "B.npy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    np.save("A.npy", np.ones((4000, 2), np.uint8))
    np.save("B.npy", np.ones((2, 9), np.uint8))
    Path("old").write_text("old")
    yield
    assert sorted(path.name for path in tmp_path.iterdir()) == ["A.npy", "B.npy", "old"]
    assert Path("old").read_text() == "old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--device numpy", "standard output: No space left"),
        ("--device numpy -o /dev/full", "/dev/full: No space left"),
        ("--device numpy -o old", "old: File too large"),
        ("--device hls --config small --waveform old", "old: File too large"),
    ],
)
def test_a_full_disk_names_the_file(options, message):
    pm.open("hls", "small").close()  # fills the build cache while files may still be large
    limit = 2_000_000 if "waveform" in options else 1000  # the simulator's library is copied at its start
    np.save("A.npy", np.random.default_rng(0).integers(0, 256, (20_000, 2), np.uint8))
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*MATMUL, *options.split()],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and message in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(stop):
    np.save("B.npy", np.ones((2, 20_000), np.uint8))
    words = [*MATMUL, "--device", "numpy", "--dtype", "uint8", "-o", "old"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)) as process:
        while not any(draft.stat().st_size for draft in Path().glob(".*.part")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == 128 + stop


def test_a_failed_run_keeps_an_older_waveform():
    with pm.open("hls", "small") as dev, pytest.raises(ValueError), dev.waveform("old"):
        dev.matmul([[1]], [[1]])
        dev.matmul([[1]], [[1000]])


def test_ctrl_c_on_the_c_device_is_an_interrupt_at_any_point():
    """Python may raise KeyboardInterrupt as any function starts, even one that ctypes calls."""
    ones = np.ones((4, 4), np.uint8)

    def interrupt(*_):
        nonlocal calls_left
        calls_left -= 1
        if calls_left < 0:
            raise KeyboardInterrupt

    for point in range(10_000):
        dev, calls_left, tracer = pm.open("c"), point, sys.gettrace()
        try:
            gc.disable()  # a finaliser of other tests' garbage would swallow the interrupt
            sys.settrace(interrupt)
            contextvars.copy_context().run(
                lambda dev=dev: (dev.matmul(ones, ones), dev.jacobi(ones, iterations=1))
            )
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
            gc.enable()
    assert 20 < point < 9_999
