"""Runs of a graph on part of its batch."""

from functools import cache

from .graph import Graph
from .layers import Product
from .tensor import Tensor, View


def batched_tensors(graph: Graph) -> set[Tensor]:
    """The base tensors whose first axis is the batch, or none if the graph mixes its images.

    The others are inputs that all images share, through a broadcast view.
    """
    batch = graph.operations[0].output.shape[0]
    batched, shared = set(), set()
    used = [tensor for operation in graph.operations for tensor in (*operation.inputs, operation.output)]
    for tensor in [*used, *graph.outputs]:
        base = tensor.base
        stride = tensor.as_view().strides[0]
        if tensor.shape[0] != batch:
            return set()
        if stride == 0 and base in graph.inputs:
            shared.add(base)
        elif base.shape[0] == batch and stride * batch == base.pixels:
            batched.add(base)
        else:
            return set()
    rows_are_summed = any(
        isinstance(op.layer, Product) and len(op.input.shape) == 2 for op in graph.operations
    )
    return set() if shared & batched or rows_are_summed else batched


def with_batch(graph: Graph, batched: set[Tensor], batch: int) -> Graph:
    """The same layers on `batch` images. `batched` is from `batched_tensors`."""

    @cache
    def resized(tensor: Tensor) -> Tensor:
        if isinstance(tensor, View):
            view = tensor.with_owner(resized(tensor.base))
            return view.with_pixels((batch, *tensor.shape[1:-1]), tensor.strides)
        if tensor in batched:
            return Tensor((batch, *tensor.shape[1:]), tensor.dtype, tensor.name)
        return tensor

    return graph.with_tensors(resized)
