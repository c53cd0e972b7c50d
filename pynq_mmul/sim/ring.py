"""Simulated boards that share a clock, cabled in a ring."""

import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..support.stopwatch import Stopwatch
from .links import LinkedKria

Port = tuple[int, int]  # a board's index and the port's

CYCLES_AT_ONCE = 1 << 12  # between two chances for Ctrl-C


class SimulatedRing:
    """Port 1 of each board is cabled to port 0 of the next."""

    def __init__(self, boards: list[LinkedKria]) -> None:
        self.boards = boards
        self.running = Stopwatch()  # times `run`
        self._native = self.boards[0].native
        self._handle = self._native.ring_create()
        for board in self.boards:
            self._native.ring_add(self._handle, board.node)
        # The callback holds the boards, so that none goes while the ring can still clock it.
        destroy = self._native.ring_destroy
        weakref.finalize(self, lambda handle, _: destroy(handle), self._handle, self.boards).atexit = False
        self._cables: dict[Port, Port] = {}
        if len(boards) > 1:
            for index in range(len(boards)):
                self.connect((index, 1), ((index + 1) % len(boards), 0))

    @property
    def cycle(self) -> int:
        """The links' time. It stands still while the boards are `apart`."""
        return self._native.node_cycle(self.boards[0].node)

    @property
    def last_beat(self) -> int:
        """The cycle in which any DMA last moved data."""
        return max(self._native.node_last_beat(board.node) for board in self.boards)

    def connect(self, one: Port, other: Port) -> None:
        """Plugs a cable into two ports, in place of any that they had."""
        one, other = self._checked(one), self._checked(other)
        self.cut(one)
        self.cut(other)
        for near, far in ((one, other), (other, one)):
            self._cables[near] = far
            self._native.node_lead(*self._native_port(near), *self._native_port(far))

    def cut(self, port: Port) -> None:
        """Takes out the cable in `port`."""
        port = self._checked(port)
        for end in (port, self._cables.get(port, port)):
            self._native.node_lead(*self._native_port(end), None, 0)
            self._cables.pop(end, None)

    def set_noise(
        self, dropped: float = 0.0, corrupted: float = 0.0, seed: int = 0, longest_frame: int = 1514
    ) -> None:
        """Makes every cable lose and damage these shares of its frames, and damage all that are longer."""
        if not (dropped >= 0 and corrupted >= 0 and dropped + corrupted <= 1):
            raise ValueError(f"{dropped} and {corrupted} are not shares of a cable's frames")
        for index, board in enumerate(self.boards):
            for port in (0, 1):
                own_seed = (seed << 8) | (2 * index) | port
                self._native.node_set_noise(board.node, port, dropped, corrupted, longest_frame, own_seed)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Lets one host serve every board in turn, in no time as the others see it."""
        self._native.ring_set_apart(self._handle, True)
        try:
            yield
        finally:
            self._native.ring_set_apart(self._handle, False)

    def run(self, cycles: int, watched: Collection[int] = ()) -> list[int]:
        """Runs every board. It stops early once `watched` boards have no network job, and returns those."""
        mask = sum(1 << index for index in watched)
        for done in range(0, cycles, CYCLES_AT_ONCE):
            count = min(CYCLES_AT_ONCE, cycles - done)
            busy = self.running.time(self._native.ring_run, self._handle, count, mask)
            if busy & mask != mask:
                return [index for index in watched if not busy >> index & 1]
        return []

    def _checked(self, port: Port) -> Port:
        match port:
            case [board, side] if board in range(len(self.boards)) and side in (0, 1):
                return int(board), int(side)
        raise ValueError(f"a ring of {len(self.boards)} boards has no port {port}; a port is (board, 0 or 1)")

    def _native_port(self, port: Port) -> tuple[int, int]:
        board, side = port
        return self.boards[board].node, side
