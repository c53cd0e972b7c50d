"""The parts of a plan that run: a session on the host, or an executable on the device."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..devices.backend import Backend
from ..graph.graph import Graph
from ..graph.layers import Layer
from ..graph.tensor import Tensor
from ..support.progress import Progress
from .actions import Key, Receive
from .fusion import fuse
from .onnx_graph import Node
from .runtime import Session
from .split import DeviceGroup
from .tasks import Task


class HostStage:
    """A group of nodes, as a session of onnxruntime."""

    def __init__(self, nodes: list[Node], session: Session) -> None:
        self.nodes, self.session = nodes, session
        self.inputs: list[Key] = list(session.inputs)

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        return self.session.run(values)


class DeviceStage:
    """Operations that run with one start. `shared` gives an equal layer that the device has ready, if any."""

    def __init__(self, group: DeviceGroup, backend: Backend, shared: Callable[[Layer], Layer]) -> None:
        self.inputs = group.inputs
        self._outputs: list[Receive | Tensor] = [*group.receives, *group.kept]
        tasks = [
            Task(operation, action.nodes) for action in group.computes for operation in action.operations
        ]
        wanted = [*(action.tensor for action in group.receives), *group.kept]
        self.tasks, outputs = fuse(tasks, wanted, backend.why_unsupported)

        operations = [replace(task.operation, layer=shared(task.operation.layer)) for task in self.tasks]
        written = {operation.output.base for operation in operations}
        read = dict.fromkeys(x.base for operation in operations for x in operation.inputs)
        inputs = [x for x in read if x not in written]
        by_planes = [action.tensor for action in group.sends if action.is_by_planes]
        self.executable = backend.compile(Graph(inputs, operations, outputs, by_planes))
        self.macs = sum(operation.macs for operation in operations)
        sends = {action.tensor: action for action in group.sends}
        self._sources = [(tensor, sends.get(tensor)) for tensor in inputs]

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        arrays = self.input_arrays(values)
        with Progress("model", self.macs, "MAC"):
            return self.results(self.executable(*arrays))

    def input_arrays(self, values: Mapping[Any, Any]) -> list[np.ndarray]:
        """What the executable takes."""
        return [send.apply(values[send.name]) if send else values[tensor] for tensor, send in self._sources]

    def results(self, arrays: list[np.ndarray]) -> dict[Any, Any]:
        """What the executable gave, by the names and in the shapes that later stages expect."""
        results: dict[Any, Any] = {}
        for output, array in zip(self._outputs, arrays, strict=True):
            if isinstance(output, Receive):
                results[output.name] = output.apply(array)
            else:
                results[output] = array
        return results
