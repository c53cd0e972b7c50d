"""A collective as every rank describes it, and what the engine can do."""

from typing import NamedTuple

import numpy as np

from ...hardware.jobs.network import Collective, Element, Reduction

REDUCING = frozenset(
    {Collective.REDUCE, Collective.ALLREDUCE, Collective.SCAN, Collective.EXSCAN, Collective.REDUCE_SCATTER}
)
ROOTED = frozenset({Collective.BCAST, Collective.REDUCE, Collective.GATHER, Collective.SCATTER})
ELEMENTS = {np.dtype(element.name.lower()): element for element in Element}


def can_reduce(reduction: Reduction, dtype: np.dtype) -> bool:
    return dtype in ELEMENTS and (dtype.kind != "f" or reduction <= Reduction.MAX)


class Call(NamedTuple):
    """One collective, which all ranks must give alike. Those that only move data take any type but objects.

    `count` is the elements of one block, as in MPI: what one rank gives to or gets from one other.
    """

    kind: Collective
    count: int = 0  # type: ignore[assignment]
    dtype: np.dtype = np.dtype(np.uint8)
    reduction: Reduction = Reduction.SUM
    root: int = 0  # in a send, the sender
    peer: int = 0  # in a send, the receiver
    context: int = 0  # tells apart the MPI communicators that share a ring

    @property
    def block_bytes(self) -> int:
        return self.count * self.dtype.itemsize

    def check(self, size: int) -> None:
        if self.count < 0 or (self.count and self.kind is Collective.BARRIER):
            raise ValueError(f"{self.kind.name.lower()} cannot move {self.count} elements")
        if self.dtype.hasobject:
            raise TypeError("Python objects cannot go over the links; pass arrays of numbers")
        if self.kind in REDUCING and not can_reduce(self.reduction, self.dtype):
            types = [str(dtype) for dtype in ELEMENTS if can_reduce(self.reduction, dtype)]
            raise TypeError(f"{self.reduction.name.lower()} takes {', '.join(types)}, not {self.dtype}")
        for rank in (self.root, self.peer):
            if not 0 <= rank < size:
                raise ValueError(f"there is no rank {rank} among {size} boards")
        if self.kind is Collective.EXCHANGE and size == 1:
            raise ValueError("a single board has no neighbours to exchange with")


MAXIMUM = Call(Collective.ALLREDUCE, 1, np.dtype(np.uint32), Reduction.MAX)  # the convergence check


def route(sender: int, receiver: int, size: int) -> list[int]:
    """The ranks that take part in a send, in order: the shorter way round, and upwards in a tie."""
    upwards = (receiver - sender) % size
    hops, step = (upwards, 1) if upwards <= size // 2 else (size - upwards, -1)
    return [(sender + step * hop) % size for hop in range(hops + 1)]
