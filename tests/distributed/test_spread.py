"""Jacobi and matmul over several boards."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.fpga.program import Program
from pynq_mmul.devices.network import RingError
from pynq_mmul.devices.network.halo import PipedSweeps
from pynq_mmul.devices.poisson.levels import Hierarchy, Method, SourceKind, Sweep, copying
from pynq_mmul.distributed import slabs
from pynq_mmul.distributed.split_domain import SplitDomain
from pynq_mmul.operations.problems import obstacle
from tests.devices.checks import check_multigrid, ordinary_field, reference_sweeps, underflowing_field
from tests.reference import direct_poisson, exact_matmul, random_matrix

from .conftest import new_ring


def check_jacobi(ring, rng, shape, sweeps, field=ordinary_field):
    u, f = field(rng, shape), field(rng, shape)
    solution = ring.jacobi(u, f, iterations=sweeps)
    expected, change = reference_sweeps(u, f, sweeps)
    assert solution.u.tobytes() == expected.tobytes()
    assert solution.change == change


@given(st.integers(1, 5), st.integers(3, 30), st.integers(3, 100), st.integers(1, 11))
def test_any_split_gives_one_devices_bits(ring_of, size, rows, columns, sweeps):
    check_jacobi(ring_of(size), np.random.default_rng([rows, columns]), (rows, columns), sweeps)


@pytest.mark.parametrize("shape", [(3, 3), (5, 4), (9, 31), (16, 32), (100, 7)])
@pytest.mark.parametrize("device", ["rtl", "hls"])
def test_thin_slabs_and_more_boards_than_rows_with_either_form(ring_of, rng, shape, device):
    ring = ring_of(7, device=device)
    check_jacobi(ring, rng, shape, 10, underflowing_field)
    assert (ring.last_run.cycles is None) == (device == "hls")


@pytest.mark.parametrize("shape", [(9, 33), (11, 70), (60, 40)])
@pytest.mark.parametrize("device", ["rtl", "hls"])
def test_grids_wider_than_the_line_buffers_use_the_pipes_too(ring_of, rng, shape, device, monkeypatch):
    monkeypatch.delattr(slabs, "HostSlab")
    for sweeps in (1, 16, 17, 35):
        check_jacobi(ring_of(3 if device == "rtl" else 7, device=device), rng, shape, sweeps)


@pytest.mark.parametrize("columns", [32, 70])
def test_any_number_of_sweeps_is_one_start(ring_of, rng, columns):
    for sweeps in (3, 60):
        check_jacobi(ring_of(4), rng, (60, columns), sweeps)
        assert ring_of(4).last_run.starts == 1


@pytest.mark.parametrize(
    ("boards", "shape"), [(3, (14, 11)), (4, (47, 9)), (2, (41, 30)), (3, (131, 23)), (5, (205, 5))]
)
def test_multigrid_gives_one_devices_bits(ring_of, rng, boards, shape):
    check_multigrid(ring_of(boards, device="hls"), rng, shape)


def test_rows_longer_than_a_chunk_cross_in_the_boards_own_programs(ring_of, rng):
    ring = ring_of(3, device="hls")
    check_multigrid(ring, rng, (61, 400), kinds=[0])
    cycles, starts_per_cycle = 2, 2  # the second is for the results
    assert ring.devices[1].backend.meter.starts == cycles * starts_per_cycle


def test_an_answer_in_float64_with_an_obstacle(ring_of):
    problem = obstacle(64, 20)
    solution = ring_of(3).jacobi(problem.u, fixed=problem.fixed, dtype=np.float64)
    assert solution.converged
    assert np.abs(solution.u - direct_poisson(problem.u, fixed=problem.fixed)).max() <= 1e-12


def test_two_equal_spacings_are_one(ring_of):
    assert ring_of(2).jacobi(np.ones((8, 8)), h=(2, 2), iterations=1).change == 0


def test_plain_sweeps_hold_fixed_cells(ring_of, rng):
    u, fixed = ordinary_field(rng, (30, 9)), rng.random((30, 9)) < 0.2
    expected, _ = reference_sweeps(u, np.where(fixed, np.nan, 0), 8)
    assert ring_of(3).jacobi(u, iterations=8, fixed=fixed).u.tobytes() == expected.tobytes()


@pytest.mark.parametrize("columns", [8, 40])
def test_overflow_on_one_board_is_an_error(ring_of, columns):
    u = np.zeros((30, columns))
    u[-4:] = 3e38
    with pytest.raises(ValueError, match="overflowed"):
        ring_of(3).jacobi(u, iterations=20)


@pytest.mark.parametrize("columns", [21, 70])
def test_a_slab_carries_on_from_one_program_to_the_next(ring_of, rng, columns):
    ring, counts = ring_of(3), (6, 6, 2, 6, 2, 13)
    u, g = ordinary_field(rng, (30, columns)), ordinary_field(rng, (30, columns))
    with ring.operation():
        grid = SplitDomain(ring, [range(30)], columns, None).open(
            Method.SWEEPS, SourceKind.VARYING, copying(u), copying(g)
        )
        changes = [grid.run([Sweep(count)]).change for count in counts]
    expected, change = reference_sweeps(u, g, sum(counts))
    assert grid.read_own_rows().tobytes() == expected.tobytes() and changes[-1] == change


def test_halos_survive_a_noisy_link(rng):
    with new_ring(4, link="1g") as ring:
        ring.simulation.set_noise(0.1, 0.1)
        for shape in ((50, 32), (23, 9), (19, 75)):
            check_jacobi(ring, rng, shape, 40)


def test_a_new_grid_waits_for_the_last_ones_frame_to_leave(rng):
    with new_ring(3, link="1g") as ring:
        for node in ring.nodes:
            node.grids += 1
        hierarchy, cells = (
            Hierarchy.for_sweeps((7, 32), SourceKind.VARYING, slice(3, 7)),
            ordinary_field(rng, (7, 32)),
        )
        slab = PipedSweeps(ring.nodes[2], hierarchy, copying(cells), copying(cells))
        slab._add_pass(program := Program(), 0, 3)
        ring.drive([(step for step in ()), (step for step in ()), ring.nodes[2].run(program)])
        check_jacobi(ring, rng, (12, 32), 9)


def test_a_cut_link_ends_the_solve(rng):
    with new_ring(2) as ring:
        ring.simulation.cut((0, 1))
        with pytest.raises(RingError, match="is cut"):
            ring.jacobi(np.ones((20, 8)), iterations=9)
        ring.simulation.connect((0, 1), (1, 0))
        check_jacobi(ring, rng, (20, 8), 9)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((41, 50), (50, 33)),
        ((2, 9), (9, 4)),
        ((9,), (9, 4)),
        ((7, 9), (9,)),
        ((9,), (9,)),
        ((2, 5, 9), (2, 9, 3)),
    ],
)
def test_matmul(ring_of, rng, a, b):
    a, b = random_matrix(rng, a), random_matrix(rng, b, np.int8)
    result = ring_of(4).matmul(a, b)
    assert result.dtype == np.int32 and result.shape == exact_matmul(a, b).shape
    assert np.array_equal(result, exact_matmul(a, b))


def test_matmul_takes_a_devices_options_and_gains_from_more_boards(ring_of, rng):
    a, b = random_matrix(rng, (8000, 32)), random_matrix(rng, (32, 16))
    cycles = []
    for size in (1, 4):
        out = np.empty((8000, 16), np.uint8)
        assert ring_of(size).matmul(a, b, shift=11, out=out) is out
        assert np.array_equal(out, exact_matmul(a, b, 11, np.uint8))
        cycles.append(ring_of(size).last_run.cycles)
    assert 2 < cycles[0] / cycles[1] < 4
    with pytest.raises(ValueError, match="A has 32 columns but B has 16 rows"):
        ring_of(4).matmul(a, b.T)


def test_matmul_may_be_a_layer_and_may_overwrite_a(ring_of, rng):
    a, b, bias = random_matrix(rng, (9, 5)), random_matrix(rng, (5, 5)), rng.integers(-9999, 9999, 5)
    expected = np.clip(np.rint((a.astype(int) @ b + bias) / 1024) + 3, 0, 255)
    ring_of(4).matmul(a, b, out=a[::-1], bias=bias, scale=2**-10, zero_point=3)
    assert np.array_equal(a[::-1], expected)


def test_an_idle_network_block_costs_the_ip_no_cycle(ring_of, rng):
    u = ordinary_field(rng, (200, 32))

    def fewest_cycles(device):
        """A run takes up to two more, by where the memory's stalls fall."""
        cycles = []
        for _ in range(10):
            device.jacobi(u, iterations=3)
            cycles.append(device.last_run.cycles)
        return min(cycles)

    with pm.open("rtl", config="small") as plain:
        assert fewest_cycles(plain) == fewest_cycles(ring_of(2).devices[0])


def test_the_shared_modules_need_no_pynq():
    program = """
import sys
sys.modules["pynq"] = None
import pynq_mmul.distributed.board, pynq_mmul.distributed.jacobi, pynq_mmul.distributed.matmul
pynq_mmul.cluster(2)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "DeviceError: the rtl device needs the pynq package" in done.stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize(("link", "columns"), [("1g", 1024), ("10g", 1023), ("1g", 2500)])
def test_the_widest_halos_of_the_kr260(rng, link, columns):
    with pm.cluster(3, link=link) as ring:
        ring.simulation.set_noise(0.005, 0.005)
        check_jacobi(ring, rng, (56, columns), 100)
