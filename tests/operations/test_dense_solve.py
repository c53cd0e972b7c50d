"""`dev.solve` against LAPACK."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_mmul.bench.solve import conjugate_gradient_products, resistor_network
from pynq_mmul.operations.dense import krylov
from pynq_mmul.support.convergence import Stop


def with_dominance(entries, dominance):
    a = entries.copy()
    np.fill_diagonal(a, 0)
    np.fill_diagonal(a, dominance * np.abs(a).sum(axis=1))
    return a


def backward_error(a, x, b):
    """By the manual's formula, in extended precision."""
    a, x, b = (np.asarray(values, np.longdouble) for values in (a, x, b))
    x, b = x.reshape(len(a), -1), b.reshape(len(a), -1)
    rows = np.abs(a).max(axis=1, keepdims=True)
    b_size = np.minimum(np.abs(b).max(axis=0), rows * np.abs(b / rows).max(axis=0))
    return (np.abs(b - a @ x) / (np.abs(a) @ np.abs(x) + b_size)).max()


def with_singular_values(rng, values):
    left, right = np.linalg.qr(rng.standard_normal((2, len(values), len(values))))[0]
    return left * values @ right


def assert_solves(solution, a, b, accuracy=1e-8):
    expected = np.linalg.solve(a, b)
    assert solution.converged and solution.residual <= 1e-10
    assert solution.x.shape == expected.shape
    assert (np.abs(solution.x - expected).max(axis=0) <= accuracy * np.abs(expected).max(axis=0)).all()


@pytest.mark.parametrize("dominance", [3, -1.01])
@pytest.mark.parametrize("n", [2, 70])
def test_dominant_systems(host, rng, n, dominance):
    noise = rng.standard_normal((n, n))
    for entries in (noise, np.abs(noise), np.exp(3 * noise)):  # the last leaves most entries below 8 bits
        a, b = with_dominance(entries, dominance), rng.standard_normal(n)
        assert_solves(host.solve(a, b), a, b)


def test_badly_scaled_rows(host, rng):
    a, b = with_dominance(rng.standard_normal((40, 40)), 1.5), rng.standard_normal(40)
    scales = 10.0 ** rng.uniform(-150, 150, 40)
    assert_solves(host.solve(a * scales[:, None], b * scales), a, b)


def test_each_right_hand_side_has_its_own_scale(host, rng):
    a = with_dominance(rng.random((20, 20)), 1.2)
    b = rng.standard_normal((20, 3)) * [1e-200, 0, 1e200]
    assert_solves(host.solve(a, b), a, b)


def test_systems_that_converge_without_strict_dominance(host):
    chain = 2 * np.eye(12) - np.eye(12, k=1) - np.eye(12, k=-1)
    for a in (chain, np.eye(5) + 100 * np.eye(5, k=1), np.diag([2, -3]), np.array([[5]])):
        assert_solves(host.solve(a.tolist(), [1] * len(a)), a, np.ones(len(a)))


@pytest.mark.parametrize(
    "a",
    [
        2 * np.eye(400) - np.eye(400, k=1) - np.eye(400, k=-1),
        np.eye(500) - np.eye(500, k=-1),
        0.9 * np.eye(100) + 0.1,
        np.array([[1, 2], [3, 1]]),
        np.array([[1, 1.0001], [1.0001, 1]]),  # singular in 8 bits
        np.array([[1e-9, 1], [-1, 1e-9]]),  # a first step along the residual gains nothing
    ],
    ids=["tridiagonal", "bidiagonal", "condition 11", "indefinite", "nearly singular", "skew"],
)
def test_systems_on_which_plain_jacobi_crawls_or_diverges(host, rng, a):
    b = rng.standard_normal(len(a))
    solution = host.solve(a, b)
    assert_solves(solution, a, b, accuracy=1e-7)
    assert solution.iterations <= len(a) + 40


def test_a_matrix_that_8_bits_hold_badly(host, rng):
    turn = np.linalg.qr(rng.standard_normal((60, 60)))[0]
    a, b = turn * np.geomspace(1, 1e5, 60) @ turn.T, rng.standard_normal((60, 2))
    assert_solves(host.solve(a, b), a, b, accuracy=1e-6)


def test_badly_scaled_unknowns(host, rng):
    a = with_dominance(rng.standard_normal((80, 80)), 1.2) * 10.0 ** rng.uniform(-4, 4, 80)
    b = rng.standard_normal(80)
    assert_solves(host.solve(a, b), a, b)


@pytest.mark.parametrize("corner", [np.cos(np.pi / 2), 0, 1e-300])
def test_a_tiny_diagonal_entry_hides_nothing(host, corner):
    a, b = np.array([[corner, 1, 2], [1, 3, 1], [2, 1, 4]]), np.array([1.0, 2, 3])
    assert_solves(host.solve(a, b), a, b)


@pytest.mark.parametrize("scale", [1e-17, 1e-200])
def test_a_huge_unknown_hides_none_of_the_others(host, rng, scale):
    a = np.eye(10) * scale
    a[1:, 1:] = with_singular_values(rng, np.geomspace(1, 10, 9))
    np.testing.assert_allclose(host.solve(a, np.ones(10)).x, np.linalg.solve(a, np.ones(10)), rtol=1e-7)


def test_a_solution_that_dies_away_converges(host):
    a = 4 * np.eye(200) - np.eye(200, k=1) - np.eye(200, k=-1)
    for b in np.eye(200)[0], np.exp(-(np.linspace(-20, 20, 200) ** 2)):
        assert_solves(host.solve(a, b), a, b)


def test_shuffled_equations_take_few_products(host, rng):
    a, b = with_dominance(rng.random((300, 300)), 1.2)[rng.permutation(300)], rng.standard_normal(300)
    solution = host.solve(a, b)
    assert_solves(solution, a, b)
    assert solution.iterations < 60


@pytest.mark.parametrize(("unknowns", "sides"), [(300, 200), (20, 1000)])
def test_many_right_hand_sides_share_their_directions(host, rng, unknowns, sides):
    a, b = rng.standard_normal((unknowns, unknowns)), np.eye(unknowns)[:, np.arange(sides) % unknowns]
    solution = host.solve(a, b)
    assert_solves(solution, a, b)
    assert solution.iterations < 50


def test_a_resistor_network_takes_few_products(host, rng):
    a = resistor_network(rng, 400)
    b = a @ rng.standard_normal(400)
    solution = host.solve(a, b)
    assert_solves(solution, a, b, accuracy=1e-6)
    vectors, digits = 2, 3  # so each is counted as the products of 8-bit matrices and single vectors in it
    assert vectors * digits * solution.iterations + solution.host_products < 4 * conjugate_gradient_products(
        a, b
    )


def random_matrix_of_kind(rng, kind, n):
    if kind == "dense":
        return with_singular_values(rng, np.geomspace(1, 10 ** rng.uniform(0, 9), n))
    if kind == "network":
        return resistor_network(rng, n)
    shuffle = np.eye(n)[rng.permutation(n)]
    if kind == "permutation":
        return shuffle
    return rng.integers(-3, 4, (n, n)) * (rng.random((n, n)) < 3 / n) + np.pi * shuffle


kinds = st.sampled_from(["dense", "network", "permutation", "sparse"])
seeds = st.integers(0, 2**32)


@settings(max_examples=150)
@given(
    kinds, st.integers(1, 40), st.integers(1, 4), st.sampled_from([0, 3, 100]), st.sampled_from([0, 4]), seeds
)
def test_any_regular_system_is_solved(host, kind, n, sides, row_decades, column_decades, seed):
    rng = np.random.default_rng(seed)
    plain = random_matrix_of_kind(rng, kind, n)
    plain_b = rng.standard_normal((n, sides)) * (rng.random((n, sides)) < 0.5)
    plain_b[0] = 1
    rows = 10 ** rng.uniform(-row_decades, row_decades, (n, 1))
    columns = 10 ** rng.uniform(-column_decades, column_decades, n)
    a, b = plain * rows * columns, plain_b * rows
    solution = host.solve(a, b)
    assert solution.converged and solution.residual <= 1e-10
    assert backward_error(a, solution.x, b) <= solution.residual + 1e-15
    expected = np.linalg.solve(plain, plain_b) / columns[:, None]
    condition = np.linalg.cond(a / np.abs(a).max(axis=1, keepdims=True), np.inf)
    assert np.abs(solution.x - expected).max() <= 2e-10 * condition * np.abs(expected).max()


@settings(max_examples=100)
@given(kinds, st.integers(2, 40), st.booleans(), st.booleans(), seeds)
def test_any_singular_system_is_refused(host, kind, n, in_columns, has_solutions, seed):
    rng = np.random.default_rng(seed)
    a = random_matrix_of_kind(rng, kind, n)
    a[-1] = rng.integers(1, 4, n - 1) * (rng.random(n - 1) < 0.5) @ a[:-1]
    a = a.T if in_columns else a
    b = a @ rng.standard_normal(n) if has_solutions else rng.standard_normal(n)
    with pytest.raises(ValueError, match="singular"):
        host.solve(a, b)


def test_a_full_search_space_starts_again(host, rng, monkeypatch):
    monkeypatch.setattr(krylov, "MAX_BYTES", 1)
    a, b = 2.002 * np.eye(100) - np.eye(100, k=1) - np.eye(100, k=-1), rng.standard_normal(100)
    assert_solves(host.solve(a, b), a, b, accuracy=1e-7)


def test_what_stops_it_short_is_told(host, rng):
    a, b = with_dominance(rng.random((30, 30)), 1.1), rng.random(30)
    limited, stalled = host.solve(a, b, iterations=5), host.solve(a, b, tol=1e-30)
    assert (limited.stop, limited.iterations, limited.converged) == (Stop.LIMIT, 5, False)
    assert (stalled.stop, stalled.converged) == (Stop.STALLED, False)
    assert stalled.residual < 1e-14
    assert backward_error(a, limited.x, b) <= limited.residual < 1
    assert limited.history[-1] == (5, limited.residual)
    assert "did not converge" in repr(limited) and "| 30 " in limited._repr_markdown_()
    assert stalled.plot().axes[0].get_ylabel() == "residual"


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([[1, 2], [0, 0]], [1, 1], "singular or nearly so: row 1 is zero"),
        ([[0, 2], [0, 3]], [2, 3], "singular or nearly so: column 0 is zero"),
        ([[1, 1], [1, 1]], [1, 2], "singular"),
        ([[1, 1], [1, 1]], [2, 2], "singular"),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [1, 0, 0], "singular"),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [0, 0, 0], "singular"),
        ([[1, 0], [0, 1e-320]], [1, 1e-320], "row 1 of A is too small"),
        ([[1, 0], [0, np.inf]], [1, 1], r"A\[1, 1\]: inf"),
        ([[1e-300]], [1e300], "overflows float64"),
        ([[1, np.nan], [0, 1]], [1, 1], r"A\[0, 1\]: nan"),
        ([[1, 0], [0, 1]], [1, np.inf], r"b\[1\]: inf"),
        ([[1, 0, 0], [0, 1, 0]], [1, 1], "square"),
        ([[1, 0], [0, 1]], [1, 1, 1], r"b must have shape \(2,\)"),
    ],
)
def test_bad_systems_are_named(host, a, b, message):
    with pytest.raises(ValueError, match=message):
        host.solve(a, b)
