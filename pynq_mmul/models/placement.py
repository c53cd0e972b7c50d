"""Keeps track of which of a model's tensors are on the device, and adds the steps that move them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from .graph import Graph, Node
from .patterns import Unsupported
from .steps import Step, ToDevice, ToHost

# An operator for the host, its inputs after the first, and its attributes.
HostOperation = tuple[str, Sequence[str | np.ndarray], dict[str, Any]]


@dataclass(frozen=True)
class Layout:
    """How a model's tensor relates to the device's, which always has four axes and its channels last."""

    rank: int = 2  # 3 or 4 for an image, whose channels come first in the model
    like: str = ""  # for rows of any rank: a host tensor with the same leading axes

    @property
    def is_image(self) -> bool:
        return self.rank > 2


@dataclass(frozen=True)
class Placed:
    """A tensor on the device."""

    name: str
    dtype: np.dtype
    channels: int
    layout: Layout


class Placement:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.writers: dict[str, Step] = dict(graph.writers)  # the step that now gives each tensor
        self.placed: dict[str, Placed] = {}  # the model's tensors that layers give
        self._sent: dict[tuple[str, int], str] = {}
        self.new_name = graph.new_name

    def fetch(self, name: str, dtype: np.dtype, channels: Any, rank: int = 2) -> Placed:
        """A tensor on the device as an image of this rank, or as rows. The host sends it if need be."""
        known = self.placed.get(name)
        if known and (known.layout.rank, known.channels) == (rank, channels):
            return known
        if not (isinstance(channels, int) and channels):
            raise Unsupported("the model leaves its number of channels open")
        if self._graph.is_constant(name):
            raise Unsupported("its input is a constant")
        if (name, rank) not in self._sent:
            last = (
                self.on_host(name, ("Transpose", [], {"perm": [0, *range(2, rank), 1]})) if rank > 2 else name
            )
            sent = self._sent[name, rank] = self.new_name(name)
            self.writers[sent] = ToDevice(last, sent)
        return Placed(self._sent[name, rank], dtype, channels, Layout(rank, "" if rank > 2 else name))

    def publish(self, name: str, tensor: Placed, *finish: HostOperation) -> None:
        """Makes `tensor` the source of the model's `name`. The host may finish it, with its channels last."""
        graph, layout, shape = self._graph, tensor.layout, self._graph.shapes[name]
        if layout.is_image:
            finish = (*finish, ("Transpose", [], {"perm": [0, layout.rank - 1, *range(1, layout.rank - 1)]}))
            shape = (shape[0], *shape[2:], shape[1]) if shape else ()
        received = self.new_name(name) if finish else name
        graph.types[received], graph.shapes[received] = f"tensor({tensor.dtype})", shape
        self.writers[received] = ToHost(tensor.name, received, layout.rank, layout.like)
        self.on_host(received, *finish, output=name)
        if tensor.dtype.itemsize == 1:
            self.placed[name] = tensor

    def on_host(self, name: str, *operations: HostOperation, output: str = "") -> str:
        """Adds a chain of nodes that starts from a tensor, and returns the name of its result."""
        for count, (operator, operands, attributes) in enumerate(operations, 1):
            inputs = [name, *(item if isinstance(item, str) else self._store(item) for item in operands)]
            name = output if output and count == len(operations) else self.new_name(operator)
            self.writers[name] = Node(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _store(self, value: np.ndarray) -> str:
        name = self.new_name("constant")
        self._graph.initializers[name] = numpy_helper.from_array(value, name)
        return name
