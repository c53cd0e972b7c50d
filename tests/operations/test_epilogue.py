"""The bias, scale, zero point and table of `matmul`."""

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.graph.epilogue import Epilogue
from tests.layers import BYTES, exact_epilogue, random_epilogue
from tests.reference import exact_matmul, random_matrix

SHAPES = [
    ((9, 40), (40, 37)),
    ((70, 5), (5, 1)),
    ((40,), (40, 19)),
    ((9, 40), (40,)),
    ((40,), (40,)),
    ((3, 4, 20), (20, 6)),
    ((4, 20), (5, 20, 6)),
    ((2, 3, 4, 20), (3, 20, 6)),
    ((2, 33_000), (33_000, 3)),
    ((3, 0), (0, 4)),
    ((3, 0), (0,)),
    ((0, 3), (3, 4)),
]


def arguments(epilogue):
    given = {name: getattr(epilogue, name) for name in ("bias", "scale", "zero_point", "dtype", "table")}
    return given | ({"shift": epilogue.shift} if epilogue.scale is None else {})


def exact(a, b, epilogue):
    sums = exact_matmul(a, b, 0)
    return (
        exact_epilogue(sums[..., None], epilogue)[..., 0] if b.ndim == 1 else exact_epilogue(sums, epilogue)
    )


@pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES, ids=str)
def test_every_shape(any_dev, rng, a_shape, b_shape):
    for turn in range(3):
        a, b = (random_matrix(rng, shape, BYTES[rng.integers(2)]) for shape in (a_shape, b_shape))
        epilogue = random_epilogue(rng, b_shape[-1] if b.ndim > 1 else 1, 10_000 * (1 + a_shape[-1]))
        wanted = exact(a, b, epilogue)
        right = any_dev.weights(b) if turn == 1 and b.ndim < 3 else b
        out = np.empty_like(wanted, order="F") if turn == 2 else None
        found = any_dev.matmul(a, right, out=out, **arguments(epilogue))
        np.testing.assert_array_equal(found, wanted, strict=True)
        assert out is None or found is out


def test_a_b_that_goes_in_pieces(any_dev, rng, monkeypatch):
    monkeypatch.setattr(any_dev.backend, "piece_of_b", lambda k, n: (k, 16))
    a, b, epilogue = (
        random_matrix(rng, (5, 9)),
        random_matrix(rng, (9, 40)),
        random_epilogue(rng, 40, 200_000),
    )
    np.testing.assert_array_equal(any_dev.matmul(a, b, **arguments(epilogue)), exact(a, b, epilogue))


def test_ties_go_to_even_before_the_zero_point_is_added(any_dev):
    found = any_dev.matmul([[-5], [-3], [-1], [1], [3], [5]], [1], dtype=np.int8, scale=0.5, zero_point=1)
    assert found.tolist() == [-1, -1, 1, 1, 3, 3]


def test_a_product_that_float64_would_round_onto_a_tie(any_dev):
    """Each sum times its 24-bit mantissa is an odd multiple of 2**47, give or take one."""
    cases = [(2106857801, 16766727), (2057345665, 16622977), (1850458523, 15287149), (1140315347, 15180635)]
    bias, mantissas = np.array(cases).T
    epilogue = Epilogue(bias.astype(np.int32), scale=(mantissas * 2.0**-48).astype(np.float32))
    a, b = np.zeros((1, 1), np.uint8), np.zeros((1, 4), np.uint8)
    wanted = exact(a, b, epilogue)
    assert (np.rint(bias * epilogue.scale.astype(np.float64)) != wanted).any()
    np.testing.assert_array_equal(any_dev.matmul(a, b, **arguments(epilogue)), wanted)


def test_a_sum_and_its_bias_may_pass_int32(any_dev):
    a, b, bias = np.full((1, 64), 255), np.array([[127, -128]] * 64), [2**31 - 1, -(2**31)]
    wanted = [[(2**31 - 1 + 64 * 255 * 127) >> 25, (-(2**31) - 64 * 255 * 128) >> 25]]
    assert any_dev.matmul(a, b, 25, np.int8, bias=bias).tolist() == wanted
    assert any_dev.matmul(a, b, 25, bias=bias).tolist() == wanted
    assert any_dev.matmul(a, b, dtype=np.int8, bias=bias, scale=2.0**-25).tolist() == [[64, -64]]


@pytest.mark.parametrize(
    "layer",
    [
        {"shift": 0, "bias": 2**31 - 6},
        {"scale": 1e9},
        {"scale": -1e30},
        {"shift": 0, "zero_point": 2**31 - 6},
    ],
)
def test_an_int32_result_never_wraps_or_saturates(any_dev, layer):
    with pytest.raises(ValueError, match="does not fit int32"):
        any_dev.matmul([[[2]]] * 2, [[[3]]] * 2, **layer)


@pytest.mark.parametrize("shift", [0, 5, 18])
def test_any_one_high_bit_saturates_a_byte(any_dev, shift):
    bias = np.array([sign * 2**bit for bit in range(31) for sign in (1, -1)], np.int32)
    a, b = np.zeros((1, 1), np.uint8), np.zeros((1, len(bias)), np.uint8)
    found = any_dev.matmul(a, b, shift, np.int8, bias=bias)
    np.testing.assert_array_equal(found[0], np.clip(bias >> shift, -128, 127))


def test_results_at_the_edges(any_dev):
    assert any_dev.matmul([2], [3], 0, bias=2**31 - 7) == 2**31 - 1
    assert any_dev.matmul([[-1], [0], [1]], [1], dtype=np.int8, scale=3e38).tolist() == [-128, 0, 127]
    assert any_dev.matmul([[-1], [100]], [1], dtype=np.int8, scale=1e-45, zero_point=3).tolist() == [3, 3]


def test_the_result_holds_the_tables_own_values():
    def looked_up(table, **options):
        return pm.matmul([[-1], [2]], [1], 0, table=table, device="numpy", **{"dtype": np.int8} | options)

    ramp = np.arange(256)
    np.testing.assert_array_equal(looked_up(ramp // 2), np.int8([127, 1]), strict=True)
    np.testing.assert_array_equal(looked_up(ramp), np.uint8([255, 2]), strict=True)
    np.testing.assert_array_equal(looked_up(ramp - 128, dtype=np.uint8), np.int8([-128, -126]), strict=True)
    assert looked_up(ramp, dtype=None, out=np.empty(2, np.uint8)).tolist() == [0, 2]
    with pytest.raises(TypeError, match="out is int8, but the result is uint8"):
        looked_up(ramp, out=np.empty(2, np.int8))


def test_a_two_layer_network_with_a_sigmoid(any_dev, rng):
    """The course's: the bias is added after the shift, which is the same as 256 times it before."""
    x, hidden, output = (
        rng.integers(256, size=(64, 7)),
        rng.integers(32, size=(8, 2)),
        np.array([80, 50, 200]),
    )
    sigmoid = np.rint(256 / (1 + np.exp(3 - np.arange(256) / 42.5))).astype(int)
    units = any_dev.matmul(x, hidden[1:], dtype=np.uint8, bias=hidden[0] << 8, table=sigmoid)
    wanted = output[0] + (sigmoid[hidden[0] + (x @ hidden[1:] >> 8)] @ output[1:] >> 8)
    np.testing.assert_array_equal(any_dev.matmul(units, output[1:], bias=output[0] << 8), wanted)


@pytest.mark.parametrize(
    ("layer", "error", "message"),
    [
        ({"shift": 8, "scale": 1.0}, ValueError, "either shift or scale"),
        ({"bias": [1, 2]}, ValueError, r"one for each of the result's 3 columns, not of shape \(2,\)"),
        ({"scale": [[1], [2], [3]]}, ValueError, "scale must be one number"),
        ({"bias": 0.5}, ValueError, "whole numbers that fit int32, not 0.5"),
        ({"bias": [0, 2**31, 0]}, ValueError, "not 2147483648"),
        ({"bias": np.nan}, ValueError, "not nan"),
        ({"bias": "3"}, TypeError, "bias must hold real numbers"),
        ({"scale": 1e39}, ValueError, "finite in float32"),
        ({"zero_point": 1.5}, TypeError, "zero_point must be an integer"),
        ({"zero_point": -1, "dtype": np.uint8}, ValueError, "from 0 to 255"),
        ({"table": range(256)}, TypeError, "needs dtype=np.uint8"),
        ({"table": range(255), "dtype": np.uint8}, ValueError, "256 entries"),
        ({"table": range(1, 257), "dtype": np.uint8}, ValueError, r"table\[255\]: 256 does not fit"),
    ],
)
def test_bad_arguments(host, layer, error, message):
    with pytest.raises(error, match=message):
        host.matmul(np.ones((3, 2)), np.ones((2, 3)), **layer)
