"""Writes a matrix as CSV, a block of rows at a time."""

import io
from collections.abc import Iterator

import numpy as np

BLOCK_CELLS = 1 << 15


def csv_blocks(matrix: np.ndarray) -> Iterator[bytes]:
    """The text of a two-dimensional array, in pieces. Floats read back as the same bits."""
    if not matrix.size:
        return
    rows = max(1, BLOCK_CELLS // matrix.shape[1])
    for start in range(0, len(matrix), rows):
        block = matrix[start : start + rows]
        if block.dtype.kind != "f":
            block = block.astype(object)  # Python's integers are quicker to format than NumPy's
        text = io.BytesIO()
        np.savetxt(text, block, fmt="%s", delimiter=",")
        yield text.getvalue()
