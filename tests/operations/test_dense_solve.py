"""`dev.solve` against LAPACK."""

import numpy as np
import pytest

from pynq_mmul.operations import krylov
from pynq_mmul.support.convergence import Stop


def with_dominance(entries, dominance):
    a = entries.copy()
    np.fill_diagonal(a, 0)
    np.fill_diagonal(a, dominance * np.abs(a).sum(axis=1))
    return a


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
    assert solution.iterations <= len(a) + 10


def test_a_matrix_that_8_bits_hold_badly(host, rng):
    turn = np.linalg.qr(rng.standard_normal((60, 60)))[0]
    a, b = turn * np.geomspace(1, 1e5, 60) @ turn.T, rng.standard_normal((60, 2))
    assert_solves(host.solve(a, b), a, b, accuracy=1e-6)


def test_badly_scaled_unknowns(host, rng):
    a = with_dominance(rng.standard_normal((80, 80)), 1.2) * 10.0 ** rng.uniform(-4, 4, 80)
    b = rng.standard_normal(80)
    assert_solves(host.solve(a, b), a, b)


def test_a_full_search_space_starts_again(host, rng, monkeypatch):
    monkeypatch.setattr(krylov, "MAX_VALUES", 1)
    a, b = 2 * np.eye(100) - np.eye(100, k=1) - np.eye(100, k=-1), rng.standard_normal(100)
    assert_solves(host.solve(a, b), a, b, accuracy=1e-7)


def test_what_stops_it_short_is_told(host, rng):
    a, b = with_dominance(rng.random((30, 30)), 1.1), rng.random(30)
    limited, stalled = host.solve(a, b, iterations=5), host.solve(a, b, tol=1e-30)
    assert (limited.stop, limited.iterations, limited.converged) == (Stop.LIMIT, 5, False)
    assert (stalled.stop, stalled.converged) == (Stop.STALLED, False)
    assert stalled.residual < 1e-14
    scaled = np.abs((b - a @ limited.x) / a.diagonal()).max() / np.abs(b / a.diagonal()).max()
    assert limited.residual == pytest.approx(scaled)
    assert "did not converge" in repr(limited) and "| 30 " in limited._repr_markdown_()
    assert stalled.plot().axes[0].get_ylabel() == "residual"


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([[1, 2], [3, 0]], [1, 1], r"A\[1, 1\]: .* zero on the diagonal"),
        ([[1, 1], [1, 1]], [1, 2], "cannot converge, as A is singular"),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [1, 0, 0], "singular"),
        ([[1e-300, 1e300], [1, 1]], [1, 2], "row 0 of A overflows"),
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
