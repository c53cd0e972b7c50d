"""The `c` device: the textbook loops of plain_c.c, compiled at -O2."""

import time

import numpy as np

from ..graph.epilogue import Epilogue
from ..support.progress import advance
from .backend import Backend
from .c_library import STEPS_PER_CALL, CLibrary
from .host import as_slices
from .host_epilogue import apply_epilogue
from .poisson.levels import PoissonEngine
from .poisson.plain_c import PlainCEngine
from .weights import Weights, values_of

SUMS_PER_CALL = 1 << 20
MIN_TIMED_STEPS = 1 << 18  # some 100 us, which any system's clock resolves


class PlainCBackend(Backend):
    name = "c"
    description = "plain C at -O2 on the host"

    def __init__(self) -> None:
        started = time.perf_counter()
        self._library = CLibrary()
        self.load_seconds = time.perf_counter() - started

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        return k, min(STEPS_PER_CALL // k, SUMS_PER_CALL)

    def multiply(self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray) -> None:
        b = np.ascontiguousarray(values_of(b))
        loop = f"matmul_{_type_name(a)}_{_type_name(b)}"
        shifts = epilogue.only_shifts and out.dtype == np.int32  # the assignment's case, wholly in C
        (m, k), n = a.shape[-2:], b.shape[-1]
        for rows in as_slices(m, min(STEPS_PER_CALL // b.size, SUMS_PER_CALL // n)):
            block = np.ascontiguousarray(a[..., rows, :])
            sums = np.empty((*block.shape[:-1], n), np.int32)
            sizes = b.size // (k * n), block.shape[-2], k, n
            repeats = 1 + MIN_TIMED_STEPS // (sums.size * k) if self.times_tiny_products else 1
            self._library.run_timed(
                self.meter, loop, (block, b, sums), *sizes, epilogue.shift * shifts, repeats
            )
            if shifts:
                out[..., rows, :] = sums
            else:
                apply_epilogue(sums, epilogue, out[..., rows, :])
            advance(sums.size * k)

    def poisson_engine(self) -> PoissonEngine:
        return PlainCEngine(self, self._library)


def _type_name(matrix: np.ndarray) -> str:
    return "int8" if matrix.dtype.kind == "i" else "uint8"


def open_backend(selector: str) -> Backend:
    return PlainCBackend()
