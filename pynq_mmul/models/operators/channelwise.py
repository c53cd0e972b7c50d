"""Arithmetic with a constant for each channel, which changes only the scale and bias of a layer."""

import math

import numpy as np

from ...graph.builder import Region, Unsupported
from ...graph.epilogue import RAW_SUMS
from ...graph.layers import Elementwise
from ...graph.tensor import Shape
from ..layout import Layout
from ..sums import Sums
from ..values import EVERY_BYTE, Function, Unrounded, Value
from .call import Call

NOT_CHANNELWISE = "its constant is not one value for each channel"
BATCH_NORMALIZATION_EPSILON = 1e-5  # ONNX's default
STRAIGHTNESS = 1e-6  # how far float32 arithmetic may bend a line, as a share of its largest value


def batch_normalization(call: Call) -> Sums:
    if call.attributes.get("training_mode") or len(call.node.outputs) > 1:
        raise Unsupported("it is in training mode")
    shape = (-1, *[1] * (len(call.shape) - 2))
    gain, bias, mean, variance = (
        call.constant(at, "its statistics").exact.reshape(shape) for at in range(1, 5)
    )
    with np.errstate(all="ignore"):
        gain = gain / np.sqrt(variance + call.attributes.get("epsilon", BATCH_NORMALIZATION_EPSILON))
    sums = as_sums(call, call.operands[0], gain)
    return sums.times(channel_values(sums.layout, gain)).plus(channel_values(sums.layout, bias - mean * gain))


def with_constant(call: Call, constant_at: int, constant: np.ndarray) -> Sums:
    """Add, Sub, Mul or Div of a tensor and a constant."""
    sums = as_sums(call, call.operands[1 - constant_at], constant)
    values = channel_values(sums.layout, constant)
    if call.operator == "Mul":
        return sums.times(values)
    if call.operator == "Div":
        if constant_at == 0 or not values.all():
            raise Unsupported("it divides by a tensor, or by zero")
        return sums.times(1 / values)
    if call.operator == "Sub":
        return sums.plus(-values) if constant_at == 1 else sums.times(np.array(-1)).plus(values)
    return sums.plus(values)


def as_sums(call: Call, x: Value | None, constant: np.ndarray) -> Sums:
    """An operand as the sums of a layer. Plain bytes get their channels where `constant` varies."""
    if isinstance(x, Sums) and x.slope is None:
        sums = x
    else:
        function = x.as_function(call.collector) if isinstance(x, Unrounded) else None
        if function is None:
            raise Unsupported("an input is not quantised")
        sums = _bytes_as_sums(call, function, varying_axis(call.shape, constant))
    if sums.layout.shape != call.shape:
        raise Unsupported(NOT_CHANNELWISE)
    return sums


def varying_axis(shape: Shape, constant: np.ndarray) -> int | None:
    """The tensor's axis along which a constant varies, once broadcast. None for a single number."""
    axes = [axis for axis, length in enumerate(constant.shape, len(shape) - constant.ndim) if length > 1]
    if len(axes) > 1:
        raise Unsupported(NOT_CHANNELWISE)
    return axes[0] if axes else None


def channel_values(layout: Layout, constant: np.ndarray) -> np.ndarray:
    axis = varying_axis(layout.shape, constant)
    if axis is not None and not layout.has_channels_at(axis):
        raise Unsupported(NOT_CHANNELWISE)
    return np.broadcast_to(constant.ravel(), layout.channels)


def _bytes_as_sums(call: Call, function: Function, axis: int | None) -> Sums:
    if function.quantizer and function.is_quantized:
        function = Function(function.rounded(call.collector, function.quantizer), function.quantizer.levels)
    slope, intercept = _as_line(function)
    root = function.root
    axis = root.channel_axis if axis is None else axis
    if root.shape != call.shape or not call.collector.has_in_reach(root, axis):
        raise Unsupported(NOT_CHANNELWISE)
    x = call.collector.to_device(root, axis)
    layer = Elementwise(input_dtype=x.dtype, channels=x.channels, epilogue=RAW_SUMS)
    sums = Sums.of(Region(layer, x), Layout.with_channels_at(axis, root.shape), np.float32(slope))
    return sums.plus(np.array(intercept))


def _as_line(function: Function) -> tuple[float, float]:
    """The slope and intercept of the values, as a function of the integers."""
    values = function.values.astype(np.float64)
    integers = EVERY_BYTE.view(function.root.dtype)
    first, last = map(float, function.ascending_values[[0, -1]])
    slope = (last - first) / 255
    intercept = float(values[0])
    tolerance = STRAIGHTNESS * max(abs(first), abs(last))
    if not (
        math.isfinite(slope) and np.allclose(values, slope * integers.astype(float) + intercept, 0, tolerance)
    ):
        raise Unsupported("an input is not quantised")
    return slope, intercept
