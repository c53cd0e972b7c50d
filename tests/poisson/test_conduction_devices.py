"""Every device gives the bits of NumPy's conduction."""

from dataclasses import replace

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.devices.opencl.poisson import conduction
from pynq_mmul.poisson.conduction.examples import microstrip

from ..devices.devices import open_opencl
from .conduction_cases import random_problem

OPENERS = {
    "c": lambda: pm.open("c"),
    "opencl": lambda: pm.open("opencl"),
    "gpu kernels": lambda: open_opencl("portable", shares_memory=False),
    "hls": lambda: pm.open("hls", "small"),
    "rtl": lambda: pm.open("rtl", "small"),
}


@pytest.fixture(scope="module", params=OPENERS)
def dev(request):
    with OPENERS[request.param]() as device:
        yield device


def assert_like_numpy(dev, geometry, u, f, **request):
    with pm.open("numpy") as reference:
        ours, expected = (device.poisson(**geometry).solve(u, f, **request) for device in (dev, reference))
    assert ours.history == expected.history and ours.error == expected.error
    assert ours.u.tobytes() == expected.u.tobytes()


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 6])
def test_random_problems(dev, seed):
    geometry, _, u, f = random_problem(seed, longest=50)
    assert_like_numpy(dev, geometry, u, f)


@pytest.mark.parametrize("shape", [(3, 3), (3, 130), (67, 4), (32, 64)])
def test_thin_and_round_shapes_in_float64(dev, rng, shape):
    u, f, k = rng.random((3, *shape))
    assert_like_numpy(dev, {"shape": shape, "k": 1 + k}, u, f, dtype=np.float64)


def test_values_that_fade_to_nothing(dev):
    """Heat dies away by 10,000 times a cell, through all of float32's range."""
    u = np.zeros((30, 20))
    u[0] = 1
    assert_like_numpy(dev, {"shape": u.shape, "loss": 1e4}, u, None)


def test_plates_take_turns_on_one_device(dev, rng):
    u, k = rng.random((2, 12, 12))
    first = dev.poisson(u.shape, k=k)
    expected = first.solve(u).u
    assert not np.allclose(dev.poisson(u.shape, k=k.T).solve(u).u, expected)
    assert (first.solve(u).u == expected).all()


def test_levels_that_several_cores_share(monkeypatch):
    monkeypatch.setattr(conduction, "CPU_SHARED_CELLS", 0)
    monkeypatch.setattr(conduction, "CPU_MIN_BAND_ROWS", 3)
    strip = microstrip(45)
    with open_opencl(compute_units=7) as dev:
        assert_like_numpy(dev, {"shape": strip.u.shape, "k": strip.k, "fixed": strip.fixed}, strip.u, None)


def test_a_grid_too_large_for_an_opencl_device_is_refused():
    with open_opencl(lasting_bytes=1 << 20) as dev, pytest.raises(pm.DeviceError, match="200x200 grid needs"):
        dev.poisson((200, 200), k=2)


def test_a_configuration_without_conduction_says_so(monkeypatch):
    with pm.open("hls", "small") as dev, pytest.raises(pm.DeviceError, match="use the kv260 configuration"):
        without = replace(dev.backend.engines, jacobi_conduction_width=0)
        monkeypatch.setattr(dev.backend.poisson_engine(), "_engines", without)
        dev.jacobi(np.ones((4, 4)), k=2)


@pytest.mark.parametrize("form", ["hls", "rtl"])
def test_new_sources_reach_the_board(form, rng):
    u, f = rng.random((2, 9, 12))
    with pm.open(form, "small") as dev, pm.open("c") as host:
        plate, reference = dev.poisson(u.shape, k=2), host.poisson(u.shape, k=2)
        for source in None, 2, f, 2, 3:
            assert (plate.solve(u, source).u == reference.solve(u, source).u).all()


@pytest.mark.slow
def test_a_1024_by_1024_microstrip_takes_at_most_64_million_cycles():
    """That takes minutes to simulate. A small grid's step takes longer for each cell, so it gives a bound."""
    small, large = microstrip(256), microstrip(1024)
    with pm.open("rtl") as dev, pm.open("opencl") as host:
        solution = dev.jacobi(small.u, **small.geometry)
        cycles_per_update = dev.last_run.cycles / (solution.iterations * small.u.size)
        assert (solution.u == host.jacobi(small.u, **small.geometry).u).all()
        sweeps = host.jacobi(large.u, **large.geometry).iterations
    assert sweeps >= solution.iterations  # so the fixed costs are counted in full
    assert cycles_per_update * sweeps * large.u.size <= 64e6
