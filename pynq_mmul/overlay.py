"""The PYNQ overlay."""

import os
import time
import weakref
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from .devices.fpga.backend import FpgaBackend
from .devices.fpga.bitfile import check_bitfile
from .devices.fpga.kria import RealKria
from .devices.fpga.platform import Platform
from .devices.fpga.pynq_api import pynq
from .errors import DeviceError
from .operations.accelerator import Accelerator
from .support.arguments import check_real
from .support.locks import DeviceLock, thread_lock

# Overlays on one board share its DMA and IP, so they share a lock.
_board_locks: weakref.WeakKeyDictionary[Any, DeviceLock] = weakref.WeakKeyDictionary()
_board_locks_guard = thread_lock()


class MMulOverlay(Accelerator, pynq.Overlay):
    """A `pynq.Overlay` with this library's operations.

    With no `bitfile` it finds the installed overlay of `config`. `download=False` uses the bitstream
    that is already in the FPGA. `device` is a `pynq.Device`, by default the board that this runs on.
    """

    backend: FpgaBackend
    clock_dict: dict[int, Any]

    def __init__(
        self,
        bitfile: str | os.PathLike[str] | None = None,
        *,
        config: str | None = None,
        download: bool = True,
        device: Any = None,
    ) -> None:
        started = time.perf_counter()
        platform, device = _platform_of(device)
        path = Path(platform.find_bitfile(config) if bitfile is None else bitfile).absolute()
        check_bitfile(path)

        Accelerator.__init__(self, FpgaBackend(platform, path))
        self._lock = _lock_of(device, platform)
        with self._lock.held():
            platform.prepare(path, download)
            pynq.Overlay.__init__(self, str(path), download=False, device=device)
            if download:
                self.download()
            else:
                self.backend.attach(self)
        self.backend.load_seconds = time.perf_counter() - started

    @property
    def timeout(self) -> float:
        """Seconds that a job may take beyond its expected time, before the device is reset."""
        return self.backend.runner.timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.backend.runner.timeout = check_real(seconds, "timeout", zero_allowed=False)

    def download(self, dtbo: str | None = None) -> None:
        """Loads the bitstream, as after another overlay has taken the FPGA. Weights stay usable."""
        with self._lock.held():
            started = time.perf_counter()
            self.backend.stop()
            # Left as they are, these make pynq load a firmware file that another overlay may have
            # overwritten since, and skip its record of what is loaded.
            self.binfile_name = ""
            vars(self.parser).pop("_from_cache", None)
            clocks, self.clock_dict = self.clock_dict, {}  # the platform sets the clock
            try:
                with self.backend.platform.downloading():
                    pynq.Overlay.download(self, dtbo)
            finally:
                self.clock_dict = clocks
            self.backend.attach(self)
            self.backend.load_seconds = time.perf_counter() - started

    def waveform(self, path: str | os.PathLike[str]) -> AbstractContextManager[None]:
        """Within a `with` block, a simulated board records the IP's ports in a VCD file."""
        return self.backend.platform.waveform(path)

    def __getattr__(self, name: str) -> Any:
        """pynq's driver of a block, such as `dma`, once it is known to be safe to touch."""
        # Once another overlay is loaded, pynq raises RuntimeError for any name, which breaks hasattr.
        if "_ip_map" not in vars(self) or name not in self.ip_dict:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if self.backend.platform.loaded_bitfile() != self.bitfile_name:
            raise DeviceError(f"{name} cannot be reached: this overlay is not in the FPGA")
        if self.backend.platform.clock_has_changed():
            with self._lock.held():
                self.backend.runner.reset()
        return getattr(self._ip_map, name)


def _platform_of(device: Any) -> tuple[Platform, Any]:
    """The platform and the `pynq.Device`. A simulated board is both, and None stands for this machine's."""
    if isinstance(device, Platform):
        return device, device
    kria = RealKria(device)
    return kria, kria.device


def _lock_of(device: Any, platform: Platform) -> DeviceLock:
    with _board_locks_guard:
        if device not in _board_locks:
            _board_locks[device] = platform.new_lock()
        return _board_locks[device]
