"""What follows a layer's integer sums: bias, scale, saturation, a residual and a table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

INT32 = np.dtype(np.int32)
LIMITS = {np.dtype(kind): (np.iinfo(kind).min, np.iinfo(kind).max) for kind in (np.int8, np.uint8, np.int32)}
MAX_SCALE = 2.0**24  # exclusive, of a scale's magnitude
RESIDUAL_SHIFT = 20
MAX_MULTIPLIER = 1 << 26  # exclusive


@dataclass(frozen=True)
class Residual:
    """Adds the byte `r` of another tensor, of the same shape, to a layer's byte `q`.

    The result is `(q - epilogue.zero_point) * multiplier + (r - input_zero_point) * input_multiplier`,
    over 2**RESIDUAL_SHIFT, rounded to nearest with ties to even, plus `zero_point`, saturated to `dtype`.
    """

    input_dtype: np.dtype
    input_zero_point: int
    input_multiplier: int  # both are from 0 to MAX_MULTIPLIER
    multiplier: int
    zero_point: int
    dtype: np.dtype


@dataclass(frozen=True, eq=False)
class Epilogue:
    """All that follows the sums, in the order of the fields. Every step is exact.

    Epilogues with the same values are equal, so their arrays must never change.
    """

    bias: np.ndarray | None = None  # int32, one for each column
    shift: int = 0
    # float32, one for each column, in place of a shift. The exact product is rounded once, ties to even.
    scale: np.ndarray | None = None
    zero_point: int = 0
    dtype: np.dtype = INT32  # saturates to this; the last two steps need 8 bits
    residual: Residual | None = None
    table: np.ndarray | None = None  # 256 int8 or uint8, indexed by the byte's unsigned bit pattern
    # In place of `scale` where sum + bias is negative, as for a leaky ReLU. It needs an 8-bit result.
    negative_scale: np.ndarray | None = None

    @cached_property
    def result_dtype(self) -> np.dtype:
        if self.table is not None:
            return self.table.dtype
        return self.residual.dtype if self.residual else self.dtype

    @property
    def has_columns(self) -> bool:
        """Whether it holds a value for each column."""
        return self.bias is not None or self.scale is not None

    @cached_property
    def only_shifts(self) -> bool:
        """Whether this is no more than `sums >> shift`, saturated."""
        return not (self.has_columns or self.zero_point or self.residual) and self.table is None

    def for_columns(self, columns: slice | np.ndarray) -> "Epilogue":
        if not self.has_columns:
            return self
        bias, scale, negative_scale = (
            None if values is None else values[columns]
            for values in (self.bias, self.scale, self.negative_scale)
        )
        return replace(self, bias=bias, scale=scale, negative_scale=negative_scale)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Epilogue) and self._values == other._values

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self._values)

    @cached_property
    def _values(self) -> tuple[Any, ...]:
        arrays = self.bias, self.scale, self.table, self.negative_scale
        contents = [None if array is None else (array.dtype, array.tobytes()) for array in arrays]
        return self.shift, self.zero_point, self.dtype, self.residual, *contents


RAW_SUMS = Epilogue()
