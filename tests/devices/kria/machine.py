"""What lies under pynq's own EmbeddedDevice on a Kria: XRT, /dev/mem and sysfs, over the simulated fabric.

Whatever would hang a real board, or run a design above its clock, fails the test.
"""

import builtins
import ctypes
import io
import mmap
import os
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from pynq_mmul.hardware.config import load_config
from pynq_mmul.sim.links import LinkedKria

FABRIC = range(0x8000_0000, 0xC000_0000)
CLOCK_REGISTERS, IOPLL_CTRL, PL0_REF_CTRL = 0xFF5E_0000, 0x20, 0xC0  # as in UG1087
CRYSTAL_MHZ = 33.333
SHUTDOWN_MANAGER = 0x8002_0000  # where the KV260's base overlay has it
CACHEABLE = CLOCK_ACTIVE = 1 << 24
LOCK_SECONDS = 0.004  # far longer than a real MMCM takes, so that a driver that does not wait is caught

XCL_SYNC_BO = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t
)

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p


class FabricWindow:
    """A mapping of /dev/mem whose words are the fabric's registers."""

    def __init__(self, machine, address):
        self._machine, self._address = machine, address

    def __getitem__(self, index):
        return self._machine.access(self._address + 4 * index)

    item = __getitem__

    def __setitem__(self, index, value):
        self._machine.access(self._address + 4 * index, int(value))


class ClockRegisters(np.ndarray):
    """Notes when any of them, through any view, was last written."""

    written_at = 0.0

    def __setitem__(self, index, value):
        ClockRegisters.written_at = time.monotonic()
        super().__setitem__(index, value)


class BufferObject:
    """XRT's buffer. pynq unmaps it by itself. The CPU's cache is a second copy, which only a sync joins."""

    def __init__(self, machine, size, flags):
        self._size, self.cacheable = size, bool(flags & CACHEABLE)
        kind = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self.pointer = libc.mmap(None, ctypes.c_size_t(size), mmap.PROT_READ | mmap.PROT_WRITE, kind, -1, 0)
        self._cpu = np.frombuffer(self.map(), np.uint8)
        self._ddr = np.zeros(size, np.uint8) if self.cacheable else self._cpu
        self._address = 0x8_0000_0000 + (len(machine.buffers) << 26)
        machine.buffers.append(self)
        machine.fabric.map(self._address, self._ddr)

    def map(self):
        return memoryview((ctypes.c_ubyte * self._size).from_address(self.pointer))

    def size(self):
        return self._size

    def address(self):
        return self._address

    def sync(self, direction, size=None, offset=0):
        part = slice(offset, None if size is None else offset + size)
        source, target = (self._cpu, self._ddr) if direction == 0 else (self._ddr, self._cpu)
        target[part] = source[part]
        return 0


class Machine:
    """A test's bitstream says what it is in its data: "base", or "mmul" and the limits of its pl_clk0."""

    def __init__(self, root):
        self.root, self.manager = root, root / "sys/class/fpga_manager/fpga0"
        self.overlays = root / "sys/kernel/config/device-tree/overlays"
        self.inner = LinkedKria("hls", load_config("small"))
        self.fabric = self.inner.fabric
        self.buffers, self.downloads, self.accesses, self.processor = [], [], 0, {}
        self.masters_running = self.halted = False
        self.load_fails_with = None
        self.running_mark = [0]  # what the process's keeper would see
        for folder in (self.manager, self.overlays / "pynq", root / "lib/firmware"):
            folder.mkdir(parents=True)
        (self.manager / "firmware").touch()
        self.set_pll(1000)
        self._clock_registers[PL0_REF_CTRL // 4] = CLOCK_ACTIVE | 1 << 16 | 10 << 8
        self.xmutil_loadapp("k26-starter-kits")

    @property
    def _clock_registers(self):
        return self.processor.setdefault(CLOCK_REGISTERS, np.zeros(64, np.uint32).view(ClockRegisters))

    def set_pll(self, mhz):
        self._clock_registers[IOPLL_CTRL // 4] = 1 << 16 | round(2 * mhz / CRYSTAL_MHZ) << 8

    def stop_clock(self):
        self._clock_registers[PL0_REF_CTRL // 4] &= ~np.uint32(CLOCK_ACTIVE)

    @property
    def clock_mhz(self):
        pll, control = (int(self._clock_registers[offset // 4]) for offset in (IOPLL_CTRL, PL0_REF_CTRL))
        return CRYSTAL_MHZ * (pll >> 8 & 127) / 2 / (control >> 8 & 63) / (control >> 16 & 63)

    def xmutil_loadapp(self, name):
        (self.overlays / f"{name}_image_1").mkdir()
        (self.manager / "flags").write_text("100\n")
        (self.manager / "state").write_text("operating\n")
        self.design, self.masters_running = [name], False

    def xmutil_unloadapp(self, name):
        (self.overlays / f"{name}_image_1").rmdir()

    # /dev/mem

    def mmap(self, address, length):
        if address in FABRIC:
            return FabricWindow(self, address)
        return self.processor.setdefault(address, np.zeros(64, np.uint32))

    def access(self, address, value=None):
        self.accesses += 1
        if self.design == ["base"] and address == SHUTDOWN_MANAGER:
            self.masters_running &= value != 1
            return 0 if self.masters_running else 0xF
        assert self.design[0] == "mmul", (
            f"an access to {address:#x} hung the board, which holds {self.design}"
        )
        self._check_clock()
        has_mmcm = len(self.design) == 3
        is_locked = time.monotonic() - ClockRegisters.written_at > LOCK_SECONDS
        assert is_locked or not has_mmcm, "an access hung the board, whose MMCM had not locked"
        if address == 0xA002_0000 and value is not None:
            self.halted = bool(value)
        return self.fabric.read(address) if value is None else self.fabric.write(address, value)

    def _check_clock(self):
        assert self._clock_registers[PL0_REF_CTRL // 4] & CLOCK_ACTIVE, "the fabric has no clock"
        lowest, highest = (0, *map(float, self.design[1:]))[-2:]
        assert lowest <= self.clock_mhz <= highest * 1.001, f"{self.design} ran at {self.clock_mhz} MHz"

    # sysfs

    def path(self, name):
        is_system = str(name).startswith(("/sys/", "/lib/firmware"))
        return self.root / str(name)[1:] if is_system else Path(name)

    def open(self, name, mode="r"):
        path = self.path(name)
        if path != self.manager / "firmware":
            return builtins.open(path, mode)
        attribute = io.StringIO()
        attribute.write = self._program
        return attribute

    def _program(self, firmware):
        written = (self.manager / "firmware").stat().st_mtime_ns + 10**9
        os.utime(self.manager / "firmware", ns=(written, written))
        assert not self.masters_running, "programming cut a burst short, which hung the board"
        if self.load_fails_with:
            self.design = ["nothing"]
            (self.manager / "state").write_text("write error\n")
            raise self.load_fails_with
        data = np.fromfile(self.root / "lib/firmware" / firmware, "i4").byteswap().tobytes()
        self.design = data.decode().split()
        self.downloads.append(self.design[0])
        self.masters_running, self.was_halted, self.halted = self.design == ["base"], self.halted, False
        (self.manager / "state").write_text("operating\n")
        if self.design[0] == "mmul":
            self._check_clock()
            self.inner.download(SimpleNamespace(partial=True, bitfile_name=firmware))

    # XRT

    def pyxrt(self):
        """The binding that pynq uses from 3.1 on."""
        module = mock.Mock()
        module.device.return_value.get_info.return_value = "edge"
        module.bo.side_effect = lambda _, size, flags, bank: BufferObject(self, size, flags)
        module.bo.flags = SimpleNamespace(normal=0, cacheable=CACHEABLE)
        module.xclBOSyncDirection = SimpleNamespace(XCL_BO_SYNC_BO_TO_DEVICE=0, XCL_BO_SYNC_BO_FROM_DEVICE=1)
        return module

    def libxrt_core(self):
        """The C library that pynq 3.0.1 uses. A buffer's handle is its place in `buffers`."""

        def describe(_, handle, properties):
            properties.size, properties.paddr = self.buffers[handle].size(), self.buffers[handle].address()
            return 0

        def sync(_, handle, direction, size, offset):
            return self.buffers[handle].sync(direction, size, offset)

        library = mock.MagicMock()
        library.xclOpen.return_value = 1
        for name in ("xclProbe", "xclLockDevice", "xclLoadXclBin"):
            getattr(library, name).return_value = 0
        library.xclAllocBO.side_effect = lambda _, size, kind, flags: self.buffers.index(
            BufferObject(self, size, flags)
        )
        library.xclMapBO.side_effect = lambda _, handle, write: self.buffers[handle].pointer
        library.xclSyncBO.side_effect = sync
        library.__getitem__.side_effect = {"xclSyncBO": XCL_SYNC_BO(sync)}.__getitem__
        library.xclGetBOProperties.side_effect = describe
        return library
