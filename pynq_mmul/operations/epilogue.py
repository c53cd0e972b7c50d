"""Checks on the arguments that say what follows a product."""

import operator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..graph.epilogue import INT32, LIMITS, Epilogue
from ..support.arguments import as_numbers
from .operands import as_8_bit, check_result_type, check_shift

DEFAULT_SHIFT = 8


def check_epilogue(
    columns: int,
    shift: int | None,
    dtype: DTypeLike | None,
    out: np.ndarray | None,
    bias: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    zero_point: int = 0,
    table: ArrayLike | None = None,
) -> Epilogue:
    if dtype is not None:
        result_type = np.dtype(dtype)
    elif isinstance(out, np.ndarray):
        result_type = out.dtype
    else:
        result_type = INT32
    if scale is None:
        shift = DEFAULT_SHIFT if shift is None else check_shift(shift)
    elif shift is not None:
        raise ValueError("give either shift or scale, not both")
    if bias is scale is table is None and type(zero_point) is int and not zero_point:
        return _shift_alone(shift, result_type)
    check_result_type(result_type)
    return Epilogue(
        bias=None if bias is None else _check_bias(bias, columns),
        shift=shift or 0,
        scale=None if scale is None else _check_scale(scale, columns),
        zero_point=_check_zero_point(zero_point, result_type),
        dtype=result_type,
        table=None if table is None else _check_table(table, result_type),
    )


@cache
def _shift_alone(shift: int, dtype: np.dtype) -> Epilogue:
    """The usual case. Making one takes a tenth of a small call's time."""
    return Epilogue(shift=shift, dtype=check_result_type(dtype))


def _per_column(values: ArrayLike, name: str, columns: int) -> np.ndarray:
    array = as_numbers(values, name)
    if array.shape not in {(), (1,), (columns,), (1, columns)}:
        raise ValueError(
            f"{name} must be one number, or one for each of the result's {columns} columns, "
            f"not of shape {array.shape}"
        )
    return np.broadcast_to(array.ravel(), columns)


def _check_bias(bias: ArrayLike, columns: int) -> np.ndarray:
    values = _per_column(bias, "bias", columns)
    with np.errstate(invalid="ignore"):
        whole = values.astype(INT32)
    if (wrong := whole != values).any():
        raise ValueError(f"bias must hold whole numbers that fit int32, not {values[wrong][0]}")
    return whole


def _check_scale(scale: ArrayLike, columns: int) -> np.ndarray:
    values = _per_column(scale, "scale", columns)
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if (wrong := ~np.isfinite(rounded)).any():
        raise ValueError(f"scale must be finite in float32, not {values[wrong][0]}")
    return rounded


def _check_zero_point(zero_point: Any, dtype: np.dtype) -> int:
    try:
        value = operator.index(zero_point)
    except TypeError:
        raise TypeError(f"zero_point must be an integer, not {zero_point!r}") from None
    low, high = LIMITS[dtype]
    if not low <= value <= high:
        raise ValueError(f"zero_point must be from {low} to {high} for dtype {dtype}, not {value}")
    return value


def _check_table(table: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """An 8-bit array keeps its type. Other numbers take `dtype` if they fit it."""
    if dtype == INT32:
        raise TypeError("a table is looked up by a byte, so it needs dtype=np.uint8 or dtype=np.int8")
    given = as_numbers(table, "table")
    if given.shape != (256,):
        raise ValueError(f"a table has 256 entries in one row, not the shape {given.shape}")
    entries = as_8_bit(given, "table")
    if entries.dtype != given.dtype and np.array_equal(entries.astype(dtype), entries):
        return entries.astype(dtype)
    return entries.copy()
