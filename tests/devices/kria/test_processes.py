"""Several processes on one board."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

import pynq_mmul as pm
from pynq_mmul.hardware import registers
from tests.interrupts import check_interrupts
from tests.overlay_files import write_overlay

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def dev(board):
    with pm.MMulOverlay(write_overlay(board.home / "small", "small")) as overlay:
        yield overlay


def test_a_process_waits_for_anothers_operation(dev):
    results = FORK.Queue()
    child = FORK.Process(target=lambda: results.put(dev.matmul([16], [32])), daemon=True)
    with dev.operation(), ThreadPoolExecutor() as other_thread:
        other_thread.submit(
            child.start
        ).result()  # so the child inherits a lock that no thread of its own holds
        dev.allocate(1)  # takes the lock again, and must not give it away
        child.join(0.3)
        assert results.empty()
    assert results.get(timeout=30) == 2


def test_a_forked_child_does_not_pass_for_its_parent(dev):
    def signature():
        assert dev.matmul([16], weights) == 2
        return dev.mmul.read(registers.OPCODE)

    weights, results = dev.weights([32]), FORK.Queue()
    ours = signature()
    FORK.Process(target=lambda: results.put(signature()), daemon=True).start()
    assert results.get(timeout=30) != ours
    assert dev.backend.runner.needs_reset and signature() != ours


def test_ctrl_c_never_leaves_the_board_locked(dev):
    def call():
        with dev.operation():
            assert dev.matmul([16], [32]) == 2
        assert dev.matmul([16], [32]) == 2

    assert check_interrupts(dev, lambda _: call) > 100
