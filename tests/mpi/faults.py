"""Faults raise an error that names the rank or link, on every rank. These need three ranks."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stderr
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

from pynq_mmul import DeviceError, mpi
from pynq_mmul.distributed import board, waiting
from pynq_mmul.sim.faults import Fault

from .rank import RANK, new_comm


def allreduce(count=4, dtype="i4", op=MPI.SUM):
    return lambda comm: comm.Allreduce(MPI.IN_PLACE, np.ones(count, dtype), op)


def on_rank(rank, patch):
    return patch if rank == RANK else nullcontext()


def check_ranks_that_disagree():
    for odd, detail in (
        (allreduce(count=5), "20 bytes of int32"),
        (allreduce(dtype="f4"), "16 bytes of float32"),
        (lambda comm: comm.Bcast(np.ones(4, "i4")), "bcast"),
        (None, "on communicator"),
    ):
        comm, other, heard = new_comm(), new_comm(), []
        handler = MPI.Comm.Create_errhandler(
            lambda _, code, heard=heard: heard.append(MPI.Get_error_string(code))
        )
        for each in (comm, other):
            each.Set_errhandler(handler)
        with pytest.raises(DeviceError, match=r"ranks (0 and 1|1 and 2) disagree") as caught:
            allreduce()(comm) if RANK != 1 else odd(comm) if odd else allreduce()(other)
        assert heard == [str(caught.value)]
        with pytest.raises(DeviceError, match="disagree"):
            comm.Barrier()
        assert any(detail in message for message in comm.allgather(str(caught.value)))
    new_comm()
    comm.Barrier()  # offloading again has mended the ring


def check_a_long_wait_says_for_whom():
    comm = new_comm()
    with (
        mock.patch.multiple(waiting, FIRST_NOTICE_SECONDS=0.1, CHECK_SECONDS=0.02),
        redirect_stderr(io.StringIO()) as said,
    ):
        time.sleep(0.8 if RANK == 2 else 0)
        comm.Barrier()
    assert RANK == 2 or ("in Barrier for rank" in said.getvalue() and "python -m mpi4py" in said.getvalue())


def check_a_cut_link():
    comm = new_comm()
    if RANK == 1:
        comm.device.backend.platform.plug(1, None)
    with pytest.raises(DeviceError, match=r"link from port (1 of rank 1|0 of rank 2) to .* is cut"):
        for _ in range(2):  # rank 0 can finish the first over its own two links
            allreduce()(comm)


def check_a_plate_outlives_a_cut_link_and_ctrl_c():
    comm, grid = new_comm(), np.ones((11, 5))
    plate = mpi.poisson(comm, grid.shape, k=2)
    expected = plate.solve(grid, 1).u

    if RANK == 1:
        comm.device.backend.platform.plug(1, None)
    with pytest.raises(DeviceError, match="is cut"):
        plate.solve(grid, 1)
    new_comm()
    assert (plate.solve(grid, 1).u == expected).all()

    with (
        on_rank(2, mock.patch.object(board, "wait_for_program", side_effect=KeyboardInterrupt)),
        pytest.raises(KeyboardInterrupt) if RANK == 2 else pytest.raises(DeviceError, match="rank 2"),
    ):
        plate.solve(grid, 1)
    new_comm()
    assert (plate.solve(grid, 1).u == expected).all()


def check_a_plate_refuses_another_thread_and_a_freed_communicator():
    comm, _sharing_the_ring = new_comm(), new_comm()
    plate = mpi.poisson(comm, (11, 5), k=2)
    with ThreadPoolExecutor(1) as thread, pytest.raises(DeviceError, match="only the thread that opened it"):
        thread.submit(plate.solve, 0).result()
    comm.Free()
    with pytest.raises(ValueError, match="has been freed"):
        plate.solve(0)


def check_a_wrong_cable():
    new_comm().device.close()
    lay = board.lay_cables
    with (
        on_rank(1, mock.patch.object(board, "lay_cables", lambda hosts: lay(hosts)[::-1])),
        pytest.raises(
            DeviceError, match="port 1 of rank 0 should go to port 0 of rank 1, but it goes to port 1"
        ),
    ):
        new_comm()


def check_a_device_that_opens_on_only_some_ranks():
    with pytest.raises(ValueError, match="rank 2: unknown device 'abacus'"):
        new_comm("abacus" if RANK == 2 else "numpy")
    with (
        mock.patch.object(board, "open_device"),
        pytest.raises(DeviceError, match="rank 1: it is on the same board as rank 0"),
    ):
        new_comm("fpga")


def check_a_missing_tool():
    new_comm().device.close()
    with (
        mock.patch.dict(os.environ, PATH=""),
        mock.patch("pynq_mmul.support.cache._is_whole", return_value=False),
        mock.patch("pynq_mmul.sim.board.hls_library", return_value=None),
        mock.patch("pynq_mmul.sim.board.Fabric"),
        pytest.raises(DeviceError, match=r"verilator was not found.*scripts/setup"),
    ):
        new_comm()


def check_a_board_that_stops_in_a_solve():
    comm = new_comm()
    comm.device.timeout = 0.3
    if RANK == 1:
        comm.device.backend.platform.faults = Fault.STALLED_IP
    with pytest.raises(DeviceError, match="rank 1"):
        mpi.jacobi(comm, np.ones((8, 8)), iterations=9)
    comm.device.close()
