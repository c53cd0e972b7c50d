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
        """Those of each operation in the last run, if the device counts them."""
        return None

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        """The outputs, in new arrays."""
        outputs = self.new_outputs()
        self.run(inputs, outputs)
        return outputs

    def new_outputs(self) -> list[np.ndarray]:
        return [np.empty(tensor.shape, tensor.dtype) for tensor in self.graph.outputs]
