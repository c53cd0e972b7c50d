"""The ranks of an MPI communicator as `Hosts`. They poll, since MPI's own waits keep the processor."""

import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI

from ..distributed.hosts import Hosts, Transfers
from ..distributed.waiting import poll

RARE_TAG = 32749
PIECE_BYTES = 1 << 20  # MPI moves data only while it is polled, and each piece starts a new, eager wait


class MpiHosts(Hosts):
    """A communicator's ranks. `transfer` could meet the program's messages, but for `on_duplicate`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm, self.rank, self.size = MPI.Intracomm(comm), comm.rank, comm.size

    def allgather(self, value: Any) -> list[Any]:
        given = np.frombuffer(pickle.dumps(value), np.uint8)
        length, lengths = np.array([len(given)]), np.empty(self.size, int)
        poll(self._comm.Iallgather(length, lengths).Test)
        got = np.empty(lengths.sum(), np.uint8)
        poll(self._comm.Iallgatherv(given, (got, lengths.tolist())).Test)
        return [pickle.loads(part.data) for part in np.split(got, np.cumsum(lengths)[:-1])]

    def maximum(self, value: int) -> int:
        word = np.array([value], np.int64)
        poll(self._comm.Iallreduce(MPI.IN_PLACE, word, MPI.MAX).Test)
        return int(word[0])

    def bcast(self, array: np.ndarray, root: int) -> None:
        for piece in _pieces(array):
            poll(self._comm.Ibcast(piece, root).Test)

    def transfer(self, sends: Transfers, receives: Transfers) -> None:
        requests = [self._comm.Irecv(piece, rank) for rank, array in receives for piece in _pieces(array)]
        requests += [self._comm.Isend(piece, rank) for rank, array in sends for piece in _pieces(array)]
        for request in requests:
            poll(request.Test)

    def make_progress(self) -> None:
        self._comm.Iprobe(self.rank, RARE_TAG)  # a probe that finds a message advances nothing

    def barrier(self, seconds: float = math.inf) -> bool:
        """Returns whether all ranks came in time."""
        return poll(self._comm.Ibarrier().Test, seconds)

    @contextmanager
    def on_duplicate(self) -> Iterator[None]:
        """Within the block it uses a duplicate of its communicator, which no other message can reach."""
        original = self._comm
        duplicate, request = original.Idup()
        poll(request.Test)
        try:
            self._comm = duplicate
            yield
        finally:
            self._comm = original
            duplicate.Free()


@contextmanager
def private_hosts(comm: MPI.Intracomm) -> Iterator[MpiHosts]:
    """The same ranks, on a duplicate of `comm`."""
    hosts = MpiHosts(comm)
    with hosts.on_duplicate():
        yield hosts


def _pieces(array: np.ndarray) -> list[np.ndarray]:
    data = array.reshape(-1).view(np.uint8)
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]
