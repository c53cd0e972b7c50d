"""What a device must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..graph.epilogue import Epilogue
from ..graph.graph import Graph, product_graph
from ..graph.layers import LONGEST_EXACT_K, Layer
from ..support.stopwatch import Stopwatch
from .executable import Executable
from .host_executable import HostExecutable
from .host_product import HostProduct
from .poisson.levels import PoissonEngine
from .weights import Weights

CACHED_PRODUCTS = 128


@dataclass(init=False)  # every call makes one, and the class's own values cost it nothing
class Meter:
    """What a device counts during one operation. None stands for a figure that it cannot give."""

    cycles: int | None = None
    starts: int = 0
    transfers: int = 0
    kernel_seconds: float | None = None
    transfer_seconds: float | None = None


class Backend(ABC):
    """One device. Its caller has checked all input and holds the lock, and never passes an empty array."""

    name: str  # as given to `open`
    description: str  # for reports; says "simulated" where it is
    simulated = False
    clock_mhz: float | None = None
    macs_per_cycle: int | None = None  # the peak of a device that has a clock
    load_seconds = 0.0  # bitstream load or kernel build, including any that happens on first use
    waiting = Stopwatch()  # times waiting for the device or simulating it. This one never runs
    max_stacked_bytes = 1 << 16  # of one product's operands and result; a larger one goes alone
    times_tiny_products = False  # whether to clock even tiny kernels precisely, which slows their calls
    meter: Meter

    def facts(self) -> dict[str, str]:
        """What else a user would like to see of this device."""
        return {}

    def begin(self) -> None:
        """Starts an operation."""
        self.meter = Meter()

    def compile(self, graph: Graph) -> Executable:
        """Readies a graph of supported layers. By default NumPy runs them, around the device's `multiply`."""
        graph.check()
        return HostProduct(self, graph) if graph.is_one_product else HostExecutable(self, graph)

    def why_unsupported(self, layer: Layer) -> str | None:
        """Why the device cannot run a layer, in words for a report, or None if it can."""
        if (terms := layer.macs_per_sum) > LONGEST_EXACT_K:
            return f"its sums have {terms:,} terms, and int32 is sure to hold only {LONGEST_EXACT_K:,}"
        return None

    def run_product(
        self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray
    ) -> None:
        """Runs the graph of one product, of two matrices or of two equally long stacks of them."""
        self._compiled_product(a.shape, a.dtype, out.shape[-1], b.dtype, epilogue).run((a, b), (out,))

    @cached_property
    def _compiled_product(self) -> Any:
        return lru_cache(CACHED_PRODUCTS)(lambda *signature: self.compile(product_graph(*signature)))

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        """The shape of the pieces to cut a k x n B into. Rows beyond LONGEST_EXACT_K are cut anyway."""
        return k, n

    def pack(self, weights: Weights) -> Any:
        """Puts a piece of B on the device. `multiply` finds what this returns in `weights.packed`."""
        return None

    @abstractmethod
    def multiply(self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray) -> None:
        """Sets `out` to `a @ b`, for one piece of B, passed through `epilogue`, which has no residual.

        Its scales are below MAX_SCALE, and if its type is int32, no operands can make the result overflow.
        `a` and `b` are int8 or uint8. All three are 2-D with any strides, and `out` overlaps neither.
        Or all three are equally long stacks of matrices that come to `max_stacked_bytes` at most.
        `a` may have any number of rows: the device takes them a block at a time, in bounded memory.
        It passes each block's multiply-accumulates to `support.progress.advance`.
        """

    def poisson_engine(self) -> PoissonEngine:
        """The part of the device that sweeps grids and runs multigrid."""
        raise DeviceError(f"{self.description} cannot do Jacobi sweeps; choose another device")

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A zeroed array that the device uses in place. It stays valid after `close`."""
        return np.zeros(shape, dtype)

    def close(self) -> None:
        """Gives back what the device holds."""
        self._compiled_product.cache_clear()
