"""The full-size engines' exact cycle counts, with their results checked."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynq_mmul as pm
from pynq_mmul.graph.layers import AveragePool, Convolution, Elementwise, MaxPool, Multiply
from tests.layers import (
    check_broadcast_factors,
    check_depthwise_layers,
    check_global_pools,
    check_on_random_images,
    check_random_layers,
    convolution,
    random_epilogue,
)
from tests.reference import exact_matmul, random_matrix

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def default():
    with pm.open("rtl", "kv260") as dev:
        yield dev


@pytest.fixture(scope="module")
def fast():
    with pm.open("rtl", "kv260-matmul") as dev:
        yield dev


def product(a, b, shift, dtype=np.int32):
    """Exact in float64, and far quicker than NumPy's integers."""
    result = (a.astype(np.float64) @ b) // 2**shift
    return result if dtype == np.int32 else np.clip(result, np.iinfo(dtype).min, np.iinfo(dtype).max)


def test_1024_cubed(fast, rng):
    a, b = random_matrix(rng, (1024, 1024)), random_matrix(rng, (1024, 1024), np.int8)
    expected = product(a, b, 8)
    assert np.array_equal(fast.matmul(a, b), expected)
    assert fast.last_run.cycles <= 1024**3 / 4096 / 0.95 and fast.last_run.starts == 1
    assert np.array_equal(fast.matmul(a[:256], fast.weights(b)), expected[:256])
    assert fast.last_run.cycles <= 256 * 1024**2 / 4096 / 0.95


def test_the_default_engine_nears_its_peak(default, rng):
    a, b = random_matrix(rng, (256, 512), np.int8), random_matrix(rng, (512, 512))
    assert np.array_equal(default.matmul(a, default.weights(b)), product(a, b, 8))
    assert default.last_run.cycles <= 256 * 512**2 / 1024 / 0.98


def test_one_layer_too_many_costs_about_one_load(default, rng):
    a, layers = random_matrix(rng, (1, 512)), [random_matrix(rng, (512, 512)) for _ in range(9)]
    weights = [default.weights(b) for b in layers]

    def round_of(count):
        cycles = 0
        for b, resident in zip(layers[:count], weights, strict=False):
            assert np.array_equal(default.matmul(a, resident), product(a, b, 8))
            cycles += default.last_run.cycles
        return cycles

    load = 512 * 512 / 16
    rounds = [round_of(9) for _ in range(3)]
    settled = [round_of(8) for _ in range(4)][-1]
    assert settled < load and max(rounds[1:]) < settled * 9 / 8 + 2.2 * load


def check_cycles(dev, stack, m, k, n, dtype, order="C"):
    rng = np.random.default_rng([m, k, n])
    a, b = random_matrix(rng, (*stack, m, k), np.int8), random_matrix(rng, (*stack, k, n))
    b = b if order == "C" else b.swapaxes(-1, -2).copy().swapaxes(-1, -2)
    result = dev.matmul(a, b, 10, dtype)
    assert np.array_equal(result, product(a, b, 10, dtype))
    floor = max(result.size * k / 4096, (a.size + b.size + result.nbytes) / 51)
    assert floor <= dev.last_run.cycles <= 3 * floor + 1000


@pytest.mark.parametrize(
    ("stack", "shape"),
    [
        *(
            ((), shape)
            for shape in [(64, 16, 1), (20_000, 16, 1), (1, 100_000, 1), (1, 16, 30_000), (5000, 17, 17)]
        ),
        *(
            ((), shape)
            for shape in [(129, 129, 129), (1, 2048, 1100), (3, 9000, 130), (1500, 65, 33), (784, 16, 96)]
        ),
        *(
            ((count,), shape)
            for count, shape in [(100, (32, 32, 32)), (37, (33, 33, 33)), (3, (128, 32, 128))]
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.int32, np.int8])
def test_awkward_shapes_stay_near_their_floor(fast, stack, shape, dtype):
    check_cycles(fast, stack, *shape, dtype)


sizes = st.floats(0, 13).map(lambda exponent: int(2**exponent))


@settings(max_examples=40)
@given(
    st.tuples(sizes, sizes.map(lambda k: k + 15), sizes).filter(
        lambda s: max(s[0] * s[1], s[1] * s[2], s[0] * s[2]) < 100_000
    ),
    st.sampled_from([np.int32, np.uint8]),
    st.sampled_from("CF"),
)
def test_any_shape_stays_near_its_floor(fast, shape, dtype, order):
    check_cycles(fast, (), *shape, dtype, order)


@pytest.mark.parametrize("kind", [Convolution, AveragePool, MaxPool, Elementwise, Multiply])
def test_random_layers_at_full_size(default, fast, rng, kind):
    for dev in (default, fast):
        check_random_layers(dev, rng, kind, 20 if kind is Convolution else 5)


@pytest.mark.parametrize("check", [check_depthwise_layers, check_global_pools])
def test_spread_layers_at_full_size(default, fast, rng, check):
    for dev in (default, fast):
        check(dev, rng, 10)
        check(dev, rng, 2, most_channels=1300)


@pytest.mark.parametrize(("channels", "columns"), [(3, 16), (16, 5), (64, 80), (80, 43), (32, 48)])
def test_sixteen_columns_left_over_take_two_pixels_at_once(fast, rng, channels, columns):
    for width, stride in (8, 1), (7, 1), (10, 2), (1, 1):
        layer = convolution(rng, channels, columns, 3, stride)
        layer = replace(layer, epilogue=random_epilogue(rng, columns, 200_000, residual=width == 7))
        check_on_random_images(fast, rng, layer, (5, width))


def test_broadcast_factors_at_full_size(fast, rng):
    check_broadcast_factors(fast, rng, 6)


@pytest.mark.parametrize("device", ["hls", "rtl"])
def test_the_main_job(device):
    files = [Path(__file__).parents[3] / "examples" / name for name in ("A.csv", "B.csv")]
    command = [sys.executable, "-m", "pynq_mmul", "matmul", *files, "--device", device]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    a, b = (np.loadtxt(path, delimiter=",") for path in files)
    assert done.stdout == "".join(f"{value}\n" for value in exact_matmul(a, b))
    assert "simulated" in done.stderr
