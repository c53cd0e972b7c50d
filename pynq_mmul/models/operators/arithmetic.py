"""Add, Sub, Mul and Div: of one tensor with itself or a constant, and of two tensors."""

from dataclasses import dataclass

import numpy as np

from ...graph.builder import Region, Unsupported
from ...graph.channels import select_channels
from ...graph.epilogue import INT32, MAX_MULTIPLIER, RAW_SUMS, RESIDUAL_SHIFT, Epilogue, Residual
from ...graph.layers import Elementwise, Multiply
from ...graph.tensor import Tensor
from ..collector import Collector
from ..constants import QuantizedArray
from ..layout import Layout, channels_last
from ..sums import Sums
from ..values import Bytes, Constant, Function, OnDevice, Quantizer, Unrounded, Value, common_channel_axis
from .call import Call
from .channelwise import NOT_CHANNELWISE, varying_axis, with_constant
from .functions import tabulated


@dataclass(frozen=True)
class Operand:
    """An operand on the device, in the shape of the result."""

    tensor: Tensor
    quantizer: Quantizer


@dataclass(frozen=True, eq=False)
class Total(Unrounded):
    """The sum of two quantised tensors."""

    first: Operand
    second: Operand
    layout: Layout

    def _round(self, collector: Collector, quantizer: Quantizer) -> Bytes:
        first = self.first.quantizer
        second = self.second.quantizer
        x = self.first.tensor
        multiplier, input_multiplier = (
            round(float(each.scale) / float(quantizer.scale) * 2**RESIDUAL_SHIFT) for each in (first, second)
        )
        if max(multiplier, input_multiplier) >= MAX_MULTIPLIER:
            raise Unsupported("the scale of an input is 64 times that of its result, or more")
        residual = Residual(
            input_dtype=second.dtype,
            input_zero_point=second.zero_point,
            input_multiplier=input_multiplier,
            multiplier=multiplier,
            zero_point=quantizer.zero_point,
            dtype=quantizer.dtype,
        )
        bias = np.full(x.channels, -first.zero_point, INT32)
        epilogue = Epilogue(bias=bias, zero_point=first.zero_point, dtype=x.dtype, residual=residual)
        layer = Elementwise(input_dtype=x.dtype, channels=x.channels, epilogue=epilogue)
        return OnDevice.laid_out(collector.builder.apply(layer, x, self.second.tensor), self.layout)


def arithmetic(call: Call) -> Value:
    """A table if that can do it. Else a change to a layer's scale and bias, a residual, or a `Multiply`."""
    if result := tabulated(call):
        return result
    if len(call.operands) != 2:
        raise Unsupported("it does not add two tensors")
    is_addition = call.operator in ("Add", "Sum")
    for at, operand in enumerate(call.operands):
        if isinstance(operand, Constant):
            adds_to_bytes = is_addition and isinstance(call.operands[1 - at], Function)
            if adds_to_bytes and (addend := _as_bytes_of_one_scale(operand)):
                return _add_quantized_constant(call, 1 - at, addend)
            return with_constant(call, at, operand.exact)
    if is_addition:
        return Total(*_both_operands(call))
    if call.operator == "Mul":
        return _multiply(*_both_operands(call))
    raise Unsupported("the engine adds and multiplies tensors, and does not subtract or divide them")


def _as_bytes_of_one_scale(constant: Constant) -> QuantizedArray | None:
    array = constant.quantized
    if array is None or array.integers.itemsize > 1:
        return None
    return array if array.scales.size == array.zero_points.size == 1 else None


def _multiply(first: Operand, second: Operand, layout: Layout) -> Sums:
    layer = Multiply(
        input_dtype=first.tensor.dtype,
        channels=layout.channels,
        input_zero_point=first.quantizer.zero_point,
        right_zero_point=second.quantizer.zero_point,
        epilogue=RAW_SUMS,
    )
    scale = first.quantizer.scale * second.quantizer.scale
    return Sums.of(Region(layer, first.tensor, right=second.tensor), layout, scale)


def _add_quantized_constant(call: Call, variable_at: int, addend: QuantizedArray) -> Total:
    """As a residual, which the layer before can take although its own result is rounded first."""
    x, quantizer = call.input_bytes(variable_at)
    axis = varying_axis(call.shape, addend.integers)
    if axis is None or x.shape != call.shape or not call.collector.has_in_reach(x, axis):
        raise Unsupported(NOT_CHANNELWISE)
    tensor = call.collector.to_device(x, axis)
    pixel = call.builder.constant(addend.integers.reshape(*[1] * (len(tensor.shape) - 1), -1))
    addend_quantizer = Quantizer(addend.scales.flat[0], int(addend.zero_points.flat[0]), pixel.dtype)
    if not 0 < addend_quantizer.scale < np.inf:
        raise Unsupported("a scale is not a positive number")
    second = Operand(pixel.broadcast(tensor.shape[:-1]), addend_quantizer)
    return Total(Operand(tensor, quantizer), second, Layout.with_channels_at(axis, call.shape))


def _both_operands(call: Call) -> tuple[Operand, Operand, Layout]:
    """Both operands, broadcast to the result's shape, and that result's layout. The larger comes first."""
    operands = []
    for x, quantizer in map(call.input_bytes, (0, 1)):
        missing_axes = (1,) * (len(call.shape) - len(x.shape))
        operands.append((x.reshaped(missing_axes + x.shape) if missing_axes else x, quantizer))
    operands.sort(key=lambda operand: operand[0].shape != call.shape)
    axis = common_channel_axis([x for x, _ in operands])
    *pixels, channels = channels_last(call.shape, axis)
    placed = []
    for x, quantizer in operands:
        tensor = call.collector.to_device(x, axis)
        if tensor.channels != channels:
            tensor = select_channels(call.builder, tensor, np.zeros(channels, int))
        placed.append(
            Operand(tensor if x.shape == call.shape else tensor.broadcast(tuple(pixels)), quantizer)
        )
    return placed[0], placed[1], Layout.with_channels_at(axis, call.shape)
