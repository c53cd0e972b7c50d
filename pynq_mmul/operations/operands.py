"""Checks on what users pass in, and its conversion to 8 bits."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..support.arguments import HOST_MEMORY_BYTES, OperandError, as_numbers, require_memory

MAX_SHIFT = 31
RESULT_TYPES = (np.dtype(np.int32), np.dtype(np.uint8), np.dtype(np.int8))
_CHECKED_AT_ONCE = 1 << 18


def as_8_bit(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as uint8, or as int8 if any is negative."""
    if (
        type(values) is np.ndarray
        and values.dtype.char in "Bb"
        and values.ndim
        and values.size <= HOST_MEMORY_BYTES
    ):
        return values
    array = as_numbers(values, name)
    if array.ndim == 0:
        raise ValueError(f"{name} is a single number; matmul needs a vector or a matrix")
    require_memory(array.shape, 1, name)
    if array.dtype.itemsize == 1 and array.dtype.kind != "b":
        return array
    if array.size == 0:
        return array.astype(np.uint8)
    low, high = array.min().item(), array.max().item()
    if not -128 <= low <= high <= 255:
        _refuse(array, name, lambda x: ~((x >= -128) & (x <= 255)), "does not fit 8 bits")
    if low < 0 and high > 127:
        reason = f"needs uint8, but {low:g} in the same matrix needs int8 (-128 to 127)"
        _refuse(array, name, lambda x: x > 127, reason)
    if array.dtype.kind == "f":
        _refuse(array, name, lambda x: x != np.rint(x), "is not a whole number")
    return array.astype(np.int8 if low < 0 else np.uint8)


def check_shift(shift: Any) -> int:
    try:
        bits = operator.index(shift)
    except TypeError:
        raise TypeError(f"shift must be an integer, not {shift!r}") from None
    if not 0 <= bits <= MAX_SHIFT:
        raise ValueError(f"shift must be from 0 to {MAX_SHIFT}, not {bits}")
    return bits


def check_result_type(dtype: DTypeLike) -> np.dtype:
    result_type = np.dtype(dtype)
    if result_type not in RESULT_TYPES:
        raise TypeError(f"the result's type must be int32, uint8 or int8, not {result_type}")
    return result_type


def _refuse(array: np.ndarray, name: str, is_bad: Any, reason: str) -> None:
    """Raises for the first bad value, looking at a block at a time so that no large temporary is made."""
    seen = 0
    for block in np.nditer(array, ["external_loop", "buffered"], buffersize=_CHECKED_AT_ONCE, order="C"):
        values = np.asarray(block)
        bad = is_bad(values)
        if bad.any():
            first = int(bad.argmax())
            index = tuple(int(i) for i in np.unravel_index(seen + first, array.shape))
            raise OperandError(name, index, f"{str(values[first]).removesuffix('.0')} {reason}")
        seen += values.size
