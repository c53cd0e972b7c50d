"""Collects the operations of a graph, and refuses those that the device cannot run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .epilogue import Epilogue
from .graph import Operation
from .layers import Elementwise, Layer
from .tensor import Shape, Tensor


class Unsupported(Exception):
    """Says why something cannot run on the device, in words for a report."""


@dataclass(frozen=True)
class Piece:
    """A layer that gives some of a result's pixels, or all of them."""

    layer: Layer
    input: Tensor
    pixels: tuple[slice, ...] = ()  # indexes the result
    right: Tensor | None = None


class Builder:
    def __init__(self, why_unsupported: Callable[[Layer], str | None]) -> None:
        self._why_unsupported = why_unsupported
        self.operations: list[Operation] = []
        self.constants: dict[Tensor, np.ndarray] = {}  # inputs whose values are known already
        self.name = ""  # what new tensors are called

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

    def assemble(self, pieces: Sequence[Piece], shape: Shape, epilogue: Epilogue | None = None) -> Tensor:
        """A new tensor that the pieces fill. An `epilogue` takes the place of their own."""
        result = self.new_tensor(shape, (epilogue or pieces[0].layer.epilogue).result_dtype)
        for piece in pieces:
            layer = replace(piece.layer, epilogue=epilogue) if epilogue else piece.layer
            target = result[piece.pixels] if piece.pixels else result
            self.add(Operation(layer, piece.input, target, right=piece.right))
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
