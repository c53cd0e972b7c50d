"""Adds up the time that is spent in chosen calls."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

Result = TypeVar("Result")


class Stopwatch:
    """A running total of seconds. A timed call within another counts once."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def time(self, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        """Calls `function`, and adds the time that it takes."""
        before, started = self.seconds, perf_counter()
        try:
            return function(*arguments, **keywords)
        finally:
            self.seconds = before + perf_counter() - started
