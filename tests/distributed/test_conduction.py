"""Conduction over several boards: NumPy's bits, and SciPy's answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.network import RingError
from pynq_mmul.poisson.conduction.examples import cavity, microstrip
from pynq_mmul.poisson.conduction.gradients import SWEEPS_PER_STEP
from pynq_mmul.poisson.partition import CONDUCTION_HALO
from pynq_mmul.sim.faults import Fault
from tests.poisson.conduction_cases import Equations, random_problem

from .conftest import new_ring


@pytest.fixture(scope="module")
def alone():
    with pm.open("numpy") as device:
        yield device


def assert_same(solution, expected):
    assert (solution.history, solution.error) == (expected.history, expected.error)
    assert solution.u.tobytes() == expected.u.tobytes()


def rock(rng, shape):
    """The arguments of `jacobi`, with every cell different."""
    u, f, k, loss = rng.random((4, *shape))
    return {"u": u, "f": f, "h": (1, 0.8), "k": 0.1 + k, "loss": loss / 1000, "fixed": k < 0.002}


def boards_at_work(ring):
    return sum(device.backend.meter.starts > 0 for device in ring.devices)


@settings(max_examples=20)
@given(st.integers(2, 5), st.integers(0, 90), st.integers(3, 20))
def test_any_split_gives_one_devices_bits(ring_of, alone, boards, more_rows, columns):
    """Cuts fall on odd and even rows of every level. Three steps carry the halos from pass to pass."""
    shape = 2 + boards * CONDUCTION_HALO + more_rows, columns
    ring, problem = ring_of(boards, device="hls"), rock(np.random.default_rng(shape), shape)
    problem |= {"tol": 0, "iterations": 3 * SWEEPS_PER_STEP}
    assert_same(ring.jacobi(**problem), alone.jacobi(**problem))
    assert boards_at_work(ring) == boards


@pytest.mark.parametrize(("boards", "seed"), [(2, 1), (3, 5), (2, 6)])
def test_random_problems_meet_scipys_answer(ring_of, alone, boards, seed):
    geometry, equations, u, f = random_problem(seed, longest=50)
    solution = ring_of(boards, device="hls").poisson(**geometry).solve(u, f)
    assert_same(solution, alone.poisson(**geometry).solve(u, f))
    assert solution.converged and np.abs(solution.u - equations.solve(u, f)).max() <= solution.error


@pytest.mark.parametrize(("boards", "shape"), [(2, (41, 7)), (3, (29, 37))])
def test_the_rtl_form_gives_the_same_bits(ring_of, alone, rng, boards, shape):
    problem = rock(rng, shape)
    assert_same(ring_of(boards).jacobi(**problem), alone.jacobi(**problem))
    assert ring_of(boards).last_run.cycles and boards_at_work(ring_of(boards)) == boards


@pytest.mark.parametrize(("boards", "shape"), [(1, (30, 9)), (7, (3, 3)), (3, (28, 5))])
def test_the_first_board_solves_a_grid_with_too_few_rows_to_split(ring_of, alone, rng, boards, shape):
    ring, problem = ring_of(boards), rock(rng, shape)
    assert_same(ring.jacobi(**problem), alone.jacobi(**problem))
    assert ring.last_run.cycles and boards_at_work(ring) == 1


def test_halos_longer_than_a_chunk_in_many_strips(ring_of, alone, rng):
    problem = rock(rng, (40, 200)) | {"tol": 0, "iterations": 2 * SWEEPS_PER_STEP}
    assert_same(ring_of(2, device="hls").jacobi(**problem), alone.jacobi(**problem))


def test_a_floating_region_across_the_boards_in_float64(ring_of, alone):
    box = cavity(32)
    solution = ring_of(3, device="hls").jacobi(box.u + 2, box.f, dtype=np.float64, **box.geometry)
    assert_same(solution, alone.jacobi(box.u + 2, box.f, dtype=np.float64, **box.geometry))
    exact = Equations(box.u.shape, **box.geometry).solve(box.u + 2, box.f)
    assert solution.converged and np.abs(solution.u - exact).max() <= 2e-12


def test_plates_stay_on_the_boards_and_a_good_guess_saves_steps(ring_of, alone):
    ring, strip = ring_of(3, device="hls"), microstrip(32)
    plate, reference = (device.poisson(strip.u.shape, **strip.geometry) for device in (ring, alone))
    cold = plate.solve(strip.u, 1)
    ring.poisson(strip.u.shape, k=2).solve(1, 5)
    warm = plate.solve(cold.u, 1.01)
    assert_same(warm, reference.solve(cold.u, 1.01))
    assert warm.converged and warm.iterations < cold.iterations
    assert repr(plate) == repr(reference)


def test_a_host_starts_as_often_as_for_one_board(ring_of, rng):
    """So halos and totals cross in the boards' own programs."""
    problem = rock(rng, (60, 8))
    for boards in 1, 3:
        ring_of(boards, device="hls").jacobi(**problem)
    assert ring_of(3, device="hls").last_run.starts == ring_of(1, device="hls").last_run.starts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": -np.eye(30, 8, -20)}, r"k\[20, 0\]: -1.0 is negative"),
        ({"k": np.pad(np.ones((28, 6)), 1), "f": 1}, r"cannot balance .* cell \(15, 4\)"),
        ({"loss": np.ones((8, 30))}, "loss must have the grid's shape"),
        ({"h": (1, 2), "iterations": 3}, "plain sweeps take no k"),
    ],
)
def test_bad_input_is_refused_in_a_devices_words(ring_of, arguments, message):
    with pytest.raises(ValueError, match=message):
        ring_of(2, device="hls").jacobi(np.ones((30, 8)), **arguments)


def test_a_plate_outlives_faults_and_ctrl_c(alone, rng, monkeypatch):
    u, f, k = rng.random((3, 24, 8))
    expected = alone.poisson(u.shape, k=k).solve(u, f)
    with new_ring(2, device="hls") as ring:
        plate, simulation = ring.poisson(u.shape, k=k), ring.simulation

        simulation.cut((0, 1))
        with pytest.raises(RingError, match="is cut"):
            plate.solve(u, f)
        simulation.connect((0, 1), (1, 0))
        assert_same(plate.solve(u, f), expected)

        simulation.boards[1].faults = Fault.RECEIVE_SLAVE_ERROR
        with pytest.raises(RingError, match="rank 1"):
            plate.solve(u, f)
        simulation.boards[1].faults = Fault.NONE
        assert_same(plate.solve(u, f), expected)

        last_cycle = simulation.cycle + 20_000

        def run_until_ctrl_c(cycles, watched=()):
            if simulation.cycle > last_cycle:
                raise KeyboardInterrupt
            return type(simulation).run(simulation, min(cycles, 500), watched)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(simulation, "run", run_until_ctrl_c)
            plate.solve(u, f)
        simulation.set_noise(0.02, 0.02)
        assert_same(plate.solve(u, f), expected)

    with pytest.raises(pm.DeviceError, match="the ring is closed"):
        plate.solve(u, f)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(20, 32))
def test_whole_solves_on_many_boards(ring_of, alone, seed):
    """Over many steps the unused rows of a halo may grow without bound, and must reach nothing."""
    geometry, _, u, f = random_problem(seed, longest=120)
    ring = ring_of(min(max((len(u) - 2) // CONDUCTION_HALO, 1), 2 + seed % 6), device="hls")
    assert_same(ring.poisson(**geometry).solve(u, f), alone.poisson(**geometry).solve(u, f))


@pytest.mark.exhaustive
@pytest.mark.parametrize(("boards", "shape", "form"), [(32, (611, 6), "hls"), (3, (45, 1000), "rtl")])
def test_the_most_boards_and_the_widest_rows_of_the_kr260(alone, rng, boards, shape, form):
    problem = rock(rng, shape) | {"tol": 0, "iterations": 2 * SWEEPS_PER_STEP}
    with pm.cluster(boards, link="10g", device=form) as ring:
        ring.simulation.set_noise(0.005, 0.005)
        assert_same(ring.jacobi(**problem), alone.jacobi(**problem))
