"""Nodes that give the same types and shapes as those on which onnxruntime's inference goes wrong."""

from onnx import NodeProto, TensorProto, helper

from .axes import ceil_padding
from .onnx_graph import Node, OnnxGraph, attributes_of

WINDOW_POOLS = ("MaxPool", "AveragePool", "LpPool", "QLinearAveragePool")


def stand_ins(graph: OnnxGraph, node: Node) -> list[NodeProto]:
    """What shape inference sees in place of a node. That is mostly the node itself."""
    if node.operator == "ConvInteger" and len(node.proto.input) > 1:
        return _unsigned_convolution(graph, node.proto)
    if node.operator in WINDOW_POOLS:
        return [_plain_pool(node.proto)]
    return [node.proto]


def _unsigned_convolution(graph: OnnxGraph, node: NodeProto) -> list[NodeProto]:
    """onnxruntime 1.23, a Kria's, refuses the int8 weights that its quantiser writes."""
    operands = {graph.derived_name(node.output[0], at): name for at, name in enumerate(node.input[:2])}
    casts = [helper.make_node("Cast", [old], [new], to=TensorProto.UINT8) for new, old in operands.items()]
    convolution = NodeProto()
    convolution.CopyFrom(node)
    convolution.input[:] = operands
    return [*casts, convolution]


def _plain_pool(node: NodeProto) -> NodeProto:
    """A pool with no dilation and no `ceil_mode`, for which inference would count a window too many."""
    attributes = attributes_of(node)
    kernel = attributes.get("kernel_shape", [])
    rank = len(kernel)
    dilations = attributes.pop("dilations", [1] * rank)
    strides = attributes.get("strides", [1] * rank)
    pads = attributes.get("pads", [0] * 2 * rank)
    if not rank or (len(dilations), len(strides), len(pads)) != (rank, rank, 2 * rank):
        return node  # onnxruntime says what is wrong with it

    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    attributes["kernel_shape"] = spans
    if attributes.pop("ceil_mode", 0) and not attributes.get("auto_pad", b"").startswith(b"SAME"):
        attributes.pop("auto_pad", None)
        attributes["pads"] = [*pads[:rank], *map(ceil_padding, pads[rank:], strides, spans)]
    return helper.make_node(
        node.op_type, node.input, node.output, node.name, domain=node.domain, **attributes
    )
