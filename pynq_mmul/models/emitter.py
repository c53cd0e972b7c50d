"""Collects the steps of a lowered model, and adds those that move tensors between the host and the device."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.builder import Builder
from ..graph.layers import Layer
from ..graph.tensor import Shape, Tensor
from .layout import Layout, channels_last
from .onnx_graph import Node, OnnxGraph, declare
from .steps import Key, Receive, Send, Step
from .values import Bytes, OnDevice, OnHost

# The device's own copy takes so few channels one by one, from any layout. onnxruntime transposes more faster.
MAX_UNTRANSPOSED_CHANNELS = 8


@dataclass(frozen=True)
class HostOperation:
    """A node for the host. Its first input is the result of the one before it, unless it `takes_last`."""

    operator: str
    operands: Sequence[str | np.ndarray] = ()  # its other inputs
    attributes: Mapping[str, Any] = field(default_factory=dict)
    takes_last: bool = False


@dataclass(frozen=True)
class RawSums:
    """int32 sums on the device, and what the host does to them, with their channels last, to get a tensor."""

    tensor: Tensor
    layout: Layout
    finish: Sequence[HostOperation] = ()


class Emitter:
    """Steps that no output needs cost nothing, since the split leaves them out."""

    def __init__(self, graph: OnnxGraph, why_unsupported: Callable[[Layer], str | None]) -> None:
        self.graph, self.builder = graph, Builder(why_unsupported)
        self.writers: dict[Key, Step] = dict(graph.writers.items())
        self.declarations: dict[str, onnx.ValueInfoProto] = {}  # of the host's tensors that the model lacks
        self.sizes: dict[str, np.ndarray] = {}  # fed to the host's new nodes, which so serve any shape
        self._sent: dict[tuple[OnHost, int], Tensor] = {}
        self._names_taken: Counter[str] = Counter()

    def place(self, x: Bytes) -> OnDevice:
        """The tensor on the device, in any layout."""
        if isinstance(x, OnDevice):
            return x
        return OnDevice.with_channels_at(x.channel_axis, x.shape, self.fetch(x, x.channel_axis))

    def can_fetch(self, x: Bytes, axis: int) -> bool:
        """Whether `fetch` needs no way round by the host."""
        return not isinstance(x, OnDevice) or x.view(axis) is not None

    def fetch(self, x: Bytes, axis: int) -> Tensor:
        """The tensor on the device, with its channels from this axis. The host may have to move them."""
        if isinstance(x, OnDevice):
            if view := x.view(axis):
                return view
            name = self._new_name("returned")
            self.publish(name, x.tensor, x.layout)
            x = self.on_host(name, x.shape, x.dtype)
        assert isinstance(x, OnHost)
        if (x, axis) not in self._sent:
            self._sent[x, axis] = self._send(x, axis)
        return self._sent[x, axis]

    def fetch_image(self, x: Bytes) -> Tensor:
        """As (batch, height, width, channels). A single spatial axis becomes the width."""
        tensor = self.fetch(x, 1)
        if len(tensor.shape) == 4:
            return tensor
        image = tensor.reshaped((tensor.shape[0], 1, tensor.shape[1]))
        assert image is not None
        return image

    def on_host(self, name: str, shape: Shape, dtype: np.dtype) -> OnHost:
        """Bytes that one of the host's new nodes gives."""
        self.declarations[name] = declare(name, dtype, len(shape))
        return OnHost.whole(name, shape, dtype)

    def publish(
        self, name: str, tensor: Tensor, layout: Layout, finish: Sequence[HostOperation] = ()
    ) -> None:
        """Makes the device the source of the host's tensor `name`."""
        shape, chain = layout.shape, list(finish)
        is_in_order = layout.inner == 1 or layout.channels == 1
        is_reduced = tensor.pixels > layout.outer * layout.inner  # by `finish`
        if not is_in_order or is_reduced or (finish and shape[-1] != layout.channels):
            shape = layout.outer, tensor.pixels // layout.outer, layout.channels
            sizes = self.graph.derived_name(name, "shape")
            self.sizes[sizes] = np.array(layout.shape, np.int64)
            chain += [
                HostOperation("Transpose", attributes={"perm": [0, 2, 1]}),
                HostOperation("Reshape", [sizes]),
            ]
        received = self._new_name("received") if chain else name
        self.writers[received] = Receive(tensor, shape, received)
        self.declarations[received] = declare(received, tensor.dtype, len(shape))
        self.add_host_nodes(received, chain, name)

    def add_host_nodes(self, name: str, chain: Sequence[HostOperation], output: str = "") -> str:
        """Adds nodes that start from the tensor `name`, and returns the name of their result."""
        for operation in chain:
            others = [item if isinstance(item, str) else self._store(item) for item in operation.operands]
            inputs = [*others, name] if operation.takes_last else [name, *others]
            name = output if output and operation is chain[-1] else self._new_name(operation.operator)
            self.writers[name] = Node(
                helper.make_node(operation.operator, inputs, [name], **operation.attributes)
            )
        return name

    def _send(self, x: OnHost, axis: int) -> Tensor:
        if axis != len(x.shape) - 1:
            order = [*(each for each in range(len(x.shape)) if each != axis), axis]
            if x.views or x.shape[axis] <= MAX_UNTRANSPOSED_CHANNELS:
                x = x.transposed(order)
            else:
                name = self.add_host_nodes(x.name, [HostOperation("Transpose", attributes={"perm": order})])
                x = OnHost.whole(name, tuple(x.shape[each] for each in order), x.dtype)
        tensor = Tensor(channels_last(x.shape, len(x.shape) - 1), x.dtype, x.name)
        self.writers[tensor] = Send(x.name, x.source_shape, x.views, tensor)
        return tensor

    def _store(self, value: np.ndarray) -> str:
        name = self._new_name("constant")
        self.writers[name] = Node(
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
        )
        return name

    def _new_name(self, role: str) -> str:
        stem = self.builder.name
        self._names_taken[stem] += 1
        return self.graph.derived_name(stem, f"{role}{self._names_taken[stem]}")
