"""A model, ready to run on inputs of certain shapes."""

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..graph.tensor import Shape
from ..support.progress import Progress
from .actions import Key
from .constants import Constants
from .onnx_graph import Node, OnnxGraph
from .shapes import Shapes
from .stages import DeviceStage, HostStage

InputShapes = tuple[tuple[str, Shape | None], ...]  # None for what is no tensor, or is not known


class TailStage:
    """The end of a model whose shapes depend on the data. It runs a plan for the shapes that it gets."""

    def __init__(self, graph: OnnxGraph, plan_for: Callable[[InputShapes], "Plan"]) -> None:
        self.graph, self._plan_for = graph, plan_for
        self.inputs: list[Key] = list(graph.inputs)
        self.plan: Plan | None = None  # of the last run

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        self.plan = self._plan_for(shapes_of(self.graph, values))
        results = self.plan.run({name: values[name] for name in self.graph.inputs if name in values})
        return {name: results[name] for name in self.graph.outputs}


Stage = HostStage | DeviceStage | TailStage


def shapes_of(graph: OnnxGraph, values: Mapping[str, Any]) -> InputShapes:
    return tuple([(name, getattr(values.get(name), "shape", None)) for name in graph.inputs])


class Plan:
    """Stages that run in turn. Each reads its inputs from a dict of values, and adds its results to that."""

    def __init__(
        self,
        graph: OnnxGraph,
        shapes: Shapes,
        constants: Constants,
        stages: Sequence[Stage],
        given: Mapping[Key, np.ndarray],
        reasons: Mapping[Node, str],
    ) -> None:
        self.graph = graph
        self.shapes = shapes
        self.constants = constants
        self.stages = stages
        self.reasons = reasons  # why each of the model's nodes in a host stage is there
        self.host_stages = [stage for stage in stages if isinstance(stage, HostStage)]
        self.device_stages = [stage for stage in stages if isinstance(stage, DeviceStage)]
        self.nodes_seconds: float | None = None  # that the host stages took in the last run
        self.device_macs = sum(stage.macs for stage in self.device_stages)
        # A stream must copy the feeds among these, since by then the caller may have reused their memory.
        later = stages[stages.index(self.device_stages[0]) + 1 :] if self.device_stages else []
        self.read_after_first_start = {*graph.outputs, *(name for stage in later for name in stage.inputs)}
        self._given = dict(given)  # values that are the same in every run
        self._constant_outputs = [name for name in graph.outputs if name in given]
        last_reader = {name: stage for stage in stages for name in stage.inputs if name not in graph.outputs}
        self._last_read_by = {
            stage: [name for name in stage.inputs if last_reader.get(name) is stage] for stage in stages
        }

    @property
    def with_tails(self) -> list["Plan"]:
        """This plan, and those that its tail followed in the last run."""
        tail = self.stages[-1] if self.stages else None
        return [self, *tail.plan.with_tails] if isinstance(tail, TailStage) and tail.plan else [self]

    def first_values(self, feeds: Mapping[str, Any]) -> dict[Any, Any]:
        values: dict[Any, Any] = self._given.copy()
        values.update(feeds)
        for name in self._constant_outputs:
            values[name] = values[name].copy()  # the caller may change it
        return values

    def forget_inputs(self, stage: Stage, values: dict[Any, Any]) -> None:
        """Frees the values that no later stage reads."""
        for name in self._last_read_by[stage]:
            values.pop(name, None)

    def run(self, feeds: Mapping[str, Any]) -> dict[Any, Any]:
        """Values that include the model's outputs."""
        if len(self.device_stages) <= 1:  # such a stage shows its own, finer progress
            return self._run_stages(feeds, None)
        with Progress("model", len(self.stages), "stage") as progress:
            return self._run_stages(feeds, progress)

    def _run_stages(self, feeds: Mapping[str, Any], progress: Progress | None) -> dict[Any, Any]:
        values = self.first_values(feeds)
        nodes_seconds = 0.0
        for stage in self.stages:
            if isinstance(stage, HostStage):
                started = perf_counter()
                values |= stage.run(values)
                nodes_seconds += perf_counter() - started
            else:
                values |= stage.run(values)
            self.forget_inputs(stage, values)
            if progress:
                progress.advance()
        self.nodes_seconds = nodes_seconds
        return values
