"""What a device makes of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.graph import Graph


class Executable(ABC):
    """A graph that is ready to run on a device, again and again. What it holds there goes when it does."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @abstractmethod
    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        """Sets `outputs` from `inputs`: arrays with the shapes and types of the graph's, and any strides.

        No output overlaps another array. The B of a graph that is one product may be `Weights`.
        It passes the multiply-accumulates that it has done to `support.progress.advance`.
        """

    @property
    def cycles(self) -> list[int] | None:
        """Those of each operation, if the device counts them. A repeated run is timed only the first time."""
        return None

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        """The outputs, in new arrays."""
        outputs = self.new_outputs()
        self.run(inputs, outputs)
        return outputs

    def new_slot(self) -> "Slot":
        """Room for one run that may overlap the host's work. It needs the device's lock."""
        return Slot(self)

    def new_outputs(self) -> list[np.ndarray]:
        return [np.empty(tensor.shape, tensor.dtype) for tensor in self.graph.outputs]


class Slot:
    """One run at a time, in four phases. A stream takes turns with two slots, to keep the device busy.

    `start` and `wait` each need an operation on the device, and any other work may come between them.
    `stage` and `collect` need no lock. This class is for devices that do all their work in `start`.
    """

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._inputs: Sequence[np.ndarray] = ()
        self._outputs: list[np.ndarray] = []

    def stage(self, inputs: Sequence[np.ndarray]) -> None:
        """Takes a copy of the inputs."""
        self._inputs = [x.copy(order="K") for x in inputs]

    def start(self) -> None:
        """Waits for whatever else runs on the device, and then starts this run."""
        self._outputs = self._executable(*self._inputs)

    def wait(self) -> None:
        """Returns when the run has ended. Its cycles count toward the operation that calls this."""

    def collect(self) -> list[np.ndarray]:
        """The outputs, in new arrays."""
        return self._outputs
