"""The record of one operation."""

from dataclasses import dataclass, field

from ..support.table import Table


@dataclass(frozen=True)
class Run:
    """Times and counts of one operation. None stands for a figure that the device cannot give."""

    device: str
    simulated: bool
    seconds: float  # wall time, without bitstream load or kernel build
    host_seconds: float = field(kw_only=True)  # all of that but waiting for the device, or simulating it
    cycles: int | None = None  # from each start by the host to the last byte in memory
    clock_mhz: float | None = None
    starts: int = 0  # how often the host had to start the fabric and wait for it
    transfers: int = 0
    kernel_seconds: float | None = None
    transfer_seconds: float | None = None

    @property
    def projected_seconds(self) -> float | None:
        """Cycles over the clock: a projection of the fabric's time, never a board measurement."""
        if self.cycles is None or self.clock_mhz is None:
            return None
        return self.cycles / (self.clock_mhz * 1e6)

    def __str__(self) -> str:
        text = f"{self.device}: {duration(self.seconds)}, with {duration(self.host_seconds)} of host time"
        if self.cycles is not None:
            text += f", {self.cycles:,} {self._cycles_label.lower()}"
        if self.simulated and self.projected_seconds is not None:
            text += (
                f" (fabric alone, projected: {duration(self.projected_seconds)} at {self.clock_mhz:g} MHz)"
            )
        return text

    def _repr_markdown_(self) -> str:
        table = Table("", ["Last run on", self.device])
        table.add("Time, with the simulator's" if self.simulated else "Time", duration(self.seconds))
        table.add("Host time", duration(self.host_seconds))
        if self.kernel_seconds is not None:
            table.add("In kernels", duration(self.kernel_seconds))
        if self.transfer_seconds is not None:
            table.add("In transfers", duration(self.transfer_seconds))
        if self.starts:
            table.add("Starts by the host", self.starts)
        if self.transfers:
            table.add("Transfers", self.transfers)
        if self.cycles:
            table.add(self._cycles_label, f"{self.cycles:,}")
        if self.projected_seconds is not None:
            table.add(
                f"Projected for the fabric alone, at {self.clock_mhz:g} MHz", duration(self.projected_seconds)
            )
        return str(table)

    @property
    def _cycles_label(self) -> str:
        return "Simulated cycles" if self.simulated else "Cycles"


def duration(seconds: float) -> str:
    """A time to three digits, in the unit that suits it."""
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:  # what rounds to 1.00
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"
