"""Runs a model on one feed after another, with the host's work hidden behind the device's.

While the device runs feed n, the host collects the outputs of n - 1, the caller uses them, and the host
stages n + 1. No lock is held while the caller's code runs. An abandoned stream leaves nothing to undo: its
last run ends by itself, and the device's next operation waits for that.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import cycle
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

from ..devices.executable import Slot
from .plan import Plan
from .stages import DeviceStage

Feed = Mapping[str, Any]
Values = dict[Any, Any]
Lane = WeakKeyDictionary[DeviceStage, Slot]  # the buffers of one run: a slot for each stage that it has met


def run_overlapped(
    feeds: Iterator[Feed],
    choose_plan: Callable[[Feed], Plan],
    operate: Callable[[Callable[[], Any]], Any],
    lanes: Sequence[Lane],
) -> Iterator[Values]:
    """Yields what `Plan.run` returns for each feed. An error comes after the results of all earlier feeds.

    `operate` calls a function as one operation of the device. The runs take turns with two `lanes`.
    """

    def follow(earlier: _Run | None, feed: Feed, lane: Lane) -> _Run:
        """Starts a run, and then finishes the one before it."""
        run = _Run(_run_plan(choose_plan, feed, lane))
        run.advance()
        if earlier:
            earlier.finish(run)
        return run

    latest: _Run | None = None
    failure: Exception | None = None
    for lane in cycle(lanes):
        try:
            feed = next(feeds)
        except StopIteration:
            break
        except Exception as error:
            failure = error
            break
        earlier = latest
        latest = operate(partial(follow, latest, feed, lane))
        if earlier:
            yield earlier.result()
        if latest and latest.error:
            break
    if latest:
        operate(latest.finish)
        yield latest.result()
    if failure:
        raise failure


class _Run:
    """One feed on its way through a plan. It pauses each time that it has started the device."""

    def __init__(self, pauses: Iterator[Values | None]) -> None:
        self._pauses = pauses
        self._values: Values = {}
        self.error: Exception | None = None

    def advance(self) -> bool:
        """Goes on to its next start of the device. False if it has ended instead."""
        try:
            for values in self._pauses:
                if values is None:
                    return True
                self._values = values
        except Exception as error:
            self.error = error
        return False

    def finish(self, following: "_Run | None" = None) -> None:
        """In a model of several starts, it takes turns on the device with the following run."""
        while self.advance():
            if following:
                following.advance()

    def result(self) -> Values:
        if self.error:
            raise self.error
        return self._values


def _run_plan(choose_plan: Callable[[Feed], Plan], feed: Feed, lane: Lane) -> Iterator[Values | None]:
    """Yields None after each start of the device, and then the values."""
    plan, nodes_seconds = choose_plan(feed), 0.0
    values = plan.first_values(feed)
    for name in plan.read_after_first_start.intersection(feed):
        values[name] = deepcopy(values[name])
    for stage in plan.stages:
        if isinstance(stage, DeviceStage):
            if stage not in lane:
                lane[stage] = stage.executable.new_slot()
            slot = lane[stage]
            slot.stage(stage.input_arrays(values))
            slot.start()
            yield None
            slot.wait()
            values |= stage.results(slot.collect())
        else:
            started = perf_counter()
            values |= stage.run(values)
            nodes_seconds += perf_counter() - started
        plan.forget_inputs(stage, values)
    plan.nodes_seconds = nodes_seconds
    yield values
