"""A graph: operations in the order to run them, from input tensors to output tensors."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .epilogue import Epilogue
from .layers import Layer, Multiply, Product
from .tensor import CHANNEL_ALIGNMENT, Shape, Tensor, View


@dataclass(frozen=True, eq=False)
class Operation:
    """A layer applied to tensors, any of which may be a view. Its output overlaps none of the others."""

    layer: Layer
    input: Tensor
    output: Tensor
    residual: Tensor | None = None  # what the epilogue's `Residual` adds, in the output's shape
    right: Tensor | None = None  # the second operand of a `Product` or a `Multiply`

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in (self.input, self.residual, self.right) if tensor is not None]

    @property
    def macs(self) -> int:
        return self.output.pixels * self.output.channels * self.layer.macs_per_sum

    def with_tensors(self, substitute: Callable[[Tensor], Tensor]) -> "Operation":
        residual = None if self.residual is None else substitute(self.residual)
        right = None if self.right is None else substitute(self.right)
        return Operation(self.layer, substitute(self.input), substitute(self.output), residual, right)


def apply(
    layer: Layer, x: Tensor, name: str, residual: Tensor | None = None, right: Tensor | None = None
) -> Operation:
    """An operation that writes a new tensor, which is called `name`."""
    output = Tensor(layer.output_shape(x.shape), layer.epilogue.result_dtype, name)
    return Operation(layer, x, output, residual, right)


@dataclass(frozen=True, eq=False)
class Graph:
    """Each value is written once, before it is read. Several operations may each write a view of one tensor.

    The inputs are whole tensors, and the outputs may be views. No tensor is empty.
    """

    inputs: Sequence[Tensor]
    operations: Sequence[Operation]
    outputs: Sequence[Tensor]
    # Inputs whose arrays will mostly be transposed views, with a plane for each channel. It is only a hint.
    channels_first: Collection[Tensor] = ()

    @property
    def is_one_product(self) -> bool:
        """Whether it is a graph such as `product_graph` gives."""
        if len(self.operations) != 1:
            return False
        operation = self.operations[0]
        return (
            isinstance(operation.layer, Product)
            and not operation.layer.transposed
            and operation.output is operation.output.base
            and list(self.inputs) == [operation.input, operation.right]
            and list(self.outputs) == [operation.output]
        )

    def tensors(self) -> Iterator[Tensor]:
        """Every use of a tensor, so some come more than once."""
        yield from self.inputs
        for operation in self.operations:
            yield from operation.inputs
            yield operation.output
        yield from self.outputs

    def with_tensors(self, substitute: Callable[[Tensor], Tensor]) -> "Graph":
        operations = [operation.with_tensors(substitute) for operation in self.operations]
        inputs, outputs, channels_first = (
            [substitute(tensor) for tensor in tensors]
            for tensors in (self.inputs, self.outputs, self.channels_first)
        )
        return Graph(inputs, operations, outputs, channels_first)

    def check(self) -> None:
        """Raises ValueError if the graph breaks a rule that devices rely on."""
        written = set(self.inputs)
        for operation in self.operations:
            for tensor in operation.inputs:
                if tensor.base not in written:
                    raise ValueError(f"{tensor.name} is read before it is written")
            if problem := _problem_with(operation) or _problem_with_depth(operation, self.inputs):
                raise ValueError(f"in the operation that writes {operation.output.name}, {problem}")
            written.add(operation.output.base)


def product_graph(
    a_shape: Shape, a_dtype: np.dtype, columns: int, b_dtype: np.dtype, epilogue: Epilogue
) -> Graph:
    """`A @ B`, for two matrices or two equally long stacks."""
    a = Tensor(a_shape, a_dtype, "A")
    b = Tensor((*a_shape[:-2], a.channels, columns), b_dtype, "B")
    layer = Product(input_dtype=a_dtype, channels=a.channels, columns=columns, epilogue=epilogue)
    operation = apply(layer, a, "the product", right=b)
    return Graph([a, b], [operation], [operation.output])


def with_transposed_b(graph: Graph) -> Graph:
    """The same one product, which takes B with its last two axes swapped."""
    (operation,) = graph.operations
    a, b = graph.inputs
    assert isinstance(operation.layer, Product)
    swapped = Tensor((*b.shape[:-2], b.shape[-1], b.shape[-2]), b.dtype, b.name)
    layer = replace(operation.layer, transposed=True)
    return Graph([a, swapped], [replace(operation, layer=layer, right=swapped)], graph.outputs)


def _problem_with(operation: Operation) -> str | None:
    layer = operation.layer
    x = operation.input
    y = operation.output
    residual = operation.residual
    if (x.channels, x.dtype) != (layer.channels, layer.input_dtype):
        return f"the layer takes {layer.channels} channels of {layer.input_dtype}, and not {x.name}"
    if (y.shape, y.dtype) != (layer.output_shape(x.shape), layer.epilogue.result_dtype):
        return f"the layer gives {layer.output_shape(x.shape)} of {layer.epilogue.result_dtype}"
    if min(*x.shape, *y.shape) < 1:
        return "a tensor is empty"
    if (residual is None) != (layer.epilogue.residual is None):
        return "a residual needs both its tensor and its place in the epilogue"
    if residual is not None and residual.shape != y.shape:
        return f"the residual has the shape {residual.shape}, and not {y.shape}"
    if any(isinstance(tensor, View) and not tensor.is_aligned for tensor in (*operation.inputs, y)):
        return f"a view cuts the channels between multiples of {CHANNEL_ALIGNMENT}"
    return _problem_with_right(operation)


def _problem_with_right(operation: Operation) -> str | None:
    layer = operation.layer
    x = operation.input
    right = operation.right
    if not isinstance(layer, Product | Multiply):
        return None if right is None else "the layer takes no second operand"
    if operation.residual is not None:
        return "a layer with a second operand takes no residual"
    wanted = x.shape
    if isinstance(layer, Product):
        if len(x.shape) > 3:
            return "a product takes matrices, or stacks of them with one axis"
        matrix = (layer.columns, layer.channels) if layer.transposed else (layer.channels, layer.columns)
        wanted = (*x.shape[:-2], *matrix)
    return None if right is not None and right.shape == wanted else f"the second operand must be of {wanted}"


def _problem_with_depth(operation: Operation, inputs: Sequence[Tensor]) -> str | None:
    """Whatever a device writes in the padding of a pixel would count toward a product's sums."""
    is_computed = isinstance(operation.layer, Product) and operation.input not in inputs
    if is_computed and operation.input.channels % CHANNEL_ALIGNMENT:
        return f"a product's first operand must be an input, or a multiple of {CHANNEL_ALIGNMENT} wide"
    return None
