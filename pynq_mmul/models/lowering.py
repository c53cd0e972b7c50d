"""Turns each quantised operation of a graph into a layer, or notes why it stays on the host."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from ..graph.epilogue import INT32, MAX_MULTIPLIER, MAX_SCALE, RESIDUAL_SHIFT, Epilogue, Residual
from ..graph.layers import (
    AveragePool,
    Convolution,
    Elementwise,
    Layer,
    MaxPool,
    Window,
)
from .axes import read_axes
from .graph import Dimensions, Graph, Node, ancestors
from .patterns import (
    INTEGER_OPERATORS,
    POOLS,
    PRODUCTS,
    RESHAPES,
    Operation,
    Quantized,
    Unsupported,
    find_operation,
    require_constant,
)
from .placement import HostOperation, Layout, Placed, Placement
from .steps import DeviceLayer
from .tables import EVERY_BYTE, Source, Tables, is_identity
from .windows import image_size, read_window

MIN_PAD_OPSET = 11  # Pad takes its value from a tensor
MAX_BIAS_ERROR = 1 / 16  # in steps of the result
READ_RESHAPED = "the device reshapes a tensor only for a matrix product"


class Lowering:
    """Gives every tensor that it can a layer. Whichever of them the outputs do not need are dropped later."""

    def __init__(self, graph: Graph, why_unsupported: Callable[[Layer], str | None]) -> None:
        self._graph, self._why_unsupported = graph, why_unsupported
        self._tables = Tables(graph)
        self.placement = Placement(graph)
        self.reasons: dict[Node, str] = {}
        # Images that the model has reshaped, with their spatial sizes. Only a matrix product reads these.
        self._reshaped: dict[str, tuple[Placed, tuple[Any, ...]]] = {}
        for node in ancestors(graph.outputs, graph.writers.get):
            try:
                self._lower(node)
            except Unsupported as reason:
                self.reasons[node] = str(reason)

    def _lower(self, node: Node) -> None:
        before = self._tables.source(node.input(0)) if node.operator in RESHAPES else None
        if source := self._tables.follow(node, before is not None and self._image(before.root) is not None):
            if self._graph.byte_type(node.outputs[0]):
                self._table(node.outputs[0], source)
        elif operation := find_operation(self._graph, node):
            if operation.operator in PRODUCTS:
                self._product(operation)
            elif operation.output is None:
                raise Unsupported("its result is not quantised")
            elif operation.operator in POOLS:
                self._pool(operation, operation.output)
            else:
                self._sum(operation, operation.output)

    def _product(self, operation: Operation) -> None:
        (x, w), attributes = operation.inputs, operation.attributes
        weights = require_constant(self._graph, w.name, "its second operand")
        if not weights.size:
            raise Unsupported("it has no weights")
        if operation.operator == "Conv":
            column_axis = 0
            source, window, kernel = self._convolution_input(operation, weights)
        else:
            if weights.ndim != 2 or attributes.get("transA"):
                raise Unsupported("its weights are not one matrix, or its input is transposed")
            column_axis = 0 if attributes.get("transB") else 1
            source, window, kernel = self._matrix_input(operation, weights.T if column_axis else weights)
        columns = len(kernel)
        if w.axis is not None and w.scales.size > 1 and w.axis % weights.ndim != column_axis:
            raise Unsupported("its weights have a scale for each input, not for each output")
        scale = x.scale * _per_column(w.scales, columns) * np.float32(attributes.get("alpha", 1))
        zero_points = _per_column(w.zero_points, columns)
        bias = _bias_in_sums(operation, scale)

        if operation.nodes[0].operator in PRODUCTS and not _epilogue_suffices(operation, scale, bias):
            operation = replace(operation, nodes=operation.nodes[:1], output=None)

        finish: list[HostOperation] = []
        if operation.run_time_zero_point:  # the device takes it as zero, and the host makes up for that
            sums = kernel.sum((1, 2, 3), dtype=INT32) - kernel[0].size * zero_points.astype(INT32)
            to_int32: HostOperation = ("Cast", [], {"to": TensorProto.INT32})
            excess = self.placement.on_host(operation.run_time_zero_point, to_int32, ("Mul", [sums], {}))
            finish = [("Sub", [excess], {})]
        elif operation.output is None and operation.nodes[0].operator not in INTEGER_OPERATORS:
            finish = [("Cast", [], {"to": TensorProto.FLOAT}), ("Mul", [scale], {})]
            if bias is not None:
                finish.append(("Add", [(bias * scale).astype(np.float32)], {}))
        layer = self._layer(
            Convolution,
            source,
            _requantize(operation, operation.output, scale, bias) if operation.output else Epilogue(),
            window=window,
            weights=kernel.transpose(2, 3, 1, 0),
            weight_zero_point=zero_points,
            input_zero_point=x.zero_point,
        )
        self.placement.publish(operation.result, self._add(layer, operation.nodes, source), *finish)

    def _convolution_input(
        self, operation: Operation, weights: np.ndarray
    ) -> tuple[Placed, Window, np.ndarray]:
        """The input, the window, and the weights as (outputs, inputs, rows, columns)."""
        x, rank, groups = operation.inputs[0], weights.ndim, operation.attributes.get("group", 1)
        window, name = read_window(operation.attributes, weights.shape[2:], self._shape(x)), x.name
        if groups < 1 or len(weights) % groups:
            raise Unsupported("its groups do not divide its channels")
        if operation.run_time_zero_point and any(window.padding):
            if self._graph.opset < MIN_PAD_OPSET:
                raise Unsupported("its padding can change from run to run")
            pads = np.zeros((2, rank), np.int64)
            pads[:, 2:] = np.reshape(window.padding, (2, 2))[:, 4 - rank :]
            name = self.placement.on_host(name, ("Pad", [pads.ravel(), operation.run_time_zero_point], {}))
            window = replace(window, padding=(0, 0, 0, 0))
        source = self.placement.fetch(name, x.dtype, weights.shape[1] * groups, rank)
        return source, window, weights.reshape(*weights.shape[:2], *window.kernel)

    def _matrix_input(self, operation: Operation, rows: np.ndarray) -> tuple[Placed, Window, np.ndarray]:
        """The same for a matrix product. That of a flattened image is a convolution over all of it."""
        x, (columns, depth) = operation.inputs[0], rows.shape
        if x.name in self._reshaped and (operation.operator == "Gemm" or len(self._shape(x)) == 2):
            image, size = self._reshaped[x.name]
            if all(isinstance(length, int) for length in size) and image.channels * math.prod(size) == depth:
                window = read_window({}, size, ())
                return replace(image, layout=Layout()), window, rows.reshape(columns, -1, *window.kernel)
        return self.placement.fetch(x.name, x.dtype, depth), Window(), rows[..., None, None]

    def _pool(self, operation: Operation, y: Quantized) -> None:
        (x,), attributes, node = operation.inputs, operation.attributes, operation.nodes[0]
        shape, flattened = self._shape(x), operation.reshaped
        if len(node.outputs) > 1:
            raise Unsupported("it also gives the places of its maxima")
        if operation.operator == "ReduceMean":
            axes, rank = attributes.get("axes", self._graph.constant(node.input(1))), len(shape)
            if axes is None or rank < 3 or sorted(np.mod(axes, rank)) != list(range(2, rank)):
                raise Unsupported("it is not the mean over an image")
            flattened |= not attributes.get("keepdims", 1)
        windowed = "kernel_shape" in attributes
        kernel = attributes["kernel_shape"] if windowed else image_size(shape)
        window = read_window(attributes, kernel, shape)
        source = self.placement.fetch(x.name, x.dtype, self._channels(x.name, 1), len(kernel) + 2)
        scale = np.full(source.channels, x.scale)
        if operation.operator == "MaxPool":
            if self._graph.spatial_size(x.name):
                axes = read_axes(attributes, kernel, image_size(shape))
                if not all(axis.pixels_seen(with_padding=False).all() for axis in axes):
                    raise Unsupported("a window holds nothing but padding")
            epilogue = _requantize(operation, y, scale, np.full(source.channels, -x.zero_point))
            if (x.scale, x.zero_point, x.dtype) == (y.scale, y.zero_point, y.dtype):
                epilogue = Epilogue(dtype=y.dtype, table=epilogue.table)
            layer = self._layer(MaxPool, source, epilogue, window=window)
        else:
            counted = read_window(attributes | {"ceil_mode": 0}, kernel, shape).padding
            if window.padding != (counted if attributes.get("count_include_pad") else (0, 0, 0, 0)):
                raise Unsupported("it divides by fewer pixels at the edges")
            epilogue = _requantize(operation, y, scale / np.float32(math.prod(kernel)), None)
            layer = self._layer(AveragePool, source, epilogue, window=window, input_zero_point=x.zero_point)
        result = self._add(layer, operation.nodes, source)
        if flattened:
            self._reshaped[y.name] = result, self._size(node.outputs[0]) if windowed else (1,)
            self.reasons[node] = READ_RESHAPED
        else:
            self.placement.publish(y.name, result)

    def _sum(self, operation: Operation, y: Quantized) -> None:
        if len(operation.inputs) != 2:
            raise Unsupported("it does not add two tensors")
        graph, placed = self._graph, self.placement.placed
        x, r = sorted(
            operation.inputs, key=lambda item: (graph.is_constant(item.name), item.name not in placed)
        )
        source, addend = self._fetch_any(x.name, x.dtype), graph.constant(r.name)
        if addend is not None:
            trailing = (1,) * (source.layout.rank - 2)
            fits = addend.ndim <= max(1, len(self._shape(x))) and addend.size == source.channels
            if not (fits and addend.shape[-1 - len(trailing) :] == (source.channels, *trailing)):
                raise Unsupported("it adds a constant that is not one value for each channel")
            other, addend = self.placement.new_name(r.name), addend.ravel()
        elif _may_broadcast(self._shape(x), self._shape(r)):
            raise Unsupported("its inputs may differ in shape")
        else:
            other = self.placement.fetch(r.name, r.dtype, source.channels, source.layout.rank).name
        theirs, ours = (round(float(item.scale) / float(y.scale) * 2**RESIDUAL_SHIFT) for item in (r, x))
        if max(ours, theirs) >= MAX_MULTIPLIER:
            raise Unsupported("the scale of an input is 64 times that of its result, or more")
        epilogue = Epilogue(
            bias=np.full(source.channels, -x.zero_point, INT32),
            zero_point=x.zero_point,
            dtype=x.dtype,
            residual=Residual(r.dtype, r.zero_point, theirs, ours, y.zero_point, y.dtype),
            table=_clipping_table(operation, y),
        )
        layer = self._layer(Elementwise, source, epilogue)
        self.placement.publish(y.name, self._add(layer, operation.nodes, source, other, addend))

    def _table(self, name: str, source: Source) -> None:
        root, dtype = source.root, self._graph.byte_type(source.root)
        assert dtype is not None
        table, nodes = self._tables.tabulate(name)
        image = self._image(root) if source.reshape or root in self._reshaped else None
        try:
            if is_identity(table, dtype) and not (image or root in self.placement.placed):
                raise Unsupported("its input is on the host, and it changes no byte")
            result = image[0] if image else self._fetch_any(root, dtype)
            if not is_identity(table, dtype):
                layer = self._layer(Elementwise, result, Epilogue(dtype=dtype, table=table))
                result = self._add(layer, nodes, result)
        except Unsupported as reason:
            self._tables.restart_at(name)
            self.reasons |= dict.fromkeys(nodes, str(reason))
            return
        if image:
            self._reshaped[name] = result, image[1]
            self.reasons |= dict.fromkeys(nodes, READ_RESHAPED)
        else:
            self.placement.publish(name, result)

    def _image(self, name: str) -> tuple[Placed, tuple[Any, ...]] | None:
        """The device's tensor and its spatial sizes, if a layer gives this tensor as an image."""
        tensor = self.placement.placed.get(name)
        if tensor and tensor.layout.is_image:
            return tensor, self._size(name)
        return self._reshaped.get(name)

    def _fetch_any(self, name: str, dtype: np.dtype) -> Placed:
        """For a layer that takes any layout. A host tensor with four axes is most likely an image."""
        if name in self.placement.placed:
            return self.placement.placed[name]
        rank, axis = (4, 1) if len(self._graph.shapes.get(name, ())) == 4 else (2, -1)
        return self.placement.fetch(name, dtype, self._channels(name, axis), rank)

    def _shape(self, tensor: Quantized) -> Dimensions:
        return self._graph.shapes.get(tensor.name, ())

    def _size(self, image: str) -> Dimensions:
        return self._graph.shapes[image][2:] or (None,)

    def _channels(self, name: str, axis: int) -> Any:
        shape = self._graph.shapes.get(name, ())
        return shape[axis] if len(shape) > max(axis, 0) else None

    def _layer(self, kind: type[Layer], source: Placed, epilogue: Epilogue, **fields: Any) -> Layer:
        return kind(
            input_dtype=source.dtype,
            channels=source.channels,
            epilogue=epilogue,
            **fields,
        )

    def _add(
        self,
        layer: Layer,
        nodes: list[Node],
        source: Placed,
        residual: str = "",
        addend: np.ndarray | None = None,
    ) -> Placed:
        if reason := self._why_unsupported(layer):
            raise Unsupported(reason)
        output = self.placement.new_name(type(layer).__name__)
        self.placement.writers[output] = DeviceLayer(layer, nodes, source.name, output, residual, addend)
        return Placed(output, layer.epilogue.result_dtype, layer.output_channels, source.layout)


def _per_column(values: np.ndarray, columns: int) -> np.ndarray:
    if values.size != 1 and values.shape not in ((columns,), (1, columns)):
        raise Unsupported("its bias, scale or zero point is not one value for each output channel")
    return np.broadcast_to(values.ravel(), columns).copy()


def _bias_in_sums(operation: Operation, scale: np.ndarray) -> np.ndarray | None:
    if operation.bias is None:
        return None
    bias = _per_column(operation.bias, len(scale)).astype(np.float64)
    if operation.bias_scale is None:
        return bias
    if not scale.all():
        raise Unsupported("its sums have a scale of zero")
    ratio = _per_column(operation.bias_scale, len(scale)) / scale.astype(np.float64)
    ratio *= operation.attributes.get("beta", 1)
    ratio[np.isclose(ratio, 1, 1e-6)] = 1  # the quantiser means 1, but rounds its scales
    return bias * ratio


def _epilogue_suffices(operation: Operation, scale: np.ndarray, bias: np.ndarray | None) -> bool:
    """Whether the device can make a product's result of its sums. If not, the host does that in floats."""
    y = operation.output
    if y is None or y.scales.size > 1 or y.zero_points.size > 1:
        return False
    if bias is None:
        return True
    error = np.abs(bias - np.rint(bias)) * np.abs(scale) / y.scale
    return bool(error.max() <= MAX_BIAS_ERROR and np.abs(bias).max() < 2**31 - 1)


def _requantize(operation: Operation, y: Quantized, scale: np.ndarray, bias: np.ndarray | None) -> Epilogue:
    """The epilogue that makes `y` of sums in units of `scale`."""
    if not np.abs(scale).max() < MAX_SCALE * float(y.scale):
        raise Unsupported("the scale of its result is too small")
    if bias is not None:
        if not (np.abs(bias + 0.5) < 2**31).all():
            raise Unsupported("its bias does not fit int32")
        bias = np.rint(bias).astype(INT32)
    table = _clipping_table(operation, y)
    return Epilogue(bias=bias, scale=scale / y.scale, zero_point=y.zero_point, dtype=y.dtype, table=table)


def _clipping_table(operation: Operation, y: Quantized) -> np.ndarray | None:
    """Clipping commutes with quantising. It needs no table where saturation does as much."""
    values, extremes = EVERY_BYTE.view(y.dtype), np.iinfo(y.dtype)
    for limits in operation.limits:
        with np.errstate(over="ignore"):
            steps = np.rint(np.array(limits, np.float32) / y.scale) + y.zero_point
        values = values.clip(*steps.clip(extremes.min, extremes.max).astype(y.dtype))
    return None if is_identity(values, y.dtype) else values


def _may_broadcast(a: Dimensions, b: Dimensions) -> bool:
    """Sizes that the model leaves open are taken to be equal, and are compared in each run."""
    return not 1 < len(a) == len(b) <= 4 or any(m != n and 1 in (m, n) for m, n in zip(a, b, strict=True))
