"""What a device must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import DeviceError
from .layers import CompiledLayers, Convolution, Epilogue, Layer
from .poisson.levels import PoissonEngine

# The longest sum of 8-bit products that cannot overflow int32.
LONGEST_EXACT_K = 32768
STACK_BATCH = 16  # a call takes a stack's matrices up to this many times `max_stacked_bytes`


@dataclass(init=False)  # every call makes one, and the class's own values cost it nothing
class Meter:
    """What a device counts during one operation. None stands for a figure that it cannot give."""

    cycles: int | None = None
    starts: int = 0
    transfers: int = 0
    kernel_seconds: float | None = None
    transfer_seconds: float | None = None


class ResidentWeights:
    """A piece of B that a device holds between calls. A device's copy goes when this object does."""

    def __init__(self, b: np.ndarray) -> None:
        self.b = b


class Backend(ABC):
    """One device. Its caller has checked all input and holds the lock, and never passes an empty array."""

    name: str  # as given to `open`
    description: str  # for reports; says "simulated" where it is
    simulated = False
    clock_mhz: float | None = None
    load_seconds = 0.0  # bitstream load or kernel build, including any that happens on first use
    waited_seconds = 0.0  # so far, in waiting for the device or simulating it, apart from `load_seconds`
    max_stacked_bytes = 1 << 16  # of one product's operands and result; a larger one goes alone
    times_tiny_products = False  # whether to clock even tiny kernels precisely, which slows their calls
    meter: Meter

    def facts(self) -> dict[str, str]:
        """What else a user would like to see of this device."""
        return {}

    def begin(self) -> None:
        """Starts an operation."""
        self.meter = Meter()

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        """The shape of the pieces to cut a k x n B into. Rows beyond LONGEST_EXACT_K are cut anyway."""
        return k, n

    def make_resident(self, b: np.ndarray) -> ResidentWeights:
        """Puts a piece of B on the device. The array never changes afterwards."""
        return ResidentWeights(b)

    @abstractmethod
    def multiply(
        self, a: np.ndarray, b: np.ndarray | ResidentWeights, epilogue: Epilogue, out: np.ndarray
    ) -> None:
        """Sets `out` to `a @ b`, passed through `epilogue`, which has no residual.

        Its scales are below MAX_SCALE, and if its type is int32, no operands can make the result overflow.
        `a` and `b` are int8 or uint8. All three are 2-D with any strides, and `out` overlaps neither.
        Or all three are equally long stacks of matrices that come to `max_stacked_bytes` at most.
        `a` may have any number of rows: the device takes them a block at a time, in bounded memory.
        It passes each block's multiply-accumulates to `support.progress.advance`.
        """

    def repeater(self) -> Callable[[], bool] | None:
        """A function that does this operation's product again, if that was one run on the caller's memory.

        The function returns False, having done nothing, once it no longer can.
        """
        return None

    def why_unsupported(self, layer: Layer) -> str | None:
        """Why the device cannot run a layer, in words for a report, or None if it can."""
        if isinstance(layer, Convolution) and (k := layer.weights[..., 0].size) > LONGEST_EXACT_K:
            return f"its sums have {k:,} terms, and int32 is sure to hold only {LONGEST_EXACT_K:,}"
        return None

    def compile_layers(self, layers: Sequence[Layer], outputs: Sequence[str]) -> CompiledLayers | None:
        """Readies supported layers to run in order, as one program. Tensors that none writes are its inputs.

        A device without a layer engine returns None, and its layers then run through `multiply`.
        """
        return None

    def poisson_engine(self) -> PoissonEngine:
        """The part of the device that sweeps grids and runs multigrid."""
        raise DeviceError(f"{self.description} cannot do Jacobi sweeps; choose another device")

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A zeroed array that the device uses in place. It stays valid after `close`."""
        return np.zeros(shape, dtype)

    def close(self) -> None:  # noqa: B027
        """Gives back what the device holds."""
