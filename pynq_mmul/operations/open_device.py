"""What every call on a device goes through: its lock, its record in `last_run`, and closing."""

from collections.abc import Callable, Generator
from time import perf_counter
from typing import Any, TypeVar

from ..devices.backend import Backend
from ..errors import DeviceError
from ..support.interrupts import interrupt_safe_context
from ..support.locks import DeviceLock, Result
from ..support.table import Table
from .run import Run, duration

Self = TypeVar("Self", bound="OpenDevice")
# As an operation begins: the time, and the backend's seconds of loading and of waiting.
_Clocks = tuple[float, float, float]
# What an operation leaves for `last_run`: its seconds, the host's seconds, the clock and the counts.
_Figures = tuple[float, float, float | None, dict[str, Any]]


class OpenDevice:
    """A backend from its opening to its closing. Calls from several threads take turns."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.closed = False
        self._lock = DeviceLock()
        self._last_run: Run | _Figures | None = None
        self._last_host_seconds = 0.0  # for a caller that needs no more of `last_run`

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

    @property
    def last_run(self) -> Run | None:
        """The last operation that succeeded. It is put together here, so that calls need not pay for it."""
        figures = self._last_run
        if not isinstance(figures, tuple):
            return figures
        seconds, host_seconds, clock_mhz, counts = figures
        return Run(
            self.description,
            self.simulated,
            seconds,
            host_seconds=host_seconds,
            clock_mhz=clock_mhz,
            **counts,
        )

    @last_run.setter
    def last_run(self, run: Run | None) -> None:
        self._last_run = run

    @interrupt_safe_context
    def operation(self) -> Generator[None, None, None]:
        """Holds the device for one operation, and records it in `last_run` if it succeeds."""
        with self._lock.held():
            clocks = self._begin()
            yield
            self._record(clocks)

    def _operate(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a function as one operation. It spares a small call the cost of `with self.operation()`."""
        return self._lock.call(self._operate_held, function, arguments)

    def _operate_held(self, function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        clocks = self._begin()
        result = function(*arguments)
        self._record(clocks)
        return result

    def _begin(self) -> _Clocks:
        if self.closed:
            raise self._closed_error()
        backend = self.backend
        clocks = perf_counter(), backend.load_seconds, backend.waiting.seconds
        backend.begin()
        return clocks

    def _record(self, clocks: _Clocks) -> None:
        backend = self.backend
        started, loaded, waited = clocks
        seconds = perf_counter() - started - (backend.load_seconds - loaded)
        host_seconds = seconds - (backend.waiting.seconds - waited)
        self._last_host_seconds = host_seconds
        self._last_run = seconds, host_seconds, backend.clock_mhz, backend.meter.__dict__.copy()

    @interrupt_safe_context
    def _held(self) -> Generator[None, None, None]:
        """Holds the device for work that is no operation, such as allocating."""
        with self._lock.held():
            if self.closed:
                raise self._closed_error()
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

    def _closed_error(self) -> DeviceError:
        return DeviceError(f"the {self.name} device is closed")
