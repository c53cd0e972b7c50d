"""From a graph to the stages that run it."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from ..graph.layers import Layer
from ..support.progress import Progress
from .fusion import fuse
from .graph import Graph
from .lowering import Lowering
from .stages import Compiler, DeviceStage, HostStage, split


class Plan:
    def __init__(
        self, graph: Graph, why_unsupported: Callable[[Layer], str | None], compile_layers: Compiler
    ) -> None:
        lowering = Lowering(graph, why_unsupported)
        fuse(lowering.placement.writers, graph.outputs, why_unsupported)
        self.graph, self.reasons = graph, lowering.reasons
        self.stages = split(graph, lowering.placement.writers, compile_layers)
        self.host_stages = [stage for stage in self.stages if isinstance(stage, HostStage)]
        self.device_stages = [stage for stage in self.stages if isinstance(stage, DeviceStage)]
        self.host_seconds: float | None = None  # of the last run
        self._last_reader = {
            name: stage for stage in self.stages for name in stage.inputs if name not in graph.outputs
        }

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        values, host_seconds = dict(feeds), 0.0
        # A single stage on the device shows its own, finer progress.
        task = Progress("model", len(self.stages), "stage") if len(self.device_stages) > 1 else nullcontext()
        with task as progress:
            for stage in self.stages:
                started = time.perf_counter()
                values |= stage.run(values)
                if isinstance(stage, HostStage):
                    host_seconds += time.perf_counter() - started
                for name in stage.inputs:
                    if self._last_reader.get(name) is stage:
                        values.pop(name, None)
                if progress:
                    progress.advance()
        self.host_seconds = host_seconds
        return values
