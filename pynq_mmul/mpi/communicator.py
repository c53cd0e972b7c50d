"""`offload`: an mpi4py communicator whose collectives run on the boards."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps
from typing import Any

from mpi4py import MPI

from ..devices.network import Routine
from ..distributed.board import Board, open_board
from ..errors import DeviceError
from ..operations.accelerator import Accelerator
from ..support.table import Table
from .collectives import Collectives, RoutineOrReason
from .hosts import MpiHosts

_COMMUNICATES = re.compile(
    r"i?(neighbor_)?([bsr]?send|recv|sendrecv|barrier|bcast|(all)?gather|scatter|alltoall|(all)?reduce"
    r"|reduce_scatter|(ex)?scan)[vw]?(_block|_replace)?(_init)?",
    re.IGNORECASE,
)
_ARGUMENT_ERRORS = (ValueError, TypeError, AttributeError, BufferError, OverflowError, MPI.Exception)
_OTHER_RANKS = "the ring serves all of COMM_WORLD, in its order"
_OTHER_THREAD = "communicators share the ring, and it serves only the thread that opened it"


@dataclass
class Tally:
    """The calls of one method on one rank."""

    offloaded: int = 0
    through_mpi: int = 0
    cycles: int = 0  # of the offloaded ones, by the board's counter, waiting for other ranks included
    reason: str = ""  # why the latest of the others went through MPI


class OffloadedComm(MPI.Intracomm):
    """What `offload` returns: the same MPI communicator, with a board behind its blocking collectives."""

    # mpi4py makes the result of Idup from this class too, and that keeps these defaults.
    board: Board | None = None
    why_not: str | None = "it was made by Idup"
    _collectives: Collectives
    _hosts: MpiHosts

    @property
    def offloads(self) -> bool:
        """Whether it has a ring of boards. If not, `why_not` says why."""
        return self.why_not is None

    @property
    def device(self) -> Accelerator | None:
        """This rank's device, as from `pynq_mmul.open`."""
        return self.board.device if self.board else None

    @property
    def calls(self) -> dict[str, Tally]:
        """For each method that this rank has called, how often it was offloaded, and in how many cycles."""
        return {name: replace(tally) for name, tally in self._tallies.items()}

    @property
    def cycles(self) -> int:
        """Of all this rank's offloaded calls."""
        return sum(tally.cycles for tally in self._tallies.values())

    def report(self) -> Table:
        device = self.device
        title = f"Calls of rank {self.rank} of {self.size}" + (f", on {device.description}" if device else "")
        cycles = "simulated cycles" if device and device.simulated else "cycles"
        table = Table(title, ["call", "offloaded", cycles, "through MPI", "because"])
        for name, each in self._tallies.items():
            table.add(name, f"{each.offloaded:,}", f"{each.cycles:,}", f"{each.through_mpi:,}", each.reason)
        return table

    def Dup(self, info: MPI.Info | None = None) -> Any:
        return self._share_ring(super().Dup(info))

    def Dup_with_info(self, info: MPI.Info) -> Any:
        return self._share_ring(super().Dup_with_info(info))

    def Clone(self) -> Any:
        return self._share_ring(super().Clone())

    def Create_cart(self, dims: Any, periods: Any = None, reorder: bool = False) -> Any:
        cart = super().Create_cart(dims, periods, reorder)
        return self._share_ring(_offloaded_class(MPI.Cartcomm)(cart))

    # The original and this are two Python objects for one handle. Only the original knows whether it is
    # predefined, and freeing either must show in both.

    def Free(self) -> None:
        MPI.Comm.Free(self._original)

    def free(self) -> None:
        MPI.Comm.free(self._original)

    def __bool__(self) -> bool:
        return MPI.Comm.__bool__(self._original)

    def __eq__(self, other: object) -> bool:
        return MPI.Comm.__eq__(self._original, getattr(other, "_original", other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> Any:
        return MPI.Intracomm, (MPI.Intracomm(self),)

    @property
    def _original(self) -> MPI.Intracomm:
        return vars(self).get("_made_from", self)

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        return defaultdict(Tally)

    def _attach(self, board: Board | None, why_not: str | None) -> None:
        self.board, self.why_not = board, why_not
        if board and not why_not:
            self._collectives = Collectives(self, board.node, board.contexts)
            self._hosts = MpiHosts(self)
            board.contexts += 1

    def _share_ring(self, new: Any) -> Any:
        """Gives a communicator that was made from this one the same board, and the ring if it can use it."""
        why_not = self.why_not
        if not (new and _is_whole_job(new)):
            why_not = _OTHER_RANKS
        elif self.board and not self.board.is_own_thread():
            why_not = why_not or _OTHER_THREAD
        new._attach(self.board, why_not)
        return new

    def _run(self, name: str, routine: Routine[None]) -> None:
        board: Any = self.board
        before = board.node.cycles
        try:
            with board.device.operation():
                board.complete(routine, self._hosts, name)
        except (DeviceError, ValueError) as error:
            MPI.Add_error_string(_error_code(), str(error)[: MPI.MAX_ERROR_STRING - 1])
            self.Call_errhandler(_error_code())
            raise
        tally = self._tallies[name]
        tally.offloaded += 1
        tally.cycles += board.node.cycles - before


def offload(comm: MPI.Intracomm, device: str | None = None, config: str | None = None) -> OffloadedComm:
    """Opens a board for each rank, checks the cables, and returns a communicator to use in place of `comm`.

    Every rank calls it. By default the board is the Kria that this runs on, or else a simulated KR260.
    """
    if not isinstance(comm, MPI.Intracomm) or not comm:
        raise TypeError(f"offload takes an intracommunicator such as MPI.COMM_WORLD, not {comm!r}")
    board, why_not = open_board(MpiHosts(comm), device, config, None if _is_whole_job(comm) else _OTHER_RANKS)
    earlier = _earlier_offloads(comm)
    ring = board, board.session
    if ring not in earlier:
        original: Any = getattr(comm, "_original", comm)
        new = _offloaded_class(original.__class__)(comm)
        new._made_from = original
        new._attach(board, why_not)
        earlier[ring] = new
    return earlier[ring]


def _earlier_offloads(comm: MPI.Intracomm) -> dict[tuple[Board, int], OffloadedComm]:
    """What `offload` has returned for `comm`, by board and session. It is kept as an attribute of `comm`."""
    earlier: Any = comm.Get_attr(_offloaded_key())
    if earlier is None:
        earlier = {}
        comm.Set_attr(_offloaded_key(), earlier)
    return earlier


@cache
def _offloaded_class(base: Any) -> Any:
    """A subclass of `base`, so that a topology keeps its own methods."""
    if issubclass(base, OffloadedComm):
        return base
    members: dict[str, Any] = {"__module__": __name__}
    for name in filter(_COMMUNICATES.fullmatch, dir(base)):
        wrap = _offloading if hasattr(Collectives, name) else _counting
        members[name] = wrap(name, getattr(base, name))
    return type(f"Offloaded{base.__name__}", (OffloadedComm, base), members)


def _counting(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    """A method that always goes through MPI, and is counted for `report`."""

    @wraps(plain)
    def method(self: OffloadedComm, /, *arguments: Any, **keywords: Any) -> Any:
        tally = self._tallies[name]
        tally.through_mpi += 1
        tally.reason = self.why_not or "the engine has no such call"
        return plain(self, *arguments, **keywords)

    return method


def _offloading(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    """A method that goes to the engine where it can, and otherwise through MPI."""
    prepare = getattr(Collectives, name)

    @wraps(plain)
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        routine_or_reason: RoutineOrReason
        if self.why_not:
            routine_or_reason = self.why_not
        elif not self.board.serves_this_thread():
            routine_or_reason = _OTHER_THREAD
        else:
            try:
                routine_or_reason = prepare(self._collectives, *arguments, **keywords)
            except _ARGUMENT_ERRORS as error:  # mpi4py then refuses them in its own way
                routine_or_reason = str(error)
        if not isinstance(routine_or_reason, str):
            return self._run(name, routine_or_reason)
        tally = self._tallies[name]
        tally.through_mpi += 1
        tally.reason = routine_or_reason
        return plain(self, *arguments, **keywords)

    return method


def _is_whole_job(comm: MPI.Intracomm) -> bool:
    # MPICH 5.0.0 calls the first ranks of a communicator congruent with the whole, so the size counts too.
    world = MPI.COMM_WORLD
    return comm.size == world.size and comm.Compare(world) in (MPI.IDENT, MPI.CONGRUENT)


@cache
def _offloaded_key() -> int:
    """Of the attribute by which a second `offload` of a communicator finds the first."""
    return MPI.Comm.Create_keyval()


@cache
def _error_code() -> int:
    """What the communicator's error handler gets when the ring fails."""
    return MPI.Add_error_code(MPI.ERR_OTHER)
