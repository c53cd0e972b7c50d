"""Models in which the data decide a product's shape, as after NonMaxSuppression or in a speech synthesiser.

Such a model is cut in two. The tail is planned during the run, once the head has given its inputs.
"""

from dataclasses import dataclass

from .constants import Constants
from .multiplications import PRODUCTS
from .onnx_graph import Node, OnnxGraph
from .operators.table import OPERATORS
from .shapes import Shapes


@dataclass(frozen=True)
class HeadAndTail:
    """The nodes before the first shape that the data decide, and those from there on."""

    head: OnnxGraph
    tail: OnnxGraph


def cut_before_open_products(graph: OnnxGraph, shapes: Shapes, constants: Constants) -> HeadAndTail | None:
    """None if the shape of each quantised product is known."""
    roots = {_open_bytes(graph, shapes, node) for node in graph.needed} - {None}
    if not roots:
        return None
    in_tail: dict[str, Node] = {}
    for node in graph.needed:
        if any(name in roots or name in in_tail for name in node.inputs):
            in_tail |= dict.fromkeys(node.outputs, node)

    crossing: dict[str, None] = {}
    for node in dict.fromkeys(in_tail.values()):
        for name in node.inputs:
            if name not in in_tail:
                crossing |= dict.fromkeys(_sources(graph, name, constants))
    head_outputs = [*(name for name in graph.outputs if name not in in_tail), *crossing]
    return HeadAndTail(
        head=graph.subgraph(graph.inputs, list(dict.fromkeys(head_outputs))),
        tail=graph.subgraph(
            {name: shapes.declaration(name) for name in crossing},
            [name for name in graph.outputs if name in in_tail],
        ),
    )


def _open_bytes(graph: OnnxGraph, shapes: Shapes, node: Node) -> str | None:
    """The 8-bit input of a product, if its shape is unknown although an earlier node gives it."""
    if node.operator not in PRODUCTS or node.operator not in OPERATORS:
        return None
    name = node.input(0)
    writer = graph.writers.get(node.input(0))
    if writer and writer.operator == "DequantizeLinear":
        name = writer.input(0)
    return name if name in graph.writers and shapes.is_bytes(name) and shapes.shape(name) is None else None


def _sources(graph: OnnxGraph, name: str, constants: Constants) -> list[str]:
    """What the tail needs of the head to have a tensor. It makes constants, and dequantises, itself."""
    writer = graph.writers.get(name)
    names = writer.inputs if writer and writer.operator == "DequantizeLinear" else [name]
    return [each for each in names if not constants.is_static(each) and not graph.is_stored(each)]
