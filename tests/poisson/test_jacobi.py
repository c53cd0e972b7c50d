"""`dev.jacobi` above the devices: its plain sweeps, its checks and its results."""

import tracemalloc

import numpy as np
import pytest

from pynq_mmul.devices.poisson.levels import Maxima
from pynq_mmul.hardware.config import config_names, load_config
from pynq_mmul.operations.problems import hot_edge
from pynq_mmul.poisson.sweeps import STEP_SWEEPS, sweep
from pynq_mmul.support.convergence import Stop
from tests.devices.checks import flushed, reference_sweeps


class ScriptedGrid:
    cells = 1

    def __init__(self, change_after):
        self.change_after, self.done = change_after, 0

    def run(self, steps):
        self.done += steps[0].count
        return Maxima(self.change_after(self.done))


def test_the_error_falls_as_h_squared(host):
    errors = []
    for side in (9, 17, 33):
        y, x = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
        exact = np.exp(x) * np.sin(3 * y)
        u = exact.copy()
        u[1:-1, 1:-1] = 0
        errors.append(np.abs(host.jacobi(u, 8 * exact, 1 / (side - 1)).u - exact).max())
    np.testing.assert_allclose(np.divide(errors[:-1], errors[1:]), 4, rtol=0.1)


def test_inputs_are_rounded_once_flushed_and_left_alone(host, rng):
    u = (rng.standard_normal((9, 7)) * 2.0 ** rng.integers(-130, -118, (9, 7))).T
    f = (rng.standard_normal((7, 9)) * 2.0**-122).astype(np.float32)
    u.flags.writeable = f.flags.writeable = False
    expected, change = reference_sweeps(flushed(u), flushed(0.3 * 0.3 * f.astype(float)), 2)
    solution = host.jacobi(u, f, 0.3, iterations=2)
    assert (solution.u.tobytes(), solution.change, solution.iterations) == (expected.tobytes(), change, 2)


def test_a_float32_grid_is_copied_too(host):
    u = hot_edge(5, 5).u
    assert host.jacobi(u, iterations=3).u[1, 1] > 0
    assert not u[1:].any()
    assert np.array_equal(host.jacobi(u, iterations=0).u, u)


def test_lists_and_a_constant_source(host):
    assert host.jacobi([[0, 1, 0], [2, 9, 3], [0, 4, 0]], 8, 0.5, 1.0).u[1, 1] == 3


def test_plain_sweeps_claim_nothing_even_if_nothing_changes(host):
    solution = host.jacobi(np.full((129, 129), 300), 1.0, 1 / 128, iterations=1)
    assert (solution.change, solution.error, solution.converged, solution.stop) == (
        0,
        np.inf,
        False,
        Stop.COUNT,
    )


def test_plain_sweeps_hold_fixed_cells(host):
    u = np.zeros((3, 9))
    u[1, 4] = 8
    assert host.jacobi(u, fixed=u > 0, iterations=2).u[1].tolist() == [0, 0, 0.5, 2, 8, 2, 0.5, 0, 0]


def test_overflow_is_an_error(host):
    with pytest.raises(ValueError, match="overflowed float32"):
        host.jacobi(np.full((6, 6), 3e38), iterations=5)


def spoilt(value):
    grid = np.zeros((4, 5))
    grid[2, 3] = value
    return grid


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"u": np.zeros((2, 9))}, ValueError, "at least 3x3"),
        ({"u": np.zeros(9)}, ValueError, "2-D"),
        ({"u": np.zeros((3, 3), complex)}, TypeError, "real numbers"),
        ({"u": spoilt(np.nan)}, ValueError, r"u\[2, 3\]: nan is not a finite"),
        ({"u": spoilt(1e39)}, ValueError, r"u\[2, 3\]: 1e\+39 overflows"),
        ({"u": np.broadcast_to(0.0, (10**7, 10**7))}, ValueError, "GiB"),
        ({"f": spoilt(-np.inf)}, ValueError, r"f\[2, 3\]: -inf"),
        ({"f": spoilt(1e30), "h": 1e6}, ValueError, r"times h\*h overflows"),
        ({"f": np.zeros(5)}, ValueError, "f must have the grid's shape"),
        ({"h": 0}, ValueError, "h must be finite and above 0"),
        ({"h": "1"}, TypeError, "h must be a number"),
        ({"iterations": -1}, ValueError, "0 or more"),
        ({"iterations": 1e-6}, TypeError, "whole number"),
        ({"u": spoilt(np.inf), "iterations": 1}, ValueError, r"u\[2, 3\]: inf is not a finite"),
        ({"f": spoilt(np.nan), "dtype": float}, ValueError, r"f\[2, 3\]: nan is not a finite"),
        ({"fixed": np.zeros((5, 4), bool)}, ValueError, "fixed must have the grid's shape"),
        ({"fixed": spoilt(0.5)}, ValueError, r"fixed\[2, 3\]: 0.5 is neither"),
        ({"dtype": np.float16}, TypeError, "float32 or float64"),
        ({"dtype": np.float64, "iterations": 3}, ValueError, "plain sweeps are in float32"),
        ({"tol": np.nan}, ValueError, "tol must be finite"),
    ],
)
def test_bad_input_is_named(host, arguments, kind, message):
    with pytest.raises(kind, match=message):
        host.jacobi(**{"u": spoilt(0)} | arguments)


def test_host_memory_is_a_few_grids_whatever_the_count(host):
    u = hot_edge(500, 500).u
    for iterations in (1, 500):
        tracemalloc.start()
        host.jacobi(u, u, iterations=iterations)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5 * u.nbytes


@pytest.mark.parametrize("config", config_names())
def test_a_long_step_leaves_few_stages_idle(config):
    stages = load_config(config).engines.jacobi_stages
    assert not stages or -STEP_SWEEPS % stages < STEP_SWEEPS / 100


def test_the_history_stays_short():
    outcome = sweep(ScriptedGrid(lambda done: 1 / done), 10**7)
    assert outcome.history[-1] == (10**7, 1e-7)
    assert 100 < len(outcome.history) < 2000


def test_a_solution_shows_itself(host):
    solution = host.jacobi(hot_edge(20, 30).u, tol=1e-3)
    assert repr(solution).startswith("<Jacobi solution: 20x30 grid")
    assert "| 20×30 |" in solution._repr_markdown_()
    field, curve, *_ = solution.plot().axes
    assert np.array_equal(field.images[0].get_array(), solution.u)
    assert tuple(curve.lines[0].get_xydata()[-1]) == (solution.iterations, solution.change)
