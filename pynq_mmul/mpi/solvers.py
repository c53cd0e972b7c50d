"""Jacobi and matmul with one rank a board. Each rank gives and gets only its own rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, DTypeLike

from ..distributed.board import BoardGroup
from ..distributed.engine import EngineCall
from ..distributed.engine import run_engine as run_engines
from ..distributed.hosts import share_of
from ..distributed.jacobi import jacobi as distributed_jacobi
from ..distributed.matmul import matmul as distributed_matmul
from ..poisson.conduction.geometry import Spacing
from ..poisson.solution import GridSolution
from .communicator import OffloadedComm, offload
from .hosts import private_hosts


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
    if not (isinstance(comm, OffloadedComm) and comm.board):
        comm = offload(comm)
    assert comm.board
    with private_hosts(comm) as hosts:
        can_use_links = comm.offloads and comm.board.serves_this_thread()
        is_linked = not hosts.on_any(not can_use_links)
        yield BoardGroup(hosts, comm.board, is_linked, task)
