"""A node as its entry in the table of operators sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...graph.builder import Builder, Unsupported
from ...graph.tensor import Shape
from ..collector import Collector
from ..onnx_graph import Node
from ..shapes import Shapes
from ..values import Bytes, Constant, Quantizer, Unrounded, Value, require_quantized
from .evaluator import Evaluator


@dataclass(frozen=True)
class Call:
    """A node with the values of its operands, and the means to add operations."""

    node: Node
    operator: str  # the node's own, or the float operator that a QLinear one stands for
    operands: Sequence[Value | None]  # None for one that is left out, or that only the host can compute
    shape: Shape  # of the first result
    shapes: Shapes
    collector: Collector
    evaluator: Evaluator

    @property
    def attributes(self) -> Mapping[str, Any]:
        return self.node.attributes

    @property
    def builder(self) -> Builder:
        return self.collector.builder

    @property
    def input_shape(self) -> Shape:
        if (shape := self.shapes.shape(self.node.input(0))) is None:
            raise Unsupported("the shape of its input depends on the data")
        return shape

    def as_float_operator(self, operator: str, *operands: Value) -> "Call":
        return replace(self, operator=operator, operands=operands)

    def variable(self, index: int = 0) -> Bytes | Unrounded:
        """An operand that changes from run to run, and that the device can hold or round."""
        value = self.operands[index]
        if not isinstance(value, Bytes | Unrounded):
            raise Unsupported("an input is a constant" if value else "an input is not quantised")
        return value

    def input_bytes(self, index: int = 0) -> tuple[Bytes, Quantizer]:
        """The bytes that a float operand was dequantised from, and what they stand for."""
        return require_quantized(self.collector, self.operands[index])

    def optional(self, index: int, what: str) -> Constant | None:
        """A constant operand, or None if the node leaves it out."""
        if index >= len(self.operands) or not self.node.input(index):
            return None
        if not isinstance(value := self.operands[index], Constant):
            raise Unsupported(f"{what} can change from run to run")
        return value

    def constant(self, index: int, what: str) -> Constant:
        if (value := self.optional(index, what)) is None:
            raise Unsupported(f"{what} is left out")
        return value

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """What early operator sets give as an attribute, and later ones as a constant input."""
        if name in self.attributes:
            return self.attributes[name]
        value = self.optional(index, f"its input `{name}`")
        return default if value is None else value.array.tolist()

    def quantizer(self, scale_at: int, dtype: np.dtype | None) -> Quantizer:
        """From the operands at `scale_at` and after it, which are a scale and a zero point."""
        if dtype not in (np.int8, np.uint8):
            raise Unsupported("it is quantised to a type other than int8 or uint8")
        scale = self.constant(scale_at, "a scale").array.astype(np.float32)
        zero_point = self.optional(scale_at + 1, "a zero point")
        zero_points = zero_point.array if zero_point else np.zeros(1)
        if not (np.isfinite(scale) & (scale > 0)).all():
            raise Unsupported("a scale is not a positive number")
        if not all(values.size and (values == values.flat[0]).all() for values in (scale, zero_points)):
            raise Unsupported("an activation has more than one scale or zero point")
        return Quantizer(scale.flat[0], int(zero_points.flat[0]), np.dtype(dtype))
