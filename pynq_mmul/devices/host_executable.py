"""Runs a graph one operation at a time: the device multiplies, and NumPy does the rest."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.graph import Graph, Operation
from ..graph.layers import Convolution, Multiply, Product
from ..graph.tensor import Tensor
from .executable import Executable
from .host_layers import HostConvolution, multiply_elements, pool

if TYPE_CHECKING:
    from .backend import Backend


class HostExecutable(Executable):
    """Any graph on a host device. A tensor's array lives from its first writer to its last reader."""

    def __init__(self, backend: "Backend", graph: Graph) -> None:
        super().__init__(graph)
        self._backend = backend
        self._convolutions = {
            operation: HostConvolution.shared(backend, operation.layer)
            for operation in graph.operations
            if isinstance(operation.layer, Convolution)
        }
        self._last_reader = {
            tensor.base: operation for operation in graph.operations for tensor in operation.inputs
        }
        for tensor in graph.outputs:
            self._last_reader.pop(tensor.base, None)

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        memory = dict(zip(self.graph.inputs, inputs, strict=True))
        for operation in self.graph.operations:
            base = operation.output.base
            if base not in memory:
                memory[base] = np.empty(base.shape, base.dtype)
            self._run_operation(operation, memory)
            for tensor in operation.inputs:
                if self._last_reader.get(tensor.base) is operation:
                    memory.pop(tensor.base, None)
        for tensor, output in zip(self.graph.outputs, outputs, strict=True):
            output[...] = _array_of(tensor, memory)

    def _run_operation(self, operation: Operation, memory: dict[Tensor, np.ndarray]) -> None:
        layer, target = operation.layer, _array_of(operation.output, memory)
        x, *others = (_array_of(tensor, memory) for tensor in operation.inputs)
        second = others[0] if others else None  # a residual, or else a second operand
        out = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        if isinstance(layer, Product):
            b = others[0].swapaxes(-1, -2) if layer.transposed else others[0]
            self._backend.run_product(x, b, layer.epilogue, out)
        elif isinstance(layer, Multiply):
            multiply_elements(layer, x, others[0], out)
        elif isinstance(layer, Convolution):
            self._convolutions[operation].run(x, second, out)
        else:
            pool(layer, x, second, out)
        if out is not target:
            target[...] = out


def _array_of(tensor: Tensor, memory: dict[Tensor, np.ndarray]) -> np.ndarray:
    if tensor is tensor.base:
        return memory[tensor]
    memory[tensor.base] = np.ascontiguousarray(memory[tensor.base])  # an input may have any strides
    return tensor.within(memory[tensor.base])
