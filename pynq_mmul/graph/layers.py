"""The kinds of computation in a graph. Each forms integer sums, and passes them through its `Epilogue`.

A layer holds weights, but knows no batch, height or width. So graphs for inputs of several sizes can share
their layers, and a device then prepares the weights once. Inputs are int8 or uint8, and so are results,
except that a layer may write int32 for the host to read.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .epilogue import INT32, LIMITS, Epilogue
from .tensor import Shape

# The longest sum of 8-bit products that cannot overflow int32.
LONGEST_EXACT_K = 32768


@dataclass(frozen=True)
class Window:
    """Which pixels each output pixel sees. Pairs are (rows, columns)."""

    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, left, bottom, right

    @cached_property
    def span(self) -> tuple[int, int]:
        """The size of the dilated kernel."""
        rows, columns = ((size - 1) * step + 1 for size, step in zip(self.kernel, self.dilation, strict=True))
        return rows, columns

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        top, left, bottom, right = self.padding
        return (
            (top + height + bottom - self.span[0]) // self.stride[0] + 1,
            (left + width + right - self.span[1]) // self.stride[1] + 1,
        )


POINTWISE = Window()


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """What all kinds have. A layer equals no layer but itself."""

    input_dtype: np.dtype
    channels: int  # of the input
    window: Window = POINTWISE
    epilogue: Epilogue

    @property
    def output_channels(self) -> int:
        return self.channels

    @property
    def macs_per_sum(self) -> int:
        """The multiply-accumulates behind one value of the result."""
        return 0

    @property
    def padding_value(self) -> int:
        return LIMITS[self.input_dtype][0]

    @property
    def raw_epilogue(self) -> Epilogue:
        """The epilogue for sums of the input as it is stored: its bias takes the input's zero point away."""
        return self.epilogue

    def output_shape(self, input_shape: Shape) -> Shape:
        """A pointwise layer takes pixels in any shape, and the others take images."""
        if self.window == POINTWISE:
            return *input_shape[:-1], self.output_channels
        batch, height, width, _ = input_shape
        return batch, *self.window.output_size(height, width), self.output_channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Layer):
    """Multiplies a matrix, or each of a stack, by a second one that is a tensor too."""

    columns: int
    transposed: bool = False  # the second tensor is (columns, channels), and not (channels, columns)

    @property
    def output_channels(self) -> int:
        return self.columns

    @property
    def macs_per_sum(self) -> int:
        return self.channels


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Layer):
    """Sums `(x - input_zero_point) * (w - weight_zero_point)`. The padding holds `input_zero_point`."""

    weights: np.ndarray  # int8 or uint8: (kernel rows, kernel columns, channels / groups, output channels)
    weight_zero_point: np.ndarray  # of the weights' type, one for each output channel
    input_zero_point: int = 0

    @property
    def groups(self) -> int:
        return self.channels // self.weights.shape[2]

    @property
    def output_channels(self) -> int:
        return self.weights.shape[3]

    @property
    def macs_per_sum(self) -> int:
        return math.prod(self.weights.shape[:3])

    @property
    def padding_value(self) -> int:
        return self.input_zero_point

    @cached_property
    def raw_epilogue(self) -> Epilogue:
        if not self.input_zero_point:
            return self.epilogue
        weight_sums = self.weights.sum((0, 1, 2), INT32).astype(np.int64)
        weight_sums -= self.macs_per_sum * self.weight_zero_point.astype(np.int64)
        return _with_added_bias(self.epilogue, -self.input_zero_point * weight_sums)


@dataclass(frozen=True, eq=False, kw_only=True)
class AveragePool(Layer):
    """Sums `x - input_zero_point`, with that in the padding too. The epilogue's scale does the dividing."""

    input_zero_point: int = 0

    @property
    def padding_value(self) -> int:
        return self.input_zero_point

    @cached_property
    def raw_epilogue(self) -> Epilogue:
        if not self.input_zero_point:
            return self.epilogue
        excess = self.input_zero_point * math.prod(self.window.kernel)
        return _with_added_bias(self.epilogue, np.full(self.channels, -excess, np.int64))


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Layer):
    """The sum is the window's largest value. The padding holds the smallest value of the input's type."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Layer):
    """The sum is the input itself: a copy, addition, table or change of scale with no layer to fuse into."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Multiply(Layer):
    """The sum is `(x - input_zero_point) * (r - right_zero_point)`, with `r` from a tensor of x's shape."""

    input_zero_point: int = 0
    right_zero_point: int = 0


def _with_added_bias(epilogue: Epilogue, bias: np.ndarray) -> Epilogue:
    """The result's bias is int64, since it may need 33 bits."""
    return replace(epilogue, bias=bias if epilogue.bias is None else bias + epilogue.bias)
