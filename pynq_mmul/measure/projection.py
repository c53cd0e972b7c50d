"""Projects a Kria's time from the fabric's simulated cycles and the host's counted instructions.

Every constant here is an assumption. docs/performance.md explains them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..operations.run import duration
from ..sim.model import DDR_BYTES_PER_CYCLE

SECONDS_PER_INSTRUCTION = 1.25e-9  # 0.6 instructions a cycle, on one Cortex-A53 at 1.33 GHz
FAST_MHZ = 250
SLOW_MHZ = 200
SLOW_DDR_BYTES_PER_CYCLE = 45  # 9 GB/s at SLOW_MHZ
FAST_DDR_BYTES_PER_CYCLE = DDR_BYTES_PER_CYCLE


@dataclass(frozen=True)
class Cycles:
    """The fabric's cycles for one call, at each end of the range of memory speeds."""

    slow: float
    fast: float


@dataclass(frozen=True)
class Projection:
    """The seconds of one call on a Kria, host included, at each end of the range. It is no measurement."""

    slow: float
    fast: float

    def __str__(self) -> str:
        return f"{duration(self.fast)} to {duration(self.slow)}"

    def rates(self) -> str:
        """The range in calls a second."""
        return f"{1 / self.slow:,.0f} to {1 / self.fast:,.0f}"


def count_cycles(dev: Any, call: Callable[[], object]) -> Cycles:
    """Runs `call`, one warm operation of the `rtl` device `dev`, once at each speed of memory."""
    board = dev.device
    usual_rate = board.ddr_bytes_per_cycle

    def cycles_at(rate: int) -> int:
        board.ddr_bytes_per_cycle = rate
        call()
        return dev.last_run.cycles

    try:
        # The usual speed goes first, since a model notes its layers' cycles in its first run.
        return Cycles(fast=cycles_at(FAST_DDR_BYTES_PER_CYCLE), slow=cycles_at(SLOW_DDR_BYTES_PER_CYCLE))
    finally:
        board.ddr_bytes_per_cycle = usual_rate


def project(cycles: Cycles, host_instructions: int, overlapped_instructions: int = 0) -> Projection:
    """The host's time plus the fabric's.

    In a stream, `overlapped_instructions` are those of the host's that run while the fabric is busy.
    They cost time only where they outlast it.
    """
    overlapped = overlapped_instructions * SECONDS_PER_INSTRUCTION
    fabric_idle = (host_instructions - overlapped_instructions) * SECONDS_PER_INSTRUCTION
    return Projection(
        slow=fabric_idle + max(overlapped, cycles.slow / (SLOW_MHZ * 1e6)),
        fast=fabric_idle + max(overlapped, cycles.fast / (FAST_MHZ * 1e6)),
    )
