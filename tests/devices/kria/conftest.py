"""A Kria as the driver meets it: pynq's own EmbeddedDevice, records and clocks, on `machine.Machine`."""

import ctypes
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from pynq.pl_server import embedded_device, global_state, xrt_device

from pynq_mmul import overlay
from pynq_mmul.devices import board_model, power_sensor
from pynq_mmul.devices.fpga import fpga_manager, installed, kria, page_keeper
from pynq_mmul.devices.fpga.pynq_api import pynq
from tests.overlay_files import write_overlay

from .machine import Machine


def new_process():
    """Drops what pynq and the driver keep in memory."""
    for owner, name in [
        (pynq.Device, "_devices"),
        (pynq.Device, "_active_device"),
        (pynq.Clocks, "_real_instance"),
    ]:
        if name in vars(owner):
            delattr(owner, name)
    pynq.Clocks.device = None
    overlay._board_locks.clear()


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Root is logged in, with PYNQ's environment, in an empty folder. The user's home is `board.home`."""
    board = Machine(tmp_path / "root")
    board.home = tmp_path / "home"
    for name in ("pl_server", "bin", "here", "home"):
        (tmp_path / name).mkdir()
    _stand_in_for_xrt(board, tmp_path / "bin", monkeypatch)
    _stand_in_for_linux(board, monkeypatch)
    # pynq keeps its records beside its source.
    monkeypatch.setattr(global_state, "STATE_DIR", str(tmp_path / "pl_server"))
    monkeypatch.setattr(embedded_device, "__file__", str(tmp_path / "pl_server" / "embedded_device.py"))
    monkeypatch.setattr(pynq.pl, "__file__", str(tmp_path / "pl.py"))
    monkeypatch.setattr(installed, "OVERLAYS", tmp_path / "carried")
    monkeypatch.setattr(installed, "_login_home", lambda: board.home)
    monkeypatch.setattr(kria, "TRUST_SECONDS", 0)  # these loads take no time
    monkeypatch.setattr(page_keeper, "running_mark", lambda: board.running_mark)
    monkeypatch.delenv("PYNQ_MMUL_OVERLAYS", raising=False)
    monkeypatch.chdir(tmp_path / "here")
    new_process()
    yield board
    new_process()


@pytest.fixture
def bitfile(board):
    return write_overlay(board.home / "small", "small")


def _stand_in_for_xrt(board, programs, monkeypatch):
    xclbin = Path(embedded_device.__file__).with_name("default.xclbin")
    (programs / "xclbinutil").write_text(f"#!/bin/sh\nexec /bin/cp '{xclbin}' t.xclbin\n")
    (programs / "xclbinutil").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("XILINX_XRT", "/usr")
    # These stay after the test, since pynq frees a buffer through them whenever it is collected.
    if hasattr(xrt_device, "xrt"):
        xrt_device.xrt.libc = board.libxrt_core()
    else:
        xrt_device.pyxrt, pynq.buffer.ctypes, pynq.buffer.libc = board.pyxrt(), ctypes, ctypes.CDLL(None)
        pynq.buffer.libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _stand_in_for_linux(board, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(pynq.ps, "CPU_ARCH", "aarch64")
    monkeypatch.setattr(
        embedded_device, "platform", SimpleNamespace(machine=lambda: "aarch64"), raising=False
    )
    monkeypatch.setattr(embedded_device.EmbeddedDevice, "mmap", lambda _, *window: board.mmap(*window))
    monkeypatch.setattr(embedded_device, "Path", board.path)
    for module in (embedded_device, global_state):
        monkeypatch.setattr(module, "open", board.open, raising=False)
    monkeypatch.setattr(fpga_manager, "FPGA_MANAGER", board.manager)
    monkeypatch.setattr(fpga_manager, "DEVICE_TREE_OVERLAYS", board.overlays)
    monkeypatch.setattr(fpga_manager, "RUN_FOLDER", board.root / "run")
    monkeypatch.setattr(board_model, "BOARD_MODEL", board.root / "model")
    monkeypatch.setattr(board_model, "I2C_DEVICES", board.root / "i2c")
    monkeypatch.setattr(power_sensor, "HARDWARE_MONITORS", board.root / "hwmon")
    board_model.BOARD_MODEL.write_text("ZynqMP KR260 revB")
