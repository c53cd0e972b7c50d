"""A graph, compiled for the matmul engine."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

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


class FpgaExecutable(Executable):
    """It has a schedule for each way in which its recent calls' arrays were stored."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        self._engine = engine
        self._locator = Locator(engine.engines, engine.buffers, graph)
        self._scheduler = Scheduler(engine, graph)
        self._schedule = lru_cache(CACHED_SCHEDULES)(self._scheduler.schedule)
        self._last_schedule: Schedule | None = None
        self._last_arguments: list[tuple[weakref.ref[Any], tuple[int, ...]]] = []  # with their strides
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
                self._last_schedule = None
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
        self._last_schedule = self.last_timed = None
        self._schedule.cache_clear()
        if self.graph.is_one_product:  # a network keeps its tape, which takes long to make
            self._scheduler.plan.cache_clear()

    def _schedule_for(self, arguments: Sequence[Any], budget: int) -> Schedule:
        """An array never moves, so the same ones as last time, with the same strides, need no locating."""
        if self._last_schedule:
            for argument, (last, strides) in zip(arguments, self._last_arguments):  # noqa: B905
                if argument.strides != strides or last() is not argument:
                    break
            else:
                return self._last_schedule
        self._last_schedule = None
        self._last_arguments = [(weakref.ref(argument), argument.strides) for argument in arguments]
        self._last_schedule = self._schedule(self._locator.locate(arguments), budget)
        return self._last_schedule
