"""The boards that share an operation, as one process sees them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from ..devices.backend import Backend
from ..devices.network import Call, Node, Routine
from ..devices.network.routines import Result
from ..hardware.jobs.network import Collective
from .hosts import Hosts


class LinkedRank:
    """A board that reaches the others over the links. Every rank makes the same calls in the same order."""

    def __init__(self, node: Node) -> None:
        self.node, self.backend, self.rank, self.size = node, node.backend, node.rank, node.size

    def bcast(self, array: np.ndarray, root: int) -> Routine[None]:
        """Overwrites `array`, which is contiguous, with the root's."""
        call = Call(Collective.BCAST, array.size, array.dtype, root=root)
        yield from self.node.collective(call, array, array)

    def allgather(self, block: np.ndarray) -> Routine[np.ndarray]:
        """Every rank's `block`, stacked."""
        blocks = np.empty((self.size, *block.shape), block.dtype)
        yield from self.node.collective(Call(Collective.ALLGATHER, block.size, block.dtype), block, blocks)
        return blocks

    def exchange(self, blocks: np.ndarray) -> Routine[np.ndarray]:
        """Sends `blocks[0]` to the previous rank and `blocks[1]` to the next, round the ring.

        Returns what the previous one and the next one sent here, likewise.
        """
        arrived = np.empty_like(blocks)
        yield from self.node.collective(
            Call(Collective.EXCHANGE, blocks[0].size, blocks.dtype), blocks, arrived
        )
        return arrived


class UnlinkedRank:
    """Any device, with a process of its own that reaches the others for it.

    Its methods are `LinkedRank`'s. They start no job, so each yields nothing, which still makes it a routine.
    """

    def __init__(self, backend: Backend, hosts: Hosts) -> None:
        self.backend, self._hosts, self.rank, self.size = backend, hosts, hosts.rank, hosts.size

    def bcast(self, array: np.ndarray, root: int) -> Routine[None]:
        yield from ()
        self._hosts.bcast(array, root)

    def allgather(self, block: np.ndarray) -> Routine[np.ndarray]:
        yield from ()
        return np.stack(self._hosts.allgather(block))

    def exchange(self, blocks: np.ndarray) -> Routine[np.ndarray]:
        yield from ()
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        arrived = np.empty_like(blocks)
        # With two ranks both blocks go the same way, and only their order tells them apart.
        sends = [(before, blocks[0]), (after, blocks[1])]
        self._hosts.transfer(sends, receives=[(after, arrived[1]), (before, arrived[0])])
        return arrived


Rank = LinkedRank | UnlinkedRank


class Group(ABC):
    """In `pm.cluster` one process drives every board, and under MPI each process drives one.

    An operation checks its input and moves rows through `hosts`. It then writes each local rank's part as
    a `Routine`, and has `drive` run those inside `operation`.
    """

    hosts: Hosts
    local_ranks: Sequence[Rank]  # those that this process drives, in order

    @property
    def size(self) -> int:
        return self.hosts.size * len(self.local_ranks)

    @abstractmethod
    def operation(self, uses_ip: bool = False) -> AbstractContextManager[None]:
        """Holds the local boards for one operation, and records it in `last_run` if it succeeds."""

    @abstractmethod
    def drive(self, routines: Sequence[Routine[Result]]) -> list[Result]:
        """Runs one routine on each local board, and returns their results."""
