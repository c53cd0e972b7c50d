"""Makes onnxruntime's sessions for the host's groups of nodes."""

from weakref import WeakValueDictionary

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .collector import Collector
from .constants import Constants
from .corrections import corrected
from .multiplications import PRODUCTS, count_macs
from .onnx_graph import Node, OnnxGraph, bodies, declare
from .runtime import Optimization, Session
from .shapes import Shapes
from .shortcuts import Shortcuts
from .split import HostGroup

# For less work than this in any node, threads cost more instructions than they are worth.
MIN_THREADED_MACS = 1 << 22
MIN_THREADED_ELEMENTS = 1 << 21


class Sessions:
    """The sessions of one graph's plans.

    A session is mostly told no sizes, and is fed those that its nodes need, so that all the plans share it.
    But onnxruntime cannot run some Scans without knowing their sizes, so a group with a body gets its own.
    """

    def __init__(self, graph: OnnxGraph) -> None:
        self._graph = graph
        self._sessions: WeakValueDictionary[tuple[object, ...], Session] = WeakValueDictionary()

    def for_group(
        self, group: HostGroup, shapes: Shapes, constants: Constants, collector: Collector
    ) -> Session:
        graph = self._graph
        sizes = constants.measured | collector.sizes
        has_body = any(body for node in group.nodes for body in bodies(node.proto))
        cheaper = Shortcuts(graph, shapes, constants, group.nodes).nodes_for(group.outputs)
        nodes = [proto for node in cheaper for proto in corrected(graph, shapes, node.proto)]
        inputs = []
        for name in group.inputs:
            if name in sizes and has_body:
                nodes.append(
                    helper.make_node("Constant", [], [name], value=numpy_helper.from_array(sizes[name]))
                )
            elif name in sizes:
                inputs.append(declare(name, np.dtype(np.int64), rank=1))
            elif not graph.is_stored(name):
                inputs.append(
                    collector.declarations.get(name) or shapes.declaration(name, with_sizes=has_body)
                )

        threaded = has_body or any(_is_heavy(node, shapes) for node in group.nodes)
        key = threaded, *group.outputs, onnx.GraphProto(node=nodes, input=inputs).SerializeToString()
        if (session := self._sessions.get(key)) is None:
            session = self._sessions[key] = graph.session(
                nodes, inputs, group.outputs, Optimization.ALL, threaded
            )
        return session


def _is_heavy(node: Node, shapes: Shapes) -> bool:
    if node.operator in PRODUCTS:
        macs = count_macs(node, shapes)
        return macs is None or macs >= MIN_THREADED_MACS
    return any(shapes.most_elements(name) >= MIN_THREADED_ELEMENTS for name in node.outputs)
