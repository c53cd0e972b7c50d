"""Rewrites the nodes that onnxruntime would refuse, miscompute or crash on, as nodes that it gets right."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .axes import Axis, read_axes
from .onnx_graph import KNOWN_DOMAINS, MIN_PAD_OPSET, OnnxGraph, attributes_of
from .shapes import Shapes

# Where each integer product has its weights and their zero point.
WEIGHTS_AND_ZERO_POINTS = {
    "MatMulInteger": [(1, 3)],
    "QLinearMatMul": [(3, 5)],
    "QLinearConv": [(3, 5)],
    "QGemm": [(3, 5)],
    "DynamicQuantizeMatMul": [(1, 3)],
    "MatMulIntegerToFloat": [(1, 5)],
    "QAttention": [(1, 7)],
    "DynamicQuantizeLSTM": [(1, 9), (2, 11)],
}


class Rewrite:
    """Collects the nodes that replace one node."""

    def __init__(self, graph: OnnxGraph, shapes: Shapes, node: NodeProto) -> None:
        self.graph, self.shapes, self.node = graph, shapes, node
        self.attributes = attributes_of(node)
        self.nodes: list[NodeProto] = []

    def input(self, index: int) -> str:
        return self.node.input[index] if index < len(self.node.input) else ""

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output. Arrays become constants."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = self.graph.derived_name(self.node.output[0], len(self.nodes))
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: np.ndarray | np.generic) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def repeat(self, inputs: Sequence[str], attributes: dict[str, Any]) -> list[NodeProto]:
        """Ends with the node itself, which gets other inputs or attributes."""
        node = self.node
        last = helper.make_node(
            node.op_type, inputs, node.output, node.name, domain=node.domain, **attributes
        )
        return [*self.nodes, last]

    def finish(self) -> list[NodeProto]:
        """Ends with the last node that was added, which takes over the output."""
        self.nodes[-1].output[0] = self.node.output[0]
        return self.nodes


def corrected(graph: OnnxGraph, shapes: Shapes, node: NodeProto) -> list[NodeProto]:
    """The nodes that onnxruntime should run in place of this one. That is mostly the node itself."""
    if any(attribute.HasField("g") for attribute in node.attribute):
        return [_with_corrected_bodies(graph, shapes, node)]
    correct = CORRECTIONS.get(node.op_type)
    if correct and node.domain in KNOWN_DOMAINS:
        return correct(Rewrite(graph, shapes, node))
    return [node]


def _with_corrected_bodies(graph: OnnxGraph, shapes: Shapes, node: NodeProto) -> NodeProto:
    result = NodeProto()
    result.CopyFrom(node)
    for original, copy in zip(node.attribute, result.attribute, strict=True):
        if original.HasField("g"):
            del copy.g.node[:]
            for inner in original.g.node:
                copy.g.node.extend(corrected(graph, shapes, inner))
    return result


def _product_with_unsigned_weights(rewrite: Rewrite) -> list[NodeProto]:
    """An x86 processor without VNNI saturates the sums of uint8 times int8, and of no other pair of types."""
    if rewrite.shapes.dtype(rewrite.input(0)) == np.int8:
        return [rewrite.node]
    inputs = _made_unsigned(rewrite, WEIGHTS_AND_ZERO_POINTS[rewrite.node.op_type])
    return rewrite.repeat(inputs, _with_plain_padding(rewrite))


def _unsigned_integer_convolution(rewrite: Rewrite) -> list[NodeProto]:
    """onnxruntime 1.23, a Kria's, has ConvInteger only for uint8, although its quantiser writes int8."""
    return rewrite.repeat(_made_unsigned(rewrite, [(0, 2), (1, 3)]), _with_plain_padding(rewrite))


def _made_unsigned(rewrite: Rewrite, operands: Sequence[tuple[int, int]]) -> list[str]:
    """The node's inputs, with 128 added to each int8 operand and to its zero point."""
    inputs = list(rewrite.node.input)
    for values_at, zero_point_at in operands:
        if rewrite.shapes.dtype(rewrite.input(values_at)) != np.int8:
            continue
        inputs += [""] * (zero_point_at + 1 - len(inputs))
        for at in values_at, zero_point_at:
            wide = rewrite.add("Cast", inputs[at] or np.int8(0), to=TensorProto.INT32)
            inputs[at] = rewrite.add("Cast", rewrite.add("Add", wide, np.int32(128)), to=TensorProto.UINT8)
    return inputs


def _plainly_padded(rewrite: Rewrite) -> list[NodeProto]:
    return rewrite.repeat(rewrite.node.input, _with_plain_padding(rewrite))


def _with_plain_padding(rewrite: Rewrite) -> dict[str, Any]:
    """With `auto_pad`, onnxruntime refuses or ignores dilation, and crops where strides pass the kernel."""
    attributes = dict(rewrite.attributes)
    if _pads_automatically(attributes) and (axes := _axes(rewrite)):
        del attributes["auto_pad"]
        attributes.pop("ceil_mode", None)
        attributes["pads"] = [axis.before for axis in axes] + [axis.after for axis in axes]
    return attributes


def _max_pool(rewrite: Rewrite) -> list[NodeProto]:
    """onnxruntime refuses a padding as wide as the kernel, which a dilated one may well need."""
    axes = _axes(rewrite)
    dtype = rewrite.shapes.dtype(rewrite.input(0))
    gives_indices = len(rewrite.node.output) > 1
    if not axes or dtype is None or gives_indices or not any(map(_has_wide_padding, axes)):
        return rewrite.repeat(rewrite.node.input, _with_plain_padding(rewrite))
    lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    _add_padded_pool(rewrite, "MaxPool", rewrite.input(0), axes, np.array(lowest, dtype))
    return rewrite.finish()


def _average_pool(rewrite: Rewrite) -> list[NodeProto]:
    axes = _axes(rewrite)
    dtype = rewrite.shapes.dtype(rewrite.input(0))
    rounds_up = rewrite.attributes.get("ceil_mode")
    if not axes or dtype is None or not (rounds_up or any(map(_has_wide_padding, axes))):
        return rewrite.repeat(rewrite.node.input, _with_plain_padding(rewrite))
    _add_average_pool(rewrite, rewrite.input(0), axes, dtype)
    return rewrite.finish()


def _add_average_pool(rewrite: Rewrite, x: str, axes: list[Axis], dtype: np.dtype) -> str:
    """With `ceil_mode`, onnxruntime may count the overhang, or miscount a dilated window. So we count."""
    with_padding = bool(rewrite.attributes.get("count_include_pad"))
    gains = [axis.kernel / np.maximum(1, axis.pixels_seen(with_padding)) for axis in axes]
    pooled = _add_padded_pool(rewrite, "AveragePool", x, axes, np.zeros((), dtype))
    return rewrite.add("Mul", pooled, functools.reduce(np.multiply.outer, gains).astype(dtype))


def _add_padded_pool(rewrite: Rewrite, operator: str, x: str, axes: list[Axis], fill: np.ndarray) -> str:
    """Adds a Pad, and a pool that has no padding of its own."""
    pads = [0, 0, *(axis.before for axis in axes), 0, 0, *(axis.after + axis.overhang for axis in axes)]
    if rewrite.graph.opset >= MIN_PAD_OPSET:
        padded = rewrite.add("Pad", x, np.array(pads, np.int64), fill)
    else:
        padded = rewrite.add("Pad", x, pads=pads, value=float(fill))
    kept = ("kernel_shape", "strides", "dilations")
    window = {name: value for name, value in rewrite.attributes.items() if name in kept}
    return rewrite.add(operator, padded, **window)


def _quantized_average_pool(rewrite: Rewrite) -> list[NodeProto]:
    axes = _axes(rewrite)
    if not axes or rewrite.attributes.get("channels_last"):
        return [rewrite.node]
    x = rewrite.add("DequantizeLinear", *map(rewrite.input, range(3)))
    return _quantize_result(rewrite, _add_average_pool(rewrite, x, axes, np.dtype(np.float32)), scale_at=3)


def _quantized_arithmetic(rewrite: Rewrite) -> list[NodeProto]:
    """QLinearAdd and QLinearMul can crash on an empty tensor, so they run as the float operators."""
    a = rewrite.add("DequantizeLinear", *map(rewrite.input, range(3)))
    b = rewrite.add("DequantizeLinear", *map(rewrite.input, range(3, 6)))
    return _quantize_result(
        rewrite, rewrite.add(rewrite.node.op_type.removeprefix("QLinear"), a, b), scale_at=6
    )


def _quantize_result(rewrite: Rewrite, result: str, scale_at: int) -> list[NodeProto]:
    dtype = rewrite.shapes.dtype(rewrite.input(0)) or np.dtype(np.uint8)
    zero_point = rewrite.input(scale_at + 1) or np.zeros((), dtype)
    rewrite.add("QuantizeLinear", result, rewrite.input(scale_at), zero_point)
    return rewrite.finish()


def _axes(rewrite: Rewrite) -> list[Axis] | None:
    """None unless the node has a window, and the size of its input is known."""
    shape = rewrite.shapes.shape(rewrite.input(0))
    kernel = rewrite.attributes.get("kernel_shape")
    if kernel is None and "Conv" in rewrite.node.op_type:
        weights = rewrite.shapes.shape(rewrite.input(3 if rewrite.node.op_type == "QLinearConv" else 1))
        kernel = weights and weights[2:]
    return read_axes(rewrite.attributes, kernel, shape[2:]) if shape and kernel else None


def _pads_automatically(attributes: dict[str, Any]) -> bool:
    return attributes.get("auto_pad", b"").startswith(b"SAME")


def _has_wide_padding(axis: Axis) -> bool:
    return max(axis.before, axis.after) >= axis.kernel


CORRECTIONS: dict[str, Callable[[Rewrite], list[NodeProto]]] = {
    **dict.fromkeys(WEIGHTS_AND_ZERO_POINTS, _product_with_unsigned_weights),
    "ConvInteger": _unsigned_integer_convolution,
    "Conv": _plainly_padded,
    "LpPool": _plainly_padded,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "QLinearAveragePool": _quantized_average_pool,
    "QLinearAdd": _quantized_arithmetic,
    "QLinearMul": _quantized_arithmetic,
}
