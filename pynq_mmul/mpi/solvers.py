"""Poisson solvers and matmul with one rank a board. Each rank gives and gets only its own rows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, DTypeLike

from ..distributed.board import BoardGroup
from ..distributed.engine import EngineCall
from ..distributed.engine import run_engine as run_engines
from ..distributed.hosts import Hosts, share_of
from ..distributed.jacobi import jacobi as distributed_jacobi
from ..distributed.jacobi import prepare
from ..distributed.matmul import matmul as distributed_matmul
from ..errors import DeviceError
from ..poisson.plate import Plate
from ..poisson.problem import Spacing
from ..poisson.solution import GridSolution
from ..support.interrupts import interrupt_safe_context
from .communicator import OffloadedComm, offload
from .hosts import MpiHosts, private_hosts


def my_rows(comm: MPI.Intracomm, count: int) -> slice:
    """This rank's even share of `count` rows."""
    return share_of(count, comm.rank, comm.size)


def jacobi(
    comm: MPI.Intracomm,
    u: ArrayLike,
    f: ArrayLike | None = None,
    h: Spacing = 1.0,
    iterations: int | None = None,
    tol: float | None = None,
    fixed: ArrayLike | None = None,
    dtype: DTypeLike = np.float32,
    k: ArrayLike | None = None,
    loss: ArrayLike | None = None,
) -> GridSolution:
    """As a device's `jacobi`, on the grid that is all the ranks' `u` stacked in rank order.

    A rank may give any number of rows, even none, and gets the same rows back in the solution's `u`.
    """
    with _group_of(comm, "jacobi") as group:
        return distributed_jacobi(group, u, f, h, iterations, tol, fixed, dtype, k, loss)


def poisson(
    comm: MPI.Intracomm,
    shape: Sequence[int],
    h: Spacing = 1.0,
    fixed: ArrayLike | None = None,
    k: ArrayLike | None = None,
    loss: ArrayLike | None = None,
) -> Plate:
    """As a device's `poisson`. `shape` and all grids, here and in `solve`, are of this rank's rows.

    Every rank makes each call to the plate's `solve`.
    """
    offloaded = _with_board(comm)
    assert offloaded.board
    hosts = MpiHosts(offloaded)
    is_linked = _can_use_links(offloaded, hosts)
    group = BoardGroup(hosts, offloaded.board, is_linked, "poisson")

    @interrupt_safe_context
    def operation() -> Generator[None, None, None]:
        if not offloaded:
            raise ValueError("this plate's communicator has been freed")
        with hosts.on_duplicate():
            if is_linked and not _can_use_links(offloaded, hosts):
                raise DeviceError("this plate is on a ring, which serves only the thread that opened it")
            with group.operation(uses_ip=True):
                yield

    with operation():
        return Plate(prepare(group, shape, h, fixed, k, loss), operation)


def matmul(
    comm: MPI.Intracomm,
    a: ArrayLike,
    b: ArrayLike | None = None,
    shift: int | None = None,
    dtype: DTypeLike | None = None,
    out: np.ndarray | None = None,
    root: int = 0,
    **layer: Any,
) -> Any:
    """As a device's `matmul`, for this rank's rows of A.

    The root's `b`, `bias`, `scale`, `zero_point` and `table` are broadcast; other ranks' are ignored.
    """
    with _group_of(comm, "matmul") as group:
        return distributed_matmul(group, a, b, shift, dtype, out, root, **layer)


def run_engine(comm: MPI.Intracomm, call: EngineCall) -> np.ndarray:
    """Runs an engine of your own that uses the pipes. Returns the bytes of this rank's output."""
    with _group_of(comm, "run_engine") as group:
        return run_engines(group, [call])[0]


@contextmanager
def _group_of(comm: MPI.Intracomm, task: str) -> Iterator[BoardGroup]:
    comm = _with_board(comm)
    assert comm.board
    with private_hosts(comm) as hosts:
        yield BoardGroup(hosts, comm.board, _can_use_links(comm, hosts), task)


def _with_board(comm: MPI.Intracomm) -> OffloadedComm:
    return comm if isinstance(comm, OffloadedComm) and comm.board else offload(comm)


def _can_use_links(comm: OffloadedComm, hosts: Hosts) -> bool:
    """Whether every rank can."""
    return not hosts.on_any(not (comm.offloads and comm.board and comm.board.serves_this_thread()))
