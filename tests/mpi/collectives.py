"""Every collective on the boards, against MPI's own result."""

import array
import itertools
import os
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

from pynq_mmul.devices.network import prepared
from pynq_mmul.distributed import board
from pynq_mmul.distributed.waiting import poll
from pynq_mmul.hardware.design import OVERLAY_NAME
from pynq_mmul.mpi import offload

from .rank import RANK, SIZE, WORLD, meet, new_comm, shared_comm

INTEGERS, FLOATS = ("i4", "i8", "u4", "u8"), ("f4", "f8")
ARITHMETIC = (MPI.SUM, MPI.MIN, MPI.MAX)
BITS = (MPI.BAND, MPI.BOR, MPI.BXOR, MPI.LAND, MPI.LOR, MPI.LXOR)
LAST = SIZE - 1
rng = np.random.default_rng(RANK)


def values(count, dtype="i4"):
    """Floats are whole, so that the order of a sum does not matter. Some integers are zero."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype) * (rng.random(count) < 0.8)
    return rng.integers(-1000, 1000, count).astype(dtype)


def same(name, make, offloaded=True, comm=None, **keywords):
    """Calls `name` both ways on what `make` gives for some new arrays, which must then be equal.

    `make` is given a function that turns an array into this call's own copy.
    """
    comm, state, arrays = comm or shared_comm(), rng.bit_generator.state, ([], [])
    plain = MPI.Cartcomm(comm) if isinstance(comm, MPI.Cartcomm) else WORLD

    def arguments(kept):
        rng.bit_generator.state = state
        return make(lambda array: kept.append(array.copy()) or kept[-1])

    before = comm.calls.get(name)
    getattr(comm, name)(*arguments(arrays[0]), **keywords)
    assert comm.calls[name].offloaded - (before.offloaded if before else 0) == offloaded, name
    if offloaded and (name != "Reduce_scatter" or keywords):  # the non-blocking form does not spin
        poll(getattr(plain, f"I{name.lower()}")(*arguments(arrays[1]), **keywords).Test)
    else:
        getattr(plain, name)(*arguments(arrays[1]), **keywords)
    for ours, theirs in zip(*arrays, strict=True):
        assert ours.tobytes() == theirs.tobytes(), (name, keywords, ours, theirs)


def reductions(count, dtype, op, root=LAST, offloaded=True, which=range(5)):
    def pair(given=count):
        return lambda own: (own(values(given, dtype)), own(values(count, dtype)))

    def unchecked_on_rank_0(own):  # where MPI leaves an exclusive scan's result undefined
        return own(values(count, dtype)), (own if RANK else np.copy)(values(count, dtype))

    calls = (
        ("Allreduce", pair(), {}),
        ("Scan", pair(), {}),
        ("Exscan", unchecked_on_rank_0, {}),
        ("Reduce", pair(), {"root": root}),
        ("Reduce_scatter_block", pair(count * SIZE), {}),
    )
    for name, make, keywords in (calls[index] for index in which):
        same(name, make, offloaded, op=op, **keywords)


def movements(count, dtype, root=LAST):
    def pair(given, got):
        return lambda own: (own(values(given * count, dtype)), own(values(got * count, dtype)))

    same("Bcast", lambda own: [own(values(count, dtype))], root=root)
    same("Gather", pair(1, SIZE), root=root)
    same("Scatter", pair(SIZE, 1), root=root)
    same("Allgather", pair(1, SIZE))
    same("Alltoall", pair(SIZE, SIZE))


def check_every_type_and_operation():
    """All five collectives share one ALU, so each pair takes Allreduce and one of the others in turn."""
    others = itertools.cycle(range(1, 5))
    for dtype in INTEGERS + FLOATS:
        for op in ARITHMETIC + BITS * (dtype in INTEGERS):
            reductions(5, dtype, op, which=(0, next(others)))


def check_any_type_moves():
    for dtype in ("u1", "i2", "f4", "c16", "?", "g"):
        movements(3, dtype)


def check_every_root_and_lengths_from_zero():
    for root, count in enumerate((0, 1, 64, 65, 801, *range(2, SIZE - 3))):
        reductions(count, "f4", MPI.SUM, root % SIZE)
        movements(count, "i4", root % SIZE)
    shared_comm().Bcast([None, 0, MPI.INT] if RANK else np.empty(0))


def check_messages_longer_than_a_transfer():
    with mock.patch.object(prepared, "MAX_PACKET_BYTES", 1024):
        reductions(301, "i4", MPI.SUM)
        movements(701, "u1")


def check_in_place():
    def in_place(count):
        return lambda own: (MPI.IN_PLACE, own(values(count)))

    def at_root(count, root_gets):
        return in_place(root_gets) if RANK == LAST else lambda own: (own(values(count)), None)

    for count in (3, 100):
        for name in ("Allreduce", "Scan"):
            same(name, in_place(count))
        for name in ("Allgather", "Alltoall"):
            same(name, in_place(count * SIZE))
        same("Reduce", at_root(count, count), root=LAST)
        same("Gather", at_root(count, count * SIZE), root=LAST)
    for marker in (None, [MPI.IN_PLACE, MPI.INT], (MPI.IN_PLACE, 0, MPI.INT)):
        for name in ("Allreduce", "Allgather"):
            same(name, lambda own, marker=marker: (marker, own(values(SIZE))))
    same("Scatter", lambda own: (None, own(values(2))) if RANK else (own(values(2 * SIZE)), MPI.IN_PLACE))

    comm, ramp = shared_comm(), np.arange(2 * SIZE)
    for call in (comm.Reduce_scatter_block, lambda *buffers: comm.Reduce_scatter(*buffers, [2] * SIZE)):
        call(MPI.IN_PLACE, data := ramp.copy())
        assert np.array_equal(data[:2], SIZE * ramp[2 * RANK : 2 * RANK + 2])
    comm.Exscan(MPI.IN_PLACE, data := ramp.copy())
    assert np.array_equal(data, ramp * max(RANK, 1))


def check_reduce_scatter():
    same("Reduce_scatter", lambda own: (own(values(3 * SIZE)), own(values(3))), recvcounts=[3] * SIZE)
    same("Reduce_scatter", lambda own: (own(values(3 * SIZE)), own(values(3))))
    uneven = [70 * rank for rank in range(SIZE)]
    for dtype in ("f8", "i2"):
        given, got = values(sum(uneven), dtype), values(uneven[RANK], dtype)
        same("Reduce_scatter", lambda own, pair=(given, got): map(own, pair), offloaded=dtype == "f8")
    shared_comm().Reduce_scatter(MPI.IN_PLACE, data := np.arange(sum(uneven)), uneven)
    assert np.array_equal(data[: uneven[RANK]], SIZE * (sum(uneven[:RANK]) + np.arange(uneven[RANK])))


def check_buffer_specifications():
    for spec in (
        lambda a: [a, MPI.INT],
        lambda a: (a, "i"),
        lambda a: [a, 3],
        lambda a: [a, 3, MPI.INT32_T],
        lambda a: [a, (3, 2)],
        lambda a: [a, (None, 2), MPI.FLOAT],
        lambda a: [a, 2, 4, MPI.INT],
        lambda a: [a.data.cast("B"), MPI.LONG_LONG],
        lambda a: a.reshape(2, 4).T,
        lambda a: a[3:4].reshape(()),
        lambda a: [a[:2], 7, MPI.INT],
    ):
        same("Allreduce", lambda own, spec=spec: (spec(own(values(8))), spec(own(values(8)))), op=MPI.MAX)
    same("Allgather", lambda own: (bytes([RANK] * 2), [own(values(SIZE)), 2, MPI.BYTE]))
    same("Allgather", lambda own: (np.frombuffer(rng.bytes(4), "u1").reshape(2, 2).T, own(values(SIZE))))
    same("Allgather", lambda own: (array.array("i", [RANK]), own(values(SIZE))))
    total = np.zeros(1)
    shared_comm().Allreduce(recvbuf=total, sendbuf=np.ones(1))
    shared_comm().Bcast(root=SIZE / 2, buf=total)
    assert total == SIZE


def check_ranks_may_describe_the_same_data_by_different_types():
    column = MPI.INT.Create_vector(4, 1, 3).Commit()
    columns = MPI.INT.Create_vector(2, 1, SIZE).Create_resized(0, 4).Commit()
    mixed = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.DOUBLE, MPI.INT]).Commit()
    ints = MPI.Datatype.Create_struct([1, 0, 1], [0, 4, 8], [MPI.INT, MPI.DOUBLE, MPI.INT]).Commit()
    for root in (0, LAST):
        same("Bcast", lambda own: [own(values(4)) if RANK else [own(values(10)), 1, column]], root=root)
    same("Gather", lambda own: (own(values(2)), [own(values(2 * SIZE)), 1, columns]))
    same("Allgather", lambda own: (MPI.IN_PLACE, [own(values(2 * SIZE)), 1, columns]))
    same("Bcast", lambda own: [[own(values(8)), 2, MPI.DOUBLE_INT if RANK else mixed]])
    same("Bcast", lambda own: [[own(values(3)), 1, MPI.TWOINT if RANK else ints]])
    same("Bcast", lambda own: [[own(values(4, "f8")), MPI.PACKED if RANK else MPI.DOUBLE]])

    def absolute(array):
        return [MPI.BOTTOM, 1, MPI.INT.Create_hindexed([2], [MPI.Get_address(array)]).Commit()]

    same("Bcast", lambda own: [absolute(own(values(2)))])


def check_neighbours_on_a_line_or_ring():
    rows = MPI.INT.Create_vector(2, 1, 2).Create_resized(0, 4).Commit()
    for dims, periods in (([SIZE], [0]), ([SIZE], [1]), ([1, SIZE], [1, 0]), ([SIZE, 1], [1, 0])):
        cart, blocks = shared_comm().Create_cart(dims, periods), 2 * len(dims)
        for count, name in itertools.product((0, 3, 2000), ("Neighbor_allgather", "Neighbor_alltoall")):
            given = values(count * (blocks if "alltoall" in name else 1))
            same(name, lambda own, a=given, n=count * blocks: (a, own(values(n))), SIZE > 1, cart)
        if len(dims) == 1:
            same("Neighbor_alltoall", lambda own: (values(4), [own(values(4)), 1, rows]), SIZE > 1, cart)
        cart.Free()
    line, (sent, received) = shared_comm().Create_cart([SIZE]), (2, 5)[:: 1 if RANK % 2 else -1]
    same("Neighbor_alltoall", lambda own: (values(2 * sent), own(values(2 * received))), False, line)


def check_derived_communicators_share_the_ring():
    comm = shared_comm()
    line = comm.Create_cart([SIZE])
    for derived in (comm.Dup(), comm.Clone(), comm.Dup_with_info(MPI.INFO_ENV), line, line.Dup()):
        derived.Allreduce(MPI.IN_PLACE, total := np.ones(1))
        assert total == SIZE and derived.calls["Allreduce"].offloaded == 1 and derived.device is comm.device
    ring = offload(WORLD.Create_cart([SIZE], [True]), config="small")
    assert ring.offloads and ring.Shift(0, 1) == ((RANK - 1) % SIZE, (RANK + 1) % SIZE)
    fewer = comm.Create_cart([max(SIZE - 1, 1)])
    assert (fewer == MPI.COMM_NULL) == (RANK == LAST > 0) and fewer.offloads == (SIZE == 1)


def check_bad_arguments_raise_as_in_mpi4py_and_spoil_nothing():
    frozen = np.broadcast_to(np.zeros(4), 4)
    for name, *arguments in (
        ("Allreduce", np.zeros(3), np.zeros(4)),
        ("Allreduce", np.zeros(4, "f4"), np.zeros(4)),
        ("Allreduce", np.zeros(4), frozen),
        ("Allreduce", np.zeros(8)[::2], np.zeros(4)),
        ("Allreduce", np.zeros(4), None),
        ("Allreduce", np.zeros(4), np.zeros(4), "sum"),
        ("Allreduce", np.zeros(4, ">f8"), np.zeros(4, ">f8")),
        ("Bcast", [1, 2, 3]),
        ("Bcast", 7),
        ("Bcast", [bytearray(7), MPI.INT]),
        ("Bcast", [np.zeros(4), -1]),
        ("Bcast", [np.zeros(4)]),
        ("Bcast", np.zeros(4, "i4,f8")),
        ("Bcast", np.zeros(4), SIZE),
        ("Bcast", np.zeros(4), "0"),
        ("Bcast", [np.zeros(4), MPI.DATATYPE_NULL]),
        ("Bcast", [np.zeros(4), MPI.DOUBLE.Create_contiguous(2)]),
        ("Bcast", [None, 1, MPI.INT]),
        ("Bcast", [np.zeros(4), (1, 5)]),
        ("Bcast",),
        ("Alltoall", np.zeros(SIZE + 1), np.zeros(SIZE + 1)) if SIZE > 1 else ("Barrier", 1),
        ("Reduce_scatter", np.zeros(SIZE), np.zeros(1), [2] * SIZE),
    ):
        with pytest.raises(Exception) as theirs:
            getattr(WORLD, name)(*arguments)
        with pytest.raises(theirs.type):
            getattr(shared_comm(), name)(*arguments)
    same("Barrier", lambda own: ())


def check_the_rest_goes_through_mpi_and_is_reported():
    comm = shared_comm()
    reductions(3, "i4", MPI.SUM)
    reductions(3, "i2", MPI.SUM, offloaded=False)
    reductions(3, "f8", MPI.PROD, offloaded=False)
    total = np.ones(2)
    comm.Allreduce(MPI.IN_PLACE, SimpleNamespace(__cuda_array_interface__=total.__array_interface__))
    assert total[0] == SIZE and "GPU" in comm.calls["Allreduce"].reason
    assert comm.allreduce(RANK) == sum(range(SIZE)) and comm.bcast(obj=RANK, root=LAST) == LAST
    comm.Ibarrier().Wait()
    assert comm.calls["allreduce"].through_mpi == comm.calls["Ibarrier"].through_mpi == 1
    assert comm.cycles > comm.calls["Allreduce"].cycles > 0
    assert "no such operation" in str(comm.report()) and "simulated cycles" in str(comm.report())


def check_the_defaults_have_links_wherever_they_can():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PYNQ_MMUL_OVERLAYS=folder):
        model = Path(folder, "model")
        with mock.patch("pynq_mmul.devices.board_model.BOARD_MODEL", model):
            assert (
                board.with_defaults(None, None) == ("hls", "kr260")
                and board.with_defaults("hls", None)[1] is None
            )
            model.write_text("ZynqMP KR260 revB")
            assert board.with_defaults(None, None) == ("fpga", None)
            Path(folder, "kr260").mkdir()
            Path(folder, "kr260", f"{OVERLAY_NAME}.bit").touch()
            assert board.with_defaults(None, None) == ("fpga", "kr260")
            model.write_text("ZynqMP KV260 revB")
            assert board.with_defaults(None, None) == ("fpga", None)


def check_it_is_the_same_communicator():
    comm = shared_comm()
    assert isinstance(comm, MPI.Intracomm) and comm == WORLD and comm.offloads
    assert offload(comm, config="small") is comm
    with pytest.raises(TypeError, match="intracommunicator"):
        offload(MPI.COMM_NULL)


def check_communicators_without_a_ring():
    with mock.patch.object(board, "NET_MAX_BOARDS", SIZE - 1):
        too_many = new_comm("hls")
    half = shared_comm().Split(RANK % 2)
    duplicate, request = shared_comm().Idup()
    poll(request.Test)
    for comm, reason in (
        (duplicate, "Idup"),
        (offload(half, "numpy"), "all of COMM_WORLD" if SIZE > 1 else "no links"),
        (offload(WORLD.Split(0, -RANK), "numpy"), "in its order" if SIZE > 1 else "no links"),
        (too_many, "at most"),
        (new_comm("numpy" if RANK == LAST else "hls"), f"rank {LAST}'s device has no links"),
    ):
        comm.Allreduce(MPI.IN_PLACE, total := np.ones(1))
        assert total == comm.size and not comm.offloads and reason in comm.calls["Allreduce"].reason


def check_a_barrier_waits_for_a_late_rank():
    comm = shared_comm()
    meet()
    if RANK == LAST:
        time.sleep(1.2)
    arrived = time.monotonic()
    with mock.patch.object(comm.device.backend.runner, "timeout", 0.3):
        comm.Barrier()
    left = time.monotonic()
    assert left >= max(comm.allgather(arrived))


def check_pending_messages_advance_during_a_collective():
    """Rank 1 reaches the barrier only once rank 0, which is already in it, has moved a long message."""
    comm, data = shared_comm(), np.arange(1 << 17) * (RANK == 0)
    gaps = MPI.LONG.Create_vector(len(data) // 2, 1, 2).Commit()  # which the receiver cannot just fetch
    request = comm.Isend([data, 1, gaps], 1) if RANK == 0 and SIZE > 1 else MPI.REQUEST_NULL
    if RANK == 1:
        comm.Recv([data, 1, gaps], 0)
        assert data[-2] == len(data) - 2
    comm.Barrier()
    request.Wait()
