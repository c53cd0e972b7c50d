"""Splits a model's steps into stages, which the host and the device run in turn."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..devices.executable import Executable
from ..graph.graph import Graph as DeviceGraph
from ..graph.graph import apply
from ..graph.tensor import Shape, Tensor
from ..support.progress import Progress
from .graph import Graph, Node, ancestors
from .steps import DeviceLayer, Step, ToDevice, ToHost

Compiler = Callable[[DeviceGraph], Executable]


class UnsuitableInput(Exception):
    """Says why layers cannot take the shapes of this run."""


class HostStage:
    def __init__(self, graph: Graph, nodes: list[Node], outputs: list[str]) -> None:
        self.nodes, self._session = nodes, graph.session(nodes, outputs)
        self.inputs = self._session.inputs

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return self._session.run(values)


class DeviceStage:
    """Layers that run with one start."""

    def __init__(self, steps: list[Any], outputs: list[str], compile_layers: Compiler) -> None:
        self.layers = [step for step in steps if isinstance(step, DeviceLayer)]
        self._before = [step for step in steps if isinstance(step, ToDevice)]
        self._after = [step for step in steps if isinstance(step, ToHost)]
        self._outputs, self.inputs = outputs, _read_by(steps)
        written = [step.output for step in self.layers]
        wanted = {*outputs, *(step.input for step in self._after)}
        self._layer_inputs = _read_by(self.layers)
        self._layer_outputs = [name for name in written if name in wanted]
        self._compile = compile_layers
        self._compiled: Executable | None = None
        self._shapes: list[Shape] | None = None
        self._addends = [step.addend.reshape(1, 1, 1, -1) for step in self.layers if step.addend is not None]

    @property
    def macs(self) -> list[int]:
        return [operation.macs for operation in self._compiled.graph.operations] if self._compiled else []

    @property
    def cycles(self) -> list[int] | None:
        return self._compiled.cycles if self._compiled else None

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        tensors = {name: values[name] for name in self.inputs}
        tensors |= {step.output: step.run(tensors) for step in self._before}
        inputs = {name: tensors[name] for name in self._layer_inputs}
        shapes = [x.shape for x in inputs.values()]
        if not self._compiled or shapes != self._shapes:
            self._shapes = None
            self._compiled = self._compile(self._graph_for(inputs))
            self._shapes = shapes
        with Progress("model", sum(self.macs), "MAC"):
            tensors |= zip(self._layer_outputs, self._compiled(*inputs.values(), *self._addends), strict=True)
        for step in self._after:
            tensors[step.output] = step.run(tensors)
        return {name: tensors[name] for name in self._outputs}

    def _graph_for(self, arrays: Mapping[str, np.ndarray]) -> DeviceGraph:
        tensors = {name: Tensor(x.shape, x.dtype, name) for name, x in arrays.items()}
        inputs, operations = list(tensors.values()), []
        for step in self.layers:
            layer, name, x = step.layer, step.nodes[0].name, tensors[step.input]
            shape = layer.output_shape(x.shape)
            if x.channels != layer.channels:
                raise UnsuitableInput(f"{name} got {x.channels} channels, not {layer.channels}")
            if min(*x.shape, *shape) < 1:
                raise UnsuitableInput(f"{name} got or gave an empty tensor")
            residual = tensors.get(step.residual)
            if step.addend is not None:
                inputs.append(Tensor((1, 1, 1, shape[3]), step.addend.dtype, step.residual))
                residual = inputs[-1].broadcast(shape[:3])
            elif residual and residual.shape != shape:
                raise UnsuitableInput(f"the addition at {name} got tensors of different shapes")
            operations.append(apply(layer, x, step.output, residual))
            tensors[step.output] = operations[-1].output
        return DeviceGraph(inputs, operations, [tensors[name] for name in self._layer_outputs])


def split(
    graph: Graph, writers: Mapping[str, Step], compile_layers: Compiler
) -> list[HostStage | DeviceStage]:
    """Layers run as early as they can, which takes the fewest starts, and the host's nodes as late."""
    groups: list[list[Any]] = []
    given: set[str] = set()

    def add_host_group(needed: Sequence[str]) -> None:
        nodes = ancestors(needed, lambda name: None if name in given else writers.get(name))
        given.update(name for node in nodes if not _is_repeated(graph, node) for name in node.outputs)
        groups.append(nodes)

    for steps in _device_groups(ancestors(graph.outputs, writers.get)):
        add_host_group(_read_by(steps))
        groups.append(steps)
        given.update(step.output for step in steps)
    add_host_group(graph.outputs)

    stages: list[HostStage | DeviceStage] = []
    needed = dict.fromkeys(graph.outputs)
    for index, group in reversed(list(enumerate(groups))):
        written = _written_by(group)
        outputs = [name for name in needed if name in written or graph.is_stored(name)]
        needed = {name: None for name in needed if name not in outputs}
        if outputs:
            stage = (
                DeviceStage(group, outputs, compile_layers) if index % 2 else HostStage(graph, group, outputs)
            )
            needed |= dict.fromkeys(stage.inputs)
            stages.append(stage)
    return stages[::-1]


def _device_groups(steps: Sequence[Step]) -> list[list[Any]]:
    earliest: dict[str, int] = defaultdict(int)  # the first group that can read each tensor
    groups: dict[int, list[Any]] = defaultdict(list)
    views = {
        step.output: step for step in steps if isinstance(step, ToDevice)
    }  # free, so each group has its own
    for step in steps:
        group = max((earliest[name] for name in step.inputs), default=0)
        if isinstance(step, DeviceLayer):
            groups[group] += [*(views[name] for name in step.inputs if name in views), step]
        elif isinstance(step, ToHost):
            groups[group].append(step)
            group += 1
        earliest |= dict.fromkeys(_written_by([step]), group)
    return [list(dict.fromkeys(groups[group])) for group in sorted(groups)]


def _is_repeated(graph: Graph, node: Node) -> bool:
    """Each stage has its own copy of these, since onnxruntime folds them into the nodes that read them."""
    return node.operator == "DequantizeLinear" or graph.is_constant(node.outputs[0])


def _written_by(steps: Sequence[Step]) -> set[str]:
    return {name for step in steps for name in (step.outputs if isinstance(step, Node) else [step.output])}


def _read_by(steps: Sequence[Step]) -> list[str]:
    """What these steps need from others."""
    written = _written_by(steps)
    return list(dict.fromkeys(name for step in steps for name in step.inputs if name not in written))
