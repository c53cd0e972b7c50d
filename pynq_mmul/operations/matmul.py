"""`A @ B` and its epilogue as users ask for them: checks, and NumPy's rules for shapes."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..devices.backend import Backend
from ..devices.host_epilogue import apply_epilogue
from ..devices.weights import Weights
from ..graph.epilogue import INT32, Epilogue
from ..graph.tensor import Shape
from ..support.arguments import require_memory
from ..support.progress import Progress
from .epilogue import check_epilogue
from .operands import as_8_bit
from .stacks import multiply_stacks

MIN_PROGRESS_MACS = 1 << 20


def matmul(
    backend: Backend,
    a: ArrayLike,
    b: ArrayLike | Weights,
    shift: int | None,
    dtype: DTypeLike | None,
    out: np.ndarray | None,
    bias: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    zero_point: int = 0,
    table: ArrayLike | None = None,
) -> Any:
    """As `Accelerator.matmul`."""
    left = as_8_bit(a, "A")
    right: np.ndarray | Weights
    if isinstance(b, Weights):
        right = _own_weights(backend, b)
        right_values = b.values
    else:
        right = right_values = as_8_bit(b, "B")
    shape, columns, macs, is_direct = _sizes(left.shape, right.shape)
    epilogue = check_epilogue(columns, shift, dtype, out, bias, scale, zero_point, table)
    result = result_array(shape, epilogue.result_dtype, out)
    if out is not None and (np.may_share_memory(out, left) or np.may_share_memory(out, right_values)):
        result = np.empty_like(result)

    if is_direct:
        backend.run_product(left, right, epilogue, result)
    elif macs:
        with Progress("matmul", macs, "MAC"):
            _multiply(backend, left, right, epilogue, result)
    elif result.size:
        _fill_from_empty_sums(epilogue, columns, result)

    if out is None:
        return result if shape else result[()]
    if result is not out:  # a masked array unmasks here
        out[...] = result
    return out


class _Sizes(NamedTuple):
    """What follows from the operands' shapes alone."""

    result: Shape
    columns: int
    macs: int
    is_direct: bool  # two matrices, too small for a progress bar: they go to the device as they are


@lru_cache(256)
def _sizes(a: Shape, b: Shape) -> _Sizes:
    shape = result_shape(a, b)
    macs = math.prod(shape) * a[-1]
    is_direct = len(a) == len(b) == 2 and 0 < macs < MIN_PROGRESS_MACS
    return _Sizes(shape, b[-1] if len(b) > 1 else 1, macs, is_direct)


def result_shape(a: Shape, b: Shape) -> Shape:
    """The shape that `numpy.matmul` gives."""
    rows_of_b = b[-2] if len(b) > 1 else b[0]
    if a[-1] != rows_of_b:
        raise ValueError(
            f"cannot multiply A of shape {a} by B of shape {b}: "
            f"A has {a[-1]} columns but B has {rows_of_b} rows"
        )
    try:
        stack = np.broadcast_shapes(a[:-2], b[:-2]) if len(a) > 2 or len(b) > 2 else ()
    except ValueError:
        raise ValueError(f"cannot multiply A of shape {a} by B of shape {b}: the stacks differ") from None
    columns = b[-1:] if len(b) > 1 else ()
    return (*stack, *a[-2:-1], *columns)


def result_array(shape: Shape, dtype: np.dtype, out: np.ndarray | None) -> np.ndarray:
    """`out` as a plain array if it suits the result, or else a new array."""
    if out is None:
        require_memory(shape, dtype.itemsize, "the result")
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out is {out.dtype}, but the result is {dtype}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return np.asarray(out)


def _own_weights(backend: Backend, weights: Weights) -> Weights:
    if weights.backend is not backend:
        raise ValueError(f"these weights belong to another device, {weights.backend.description}")
    return weights


def _multiply(
    backend: Backend, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray
) -> None:
    """A vector becomes a matrix of one column, or of one row."""
    if len(b.shape) == 1:
        out = out[..., None]
        if not isinstance(b, Weights):
            b = b[:, None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    if out.ndim == 2:
        backend.run_product(a, b, epilogue, out)
    else:
        multiply_stacks(backend, a, b, epilogue, out)


def _fill_from_empty_sums(epilogue: Epilogue, columns: int, out: np.ndarray) -> None:
    row = np.empty(columns, out.dtype)
    apply_epilogue(np.zeros((1, columns), INT32), epilogue, row[None])
    out[...] = row if columns > 1 else row[0]
