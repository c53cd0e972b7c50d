"""Poisson solvers and matmul with one rank a board, against NumPy."""

from functools import cache, partial
from unittest import mock

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul import mpi
from pynq_mmul.bench.ethernet_model import MPI_CALLS_PER_SOLVE
from pynq_mmul.mpi import hosts
from tests.devices.checks import reference_sweeps
from tests.poisson.conduction_cases import Equations

from .rank import RANK, SIZE, new_comm, shared_comm

LAST = SIZE - 1


@cache
def comms():
    """Two with links, and two without."""
    return shared_comm(), new_comm("rtl"), new_comm("numpy"), new_comm("numpy" if RANK else "hls")


def odd(value, usual):
    return value if RANK == LAST else usual


def check_jacobi_has_the_bits_of_one_device():
    rng = np.random.default_rng(7)
    # Uneven slabs; slabs thinner than the chain; fewer rows than ranks; wider than the line buffers.
    for shape, sweeps in (((41, 13), 20), ((SIZE + 3, 8), 7), ((3, 5), 2), ((14, 37), 5)):
        u, f = rng.standard_normal((2, *shape), np.float32)
        expected, change = reference_sweeps(u, f / 4, sweeps)
        cuts = [0, *sorted(rng.integers(0, shape[0] + 1, SIZE - 1)), shape[0]]
        for turn, comm in enumerate(comms()):
            rows = slice(*cuts[RANK : RANK + 2]) if turn % 2 else mpi.my_rows(comm, shape[0])
            solution = mpi.jacobi(comm, u[rows], f[rows], h=0.5, iterations=sweeps)
            assert solution.u.tobytes() == expected[rows].tobytes(), (shape, comm.device)
            assert solution.change == change


def check_multigrid_has_the_bits_of_one_device():
    rng = np.random.default_rng(8)
    # Fewer slabs than ranks; several levels split, with fixed cells that only some ranks have.
    for shape, linked in ((10, 7), True), ((41, 9), True), ((45 * SIZE + 1, 37), False):
        u, f, fixed = rng.random(shape), rng.random(shape), rng.random(shape) < 0.03
        fixed[: shape[0] // 2] = False
        cuts = [0, *sorted(rng.integers(0, shape[0] + 1, SIZE - 1)), shape[0]]
        rows = slice(*cuts[RANK : RANK + 2])
        for more in {"tol": 1e-2}, {"fixed": fixed, "dtype": np.float32 if linked else np.float64}:
            alone = pm.open("numpy").jacobi(u, f, **more)
            more |= {"fixed": fixed[rows]} if "fixed" in more else {}
            solution = mpi.jacobi(comms()[0 if linked else 2], u[rows], f[rows], **more)
            assert solution.converged and solution.history[:3] == alone.history[:3]
            assert np.abs(solution.u - alone.u[rows]).max(initial=0) <= (
                0 if linked else 1e-12 * alone.u.max()
            )


def assert_same_in_rows(solution, expected, rows):
    assert (solution.history, solution.error) == (expected.history, expected.error)
    assert solution.u.tobytes() == expected.u[rows].tobytes()


def check_conduction_has_the_bits_of_one_device():
    """Two floating regions cross the ranks' rows, and the sources have both signs. Rank 1 gives no rows."""
    rng = np.random.default_rng(9)
    u, f, k = rng.random((3, 10 * SIZE + 3, 9))
    k[[0, -1]] = k[:, [0, 4, -1]] = 0
    equations = Equations(u.shape, k=k, h=(1, 2))
    f = equations.balanced(f).reshape(u.shape)
    cuts = [0, *[len(u) if SIZE == 2 else 5] * 2, *range(7, SIZE + 4), len(u)]
    for comm, dtype in zip(comms()[::2], (np.float32, np.float64), strict=True):
        for rows in mpi.my_rows(comm, len(u)), slice(*cuts[RANK : RANK + 2]):
            solution = mpi.jacobi(comm, u[rows], f[rows], h=(1, 2), k=k[rows], dtype=dtype)
            assert_same_in_rows(solution, pm.open("numpy").jacobi(u, f, h=(1, 2), k=k, dtype=dtype), rows)
            assert np.abs(solution.u - equations.solve(u, f)[rows]).max(initial=0) <= solution.error


def check_a_plate_takes_a_grid_or_a_number_from_each_rank():
    shape = 11 * SIZE, 6
    rows, last_rows = mpi.my_rows(shared_comm(), shape[0]), slice(11 * LAST, None)
    u, f, loss, fixed = np.zeros((4, *shape))
    u[last_rows], f[last_rows], loss[last_rows], fixed[-4, 2] = 3, 0.5, 0.25, 1
    reference = pm.open("numpy").poisson(shape, fixed=fixed, loss=loss)
    cold = reference.solve(u, f)
    for comm in comms()[1::2]:
        if RANK == LAST:
            plate = mpi.poisson(comm, u[rows].shape, fixed=fixed[rows], loss=0.25)
            assert_same_in_rows(plate.solve(3, 0.5), cold, rows)
        else:
            plate = mpi.poisson(comm, u[rows].shape)
            assert_same_in_rows(plate.solve(u[rows]), cold, rows)
        assert_same_in_rows(plate.solve(cold.u[rows], 1.1 * f[rows]), reference.solve(cold.u, 1.1 * f), rows)


def check_bad_conduction_on_one_rank_is_named_on_all():
    grid = np.ones((11, 5))
    for comm in comms()[::2]:
        plate = mpi.poisson(comm, grid.shape, k=2)
        for message, call in (
            (r"k\[0, 0\]: -1.0 is negative", partial(mpi.jacobi, comm, grid, k=odd(-grid, None))),
            ("loss must have the grid's shape", partial(mpi.poisson, comm, (11, 5), loss=odd(grid.T, grid))),
            ("the number of columns is 4", partial(mpi.poisson, comm, (11, odd(4, 5)))),
            (r"h is \(1.0, 2.0\)", partial(mpi.jacobi, comm, grid, h=odd((1, 2), 1))),
            ("f: nan is not", partial(plate.solve, grid, odd(np.nan, 1))),
            ("tol is 0.1", partial(plate.solve, grid, tol=odd(0.1, None))),
        ):
            with pytest.raises(ValueError, match=f"^rank {LAST}: {message}"):
                call()
        k = np.pad(np.ones((11 * SIZE - 2, 3)), 1)[11 * RANK :][:11]
        with pytest.raises(ValueError, match=r"^the sources cannot balance"):
            mpi.jacobi(comm, grid, odd(1, 0), k=k)
        assert plate.solve(grid).converged


def check_a_solve_makes_no_more_mpi_calls_than_the_projections_charge():
    comm, grid = shared_comm(), np.ones((12, 8))
    plate = mpi.poisson(comm, grid.shape, k=2)
    for call in partial(plate.solve, grid, grid), partial(mpi.jacobi, comm, grid, grid, iterations=3):
        with mock.patch.object(hosts, "poll", wraps=hosts.poll) as waits:
            call()
        assert 0 < waits.call_count <= MPI_CALLS_PER_SOLVE


def check_halos_use_the_pipes():
    comm = comms()[1]
    mpi.jacobi(comm, np.ones((12, 8)), iterations=30)
    passes = 30 // comm.device.backend.engines.jacobi_stages
    assert comm.device.last_run.transfers == 2 * passes + (SIZE > 1)  # the last is the allreduce


def check_matmul():
    rng = np.random.default_rng(8)
    for shape_a, shape_b in (((23, 40), (40, 19)), ((1, 9), (9,)), ((5, 0), (0, 2))):
        a, b = rng.integers(0, 256, shape_a), rng.integers(-128, 128, shape_b)
        for comm in comms():
            rows = mpi.my_rows(comm, len(a))
            result = mpi.matmul(comm, a[rows], b if RANK == LAST else None, shift=3, root=LAST)
            assert result.dtype == np.int32 and np.array_equal(result, (a @ b)[rows] >> 3)


def check_a_layer_is_the_roots():
    a, b, bias = np.full((2, 3), RANK), np.ones((3, 2)), np.array([5, -90])
    layer = {"bias": bias, "zero_point": 7} if RANK == 0 else {}
    result = mpi.matmul(shared_comm(), a, b, shift=1, dtype=np.uint8, **layer)
    assert np.array_equal(result, np.clip((a @ b + bias) // 2 + 7, 0, 255))


def check_bad_input_on_one_rank_is_named_on_all_and_spoils_nothing():
    grid, ones = np.ones((4, 5)), np.ones((2, 2))
    for comm in comms()[::2]:
        for message, solve, *arguments in (
            (r"u\[0, 0\]: nan", mpi.jacobi, grid * odd(np.nan, 1)),
            ("f must have the grid's shape", mpi.jacobi, grid, odd(ones, grid)),
            ("the number of columns is 4", mpi.jacobi, grid[:, odd(1, 0) :]),
            ("iterations is 2, but on rank 0 it is 3", mpi.jacobi, grid, None, 1, odd(2, 3)),
            (r"A\[0, 0\]: 300", mpi.matmul, ones * odd(300, 1), ones),
            ("cannot multiply", mpi.matmul, odd(grid, ones), ones),
        ):
            with pytest.raises(ValueError, match=f"^rank {LAST}: {message}"):
                solve(comm, *arguments)
        with pytest.raises(ValueError, match="overflowed"):
            mpi.jacobi(comm, grid * odd(3e38, 1), iterations=2)
        assert mpi.jacobi(comm, grid, iterations=4).change == 0
    with pytest.raises(ValueError, match=f"^rank {LAST}: .*does not fit int32"):
        mpi.matmul(comm, np.full((1, 40000), odd(255, 0)), np.full(40000, 255), shift=0)
