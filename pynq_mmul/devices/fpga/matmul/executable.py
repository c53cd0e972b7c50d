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
from .engine import MatmulEngine
from .launch import TimedPrograms
from .locations import Locator
from .schedule import Schedule
from .scheduler import Scheduler
from .slot import FpgaSlot

STAGED_BYTES = 4 << 20  # of each operand of a product in one launch, and of its result
MIN_STAGED_BYTES = 1024
CACHED_SCHEDULES = 32
CALLS_ON_A_SMALL_BUDGET = 32


class _Budget:
    """The bytes that a staged piece may take. It shrinks while contiguous memory is short.

    A failed allocation empties the pool, so the full size is tried again only now and then.
    """

    def __init__(self) -> None:
        self._bytes, self._calls_left = STAGED_BYTES, 0

    def for_next_call(self) -> int:
        if self._calls_left:
            self._calls_left -= 1
        else:
            self._bytes = STAGED_BYTES
        return self._bytes

    def shrink(self) -> bool:
        """False if it is as small as it can be."""
        if self._bytes <= MIN_STAGED_BYTES:
            self._calls_left = 0
            return False
        self._bytes //= 4
        self._calls_left = CALLS_ON_A_SMALL_BUDGET
        return True


class FpgaExecutable(Executable):
    """A graph on the matmul engine, with a schedule for each way that recent calls stored their arrays."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        self._engine = engine
        self._locator = Locator(engine.sizes, engine.buffers, graph)
        self._scheduler = Scheduler(engine, graph)
        self._schedule = lru_cache(CACHED_SCHEDULES)(self._scheduler.schedule)
        self._last_schedule: Schedule | None = None
        self._last_arguments: list[tuple[weakref.ref[Any], tuple[int, ...]]] = []  # with their strides
        self.last_timed: Schedule | TimedPrograms | None = None  # what ran last, in a call or in a slot
        self._earlier_cycles: list[int] = []  # of what ran before the buffers were returned
        self._budget = _Budget()
        self._is_one_product = graph.is_one_product
        if not self._is_one_product:
            self._scheduler.pack_weights(STAGED_BYTES)
        engine.buffers.borrowers.add(self)

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        engine, arguments = self._engine, [*inputs, *outputs]
        while True:
            try:
                schedule = self.last_timed = self._schedule_for(arguments)
                return schedule.run(engine.runner, engine.store, arguments)
            except OutOfContiguousMemory:
                self._last_schedule = None
                if not (engine.drop_copies() or self._budget.shrink()):
                    raise

    def new_slot(self) -> Slot:
        """A run that is too large to be one launch overlaps its own blocks instead."""
        with suppress(OutOfContiguousMemory):
            if launch := self._scheduler.private_launch(STAGED_BYTES):
                return FpgaSlot(self, self._engine, launch)
        return super().new_slot()

    @property
    def cycles(self) -> list[int] | None:
        cycles = self.last_timed.cycles() if self.last_timed else self._earlier_cycles
        return cycles if len(cycles) == len(self.graph.operations) else None

    def return_buffers(self) -> None:
        """Lets go of the pool's memory. The next run makes its schedule again."""
        self._earlier_cycles = self.cycles or []
        self._last_schedule = self.last_timed = None
        self._schedule.cache_clear()
        if self._is_one_product:  # a network keeps its tape, which takes long to make
            self._scheduler.forget_plans()

    def _schedule_for(self, arguments: Sequence[Any]) -> Schedule:
        """An array never moves, so the same ones as last time, with the same strides, need no locating."""
        if self._last_schedule:
            for argument, (last, strides) in zip(arguments, self._last_arguments):  # noqa: B905
                if argument.strides != strides or last() is not argument:
                    break
            else:
                return self._last_schedule
        self._last_schedule = None
        schedule = self._schedule(self._locator.locate(arguments), self._budget.for_next_call())
        if self._is_one_product:  # a network's arrays are new in every call
            self._last_arguments = [(weakref.ref(argument), argument.strides) for argument in arguments]
            self._last_schedule = schedule
        return schedule
