"""Rewrites some of the host's nodes as cheaper ones that give the same values."""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, helper

from .constants import Constants
from .onnx_graph import Node, OnnxGraph, ancestors
from .shapes import Shapes

MOVES = {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split"}
MIN_SOFTMAX_OPSET = 13  # before it, Softmax took all the axes from one on


class Shortcuts:
    """For one group of the host's nodes."""

    def __init__(self, graph: OnnxGraph, shapes: Shapes, constants: Constants, nodes: Sequence[Node]) -> None:
        self._graph = graph
        self._shapes = shapes
        self._constants = constants
        self._writers = {name: node for node in nodes for name in node.outputs}
        for node in nodes:
            if node.operator == "QuantizeLinear":
                self._move_bytes(node)
            elif node.operator == "Softmax":
                self._softmax_along_last_axis(node)

    def nodes_for(self, outputs: Sequence[str]) -> list[Node]:
        return ancestors(outputs, self._writers.get)

    def _move_bytes(self, quantize: Node) -> None:
        """A quantiser puts even a Transpose between conversions, which cost several times what it does."""
        move = self._writers.get(quantize.input(0))
        dequantize = self._writers.get(move.input(0)) if move and move.operator in MOVES else None
        if not (move and dequantize and self._undoes(quantize, dequantize)):
            return
        proto = NodeProto()
        proto.CopyFrom(move.proto)
        proto.name = ""
        proto.input[0] = dequantize.input(0)
        proto.output[:] = [self._graph.derived_name(name, "bytes") for name in move.proto.output]
        self._add(proto)
        self._add(
            helper.make_node(
                "Identity", [self._graph.derived_name(quantize.input(0), "bytes")], quantize.outputs
            )
        )

    def _softmax_along_last_axis(self, softmax: Node) -> None:
        """For any other axis, onnxruntime swaps two axes element by element. Moving one is far faster."""
        shape = self._shapes.shape(softmax.input(0))
        if shape is None or self._graph.opset < MIN_SOFTMAX_OPSET:
            return
        axis = softmax.attributes.get("axis", -1) % len(shape)
        if axis == len(shape) - 1:
            return
        order = [*range(axis), *range(axis + 1, len(shape)), axis]
        moved, result = (self._graph.derived_name(softmax.outputs[0], role) for role in ("moved", "result"))
        self._add(helper.make_node("Transpose", softmax.inputs, [moved], perm=order))
        self._add(helper.make_node("Softmax", [moved], [result]))
        self._add(helper.make_node("Transpose", [result], softmax.outputs, perm=np.argsort(order).tolist()))

    def _undoes(self, quantize: Node, dequantize: Node) -> bool:
        """Whether the first gives back the bytes that the second took."""
        shapes, constants = self._shapes, self._constants
        if dequantize.operator != "DequantizeLinear" or not shapes.is_bytes(dequantize.input(0)):
            return False
        if shapes.dtype(dequantize.input(0)) != shapes.dtype(quantize.outputs[0]):
            return False
        names = [node.input(at) for at in (1, 2) for node in (quantize, dequantize)]
        if not all(name in constants and constants.value(name).size == 1 for name in names):
            return False
        scale, other_scale, zero_point, other_zero_point = map(constants.value, names)
        is_usual = scale.dtype == np.float32 and 1e-30 < scale < 1e30
        return bool(is_usual and scale == other_scale and zero_point == other_zero_point)

    def _add(self, proto: NodeProto) -> None:
        node = Node(proto)
        for name in node.outputs:
            self._writers[name] = node
