"""Stops whichever of our designs is in a real FPGA, without its files."""

import time
from typing import Any

from ...hardware import design, registers
from . import fpga_manager
from .bitfile import ClockLimits
from .fabric_clock import FabricClock
from .pynq_api import pynq

HALT_SECONDS = 0.001  # for the bursts that have begun, which take microseconds


class LoadedDesign:
    """The design that this library last loaded, in any process. Its user holds the board's lock."""

    def __init__(self, clock: ClockLimits, device: Any) -> None:
        FabricClock(clock, device).settle()
        self._reset_line = pynq.MMIO(design.RESET.address, device=device)
        self._ip = pynq.MMIO(design.IP.address, design.ADDRESS_RANGE, device=device)

    @classmethod
    def find(cls, device: Any) -> "LoadedDesign | None":
        """None if the FPGA may hold something else, which must not be touched."""
        load = fpga_manager.current_load()
        return cls(load.clock, device) if load else None

    def read_mark(self) -> int:
        """The mark of the driver that last set up the IP."""
        self.release()  # an IP that a killed process left in reset would never answer
        return self._ip.read(registers.OPCODE)

    def halt(self) -> None:
        """Ends any program, and holds the IP in reset."""
        self._reset_line.write(0, 1)
        time.sleep(HALT_SECONDS)

    def release(self) -> None:
        self._reset_line.write(0, 0)
