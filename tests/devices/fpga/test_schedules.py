"""Products in every mixture of storage, epilogue and staging budget, one after another on one board."""

import numpy as np
import pytest

from pynq_mmul.devices.fpga.matmul import executable
from tests.layers import BYTES, exact_epilogue, random_epilogue
from tests.reference import exact_matmul, random_matrix

SIZES = [1, 2, 5, 15, 16, 17, 32, 48, 70, 130, 300]


def stored(dev, rng, values):
    """The values in ordinary or in DMA memory, by rows or by columns, alone or as part of a larger array."""
    allocate = dev.allocate if rng.random() < 0.6 else np.zeros
    by_columns = rng.random() < 0.3
    shape = values.swapaxes(-1, -2).shape if by_columns else values.shape
    skipped = int(rng.choice([0, 0, 1, 16]))
    array = allocate((skipped + shape[0], *shape[1:]), values.dtype)[skipped:]
    array = array.swapaxes(-1, -2) if by_columns else array
    array[...] = values
    return array


def random_shapes(rng):
    while True:
        stack = [(), (), (1,), (3,), (21,)][rng.integers(5)]
        m, k, n = map(int, rng.choice(SIZES, 3))
        if np.prod(stack) * m * n < 5000 and np.prod(stack) * m * k * n < 500_000:
            return (*stack, m, k), (*stack, k, n)


@pytest.mark.parametrize("budget", [1024, 16384, executable.STAGED_BYTES])
def test_any_storage_of_a_product(hls, rng, monkeypatch, budget):
    monkeypatch.setattr(executable, "STAGED_BYTES", budget)
    kept = []
    for _ in range(40):
        a_values, b_values = (
            random_matrix(rng, shape, BYTES[rng.integers(2)]) for shape in random_shapes(rng)
        )
        epilogue = random_epilogue(rng, b_values.shape[-1], 10_000 * a_values.shape[-1])
        layer = {name: getattr(epilogue, name) for name in ("bias", "scale", "zero_point", "dtype", "table")}
        layer["shift"] = epilogue.shift if epilogue.scale is None else None
        sums = a_values.astype(np.int64) @ b_values
        expected = exact_epilogue(sums, epilogue)
        if rng.random() < 0.5:
            layer, expected = {}, (sums >> 8).astype(np.int32)

        a, b, out = (stored(hls, rng, values) for values in (a_values, b_values, expected))
        if b.ndim == 2 and rng.random() < 0.5:
            b = hls.weights(b)
        kept = [*kept[-3:], (a, b, out, layer, expected)]
        for a, b, out, layer, expected in kept:
            out[...] = 7
            hls.matmul(a, b, out=out, **layer)
            np.testing.assert_array_equal(out, expected)


def test_staging_shrinks_once_while_memory_is_short_and_then_grows_again(hls, rng):
    a, b = random_matrix(rng, (1000, 32)), random_matrix(rng, (32, 16))
    memory, plenty = hls.device.memory, hls.device.memory.capacity
    memory.capacity = 60_000
    assert np.array_equal(hls.matmul(a, b), exact_matmul(a, b)) and hls.last_run.starts > 1
    memory.capacity = 0  # so a call that planned again would fail
    assert np.array_equal(hls.matmul(a, b), exact_matmul(a, b))
    memory.capacity = plenty
    for _ in range(executable.CALLS_ON_A_SMALL_BUDGET):
        hls.matmul(a, b)
    assert hls.last_run.starts == 1
