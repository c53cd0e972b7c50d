"""Stacks of matrices that broadcast as in NumPy, as the products that a device takes.

Those are of two matrices, or of two equally long stacks with one axis. A call to a device costs more than
a small product does, so small matrices are gathered into batches.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..devices.backend import Backend
from ..devices.host import as_slices
from ..devices.host_product import STACK_BATCH
from ..devices.weights import Weights, values_of
from ..graph.epilogue import Epilogue


def multiply_stacks(
    backend: Backend, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray
) -> None:
    """`out` is a stack, and so is one operand at least."""
    matrices = values_of(b)
    (m, k), n = a.shape[-2:], out.shape[-1]
    if matrices.size == k * n:
        _stack_by_matrix(backend, a, b if isinstance(b, Weights) else b.reshape(k, n), epilogue, out)
    elif a.size == m * k:
        _matrix_by_stack(backend, a.reshape(m, k), matrices, epilogue, out)
    else:
        _stack_by_stack(backend, a, matrices, epilogue, out)


def _stack_by_matrix(
    backend: Backend, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray
) -> None:
    """The As go one above another."""
    k, n = a.shape[-1], out.shape[-1]
    if a.flags.c_contiguous and out.flags.c_contiguous:
        backend.run_product(a.reshape(-1, k), b, epilogue, out.reshape(-1, n))
        return
    weights = b if isinstance(b, Weights) else Weights(backend, b)
    a = _stacked_like(out, a)
    for index, result in _batches(backend, out, a):
        rows = a[index].reshape(-1, k)
        backend.run_product(rows, weights, epilogue, result.reshape(-1, n))


def _matrix_by_stack(
    backend: Backend, a: np.ndarray, b: np.ndarray, epilogue: Epilogue, out: np.ndarray
) -> None:
    """The Bs go side by side."""
    (m, k), n = a.shape, out.shape[-1]
    b = _stacked_like(out, b)
    for index, result in _batches(backend, out, b):
        if result.ndim == 2:
            backend.run_product(a, b[index], epilogue, result)
            continue
        columns = b[index].swapaxes(0, 1).reshape(k, -1)
        wide = np.empty((m, columns.shape[1]), out.dtype)
        backend.run_product(a, columns, epilogue.for_columns(np.arange(columns.shape[1]) % n), wide)
        result[...] = wide.reshape(m, -1, n).swapaxes(0, 1)


def _stack_by_stack(
    backend: Backend, a: np.ndarray, b: np.ndarray, epilogue: Epilogue, out: np.ndarray
) -> None:
    a, b = _stacked_like(out, a), _stacked_like(out, b)
    if out.ndim == 3 or all(stack.flags.c_contiguous for stack in (a, b, out)):
        a, b, out = (stack.reshape(-1, *stack.shape[-2:]) for stack in (a, b, out))  # views, not copies
        backend.run_product(a, b, epilogue, out)
        return
    for index, result in _batches(backend, out, a, b):
        backend.run_product(a[index], b[index], epilogue, result)


def _stacked_like(out: np.ndarray, operand: np.ndarray) -> np.ndarray:
    shape = (*out.shape[:-2], *operand.shape[-2:])
    return operand if operand.shape == shape else np.broadcast_to(operand, shape)


def _batches(backend: Backend, out: np.ndarray, *operands: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Indices into the stacks, each with an array that the caller fills with its results.

    A large matrix goes alone, and is used where it lies. Small ones are gathered into a stack with one axis,
    and their results reach `out` when the next batch is asked for.
    """
    stack = out.shape[:-2]
    size = sum(math.prod(array.shape[-2:]) * array.itemsize for array in (out, *operands))
    if size > backend.max_stacked_bytes:
        for index in np.ndindex(stack):
            yield index, out[index]
        return
    for batch in as_slices(math.prod(stack), STACK_BATCH * backend.max_stacked_bytes // size):
        indices = np.unravel_index(np.arange(batch.start, batch.stop), stack)
        results = np.empty((batch.stop - batch.start, *out.shape[-2:]), out.dtype)
        yield indices, results
        out[indices] = results
