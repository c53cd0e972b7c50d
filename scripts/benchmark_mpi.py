"""Times what `offload` adds to a call on the host: mpiexec -n 2 python scripts/benchmark_mpi.py"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from mpi4py import MPI

from pynq_mmul.devices.fpga.pynq_api import pynq
from pynq_mmul.measure.timer import time_in_turns
from pynq_mmul.mpi import OffloadedComm, offload
from pynq_mmul.support.table import Table

REPEATS = 200
ROUNDS = 25
REGISTER_BYTES = 0xC0


def repeated(call: Callable[[], Any]) -> None:
    for _ in range(REPEATS):
        call()


def microseconds(calls: dict[str, Callable[[], Any]]) -> list[str]:
    """The best time of each call, when they take turns."""
    timings = time_in_turns({name: partial(repeated, call) for name, call in calls.items()}, ROUNDS)
    return [f"{timing.best / REPEATS * 1e6:.1f}" for timing in timings.values()]


def calls_through_mpi(comm: MPI.Intracomm) -> Table:
    table = Table(
        f"Calls that are not offloaded, measured on rank 0 of {comm.size}: microseconds",
        ["call", "mpi4py", "after offload"],
    )
    x, y, short = np.ones(1), np.ones(1), np.zeros(1, np.int16)
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    cases: list[tuple[str, str, tuple[Any, ...]]] = [
        ("Allreduce with PROD", "Allreduce", (x, y, MPI.PROD)),
        ("Allreduce of int16", "Allreduce", (MPI.IN_PLACE, short)),
        ("Allreduce of [a, 1, MPI.SHORT]", "Allreduce", (MPI.IN_PLACE, [short, 1, MPI.SHORT])),
        ("Allgatherv", "Allgatherv", (x, np.ones(comm.size))),
        ("bcast of an object", "bcast", (1,)),
        ("Sendrecv", "Sendrecv", (x, after, 0, y, before)),
    ]
    for label, method, arguments in cases:
        plain = partial(getattr(MPI.COMM_WORLD, method), *arguments)
        offloaded = partial(getattr(comm, method), *arguments)
        table.add(label, *microseconds({"plain": plain, "offloaded": offloaded}))
    return table


def _no_sync(*_place: int) -> None:
    pass


@contextmanager
def fabric_taken_out(device: Any) -> Iterator[None]:
    """Puts plain memory behind pynq's registers, as on a board, and in it what a finished call leaves.

    The simulated cache goes too, since it copies each buffer several times.
    """
    cells = device.backend.runner._cells
    with ExitStack() as stack:
        for registers in cells.ip, cells.sequencer, cells.network:
            plain = pynq.MMIO(0, REGISTER_BYTES, device=device.device)
            plain.array = np.array([registers.read(at) for at in range(0, REGISTER_BYTES, 4)], np.uint32)
            stack.enter_context(mock.patch.multiple(registers, read=plain.read, write=plain.write))
        stack.enter_context(mock.patch.multiple(device.device, flush=_no_sync, invalidate=_no_sync))
        yield


def offloaded_calls(comm: OffloadedComm) -> Table:
    table = Table(
        f"Python's time for a repeated offloaded call, measured on rank 0 of {comm.size} with the fabric's "
        "taken out",
        ["call", "bytes", "microseconds"],
    )
    line = comm.Create_cart([comm.size], [True])
    x, y = np.ones(1), np.ones(1)
    page, long, halos = np.ones(512), np.ones(1 << 17), np.ones((2, 8192))
    for label, size, call in (
        ("Allreduce", 8, partial(comm.Allreduce, x, y)),
        ("Allreduce in place", 8, partial(comm.Allreduce, MPI.IN_PLACE, x, op=MPI.MAX)),
        ("Allreduce of [a, MPI.DOUBLE]", 8, partial(comm.Allreduce, [x, MPI.DOUBLE], [y, MPI.DOUBLE])),
        ("Allreduce", page.nbytes, partial(comm.Allreduce, MPI.IN_PLACE, page)),
        ("Allreduce", long.nbytes, partial(comm.Allreduce, MPI.IN_PLACE, long)),
        ("Barrier", 0, comm.Barrier),
        ("Bcast", 8, partial(comm.Bcast, x)),
        ("Neighbor_alltoall", 8, partial(line.Neighbor_alltoall, np.ones(2), np.ones(2))),
        ("Neighbor_alltoall", halos[0].nbytes, partial(line.Neighbor_alltoall, halos, halos.copy())),
    ):
        call()
        with fabric_taken_out(comm.device):
            table.add(label, f"{size:,}", *microseconds({label: call}))
    return table


def main() -> None:
    comm = offload(MPI.COMM_WORLD, config="small")
    tables = calls_through_mpi(comm), offloaded_calls(comm)
    if comm.rank == 0:
        print(*tables, sep="\n\n")


if __name__ == "__main__":
    main()
