"""How the window of an ONNX convolution or pool slides along each spatial axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Axis:
    """One spatial axis, on which `auto_pad` and `ceil_mode` have become plain padding."""

    length: int  # of the input
    kernel: int
    stride: int
    dilation: int
    before: int  # the padding that the node asks for
    after: int
    overhang: int = 0  # how far `ceil_mode` lets the last window reach beyond that

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        return (self.before + self.length + self.after + self.overhang - self.span) // self.stride + 1

    def pixels_seen(self, with_padding: bool) -> np.ndarray:
        """For each window, how many of its taps fall on the input, or on the input and its padding."""
        starts = np.arange(self.windows) * self.stride - self.before
        taps = starts[:, None] + np.arange(self.kernel) * self.dilation
        first, end = (-self.before, self.length + self.after) if with_padding else (0, self.length)
        return ((taps >= first) & (taps < end)).sum(1)


def read_axes(attributes: Mapping[str, Any], kernel: Sequence[int], size: Sequence[int]) -> list[Axis]:
    """The axes of a node with these attributes, on an input whose spatial sizes are `size`."""
    rank = len(kernel)
    mode = attributes.get("auto_pad", b"NOTSET")
    strides = attributes.get("strides", [1] * rank)
    dilations = attributes.get("dilations", [1] * rank)
    pads = [0] * 2 * rank if mode == b"VALID" else attributes.get("pads", [0] * 2 * rank)
    axes = list(map(Axis, size, kernel, strides, dilations, pads[:rank], pads[rank:]))
    if mode.startswith(b"SAME"):
        return [_with_same_padding(axis, extra_at_end=mode == b"SAME_UPPER") for axis in axes]
    if attributes.get("ceil_mode"):
        return [_with_overhang(axis) for axis in axes]
    return axes


def ceil_padding(padding: int, stride: int, span: int) -> int:
    """The padding at the end of an axis that gives as many windows as `ceil_mode` does, whatever its length.

    No window may start beyond the input.
    """
    return min(padding + stride - 1, span - 1)


def _with_same_padding(axis: Axis, extra_at_end: bool) -> Axis:
    total = max(0, axis.span - 1 - (axis.length - 1) % axis.stride)
    before = total // 2 if extra_at_end else total - total // 2
    return replace(axis, before=before, after=total - before)


def _with_overhang(axis: Axis) -> Axis:
    most = ceil_padding(axis.after, axis.stride, axis.span)
    unread = (axis.before + axis.length + most - axis.span) % axis.stride
    return replace(axis, overhang=max(0, most - unread - axis.after))
