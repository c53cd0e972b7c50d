"""The parts of a plan that run: a session on the host, or an executable on the device."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..devices.backend import Backend
from ..graph.graph import Graph
from ..graph.layers import Layer
from ..support.progress import Progress
from .fusion import Task, fuse
from .onnx_graph import Node
from .runtime import Session
from .split import DeviceGroup
from .steps import Key


class HostStage:
    def __init__(self, nodes: list[Node], session: Session) -> None:
        self.nodes, self.session = nodes, session
        self.inputs: list[Key] = list(session.inputs)

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        return self.session.run(values)


class DeviceStage:
    """Operations that run with one start. `shared` gives an equal layer that the device has ready, if any."""

    def __init__(self, group: DeviceGroup, backend: Backend, shared: Callable[[Layer], Layer]) -> None:
        self._group, self.inputs = group, group.inputs
        tasks = [Task(operation, step.nodes) for step in group.computes for operation in step.operations]
        wanted = [*(step.tensor for step in group.receives), *group.kept]
        self.tasks, outputs = fuse(tasks, wanted, backend.why_unsupported)

        operations = [replace(task.operation, layer=shared(task.operation.layer)) for task in self.tasks]
        written = {operation.output.base for operation in operations}
        read = dict.fromkeys(x.base for operation in operations for x in operation.inputs)
        inputs = [x for x in read if x not in written]
        by_planes = [step.tensor for step in group.sends if step.is_by_planes]
        self.executable = backend.compile(Graph(inputs, operations, outputs, by_planes))
        self.macs = sum(operation.macs for operation in operations)
        self._sends = {step.tensor: step for step in group.sends}

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        arrays = self.input_arrays(values)
        with Progress("model", self.macs, "MAC"):
            return self.results(self.executable(*arrays))

    def input_arrays(self, values: Mapping[Any, Any]) -> list[np.ndarray]:
        """What the executable takes."""
        arrays = []
        for tensor in self.executable.graph.inputs:
            send = self._sends.get(tensor)
            arrays.append(send.apply(values[send.name]) if send else values[tensor])
        return arrays

    def results(self, arrays: list[np.ndarray]) -> dict[Any, Any]:
        """What the executable gave, by the names and in the shapes that later stages expect."""
        receives = self._group.receives
        results: dict[Any, Any] = dict(zip(self._group.kept, arrays[len(receives) :], strict=True))
        for step, array in zip(receives, arrays, strict=False):
            results[step.name] = array.reshape(step.shape)
        return results
