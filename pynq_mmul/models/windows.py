"""The window of an ONNX convolution or pool, over one or two spatial axes."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..graph.layers import Window
from .axes import ceil_padding
from .graph import Dimensions
from .patterns import Unsupported


def read_window(attributes: Mapping[str, Any], kernel: Sequence[int], input_shape: Dimensions) -> Window:
    """`auto_pad` and `ceil_mode` become plain padding. A single spatial axis becomes the columns."""
    rank = len(kernel)
    if rank not in (1, 2):
        raise Unsupported(f"it has {rank} spatial axes, and the engine takes one or two")
    strides, dilations = attributes.get("strides", [1] * rank), attributes.get("dilations", [1] * rank)
    pads = attributes.get("pads", [0] * 2 * rank)
    if min(pads) < 0 or min(*kernel, *strides, *dilations) < 1:
        raise Unsupported("its window has a negative padding or a size of zero")
    mode = attributes.get("auto_pad", b"NOTSET")
    axes = [(1, 1, 1, 0, 0)] * (2 - rank)
    for axis, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True)):
        span = (size - 1) * dilation + 1
        before, after = (0, 0) if mode == b"VALID" else pads[axis::rank]
        if mode.startswith(b"SAME"):
            unread = (_require_length(input_shape, axis) - 1) % stride if stride > 1 else 0
            total = max(0, span - 1 - unread)
            before = total // 2 if mode == b"SAME_UPPER" else total - total // 2
            after = total - before
        elif attributes.get("ceil_mode"):
            most = ceil_padding(after, stride, span)
            length = _length(input_shape, axis)
            unread = 0 if length is None else (before + length + most - span) % stride
            after = max(after, most - unread)
        axes.append((size, stride, dilation, before, after))
    sizes, steps, gaps, (top, left), (bottom, right) = zip(*axes, strict=True)
    return Window(sizes, steps, gaps, (top, left, bottom, right))


def image_size(shape: Dimensions) -> tuple[int, ...]:
    """The spatial sizes of a tensor whose channels come first."""
    return tuple(_require_length(shape, axis) for axis in range(max(1, len(shape) - 2)))


def _length(shape: Dimensions, spatial_axis: int) -> int | None:
    length = shape[2 + spatial_axis] if 2 + spatial_axis < len(shape) else None
    return length if isinstance(length, int) else None


def _require_length(shape: Dimensions, spatial_axis: int) -> int:
    if (length := _length(shape, spatial_axis)) is None:
        raise Unsupported("its window depends on the size of the image, which the model leaves open")
    return length
