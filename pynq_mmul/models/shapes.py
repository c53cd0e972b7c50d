"""The first pass: the type and shape of every tensor, for inputs of given shapes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..graph.tensor import Shape
from .onnx_graph import OnnxGraph
from .runtime import Optimization
from .stand_ins import stand_ins

MAX_SHAPE_CONSTANT = 64  # elements; a larger constant is data, which shape inference never reads
# The types on which the lowering and the corrections depend, by their names in onnxruntime.
DTYPES: dict[str, np.dtype] = {
    "tensor(int8)": np.dtype(np.int8),
    "tensor(uint8)": np.dtype(np.uint8),
    "tensor(int32)": np.dtype(np.int32),
    "tensor(float16)": np.dtype(np.float16),
    "tensor(float)": np.dtype(np.float32),
    "tensor(double)": np.dtype(np.float64),
}


class Shapes:
    """onnxruntime infers them, since it knows its own operators too, and it checks the graph on the way.

    An input that is not in `input_shapes` has the shape that the model declares. Shapes that the file states
    inside the graph are often stale, so they are not used.
    """

    def __init__(self, graph: OnnxGraph, input_shapes: Mapping[str, Shape]) -> None:
        self._graph = graph
        self._types: dict[str, str] = {}
        self._sizes: dict[str, list[Any]] = {}  # empty for a scalar, and where the rank is unknown
        for name, tensor in (graph.stored_in_bodies | graph.stored).items():
            self._types[name] = f"tensor({TensorProto.DataType.Name(tensor.data_type).lower()})"
            self._sizes[name] = list(tensor.dims)

        inputs = [_with_shape(value, input_shapes.get(name)) for name, value in graph.inputs.items()]
        inputs += [
            helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
            for name, tensor in graph.stored.items()
            if math.prod(tensor.dims) > MAX_SHAPE_CONSTANT
        ]
        nodes = [proto for node in graph.nodes for proto in stand_ins(graph, node)]
        names = [*graph.inputs, *graph.writers, *graph.outputs]
        # Shapes can depend on small constants, such as those that a model computes from other shapes.
        for value in graph.session(nodes, inputs, names, Optimization.FOLD_CONSTANTS).output_types:
            self._types[value.name], self._sizes[value.name] = value.type, value.shape

    def dtype(self, name: str) -> np.dtype | None:
        """None for a type that is not in DTYPES."""
        return DTYPES.get(self._types.get(name, ""))

    def is_bytes(self, name: str) -> bool:
        return self._types.get(name) in ("tensor(int8)", "tensor(uint8)")

    def shape(self, name: str) -> Shape | None:
        """None for a scalar, and where a size depends on the data."""
        sizes = self._sizes.get(name)
        if sizes and all(isinstance(size, int) and size >= 0 for size in sizes):
            return tuple(sizes)
        return None

    def most_elements(self, name: str) -> float:
        return math.prod(size if isinstance(size, int) else math.inf for size in self._sizes.get(name, ()))

    def declaration(self, name: str, with_sizes: bool = False) -> onnx.ValueInfoProto:
        """The tensor as an input of a session. Unless `with_sizes`, it suits the graph's other plans too."""
        value = self._graph.inputs.get(name)
        if value is None:
            value = helper.make_value_info(name, _parse_type(self._types[name], len(self._sizes[name])))
        return _with_shape(value, self.shape(name)) if with_sizes else value


def _with_shape(value: onnx.ValueInfoProto, shape: Shape | None) -> onnx.ValueInfoProto:
    if shape is None or not value.type.HasField("tensor_type"):
        return value
    return helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape)


def _parse_type(text: str, rank: int = 0) -> onnx.TypeProto:
    """From onnxruntime's notation, such as `seq(tensor(float))`."""
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), [None] * rank or None)
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), _parse_type(value))
    if kind == "seq":
        return helper.make_sequence_type_proto(_parse_type(inner))
    return helper.make_optional_type_proto(_parse_type(inner))
