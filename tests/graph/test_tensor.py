"""Views against NumPy's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pynq_mmul.graph.tensor import Tensor

VALUES = np.arange(2 * 6 * 4 * 5, dtype=np.int32).reshape(2, 6, 4, 5)
TENSOR = Tensor(VALUES.shape, VALUES.dtype, "x")


@given(st.data())
def test_slices_of_slices(data):
    view, expected = TENSOR, VALUES
    for _ in range(2):
        index = tuple(
            data.draw(st.slices(size).filter(lambda s, size=size: range(size)[s]))
            for size in expected.shape[:3]
        )
        index += (slice(1, None),)
        view, expected = view[index], expected[index]
        np.testing.assert_array_equal(view.within(VALUES), expected)


@pytest.mark.parametrize(
    "index", [(), np.s_[:, ::2], np.s_[:, :, ::2], np.s_[:, 1:4], np.s_[:1, :, 1:2]], ids=str
)
def test_a_reshape_is_a_view_exactly_when_numpys_is(index):
    view, values = TENSOR[index], VALUES[index]
    for shape in [(view.pixels,), (len(values), view.pixels // len(values)), (view.pixels // 2, 1, 2)]:
        expected, reshaped = values.reshape(*shape, 5), view.reshaped(shape)
        assert (reshaped is not None) == np.shares_memory(expected, VALUES)
        assert reshaped is None or np.array_equal(reshaped.within(VALUES), expected)


def test_a_broadcast_view_in_padded_memory():
    padded = np.pad(VALUES, [(0, 0)] * 3 + [(0, 3)])
    view = TENSOR[:, 2:3, 1:2].broadcast((2, 3, 7))
    expected = np.broadcast_to(VALUES[:, 2:3, 1:2], (2, 3, 7, 5))
    np.testing.assert_array_equal(view.within(padded, pixel_bytes=32), expected)
    with pytest.raises(ValueError, match="cannot broadcast"):
        TENSOR.broadcast((2, 6, 8))
