"""A launch: one block of a call in real memory, with the host's copies before and after its programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...weights import values_of
from ..buffers import DmaBuffer
from ..program import Program
from ..runner import Runner
from .blocks import Index
from .folding import copy_pixels
from .weight_store import Residence, WeightStore

IMAGE_RANK = 4


@dataclass
class CopyIn:
    """From a piece of one of the call's arguments to DMA memory."""

    argument: int
    index: Index
    write: Callable[[np.ndarray], None]  # puts the piece in DMA memory
    transposed: bool = False  # the argument's last two axes are swapped before it is indexed
    zeroed: np.ndarray | None = None  # padding that counts toward the sums

    def run(self, arguments: Sequence[Any]) -> None:
        source = values_of(arguments[self.argument])
        if self.transposed:
            source = source.swapaxes(-1, -2)
        if self.index:
            source = source[self.index]
        self.write(source)
        if self.zeroed is not None:
            self.zeroed[...] = 0


@dataclass
class CopyOut:
    """From DMA memory to a piece of one of the call's outputs."""

    argument: int
    index: Index
    source: np.ndarray


class TimedPrograms:
    """Programs that run one after another. Their first run notes when each operation ends.

    `ends` are the numbers of steps up to the end of each operation. Those that share steps end together.
    """

    def __init__(self, programs: list[Program], ends: Sequence[int]) -> None:
        *self._earlier, self.last = programs
        self._ends = ends
        self._timings: dict[Program, tuple[list[int], int]] = {}  # the ends within a program, and its own

    def start(self, runner: Runner) -> None:
        for program in self._earlier:
            runner.start(program)
            self._note_times(runner, program, runner.finish())
        runner.start(self.last)

    def finish(self, runner: Runner) -> int:
        """Returns the cycles of the last program."""
        cycles = runner.finish()
        if self.last not in self._timings:
            self._note_times(runner, self.last, cycles)
        return cycles

    def detach(self, runner: Runner, on_end: Callable[[int], None]) -> None:
        """In place of `finish`, lets the last program run on. `on_end` will get its cycles."""

        def note_end(cycles: int, step_times: list[int]) -> None:
            self._timings.setdefault(self.last, (step_times, cycles))
            on_end(cycles)

        runner.detach(note_end, wants_step_times=self.last not in self._timings)

    def cycles(self) -> list[int]:
        """Those of each operation, or none if the sequencer could not time them all."""
        times, elapsed = [], 0
        for step_times, total in self._timings.values():
            times += [elapsed + time for time in step_times]
            elapsed += total
        distinct_ends = sorted(set(self._ends))
        if not elapsed or len(times) + 1 != len(distinct_ends):
            return []
        time_at = dict(zip(distinct_ends, [*times, elapsed], strict=True))
        return np.diff([0, *(time_at[end] for end in self._ends)]).tolist()

    def _note_times(self, runner: Runner, program: Program, cycles: int) -> None:
        self._timings[program] = (runner.step_times() if cycles else []), cycles


# The programs of a launch, given the fields of a `RingPlace`.
ProgramsAt = Callable[[int, int | None, bool], TimedPrograms]


@dataclass
class Launch:
    """A block in memory. It is run by `stage`, `claim_ring`, the programs that this gives, and `collect`."""

    programs_at: ProgramsAt
    span: int  # the tiles of the ring that its weights pass through
    tape_residence: Residence | None  # if its tape can stay on the chip
    memory: list[np.ndarray]  # keeps its staging buffers alive
    copies_in: list[CopyIn]
    flushed: list[DmaBuffer]
    invalidated: list[DmaBuffer]
    copies_out: list[CopyOut]
    programs: TimedPrograms | None = None  # of the last run

    def stage(self, arguments: Sequence[Any]) -> None:
        for copy in self.copies_in:
            copy.run(arguments)
        for buffer in self.flushed:
            buffer.flush()

    def claim_ring(self, store: WeightStore, b_residence: Residence | None = None) -> TimedPrograms:
        """Makes room for its weights on the chip, and returns the programs for that place.

        `b_residence` is that of a product's B, if it stays on the chip.
        """
        if b_residence:
            b_start, is_loaded = store.place(b_residence)
            span_start = store.make_room(self.span, sparing=b_residence)
            self.programs = self.programs_at(span_start, b_start, is_loaded)
        elif self.tape_residence:
            span_start, is_loaded = store.place(self.tape_residence)
            self.programs = self.programs_at(span_start, None, is_loaded)
        else:
            self.programs = self.programs_at(store.make_room(self.span), None, False)
        return self.programs

    def collect(self, arguments: Sequence[Any]) -> None:
        for buffer in self.invalidated:
            buffer.invalidate()
        for copy in self.copies_out:
            if copy.source.ndim == IMAGE_RANK:  # a segmenter's has few channels
                copy_pixels(arguments[copy.argument][copy.index], copy.source)
            else:
                arguments[copy.argument][copy.index] = copy.source
