"""The actions of a lowered model besides the host's nodes: operations, and moving tensors to and from them.

Like a node, each lists its `inputs` and `outputs`. The host's tensors go by their names in ONNX, and the
device's by the `Tensor` that owns their memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.graph import Operation
from ..graph.tensor import Shape, Tensor
from .onnx_graph import Node

Key = str | Tensor


@dataclass(frozen=True, eq=False)
class Compute:
    """All the operations that write one tensor. They must run in the same start."""

    operations: list[Operation]
    nodes: list[Node]  # that they stand for

    @property
    def inputs(self) -> list[Tensor]:
        return list(dict.fromkeys(x.base for operation in self.operations for x in operation.inputs))

    @property
    def outputs(self) -> list[Tensor]:
        return [self.operations[0].output.base]


@dataclass(frozen=True, eq=False)
class Send:
    """Views a tensor of the host as an input of the device."""

    name: str
    views: Sequence[Callable[[np.ndarray], np.ndarray]]
    tensor: Tensor
    is_by_planes: bool  # the view is a transposed one, of an array with a plane for each channel

    @property
    def inputs(self) -> list[str]:
        return [self.name]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.tensor]

    def apply(self, array: np.ndarray) -> np.ndarray:
        for view in self.views:
            array = view(array)
        return array if array.shape == self.tensor.shape else array.reshape(self.tensor.shape)


@dataclass(frozen=True, eq=False)
class Receive:
    """Gives the host an output of the device, in some shape."""

    tensor: Tensor
    shape: Shape
    name: str
    to_floats: Callable[[np.ndarray], np.ndarray] | None = None  # of sums; NumPy is cheaper than a session

    def apply(self, array: np.ndarray) -> np.ndarray:
        return (self.to_floats(array) if self.to_floats else array).reshape(self.shape)

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensor.base]

    @property
    def outputs(self) -> list[str]:
        return [self.name]


Action = Node | Compute | Send | Receive
