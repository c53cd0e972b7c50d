"""A graph, compiled for the matmul engine."""

import operator
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ....graph.graph import Graph
from ...executable import Executable, Slot
from ..buffers import OutOfContiguousMemory
from .blocks import batch_blocks
from .engine import MatmulEngine
from .launch import TimedPrograms
from .locations import Locator
from .schedule import Schedule
from .scheduler import Scheduler
from .slot import FpgaSlot

STAGED_BYTES = 4 << 20  # of each operand of a product in one launch, and of its result
MIN_STAGED_BYTES = 1024
CACHED_SCHEDULES = 32


_strides_of = operator.attrgetter("strides")


class _Call(NamedTuple):
    """The arrays of a call, and the schedule that they got."""

    arguments: list["weakref.ref[Any]"]
    strides: list[tuple[int, ...]]
    schedule: Schedule


class FpgaExecutable(Executable):
    """It has a schedule for each way in which its recent calls' arrays were stored."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        self._engine = engine
        self._locator = Locator(engine.engines, engine.buffers, graph)
        self._scheduler = Scheduler(engine, graph)
        self._schedule = lru_cache(CACHED_SCHEDULES)(self._scheduler.schedule)
        self._last_call: _Call | None = None
        self.last_timed: Schedule | TimedPrograms | None = None  # what ran last, in a call or in a slot
        if not graph.is_one_product:  # packs the weights now, and not in the first run
            self._scheduler.plan(batch_blocks(graph, STAGED_BYTES)[0].graph, False)
        engine.buffers.borrowers.add(self)

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        engine, arguments, budget = self._engine, [*inputs, *outputs], STAGED_BYTES
        while True:
            try:
                schedule = self.last_timed = self._schedule_for(arguments, budget)
                return schedule.run(engine.runner, engine.store, arguments)
            except OutOfContiguousMemory:
                self._last_call = None
                if not engine.drop_copies():
                    if budget <= MIN_STAGED_BYTES:
                        raise
                    budget //= 4

    def new_slot(self) -> Slot:
        """A run that is too large to be one launch overlaps its own blocks instead."""
        with suppress(OutOfContiguousMemory):
            if launch := self._scheduler.private_launch(STAGED_BYTES):
                return FpgaSlot(self, self._engine, launch)
        return super().new_slot()

    @property
    def cycles(self) -> list[int] | None:
        cycles = self.last_timed.cycles() if self.last_timed else []
        return cycles if len(cycles) == len(self.graph.operations) else None

    def return_buffers(self) -> None:
        """Lets go of the pool's memory. The next run makes its schedule again."""
        self._last_call = self.last_timed = None
        self._schedule.cache_clear()
        if self.graph.is_one_product:  # a network keeps its tape, which takes long to make
            self._scheduler.plan.cache_clear()

    def _schedule_for(self, arguments: Sequence[Any], budget: int) -> Schedule:
        """An array never moves, so the same ones as last time, with the same strides, need no locating."""
        references, strides = [*map(weakref.ref, arguments)], [*map(_strides_of, arguments)]
        last = self._last_call
        # While an object has a weak reference, `weakref.ref` gives that very one again.
        if last and all(map(operator.is_, references, last.arguments)) and strides == last.strides:
            return last.schedule
        schedule = self._schedule(self._locator.locate(arguments), budget)
        self._last_call = _Call(references, strides, schedule)
        return schedule
