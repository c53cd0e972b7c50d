"""Messages and progress bars on standard error. Bars show in terminals and notebooks, and never in a pipe."""

import math
import sys
import threading
import time
from contextvars import ContextVar
from typing import Any

from .interrupts import AlwaysCalled

DELAY_SECONDS = 1.0  # shorter work shows no bar, and does not even import tqdm
TICK_SECONDS = 0.5

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


def say(text: str) -> None:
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
    through steps that take long. That costs about 0.1 ms, and a task without it about 1 us.
    """

    def __init__(self, task: str, total: float | None = None, unit: str = "", ticking: bool = False) -> None:
        self._task, self._total, self._unit, self._ticking = task, total, unit, ticking
        self._done: float = 0
        self._note = ""
        self._bar: Any = None
        self._ticker: threading.Thread | None = None
        self._outer: Progress | None = None

    def __enter__(self) -> "Progress":
        self._outer = _current.get()
        self._due = time.monotonic() + DELAY_SECONDS
        _current.set(self)
        if self._ticking and not self._outer and _is_watched():
            self._ended = threading.Event()
            self._ticker = threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()
        return self

    @AlwaysCalled
    def __exit__(self, *_: object) -> None:
        if _current.get() is self:
            _current.set(self._outer)
        if self._ticker:
            self._ended.set()
            if self._ticker.is_alive():
                self._ticker.join()
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: float = 1, note: str = "") -> None:
        self._done = min(self._done + count, self._total or math.inf)
        self._note = note or self._note
        if not self._ticker:
            self._draw()

    def clear(self) -> None:
        """Frees the bar's line for other text. The bar comes back when it is next drawn."""
        if self._outer:
            self._outer.clear()
        elif self._bar is not None:
            self._bar.clear()

    def _tick(self) -> None:
        while not self._ended.wait(TICK_SECONDS):
            self._draw()

    def _draw(self) -> None:
        if self._outer:
            self._outer.advance(0)
        elif time.monotonic() >= self._due and _is_watched():
            if self._bar is None:
                self._bar = self._new_bar()
            self._bar.set_postfix_str(self._note, refresh=False)
            self._bar.update(round(self._done) - self._bar.n)

    def _new_bar(self) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=self._task,
            total=self._total,
            initial=round(self._done),
            unit=f" {self._unit}",
            unit_scale=not self._total or self._total >= 10_000,
            bar_format=None if self._unit else "{desc}: {elapsed}{postfix}",
            miniters=0,
            smoothing=0,
            leave=False,
        )


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
