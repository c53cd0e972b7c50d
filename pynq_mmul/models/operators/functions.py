"""Operators that work element by element on one tensor. Of a byte, any chain of them is one table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...graph.builder import Unsupported
from ..sums import Sums
from ..values import EVERY_BYTE, Bytes, Constant, Function, Moved, Quantizer, Unrounded, Value, look_up
from .call import Call
from .channelwise import as_sums, channel_values

# These may also take bytes. The others could trap on an integer that never occurs, such as a zero divisor.
BYTE_FUNCTIONS = {"Cast", "Relu", "Clip", "Max", "Min"}
FUNCTIONS = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sign", "Reciprocal", "Sqrt", "Exp", "Log", "Erf"),
    *("Floor", "Ceil", "Round", "Sin", "Cos", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Mish"),
    *("Relu", "LeakyRelu", "PRelu", "ThresholdedRelu", "Elu", "Celu", "Selu", "Softplus", "Softsign"),
    *("Clip", "Max", "Min", "Gelu", "FastGelu", "QuickGelu"),
}
NOT_A_FUNCTION = "it is not a function from one 8-bit tensor to another"
LEAKY_RELU_SLOPE = 0.01  # ONNX's default


def function(call: Call) -> Value:
    if (result := tabulated(call)) is None:
        raise Unsupported(NOT_A_FUNCTION)
    return result


def clip(call: Call) -> Value:
    """Relu and Clip. They commute with rounding, so they can follow any layer with no quantiser between."""
    if result := tabulated(call):
        return result
    x, limits = call.operands[0], [0, np.inf]
    if not isinstance(x, Unrounded):
        raise Unsupported(NOT_A_FUNCTION)
    if call.operator == "Clip":
        limits = [call.setting("min", 1, -np.inf), call.setting("max", 2, np.inf)]

    def clip_bytes(rounded: Bytes, quantizer: Quantizer) -> Bytes:
        low, high = quantizer.quantize(np.hstack(limits).astype(np.float32))
        return look_up(call.collector, rounded, EVERY_BYTE.view(rounded.dtype).clip(low, high))

    return Moved(x, clip_bytes)


def leaky_relu(call: Call) -> Value:
    """LeakyRelu and PRelu. Straight after a layer, they give its negative sums a scale of their own."""
    if result := tabulated(call):
        return result
    slope = np.array(call.attributes.get("alpha", LEAKY_RELU_SLOPE))
    if call.operator == "PRelu":
        slope = call.constant(1, "its slope").array
    sums: Sums = as_sums(call, call.operands[0], slope)
    return replace(sums, slope=channel_values(sums.layout, slope))


def tabulated(call: Call) -> Value | None:
    """The result, if each operand is a single number or a function of the same bytes."""
    numbers: dict[int, np.ndarray] = {}
    functions: dict[int, Function] = {}
    for at, operand in enumerate(call.operands):
        if isinstance(operand, Constant) and operand.array.size == 1:
            numbers[at] = operand.array.reshape(())
        elif variable := _as_function(call, operand):
            functions[at] = variable
        elif operand or call.node.input(at):
            return None
    shared = _of_one_root(list(functions.values()))
    if shared is None or shared[0].root.shape != call.shape:
        return None

    arrays = numbers | {at: each.values for at, each in zip(functions, shared, strict=True)}
    values = call.evaluator.run(
        call.operator, call.node.proto, list(map(arrays.get, range(len(call.operands))))
    )
    if values.dtype in (np.int8, np.uint8):
        return look_up(call.collector, shared[0].root, values)
    return replace(shared[0], values=values) if values.dtype == np.float32 else None


def _as_function(call: Call, operand: Value | None) -> Function | None:
    if isinstance(operand, Bytes) and call.operator in BYTE_FUNCTIONS:
        return operand.as_function()
    return operand.as_function(call.collector) if isinstance(operand, Unrounded) else None


def _of_one_root(functions: Sequence[Function]) -> list[Function] | None:
    """The functions, rewritten for the latest bytes that they all come from. SiLU's are x and sigmoid(x)."""
    if len(functions) == 1:
        return list(functions)
    histories = [_history(each) for each in functions]
    for root in histories[0] if histories else ():
        if all(root in history for history in histories):
            return [history[root] for history in histories]
    return None


def _history(latest: Function) -> dict[Bytes, Function]:
    history = {latest.root: latest}
    while earlier := latest.of_earlier_root():
        history[earlier.root] = latest = earlier
    return history
