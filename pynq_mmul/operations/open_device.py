"""What every call on a device goes through: its lock, its record in `last_run`, and closing."""

import time
from collections.abc import Generator
from typing import TypeVar

from ..devices.backend import Backend
from ..errors import DeviceError
from ..support.interrupts import interrupt_safe_context
from ..support.locks import DeviceLock
from ..support.table import Table
from .run import Run, duration

Self = TypeVar("Self", bound="OpenDevice")


class OpenDevice:
    """A backend from its opening to its closing. Calls from several threads take turns."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.last_run: Run | None = None
        self.closed = False
        self._lock = DeviceLock()

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def description(self) -> str:
        return self.backend.description

    @property
    def simulated(self) -> bool:
        return self.backend.simulated

    @property
    def load_seconds(self) -> float:
        """Time spent loading the bitstream or building kernels. It is in no other figure."""
        return self.backend.load_seconds

    @interrupt_safe_context
    def operation(self) -> Generator[None, None, None]:
        """Holds the device for one operation, and records it in `last_run` if it succeeds."""
        with self._lock.held():
            self._require_open()
            backend = self.backend
            backend.begin()
            loading, started = backend.load_seconds, time.perf_counter()
            yield
            seconds = time.perf_counter() - started - (backend.load_seconds - loading)
            self.last_run = Run(
                backend.description,
                backend.simulated,
                seconds,
                clock_mhz=backend.clock_mhz,
                **vars(backend.meter),
            )

    @interrupt_safe_context
    def _held(self) -> Generator[None, None, None]:
        """Holds the device for work that is no operation, such as allocating."""
        with self._lock.held():
            self._require_open()
            yield

    def close(self) -> None:
        """Gives back the device's buffers. Arrays that it returned stay valid."""
        with self._lock.held():
            if not self.closed:
                self.closed = True
                self.backend.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed " if self.closed else ""
        return f"<{state}{self.name} device: {self.description}>"

    def _repr_markdown_(self) -> str:
        state = " (closed)" if self.closed else ""
        table = Table(f"**{self.description}**{state}", ["Device", self.name])
        table.add("Load time, in no other figure", duration(self.load_seconds))
        for label, value in self.backend.facts().items():
            table.add(label, value)
        return str(table)

    def _require_open(self) -> None:
        if self.closed:
            raise DeviceError(f"the {self.name} device is closed")
