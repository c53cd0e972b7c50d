"""Takes a graph through the passes, once for each set of input shapes."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from weakref import WeakValueDictionary

import numpy as np

from ..devices.backend import Backend
from ..graph.layers import Convolution, Layer
from ..graph.tensor import Shape
from .actions import Key
from .constants import Constants
from .lowering import Lowering
from .onnx_graph import Node, OnnxGraph, to_array
from .open_shapes import cut_before_open_products
from .operators.evaluator import Evaluator
from .plan import InputShapes, Plan, Stage, TailStage
from .sessions import Sessions
from .shapes import Shapes
from .split import DeviceGroup, Group, HostGroup, not_worth_a_start, split
from .stages import DeviceStage, HostStage

WEIGHTS_IN_KEY = 64  # enough to tell most layers apart; the rest are compared only if these are equal
NOT_WORTH_A_START = "it costs less on the host than another start of the device"
NOT_PLANNED_YET = "its shapes depend on the data, so it is planned during a run"
CACHED_PLANS = 8


def cached_plans(graph: OnnxGraph, backend: Backend) -> Callable[[InputShapes], Plan]:
    """A function that gives the plan for some shapes, and keeps the last few."""
    return lru_cache(CACHED_PLANS)(Planner(graph, backend).plan)


class Planner:
    """Makes the plans of one graph. They share constants, sessions and the device's copies of weights."""

    def __init__(self, graph: OnnxGraph, backend: Backend) -> None:
        self.graph, self._backend = graph, backend
        self._evaluator = Evaluator(graph)
        self._known_constants: dict[str, np.ndarray] = {}
        self._sessions = Sessions(graph)
        self._layers: WeakValueDictionary[tuple[object, ...], Layer] = WeakValueDictionary()
        self._tails: dict[tuple[str, ...], Callable[[InputShapes], Plan]] = {}

    def plan(self, input_shapes: InputShapes) -> Plan:
        shapes = self._infer_shapes({name: shape for name, shape in input_shapes if shape is not None})
        constants = Constants(self.graph, shapes, self._known_constants)
        cut = cut_before_open_products(self.graph, shapes, constants)
        lowering, groups = self._lower_and_split(cut.head if cut else self.graph, shapes, constants)

        collector = lowering.collector
        sizes = constants.measured | collector.sizes
        stages: list[Stage] = [
            DeviceStage(group, self._backend, self._shared_layer)
            if isinstance(group, DeviceGroup)
            else HostStage(group.nodes, self._sessions.for_group(group, shapes, constants, collector))
            for group in groups
        ]
        on_host = [node for group in groups if isinstance(group, HostGroup) for node in group.nodes]
        reasons = {node: lowering.why_on_host(node) for node in on_host}
        if cut:
            stages.append(self._tail_stage(cut.tail))
            reasons |= dict.fromkeys(cut.tail.nodes, NOT_PLANNED_YET)
        given = self._given(stages, [*sizes.items(), *collector.builder.constants.items()])
        return Plan(self.graph, shapes, constants, stages, given, reasons)

    def _given(
        self, stages: Sequence[Stage], known: Iterable[tuple[Key, np.ndarray]]
    ) -> dict[Key, np.ndarray]:
        """The values that a run starts with, besides its feeds."""
        graph = self.graph
        read = {*graph.outputs, *(name for stage in stages for name in stage.inputs)}
        given = {name: value for name, value in known if name in read}
        return given | {
            name: to_array(graph.stored[name], name) for name in graph.outputs if name in graph.stored
        }

    def _tail_stage(self, tail: OnnxGraph) -> TailStage:
        key = *tail.inputs, *tail.outputs
        if key not in self._tails:
            self._tails[key] = cached_plans(tail, self._backend)
        return TailStage(tail, self._tails[key])

    def _infer_shapes(self, input_shapes: Mapping[str, Shape]) -> Shapes:
        """If the nodes cannot take these shapes, the sizes stay open, and onnxruntime says so as it runs."""
        with contextlib.suppress(ValueError):
            return Shapes(self.graph, input_shapes)
        return Shapes(self.graph, {})

    def _lower_and_split(
        self, graph: OnnxGraph, shapes: Shapes, constants: Constants
    ) -> tuple[Lowering, list[Group]]:
        """Does both again, with more nodes left to the host, until every start is worth its cost."""
        kept_on_host: dict[Node, str] = {}
        while True:
            why_unsupported = self._backend.why_unsupported
            lowering = Lowering(graph, shapes, constants, self._evaluator, why_unsupported, kept_on_host)
            groups = split(graph.outputs, lowering.collector.writers, constants.__contains__)
            nodes = not_worth_a_start(groups)
            if all(node in kept_on_host for node in nodes):
                return lowering, groups
            kept_on_host |= dict.fromkeys(nodes, NOT_WORTH_A_START)

    def _shared_layer(self, layer: Layer) -> Layer:
        """An equal layer of an earlier plan if there is one, since a device prepares each layer once."""
        values = [getattr(layer, field.name) for field in fields(layer)]
        key = type(layer), *map(_fingerprint, values)
        earlier = self._layers.setdefault(key, layer)
        if isinstance(layer, Convolution) and isinstance(earlier, Convolution) and earlier is not layer:
            same_zero_points = np.array_equal(earlier.weight_zero_point, layer.weight_zero_point)
            return earlier if same_zero_points and np.array_equal(earlier.weights, layer.weights) else layer
        return earlier


def _fingerprint(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.flat[:WEIGHTS_IN_KEY].tobytes()
    return value
