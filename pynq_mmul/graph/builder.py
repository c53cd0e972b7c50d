"""Collects the operations of a graph, and refuses those that the device cannot run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from .epilogue import Epilogue
from .graph import Operation
from .layers import Elementwise, Layer
from .tensor import Shape, Tensor


class Unsupported(Exception):
    """Says why something cannot run on the device, in words for a report."""


@dataclass(frozen=True)
class Region:
    """A layer that gives some of a result's pixels, or all of them."""

    layer: Layer
    input: Tensor
    pixels: tuple[slice, ...] = ()  # indexes the result
    right: Tensor | None = None


class Builder:
    """Adds operations in the order to run them, and makes the tensors that they write."""

    def __init__(self, why_unsupported: Callable[[Layer], str | None]) -> None:
        self._why_unsupported = why_unsupported
        self.operations: list[Operation] = []
        self.constants: dict[Tensor, np.ndarray] = {}  # inputs whose values are known already
        self.name = ""  # what new tensors are called

    def begin(self, name: str) -> list[Operation]:
        """Starts a new list of operations, whose tensors are called `name`, and returns it."""
        self.name, self.operations = name, []
        return self.operations

    @contextmanager
    def naming(self, name: str) -> Iterator[None]:
        outer, self.name = self.name, name
        try:
            yield
        finally:
            self.name = outer

    def new_tensor(self, shape: Shape, dtype: np.dtype) -> Tensor:
        return Tensor(shape, dtype, self.name)

    def constant(self, values: np.ndarray) -> Tensor:
        tensor = self.new_tensor(values.shape, values.dtype)
        self.constants[tensor] = values
        return tensor

    def require(self, layer: Layer) -> None:
        if reason := self._why_unsupported(layer):
            raise Unsupported(reason)

    def add(self, operation: Operation) -> None:
        self.require(operation.layer)
        self.operations.append(operation)

    def apply(self, layer: Layer, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """The layer's result, in a new tensor."""
        result = self.new_tensor(layer.output_shape(x.shape), layer.epilogue.result_dtype)
        self.add(Operation(layer, x, result, residual))
        return result

    def assemble(self, regions: Sequence[Region], shape: Shape, epilogue: Epilogue | None = None) -> Tensor:
        """A new tensor that the regions fill. An `epilogue` takes the place of their own."""
        result = self.new_tensor(shape, (epilogue or regions[0].layer.epilogue).result_dtype)
        for region in regions:
            layer = replace(region.layer, epilogue=epilogue) if epilogue else region.layer
            target = result[region.pixels] if region.pixels else result
            self.add(Operation(layer, region.input, target, right=region.right))
        return result

    def copy(self, x: Tensor, target: Tensor) -> None:
        self.add(Operation(copying(x), x, target))

    def look_up(self, x: Tensor, table: np.ndarray) -> Tensor:
        return self.apply(copying(x, table), x)


def copying(x: Tensor, table: np.ndarray | None = None) -> Elementwise:
    """The layer that gives a tensor's bytes as they are, or through a table."""
    return Elementwise(
        input_dtype=x.dtype, channels=x.channels, epilogue=Epilogue(dtype=x.dtype, table=table)
    )
