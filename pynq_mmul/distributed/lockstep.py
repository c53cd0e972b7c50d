"""Drives all the boards of a simulated ring from one thread, each through the real driver."""

import threading
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any, Generic

from ..device_table import open_device
from ..devices.network import Node, RingError, Routine
from ..devices.network.routines import Result
from ..errors import DeviceError
from ..hardware.config import load_config
from ..hardware.jobs.network import NET_HEARTBEAT_CYCLES
from ..hardware.jobs.program import HOST_SILENCE_LOG2
from ..operations.run import Run
from ..support.interrupts import interrupt_safe_context
from ..support.progress import Progress
from .group import Group, LinkedRank
from .hosts import Hosts

LINK_UP_CYCLES = 512  # for the first frames to cross every cable, and their answers
LINK_UP_TRIES = 16  # a heartbeat apart
STALL_CYCLES = 1 << 19  # with no DMA beat anywhere; far beyond the time that a board takes to find a fault
SIGN_OF_LIFE_CYCLES = (1 << HOST_SILENCE_LOG2) // 2


class _Routines(Generic[Result]):
    """A routine for each rank, and how far they have come."""

    def __init__(self, routines: Sequence[Routine[Result]]) -> None:
        self._routines = routines
        self._results: dict[int, Result] = {}
        self._failures: dict[int, RingError] = {}  # by rank, in the order that they came
        self.running = list(range(len(routines)))

    def resume(self, rank: int) -> None:
        """Runs a rank's routine until it next waits for its board."""
        try:
            next(self._routines[rank])
        except StopIteration as end:
            self._results[rank] = end.value
            self.running.remove(rank)
        except RingError as error:
            self._failures[rank] = error
            self.running.remove(rank)
        except DeviceError as error:
            raise RingError(f"rank {rank} failed: {error}", rank) from error

    def results(self) -> list[Result]:
        """If the ring failed, it raises the error of the board that found the fault, which knows most."""
        found_there = [error for rank, error in self._failures.items() if error.rank == rank]
        if errors := found_there or list(self._failures.values()):
            raise errors[0]
        return [self._results[rank] for rank in range(len(self._routines))]


class LockstepGroup(Group):
    """Simulated boards on one clock, all in this process.

    A host's own time is not simulated: it serves its board in the cycle in which a job ends.
    """

    hosts = Hosts()

    def __init__(self, size: int, form: str, config: str, link: str) -> None:
        self.config = load_config(config)
        if not self.config.engines.links:
            raise ValueError(f"the {config} configuration has no links; kr260 and small have")
        self.devices: list[Any] = [open_device(form, config, link) for _ in range(size)]
        from ..sim.ring import SimulatedRing  # only now, since opening a device says how to get pynq

        self.simulation = SimulatedRing([device.backend.platform for device in self.devices])
        self.description = (
            f"simulated ring of {size} {self.config.name} {form.upper()} boards, {link[:-1]} Gb/s"
        )
        self.clock_mhz = self.config.clock_mhz
        self.last_run: Run | None = None
        self.closed = False
        self._lock = threading.RLock()
        self._session = 0
        self._is_joined = False
        self.nodes = [Node(device.backend, rank, size) for rank, device in enumerate(self.devices)]
        self.local_ranks = [LinkedRank(node) for node in self.nodes]
        self.join()

    def join(self) -> None:
        """Starts a new session and checks the cables. After a fault, the next operation does this."""
        self._session += 1
        self._is_joined = False
        self.drive([node.join(self._session) for node in self.nodes])
        for attempt in range(LINK_UP_TRIES):
            self.simulation.run(NET_HEARTBEAT_CYCLES if attempt else LINK_UP_CYCLES)
            with self.simulation.apart():
                faults = {node.rank: fault for node in self.nodes if (fault := node.cabling_fault())}
            if not faults:
                self._is_joined = True
                return
        raise RingError("; ".join(faults.values()), min(faults))

    @interrupt_safe_context
    def operation(self, uses_ip: bool = False) -> Generator[None, None, None]:
        with self._lock, ExitStack() as boards:
            if self.closed:
                raise DeviceError("the ring is closed")
            started, waited = time.perf_counter(), self._simulating_seconds()
            with self.simulation.apart():
                for device in self.devices:
                    boards.enter_context(device.operation())
            if not self._is_joined:
                self.join()
            first_cycle, alone = self.simulation.cycle, self._cycles_alone()
            yield
            # Jobs that use no link run one board after another here, and side by side on real boards.
            longest_alone = max(now - before for now, before in zip(self._cycles_alone(), alone, strict=True))
            has_clock = not uses_ip or self.devices[0].backend.clock_mhz is not None
            seconds = time.perf_counter() - started
            self.last_run = Run(
                self.description,
                simulated=True,
                seconds=seconds,
                host_seconds=seconds - (self._simulating_seconds() - waited),
                cycles=self.simulation.cycle - first_cycle + longest_alone if has_clock else None,
                clock_mhz=self.clock_mhz,
                starts=max(device.backend.meter.starts for device in self.devices),
                transfers=sum(device.backend.meter.transfers for device in self.devices),
            )

    def drive(self, routines: Sequence[Routine[Result]]) -> list[Result]:
        state = _Routines(routines)
        was_joined = self._is_joined
        self._is_joined = False  # and so it stays if anything fails
        with Progress(self.description, unit="cycles") as progress, ExitStack() as unfinished:
            for routine in routines:
                unfinished.enter_context(closing(routine))
            self._run_to_the_end(state, progress)
        results = state.results()
        self._is_joined = was_joined
        return results

    def close(self) -> None:
        with self._lock:
            self.closed = True
            for device in self.devices:
                device.close()

    def _simulating_seconds(self) -> float:
        return self.simulation.running.seconds + sum(
            device.backend.waiting.seconds for device in self.devices
        )

    def _run_to_the_end(self, routines: _Routines[Result], progress: Progress) -> None:
        """Hosts and boards take turns: each host whose job has ended goes on, and then the clock does."""
        first_cycle = last_cycle = self.simulation.cycle
        ready = list(routines.running)
        while True:
            for rank in ready:
                with self.simulation.apart():
                    routines.resume(rank)
            if not routines.running:
                return
            ready = self.simulation.run(NET_HEARTBEAT_CYCLES, list(routines.running))
            now = self.simulation.cycle
            if not ready and now - max(self.simulation.last_beat, first_cycle) > STALL_CYCLES:
                raise self._stalled(routines.running)
            if now // SIGN_OF_LIFE_CYCLES != last_cycle // SIGN_OF_LIFE_CYCLES:
                self._show_signs_of_life(routines.running)
            progress.advance(now - last_cycle)
            last_cycle = now

    def _show_signs_of_life(self, ranks: list[int]) -> None:
        """Reads a register, or the boards would take their hosts for dead, and pause."""
        with self.simulation.apart():
            for rank in ranks:
                self.nodes[rank].backend.runner.steps_done()

    def _cycles_alone(self) -> list[int]:
        """Each board's cycles so far in jobs that used no link."""
        return [(node.backend.runner.meter.cycles or 0) - node.cycles for node in self.nodes]

    def _stalled(self, ranks: list[int]) -> RingError:
        """Names the ranks that others wait for, and that themselves wait for no one."""
        with self.simulation.apart():
            waits = {rank: self.nodes[rank].waiting_for() for rank in ranks}
        waiting_for_none = [rank for rank in ranks if not waits[rank]]
        awaited_but_ended = sorted(set().union(*waits.values()) - set(ranks))
        stuck = waiting_for_none or awaited_but_ended or ranks
        return RingError(f"the ring has stopped, waiting for rank {', '.join(map(str, stuck))}", stuck[0])
