"""The error estimate: each step of its argument, and a search for the case in which it does worst."""

import numpy as np
import pytest

from pynq_mmul.poisson.coarsening import level_shapes
from pynq_mmul.poisson.estimate import WORST_GAIN_PER_LEVEL
from tests.cycle_matrix import error_operator, free_cells, slowest_error, worst_error
from tests.poisson.problems import MASKS, PATTERNS
from tests.reference import direct_poisson, poisson_solver


def share_of_estimate(solution, exact):
    return np.abs(solution.u - exact).max() / (solution.error or 1)


def random_geometry(rng, mask, longest):
    shape = tuple(rng.integers(longest // 4, longest, 2).tolist())
    return shape, MASKS[mask](*np.indices(shape), rng)


@pytest.mark.parametrize(
    ("shape", "source"),
    [
        ((158, 43), lambda x: np.where(x % 3 == 0, 2, -1)),
        ((273, 37), lambda x: 0.84 * (-1.0) ** x),
        ((295, 48), lambda x: 0.58 * np.where(x % 3 == 0, 2, -1)),
    ],
)
def test_a_source_whose_rounding_errors_repeat(host, shape, source):
    u, f = np.zeros(shape), source(np.indices(shape)[1]).astype(np.float32)
    solution = host.jacobi(u, f)
    assert solution.converged and share_of_estimate(solution, direct_poisson(u, f)) <= 1


def test_float64_is_not_misled_by_them_either(host):
    """The solution is known exactly: its few bits leave the source without rounding."""
    exact = np.array([0.3, -0.7, 0.123])[np.indices((700, 700)).sum(axis=0) % 3]
    exact = np.round(exact * 2.0**50) / 2.0**50
    f = -np.pad(np.diff(exact[1:-1], 2, axis=1) + np.diff(exact[:, 1:-1], 2, axis=0), 1)
    solution = host.jacobi(exact * ~free_cells(exact.shape), f, dtype=np.float64)
    assert solution.converged and share_of_estimate(solution, exact) <= 1


@pytest.mark.parametrize("mask", MASKS)
def test_no_error_outlasts_a_cycle_by_more_than_the_worst_gain(rng, mask):
    shape, fixed = random_geometry(rng, mask, 70)
    _, gain = worst_error(error_operator(shape, fixed), rng)
    assert gain <= WORST_GAIN_PER_LEVEL * len(level_shapes(shape))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(258, 258), (130, 900), (513, 513)])
def test_nor_on_a_large_grid(rng, shape):
    _, gain = worst_error(error_operator(shape), rng)
    assert len(level_shapes(shape)) / 2 < gain <= WORST_GAIN_PER_LEVEL * len(level_shapes(shape))


@pytest.mark.parametrize("mask", MASKS)
def test_the_slowest_error_halves_in_a_cycle(rng, mask):
    shape, fixed = random_geometry(rng, mask, 200)
    _, share_left = slowest_error(error_operator(shape, fixed), rng)
    assert share_left <= (0.1 if fixed is None else 0.5)


def hard_errors(rng, shape, fixed):
    """For a first guess: the smooth, the rough, the slowest, and the worst for one, two and three cycles."""
    operator, free = error_operator(shape, fixed), free_cells(shape, fixed)
    errors = [
        slowest_error(operator, rng)[0],
        *(worst_error(operator, rng, cycles)[0] for cycles in (1, 2, 3)),
    ]
    errors += [pattern(*np.indices(shape), rng) for pattern in PATTERNS.values()]
    errors = [free * np.reshape(error, shape) for error in errors]
    return [error / np.abs(error).max() for error in errors if error.any()]


def worst_share(host, rng, shape, fixed, trials):
    """Of the estimate that the true error reaches, wherever a solve may stop."""
    solve, errors, worst = poisson_solver(shape, fixed), hard_errors(rng, shape, fixed), 0
    for _ in range(trials):
        source, edges = (PATTERNS[name](*np.indices(shape), rng) for name in rng.choice(list(PATTERNS), 2))
        f = (source * rng.choice([0, 1, 1, 1]) * rng.uniform(0.5, 1)).astype(rng.choice(["f4", "f8"]))
        u, h = edges * rng.choice([0, 0, 1]), rng.choice([1, 0.1])
        exact = solve(u, f, h)
        size = np.abs(exact).max()
        if rng.random() < 0.8:  # a warm start, in which one error may hide behind another
            shares = 10 ** rng.uniform(-6.5, -2) * np.array(
                [1, rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 0)]
            )
            u = exact + size * sum(share * errors[rng.integers(len(errors))] for share in shares)
        for tol in None, size * 10 ** rng.uniform(-6.5, -2):
            solution = host.jacobi(u, f, h, tol=tol, fixed=fixed)
            assert solution.converged
            worst = max(worst, share_of_estimate(solution, exact))
    return worst


@pytest.mark.parametrize("mask", MASKS)
def test_a_search_finds_no_error_above_its_estimate(host, rng, mask):
    assert worst_share(host, rng, *random_geometry(rng, mask, 60), trials=40) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("mask", MASKS)
def test_nor_does_a_longer_one_on_larger_grids(host, rng, mask):
    assert worst_share(host, rng, *random_geometry(rng, mask, 200), trials=150) <= 1
