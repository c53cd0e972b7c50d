"""The one timer. Rivals take turns, so that a machine whose speed drifts treats them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

ROUNDS = 5
TURN_SECONDS = 0.1


@dataclass(frozen=True)
class Timing:
    first: float  # the seconds of the run that warmed up, which is not among `runs`
    runs: list[float]

    @property
    def best(self) -> float:
        return min(self.runs)

    @property
    def median(self) -> float:
        return statistics.median(self.runs)


def time_in_turns(
    calls: Mapping[str, Callable[[], Any]],
    rounds: int = ROUNDS,
    turn_seconds: float = 0.0,
    check: Callable[[str, Any], object] | None = None,
) -> dict[str, Timing]:
    """Runs each call once to warm up, and then gives each `rounds` turns.

    A turn repeats its call until `turn_seconds` have passed, so by default it is one run. `check` gets the
    name and result of every run, off the clock.
    """

    def seconds_of(name: str) -> float:
        call, started = calls[name], time.perf_counter()
        result = call()
        seconds = time.perf_counter() - started
        if check:
            check(name, result)
        return seconds

    timings = {name: Timing(seconds_of(name), []) for name in calls}
    for _ in range(rounds):
        for name, timing in timings.items():
            if turn_seconds and len(calls) > 1:
                time.sleep(turn_seconds)  # the last rival's BLAS or OpenMP threads spin for a while
            turn_ends = time.perf_counter() + turn_seconds
            timing.runs.append(seconds_of(name))
            while time.perf_counter() < turn_ends:
                timing.runs.append(seconds_of(name))
    return timings


def best_seconds(rivals: Mapping[str, Callable[[], object]], quick: bool = False) -> dict[str, float]:
    """Each rival's shortest run."""
    timings = time_in_turns(rivals, 1) if quick else time_in_turns(rivals, ROUNDS, TURN_SECONDS)
    return {name: timing.best for name, timing in timings.items()}


def rate(work: float, seconds: float | None) -> str:
    """Work a second, to three digits or a whole number; a dash for a rival that did not run."""
    if seconds is None:
        return "-"
    return f"{work / seconds:,.0f}" if work / seconds >= 100 else f"{work / seconds:.3g}"


def speed_up(seconds: Mapping[str, float], ours: str, rival: str) -> str:
    """A sentence on how many times as fast as `rival` `ours` is."""
    if rival not in seconds:
        return f"{rival} did not run."
    return f"{ours} is {seconds[rival] / seconds[ours]:.1f}x {rival}."
