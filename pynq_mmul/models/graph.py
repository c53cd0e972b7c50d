"""An ONNX graph with an index: who writes and reads each tensor, and its type, shape and constant value."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .corrections import corrected
from .runtime import Session
from .stand_ins import stand_ins

KNOWN_DOMAINS = ("", "ai.onnx", "com.microsoft")
MAX_SHAPE_CONSTANT = 64  # elements; a larger constant is data, which shape inference never reads
MIN_IR_VERSION = 4  # before it, constants had to be inputs too
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
RANDOM |= {"Bernoulli", "Multinomial", "Dropout"}
LIGHT_OPERATORS = {"QuantizeLinear", "DequantizeLinear", "Transpose"}  # quicker than waking threads
INTEGER_PRODUCTS = {"QLinearConv", "QLinearMatMul", "QGemm", "ConvInteger", "MatMulInteger"}
BYTE_TYPES = {"tensor(int8)": np.dtype(np.int8), "tensor(uint8)": np.dtype(np.uint8)}
FLOAT_TYPES = {
    f"tensor({name})": np.dtype(code) for name, code in [("float16", "f2"), ("float", "f4"), ("double", "f8")]
}

Dimensions = tuple[int | str | None, ...]


class Node:
    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.operator = proto.op_type if proto.domain in KNOWN_DOMAINS else f"{proto.domain}.{proto.op_type}"
        self.inputs = list(dict.fromkeys(_names_read(proto)))
        self.outputs = [name for name in proto.output if name]
        self.name = proto.name or next(iter(self.outputs), "")

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {item.name: helper.get_attribute_value(item) for item in self.proto.attribute}

    def input(self, index: int) -> str:
        """The name of an input, which is empty if an optional one is left out."""
        return self.proto.input[index] if index < len(self.proto.input) else ""


class Graph:
    def __init__(
        self,
        model: onnx.ModelProto,
        fixed_inputs: Mapping[str, np.ndarray] | None = None,
        fed_defaults: Collection[str] = (),
    ) -> None:
        self.model, graph = model, model.graph
        self.opset = max(
            (item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), default=0
        )
        self.initializers = {
            tensor.name: tensor for tensor in graph.initializer if tensor.name not in fed_defaults
        }
        for name, value in (fixed_inputs or {}).items():
            self.initializers[name] = numpy_helper.from_array(value, name)
        self._sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.inputs = {value.name: value for value in graph.input if not self.is_stored(value.name)}
        self.outputs = [value.name for value in graph.output]
        self.nodes = [Node(proto) for proto in graph.node]
        self.writers = {name: node for node in self.nodes for name in node.outputs}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                self.readers[name].append(node)
        graphs = [graph, *(body for node in graph.node for body in _bodies(node))]
        self._names = {name for each in graphs for name in _names_defined(each)}
        self._inner_initializers = {tensor.name: tensor for each in graphs[1:] for tensor in each.initializer}
        self._constant_names = set(self.initializers)
        for node in ancestors(self.writers, self.writers.get):
            if _is_repeatable(node.proto) and self._constant_names.issuperset(node.inputs):
                self._constant_names.update(node.outputs)
        self._constants: dict[str, np.ndarray | None] = {}
        self.types: dict[str, str] = {}  # as onnxruntime writes them: "tensor(float)"
        self.shapes: dict[str, Dimensions] = {}  # empty for a scalar, and where the rank is unknown
        self._infer_types()

    def is_stored(self, name: str) -> bool:
        return name in self.initializers or name in self._sparse

    def new_name(self, stem: str) -> str:
        """A name that no other tensor has."""
        name = f"{stem}#{len(self._names)}"
        while name in self._names:
            name += "#"
        self._names.add(name)
        return name

    def dtype(self, name: str) -> np.dtype | None:
        return self.byte_type(name) or FLOAT_TYPES.get(self.types.get(name, ""))

    def spatial_size(self, name: str) -> tuple[Any, ...] | None:
        size = self.shapes.get(name, ())[2:]
        return size if all(isinstance(length, int) for length in size) else None

    def kernel(self, node: onnx.NodeProto) -> tuple[Any, ...] | None:
        """The size of a pool's or a convolution's window."""
        if kernel := Node(node).attributes.get("kernel_shape"):
            return tuple(kernel)
        weights = node.input[3 if node.op_type == "QLinearConv" else 1]
        stored = self.initializers.get(weights)
        return self.spatial_size(weights) if stored is None else tuple(stored.dims[2:])

    def byte_type(self, name: str) -> np.dtype | None:
        if (stored := self.initializers.get(name) or self._inner_initializers.get(name)) is not None:
            return BYTE_TYPES.get(f"tensor({TensorProto.DataType.Name(stored.data_type).lower()})")
        return BYTE_TYPES.get(self.types.get(name, ""))

    def is_constant(self, name: str) -> bool:
        return name in self._constant_names or name in self.initializers

    def constant(self, name: str) -> np.ndarray | None:
        """The value of a tensor that is the same in every run."""
        if name not in self._constants and self.is_constant(name):
            writer = self.writers.get(name)
            stored = self.initializers.get(name)
            if writer and writer.operator == "Constant":
                stored = writer.attributes.get("value")
            if stored is None:
                value = self.session(ancestors([name], self.writers.get), [name], optimize=False).run({})[
                    name
                ]
            else:
                value = _to_array(stored, name)
            self._constants[name] = value
        return self._constants.get(name)

    def session(
        self,
        nodes: Sequence[Node],
        outputs: Iterable[str],
        inputs: Iterable[onnx.ValueInfoProto] = (),
        optimize: bool = True,
        correct: bool = True,
    ) -> Session:
        """Runs some nodes. What they read and do not write is stored, or is an input."""
        given = {value.name: value for value in inputs}
        outputs = list(dict.fromkeys(outputs))
        model = onnx.ModelProto(
            ir_version=max(self.model.ir_version, MIN_IR_VERSION),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        part = model.graph
        for node in nodes:
            part.node.extend(corrected(self, node.proto) if correct else [node.proto])
        part.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        written = {name for node in nodes for name in node.outputs}
        for name in dict.fromkeys([*given, *(name for node in nodes for name in node.inputs), *outputs]):
            if name in given:
                part.input.append(given[name])
            elif name in self.initializers:
                part.initializer.append(self.initializers[name])
            elif name in self._sparse:
                part.sparse_initializer.append(self._sparse[name])
            elif name not in written and name in self.types:
                part.input.append(
                    helper.make_value_info(name, _parse_type(self.types[name], self.shapes[name]))
                )
        threaded = optimize and not all(node.operator in LIGHT_OPERATORS for node in nodes)
        return Session(model, optimize, threaded)

    def _infer_types(self) -> None:
        """Asks onnxruntime, which knows its own operators too, and checks the graph on the way.

        Shapes that the file states inside the graph are often stale, so they are left out.
        """
        weights = [
            helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
            for name, tensor in self.initializers.items()
            if np.prod(tensor.dims) > MAX_SHAPE_CONSTANT
        ]
        names = [*self.inputs, *self.writers, *self.outputs]
        nodes = [Node(proto) for node in self.nodes for proto in stand_ins(node.proto, self.new_name)]
        probe = self.session(nodes, names, [*self.inputs.values(), *weights], optimize=False, correct=False)
        for value in probe.output_types:
            self.types[value.name], self.shapes[value.name] = value.type, tuple(value.shape)


def ancestors(names: Iterable[str], writer_of: Callable[[str], Any]) -> list[Any]:
    """The steps that give these tensors, each after those that give its `inputs`."""
    seen = set()
    ordered, stack = [], [(name, False) for name in reversed(list(names))]
    while stack:
        name, inputs_done = stack.pop()
        step = writer_of(name)
        if inputs_done:
            ordered.append(step)
        elif step is not None and step not in seen:
            seen.add(step)
            stack += [(name, True), *((source, False) for source in reversed(step.inputs))]
    return ordered


def _bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The graphs inside an If, Loop or Scan, at any depth."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
            for inner in attribute.g.node:
                yield from _bodies(inner)


def _is_repeatable(node: onnx.NodeProto) -> bool:
    """Whether the same inputs always give the same outputs."""
    nodes = [node, *(inner for body in _bodies(node) for inner in body.node)]
    return all(each.domain in KNOWN_DOMAINS and each.op_type not in RANDOM for each in nodes)


def _names_defined(graph: onnx.GraphProto) -> set[str]:
    names = {value.name for value in (*graph.input, *graph.initializer)}
    names.update(tensor.values.name for tensor in graph.sparse_initializer)
    names.update(name for node in graph.node for name in node.output)
    return names


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The bodies of If, Loop and Scan also read tensors of the graph around them."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.HasField("g"):
            body = attribute.g
            own = _names_defined(body)
            read = [name for inner in body.node for name in _names_read(inner)]
            yield from (name for name in (*read, *(value.name for value in body.output)) if name not in own)


def _to_array(tensor: TensorProto, name: str) -> np.ndarray:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise ValueError(f"the model's tensor {name!r} is damaged: {error}") from None


def _parse_type(text: str, shape: Dimensions = ()) -> onnx.TypeProto:
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), shape or None)
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), _parse_type(value))
    wrap = helper.make_sequence_type_proto if kind == "seq" else helper.make_optional_type_proto
    return wrap(_parse_type(inner))
