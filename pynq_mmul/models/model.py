"""What `dev.load_model` returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from ..devices.backend import Backend
from .graph import Graph
from .inputs import Input, check_inputs, listed
from .patterns import weights_among_inputs
from .plan import Plan
from .reader import ModelSource, read_model
from .report import Report, report_host_run, report_plan
from .runtime import Session
from .stages import UnsuitableInput


class Model:
    """An ONNX model, shared between a device and onnxruntime on the host."""

    def __init__(
        self,
        source: ModelSource,
        backend: Backend,
        operation: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._backend, self._compile_layers, self._operation = backend, backend.compile, operation
        try:
            self._graph = graph = Graph(read_model(source))
            self._plan = Plan(graph, backend.why_unsupported, backend.compile)
        except ValueError as error:
            place = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
            problem = "the model is damaged: a name is not text" if isinstance(error, UnicodeError) else error
            raise ValueError(f"{place}{problem}") from None
        self.inputs = {name: Input.declared_by(value) for name, value in graph.inputs.items()}
        self.outputs = list(graph.outputs)
        self._defaults = {
            value.name: replace(Input.declared_by(value), optional=True)
            for value in graph.model.graph.input
            if value.name in graph.initializers
        }
        self._fed_defaults: set[str] = set()
        self._fed_weights: dict[str, Any] = dict.fromkeys(weights_among_inputs(graph))
        self._whole_session: Session | None = None
        self._why_last_run_was_on_host = ""

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs with these names, or all of them, as from `onnxruntime.InferenceSession.run`."""
        if isinstance(output_names, str):
            raise TypeError(f"give the outputs as a list of names, such as [{output_names!r}], or None")
        for name in (wanted := list(output_names or self.outputs)):
            if name not in self.outputs:
                raise ValueError(f"the model has no output {name!r}; it gives {listed(self.outputs)}")
        feeds = check_inputs(self.inputs, self._defaults, input_feed)
        with self._operation():
            self._adopt_weights(feeds)
            try:
                values, reason = self._plan.run(feeds), ""
            except UnsuitableInput as cause:
                values, reason = feeds | self._whole().run(feeds), str(cause)
            self._why_last_run_was_on_host = reason
        return [values[name] for name in wanted]

    def report(self) -> Report:
        """Where each node runs, why if on the host, and each layer's cycles in the last run."""
        if self._why_last_run_was_on_host:
            return report_host_run(self._graph, self._backend, self._why_last_run_was_on_host)
        return report_plan(self._plan, self._backend)

    def __repr__(self) -> str:
        return f"<Model from {listed(self.inputs)} to {listed(self.outputs)} on {self._backend.description}>"

    def _whole(self) -> Session:
        graph = self._plan.graph
        if self._whole_session is None:
            self._whole_session = graph.session(graph.nodes, self.outputs)
        return self._whole_session

    def _adopt_weights(self, feeds: Mapping[str, Any]) -> None:
        """Weights that come as inputs count as constants for as long as they stay the same."""
        defaults = self._defaults.keys() & feeds.keys()
        same_weights = all(np.array_equal(feeds[name], value) for name, value in self._fed_weights.items())
        if not same_weights or defaults != self._fed_defaults:
            weights = {name: feeds[name].copy() for name in self._fed_weights}
            self._plan = Plan(
                Graph(self._graph.model, weights, defaults),
                self._backend.why_unsupported,
                self._compile_layers,
            )
            self._fed_weights, self._fed_defaults, self._whole_session = weights, defaults, None
