"""MPI's blocking collectives, as calls of the engine.

Ranks choose between the engine and MPI without a word to each other, so the choice rests only on what MPI
requires to be the same on all of them: a reduction's type, operation and counts. The types of a collective
that only moves data may differ from rank to rank, so it always goes to the engine, packed if need be.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ..devices.network import Call, Node, Routine
from ..devices.network.calls import can_reduce
from ..hardware.jobs.network import Collective, Reduction
from .messages import BYTES, Message, are_like_arrays, element_type, is_in_place

RoutineOrReason = Routine[Any] | str  # the engine's work, not yet begun, or why the call goes through MPI

_REDUCTIONS = {getattr(MPI, reduction.name).handle: reduction for reduction in Reduction}
_NO_OPERATION = "the engine has no such operation"
_NO_TYPE = "the engine does not reduce this type"
_UNEQUAL = "its blocks are sent and received with different lengths"


class Collectives:
    """The collectives of one communicator on one rank.

    Each public method takes the arguments of mpi4py's. If they are wrong it raises, and moves nothing.
    """

    def __init__(self, comm: MPI.Intracomm, node: Node, context: int) -> None:
        self._node = node
        self._context = context
        self._rank, self._size = node.rank, node.size
        self._dims: list[int] = []  # the lengths of a Cartesian topology, and whether each wraps round
        self._periods: list[int] = []
        if isinstance(comm, MPI.Cartcomm):
            self._dims, self._periods, _ = comm.Get_topo()

    def Barrier(self) -> RoutineOrReason:
        return self._move(Collective.BARRIER, None, None)

    barrier = Barrier  # the same call in MPI, so one rank may use each

    def Bcast(self, buf: Any, root: int = 0) -> RoutineOrReason:
        if self._is_root(root):
            return self._move(Collective.BCAST, Message(buf), None, root)
        return self._move(Collective.BCAST, None, Message(buf, writable=True), root)

    def Gather(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> RoutineOrReason:
        if not self._is_root(root):
            return self._move(Collective.GATHER, Message(sendbuf), None, root)
        return self._move(Collective.GATHER, _unless_in_place(sendbuf), self._blocks(recvbuf), root)

    def Scatter(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> RoutineOrReason:
        if not self._is_root(root):
            return self._move(Collective.SCATTER, None, Message(recvbuf, writable=True), root)
        got = _unless_in_place(recvbuf, writable=True)
        return self._move(Collective.SCATTER, Message(sendbuf, self._size), got, root)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> RoutineOrReason:
        given, got = _unless_in_place(sendbuf), self._blocks(recvbuf)
        return _why_unequal(given, got) or self._move(Collective.ALLGATHER, given, got)

    def Alltoall(self, sendbuf: Any, recvbuf: Any) -> RoutineOrReason:
        given, got = _unless_in_place(sendbuf, self._size), self._blocks(recvbuf)
        return _why_unequal(given, got) or self._move(Collective.ALLTOALL, given or got, got)

    def Neighbor_allgather(self, sendbuf: Any, recvbuf: Any) -> RoutineOrReason:
        return self._with_neighbours(sendbuf, 1, recvbuf)

    def Neighbor_alltoall(self, sendbuf: Any, recvbuf: Any) -> RoutineOrReason:
        return self._with_neighbours(sendbuf, 2 * len(self._dims), recvbuf)

    def Reduce(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM, root: int = 0) -> RoutineOrReason:
        if self._is_root(root):
            return self._reduce_whole(Collective.REDUCE, sendbuf, recvbuf, op, root)
        if reason := _why_not(op, sendbuf):
            return reason
        return self._reduce(Collective.REDUCE, sendbuf, Message(sendbuf), None, op, root)

    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> RoutineOrReason:
        return self._reduce_whole(Collective.ALLREDUCE, sendbuf, recvbuf, op)

    def Scan(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> RoutineOrReason:
        return self._reduce_whole(Collective.SCAN, sendbuf, recvbuf, op)

    def Exscan(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> RoutineOrReason:
        return self._reduce_whole(Collective.EXSCAN, sendbuf, recvbuf, op)

    def Reduce_scatter_block(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> RoutineOrReason:
        if reason := _why_not(op, recvbuf):
            return reason
        given = _unless_in_place(sendbuf, self._size)
        got = Message(recvbuf, writable=True) if given else self._blocks(recvbuf)
        return self._reduce(Collective.REDUCE_SCATTER, recvbuf, given or got, got, op)

    def Reduce_scatter(
        self, sendbuf: Any, recvbuf: Any, recvcounts: Sequence[int] | None = None, op: MPI.Op = MPI.SUM
    ) -> RoutineOrReason:
        if reason := _why_not(op, recvbuf):
            return reason
        given, got = _unless_in_place(sendbuf), Message(recvbuf, writable=True)
        if given and given.datatype != got.datatype:
            raise ValueError("the datatypes differ")
        counts = None  # the ranks then learn them from each other's receive buffers
        if recvcounts is not None or not given:
            counts = self._checked_counts(recvcounts, given, got)
        return self._reduce_scatter(recvbuf, given or got, got, counts, op)

    def _is_root(self, root: int) -> bool:
        if not 0 <= root < self._size:
            raise ValueError("there is no such root")
        return int(root) == self._rank  # mpi4py truncates a float

    def _blocks(self, recvbuf: Any) -> Message:
        return Message(recvbuf, self._size, writable=True)

    def _move(
        self, kind: Collective, given: Message | None, got: Message | None, root: int = 0
    ) -> Routine[None]:
        """A collective that only moves bytes. None stands for a buffer that is absent, or in place."""
        data = given.load() if given else None
        out = got.room() if got else None
        if got and not given and kind in (Collective.GATHER, Collective.ALLGATHER):
            data = got.load()[self._rank]  # in place
        either = got or given
        call = Call(kind, either.block_bytes if either else 0, root=int(root), context=self._context)
        yield from self._node.collective(call, data, out)
        if got and out is not None:
            got.store(out)

    def _with_neighbours(self, sendbuf: Any, blocks: int, recvbuf: Any) -> RoutineOrReason:
        if self._size == 1 or self._size not in self._dims:
            return "its topology is not a line or a ring"
        given, got = Message(sendbuf, blocks), Message(recvbuf, 2 * len(self._dims), writable=True)
        # What one rank sends its neighbours receive, so the two lengths differ on all ranks or on none.
        return _why_unequal(given, got) or self._exchange(given, got)

    def _exchange(self, given: Message, got: Message) -> Routine[None]:
        """In each dimension, a block goes to the lower neighbour and then one to the higher."""
        out = got.load()  # a block with no neighbour stays as it is
        data = np.broadcast_to(given.load(), out.shape)
        for axis, (length, is_periodic) in enumerate(zip(self._dims, self._periods, strict=True)):
            pair = slice(2 * axis, 2 * axis + 2)
            arrived: Any = data[pair][::-1]  # in a dimension of one rank, that is its own neighbour
            if length > 1:
                call = Call(Collective.EXCHANGE, got.block_bytes, context=self._context)
                arrived = yield from self._node.collective(call, data[pair])
            for side, end in enumerate((0, length - 1)):
                if is_periodic or self._rank % length != end:
                    out[pair][side] = arrived[side]
        got.store(out)

    def _reduce_whole(
        self, kind: Collective, sendbuf: Any, recvbuf: Any, op: MPI.Op, root: int = 0
    ) -> RoutineOrReason:
        if reason := _why_not(op, recvbuf):
            return reason
        data = recvbuf if sendbuf is MPI.IN_PLACE else sendbuf
        if are_like_arrays(data, recvbuf):  # the usual case, which needs no parsing
            reduction = _REDUCTIONS[op.handle]
            call = Call(kind, data.size, data.dtype, reduction, int(root), context=self._context)
            return self._node.collective(call, data, recvbuf)
        got = Message(recvbuf, writable=True)
        return self._reduce(kind, recvbuf, _unless_in_place(sendbuf) or got, got, op, root)

    def _reduce(
        self, kind: Collective, spec: Any, given: Message, got: Message | None, op: MPI.Op, root: int = 0
    ) -> Routine[Any]:
        if got and (given.datatype, given.count) != (got.datatype, got.count):
            raise ValueError("the two buffers differ")
        dtype: Any = element_type(spec)
        call = Call(kind, given.count, dtype, _REDUCTIONS[op.handle], int(root), context=self._context)
        out = got.room()[:1].view(dtype) if got else None  # in place, a scattered result is the first block
        return self._node.collective(call, given.load().view(dtype), out)

    def _checked_counts(self, recvcounts: Any, given: Message | None, got: Message) -> list[int]:
        counts = [operator.index(count) for count in recvcounts]
        items = (given or got).count
        if len(counts) != self._size or min(counts) < 0 or items != sum(counts):
            raise ValueError(f"counts {counts} do not share {items} items among the ranks")
        if given and got.count != counts[self._rank]:
            raise ValueError("the receive buffer does not match its count")
        return counts

    def _reduce_scatter(
        self, spec: Any, whole: Message, got: Message, counts: list[int] | None, op: MPI.Op
    ) -> Routine[None]:
        if counts is None:
            own = np.array([got.count])
            call = Call(Collective.ALLGATHER, 1, own.dtype, context=self._context)
            gathered: Any = yield from self._node.collective(call, own)
            counts = self._checked_counts(gathered.ravel(), whole, got)
        if min(counts) == max(counts):
            whole.cut(self._size)
            yield from self._reduce(Collective.REDUCE_SCATTER, spec, whole, got, op)
        else:  # the engine's blocks are equal, so every rank gets the whole
            totals = yield from self._reduce(Collective.ALLREDUCE, spec, whole, None, op)
            start = sum(counts[: self._rank])
            own = totals[0, start : start + counts[self._rank]]
            got.room()[0, : own.nbytes] = own.view(BYTES)


def _unless_in_place(spec: Any, blocks: int = 1, writable: bool = False) -> Message | None:
    return None if is_in_place(spec) else Message(spec, blocks, writable)


def _why_not(op: MPI.Op, spec: Any) -> str | None:
    """Why the engine cannot reduce this buffer with this operation, if it cannot."""
    reduction = _REDUCTIONS.get(op.handle)
    if reduction is None:
        return _NO_OPERATION
    dtype = element_type(spec)
    if dtype is None:
        return _NO_TYPE
    return None if can_reduce(reduction, dtype) else _NO_OPERATION


def _why_unequal(given: Message | None, got: Message) -> str | None:
    return _UNEQUAL if given and given.block_bytes != got.block_bytes else None
