"""Wherever Ctrl-C lands in a call, nothing stays held, and the next call is right."""

import io
import re
import sys

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.support.progress import Progress
from tests.interrupts import check_interrupts
from tests.models.graphs import Qdq, assert_close, expected
from tests.reference import direct_poisson, exact_matmul, random_matrix

# Python reports, and then drops, an interrupt that lands in a finaliser.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

# Files whose lines mean the same in every call.
SHARED_FILES = re.compile(r"/(support|sim|hardware|graph)/|/(open_device|operands|program|polling|cells)\.py")


@pytest.fixture(scope="module", params=["hls", "c"])
def dev(request):
    with pm.open(request.param, "small" if request.param == "hls" else None) as device:
        yield device


@pytest.fixture(scope="module")
def tried(dev):
    """The lines of the shared files that an earlier test has tried on this device."""
    return set()


def shared_lines_once(dev, tried, new_call):
    lines = set(tried)
    interrupted = check_interrupts(dev, new_call, lines)
    tried.update(line for line in lines if SHARED_FILES.search(line[0]))
    return interrupted


def operands(rng, trial, stack=(), k=20):
    """Of a shape that no recent trial has had."""
    rows, columns = 1 + trial % 23, 2 + trial % 17
    return random_matrix(rng, (*stack, rows, k)), random_matrix(rng, (*stack, k, columns), np.int8)


def plain(dev, rng, trial):
    a, b = operands(rng, trial)
    return lambda: np.testing.assert_array_equal(dev.matmul(a, b), exact_matmul(a, b))


def stacked(dev, rng, trial):
    a, b = operands(rng, trial, stack=(2,))
    return lambda: np.testing.assert_array_equal(dev.matmul(a, b), exact_matmul(a, b))


def with_an_epilogue(dev, rng, trial):
    a, b = operands(rng, trial)
    bias, table = rng.integers(-999, 999, b.shape[1]), rng.permutation(256).astype(np.uint8)
    right = table[np.clip((exact_matmul(a, b, 0) + bias) >> 8, 0, 255)]
    return lambda: np.testing.assert_array_equal(dev.matmul(a, b, 8, np.uint8, bias=bias, table=table), right)


def with_weights(dev, rng, trial):
    """The two sets of weights do not fit the chip together, so each use loads one again."""
    (a, b), other = operands(rng, trial), random_matrix(rng, (16, 16 * 64))
    weights = dev.weights(b)

    def call():
        np.testing.assert_array_equal(dev.matmul(a, weights), exact_matmul(a, b))
        dev.weights(other)
        np.testing.assert_array_equal(dev.matmul(a, weights), exact_matmul(a, b))

    return call


def repeated_in_place(dev, rng, trial):
    def call():
        a, b, out = dev.allocate((4, 16)), dev.allocate((16, 16)), dev.allocate((4, 16), np.int32)
        for _ in range(2):
            a[:], b[:] = random_matrix(rng, a.shape), random_matrix(rng, b.shape)
            np.testing.assert_array_equal(dev.matmul(a, b, out=out), exact_matmul(a, b))

    return call


def sweeps(dev, rng, trial):
    u = rng.integers(0, 64, (3 + trial % 7, 4 + trial % 11)).astype(np.float32)
    right = u.copy()
    for _ in range(2):
        right[1:-1, 1:-1] = (right[:-2, 1:-1] + right[2:, 1:-1] + right[1:-1, :-2] + right[1:-1, 2:]) / 4
    return lambda: np.testing.assert_array_equal(dev.jacobi(u, iterations=2).u, right)


def poisson(dev, rng, trial):
    u = rng.random((7 + trial % 3, 7 + trial % 5), np.float32)
    right = direct_poisson(u)
    return lambda: np.testing.assert_allclose(dev.jacobi(u, tol=0.02).u, right, atol=0.02)


def dense_solve(dev, rng, trial):
    size = 2 + trial % 2
    a, b = rng.random((size, size)) + 8 * np.eye(size), rng.random(size)
    return lambda: np.testing.assert_allclose(dev.solve(a, b, tol=1e-3).x, np.linalg.solve(a, b), atol=0.01)


CALLS = [plain, stacked, with_an_epilogue, with_weights, repeated_in_place, sweeps, poisson, dense_solve]


@pytest.mark.parametrize("new_call", CALLS)
def test_an_operation(dev, tried, rng, new_call):
    assert shared_lines_once(dev, tried, lambda trial: new_call(dev, rng, trial)) > 50


@pytest.mark.parametrize("is_streamed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_model(dev, tried, rng, is_streamed):
    net = Qdq()
    net.rounded(net.image_conv())
    graph = net.model(["n", 6, 3, 3])
    model = dev.load_model(graph)
    x = rng.standard_normal((6, 6, 3, 3), np.float32)
    (right,) = expected(graph, {"x": x})

    def call(batch):
        feed = {"x": x[:batch]}
        for (y,) in list(model.stream([feed] * 2)) if is_streamed else [model.run(None, feed)]:
            assert_close(y, right[:batch], equal=0.9)

    assert shared_lines_once(dev, tried, lambda trial: lambda: call(1 + trial % len(x))) > 50


def test_a_users_own_operation_under_a_ticking_bar(dev, monkeypatch):
    monkeypatch.setattr(sys, "stderr", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())

    def call():
        with Progress("outer", ticking=True), dev.operation(), Progress("inner", 2) as inner:
            inner.advance()

    assert check_interrupts(dev, lambda _: call) > 50
