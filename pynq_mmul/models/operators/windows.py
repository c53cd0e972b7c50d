"""The window of an ONNX convolution or pool, as the device takes it."""

from collections.abc import Sequence

from ...graph.builder import Unsupported
from ...graph.layers import Window
from ...graph.tensor import Shape
from ..axes import Axis, read_axes
from .call import Call

SINGLE_ROW = Axis(length=1, kernel=1, stride=1, dilation=1, before=0, after=0)


def require_image(shape: Shape) -> None:
    if len(shape) not in (3, 4):
        raise Unsupported(f"it has {max(0, len(shape) - 2)} spatial axes, and the engine takes one or two")


def window_axes(call: Call, kernel: Sequence[int]) -> list[Axis]:
    """The rows and the columns. A single spatial axis becomes the columns."""
    require_image(call.input_shape)
    axes = read_axes(call.attributes, kernel, call.input_shape[2:])
    if any(
        min(axis.before, axis.after) < 0 or min(axis.kernel, axis.stride, axis.dilation) < 1 for axis in axes
    ):
        raise Unsupported("its window has a negative padding or a size of zero")
    return axes if len(axes) == 2 else [SINGLE_ROW, *axes]


def as_window(rows: Axis, columns: Axis) -> Window:
    return Window(
        kernel=(rows.kernel, columns.kernel),
        stride=(rows.stride, columns.stride),
        dilation=(rows.dilation, columns.dilation),
        padding=(rows.before, columns.before, rows.after + rows.overhang, columns.after + columns.overhang),
    )
