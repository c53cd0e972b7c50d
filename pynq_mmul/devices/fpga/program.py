"""A list of jobs with their transfers, in the form that the sequencer reads from memory."""

import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ...hardware.jobs.identify import IDENTIFY
from ...hardware.jobs.program import (
    BUFFER,
    BURST_BEATS,
    MAX_BUFFERS,
    MAX_TIMED_STEPS,
    NETWORK_JOB_BEATS,
    STEP_BEATS,
    TRANSFER,
    TRANSFER_BEATS,
    JobFlag,
)
from ...hardware.layout import Job
from ...hardware.registers import BEAT_BYTES, JOB_BEATS
from .buffers import DmaBuffer, buffer_of

STEP_BYTES = STEP_BEATS * BEAT_BYTES
MAX_STEPS = BUFFER.limit("loop_last") - 1
MAX_TRANSFER_AXES = 2  # beyond its contiguous runs
_BEAT_WORDS = BEAT_BYTES // 4
_STEP = struct.Struct(f"<{STEP_BYTES // 4}I")
_IP_JOB = _BEAT_WORDS * (STEP_BEATS - JOB_BEATS)  # the word of a step at which it begins
_PRESENT, _LAST, _MEASURED, _TIMED = map(
    int, (JobFlag.PRESENT, JobFlag.LAST, JobFlag.MEASURED, JobFlag.TIMED)
)


class Program:
    """Steps run in order, and each may read what the one before it wrote.

    A program keeps no buffer alive, so it can be cached. Whoever runs it holds the arrays, flushes what
    the host wrote before, and invalidates what the host reads afterwards.
    """

    def __init__(self) -> None:
        self.longest_step_cycles = 0
        self.work: float = 0  # in the unit of the progress bar that it runs under
        self.transfers = 0
        self.timed_steps = 0
        self.last_ip_step: int | None = None
        self.written: set[int] = set()  # indices into `buffers`
        self.pinned: tuple[np.ndarray, int] | None = None  # its own memory and address, from `Runner.pin`
        self._steps: list[list[int]] = []
        self._names: list[str] = []
        self._buffers: list[weakref.ref[DmaBuffer]] = []
        self._entries: list[dict[str, int]] = []
        self._loop, self._repeats = range(0), 0
        self._times = 1  # that the steps now being added will run

    def add(
        self,
        job: Job | None = None,
        *,
        network: Job | None = None,
        source: np.ndarray | None = None,
        side: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        target: np.ndarray | None = None,
        cycles: int = 0,
        work: float = 0,
        measured: bool = False,
        timed: bool = False,
        name: str = "",
    ) -> "Program":
        """Adds a step with a job for the IP, for the network block, or for both.

        The arrays are views of DMA buffers. `source`, `side` and `weights` go to the IP's three inputs in C
        order, and its output goes to `target`. A view may have two strided axes beyond its contiguous run.
        Its start, its strides, and its runs if there are several, are multiples of 16 bytes.

        `cycles` is an upper estimate, from which the timeout follows. The results of a `measured` job count
        toward `Runner.result`, and the end of a `timed` step shows in `Runner.step_times`.
        """
        if len(self._steps) >= MAX_STEPS:
            raise ValueError(f"a program holds at most {MAX_STEPS:,} steps")
        timed = timed and self.timed_steps < MAX_TIMED_STEPS
        words = _job_words(network, NETWORK_JOB_BEATS)
        for view, written in ((source, False), (side, False), (weights, False), (target, True)):
            words += _padded([] if view is None else self._transfer(view, written), TRANSFER_BEATS)
        words += _job_words(job, JOB_BEATS)
        words[_IP_JOB] |= _MEASURED * measured | _TIMED * timed
        if job:
            self.last_ip_step = len(self._steps)
        self._steps.append(words)
        self._names.append(name or " and ".join(part.format.name for part in (job, network) if part))
        self.longest_step_cycles = max(self.longest_step_cycles, cycles)
        self.work += work * self._times
        self.timed_steps += timed * self._times
        return self

    @contextmanager
    def repeat(self, times: int) -> Iterator[None]:
        """The steps that are added in the block run `times` times, which is 1 or more. There is one loop."""
        if self._loop or not 0 <= times - 1 <= BUFFER.limit("repeats"):
            raise ValueError(f"a program has one loop, which runs 1 to 2**32 times, not {times:,}")
        first, self._times = len(self._steps), times
        yield
        self._loop, self._repeats, self._times = range(first, len(self._steps)), times - 1, 1

    def __len__(self) -> int:
        """The steps that are stored."""
        return len(self._steps)

    @property
    def steps_run(self) -> int:
        return len(self._steps) + self._repeats * len(self._loop)

    def describe_step(self, steps_done: int) -> str:
        """Names the step that follows so many others."""
        index = steps_done = min(steps_done, self.steps_run - 1)
        if self._loop and steps_done >= self._loop.start:
            index -= len(self._loop) * min((steps_done - self._loop.start) // len(self._loop), self._repeats)
        return f"step {steps_done + 1:,} of {self.steps_run:,} ({self._names[index]})"

    def buffers(self) -> list[DmaBuffer | None]:
        """None stands for one that has been freed, after which the program must not run."""
        return [buffer() for buffer in self._buffers]

    @cached_property
    def image(self) -> np.ndarray:
        """The bytes in memory. No step may be added once this has been read."""
        steps, last = [list(words) for words in self._steps], self.last_ip_step
        if last is not None and last in self._loop and self._repeats:  # the IP must follow it round again
            steps.append(_padded([], STEP_BEATS - JOB_BEATS) + _job_words(IDENTIFY.job(), JOB_BEATS))
            last = -1
        if last is not None:
            steps[last][_IP_JOB] |= _LAST
        loop = {"loop_first": self._loop.start + 1, "loop_last": self._loop.stop, "repeats": self._repeats}
        header = BUFFER.pack(beats=STEP_BEATS * (1 + len(steps)), **loop)
        for index, entry in enumerate(self._entries):
            header += BUFFER.pack(**entry, writable=index in self.written)
        return np.frombuffer(
            b"".join(_STEP.pack(*words) for words in [_padded(header, STEP_BEATS), *steps]), "u1"
        )

    def _transfer(self, view: np.ndarray, written: bool) -> list[int]:
        buffer = buffer_of(view)
        run, axes = contiguous_runs(view.shape, view.strides, view.itemsize)
        (groups, group_stride), (runs, stride) = [(1, 0), (1, 0), *axes][-2:]
        offset = buffer.offset_of(view)
        in_whole_beats = [offset, stride, group_stride, run if axes else 0]
        if (
            len(axes) > MAX_TRANSFER_AXES
            or not view.size
            or any(size % BEAT_BYTES for size in in_whole_beats)
        ):
            raise ValueError(
                f"the sequencer cannot move a view of shape {view.shape} and strides {view.strides}"
            )
        self.transfers += self._times
        wrap = TRANSFER.limit("stride") + 1
        return TRANSFER.pack(
            buffer=self._number(buffer, written),
            offset=offset // BEAT_BYTES,
            run_beats=-(-run // BEAT_BYTES),
            last_byte=(run - 1) % BEAT_BYTES,
            more_runs=runs - 1,
            more_groups=groups - 1,
            stride=stride // BEAT_BYTES % wrap,
            jump=(group_stride - (runs - 1) * stride) // BEAT_BYTES % wrap,
        )

    def _number(self, buffer: DmaBuffer, written: bool) -> int:
        known = weakref.ref(buffer)
        if known not in self._buffers:
            if len(self._buffers) == MAX_BUFFERS:
                raise ValueError(f"a program reaches at most {MAX_BUFFERS} buffers")
            self._buffers.append(known)
            self._entries.append({"base": base_of(buffer), "beats": buffer.nbytes // BEAT_BYTES})
        index = self._buffers.index(known)
        if written:
            self.written.add(index)
        return 1 + index


def base_of(buffer: DmaBuffer) -> int:
    """Its address as the sequencer takes it. pynq's buffers start on a page."""
    return buffer.device_address // (BURST_BEATS * BEAT_BYTES)


def contiguous_runs(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[int, list[tuple[int, int]]]:
    """The bytes in each contiguous run of a view, and each other axis's count and stride, outermost first."""
    axes = [(itemsize, 1)]
    for count, stride in zip(shape[::-1], strides[::-1], strict=True):
        inner_count, inner_stride = axes[-1]
        if stride == inner_count * inner_stride:
            axes[-1] = inner_count * count, inner_stride
        elif count > 1:
            axes.append((count, stride))
    return axes[0][0], axes[:0:-1]


def _job_words(job: Job | None, beats: int) -> list[int]:
    return _padded([job.format.opcode | _PRESENT, *job.words] if job else [], beats)


def _padded(words: list[int], beats: int) -> list[int]:
    return words + [0] * (_BEAT_WORDS * beats - len(words))
