"""Both forms against NumPy in int64, and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from pynq_mmul.devices.fpga.matmul import executable
from pynq_mmul.devices.fpga.pynq_api import pynq
from pynq_mmul.hardware.jobs.matmul import MATMUL
from tests.ip.jobs import matmul_job
from tests.reference import exact_matmul, random_matrix

operand_types = st.sampled_from([np.uint8, np.int8])
result_types = st.sampled_from([np.int32, np.uint8, np.int8])
sizes = st.one_of(st.integers(1, 40), st.sampled_from([15, 16, 17, 63, 64, 65, 255, 256, 257, 530]))
seeds = st.integers(0, 2**32).map(np.random.default_rng)
LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}
layouts = st.sampled_from(sorted(LAYOUTS)).map(LAYOUTS.get)


@settings(max_examples=120)
@given(st.data(), seeds, st.integers(0, 31), result_types, st.booleans())
def test_any_matrix(forms, data, rng, shift, dtype, resident):
    m, k, n = data.draw(st.tuples(sizes, sizes, sizes).filter(lambda shape: np.prod(shape) < 2e6))
    a, b = (
        data.draw(layouts)(random_matrix(rng, shape, data.draw(operand_types))) for shape in [(m, k), (k, n)]
    )
    for dev in forms.values():
        result = dev.matmul(a, dev.weights(b) if resident else b, shift, dtype)
        assert result.dtype == dtype
        assert np.array_equal(result, exact_matmul(a, b, shift, dtype))


@given(st.data(), hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_dims=2))
def test_numpys_shapes(forms, data, shapes):
    a, b = (data.draw(hnp.arrays(operand_types, shape)) for shape in shapes.input_shapes)
    for dev in forms.values():
        result = dev.matmul(a, b, shift=1)
        assert np.shape(result) == shapes.result_shape
        assert np.array_equal(result, exact_matmul(a, b, 1))


@given(seeds, st.tuples(*[st.integers(1, 40)] * 3), result_types, st.booleans(), st.integers(-60, 40))
def test_the_forms_give_the_same_bytes_and_errors_even_for_bad_packets(
    forms, rng, shape, dtype, transposed, length_error
):
    m, k, n = shape
    a, b = random_matrix(rng, (m, k), np.int8), random_matrix(rng, (k, n))
    words, packet, expected = matmul_job(a, b, 5, dtype, b_transposed=transposed)
    sent = (packet + rng.bytes(40))[: max(1, len(packet) + length_error)]
    replies = []
    for dev in forms.values():
        send, receive = (pynq.allocate(len(data), np.uint8, target=dev.device) for data in (sent, expected))
        send[:] = np.frombuffer(sent, np.uint8)
        dev.mmul.write(0x10, MATMUL.opcode)
        for index, word in enumerate(words):
            dev.mmul.write(0x18 + 8 * index, word)
        dev.mmul.write(0x00, 1)
        dev.dma.recvchannel.transfer(receive)
        dev.dma.sendchannel.transfer(send)
        dev.dma.sendchannel.wait()
        dev.dma.recvchannel.wait()
        replies.append((dev.mmul.read(0x50), receive.tobytes()))
    assert replies[0] == replies[1]
    assert (replies[0] == (0, expected)) == (len(sent) == len(packet))


@pytest.mark.parametrize("value", [np.uint8(255), np.int8(-128)])
def test_a_sum_past_32_bits_is_exact_or_an_error(hls, value):
    k = 140_000
    a, b = np.full((1, k), value), np.full((k, 1), value)
    assert hls.matmul(a, b) == k * int(value) ** 2 // 256
    assert hls.matmul(a, b, shift=0, dtype=np.int8) == 127
    with pytest.raises(ValueError, match="does not fit int32; use a larger shift"):
        hls.matmul(a, b, shift=0)


def test_data_larger_than_the_staging_buffers(dev, rng, monkeypatch):
    monkeypatch.setattr(executable, "STAGED_BYTES", 16384)
    a, b = random_matrix(rng, (900, 50)), random_matrix(rng, (50, 9))
    assert np.array_equal(dev.matmul(a, b), exact_matmul(a, b))
    assert dev.last_run.starts >= 3


def test_data_larger_than_contiguous_memory(dev, rng):
    dev.device.memory.capacity = 36864
    a, b = random_matrix(rng, (200, 120)), random_matrix(rng, (120, 110), np.int8)
    for right in (b, np.asfortranarray(b), dev.weights(b)):
        assert np.array_equal(dev.matmul(a, right), exact_matmul(a, b))


@pytest.mark.parametrize(
    "shapes",
    [
        [(2001, 3, 4), (2001, 4, 2)],
        [(40, 1, 3, 4), (50, 4, 2)],
        [(3, 4), (2001, 4, 2)],
        [(4,), (2001, 4, 2)],
        [(2001, 3, 4), (1, 4, 2)],
    ],
)
def test_a_stack_of_small_matrices_goes_in_batches(hls, rng, shapes):
    a, b = random_matrix(rng, shapes[0])[::-1], random_matrix(rng, shapes[1], np.int8)
    for dtype in (np.int32, np.int8):
        expected = exact_matmul(a, b, 7, dtype)
        assert np.array_equal(hls.matmul(a, b, 7, out=np.empty(expected.shape, dtype, "F")), expected)
        assert hls.last_run.transfers < 200


@pytest.mark.parametrize(
    "shape", [(2051, 7, 3), (2048, 16, 1), (1, 2100, 1), (2, 4099, 2), (1, 2048, 3)], ids=str
)
def test_thin_products_are_reshaped_with_their_epilogue(dev, rng, shape):
    m, k, n = shape
    a, b = random_matrix(rng, (m, k)), random_matrix(rng, (k, n), np.int8)
    bias = rng.integers(-9000, 9000, n)
    for right in (b, dev.weights(b)):
        assert np.array_equal(dev.matmul(a, right, 3, bias=bias), (a.astype(int) @ b + bias) >> 3)
        assert np.array_equal(dev.matmul(a, right, 12, np.int8), exact_matmul(a, b, 12, np.int8))
