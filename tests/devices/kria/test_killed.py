"""A process that is killed in a program: its buffers outlive it, and its program is stopped."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga import page_keeper
from pynq_mmul.devices.fpga.kria import RealKria
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.devices.fpga.pynq_api import pynq
from pynq_mmul.devices.fpga.stop_orphan import stop_orphan
from pynq_mmul.hardware import design
from pynq_mmul.hardware.jobs.identify import IDENTIFY
from pynq_mmul.support.paths import PACKAGE

# A lock on a file stands in for XRT's buffers: Linux frees both when the last copy of a handle closes.
OWNER = """
import fcntl, os, sys, time
from pathlib import Path
from pynq_mmul.devices.fpga import fpga_manager, page_keeper

folder, mark = sys.argv[1:]
fpga_manager.RUN_FOLDER, page_keeper.XRT_DEVICES = Path(folder), f"{folder}/render"
page_keeper.STOP_COMMAND = ["sh", "-c", f"cat > {folder}/mark; read _ < {folder}/stopped"]
driver = open(f"{folder}/render", "w")
fcntl.flock(driver, fcntl.LOCK_EX)
page_keeper.running_mark()[0] = int(mark)
try:
    os.wait()
except ChildProcessError:
    print("no child", flush=True)
time.sleep(60)
"""


def kill_an_owner(folder, mark):
    """Kills its whole process group. Its output closes at once, so the keeper holds no copy of that."""
    command = [sys.executable, "-c", OWNER, folder, str(mark)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as owner:
        said = owner.stdout.readline()
        os.killpg(owner.pid, signal.SIGKILL)
        assert said + owner.stdout.read() == "no child\n"


@pytest.mark.timeout(60)
def test_buffers_are_kept_until_the_program_has_been_stopped(tmp_path):
    for name in ("mark", "stopped"):
        os.mkfifo(tmp_path / name)
    kill_an_owner(tmp_path, 0x8000_12FF)
    assert int.from_bytes((tmp_path / "mark").read_bytes(), sys.byteorder) == 0x8000_12FF
    with (tmp_path / "render").open() as driver:
        with pytest.raises(BlockingIOError):
            fcntl.flock(driver, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (tmp_path / "stopped").write_text("\n")
        fcntl.flock(driver, fcntl.LOCK_EX)


@pytest.mark.timeout(60)
def test_a_process_with_no_program_leaves_nothing_to_do(tmp_path):
    kill_an_owner(tmp_path, 0)
    with (tmp_path / "render").open() as driver:
        fcntl.flock(driver, fcntl.LOCK_EX)
    assert not (tmp_path / "mark").exists()


@pytest.fixture
def orphaned(board, bitfile):
    """A device in the middle of a long program, and the mark that its keeper would find."""
    dev, program = pm.MMulOverlay(), Program()
    assert board.running_mark == [0]
    with program.repeat(1_000_000):
        program.add(IDENTIFY.job())
    dev.backend.runner.start(program)
    return dev, board.running_mark[0]


@pytest.mark.parametrize("clock_mhz", [250, 333])
def test_the_orphan_is_stopped(board, orphaned, clock_mhz):
    dev, mark = orphaned
    assert dev.backend.runner.is_busy()
    pynq.Clocks.fclk0_mhz = clock_mhz
    stop_orphan(RealKria(), mark)
    assert not board.halted and not all(dev.backend.runner.is_busy() for _ in range(5))
    assert dev.matmul([[3]], [[5]], shift=0) == 15 and board.running_mark == [0]


def test_a_process_that_has_taken_over_is_left_alone(board, orphaned):
    successor = pm.MMulOverlay(download=False)
    stop_orphan(RealKria(), orphaned[1])
    assert not successor.backend.runner.needs_reset


def test_another_design_is_left_alone(board, orphaned):
    board.xmutil_loadapp("kv260-smartcam")
    accesses = board.accesses
    stop_orphan(RealKria(), orphaned[1])
    assert board.accesses == accesses


def test_an_ip_that_was_left_in_reset_hangs_nobody(board, bitfile):
    dev = pm.MMulOverlay()
    dev.backend.platform.board_mark()[0] = 0  # as a reset begins
    board.access(design.RESET.address, 1)
    assert dev.matmul([[3]], [[5]], shift=0) == 15


def test_the_keepers_command_gets_as_far_as_the_board():
    """This machine has none, and the command must say so."""
    done = subprocess.run(page_keeper.STOP_COMMAND, input=b"mark", capture_output=True, cwd=PACKAGE.parent)
    assert b"pynq finds no FPGA" in done.stderr
