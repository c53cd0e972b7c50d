"""What the driver needs from a board beyond `pynq.Device`."""

import os
from collections.abc import MutableSequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from ...errors import DeviceError
from ...support.locks import DeviceLock
from ...support.stopwatch import Stopwatch


class Registers(Protocol):
    """The 32-bit registers of one block in the fabric, by their offsets in bytes."""

    def read(self, offset: int) -> int: ...
    def write(self, offset: int, value: int) -> None: ...


class Platform:
    """A real or a simulated board.

    It is not an ABC, because the simulated board is also a `pynq.Device`, which has its own metaclass.
    """

    device_name: str  # "fpga", "hls" or "rtl"
    description: str
    simulated: bool
    waiting: Stopwatch  # times all waiting for the fabric, and all simulating of it

    # Loading

    def find_bitfile(self, config: str | None) -> Path:
        """The bitstream to load when the user names none."""
        raise NotImplementedError

    def prepare(self, bitfile: Path, download: bool) -> None:
        """Runs before pynq reads the bitstream's metadata."""

    def downloading(self) -> AbstractContextManager[None]:
        """Surrounds pynq's download, and sets the clock for it."""
        return nullcontext()

    def loaded_bitfile(self) -> str | None:
        """What is in the FPGA now, whichever process loaded it: its path, or else a description."""
        raise NotImplementedError

    def require_loaded(self, bitfile: str) -> None:
        """Comes before every operation, because touching a block that is not there hangs the chip."""
        if (loaded := self.loaded_bitfile()) != bitfile:
            raise DeviceError(
                f"the FPGA holds {loaded or 'no known bitstream'}, not {bitfile}; "
                "call download() on this overlay, or open the device again"
            )

    # The clock

    def running_clock_mhz(self) -> float | None:
        """Comes before every reset. Makes sure that the design is there, with a steady clock that suits it.

        None stands for a simulation that has no clock.
        """
        raise NotImplementedError

    def clock_has_changed(self) -> bool:
        """Whether something has set the clock since `running_clock_mhz`. No register may then be touched."""
        return False

    # Running

    def new_lock(self) -> DeviceLock:
        """A re-entrant lock that keeps out all others who can reach this board."""
        return DeviceLock()

    def registers(self, address: int, size: int) -> Registers:
        raise NotImplementedError

    def board_mark(self) -> MutableSequence[int]:
        """One word that all the board's drivers share: the mark of the last reset, or 0 during one."""
        raise NotImplementedError

    def running_mark(self) -> MutableSequence[int]:
        """One word, in which a driver keeps its mark while its program runs, and otherwise 0.

        A real board stops a program that is so marked if its process is killed.
        """
        return [0]

    # For users

    def facts(self) -> dict[str, str]:
        """For a bug report."""
        return {}

    def waveform(self, path: str | os.PathLike[str]) -> AbstractContextManager[Any]:
        raise DeviceError("only a simulated board can record a waveform")
