"""Works out which of the model's nodes each operation stands for, which the report and the split need."""

from collections.abc import Callable, Collection, Mapping, Sequence

from ..graph.graph import Operation
from ..graph.tensor import Tensor
from .actions import Compute
from .onnx_graph import Node, OnnxGraph, ancestors
from .values import Function, OnDevice, Unrounded, Value


def as_actions(
    graph: OnnxGraph, values: Mapping[str, Value], node: Node, operations: Sequence[Operation]
) -> list[Compute]:
    """The operations that were added at a node, for itself and for the recipes that it rounded.

    A tensor is named after the node that began its recipe, and that node heads its action. A node with no
    operations of its own, such as a BatchNormalization after a Conv, goes with the head before it.
    """
    writers: dict[Tensor, list[Operation]] = {}
    for operation in operations:
        writers.setdefault(operation.output.base, []).append(operation)
    heads = {tensor: graph.writers[tensor.name] for tensor in writers}
    read = {tensor.base for operation in operations for tensor in operation.inputs}

    def is_done_here(name: str) -> bool:
        return _is_recipe(name, values.get(name)) or _is_bypassed_table(values.get(name), read)

    nodes_of = {head: [head] for head in heads.values()}
    nodes = next(iter(nodes_of.values()))
    for each in _leading_to(graph, node, is_done_here):
        if each in nodes_of:
            nodes = nodes_of[each]
        else:
            nodes.append(each)
    return [Compute(writers[tensor], nodes_of[head]) for tensor, head in heads.items()]


def waiting_for(graph: OnnxGraph, values: Mapping[str, Value], quantize: Node) -> list[Node]:
    """A QuantizeLinear, after the nodes whose recipes it would round."""
    return _leading_to(graph, quantize, lambda name: _is_recipe(name, values.get(name)))


def _leading_to(graph: OnnxGraph, node: Node, passes: Callable[[str], bool]) -> list[Node]:
    def writer_of(name: str) -> Node | None:
        return graph.writers[name] if name in node.outputs or passes(name) else None

    return [each for each in ancestors(node.outputs, writer_of) if each.operator != "DequantizeLinear"]


def _is_recipe(name: str, value: Value | None) -> bool:
    """Whether the node that gives a tensor left its work for later. A MaxPool of bytes does it at once."""
    if isinstance(value, Function) and isinstance(value.root, OnDevice):
        return value.root.tensor.name != name
    return isinstance(value, Unrounded)


def _is_bypassed_table(value: Value | None, read: Collection[Tensor]) -> bool:
    """As the quantised Sigmoid of a SiLU is: the one table of the Mul reads the Sigmoid's input instead."""
    return isinstance(value, OnDevice) and value.origin is not None and value.tensor not in read
