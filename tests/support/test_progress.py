import io
import sys
import time

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.support import progress
from pynq_mmul.support.progress import Progress, advance


class Terminal(io.StringIO):
    def isatty(self):
        return True


Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.fixture
def stderr_as(monkeypatch):
    def replace(kind, delay=0):
        monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
        monkeypatch.setattr(progress, "TICK_SECONDS", 0.01)
        monkeypatch.setattr(sys, "stderr", kind())
        return sys.stderr

    return replace


@pytest.mark.parametrize(
    ("kind", "delay", "shown"), [(Terminal, 0, 1), (Notebook, 0, 1), (io.StringIO, 0, 0), (Terminal, 60, 0)]
)
def test_only_long_work_that_someone_watches_shows_a_bar(stderr_as, kind, delay, shown):
    stderr = stderr_as(kind, delay)
    with Progress("counting", 8, "sheep"):
        advance(2)
    assert "counting:  25%|" in stderr.getvalue() if shown else not stderr.getvalue()


def test_only_the_outermost_task_shows(stderr_as):
    stderr = stderr_as(Terminal)
    with Progress("outer", 4, "steps"), Progress("inner", 10, "steps"):
        advance(5)
    assert "0/4" in stderr.getvalue() and "inner" not in stderr.getvalue()


def test_a_ticking_bar_shows_during_one_long_step(stderr_as):
    stderr, deadline = stderr_as(Terminal), time.monotonic() + 30
    with Progress("compiling", ticking=True):
        while "compiling: 00:" not in stderr.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.parametrize("device", ["c", "hls"])
def test_a_product_counts_all_of_its_work(stderr_as, device):
    with pm.open(device, "small") as dev:
        stderr = stderr_as(Terminal)
        dev.matmul(np.ones((110, 130), np.uint8), np.ones((130, 90), np.uint8))
    assert "1.29M/1.29M" in stderr.getvalue()
