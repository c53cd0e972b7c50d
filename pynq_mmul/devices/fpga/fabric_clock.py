"""The fabric's clock on a real board, which any other program may change.

A design that runs too fast gives wrong answers. One whose MMCM has lost its lock holds its register bus in
reset, and an access then hangs the processor. The clock's own registers are the processor's, and always safe.
"""

import math
import time
from typing import Any

import numpy as np

from ...errors import DeviceError
from ...support.progress import say
from .bitfile import ClockLimits
from .pynq_api import pynq

TOLERANCE = 1.001  # the reference crystal's frequency is rounded differently by Vivado and pynq
MAX_DIVISOR = 63  # of each of the two that pl_clk0 has
# No register shows the lock. mmul_clocks.sv restarts its MMCM within 0.7 ms, and locking takes 0.1 ms.
LOCK_SECONDS = 0.005

# The processor's CRL_APB block (UG1087), with its registers counted in words.
_CRL_APB_ADDRESS, _CRL_APB_BYTES = 0xFF5E_0000, 0x100
_IOPLL_CTRL, _RPLL_CTRL, _PL0_REF_CTRL = 0x20 // 4, 0x30 // 4, 0xC0 // 4
_CLOCK_ACTIVE = 1 << 24
_CHANGED = "something else changed the fabric's clock during this operation; call again"


class FabricClock:
    """Keeps pl_clk0 within a design's limits, and notices when it has been changed."""

    def __init__(self, limits: ClockLimits, device: Any) -> None:
        self._limits = limits
        self.read_word = pynq.MMIO(_CRL_APB_ADDRESS, _CRL_APB_BYTES, device=device).array.item
        # The registers as `settle` left them.
        self.divider: int | None = None
        self._settled: tuple[int, int, int] | None = None

    @property
    def mhz(self) -> float:
        if not self.read_word(_PL0_REF_CTRL) & _CLOCK_ACTIVE:
            return 0.0
        return self._limits.multiplier * pynq.Clocks.fclk0_mhz

    def has_changed(self) -> bool:
        """Whether it needs to `settle` again."""
        return self._read_setting() != self._settled

    def settle(self) -> None:
        """Makes the fabric safe to touch. A clock that suits the design is left as it is."""
        while self.has_changed():
            if not self._suits(found := self.mhz):
                self.set_fastest()
                say(f"the design cannot run at {found:.4g} MHz, so the clock is now {self.mhz:.4g} MHz")
            setting = self._read_setting()
            time.sleep(LOCK_SECONDS)
            self.divider, self._settled = setting[0], setting

    def set_fastest(self) -> None:
        """Sets the fastest clock that the design meets.

        pynq 3 would copy the design's divisors although the boot firmware's PLL may differ, and pynq 4
        would take the nearest clock, which may be a faster one.
        """
        self.divider = self._settled = None
        pynq.Clocks.set_pl_clk(0, MAX_DIVISOR, 1)  # a safe clock, from which to learn the PLL's
        divisor = MAX_DIVISOR * self.mhz / (self._limits.max_mhz * TOLERANCE)
        second = max(1, math.ceil(divisor / MAX_DIVISOR))
        pynq.Clocks.set_pl_clk(0, max(1, math.ceil(divisor / second)), second)
        if not self._suits(self.mhz):
            raise DeviceError(
                f"the fabric's clock reads {self.mhz:.4g} MHz and cannot be set, "
                f"but the design needs at most {self._limits.max_mhz:.4g} MHz; "
                "restart the board, and check that nothing else sets pl_clk0"
            )

    def _suits(self, mhz: float) -> bool:
        return mhz > 0 and self._limits.min_mhz <= mhz <= self._limits.max_mhz * TOLERANCE

    def _read_setting(self) -> tuple[int, int, int]:
        """The divider, and two PLLs. The third that can feed it also drives the DDR, so it never changes."""
        read = self.read_word
        return read(_PL0_REF_CTRL), read(_IOPLL_CTRL), read(_RPLL_CTRL)


class ClockedRegisters:
    """A block's registers, which refuse an access once the clock's divider has changed.

    They index the array of a `pynq.MMIO`, as its own methods do after checks that take twice as long.
    """

    def __init__(self, words: np.ndarray, clock: FabricClock) -> None:
        self._words = words
        self._clock = clock

    def read(self, offset: int) -> int:
        clock = self._clock
        if clock.read_word(_PL0_REF_CTRL) != clock.divider:
            raise DeviceError(_CHANGED)
        return self._words.item(offset >> 2)

    def write(self, offset: int, value: int) -> None:
        clock = self._clock
        if clock.read_word(_PL0_REF_CTRL) != clock.divider:
            raise DeviceError(_CHANGED)
        self._words[offset >> 2] = value
