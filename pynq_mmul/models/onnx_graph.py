"""An ONNX graph with an index of its tensors. It holds what is true whatever the shapes of its inputs."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .runtime import Optimization, Session

STANDARD_DOMAINS = ("", "ai.onnx")
KNOWN_DOMAINS = (*STANDARD_DOMAINS, "com.microsoft")
MIN_PAD_OPSET = 11  # from which Pad takes its widths and its value as tensors, and not as attributes
# How the names start of the operators that only a quantised model has.
QUANTIZED_OPERATORS = (
    *("QuantizeLinear", "DequantizeLinear", "DynamicQuantize"),
    *("QLinear", "QGemm", "ConvInteger", "MatMulInteger"),
)
MIN_IR_VERSION = 4  # before it, constants had to be inputs too


class Node:
    """A node of the graph. It equals no node but itself."""

    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.operator = proto.op_type if proto.domain in KNOWN_DOMAINS else f"{proto.domain}.{proto.op_type}"
        self.inputs = list(dict.fromkeys(_names_read(proto)))  # each once, with those that its bodies read
        self.outputs = [name for name in proto.output if name]
        self.name = proto.name or next(iter(self.outputs), "")

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes_of(self.proto)

    def input(self, index: int) -> str:
        """The name of an input, which is empty if an optional one is left out."""
        return self.proto.input[index] if index < len(self.proto.input) else ""


class OnnxGraph:
    """A model's nodes and tensors.

    `fixed_inputs` count as stored tensors. `fed_defaults` count as inputs, though the model stores them.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        fixed_inputs: Mapping[str, np.ndarray] | None = None,
        fed_defaults: Collection[str] = (),
    ) -> None:
        graph = model.graph
        self.model = model
        self.opset = opset_of(model)
        self.stored = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in fed_defaults}
        self.stored |= {
            name: numpy_helper.from_array(value, name) for name, value in (fixed_inputs or {}).items()
        }
        self.stored |= {node.output[0]: node.attribute[0].t for node in graph.node if _only_stores(node)}
        self._sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.inputs = {value.name: value for value in graph.input if not self.is_stored(value.name)}
        self.outputs = [value.name for value in graph.output]
        self.nodes = [Node(proto) for proto in graph.node if not _only_stores(proto)]
        self.writers = {name: node for node in self.nodes for name in node.outputs}
        # The nodes that the outputs depend on, each after those that it reads.
        self.needed: dict[Node, None] = dict.fromkeys(ancestors(self.outputs, self.writers.get))

        inner_graphs = [body for node in graph.node for body in bodies(node)]
        self.stored_in_bodies = {tensor.name: tensor for body in inner_graphs for tensor in body.initializer}
        names = {name for each in (graph, *inner_graphs) for name in _names_defined(each)}
        self._separator = "#" * (1 + max((str(name).count("#") for name in names), default=0))

    def subgraph(self, inputs: Mapping[str, onnx.ValueInfoProto], outputs: list[str]) -> "OnnxGraph":
        """The graph of the nodes that lead from some of this one's tensors to others."""
        subgraph = copy.copy(self)
        subgraph.inputs = dict(inputs)
        subgraph.outputs = outputs
        subgraph.nodes = ancestors(outputs, lambda name: None if name in inputs else self.writers.get(name))
        subgraph.writers = {name: node for node in subgraph.nodes for name in node.outputs}
        subgraph.needed = dict.fromkeys(subgraph.nodes)
        return subgraph

    def is_stored(self, name: str) -> bool:
        return name in self.stored or name in self._sparse

    def derived_name(self, name: str, role: object) -> str:
        """A name that no tensor of the model has. It is the same each time, so plans can share sessions."""
        return f"{name}{self._separator}{role}"

    def session(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Iterable[onnx.ValueInfoProto],
        outputs: Iterable[str],
        optimization: Optimization = Optimization.NONE,
        threaded: bool = False,
    ) -> Session:
        """Runs some nodes. It brings the stored tensors that they read, unless those are among `inputs`."""
        model = onnx.ModelProto(
            ir_version=max(self.model.ir_version, MIN_IR_VERSION),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        graph = model.graph
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs))
        given = {value.name for value in graph.input}
        read = [name for node in nodes for name in _names_read(node)] + [value.name for value in graph.output]
        for name in dict.fromkeys(read):
            if name in self.stored and name not in given:
                tensor = graph.initializer.add()
                tensor.CopyFrom(self.stored[name])
                tensor.name = name
            elif name in self._sparse:
                graph.sparse_initializer.append(self._sparse[name])
        return Session(model, optimization, threaded)


def opset_of(model: onnx.ModelProto) -> int:
    """The version of ONNX's own operators that a model uses, or 0 if it uses none."""
    return max((item.version for item in model.opset_import if item.domain in STANDARD_DOMAINS), default=0)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def ancestors(names: Iterable[Any], writer_of: Callable[[Any], Any]) -> list[Any]:
    """The nodes or actions that give these tensors, each after those that give its `inputs`."""
    seen = set()
    ordered = []
    stack = [(name, False) for name in reversed(list(names))]
    while stack:
        name, inputs_done = stack.pop()
        writer = writer_of(name)
        if inputs_done:
            ordered.append(writer)
        elif writer is not None and writer not in seen:
            seen.add(writer)
            stack.append((name, True))
            stack += [(source, False) for source in reversed(writer.inputs)]
    return ordered


def bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The graphs inside an If, Loop or Scan, at any depth."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
            for inner in attribute.g.node:
                yield from bodies(inner)


def declare(name: str, dtype: np.dtype, rank: int | None = None) -> onnx.ValueInfoProto:
    """An input of a session, of any size."""
    shape = None if rank is None else [None] * rank
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def to_array(tensor: TensorProto, name: str) -> np.ndarray:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise ValueError(f"the model's tensor {name!r} is damaged: {error}") from None


def _only_stores(node: onnx.NodeProto) -> bool:
    is_constant = node.op_type == "Constant" and node.domain in KNOWN_DOMAINS and len(node.output) == 1
    return is_constant and [attribute.name for attribute in node.attribute] == ["value"]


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
            own = _names_defined(attribute.g)
            read = [name for inner in body.node for name in _names_read(inner)]
            read += [value.name for value in body.output]
            yield from (name for name in read if name not in own)
