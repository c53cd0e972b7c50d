"""Every device gives the same bits, and the driver places any grid in the memory that it has."""

import gc
import itertools
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.fpga.poisson.tiling import plan_strips
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.operations.problems import hot_edge, obstacle
from pynq_mmul.sim.faults import Fault
from tests.devices.checks import (
    check_multigrid,
    check_slab,
    check_sweeps,
    ordinary_field,
    underflowing_field,
    with_fixed_cells,
)

# The small configuration has three stages and line buffers of 32 columns.
SHAPES = [(3, 3), (3, 4), (40, 3), (4, 31), (9, 32), (3, 33), (11, 58), (7, 59), (20, 131)]


@pytest.fixture(params=["hls", "rtl"])
def board(request):
    with pm.open(request.param, "small") as device:
        yield device


@pytest.mark.parametrize("field", [ordinary_field, underflowing_field])
def test_bits_follow_the_definition(board, rng, field):
    for shape in SHAPES:
        check_sweeps(board, field(rng, shape), field(rng, shape), [1, 2, 3, 11])


def test_sweeps_hold_fixed_cells(board, rng):
    for shape in SHAPES:
        check_sweeps(
            board, ordinary_field(rng, shape), with_fixed_cells(rng, ordinary_field(rng, shape)), [1, 5]
        )


def test_a_slab_of_plain_sweeps(board, rng):
    for shape, halo in ((9, 5), 3), ((20, 70), 8):
        check_slab(board, rng, shape, halo)


def test_multigrid_gives_numpys_bits(board, rng):
    for turn, shape in enumerate([*SHAPES, (4, 4), (6, 5), (18, 17), (38, 70)]):
        check_multigrid(board, rng, shape, kinds=[turn % 2, 2 + turn // 2 % 2])


@pytest.mark.parametrize("form", ["hls", "rtl"])
def test_multigrid_in_one_pass_a_step_and_in_strips(rng, form):
    with pm.open(form, "kv260") as device:
        check_multigrid(device, rng, (13, 1100), kinds=[1, 3])


def test_the_absent_source_is_still_added(board):
    check_sweeps(board, np.full((5, 40), -0.0, np.float32), None, [1])


@pytest.mark.parametrize("name", ["hls", "rtl", "opencl", "numpy"])
def test_every_device_stops_at_the_same_sweep_with_the_same_bits(host, rng, name):
    u, f = ordinary_field(rng, (2, 12, 37))
    expected = host.jacobi(u, f, 0.1, tol=1e-3)
    with pm.open(name, "small") as device:
        solution = device.jacobi(u, f, 0.1, tol=1e-3)
    assert solution.converged and solution.history == expected.history
    assert solution.u.tobytes() == expected.u.tobytes()


def test_solve_gives_the_same_bits_and_sends_the_matrix_once(board, host, rng):
    a, b = rng.standard_normal((37, 37)) + 60 * np.eye(37), rng.standard_normal(37)
    solution = board.solve(a, b)
    assert solution.converged and solution.x.tobytes() == host.solve(a, b).x.tobytes()
    assert board.last_run.transfers == 1 + 2 * solution.iterations


@pytest.mark.parametrize("column", [3, 60])
def test_overflow_in_any_tile_is_an_error(board, column):
    u = np.zeros((9, 70))
    u[2:5, column : column + 3], u[2:5, column + 4 : column + 7] = 3e38, -3e38
    with pytest.raises(ValueError, match="overflowed"):
        board.jacobi(u, iterations=7)


def host_actions(board, call):
    """The register writes, and the bytes that the host syncs."""
    device, memory = board.device, board.device.memory
    call()
    with (
        patch.object(device, "write_registers", wraps=device.write_registers) as write,
        patch.object(memory, "flush", wraps=memory.flush) as flush,
        patch.object(memory, "invalidate", wraps=memory.invalidate) as invalidate,
        patch.object(Program, "add", side_effect=AssertionError("a repeated call built its program again")),
    ):
        call()
    return write.call_count, flush.call_count, invalidate.call_count


@pytest.mark.parametrize("columns", [9, 90])
def test_the_host_does_the_same_for_64_sweeps_as_for_960(board, columns):
    u = hot_edge(4, columns).u
    few, many = (host_actions(board, partial(board.jacobi, u, iterations=count)) for count in (64, 960))
    assert few == many and board.last_run.starts == 1


def test_a_solve_is_one_start_a_cycle_and_fetches_the_grid_once(board):
    u = hot_edge(20, 70).u
    *_, fetches = host_actions(board, partial(board.jacobi, u))
    assert fetches == 1 and board.last_run.starts <= 6


@pytest.mark.parametrize("capacity", [30_000, 70_000])
def test_a_grid_larger_than_contiguous_memory(board, rng, capacity):
    board.device.memory.capacity = capacity
    for shape in (130, 70), (5, 1500):
        check_sweeps(board, ordinary_field(rng, shape), ordinary_field(rng, shape), [2, 7])


def test_multigrid_on_a_grid_larger_than_contiguous_memory(board, rng):
    board.device.memory.capacity = 70_000
    check_multigrid(board, rng, (401, 14), kinds=[1])
    assert board.last_run.starts > 20


def test_a_cycle_with_more_steps_than_a_program_holds(board, rng, monkeypatch):
    monkeypatch.setattr("pynq_mmul.devices.fpga.poisson.multigrid_jobs.MAX_STEPS", 5)
    check_multigrid(board, rng, (7, 60), kinds=[0])


def test_no_contiguous_memory_at_all_is_an_error(board):
    board.device.memory.capacity = 1000
    with pytest.raises(pm.DeviceError, match="out of contiguous memory"):
        board.jacobi(hot_edge(50, 50).u, iterations=1)


def test_a_failed_pass_leaves_no_buffers_and_a_working_device(board, rng, monkeypatch):
    monkeypatch.setattr("pynq_mmul.devices.fpga.poisson.workspace.MAX_POOLED_BYTES", 0)
    board.device.faults = Fault.EARLY_TLAST_IN
    with pytest.raises(pm.DeviceError, match="TLAST"):
        board.jacobi(hot_edge(20, 20).u, iterations=9)
    board.device.faults = Fault.NONE
    check_sweeps(board, ordinary_field(rng, (9, 9)), None, [4])
    gc.collect()
    assert board.device.memory.buffers == 1  # the program


def test_a_pass_keeps_up_with_the_dma():
    with pm.open("rtl", "small") as device:
        device.jacobi(hot_edge(1000, 32).u, 1.0, iterations=6)
        assert 0.85 < 998 * 32 * 6 / device.last_run.cycles / (2 * 3) < 1


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "share_of_peak"), [((300, 1024), 0.85), ((100, 3072), 0.8)])
def test_the_default_engine_sustains_its_rate(host, rng, shape, share_of_peak):
    u, f = ordinary_field(rng, (2, *shape))
    with pm.open("rtl", "kv260") as device:
        stages = device.backend.engines.jacobi_stages
        solution = device.jacobi(u, f, iterations=stages)
        assert u[1:-1, 1:-1].size * stages / device.last_run.cycles >= share_of_peak * 2 * stages
    assert 2 * stages >= 16
    assert solution.u.tobytes() == host.jacobi(u, f, iterations=stages).u.tobytes()


@pytest.mark.slow
def test_a_whole_solve_is_within_its_cycles(host):
    """A V-cycle's cost does not depend on the values, and grows by the same for each row."""
    with pm.open("rtl", "kv260") as device:

        def cost(rows):
            device.jacobi(hot_edge(rows, 1024).u, iterations=4, tol=0)
            return device.last_run.cycles

        short, tall = cost(64), cost(128)
    cycles_per_sweep = (short + (tall - short) * (1024 - 64) / 64) / 4
    for problem, limit in (hot_edge(1024, 1024), 9e6), (obstacle(1024, 1024), 17e6):
        assert host.jacobi(problem.u, fixed=problem.fixed).iterations * cycles_per_sweep <= limit


@given(
    st.integers(3, 300) | st.integers(3, 20_000),
    st.sampled_from([(32, 3, 2), (32, 4, 8), (1024, 9, 8), (1024, 15, 2)]),
    st.integers(1, 3),
)
def test_strips_fit_and_cover_the_grid(columns, sizes, min_strips):
    width, halo, step = sizes
    strips = plan_strips(columns, width, halo, min_strips if step == 2 else 1, step)
    assert [cell for strip in strips for cell in strip.owned] == list(range(columns))
    assert all(strip.owned and len(strip.held) <= width for strip in strips)
    for before, after in itertools.pairwise(strips):
        assert before.halos[1] == after.halos[0] >= halo
        assert after.held.start % step == after.owned.start % step == 0
