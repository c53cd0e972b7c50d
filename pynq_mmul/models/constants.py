"""The second pass: finds the tensors that are the same in every run, and computes those that are asked for.

A constant is folded by running its nodes, whatever their operators.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .onnx_graph import KNOWN_DOMAINS, Node, OnnxGraph, ancestors, bodies, declare, to_array
from .shapes import Shapes

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
RANDOM |= {"Bernoulli", "Multinomial", "Dropout"}


@dataclass(frozen=True)
class QuantizedArray:
    """Integers that stand for `(integers - zero_points) * scales`. All three arrays have the same rank."""

    integers: np.ndarray
    scales: np.ndarray
    zero_points: np.ndarray

    @classmethod
    def along(
        cls, axis: int, integers: np.ndarray, scales: np.ndarray, zero_points: np.ndarray | None
    ) -> "QuantizedArray | None":
        """From one scale and zero point, or one for each index of an axis. None for any other number."""
        parameters = []
        for values in (
            scales.astype(np.float32),
            np.zeros((), integers.dtype) if zero_points is None else zero_points,
        ):
            shape = [1] * integers.ndim
            if values.size > 1:
                if not -integers.ndim <= axis < integers.ndim or values.shape != (integers.shape[axis],):
                    return None
                shape[axis] = -1
            parameters.append(values.reshape(shape))
        return cls(integers, *parameters)

    def dequantized(self) -> np.ndarray:
        """In float64, which holds an int32 bias exactly."""
        return (self.integers - self.zero_points.astype(np.float64)) * self.scales


class Constants:
    """The shapes of tensors count as constants too, so these belong to one set of input shapes.

    `known` holds the values that do not depend on shapes. All the plans of a graph share it.
    """

    def __init__(self, graph: OnnxGraph, shapes: Shapes, known: dict[str, np.ndarray]) -> None:
        self._graph, self._shapes, self._known = graph, shapes, known
        self.measured: dict[str, np.ndarray] = {}  # the results of Shape nodes
        self._names = set(graph.stored)
        self._from_shapes: set[str] = set()
        for node in graph.needed:
            if node.operator == "Shape" and (shape := shapes.shape(node.input(0))):
                wanted = slice(node.attributes.get("start"), node.attributes.get("end"))
                self.measured[node.outputs[0]] = np.array(shape[wanted], np.int64)
                self._names.update(node.outputs)
                self._from_shapes.update(node.outputs)
            elif self._names.issuperset(node.inputs) and _is_repeatable(node):
                self._names.update(node.outputs)
                if self._from_shapes.intersection(node.inputs):
                    self._from_shapes.update(node.outputs)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def is_static(self, name: str) -> bool:
        """Whether a tensor is constant for any shapes."""
        return name in self._names and name not in self._from_shapes

    def value(self, name: str) -> np.ndarray:
        if name in self._from_shapes:
            return self._run(name, {})
        if name not in self._known:
            stored = self._graph.stored.get(name)
            self._known[name] = self._run(name, {}) if stored is None else to_array(stored, name)
        return self._known[name]

    def quantized(self, name: str) -> QuantizedArray | None:
        """The integers behind a constant that comes from DequantizeLinear, even through other nodes."""
        nodes = ancestors([name], self._writer)
        arrays = {
            node.outputs[0]: self._operands_of(node) for node in nodes if node.operator == "DequantizeLinear"
        }
        if name in arrays:
            return arrays[name]
        sources = {source: array for source, array in arrays.items() if array}
        return self._moved(name, sources) if sources else None

    def _operands_of(self, dequantize: Node) -> QuantizedArray | None:
        if dequantize.attributes.get("block_size") or self._shapes.dtype(dequantize.outputs[0]) != np.float32:
            return None
        integers, scales, zero_points = map(dequantize.input, range(3))
        if not self._shapes.is_bytes(integers) and self._shapes.dtype(integers) != np.int32:
            return None
        return QuantizedArray.along(
            dequantize.attributes.get("axis", 1),
            self.value(integers),
            self.value(scales),
            self.value(zero_points) if zero_points else None,
        )

    def _moved(self, name: str, sources: Mapping[str, QuantizedArray]) -> QuantizedArray | None:
        """Sends the integers, scales and zero points through the nodes in turn, in place of the floats.

        That is right for nodes that only move values, such as Transpose, and the result is checked.
        """

        def through_nodes(field: str) -> np.ndarray:
            feeds = {
                source: np.broadcast_to(getattr(array, field), array.integers.shape).astype(np.float32)
                for source, array in sources.items()
            }
            return self._run(name, feeds)

        dtype = next(iter(sources.values())).integers.dtype
        floats = self._run(name, {})
        with np.errstate(all="ignore"):
            integers, zero_points = (
                through_nodes(field).astype(dtype) for field in ("integers", "zero_points")
            )
            moved = QuantizedArray(integers, through_nodes("scales"), zero_points)
            return moved if np.array_equal(moved.dequantized().astype(np.float32), floats) else None

    def _writer(self, name: str) -> Node | None:
        return None if name in self.measured else self._graph.writers.get(name)

    def _run(self, name: str, substitutes: Mapping[str, np.ndarray]) -> np.ndarray:
        if name in self.measured:
            return self.measured[name]
        nodes = ancestors([name], lambda tensor: None if tensor in substitutes else self._writer(tensor))
        given = self.measured | dict(substitutes)
        read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor in given)
        inputs = [declare(tensor, given[tensor].dtype) for tensor in read]
        return self._graph.session([node.proto for node in nodes], inputs, [name]).run(given)[name]


def _is_repeatable(node: Node) -> bool:
    """Whether the same inputs always give the same outputs."""
    protos = [node.proto, *(inner for body in bodies(node.proto) for inner in body.node)]
    return all(proto.domain in KNOWN_DOMAINS and proto.op_type not in RANDOM for proto in protos)
