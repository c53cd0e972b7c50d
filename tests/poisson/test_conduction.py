"""Conduction, held to SciPy's direct solve."""

import numpy as np
import pytest
from scipy import ndimage

from pynq_mmul.poisson.conduction import examples
from pynq_mmul.poisson.conduction.regions import connected_regions

from .conduction_cases import Equations, random_problem


def assert_right(solution, exact, tol):
    assert solution.converged
    assert np.abs(solution.u - exact).max() <= solution.error <= tol


# These have a weak link, a walled region that only a tiny loss holds, or rounding errors in a few cells.
HARD_SEEDS = [173, 349, 380, 795, 1228, 1761, 1830, 2812, 3750]
SEEDS = [
    *range(40),
    *HARD_SEEDS,
    *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 170)),
    *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(4000, 7000)),
]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_problems_are_solved_within_their_estimates(host, seed):
    geometry, equations, u, f = random_problem(seed)
    plate, exact = host.poisson(**geometry), equations.solve(u, f)
    size = np.abs(exact).max() * 1.001
    single, double = plate.solve(u, f), plate.solve(u, f, dtype=np.float64)
    assert (single.u.dtype, double.u.dtype) == (np.float32, np.float64)
    assert_right(single, exact, 1e-6 * size)
    assert_right(double, exact, 1e-12 * size)
    assert_right(plate.solve(u, f, tol=size / 100), exact, size / 100)
    held = ~equations.free.reshape(u.shape)
    assert (single.u[held] == u[held].astype(np.float32)).all() and (double.u[held] == u[held]).all()


@pytest.mark.parametrize("between", [0, 1e-4], ids=["a wall", "a thin barrier"])
def test_an_error_that_the_v_cycle_cannot_see_is_still_removed(host, between):
    """The wall lies inside the coarse cells, and the guess is wrong by a step across it and nowhere else."""
    k, u = np.ones((99, 99)), np.zeros((99, 99))
    k[:, [0, -1]] = k[-1] = 0
    k[41, 2:] = between
    u[0] = 1
    guess = np.ones_like(u)
    guess[42:-1] += 1e-5
    exact = Equations(u.shape, k=k).solve(guess)
    assert_right(host.jacobi(guess, k=k), exact, 1.0001e-6)


def test_a_walled_room_that_only_a_tiny_loss_holds_cools_to_zero(host):
    """The coarse cells join it to the warm plate outside, and its residual is next to nothing."""
    k, u = np.ones((2, 40, 40))
    k[11, 11:24] = k[23, 11:24] = k[11:24, 11] = k[11:24, 23] = 0
    solution = host.jacobi(u, k=k, loss=1e-8, tol=0.01)
    assert solution.converged and np.abs(solution.u[12:23, 12:23]).max() <= solution.error


@pytest.mark.parametrize("name, most_steps", [("microstrip", 11), ("cavity", 10), ("circuit_board", 70)])
def test_the_examples_take_few_steps_and_fewer_from_a_good_guess(host, name, most_steps):
    example = getattr(examples, name)(130)
    plate = host.poisson(example.u.shape, **example.geometry)
    exact = Equations(example.u.shape, **example.geometry).solve(example.u, example.f)
    cold = plate.solve(example.u, example.f)
    assert_right(cold, exact, 1e-6 * np.abs(exact).max())
    assert cold.iterations <= 4 * most_steps and len(cold.history) == cold.iterations // 4
    assert plate.solve(cold.u, example.f).iterations < cold.iterations * 0.7
    assert (plate.solve(example.u, example.f).u == cold.u).all()  # whatever was solved in between


@pytest.mark.parametrize("seed", range(4))
def test_rounding_errors_that_repeat_with_the_sources_are_counted(host, seed):
    """From a guess that repeats too, every tile of the grid rounds its residual in the same way."""
    tile = np.random.default_rng(seed).standard_normal((3, 3))
    u, equations = np.tile(tile + 15, (50, 50)), Equations((150, 150), k=1.37)
    f = np.round((equations.matrix @ u.ravel()).reshape(u.shape)[3:6, 3:6] * 2**20) / 2**20
    f[0, 0] -= f.sum()
    f = np.tile(f, (50, 50)).astype(np.float32)
    exact = equations.solve(u, f)
    assert_right(host.jacobi(exact, f, k=1.37), exact, 1e-6 * exact.max())


def test_two_layers_between_plates_have_the_textbook_s_gradients(host):
    k, u = np.zeros((11, 5)), np.zeros((11, 5))
    k[:6, 1:-1], k[6:, 1:-1], u[0] = 1, 4, 1
    resistances = np.array([1] * 5 + [(1 + 1 / 4) / 2] + [1 / 4] * 4)
    expected = 1 - np.cumsum(resistances) / resistances.sum()
    assert np.allclose(host.jacobi(u, k=k, h=(0.1, 7)).u[1:, 2], expected, atol=1e-6)


def test_each_spacing_belongs_to_its_own_axis(host):
    down, across = np.meshgrid(0.5 * np.arange(9), 0.1 * np.arange(14), indexing="ij")
    exact = down**2 + 3 * across**2
    u = exact.copy()
    u[1:-1, 1:-1] = 0
    assert np.allclose(host.jacobi(u, f=-8, h=(0.5, 0.1)).u, exact, atol=1e-4)
    assert (host.jacobi(u, f=-8, h=[0.5, 0.5]).u == host.jacobi(u, f=-8, h=0.5).u).all()


def test_a_floating_region_keeps_its_mean(host, rng):
    k = np.zeros((20, 30))
    k[2:9, 2:20], k[12:18, 5:25], k[10, 27] = 1, 50, 2
    u = rng.random(k.shape)
    solution = host.jacobi(u, k=k)
    for region in np.s_[2:9, 2:20], np.s_[12:18, 5:25], np.s_[10, 27]:
        assert np.allclose(solution.u[region], u[region].mean(), atol=1e-6)


def test_sources_must_cancel_in_a_floating_region(host):
    k, f = np.zeros((2, 12, 12))
    k[1:4, 1:-1] = k[6:-1, 1:-1] = 1
    f[7, 3], f[9, 8] = 1, -1 + 1e-5
    plate = host.poisson(k.shape, k=k)
    assert_right(plate.solve(0, f), Equations(k.shape, k=k).solve(0 * f, f), 1e-6)
    f[9, 8] = -1 + 3e-5
    with pytest.raises(ValueError, match=r"cannot balance in the region of 50 cells round cell \(8, 6\)"):
        plate.solve(0, f)


def test_regions_are_those_that_scipy_finds(rng):
    for density in 0.3, 0.6, 0.9:
        mask = np.pad(rng.random((60, 47)) < density, 1)
        expected, count = ndimage.label(mask)
        regions = connected_regions(mask)
        assert regions.count == count and (regions.spread(np.arange(1, count + 1)) == expected).all()
        assert (expected.flat[regions.middles()] == np.arange(1, count + 1)).all()


@pytest.mark.parametrize(
    "unit, k, h", [(1e30, 1e-12, 1e-9), (1e-30, 1e20, 1e3), (1e250, 1, 1), (1e-250, 1, 1)]
)
def test_any_units_will_do(host, rng, unit, k, h):
    u, f, materials = rng.random((3, 15, 18))
    exact = Equations(u.shape, k=materials).solve(u, f) * unit
    dtype = np.float32 if 1e-35 < unit < 1e35 else np.float64
    solution = host.jacobi(u * unit, f * (unit * k / h**2), h, k=materials * k, dtype=dtype)
    assert_right(solution, exact, 1e-6 * exact.max())


def test_a_solution_of_zero_is_exact(host, rng):
    guess = np.pad(rng.random((8, 8)), 1)
    for dtype in np.float32, np.float64:
        assert_right(host.jacobi(guess, k=2, dtype=dtype), 0, 0)


def test_a_grid_with_no_free_cell_is_returned(host, rng):
    u = rng.random((4, 5), np.float32)
    for held in {"k": 0}, {"k": 1, "fixed": np.ones(u.shape)}:
        assert_right(host.jacobi(u, f=u - 0.5, **held), u, 1e-6)


def test_a_tolerance_out_of_reach_or_too_few_sweeps_is_reported(host, rng):
    u, k = 300 + rng.random((2, 40, 40))
    exact = Equations(u.shape, k=k).solve(u)
    stalled, cut_short = host.jacobi(u, k=k, tol=1e-7), host.jacobi(u, k=k, tol=1e-4, iterations=9)
    assert (
        "stopped improving" in stalled.stop.value and np.abs(stalled.u - exact).max() <= stalled.error < 1e-4
    )
    assert "limit" in cut_short.stop.value and cut_short.iterations == 8
    assert np.abs(cut_short.u - exact).max() <= cut_short.error


def test_arrays_of_any_type_and_order_give_the_same_answer(host, rng):
    u, f, k, loss = rng.integers(0, 200, (4, 13, 17))
    fixed = rng.random(u.shape) < 0.1
    expected = host.jacobi(u.astype(float), f.astype(float), fixed=fixed, k=k.astype(float), loss=loss / 1).u
    u, f, k, loss, mask = (np.asfortranarray(values, np.uint8) for values in (u, f, k, loss, 255 * fixed))
    assert (host.jacobi(u, f, fixed=mask, k=k, loss=loss).u == expected).all()
    assert (host.jacobi(u, fixed=mask).u == host.jacobi(u, fixed=fixed).u).all()


def test_a_plate_keeps_its_own_copy_of_the_materials(host, rng):
    u, k = rng.random((2, 9, 9))
    plate, expected = host.poisson(u.shape, k=k), host.jacobi(u, k=k, dtype=np.float64).u
    k[...] = 1
    assert (plate.solve(u, dtype=np.float64).u == expected).all()
    assert repr(plate) == "<Plate 9x9, 49 free cells>"


def spoiled(value):
    values = np.ones((5, 6))
    values[2, 3] = value
    return values


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"k": spoiled(-1)}, r"k\[2, 3\]: -1.0 is negative"),
        ({"k": spoiled(np.nan)}, r"k\[2, 3\]: nan is not a finite number"),
        ({"loss": spoiled(np.inf)}, r"loss\[2, 3\]: inf is not a finite number"),
        ({"loss": -2}, "loss: -2 is negative"),
        ({"k": spoiled(1e-13)}, r"k\[2, 3\]: .* use k = 0 for an insulator"),
        ({"k": np.ones((6, 5))}, r"k must have the grid's shape, \(5, 6\)"),
        ({"k": 1, "f": spoiled(np.nan)}, r"f\[2, 3\]: nan"),
        ({"h": (1, 2, 3)}, r"the two spacings \(down, across\)"),
        ({"h": (1, 0)}, "h must be finite and above 0"),
        ({"k": 1, "iterations": 5}, "plain sweeps take no k"),
        ({"k": 1e-30, "f": 1e30}, "overflowed float32"),
        ({"k": np.pad(np.ones((3, 4)), 1), "loss": 1e-20}, "make that loss 0, or larger"),
    ],
)
def test_bad_input_is_named(host, arguments, message):
    with pytest.raises(ValueError, match=message):
        host.jacobi(np.ones((5, 6)), **arguments)
