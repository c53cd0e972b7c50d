"""Starts programs and waits for them, and recovers the hardware when anything goes wrong."""

import atexit
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ...errors import DeviceError
from ...hardware import design, registers
from ...hardware.jobs.program import PROGRAM_ERROR_TEXT, SequencerRegister, Waiting
from ...support.progress import advance
from ..backend import Meter
from .buffers import QUICKLY_SYNCED_BYTES, Buffers, buffer_of, staging_bytes
from .cells import Cells
from .platform import Platform
from .polling import FREE_POLLS, poll
from .program import Program, base_of

DEFAULT_TIMEOUT = 5.0
SLOWEST_PACE = 4  # how many times its expected cycles a step gets before the timeout starts
POLLS_PER_CHECK = 8  # of the state, for each read of the count of finished steps
_QUICK_POLLS = range(4)  # a small job ends sooner than a watch on it could be set up

# As plain integers, which are several times quicker to look up than the members of an enum.
_IP_START = int(registers.Control.START)
_IDLE = int(registers.Control.IDLE)
_STATE = int(SequencerRegister.STATE)
_START = int(SequencerRegister.START)
_CYCLES = int(SequencerRegister.CYCLES)
_STEPS_DONE = int(SequencerRegister.STEPS_DONE)
_WAITING = int(SequencerRegister.WAITING)
_RESULTS = int(SequencerRegister.RESULT0), int(SequencerRegister.RESULT1)
_STEP_TIME = int(SequencerRegister.STEP_TIME)
# The other fields of the state.
_ERROR_SHIFT, _ERROR_MASK = 8, 0xFF
_HIGH_CYCLES_SHIFT = 16

_ERROR_TEXT: dict[Any, str] = {**registers.ERROR_TEXT, **PROGRAM_ERROR_TEXT}
_WAITING_TEXT = {
    Waiting.IP: "the IP",
    Waiting.NETWORK: "the network block",
    Waiting.IN: "the input",
    Waiting.SIDE: "the side input",
    Waiting.WEIGHT: "the weights",
    Waiting.OUT: "the output",
    Waiting.FETCH: "the program itself",
}
OnEnd = Callable[[int, list[int]], None]  # takes a program's cycles, and its step times if it wanted them
_NO_MEMORY = np.empty(0, np.uint8)
# Runners whose program runs on, by the process that started it. This keeps their buffers alive meanwhile.
_detached: dict["Runner", int] = {}


class Runner:
    """Runs one program at a time: `run`, or `start` and then `finish` with `recover` in a `finally`.

    In place of `finish`, `detach` leaves the program running past the end of its operation.
    """

    def __init__(self, overlay: Any, platform: Platform, buffers: Buffers) -> None:
        self.timeout = DEFAULT_TIMEOUT
        self.meter = Meter()
        self.clock_mhz: float | None = None  # as the last reset found it
        self.resets = 0  # so far. Each one loses the weights on the chip
        self._platform = platform
        self._buffers = buffers
        self._cells = Cells(overlay, platform)
        self.network_mmio = self._cells.network
        self._running_mark = platform.running_mark()

        self._memory = _NO_MEMORY  # for programs. It is not in the pool, so a large job cannot crowd it out
        self._stored: Program | None = None  # the one that is in that memory
        self._program = Program()  # the one that was last started
        self._on_end: OnEnd | None = None  # if that program is detached
        self._wants_step_times = False
        self._in_flight: list[Any] = []  # keeps buffers alive until the sequencer has stopped
        self._is_unfinished = True  # a program or a reset has begun, and has not ended well

        self._pynq_dma: Any = None
        self.reset()  # first, because pynq's DMA driver spins for ever on a channel halted by an error
        self._pynq_dma = getattr(overlay, design.DMA.name)

    @property
    def needs_reset(self) -> bool:
        """Whether the hardware may not be as this runner's last program left it."""
        return (
            self._is_unfinished
            or self._process != os.getpid()  # a forked child must not pass for its parent
            or self._platform.clock_has_changed()
            or not self._cells.is_marked()
        )

    def run(self, program: Program) -> None:
        try:
            self.start(program)
            self.finish()
        finally:
            self.recover()

    def run_in_place(self, program: Program) -> None:
        """Runs a program on arrays that the host may have written, and may then read."""
        buffers = _buffers_of(program)
        for buffer in buffers:
            buffer.flush()
        self.run(program)
        for index in program.written:
            buffers[index].invalidate()

    def start(self, program: Program) -> None:
        """In a stream, the fabric idles from the wait to the last write, so nothing else goes between."""
        buffers, cells = _buffers_of(program), self._cells
        if program.pinned:
            memory, base = program.pinned
        else:
            if self._on_end:
                self.join()
            if self._stored is not program:
                self._store(program)
            memory, base = self._memory, self._base
        self._is_unfinished = True
        self._in_flight = [memory, *buffers, *self._in_flight]
        self._running_mark[0] = cells.mark
        on_end, starts_ip = self._on_end, program.last_ip_step is not None

        if on_end:
            timing = self._wait_for_detached()
        if starts_ip:
            cells.ip.write(registers.CONTROL, _IP_START)
        cells.sequencer.write(_START, base)

        self._program = program
        meter = self.meter
        meter.starts += 1
        meter.transfers += program.transfers
        if on_end:
            self._in_flight = [memory, *buffers]
            del _detached[self]
            on_end(*timing)

    def detach(self, on_end: OnEnd, wants_step_times: bool) -> None:
        """Lets the started program run on. The next start, or `join`, waits for it and then calls `on_end`.

        After a reset, `on_end` is never called.
        """
        self._on_end, self._wants_step_times = on_end, wants_step_times
        _detached[self] = os.getpid()
        self._is_unfinished = False

    def join(self) -> None:
        """Waits for the detached program, if there is one. Like `finish`, it needs `recover` after it."""
        if on_end := self._on_end:
            self._is_unfinished = True
            on_end(*self._wait_for_detached())
            del _detached[self]
            self._note_stopped()

    def stop_detached(self) -> None:
        """Stops the detached program, if there is one, before its buffers or the bitstream go."""
        if self._on_end:
            self._is_unfinished = True
            self.recover()

    def stop_at_exit(self) -> None:
        with self._platform.new_lock().held():
            self.stop_detached()

    def pin(self, program: Program) -> None:
        """Gives a program memory of its own, so that the fabric need not wait for a copy when it starts."""
        memory = self._buffers.allocate(len(program.image))
        program.pinned = memory, _written(program, memory)

    def is_busy(self) -> bool:
        return not self._cells.sequencer.read(_STATE) & _IDLE

    def steps_done(self) -> int:
        """Reading this, like any of the sequencer's registers, shows a program that its host is alive."""
        return self._cells.sequencer.read(_STEPS_DONE)

    def finish(self, timeout: float | None = None) -> int:
        """Waits for the program. Returns its cycles, and adds them to the meter."""
        read = self._cells.sequencer.read
        for _ in _QUICK_POLLS:
            state = read(_STATE)
            if state & _IDLE:
                advance(self._program.work)
                break
        else:
            watch = self._platform.waiting.time(self._wait, self.timeout if timeout is None else timeout)
            watch.count(self._program.steps_run)
            state = watch.state
        cycles = self._cycles_unless_failed(state)
        if cycles:  # the simulated HLS form has no clock
            self.meter.cycles = (self.meter.cycles or 0) + cycles
        self._note_stopped()
        return cycles

    def recover(self) -> None:
        """Resets the hardware if a program was left unfinished, by Ctrl-C or any other cause."""
        if self._is_unfinished:
            with suppress(DeviceError):  # the first error says more, and the next operation tries again
                self.reset()

    def result(self, word: int = 0) -> int:
        """The largest value, as an unsigned number, that the last program's measured jobs gave."""
        return self._cells.sequencer.read(_RESULTS[word])

    def step_times(self) -> list[int]:
        """The cycle in which each timed step of the last program ended. They can be read once."""
        return [self._cells.sequencer.read(_STEP_TIME) for _ in range(self._program.timed_steps)]

    def reset(self) -> None:
        """Stops everything, and leaves the IP idle and both channels of the DMA running."""
        self._is_unfinished = True
        self._on_end = None
        self.resets += 1
        self._process = os.getpid()
        self._stored = None
        self.clock_mhz = self._platform.running_clock_mhz()
        self._cells.reset(self.timeout)
        _detached.pop(self, None)
        if self._pynq_dma:  # tells pynq's driver of the reset
            self._pynq_dma.sendchannel.start()
            self._pynq_dma.recvchannel.start()
        self._note_stopped()

    def close(self) -> None:
        self.stop_detached()
        self._stored = None
        self._memory = _NO_MEMORY

    def _note_stopped(self) -> None:
        self._running_mark[0] = 0
        self._in_flight = []
        self._is_unfinished = False

    def _store(self, program: Program) -> None:
        """Copies a program to memory that is not much longer, since a flush takes all of it."""
        self._stored = None
        size = len(program.image)
        if not size <= len(self._memory) <= max(QUICKLY_SYNCED_BYTES, 2 * size):
            self._memory = self._buffers.allocate(staging_bytes(size))
        self._base = _written(program, self._memory)
        self._stored = program

    def _wait_for_detached(self) -> tuple[int, list[int]]:
        self._on_end = None
        cycles = self._cycles_unless_failed(self._platform.waiting.time(self._wait, self.timeout).state)
        return cycles, self.step_times() if cycles and self._wants_step_times else []

    def _cycles_unless_failed(self, state: int) -> int:
        if code := (state >> _ERROR_SHIFT) & _ERROR_MASK:
            raise self._failure(code)
        return (state >> _HIGH_CYCLES_SHIFT) << 32 | self._cells.sequencer.read(_CYCLES)

    def _wait(self, timeout: float) -> "_ProgramWatch":
        """Waits until the sequencer is idle.

        Each step gets its own allowance, so a hang shows as soon in a long program as in a short one.
        """
        watch = _ProgramWatch(self, self._program, self._cells)
        free_polls = FREE_POLLS + SLOWEST_PACE * self._program.longest_step_cycles // registers.POLL_CYCLES
        while not watch.state & _IDLE:
            if not poll(watch.has_moved_on, timeout, free_polls):
                raise DeviceError(
                    f"timed out after {timeout:g} s in {self._present_step()}, waiting for {self._awaited()}"
                )
        return watch

    def _failure(self, code: int) -> DeviceError:
        block = "the sequencer" if code in PROGRAM_ERROR_TEXT else self._awaited()
        cause = _ERROR_TEXT.get(code, "a fault of the ring")
        return DeviceError(f"in {self._present_step()}, {block} reports error {code}: {cause}")

    def _present_step(self) -> str:
        return self._program.describe_step(self.steps_done())

    def _awaited(self) -> str:
        """Names what the present step has not finished, or the block that has failed in it."""
        waiting = self._cells.sequencer.read(_WAITING)
        return " and ".join(text for part, text in _WAITING_TEXT.items() if waiting & part) or "memory"


class _ProgramWatch:
    """Follows a running program, and advances the progress bar by each step's share of its work."""

    def __init__(self, runner: Runner, program: Program, cells: Cells) -> None:
        self._runner = runner
        self._program = program
        self._read = cells.sequencer.read
        self.state = 0
        self._polls = 0
        self._steps_done = 0

    def has_moved_on(self) -> bool:
        """Polls once. True if the program has ended, or is seen to have finished more steps."""
        self.state = self._read(_STATE)
        if self.state & _IDLE:
            return True
        self._polls += 1
        if self._polls % POLLS_PER_CHECK:
            return False
        return self.count(self._runner.steps_done()) > 0

    def count(self, steps_done: int) -> int:
        """Returns how many of the steps are new."""
        new_steps = steps_done - self._steps_done
        self._steps_done = steps_done
        if new_steps and self._program.work:
            advance(self._program.work * new_steps / self._program.steps_run)
        return new_steps


@atexit.register
def _stop_detached_programs() -> None:
    """Python frees buffers as it exits, even those of a stream that nobody closed."""
    for runner, process in list(_detached.items()):
        if process == os.getpid():
            runner.stop_at_exit()


def _written(program: Program, memory: np.ndarray) -> int:
    """Copies a program to DMA memory, and returns its address as the sequencer takes it."""
    memory[: len(program.image)] = program.image
    buffer = buffer_of(memory)
    buffer.flush()
    return base_of(buffer)


def _buffers_of(program: Program) -> list[Any]:
    buffers = program.buffers()
    if None in buffers:
        raise DeviceError("a program outlived one of its buffers")
    return buffers
