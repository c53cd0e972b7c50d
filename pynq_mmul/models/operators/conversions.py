"""Operators that convert between bytes and floats, and the QLinear operators, which hold such conversions."""

from collections.abc import Callable

import numpy as np

from ...graph.builder import Unsupported
from ..constants import QuantizedArray
from ..values import Bytes, Constant, Function, Quantizer, Unrounded, Value
from .call import Call
from .functions import NOT_A_FUNCTION, function


class DequantizedConstant(Constant):
    """A constant operand of a QLinear operator, as the floats that it stands for."""

    def __init__(self, integers: Constant, quantizer: Quantizer) -> None:
        super().__init__(integers.name, integers.constants)
        self._quantizer = quantizer

    @property
    def array(self) -> np.ndarray:
        return np.asarray(self._quantizer.levels[self.constants.value(self.name).view(np.uint8)])

    @property
    def quantized(self) -> QuantizedArray | None:
        scale = np.array(self._quantizer.scale)
        zero_point = np.array(self._quantizer.zero_point)
        return QuantizedArray.along(0, self.constants.value(self.name), scale, zero_point)


def dequantize_linear(call: Call) -> Value:
    _require_float32(call, call.node.outputs[0])
    return dequantized(call, 0)


def quantize_linear(call: Call) -> Bytes:
    _require_float32(call, call.node.input(0))
    return round_result(call, call.variable(), scale_at=1)


def cast(call: Call) -> Value:
    x = call.variable()
    dtype = call.shapes.dtype(call.node.outputs[0])
    if isinstance(x, Bytes) and dtype == np.float32:
        whole_numbers = Quantizer(np.float32(1), 0, x.dtype)
        return Function(x, whole_numbers.levels, whole_numbers)
    if dtype == (x.dtype if isinstance(x, Bytes) else np.float32):
        return x
    if isinstance(x, Bytes) and call.shapes.is_bytes(call.node.outputs[0]):
        return function(call)
    raise Unsupported(NOT_A_FUNCTION)


def qlinear(entry: Callable[[Call], Value], operands: int = 1) -> Callable[[Call], Bytes]:
    """The entry of a QLinear operator, from that of its float form.

    Each operand is followed by its scale and zero point, and those of the result come last.
    """

    def lower(call: Call) -> Bytes:
        if call.attributes.get("channels_last"):
            raise Unsupported("it has its channels last")
        floats = [dequantized(call, 3 * index) for index in range(operands)]
        result = entry(call.as_float_operator(call.operator.removeprefix("QLinear"), *floats))
        return round_result(call, result, scale_at=3 * operands)

    return lower


def dequantized(call: Call, index: int) -> Function | Constant:
    """An 8-bit operand that is followed by its scale and zero point."""
    quantizer = call.quantizer(index + 1, call.shapes.dtype(call.node.input(index)))
    x = call.operands[index]
    if isinstance(x, Constant):
        return DequantizedConstant(x, quantizer)
    if not isinstance(x, Bytes):
        raise Unsupported("the shape of its input depends on the data")
    return Function(x, quantizer.levels, quantizer)


def round_result(call: Call, floats: Value, scale_at: int) -> Bytes:
    """The node's 8-bit result, whose scale and zero point are operands."""
    assert isinstance(floats, Unrounded)
    return floats.rounded(call.collector, call.quantizer(scale_at, call.shapes.dtype(call.node.outputs[0])))


def _require_float32(call: Call, floats: str) -> None:
    if call.attributes.get("block_size"):
        raise Unsupported("it is quantised in blocks")
    if call.shapes.dtype(floats) != np.float32:
        raise Unsupported("it computes in a type other than float32")
