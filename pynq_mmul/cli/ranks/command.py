"""What the commands share under mpiexec. Rank 0 alone reads, writes and prints, a slab at a time.

So the boards need no shared file system, and standard input and output work as with one process.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np

from ...device_table import default_device
from ...distributed.board import BoardGroup, open_board
from ...distributed.hosts import Hosts, share_of
from ...errors import DeviceError, describe
from ...files.replace import replacing
from ...files.writer import csv_blocks
from ...mpi import MPI
from ...mpi.hosts import MpiHosts, private_hosts
from ...support.arguments import require_memory
from ...support.progress import say
from ..main import exit_status
from ..matrix_files import STANDARD_OUTPUT, is_npy
from ..options import launched_ranks, say_times

GRACE_SECONDS = 3.0  # for the other ranks to fail too, before one that has failed ends the job
OUTPUT_SECONDS = 0.2  # mpiexec drops what it has not yet read when a job aborts
_MAY_DIFFER = ("run", "device", "config")  # from rank to rank

RankCommand = Callable[[Hosts, argparse.Namespace], int]  # one rank's part, which returns an exit status


def run_on_ranks(command: RankCommand, args: argparse.Namespace) -> int:
    """Rank 0 returns the command's status, or raises any rank's error. mpiexec merges the ranks' statuses."""
    world = MPI.COMM_WORLD
    _require_same_mpi(world)
    with private_hosts(world) as hosts, private_hosts(world) as at_end:
        try:
            with at_end.raising_on_all():
                status = _run_or_abort(command, hosts, at_end, args)
        except Exception:
            if world.rank == 0:
                raise
    return status if world.rank == 0 else 0


def _require_same_mpi(world: MPI.Intracomm) -> None:
    if world.size != launched_ranks():
        raise DeviceError(
            f"mpiexec started {launched_ranks()} ranks, but mpi4py sees {world.size}; "
            "use the mpiexec of the MPI library that mpi4py loads"
        )


def _run_or_abort(command: RankCommand, hosts: MpiHosts, at_end: MpiHosts, args: argparse.Namespace) -> int:
    """Every rank comes to `at_end`'s barrier, failed or not. One that fails alone aborts the job."""
    try:
        with open(os.devnull, "w") as nowhere, redirect_stderr(sys.stderr if hosts.rank == 0 else nowhere):
            hosts.require_same(
                **{name: value for name, value in vars(args).items() if name not in _MAY_DIFFER}
            )
            status = command(hosts, args)
    except BaseException as error:
        if not (isinstance(error, Exception) and at_end.barrier(GRACE_SECONDS)):
            _abort(error)
        raise
    at_end.barrier()
    return status


@contextmanager
def open_group(hosts: Hosts, args: argparse.Namespace, task: str) -> Iterator[BoardGroup]:
    """Afterwards it says how long the task took, and which way its data went."""
    with redirect_stdout(sys.stderr):  # standard output is the result's alone
        board, why_no_ring = open_board(hosts, args.device or default_device(), args.config)
        yield BoardGroup(hosts, board, not why_no_ring, task)
    route = f"through MPI, because {why_no_ring}" if why_no_ring else "over the links"
    say(f"{hosts.size} ranks; data went {route}")
    say_times(board.device, whose="rank 0's ")


def own_rows(hosts: Hosts, count: int) -> slice:
    return share_of(count, hosts.rank, hosts.size)


def scatter(hosts: Hosts, whole: np.ndarray | None) -> np.ndarray:
    """Each rank's share of the rows of rank 0's array."""
    shape, dtype = hosts.from_first(None if whole is None else (whole.shape, whole.dtype))
    rows = own_rows(hosts, shape[0])
    slab_shape = (rows.stop - rows.start, *shape[1:])
    with hosts.raising_on_all():
        require_memory(slab_shape, dtype.itemsize, "a slab")
        own = np.empty(slab_shape, dtype)
    if whole is None:
        hosts.transfer(sends=[], receives=[(0, own)])
        return own
    own[...] = _read_rows(whole, rows)
    for rank in range(1, hosts.size):
        slab = _read_rows(whole, share_of(shape[0], rank, hosts.size))
        hosts.transfer(sends=[(rank, slab)], receives=[])
        del slab  # so that only one is in memory
    return own


def write_rows(hosts: Hosts, own: np.ndarray, path: str | None) -> None:
    """As `write_matrix` writes all the ranks' rows, stacked."""
    shape = sum(hosts.allgather(len(own))), *own.shape[1:]
    slabs = hosts.gather(own)
    if hosts.rank:
        list(slabs)  # which sends this rank's
    elif path is None or path in STANDARD_OUTPUT:
        sys.stdout.writelines(block.decode() for slab in slabs for block in _as_csv(slab))
        sys.stdout.flush()
    elif is_npy(path):
        header = np.lib.format.header_data_from_array_1_0(own) | {"shape": shape, "fortran_order": False}
        with replacing(path) as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(np.ascontiguousarray(slab).data for slab in slabs)
    else:
        with replacing(path) as stream:
            stream.writelines(block for slab in slabs for block in _as_csv(slab))


def mapped(path: str) -> np.ndarray | None:
    """The rows of a sound .npy file, not yet read. Anything else is for `read_matrix` to read or refuse."""
    if path != "-" and is_npy(path) and Path(path).is_file():
        with suppress(Exception):
            array = np.lib.format.open_memmap(path, "r")
            is_whole_file = array.offset + array.nbytes == Path(path).stat().st_size
            if array.ndim == 2 and array.dtype.kind in "biuf" and is_whole_file:
                return array
    return None


def _read_rows(whole: np.ndarray, rows: slice) -> np.ndarray:
    if isinstance(whole, np.memmap) and whole.filename:  # a map of its own, whose pages go when it does
        whole = np.lib.format.open_memmap(whole.filename, "r")
    return np.ascontiguousarray(whole[rows])


def _as_csv(slab: np.ndarray) -> Iterator[bytes]:
    return csv_blocks(slab if slab.ndim == 2 else slab[:, None])


def _abort(error: BaseException) -> None:
    """The other ranks may be waiting for this one."""
    say(f"error: rank {MPI.COMM_WORLD.rank}: {describe(error)}")
    time.sleep(OUTPUT_SECONDS)
    MPI.COMM_WORLD.Abort(exit_status(error))
