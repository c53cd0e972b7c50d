"""Takes a graph through the passes, once for each set of input shapes."""

import contextlib
from collections.abc import Mapping
from dataclasses import fields
from weakref import WeakValueDictionary

import numpy as np
import onnx

from ..devices.backend import Backend
from ..graph.layers import Convolution, Layer
from ..graph.tensor import Shape
from .actions import Key
from .constants import Constants
from .corrections import corrected
from .lowering import Lowering
from .multiplications import PRODUCTS, count_macs
from .onnx_graph import Node, OnnxGraph, bodies, declare, to_array
from .operators.evaluator import Evaluator
from .plan import Plan
from .runtime import Optimization, Session
from .shapes import Shapes
from .shortcuts import Shortcuts
from .split import DeviceGroup, Group, HostGroup, not_worth_a_start, split
from .stages import DeviceStage, HostStage

# For less work than this in any node, threads cost more instructions than they are worth.
MIN_THREADED_MACS = 1 << 22
MIN_THREADED_ELEMENTS = 1 << 21
WEIGHTS_IN_KEY = 64
NOT_WORTH_A_START = "it costs less on the host than another start of the device"


class Planner:
    """Makes the plans of one graph. They share constants, sessions and the device's copies of weights."""

    def __init__(self, graph: OnnxGraph, backend: Backend) -> None:
        self.graph, self._backend = graph, backend
        self._evaluator = Evaluator(graph)
        self._known_constants: dict[str, np.ndarray] = {}
        self._sessions: WeakValueDictionary[tuple[object, ...], Session] = WeakValueDictionary()
        self._layers: WeakValueDictionary[tuple[object, ...], Layer] = WeakValueDictionary()

    def plan(self, input_shapes: Mapping[str, Shape]) -> Plan:
        graph, shapes = self.graph, self._infer_shapes(input_shapes)
        constants = Constants(graph, shapes, self._known_constants)
        lowering, groups = self._lower_and_split(shapes, constants)

        collector = lowering.collector
        sizes = constants.measured | collector.sizes
        declarations = collector.declarations | {name: declare(name, np.dtype(np.int64), 1) for name in sizes}
        stages = [
            DeviceStage(group, self._backend, self._shared_layer)
            if isinstance(group, DeviceGroup)
            else HostStage(group.nodes, self._session(group, shapes, constants, declarations))
            for group in groups
        ]
        known: dict[Key, np.ndarray] = {**sizes, **collector.builder.constants}  # type: ignore[dict-item]
        known |= {name: to_array(graph.stored[name], name) for name in graph.outputs if name in graph.stored}
        read = {*graph.outputs, *(name for stage in stages for name in stage.inputs)}
        given = {name: value for name, value in known.items() if name in read}
        on_host = [node for group in groups if isinstance(group, HostGroup) for node in group.nodes]
        reasons = {node: lowering.why_on_host(node) for node in on_host}
        return Plan(graph, shapes, constants, stages, given, reasons)

    def _infer_shapes(self, input_shapes: Mapping[str, Shape]) -> Shapes:
        """If the nodes cannot take these shapes, the sizes stay open, and onnxruntime says so as it runs."""
        with contextlib.suppress(ValueError):
            return Shapes(self.graph, input_shapes)
        return Shapes(self.graph, {})

    def _lower_and_split(self, shapes: Shapes, constants: Constants) -> tuple[Lowering, list[Group]]:
        kept_on_host: dict[Node, str] = {}
        while True:
            why_unsupported = self._backend.why_unsupported
            lowering = Lowering(self.graph, shapes, constants, self._evaluator, why_unsupported, kept_on_host)
            groups = split(self.graph.outputs, lowering.collector.writers, constants.__contains__)
            nodes = not_worth_a_start(groups)
            if all(node in kept_on_host for node in nodes):
                return lowering, groups
            kept_on_host |= dict.fromkeys(nodes, NOT_WORTH_A_START)

    def _session(
        self,
        group: HostGroup,
        shapes: Shapes,
        constants: Constants,
        declarations: Mapping[str, onnx.ValueInfoProto],
    ) -> Session:
        cheaper = Shortcuts(self.graph, shapes, constants, group.nodes).nodes_for(group.outputs)
        nodes = [proto for node in cheaper for proto in corrected(self.graph, shapes, node.proto)]
        names = [name for name in group.inputs if isinstance(name, str) and not self.graph.is_stored(name)]
        inputs = [declarations.get(name) or shapes.declaration(name) for name in names]
        is_heavy = any(_is_heavy(node, shapes) for node in group.nodes)
        key = is_heavy, *group.outputs, onnx.GraphProto(node=nodes, input=inputs).SerializeToString()
        if (session := self._sessions.get(key)) is None:
            session = self.graph.session(nodes, inputs, group.outputs, Optimization.ALL, threaded=is_heavy)
            self._sessions[key] = session
        return session

    def _shared_layer(self, layer: Layer) -> Layer:
        """An equal layer of an earlier plan if there is one, since a device prepares each layer once."""
        values = [getattr(layer, field.name) for field in fields(layer)]
        key = type(layer), *map(_fingerprint, values)
        earlier = self._layers.setdefault(key, layer)
        if isinstance(layer, Convolution) and isinstance(earlier, Convolution) and earlier is not layer:
            same_zero_points = np.array_equal(earlier.weight_zero_point, layer.weight_zero_point)
            return earlier if same_zero_points and np.array_equal(earlier.weights, layer.weights) else layer
        return earlier


def _is_heavy(node: Node, shapes: Shapes) -> bool:
    if node.operator in PRODUCTS:
        macs = count_macs(node, shapes)
        return macs is None or macs >= MIN_THREADED_MACS
    has_bodies = any(bodies(node.proto))
    return has_bodies or any(shapes.most_elements(name) >= MIN_THREADED_ELEMENTS for name in node.outputs)


def _fingerprint(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.flat[:WEIGHTS_IN_KEY].tobytes()
    return value
