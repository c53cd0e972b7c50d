"""What a family of matmul kernels provides."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
import pyopencl as cl

from .discovery import is_llvmpipe
from .runtime import Runtime, round_up

# Without a card, a launch is kept short: Ctrl-C waits for it, and a display's watchdog kills a long one.
MAX_SHORT_LAUNCH_MACS = 1 << 35
MAX_LLVMPIPE_K = 1024  # keeps every tiling's loops well within its limit
RESULT_BYTES = 4
MAX_TILE_ROWS = 8  # of a CPU's kernel, which keeps that many rows of A beside a panel of B
MAX_COLUMNS = 1 << 18  # PoCL would compile a kernel again for 65,536 work-groups in a row


class Family(ABC):
    """Kernels that pack B in panels of columns, and multiply by the packed form."""

    panel_rows: int
    panel_columns: int

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.runtime = runtime
        self.name = name
        self.piece_of_b = lru_cache(self._piece_of_b)
        self.block_rows = lru_cache(self._block_rows)

    @abstractmethod
    def line_bytes(self, k: int) -> int:
        """The size of a packed row of A or column of B."""

    @abstractmethod
    def pack_weights(self, b: np.ndarray, packed: cl.Buffer) -> None:
        """Starts to pack a contiguous B into a buffer of `packed_bytes`."""

    @abstractmethod
    def multiply(
        self, a: np.ndarray, b: np.ndarray, packed: cl.Buffer | None, shift: int, out: np.ndarray, timed: bool
    ) -> None:
        """As `Backend.multiply`. `packed` holds B if it is weights, and `timed` is `times_tiny_products`."""

    def packed_bytes(self, k: int, n: int) -> int:
        return round_up(n, self.panel_columns) * self.line_bytes(k)

    def _piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        """The rows and columns of the largest piece of B that a launch takes."""
        room, panel = self.runtime.buffer_bytes, self.panel_columns
        if is_llvmpipe(self.runtime.device):
            k = min(k, MAX_LLVMPIPE_K)
        while (panel + MAX_TILE_ROWS) * self.line_bytes(k) > room:
            k = (k + 1) // 2
        column_bytes = max(self.line_bytes(k), RESULT_BYTES * self.panel_rows)  # packed, or of results
        columns = min(room // column_bytes, MAX_COLUMNS)
        return k, max(1, columns // panel) * panel

    def _block_rows(self, k: int, n: int) -> int:
        """How many rows of A one launch takes."""
        rows = self.runtime.buffer_bytes // max(self.line_bytes(k), RESULT_BYTES * n)
        if self.runtime.shares_memory:
            rows = min(rows, MAX_SHORT_LAUNCH_MACS // (k * n))
        return max(1, rows // self.panel_rows) * self.panel_rows


def contiguous(matrix: np.ndarray) -> np.ndarray:
    """By rows or by columns, whichever is nearer. A stack is always by rows."""
    if matrix.ndim > 2:
        return np.ascontiguousarray(matrix)
    return matrix if matrix.flags.forc else matrix.copy(order="K")


def unshared(b: np.ndarray, a: np.ndarray) -> np.ndarray:
    """`b`, or a copy if it overlaps `a`: OpenCL does not let two buffers borrow the same memory."""
    return b.copy(order="K") if np.may_share_memory(a, b) else b


def writable_in_place(out: np.ndarray) -> np.ndarray:
    """`out` if a device can fill it as it lies, and otherwise a new array to copy from."""
    return out if out.flags.carray else np.empty(out.shape, out.dtype)
