"""Collects the actions of a lowered model, and adds those that move tensors to the device and back."""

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
from .actions import Action, Key, Receive, Send
from .layout import Layout, channels_last
from .onnx_graph import Node, OnnxGraph, declare
from .values import Bytes, OnDevice, OnHost, Quantizer, Unrounded

# The device's copy takes so few channels one by one, from any layout. onnxruntime transposes more faster.
MAX_UNTRANSPOSED_CHANNELS = 8
FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class HostOperation:
    """A node for the host. Its first input is the result of the one before it."""

    operator: str
    operands: Sequence[str | np.ndarray] = ()  # its other inputs
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Unfinished:
    """Integers on the device, and what the host does to them, with their channels last, to get a tensor."""

    tensor: Tensor
    layout: Layout
    to_floats: Callable[[np.ndarray], np.ndarray] | None = None
    finish: Sequence[HostOperation] = ()  # for what depends on another tensor of the host


class Collector:
    """Holds the action that gives each tensor. At first those are the model's own nodes, on the host."""

    def __init__(self, graph: OnnxGraph, why_unsupported: Callable[[Layer], str | None]) -> None:
        self.graph = graph
        self.builder = Builder(why_unsupported)
        self.writers: dict[Key, Action] = dict(graph.writers.items())
        self.declarations: dict[str, onnx.ValueInfoProto] = {}  # of the host's tensors that the model lacks
        self.sizes: dict[str, np.ndarray] = {}  # fed to the host's new nodes, which so serve any shape
        self.rounded: dict[tuple[Unrounded, Quantizer], Bytes] = {}
        self._sent: dict[tuple[OnHost, int], Tensor] = {}
        self._names_taken: Counter[str] = Counter()

    def place(self, x: Bytes) -> OnDevice:
        """The tensor on the device, in any layout."""
        if isinstance(x, OnDevice):
            return x
        return OnDevice.with_channels_at(x.channel_axis, x.shape, self.to_device(x, x.channel_axis))

    def has_in_reach(self, x: Bytes, axis: int) -> bool:
        """Whether `to_device` needs no way round by the host."""
        return not isinstance(x, OnDevice) or x.view(axis) is not None

    def to_device(self, x: Bytes, axis: int) -> Tensor:
        """The tensor on the device, with its channels from this axis. The host may have to move them."""
        if isinstance(x, OnDevice):
            if view := x.view(axis):
                return view
            name = self._new_name("returned")
            self.publish(name, x)
            x = self.on_host(name, x.shape, x.dtype)
        assert isinstance(x, OnHost)
        if (x, axis) not in self._sent:
            self._sent[x, axis] = self._send(x, axis)
        return self._sent[x, axis]

    def image_on_device(self, x: Bytes) -> Tensor:
        """As (batch, height, width, channels). A single spatial axis becomes the width."""
        tensor = self.to_device(x, 1)
        if len(tensor.shape) == 4:
            return tensor
        image = tensor.reshaped((tensor.shape[0], 1, tensor.shape[1]))
        assert image is not None
        return image

    def on_host(self, name: str, shape: Shape, dtype: np.dtype) -> OnHost:
        """Bytes that one of the host's new nodes gives."""
        self.declarations[name] = declare(name, dtype, len(shape))
        return OnHost(shape, dtype, name)

    def publish(self, name: str, result: OnDevice | Unfinished) -> None:
        """Makes the device the source of the host's tensor `name`."""
        tensor, layout = result.tensor, result.layout
        to_floats = result.to_floats if isinstance(result, Unfinished) else None
        shape = layout.shape
        chain = list(result.finish) if isinstance(result, Unfinished) else []
        is_in_order = layout.inner == 1 or layout.channels == 1
        if not is_in_order or (chain and shape[-1] != layout.channels):
            shape = layout.outer, layout.inner, layout.channels
            sizes = self.graph.derived_name(name, "shape")
            self.sizes[sizes] = np.array(layout.shape, np.int64)
            chain.append(HostOperation("Transpose", attributes={"perm": [0, 2, 1]}))
            chain.append(HostOperation("Reshape", [sizes]))
        received = self._new_name("received") if chain else name
        self.writers[received] = Receive(tensor, shape, received, to_floats)
        self.declarations[received] = declare(received, FLOAT32 if to_floats else tensor.dtype, len(shape))
        self.add_host_nodes(received, chain, name)

    def add_host_nodes(self, name: str, chain: Sequence[HostOperation], output: str = "") -> str:
        """Adds nodes that start from the tensor `name`, and returns the name of their result."""
        for operation in chain:
            others = [item if isinstance(item, str) else self._store(item) for item in operation.operands]
            inputs = [name, *others]
            name = output if output and operation is chain[-1] else self._new_name(operation.operator)
            self.writers[name] = Node(
                helper.make_node(operation.operator, inputs, [name], **operation.attributes)
            )
        return name

    def _send(self, x: OnHost, axis: int) -> Tensor:
        order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
        is_by_planes = axis < len(x.shape) - 1 and not x.views and x.shape[axis] <= MAX_UNTRANSPOSED_CHANNELS
        if is_by_planes or axis == len(x.shape) - 1 or x.views:
            x = x.transposed(order)
        else:
            name = self.add_host_nodes(x.name, [HostOperation("Transpose", attributes={"perm": order})])
            x = OnHost(tuple(x.shape[each] for each in order), x.dtype, name)
        tensor = Tensor(channels_last(x.shape, len(x.shape) - 1), x.dtype, x.name)
        self.writers[tensor] = Send(x.name, x.views, tensor, is_by_planes)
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
