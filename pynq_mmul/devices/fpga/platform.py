"""What the driver needs from a board beyond `pynq.Device`."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ...errors import DeviceError
from ...support.locks import DeviceLock


class Platform:
    """Not an ABC, because the simulated board is also a `pynq.Device`, which has its own metaclass."""

    device_name: str  # "fpga", "hls" or "rtl"
    description: str
    simulated: bool

    def find_bitfile(self, config: str | None) -> Path:
        """The bitstream to load when the user names none."""
        raise NotImplementedError

    def new_lock(self) -> DeviceLock:
        """A re-entrant lock that keeps out all others who can reach this board."""
        return DeviceLock()

    def prepare(self, bitfile: Path, download: bool) -> None:
        """Runs before pynq reads the bitstream's metadata."""

    def downloading(self) -> AbstractContextManager[None]:
        """Surrounds pynq's download, and sets the clock for it."""
        return nullcontext()

    def loaded_bitfile(self) -> str | None:
        """What is in the FPGA now, whichever process loaded it: its path, or else a description."""
        raise NotImplementedError

    def require_loaded(self, bitfile: Path) -> None:
        """Comes before every operation, because touching a block that is not there hangs the chip."""
        if (loaded := self.loaded_bitfile()) != str(bitfile):
            raise DeviceError(
                f"the FPGA holds {loaded or 'no known bitstream'}, not {bitfile}; "
                "call download() on this overlay, or open the device again"
            )

    def running_clock_mhz(self, bitfile: Path) -> float | None:
        """The fabric's clock, or None if there is none. Raises if the design cannot run that fast."""
        raise NotImplementedError

    def facts(self) -> dict[str, str]:
        """For a bug report."""
        return {}

    def waveform(self, path: str | os.PathLike[str]) -> AbstractContextManager[None]:
        raise DeviceError("only a simulated board can record a waveform")
