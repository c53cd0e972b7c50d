"""The epilogue in NumPy, for sums that a device cannot finish itself."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..graph.epilogue import INT32, LIMITS, RAW_SUMS, RESIDUAL_SHIFT, Epilogue, Residual
from .host import as_slices
from .weights import Weights

if TYPE_CHECKING:
    from .backend import Backend

SUMS_PER_CALL = 1 << 21  # bounds the sums that wait on the host
SUMS_PER_PASS = 1 << 15  # their 64-bit temporaries stay in the cache
MAX_EXACT_SUM = 2**29  # times a float32's 24 bits, it fits a float64's 53


def multiply_with_host_epilogue(
    backend: "Backend", a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray
) -> None:
    """`Backend.multiply`, with only the product on the device."""
    for rows in as_slices(out.shape[-2], SUMS_PER_CALL // out[..., 0, :].size):
        sums = np.empty(out[..., rows, :].shape, INT32)
        backend.multiply(a[..., rows, :], b, RAW_SUMS, sums)
        apply_epilogue(sums, epilogue, out[..., rows, :])


def apply_epilogue(
    sums: np.ndarray, epilogue: Epilogue, out: np.ndarray, residual: np.ndarray | None = None
) -> None:
    """Sets `out` from int32 or int64 `sums`, which may be overwritten. All arrays have the same shape.

    An int32 result that does not fit is an error.
    """
    if epilogue.only_shifts and sums.dtype == out.dtype:
        np.right_shift(sums, epilogue.shift, out=out)
        return
    for part in as_slices(len(sums), SUMS_PER_PASS * len(sums) // sums.size):
        values = _shifted(sums[part], epilogue) if epilogue.scale is None else _scaled(sums[part], epilogue)
        if epilogue.zero_point:
            values += epilogue.zero_point
        _saturate(values, epilogue)
        out[part] = _looked_up(values, epilogue, None if residual is None else residual[part])


def _looked_up(values: np.ndarray, epilogue: Epilogue, residual: np.ndarray | None) -> np.ndarray:
    """The steps from bytes to a byte, which are tables: the residual's, and then the layer's."""
    if residual is None and epilogue.table is None:
        return values
    values = values.astype(epilogue.dtype)
    if epilogue.residual and residual is not None:
        pairs = values.view(np.uint8).astype(np.uint16) << 8 | residual.view(np.uint8)
        values = _residual_table(epilogue.residual, epilogue.dtype, epilogue.zero_point).take(pairs)
    return values if epilogue.table is None else epilogue.table.take(values.view(np.uint8))


def _shifted(sums: np.ndarray, epilogue: Epilogue) -> np.ndarray:
    if epilogue.bias is not None or epilogue.zero_point:
        sums = np.add(sums, 0 if epilogue.bias is None else epilogue.bias, dtype=np.int64)
    sums >>= epilogue.shift
    return sums


def _scaled(sums: np.ndarray, epilogue: Epilogue) -> np.ndarray:
    """Float64 holds most products exactly. Columns whose sums are too wide for that take a slower way."""
    assert epilogue.scale is not None
    if epilogue.negative_scale is not None:
        is_negative = sums < (0 if epilogue.bias is None else -epilogue.bias.astype(np.int64))
        below = _scaled(sums, replace(epilogue, scale=epilogue.negative_scale, negative_scale=None))
        return np.where(is_negative, below, _scaled(sums, replace(epilogue, negative_scale=None)))
    values, scale = sums.astype(np.float64), epilogue.scale.astype(np.float64)
    largest = np.full(len(scale), max(int(sums.max()), -int(sums.min())))
    if epilogue.bias is not None:
        values += epilogue.bias.astype(np.float64)
        largest += np.abs(epilogue.bias, dtype=np.int64)
    if (wide := np.flatnonzero(largest > MAX_EXACT_SUM)).size:
        values[..., wide], scale[wide] = _rounded_product(values[..., wide], scale[wide]), 1
    values *= scale
    return np.rint(values, out=values)


def _rounded_product(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Adds two exact halves. Rounding that sum matters only on a tie, which its error then breaks."""
    low = values - np.trunc(values / 2**26) * 2**26
    high, low = (values - low) * scale, low * scale
    values = high + low
    error = (high - values) + low
    return np.rint(values + 0.25 * np.sign(error) * (values - np.floor(values) == 0.5))


def _saturate(values: np.ndarray, epilogue: Epilogue) -> None:
    low, high = LIMITS[epilogue.dtype]
    if epilogue.dtype != INT32:
        values.clip(low, high, out=values)
        return
    for extreme in int(values.min()), int(values.max()):
        if not low <= extreme <= high:
            remedy = "a larger shift" if epilogue.scale is None else "a smaller scale"
            raise ValueError(f"the result holds {extreme}, which does not fit int32; use {remedy}")


@lru_cache(256)
def _residual_table(residual: Residual, dtype: np.dtype, zero_point: int) -> np.ndarray:
    """The result for each pair of bytes, at `q << 8 | r`."""
    every_byte = np.arange(256, dtype=np.uint8)
    q = every_byte.view(dtype).astype(np.float64) - zero_point
    r = every_byte.view(residual.input_dtype).astype(np.float64) - residual.input_zero_point
    sums = (q[:, None] * residual.multiplier + r * residual.input_multiplier) / 2**RESIDUAL_SHIFT
    return (np.rint(sums) + residual.zero_point).clip(*LIMITS[residual.dtype]).astype(residual.dtype).ravel()
