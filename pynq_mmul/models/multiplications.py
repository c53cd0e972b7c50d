"""Counts the multiply-accumulates of a model's products from their shapes, wherever they run."""

import math

from .onnx_graph import Node
from .shapes import Shapes

# Each operator, and the place of its weights among its inputs.
CONVOLUTIONS = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "QLinearConv": 3}
MATRIX_PRODUCTS = {
    *("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "QGemm", "QLinearMatMul", "MatMulInteger"),
    *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulNBits"),
}
RECURRENT = {"RNN", "GRU", "LSTM", "DynamicQuantizeLSTM"}
NOT_COUNTED = {"Einsum", "Attention", "QAttention", "MultiHeadAttention", "GroupQueryAttention", "DeformConv"}
PRODUCTS = {*CONVOLUTIONS, "ConvTranspose", *MATRIX_PRODUCTS, *RECURRENT, *NOT_COUNTED}


def count_macs(node: Node, shapes: Shapes) -> int | None:
    """For one of `PRODUCTS`. None if it cannot be counted, as where a size depends on the data."""
    x = shapes.shape(node.input(0))
    y = shapes.shape(node.outputs[0])
    if x is None or y is None:
        return None
    if node.operator in MATRIX_PRODUCTS:
        return math.prod(y) * x[-2 if node.attributes.get("transA") else -1]
    if node.operator in RECURRENT:
        matrices = [shapes.shape(node.input(place)) for place in (1, 2)]
        return math.prod(x[:-1]) * sum(math.prod(shape) for shape in matrices if shape)
    weights = shapes.shape(node.input(CONVOLUTIONS.get(node.operator, 1)))
    if weights is None or node.operator in NOT_COUNTED:
        return None
    return math.prod(x if node.operator == "ConvTranspose" else y) * math.prod(weights[1:])
