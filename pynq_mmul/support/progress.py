"""Messages and progress bars on standard error. Bars show in terminals and notebooks, and never in a pipe."""

import sys
import threading
from contextvars import ContextVar
from time import monotonic
from typing import Any

from .interrupts import AlwaysCalled

DELAY_SECONDS = 1.0  # shorter work shows no bar, and does not even import tqdm
TICK_SECONDS = 0.5
LONGEST_PLAIN_COUNT = 9_999  # a larger one is shown with k, M or G

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


def say(text: str) -> None:
    """Writes a line for the user, clear of any bar."""
    if task := _current.get():
        task.clear()
    sys.stderr.write(f"pynq-mmul: {text}\n")  # one write, so that the lines of MPI ranks stay whole
    sys.stderr.flush()


def advance(count: float) -> None:
    """Advances the innermost task of this thread, if any. It is for code that does a task's steps."""
    if task := _current.get():
        task.advance(count)


class Progress:
    """A context manager that shows a task's bar, with the time left if `total` is known.

    Of nested tasks only the outermost shows. With `ticking`, a thread keeps the bar's clock running
    through steps that take long. Starting that thread takes about 0.1 ms.
    """

    # Most tasks end long before they would show, so all that only a bar needs starts as the class's.
    _done: float = 0
    _note = ""
    _outer: "Progress | None" = None
    _bar: Any = None
    _ticker: "_Ticker | None" = None

    def __init__(self, task: str, total: float | None = None, unit: str = "", ticking: bool = False) -> None:
        self._task = task
        self._total = total
        self._unit = unit
        self._ticking = ticking

    def __enter__(self) -> "Progress":
        self._outer = _current.get()
        self._shows_at = monotonic() + DELAY_SECONDS
        _current.set(self)
        if self._ticking and not self._outer and _is_watched():
            self._ticker = _Ticker(self)
            self._ticker.start()
        return self

    @AlwaysCalled
    def __exit__(self, *_: object) -> None:
        if _current.get() is self:
            _current.set(self._outer)
        if self._ticker:
            self._ticker.stop()
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: float = 1, note: str = "") -> None:
        self._done += count
        if note:
            self._note = note
        if self._outer:
            self._outer.advance(0)
        elif monotonic() >= self._shows_at and not self._ticker:
            self.draw()

    def clear(self) -> None:
        """Frees the bar's line for other text. The bar comes back when it is next drawn."""
        if self._outer:
            self._outer.clear()
        elif self._bar is not None:
            self._bar.clear()

    def draw(self) -> None:
        if monotonic() < self._shows_at or not _is_watched():
            return
        done = round(min(self._done, self._total) if self._total else self._done)
        if self._bar is None:
            self._bar = self._new_bar(done)
        self._bar.set_postfix_str(self._note, refresh=False)
        self._bar.update(done - self._bar.n)

    def _new_bar(self, done: int) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=self._task,
            total=self._total,
            initial=done,
            unit=f" {self._unit}",
            unit_scale=not self._total or self._total > LONGEST_PLAIN_COUNT,
            bar_format=None if self._unit else "{desc}: {elapsed}{postfix}",
            miniters=0,
            smoothing=0,
            leave=False,
        )


class _Ticker(threading.Thread):
    """Redraws a task's bar at intervals, until it is stopped."""

    def __init__(self, task: Progress) -> None:
        super().__init__(daemon=True)
        self._task = task
        self._is_ended = False
        # A bare lock, since Ctrl-C inside the Python code of an Event can leave that unusable.
        self._wake = threading.Lock()
        self._wake.acquire()

    def run(self) -> None:
        while not self._wake.acquire(timeout=TICK_SECONDS) and not self._is_ended:
            self._task.draw()

    def stop(self) -> None:
        self._is_ended = True
        if self._wake.locked():
            self._wake.release()
        if self.is_alive():
            self.join()


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
