"""What the lowering knows of a tensor.

An 8-bit tensor is `Bytes`, and lies on the device or on the host. The device holds no floats, so a float
tensor is `Unrounded`: a recipe, which becomes operations once a QuantizeLinear says how to round it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..graph.builder import Unsupported
from ..graph.channels import concatenate
from ..graph.tensor import Shape, Tensor
from .constants import Constants, QuantizedArray
from .layout import Layout, channels_last

if TYPE_CHECKING:
    from .collector import Collector

EVERY_BYTE = np.arange(256, dtype=np.uint8)
MAX_COLOURS = 4  # a last axis of up to this length may be the channels of a camera's frame


@dataclass(frozen=True)
class Quantizer:
    """The integer `q` stands for `(q - zero_point) * scale`."""

    scale: np.float32
    zero_point: int
    dtype: np.dtype

    def quantize(self, floats: np.ndarray) -> np.ndarray:
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore"):
            steps = np.rint(floats / self.scale) + self.zero_point
        return np.nan_to_num(steps, nan=limits.min).clip(limits.min, limits.max).astype(self.dtype)

    def dequantize(self, integers: np.ndarray) -> np.ndarray:
        floats = integers.astype(np.float32)
        if self.zero_point:
            floats -= self.zero_point
        floats *= self.scale
        return floats

    @property
    def levels(self) -> np.ndarray:
        """The float for each byte."""
        return self.dequantize(EVERY_BYTE.view(self.dtype))


@dataclass(frozen=True)
class Constant:
    """A tensor that is the same in every run. It is computed only if an operator asks for it."""

    name: str
    constants: Constants

    @property
    def array(self) -> np.ndarray:
        return self.constants.value(self.name)

    @property
    def quantized(self) -> QuantizedArray | None:
        return self.constants.quantized(self.name)

    @property
    def exact(self) -> np.ndarray:
        """In float64, and without the rounding of a DequantizeLinear to float32."""
        quantized = self.quantized
        return quantized.dequantized() if quantized else self.array.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Bytes(ABC):
    """An int8 or uint8 tensor."""

    shape: Shape
    dtype: np.dtype
    # The table that made it of other bytes, so that a later function of both can be one table too.
    origin: "Function | None" = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def channel_axis(self) -> int:
        """Where its channels are, for an operator that could have them anywhere."""

    @abstractmethod
    def reshaped(self, shape: Shape) -> "Bytes": ...

    @abstractmethod
    def transposed(self, order: Sequence[int]) -> "Bytes": ...

    def as_function(self) -> "Function":
        return Function(self, EVERY_BYTE.view(self.dtype))


@dataclass(frozen=True, eq=False)
class OnHost(Bytes):
    """A tensor of the host, seen through some NumPy views that cost nothing until it is sent."""

    name: str
    views: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()

    @property
    def channel_axis(self) -> int:
        """A guess. ONNX has an image's channels second, and a camera has them last."""
        if len(self.shape) != 4:
            return len(self.shape) - 1
        is_frame = self.shape[3] <= MAX_COLOURS < self.shape[1]
        return 3 if is_frame else 1

    def viewed(self, view: Callable[[np.ndarray], np.ndarray], shape: Shape) -> "OnHost":
        return OnHost(shape, self.dtype, self.name, (*self.views, view))

    def reshaped(self, shape: Shape) -> "OnHost":
        return self.viewed(lambda array: array.reshape(shape), shape)

    def transposed(self, order: Sequence[int]) -> "OnHost":
        return self.viewed(lambda array: array.transpose(order), tuple(self.shape[axis] for axis in order))


@dataclass(frozen=True, eq=False)
class OnDevice(Bytes):
    """The result of some operations, or a view of one."""

    tensor: Tensor
    layout: Layout
    padding: "Padding | None" = None

    @classmethod
    def laid_out(cls, tensor: Tensor, layout: Layout) -> "OnDevice":
        return cls(layout.shape, tensor.dtype, tensor, layout)

    @classmethod
    def with_channels_at(cls, axis: int, shape: Shape, tensor: Tensor) -> "OnDevice":
        return cls.laid_out(tensor, Layout.with_channels_at(axis, shape))

    @property
    def channel_axis(self) -> int:
        axis = self.layout.channel_axis
        return len(self.shape) - 1 if axis is None else axis

    def reshaped(self, shape: Shape) -> "OnDevice":
        return OnDevice.laid_out(self.tensor, self.layout.reshaped(shape))

    def transposed(self, order: Sequence[int]) -> "OnDevice":
        return OnDevice.laid_out(self.tensor, self.layout.transposed(order))

    def view(self, axis: int) -> Tensor | None:
        """The tensor with its channels from this axis and its pixels from the others, if it lies so."""
        if not self.layout.has_channels_at(axis):
            return None
        shape = channels_last(self.shape, axis)
        return self.tensor if self.tensor.shape == shape else self.tensor.reshaped(shape[:-1])


@dataclass(frozen=True)
class Padding:
    """Says that an image is a smaller one with a border, which a convolution can make for itself."""

    image: Tensor
    widths: tuple[int, int, int, int]  # top, left, bottom, right
    fill: int


@dataclass(frozen=True, eq=False)
class Unrounded(ABC):
    """A float32 tensor whose rounded form the device can compute."""

    # The tensor of the node that began the recipe. Its operations go by that name, and are reported with it.
    name: str = field(default="", kw_only=True)

    def rounded(self, collector: "Collector", quantizer: Quantizer) -> Bytes:
        """Adds the operations that give the tensor's bytes, unless an equal quantiser has done so."""
        if (self, quantizer) not in collector.rounded:
            with collector.builder.naming(self.name or collector.builder.name):
                collector.rounded[self, quantizer] = self._round(collector, quantizer)
        return collector.rounded[self, quantizer]

    @abstractmethod
    def _round(self, collector: "Collector", quantizer: Quantizer) -> Bytes: ...

    def as_function(self, collector: "Collector") -> "Function | None":
        """The tensor as a function of some bytes, if it takes no more than 256 values."""
        return None

    def moved(self, move: Callable[[Bytes], Bytes]) -> "Unrounded":
        """After something that commutes with rounding, such as a Slice."""
        return Moved(self, lambda rounded, _: move(rounded))

    def reshaped(self, shape: Shape) -> "Unrounded":
        return self.moved(lambda x: x.reshaped(shape))

    def transposed(self, order: Sequence[int]) -> "Unrounded":
        return self.moved(lambda x: x.transposed(order))


@dataclass(frozen=True, eq=False)
class Function(Unrounded):
    """`values[byte]` for each byte of `root`. That of a DequantizeLinear has its quantizer's levels."""

    root: Bytes
    values: np.ndarray
    quantizer: Quantizer | None = None  # the last on the way here

    def _round(self, collector: "Collector", quantizer: Quantizer) -> Bytes:
        return look_up(collector, self.root, quantizer.quantize(self.values))

    def as_function(self, collector: "Collector") -> "Function":
        return self

    def moved(self, move: Callable[[Bytes], Bytes]) -> "Function":
        return replace(self, root=move(self.root))

    @property
    def is_quantized(self) -> bool:
        """Whether each value is one of its quantizer's levels, as it still is after a Relu."""
        if self.quantizer is None:
            return False
        return np.array_equal(self.quantizer.dequantize(self.quantizer.quantize(self.values)), self.values)

    @property
    def ascending_values(self) -> np.ndarray:
        """From that of the root's smallest integer to that of its largest."""
        return self.values[np.argsort(EVERY_BYTE.view(self.root.dtype))]

    def of_earlier_root(self) -> "Function | None":
        """The same tensor as a function of what its root was looked up from."""
        origin = self.root.origin
        return origin and replace(self, root=origin.root, values=self.values[origin.values.view(np.uint8)])


@dataclass(frozen=True, eq=False)
class Moved(Unrounded):
    """What `move` makes of another tensor's rounded bytes."""

    source: Unrounded
    move: Callable[[Bytes, Quantizer], Bytes]

    def _round(self, collector: "Collector", quantizer: Quantizer) -> Bytes:
        return self.move(self.source.rounded(collector, quantizer), quantizer)


@dataclass(frozen=True, eq=False)
class Joined(Unrounded):
    """A concatenation. Each part is rounded by itself, so its layer can write it straight to its place."""

    parts: Sequence[Unrounded]
    axis: int

    def _round(self, collector: "Collector", quantizer: Quantizer) -> Bytes:
        return join(collector, [part.rounded(collector, quantizer) for part in self.parts], self.axis)

    def as_function(self, collector: "Collector") -> Function | None:
        first = self.parts[0].as_function(collector)
        if first is None or first.quantizer is None:
            return None
        for part in self.parts:
            function = part.as_function(collector)
            if function is None or not replace(function, quantizer=first.quantizer).is_quantized:
                return None
        return Function(self.rounded(collector, first.quantizer), first.quantizer.levels, first.quantizer)


def look_up(collector: "Collector", x: Bytes, table: np.ndarray) -> Bytes:
    """`table[x]`, which needs no operation if the table changes nothing."""
    if table.dtype == x.dtype and np.array_equal(table.view(np.uint8), EVERY_BYTE):
        return x
    placed = collector.place(x)
    result = OnDevice.laid_out(collector.builder.look_up(placed.tensor, table), placed.layout)
    return replace(result, origin=Function(x, table))


def join(collector: "Collector", parts: Sequence[Bytes], axis: int) -> OnDevice:
    """Concatenates along an axis of the ONNX tensors."""
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    channel_axis = common_channel_axis(parts)
    device_axis = len(channels_last(tuple(shape), channel_axis)) - 1
    if axis != channel_axis:
        device_axis = axis if axis < channel_axis else axis - 1
    tensors = [collector.to_device(part, channel_axis) for part in parts]
    return OnDevice.with_channels_at(
        channel_axis, tuple(shape), concatenate(collector.builder, tensors, device_axis)
    )


def common_channel_axis(operands: Sequence[Bytes]) -> int:
    """The widest operand that is on the device decides, since the host can send its own in any layout."""

    def width(operand: Bytes) -> int:
        return operand.tensor.channels if isinstance(operand, OnDevice) else 0

    return max(operands, key=width).channel_axis


Value = Constant | Bytes | Unrounded


def require_quantized(collector: "Collector", value: object) -> tuple[Bytes, Quantizer]:
    """The bytes behind a float operand, for an operator that sums or multiplies them."""
    function = value.as_function(collector) if isinstance(value, Unrounded) else None
    if function is None or function.quantizer is None or not function.is_quantized:
        raise Unsupported(
            "its input is a constant" if isinstance(value, Constant) else "an input is not quantised"
        )
    return function.rounded(collector, function.quantizer), function.quantizer
