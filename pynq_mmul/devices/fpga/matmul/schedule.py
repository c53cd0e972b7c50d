"""A schedule: the launches of one call, for arrays that are stored in a given way."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..buffers import DmaBuffer
from ..runner import Runner
from .launch import Launch
from .weight_store import Residence, WeightStore


@dataclass
class Schedule:
    """Launches that run in turn. It keeps none of the caller's arrays alive, so it can be cached."""

    first: Launch
    later: list[Launch]
    flushed: list["weakref.ref[DmaBuffer]"]  # the caller's buffers that the fabric uses
    invalidated: list["weakref.ref[DmaBuffer]"]  # those of them that it writes
    b_residence: "weakref.ref[Residence] | None"  # if the call is a product whose B stays on the chip

    def run(self, runner: Runner, store: WeightStore, arguments: Sequence[Any]) -> None:
        """While one launch runs, the host collects the one before it and stages the one after it."""
        buffer: Any
        for buffer in self.flushed:
            buffer().flush()  # even a result, or the cache could later write the host's old values over it
        b_residence = self.b_residence() if self.b_residence else None
        store.begin(runner.resets)
        last = self.first
        if staying := b_residence or last.tape_residence:
            store.note_use(staying)

        try:
            if last.copies_in:
                last.stage(arguments)
            running = last.claim_ring(store, b_residence)
            running.start(runner)
            for launch in self.later:
                launch.stage(arguments)
                upcoming = launch.claim_ring(store, b_residence)
                running.finish(runner)
                upcoming.start(runner)
                last.collect(arguments)
                last, running = launch, upcoming
            running.finish(runner)
        except BaseException:
            runner.recover()
            raise
        store.end(runner.resets)

        if last.copies_out:
            last.collect(arguments)
        for buffer in self.invalidated:
            buffer().invalidate()

    def cycles(self) -> list[int]:
        """Those of each operation over all its launches, when their programs first ran."""
        each = [launch.programs.cycles() for launch in (self.first, *self.later) if launch.programs]
        return np.sum(each, axis=0).tolist() if len(set(map(len, each))) == 1 else []
