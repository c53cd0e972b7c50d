"""The `numpy` device: the fastest exact route through NumPy and its BLAS."""

import numpy as np

from ..graph.epilogue import Epilogue
from ..support.progress import advance
from .backend import Backend
from .host import as_slices
from .host_epilogue import apply_epilogue
from .poisson.levels import PoissonEngine
from .poisson.numpy_levels import NumpyEngine
from .weights import Weights

# float32 holds every integer up to 2**24, and a product of two int8 values is at most 2**14.
EXACT_SIGNED_K = 1024
EXACT_UNSIGNED_K = 256
ELEMENTS_AT_ONCE = 1 << 22  # bounds each float32 temporary


class FloatOperand:
    """An 8-bit matrix as float32, less an `offset` that moves uint8 into int8's range when K is long."""

    def __init__(self, matrix: np.ndarray, k: int) -> None:
        self.offset = 128 if matrix.dtype == np.uint8 and k > EXACT_UNSIGNED_K else 0
        self.values = ((matrix ^ 128).view(np.int8) if self.offset else matrix).astype(np.float32)


class BlasBackend(Backend):
    name = "numpy"
    description = f"NumPy {np.__version__} on the host"

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        return k, max(1, 4 * ELEMENTS_AT_ONCE // max(k, 4))

    def pack(self, weights: Weights) -> FloatOperand:
        return FloatOperand(weights.matrix, len(weights.matrix))

    def multiply(self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray) -> None:
        k = a.shape[-1]
        right = b.packed if isinstance(b, Weights) else FloatOperand(b, k)
        for rows in as_slices(a.shape[-2], ELEMENTS_AT_ONCE // max(k, out.shape[-1])):
            apply_epilogue(_exact_sums(FloatOperand(a[..., rows, :], k), right), epilogue, out[..., rows, :])
            advance(out[..., rows, :].size * k)

    def poisson_engine(self) -> PoissonEngine:
        return NumpyEngine()


def _exact_sums(a: FloatOperand, b: FloatOperand) -> np.ndarray:
    """SGEMM on runs of K that are short enough to be exact, with the offsets put back."""
    k = a.values.shape[-1]
    first, *others = as_slices(k, EXACT_SIGNED_K)
    sums = (a.values[..., first] @ b.values[..., first, :]).astype(np.int32)
    for run in others:
        sums += (a.values[..., run] @ b.values[..., run, :]).astype(np.int32)
    ones = np.ones(k, np.float32)
    if a.offset:
        sums += a.offset * ((ones @ b.values).astype(np.int32)[..., None, :] + k * b.offset)
    if b.offset:
        sums += b.offset * (a.values @ ones).astype(np.int32)[..., None]
    return sums


def open_backend(selector: str) -> Backend:
    return BlasBackend()
