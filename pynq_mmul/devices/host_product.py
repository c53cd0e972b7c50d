"""A product that the host cuts into the pieces that a device's `multiply` takes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.epilogue import INT32, MAX_SCALE, RAW_SUMS, Epilogue
from ..graph.graph import Graph
from ..graph.layers import LONGEST_EXACT_K
from .executable import Executable
from .host import as_slices
from .host_epilogue import apply_epilogue
from .weights import Weights, cut_b

if TYPE_CHECKING:
    from .backend import Backend

STACK_BATCH = 16  # `multiply` takes a stack's matrices up to this many times `max_stacked_bytes`
SUMS_AT_ONCE = 1 << 21  # bounds the 64-bit partial sums held on the host


class HostProduct(Executable):
    """Runs a graph that is one product."""

    def __init__(self, backend: "Backend", graph: Graph) -> None:
        super().__init__(graph)
        (a, _), (out,) = graph.inputs, graph.outputs
        (m, k), n = a.shape[-2:], out.channels
        self._backend, self._epilogue = backend, graph.operations[0].layer.epilogue
        self._depths, self._widths = cut_b(backend, k, n)
        self._device_finishes = len(self._depths) == 1 and device_can_finish(self._epilogue, k)
        self._is_one_piece = self._device_finishes and len(self._widths) == 1
        # A call to a device costs more than a small product does, so a stack's matrices go in batches.
        size = m * k + k * n + m * n * out.dtype.itemsize
        is_small = self._is_one_piece and size <= backend.max_stacked_bytes
        self._matrices_at_once = STACK_BATCH * backend.max_stacked_bytes // size if is_small else 1

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        (a, b), (out,) = inputs, outputs
        if a.ndim == 2:
            self._multiply(a, b, out)
        elif min(self._matrices_at_once, len(a)) == 1:
            for matrices in zip(a, b, out, strict=True):
                self._multiply(*matrices)
        else:
            for batch in as_slices(len(a), self._matrices_at_once):
                self._backend.multiply(a[batch], b[batch], self._epilogue, out[batch])

    def _multiply(self, a: np.ndarray, b: np.ndarray | Weights, out: np.ndarray) -> None:
        if self._is_one_piece:
            self._backend.multiply(a, b, self._epilogue, out)
            return
        for columns in self._widths:
            epilogue = self._epilogue.for_columns(columns)
            pieces = [
                b.piece(rows, columns) if isinstance(b, Weights) else b[rows, columns]
                for rows in self._depths
            ]
            if self._device_finishes:
                self._backend.multiply(a, pieces[0], epilogue, out[:, columns])
            else:
                self._add_up(a, pieces, epilogue, out[:, columns])

    def _add_up(
        self, a: np.ndarray, pieces: list[np.ndarray | Weights], epilogue: Epilogue, out: np.ndarray
    ) -> None:
        """The epilogue applies to the whole sum, so the device gives raw sums, which add up in 64 bits."""
        for rows in as_slices(len(a), SUMS_AT_ONCE // out.shape[1]):
            sums = np.zeros(out[rows].shape, np.int64)
            partial = np.empty(sums.shape, INT32)
            for depth, piece in zip(self._depths, pieces, strict=True):
                self._backend.multiply(a[rows, depth], piece, RAW_SUMS, partial)
                sums += partial
            apply_epilogue(sums, epilogue, out[rows])


def device_can_finish(epilogue: Epilogue, k: int) -> bool:
    """A device saturates, so it gets no int32 that might not fit. The host makes that an error."""
    if k > LONGEST_EXACT_K:
        return False
    if epilogue.only_shifts:
        return True
    gain = 2.0**-epilogue.shift if epilogue.scale is None else float(np.abs(epilogue.scale).max())
    bias = 0 if epilogue.bias is None else max(int(epilogue.bias.max()), -int(epilogue.bias.min()))
    largest = (k * 255 * 255 + bias) * gain + abs(epilogue.zero_point)
    return gain < MAX_SCALE and (epilogue.dtype != INT32 or largest < 2**31 - 1)
