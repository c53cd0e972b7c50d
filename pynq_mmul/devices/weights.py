"""A matrix B that stays on a device between calls."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.layers import LONGEST_EXACT_K
from .host import as_slices

if TYPE_CHECKING:
    from .backend import Backend


class Weights:
    """What `dev.weights(b)` returns, to pass to `dev.matmul` in place of `b`.

    `values` must never change. The device's copy goes when this object does.
    """

    def __init__(self, backend: "Backend", values: np.ndarray) -> None:
        if values.ndim > 2:
            raise ValueError(f"weights are a vector or one matrix, not a stack of shape {values.shape}")
        self.backend, self.values = backend, values
        self.shape, self.dtype, self.strides = values.shape, values.dtype, values.strides
        self.matrix = values[:, None] if values.ndim == 1 else values
        self.packed: Any = None  # the device's own form of them, if it takes them in one piece
        self._pieces: dict[tuple[int, int], Weights] = {}
        if not values.size:
            return
        depths, widths = cut_b(backend, *self.matrix.shape)
        if len(depths) == len(widths) == 1:
            self.packed = backend.pack(self)
        else:
            self._pieces = {
                (rows.start, columns.start): Weights(backend, self.matrix[rows, columns])
                for columns in widths
                for rows in depths
            }

    def piece(self, rows: slice, columns: slice) -> "Weights":
        """One of those that `cut_b` gives."""
        return self._pieces[rows.start, columns.start] if self._pieces else self

    def __repr__(self) -> str:
        return f"<Weights {self.shape} {self.dtype} on {self.backend.description}>"


def cut_b(backend: "Backend", k: int, n: int) -> tuple[list[slice], list[slice]]:
    """The row ranges and column ranges of the pieces that a device takes a k x n B in."""
    rows, columns = backend.piece_of_b(min(k, LONGEST_EXACT_K), n)
    return as_slices(k, rows), as_slices(n, columns)


def values_of(b: np.ndarray | Weights) -> np.ndarray:
    return b.matrix if isinstance(b, Weights) else b
