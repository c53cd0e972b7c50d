"""`dev.poisson` for one material, where it keeps multigrid's levels."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.poisson import domain
from tests.reference import direct_poisson


def test_three_channels_are_cloned_with_one_set_up(any_dev, rng, monkeypatch):
    set_ups = []
    diagonal_terms = domain.diagonal_terms
    monkeypatch.setattr(domain, "diagonal_terms", lambda fixed: set_ups.append(1) or diagonal_terms(fixed))
    background = rng.integers(0, 256, (30, 41, 3), np.uint8)
    sources = 20 * rng.standard_normal(background.shape)
    y, x = np.indices((30, 41))
    is_outside = np.hypot(y - 14, x - 22) > 11

    plate = any_dev.poisson((30, 41), fixed=is_outside * np.uint8(255))
    for channel in range(3):
        u, f = background[..., channel], sources[..., channel]
        solution, exact = plate.solve(u, f), direct_poisson(u, f, 1, is_outside)
        assert solution.converged and np.abs(solution.u - exact).max() <= solution.error
    assert len(set_ups) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_plate_gives_the_bits_of_jacobi_whatever_becomes_of_the_mask(host, rng, dtype):
    u, f = rng.random((2, 20, 31))
    fixed = rng.random(u.shape) < 0.1
    expected = host.jacobi(u, f, 0.3, fixed=fixed, dtype=dtype)
    plate = host.poisson(u.shape, 0.3, fixed)
    fixed[...] = False
    assert (plate.solve(u, f, dtype=dtype).u == expected.u).all()
    assert plate.solve(expected.u, f, dtype=dtype).iterations < expected.iterations / 2


def test_a_ring_gives_the_same_bits(host, rng):
    u, f = rng.random((2, 50, 12))
    fixed = rng.random(u.shape) < 0.1
    with pm.cluster(2, "small", device="hls") as ring:
        plate = ring.poisson(u.shape, fixed=fixed)
        for source in f, 2:
            assert (plate.solve(u, source).u == host.jacobi(u, source, fixed=fixed).u).all()


def test_u_is_one_number_or_has_the_plates_shape(host):
    plate = host.poisson((9, 8))
    assert repr(plate) == "<Plate 9x8, one material>" and plate.shape == (9, 8)
    assert (plate.solve(3).u == np.full((9, 8), 3)).all()
    with pytest.raises(ValueError, match=r"u must have the grid's shape, \(9, 8\)"):
        plate.solve(np.ones((8, 9)))
    with pytest.raises(ValueError, match="at least 3x3"):
        host.poisson((9, 2))


@pytest.mark.parametrize("k", [None, 2])
def test_a_mask_of_border_cells_changes_nothing(host, rng, k):
    u, f = rng.random((2, 9, 11))
    expected = host.jacobi(u, f, k=k).u
    for cells in np.s_[0, 3:5], np.s_[:, -1]:
        fixed = np.zeros(u.shape, bool)
        fixed[cells] = True
        assert (host.jacobi(u, f, fixed=fixed, k=k).u == expected).all()
        assert (host.poisson(u.shape, fixed=fixed, k=k).solve(u, f).u == expected).all()


@pytest.mark.parametrize("k", [None, 2])
def test_a_plate_of_a_closed_device_says_so(k):
    with pm.open("numpy") as dev:
        plate = dev.poisson((4, 4), k=k)
    with pytest.raises(pm.DeviceError, match="closed"):
        plate.solve(1)
