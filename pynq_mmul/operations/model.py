"""What `dev.load_model` returns."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..models.inputs import Input, check_inputs, listed, weights_among_inputs
from ..models.onnx_graph import OnnxGraph
from ..models.pipeline import Lane, run_overlapped
from ..models.plan import Plan, shapes_of
from ..models.planner import cached_plans
from ..models.reader import ModelSource, read_model
from ..models.report import Report
from ..models.reporter import report_plan
from ..support.locks import Result
from ..support.progress import Progress
from .open_device import OpenDevice

if TYPE_CHECKING:
    from ..files.photographs import Photograph
    from ..models.camera import CameraInput


class Model:
    """An ONNX model, shared between a device and onnxruntime on the host.

    It has a plan for each of the last few sets of shapes that it was fed. The first is made as it loads, for
    typical shapes, which prepares the weights for all of them.
    """

    def __init__(self, source: ModelSource, device: OpenDevice) -> None:
        self._device, self._backend = device, device.backend
        self._path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self._host_seconds: float | None = None  # of the last run
        self._spare_lanes: list[tuple[Lane, Lane]] = []  # of the last stream that ran to its end
        try:
            graph = OnnxGraph(read_model(source))
            self.inputs = {name: Input.declared_by(value) for name, value in graph.inputs.items()}
            self._adopt(graph)
            self._plan = self._plan_for(
                tuple((name, each.typical_shape) for name, each in self.inputs.items())
            )
        except ValueError as error:
            place = f"{self._path}: " if self._path else ""
            problem = "the model is damaged: a name is not text" if isinstance(error, UnicodeError) else error
            raise ValueError(f"{place}{problem}") from None
        self.outputs = list(graph.outputs)
        self.metadata = {entry.key: entry.value for entry in graph.model.metadata_props}
        self._defaults = {
            value.name: replace(Input.declared_by(value), optional=True)
            for value in graph.model.graph.input
            if value.name in graph.stored
        }
        self._fed_weights: dict[str, Any] = dict.fromkeys(weights_among_inputs(graph))

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs with these names, or all of them, as from `onnxruntime.InferenceSession.run`."""
        wanted = self.outputs if output_names is None else self._check_outputs(output_names)
        feeds = check_inputs(self.inputs, self._defaults, input_feed)
        values = self._device._operate(self._run_plan, feeds)
        self._host_seconds = self._device._last_host_seconds
        return [values[name] for name in wanted]

    def stream(self, feeds: Iterable[Mapping[str, Any]]) -> Generator[list[Any], None, None]:
        """Yields what `run(None, feed)` gives for each feed, in order, and keeps the device busy meanwhile.

        It takes a feed before it yields the outputs of the one before, and never reads further ahead.
        """
        if isinstance(feeds, Mapping):
            raise TypeError("a stream takes an iterable of input dicts; for one dict, use run")
        return self._stream(iter(feeds))

    def prepare(self, photograph: "Photograph") -> dict[str, np.ndarray]:
        """The feed for a file, a Pillow image or an RGB frame, fitted as the model's samples were."""
        return self.camera.feed(photograph)

    @cached_property
    def camera(self) -> "CameraInput":
        from ..models.camera import CameraInput  # needs Pillow, which a model of arrays does not

        return CameraInput.of(self.inputs, self.metadata)

    def report(self) -> Report:
        """Where the work runs, why if on the host, and what the last run took."""
        return report_plan(self._plan, self._backend, self._path, self._host_seconds)

    def __repr__(self) -> str:
        return f"<Model from {listed(self.inputs)} to {listed(self.outputs)} on {self._backend.description}>"

    def _check_outputs(self, names: Sequence[str]) -> list[str]:
        """As for onnxruntime, an empty list means all."""
        if isinstance(names, str):
            raise TypeError(f"give the outputs as a list of names, such as [{names!r}], or None")
        wanted = list(names)
        for name in wanted:
            if name not in self.outputs:
                raise ValueError(f"the model has no output {name!r}; it gives {listed(self.outputs)}")
        return wanted or self.outputs

    def _run_plan(self, feeds: Mapping[str, Any]) -> dict[Any, Any]:
        return self._choose_plan(feeds).run(feeds)

    def _stream(self, feeds: Iterable[Mapping[str, Any]]) -> Generator[list[Any], None, None]:
        host_seconds = 0.0

        def operate(work: Callable[[], Result]) -> Result:
            nonlocal host_seconds
            with Progress("model", self._plan.device_macs, "MAC"):
                result = self._device._operate(work)
            host_seconds += self._device._last_host_seconds
            return result

        checked = (check_inputs(self.inputs, self._defaults, feed) for feed in feeds)
        lanes = self._spare_lanes.pop() if self._spare_lanes else (Lane(), Lane())
        for count, values in enumerate(run_overlapped(checked, self._choose_plan, operate, lanes), 1):
            self._host_seconds = host_seconds / count  # an operation serves two feeds, so this is the mean
            yield [values[name] for name in self.outputs]
        self._spare_lanes = [lanes]

    def _choose_plan(self, feeds: Mapping[str, Any]) -> Plan:
        if self._fed_weights or self._defaults:
            self._adopt_fed_constants(feeds)
        self._plan = self._plan_for(shapes_of(self._graph, feeds))
        return self._plan

    def _adopt_fed_constants(self, feeds: Mapping[str, Any]) -> None:
        """Weights that come as inputs count as constants for as long as they stay the same.

        An input that has a default is a constant too, unless it is fed.
        """
        defaults = self._defaults.keys() & feeds.keys()
        same_weights = all(np.array_equal(feeds[name], value) for name, value in self._fed_weights.items())
        if not same_weights or defaults != self._defaults.keys() & self._graph.inputs.keys():
            weights = {name: feeds[name].copy() for name in self._fed_weights}
            self._fed_weights = dict.fromkeys(weights)  # no feed equals these, should this be interrupted
            self._adopt(OnnxGraph(self._graph.model, weights, defaults))
            self._fed_weights = weights

    def _adopt(self, graph: OnnxGraph) -> None:
        self._graph = graph
        self._plan_for = cached_plans(graph, self._backend)
