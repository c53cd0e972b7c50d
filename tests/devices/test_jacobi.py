import math

import numpy as np
import pytest

from pynq_mmul.devices.poisson.levels import Sweep
from tests.cycle_matrix import error_operator
from tests.reference import direct_poisson

from .checks import (
    check_multigrid,
    check_slab,
    check_sweeps,
    open_for_sweeps,
    ordinary_field,
    underflowing_field,
    with_fixed_cells,
)
from .conftest import JACOBI_DEVICES

SHAPES = [(3, 3), (3, 70), (70, 3), (18, 17), (67, 131), (300, 290), (21, 2100)]


@pytest.mark.parametrize("field", [ordinary_field, underflowing_field])
@pytest.mark.parametrize("has_source", [False, True])
def test_bits_follow_the_definition(jacobi_dev, rng, field, has_source):
    for shape in SHAPES:
        check_sweeps(jacobi_dev, field(rng, shape), field(rng, shape) if has_source else None, [1, 2, 35])


def test_sweeps_hold_fixed_cells(jacobi_dev, rng):
    for shape in SHAPES:
        check_sweeps(
            jacobi_dev, ordinary_field(rng, shape), with_fixed_cells(rng, ordinary_field(rng, shape)), [1, 14]
        )


def test_a_slab_of_plain_sweeps(jacobi_dev, rng):
    for shape, halo in ((9, 5), 3), ((130, 70), 40):
        check_slab(jacobi_dev, rng, shape, halo)


@pytest.mark.parametrize("shape", [(3, 3), (3, 70), (4, 4), (5, 6), (18, 17), (67, 131)])
@pytest.mark.parametrize("share_fixed", [0, 0.02])
def test_a_cycle_does_what_its_matrices_say_and_ends_at_scipys_answer(jacobi_dev, rng, shape, share_fixed):
    u, f = rng.standard_normal((2, *shape))
    fixed = rng.random(shape) < share_fixed
    exact = direct_poisson(u, f, 1, fixed)
    size = np.abs(exact).max()
    after_a_cycle = exact + (error_operator(shape, fixed) @ (u - exact).ravel()).reshape(shape)
    found = jacobi_dev.jacobi(u, f, iterations=4, tol=0, fixed=fixed).u
    np.testing.assert_allclose(found, after_a_cycle, rtol=0, atol=1e-5 * size)
    np.testing.assert_allclose(jacobi_dev.jacobi(u, f, fixed=fixed).u, exact, rtol=0, atol=1e-6 * size)


@pytest.mark.parametrize("jacobi_dev", [name for name in JACOBI_DEVICES if name != "numpy"], indirect=True)
def test_multigrid_gives_numpys_bits(jacobi_dev, rng):
    for shape in [*SHAPES, (4, 4), (5, 6), (130, 385), (131, 750)]:
        check_multigrid(jacobi_dev, rng, shape)


def test_a_front_that_fades_through_the_subnormals(jacobi_dev):
    u = np.zeros((90, 100), np.float32)
    u[0], u[:, -1] = 1, -1
    check_sweeps(jacobi_dev, u, None, [80])


def test_the_absent_source_is_still_added(jacobi_dev):
    check_sweeps(jacobi_dev, np.full((5, 40), -0.0, np.float32), None, [1])


@pytest.mark.parametrize("count", [1, 2, 30])
def test_overflow_shows_in_the_change(jacobi_dev, count):
    u = np.zeros((40, 50), np.float32)
    u[5:8, 5:8], u[5:8, 9:12] = 3e38, -3e38
    with jacobi_dev.operation():
        assert not math.isfinite(open_for_sweeps(jacobi_dev, u, None).run([Sweep(count)]).change)


def test_the_process_keeps_its_subnormals(jacobi_dev, rng):
    check_sweeps(jacobi_dev, ordinary_field(rng, (20, 20)), None, [3])
    assert (np.float32(2.0**-126) / np.float32(4)).view(np.uint32) == 1 << 21
