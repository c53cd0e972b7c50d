"""Counts the instructions that a Kria's processor would run for a call.

It works only under scripts/arm/python, whose emulator keeps the count.
"""

import cProfile
import ctypes
import gc
import os
import pstats
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import DeviceError
from ..hardware import design, registers
from ..hardware.jobs.program import SequencerRegister

READ_COUNT = ctypes.c_long(4242)  # the system call that scripts/arm/count.c answers
WARM_UP_CALLS = 2
MAX_POLL_INSTRUCTIONS = 100_000  # more than this between two reads of one register is work, not polling
SIMULATED_ACCESSES = ("read_registers", "write_registers", "flush", "invalidate")


class InstructionCounter:
    """The instructions of all threads, less those of the simulated board and of polling it.

    Make it before any thread starts: it pins the process to one core, because the count is not atomic.
    """

    def __init__(self) -> None:
        self._syscall = ctypes.CDLL(None).syscall
        self._count = ctypes.c_uint64()
        self._count_address = ctypes.byref(self._count)
        if not self._total():
            raise DeviceError("counting instructions needs the emulator: run this with scripts/arm/python")
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[os.getpid() % len(cores)]])
        self._left_out = 0
        self._last_access_end = 0
        self._polled: set[int] = set()  # the registers read since anything was last written
        # Each access of the last call: its address, any word read, and the instructions since the one before.
        self._accesses: list[tuple[int, Any, int]] = []

    def count(self, dev: Any, call: Callable[[], object], warm_up: int = WARM_UP_CALLS) -> int:
        """The instructions of one `call` on the open device `dev`, after `warm_up` others."""
        for _ in range(warm_up):
            call()
        with self._leaving_out_simulator(dev):
            before = self._total() - self._left_out
            call()
            return self._total() - self._left_out - before

    def count_idle(self, dev: Any, call: Callable[[], object], warm_up: int = WARM_UP_CALLS) -> int:
        """The instructions for which the fabric is idle, in a `call` that ends one program and starts one.

        The first is taken to end just after the host has last found it busy.
        """
        self.count(dev, call, warm_up)
        sequencer = dev.ip_dict[design.SEQUENCER.name]["phys_addr"]
        idle = 0
        for address, word, instructions_before in self._accesses:
            idle += instructions_before
            if address == sequencer + SequencerRegister.START:
                return idle
            if address == sequencer + SequencerRegister.STATE and not word[0] & registers.Control.IDLE:
                idle = 0
        raise ValueError("the call started no program")

    def profile(self, call: Callable[[], object]) -> pstats.Stats:
        """A profile of one `call`, whose "seconds" are thousands of instructions.

        It is rough for small functions, and shows the simulator under the names in SIMULATED_ACCESSES.
        """
        events = 0
        event_cost = 0.0

        def thousands() -> float:
            nonlocal events
            events += 1
            return (self._total() - events * event_cost) / 1000

        def empty_calls() -> None:
            for _ in range(1000):
                (lambda: None)()

        before = self._total()
        empty_calls()
        between = self._total()
        cProfile.Profile(thousands).runcall(empty_calls)
        event_cost = (self._total() - between - (between - before)) / events

        profile = cProfile.Profile(thousands)
        profile.runcall(call)
        return pstats.Stats(profile)

    def _total(self) -> int:
        self._syscall(READ_COUNT, self._count_address)
        return self._count.value

    @contextmanager
    def _leaving_out_simulator(self, dev: Any) -> Iterator[None]:
        accesses = SIMULATED_ACCESSES if dev.simulated else ()
        for name in accesses:
            setattr(dev.device, name, self._left_out_access(getattr(dev.device, name)))
        self._polled.clear()
        self._accesses.clear()
        gc.collect()
        try:
            yield
        finally:
            for name in accesses:
                delattr(dev.device, name)

    def _left_out_access(self, access: Callable[..., Any]) -> Callable[..., Any]:
        """What remains of the wrapper costs about as much as a real access does."""
        is_read = access.__name__ == "read_registers"

        def wrapper(address: int, *arguments: Any) -> Any:
            start = self._total()
            since_last = start - self._last_access_end
            if not is_read:
                self._polled.clear()
            elif address in self._polled and since_last < MAX_POLL_INSTRUCTIONS:
                start = self._last_access_end
            else:
                self._polled.add(address)
            result = access(address, *arguments)
            self._accesses.append((address, result, since_last))
            self._last_access_end = self._total()
            self._left_out += self._last_access_end - start
            return result

        return wrapper
