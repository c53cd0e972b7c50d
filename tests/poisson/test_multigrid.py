"""`dev.jacobi` asked for an answer, against SciPy's direct solve."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.devices.poisson import host_passes
from pynq_mmul.operations.problems import hot_edge, obstacle, sine
from pynq_mmul.support.convergence import Stop
from tests.poisson.problems import MASKS
from tests.reference import direct_poisson

SOURCES = {
    "none": lambda y, x, rng: 0.0,
    "constant": lambda y, x, rng: 1.0,
    "noise": lambda y, x, rng: rng.standard_normal(x.shape),
    "charges": lambda y, x, rng: rng.standard_normal(x.shape) * (rng.random(x.shape) < 0.01),
    # The signs of these two cancel, and their rounding errors do not.
    "ripples": lambda y, x, rng: np.cos(x * rng.uniform(0, 2)),
    "stripes": lambda y, x, rng: np.array([0.1, 0.2, -0.3])[(x + y) % 3],
}
STARTS = {
    "flat": lambda y, x, rng: 0.0 * x,
    "noise": lambda y, x, rng: rng.standard_normal(x.shape),
    "hot bottom": lambda y, x, rng: 1.0 * (y == y.max()),
}
sides = st.integers(3, 12) | st.integers(3, 140)


@st.composite
def problems(draw):
    shape, rng = (draw(sides), draw(sides)), np.random.default_rng(draw(st.integers(0, 999)))
    fixed, f, u = (
        choices[draw(st.sampled_from(list(choices)))](*np.indices(shape), rng)
        for choices in (MASKS, SOURCES, STARTS)
    )
    offset, scale = draw(st.sampled_from([0, 300, 101325])), 10.0 ** draw(st.just(0) | st.integers(-34, 29))
    return (u + offset) * scale, f * scale, draw(st.sampled_from([1, 0.1, 1 / shape[0]])), fixed


def distance(solution, exact):
    return np.abs(solution.u - exact).max()


@settings(max_examples=150)
@given(problems(), st.floats(-7, -1), st.integers(1, 20))
def test_the_answer_is_as_near_as_it_says(host, problem, log_tol, limit):
    u, f, h, fixed = problem
    exact = direct_poisson(*problem)
    size = np.abs(exact).max()
    for tol, allowed in (None, 1e-6 * size), (10**log_tol * size,) * 2:
        solution = host.jacobi(u, f, h, tol=tol, fixed=fixed)
        assert solution.converged and solution.u.dtype == np.float32
        assert distance(solution, exact) <= solution.error * 1.001 <= allowed * 1.2
        assert distance(solution, exact) <= allowed
    cut_short = host.jacobi(u, f, h, limit, tol=0, fixed=fixed)
    assert cut_short.iterations <= limit and distance(cut_short, exact) <= cut_short.error * 1.001


@settings(max_examples=30)
@given(problems(), st.sampled_from([1, 1e-200, 1e200]))
def test_float64_gives_twelve_digits_at_any_scale(host, problem, scale):
    u, f, h, fixed = problem
    exact = direct_poisson(u * scale, f * scale, h, fixed)
    solution = host.jacobi(u * scale, f * scale, h, fixed=fixed, dtype=np.float64)
    assert solution.converged and solution.u.dtype == np.float64
    assert distance(solution, exact) <= 1e-12 * np.abs(exact).max()


@settings(max_examples=30)
@given(problems(), st.floats(-6, -2), st.sampled_from([1, 0.002]))
def test_a_guess_that_is_nearly_right_is_not_taken_on_trust(host, problem, log_error, share_wrong):
    _, f, h, fixed = problem
    exact = direct_poisson(*problem)
    wrong = np.pad(np.random.default_rng(0).random(exact[1:-1, 1:-1].shape) < share_wrong, 1)
    size = np.abs(exact).max()
    guess = exact + 10**log_error * size * (wrong if fixed is None else wrong & ~fixed)
    solution = host.jacobi(guess, f, h, tol=10**log_error * size / 2, fixed=fixed)
    assert solution.converged and distance(solution, exact) <= solution.error * 1.001


@pytest.mark.parametrize(("side", "tol"), [(1025, 1e-5), (513, 1e-6)])
def test_a_source_too_weak_for_a_sweep_to_show(host, side, tol):
    problem = sine(side, side)
    eigenvalue = 8 * np.sin(np.pi * problem.h / 2) ** 2 / problem.h**2
    solution = host.jacobi(problem.u, problem.f, problem.h, tol=tol)
    assert solution.converged and distance(solution, problem.f / eigenvalue) <= tol


def test_small_differences_on_a_large_offset(host):
    warm, pressure = np.full((129, 129), 300.0), np.full((128, 128), 101325.0)
    pressure[0] += 10
    for u, f, h in (warm, 1, 1 / 128), (pressure, 0, 1):
        assert distance(host.jacobi(u, f, h), direct_poisson(u, f, h)) <= 1e-6 * u.max()
    assert distance(host.jacobi(warm, 1, 1 / 128, tol=5e-5), direct_poisson(warm, 1, 1 / 128)) <= 5e-5


def test_a_rough_solution_whose_source_float32_cannot_hold(host, rng):
    exact = rng.standard_normal((300, 300))
    f = np.pad(
        4 * exact[1:-1, 1:-1] - exact[2:, 1:-1] - exact[:-2, 1:-1] - exact[1:-1, 2:] - exact[1:-1, :-2], 1
    )
    u = exact.copy()
    u[1:-1, 1:-1] = 0
    solution = host.jacobi(u, f)
    assert solution.converged and distance(solution, exact) <= 1e-6 * np.abs(exact).max()


@pytest.mark.parametrize("shape", [(3, 3), (3, 5000), (2000, 6), (258, 258), (343, 171), (512, 515)])
def test_the_number_of_sweeps_does_not_grow_with_the_grid(host, shape):
    upside_down = hot_edge(*shape).u[::-1]  # the edges that coarse levels miss are the bottom and the right
    assert host.jacobi(upside_down).iterations <= 24
    problem = obstacle(*shape)
    assert host.jacobi(problem.u, fixed=problem.fixed).iterations <= 64


def test_fixed_cells_keep_their_exact_values(host, rng):
    u, fixed = (
        rng.standard_normal((20, 30)) * 10.0 ** rng.integers(-37, 1, (20, 30)),
        rng.random((20, 30)) < 0.2,
    )
    kept = fixed | np.pad(np.zeros((18, 28), bool), 1, constant_values=True)
    for dtype in np.float32, np.float64:
        assert np.array_equal(host.jacobi(u, 1, fixed=fixed, dtype=dtype).u[kept], u[kept].astype(dtype))
    assert np.array_equal(host.jacobi(u, 1, fixed=np.ones_like(u, int)).u, u.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tol_that_the_type_cannot_hold_ends_soon_with_the_best_grid(host, rng, dtype):
    u = rng.random((60, 45))
    solution = host.jacobi(u, 1.0, 1 / 60, tol=1e-20, dtype=dtype)
    assert (solution.converged, solution.stop) == (False, Stop.STALLED) and "did not" in repr(solution)
    assert solution.iterations < 100 and solution.error > 1e-20
    assert (
        distance(solution, direct_poisson(u, 1.0, 1 / 60))
        <= (0.3 if dtype == np.float32 else 4) * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("limit", [0, 3, 10])
def test_the_limit_can_come_first(host, limit):
    solution = host.jacobi(hot_edge(50, 50).u, iterations=limit, tol=1e-6)
    assert (solution.iterations, solution.converged, solution.stop) == (limit, False, Stop.LIMIT)
    assert solution.error > 1e-6


def test_a_solution_of_zeros(host, rng):
    fixed = np.eye(30, dtype=bool)
    solution = host.jacobi(np.pad(rng.random((28, 28)), 1) * ~fixed, 1.0 * fixed, fixed=fixed)
    assert solution.converged and solution.error == 0 and not solution.u.any()


def test_a_later_solve_leaves_an_earlier_answer_alone(any_dev, rng):
    u = rng.random((12, 16))
    for iterations in None, 2, 3:
        first = any_dev.jacobi(u, iterations=iterations).u
        kept = first.copy()
        any_dev.jacobi(-u, iterations=iterations)
        assert np.array_equal(first, kept)


def test_a_grid_that_threads_convert(rng, monkeypatch):
    u, f = rng.standard_normal((2, 300, 70))
    with pm.open("numpy") as device:
        expected = device.jacobi(u, f, dtype=np.float64).u
        monkeypatch.setattr(host_passes, "MIN_THREADED_CELLS", 0)
        monkeypatch.setattr(host_passes, "BAND_CELLS", 700)
        assert np.array_equal(device.jacobi(u, f, dtype=np.float64).u, expected)
        u[[40, 280], 5] = np.inf
        with pytest.raises(ValueError, match=r"u\[40, 5\]"):
            device.jacobi(u, f)


def test_only_a_solution_that_overflows_is_refused(host):
    u = np.pad(np.full((30, 30), -3e38), 1, constant_values=3e38)
    assert distance(host.jacobi(u), 3e38) <= 3e32
    with pytest.raises(ValueError, match="overflowed float32"):
        host.jacobi(u, 1e38)
    with pytest.raises(ValueError, match="overflowed float64"):
        host.jacobi(u, 1e307, dtype=np.float64)
