"""How the elements of an ONNX tensor lie in a tensor of the device, whose channels are always last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..graph.builder import Unsupported
from ..graph.tensor import Shape


@dataclass(frozen=True)
class Layout:
    """The ONNX tensor's elements are in the order (outer, channels, inner), and the device's pixels in the
    order (outer, inner).

    An image of (N, C, H, W) has `outer = N`, and `inner = H * W`. Rows of features have `inner = 1`. So a
    Reshape changes nothing but `shape`, and a Transpose that moves only the channels changes `outer` too.
    """

    shape: Shape  # in ONNX
    outer: int
    channels: int

    @classmethod
    def with_channels_at(cls, axis: int, shape: Shape) -> "Layout":
        return cls(shape, math.prod(shape[:axis]), shape[axis])

    @property
    def inner(self) -> int:
        return math.prod(self.shape) // (self.outer * self.channels)

    @property
    def channel_axis(self) -> int | None:
        """None if a Reshape has divided the channels, or merged them with pixels."""
        axes = [axis for axis in range(len(self.shape)) if self.has_channels_at(axis)]
        return 1 if 1 in axes else next(iter(axes), None)  # a single channel may be at any axis of length one

    def has_channels_at(self, axis: int) -> bool:
        if self.shape[axis] != self.channels:
            return False
        return self.channels == 1 or math.prod(self.shape[:axis]) == self.outer

    def reshaped(self, shape: Shape) -> "Layout":
        return replace(self, shape=shape)

    def transposed(self, order: Sequence[int]) -> "Layout":
        axis = self.channel_axis
        shape = tuple(self.shape[each] for each in order)
        moved = [each for each in order if each != axis and self.shape[each] > 1]
        if moved != sorted(moved):
            raise Unsupported("it changes the order of the pixels")
        return self.reshaped(shape) if axis is None else Layout.with_channels_at(order.index(axis), shape)


def channels_last(shape: Shape, axis: int) -> Shape:
    """The shape on the device of a tensor whose channels are at this axis. It has at least one of pixels."""
    pixels = shape[:axis] + shape[axis + 1 :]
    return *(pixels or (1,)), shape[axis]
