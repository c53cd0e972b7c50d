"""`A @ B` and its epilogue for any shapes, cut into the pieces that a device takes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..devices.backend import LONGEST_EXACT_K, STACK_BATCH, Backend, ResidentWeights
from ..devices.host import as_slices
from ..devices.host_epilogue import RAW_SUMS, apply_epilogue
from ..devices.layers import INT32, MAX_SCALE, Epilogue
from ..support.arguments import require_memory
from ..support.progress import Progress
from .epilogue import check_epilogue
from .operands import as_8_bit, check_result_type
from .weights import Weights, cut

SUMS_AT_ONCE = 1 << 21  # bounds the 64-bit partial sums held on the host


def matmul(
    backend: Backend,
    a: ArrayLike,
    b: ArrayLike | Weights,
    shift: int | None,
    dtype: DTypeLike | None,
    out: np.ndarray | None,
    **layer: Any,
) -> Any:
    """`layer` holds any of `bias`, `scale`, `zero_point` and `table`."""
    weights = None
    if isinstance(b, Weights):
        if b.backend is not backend:
            raise ValueError(f"these weights belong to another device, {b.backend.description}")
        weights, b = b, b.values
    left, right = as_8_bit(a, "A"), as_8_bit(b, "B")
    columns = right.shape[-1] if right.ndim > 1 else 1
    epilogue = check_epilogue(columns, shift, dtype, out, **layer)
    result = result_array(result_shape(left.shape, right.shape), epilogue.result_dtype, out)

    if out is not None and (np.may_share_memory(out, left) or np.may_share_memory(out, right)):
        result = np.empty_like(result)
    if result.size and left.shape[-1] == 0:
        row = np.empty(columns, result.dtype)
        apply_epilogue(np.zeros((1, columns), INT32), epilogue, row[None])
        result[...] = row if right.ndim > 1 else row[0]
    elif result.size:
        with Progress("matmul", result.size * left.shape[-1], "MAC"):
            _multiply_stacks(backend, left, right, weights, epilogue, result)

    if out is None:
        return result if result.ndim else result[()]
    if type(out) is not np.ndarray or not np.may_share_memory(result, out):  # a masked array unmasks here
        out[...] = result
    return out


def result_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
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
    return (*stack, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def result_array(shape: tuple[int, ...], dtype: DTypeLike | None, out: np.ndarray | None) -> np.ndarray:
    if out is None:
        result_type = check_result_type(np.int32 if dtype is None else dtype)
        require_memory(shape, result_type.itemsize, "the result")
        return np.empty(shape, result_type)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    check_result_type(out.dtype)
    if dtype is not None and np.dtype(dtype) != out.dtype:
        raise TypeError(f"out is {out.dtype}, but the result is {np.dtype(dtype)}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return np.asarray(out)


def _multiply_stacks(
    backend: Backend,
    a: np.ndarray,
    b: np.ndarray,
    weights: Weights | None,
    epilogue: Epilogue,
    out: np.ndarray,
) -> None:
    if b.ndim == 1:
        b, out = b[:, None], out[..., None]
    if a.ndim == 1:
        a, out = a[None], out[..., None, :]
    if out.ndim == 2:
        multiply_pieces(backend, a, b, weights, epilogue, out)
        return
    stack, (m, k), n = out.shape[:-2], a.shape[-2:], b.shape[-1]
    one_a, one_b = a.size == m * k, b.size == k * n
    if one_b and a.flags.c_contiguous and out.flags.c_contiguous:
        multiply_pieces(backend, a.reshape(-1, k), b.reshape(k, n), weights, epilogue, out.reshape(-1, n))
        return
    if one_b:
        weights = weights or Weights(backend, b.reshape(k, n))

    def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        result = np.empty((len(left), right.shape[1]), out.dtype)
        repeated = epilogue.for_columns(np.arange(right.shape[1]) % n)  # for Bs side by side
        multiply_pieces(backend, left, right, weights, repeated, result)
        return result

    size = out.itemsize * m * n + (0 if one_a else m * k) + (0 if one_b else k * n)
    # A call to a device costs more than a small product does, so a stack's matrices go in batches.
    small = size <= backend.max_stacked_bytes and k <= LONGEST_EXACT_K
    count = STACK_BATCH * backend.max_stacked_bytes // size if small else 1
    whole = not (one_a or one_b)
    if whole and not _device_can_finish(epilogue, k):
        count = 1
    a, b = np.broadcast_to(a, (*stack, m, k)), np.broadcast_to(b, (*stack, k, n))
    if min(count, math.prod(stack)) <= 1:
        for index in np.ndindex(stack):
            multiply_pieces(backend, a[index], b[index], weights, epilogue, out[index])
        return
    if (
        whole
        and out.flags.c_contiguous
        and (len(stack) == 1 or (a.flags.c_contiguous and b.flags.c_contiguous))
    ):
        a, b, out = a.reshape(-1, m, k), b.reshape(-1, k, n), out.reshape(-1, m, n)  # views, not copies
        for batch in as_slices(len(a), count):
            backend.multiply(a[batch], b[batch], epilogue, out[batch])
        return
    first = (0,) * len(stack)
    for batch in as_slices(math.prod(stack), count):
        at = np.unravel_index(np.arange(batch.start, batch.stop), stack)
        if whole:
            results = np.empty((batch.stop - batch.start, m, n), out.dtype)
            backend.multiply(a[at], b[at], epilogue, results)
        else:
            results = _as_one_product(product, a[first if one_a else at], b[first if one_b else at])
        out[at] = results


def _as_one_product(
    product: Callable[[np.ndarray, np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """A stack of products, by one 2-D `product`. One operand has two dimensions, and is shared by all."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    if b.ndim == 2:  # the As one above another
        return product(a.reshape(-1, k), b).reshape(-1, m, n)
    return product(a, b.swapaxes(0, 1).reshape(k, -1)).reshape(m, -1, n).swapaxes(0, 1)  # the Bs side by side


def multiply_pieces(
    backend: Backend,
    a: np.ndarray,
    b: np.ndarray,
    weights: Weights | None,
    epilogue: Epilogue,
    out: np.ndarray,
) -> None:
    def piece(ks: slice, ns: slice) -> np.ndarray | ResidentWeights:
        return weights.piece(ks, ns) if weights else b[ks, ns]

    depths, widths = weights.cut if weights else cut(backend, *b.shape)
    for ns in widths:
        own = epilogue.for_columns(ns)
        if len(depths) == 1 and _device_can_finish(own, len(b)):
            backend.multiply(a, piece(depths[0], ns), own, out[:, ns])
            continue
        # The epilogue applies to the whole sum, so the pieces come back as they are and add up here.
        for ms in as_slices(len(a), SUMS_AT_ONCE // (ns.stop - ns.start)):
            sums = np.zeros(out[ms, ns].shape, np.int64)
            part = np.empty(sums.shape, np.int32)
            for ks in depths:
                backend.multiply(a[ms, ks], piece(ks, ns), RAW_SUMS, part)
                sums += part
            apply_epilogue(sums, own, out[ms, ns])


def _device_can_finish(epilogue: Epilogue, k: int) -> bool:
    """A device saturates, so it gets no int32 result that might not fit. The host makes that an error."""
    if epilogue.only_shifts:
        return True
    gain = 2.0**-epilogue.shift if epilogue.scale is None else float(np.abs(epilogue.scale).max())
    bias = 0 if epilogue.bias is None else max(int(epilogue.bias.max()), -int(epilogue.bias.min()))
    largest = (k * 255 * 255 + bias) * gain + abs(epilogue.zero_point)
    return gain < MAX_SCALE and (epilogue.dtype != INT32 or largest < 2**31 - 1)
