"""What a product's weights say about rounding: which inputs they amplify, and the bias that they gain."""

from dataclasses import dataclass

import numpy as np
import onnx

from ..models.onnx_graph import attributes_of
from .float_model import ModelIndex, drop_unused_constants

LARGEST_WEIGHT = 127  # onnxruntime scales each output's weights so that the largest is this


@dataclass(frozen=True)
class FloatWeights:
    """Those of a Conv, Gemm or MatMul, as (groups, outputs in a group, inputs in a group, taps)."""

    values: np.ndarray
    input_axis: int  # where the product's input has its channels

    @classmethod
    def of(cls, node: onnx.NodeProto, index: ModelIndex) -> "FloatWeights | None":
        """None for the rarer products, which are quantised without these refinements."""
        attributes = attributes_of(node)
        values = index.value(node.input[1])
        if node.op_type == "Conv":
            groups = attributes.get("group", 1)
            return cls(values.reshape(groups, len(values) // groups, values.shape[1], -1), 1)
        scaled = attributes.get("alpha", 1) != 1 or attributes.get("beta", 1) != 1
        if node.op_type == "ConvTranspose" or attributes.get("transA") or scaled:
            return None
        return cls((values if attributes.get("transB") else values.T)[None, :, :, None], -1)

    def input_gains(self) -> np.ndarray:
        """The squared error in the outputs for each unit of squared error in each input channel."""
        return np.square(self.values, dtype=np.float64).sum((1, 3)).ravel()

    def rounding_bias(self, input_means: np.ndarray) -> np.ndarray:
        """What rounding these weights adds to the mean of each output."""
        largest = np.abs(self.values).max((2, 3), keepdims=True)
        step = np.where(largest > 0, largest, 1).astype(np.float64) / LARGEST_WEIGHT
        errors = (np.rint(self.values / step) * step - self.values).sum(3)
        return (errors @ input_means.reshape(len(errors), -1, 1)).ravel()


def correct_biases(
    index: ModelIndex, products: list[onnx.NodeProto], input_means: dict[str, np.ndarray]
) -> None:
    """Takes from each bias what rounding the weights will add. `input_means` goes by the node's name."""
    replaced: list[str] = []
    for node in products:
        weights = FloatWeights.of(node, index)
        if weights is None or node.op_type == "MatMul":  # which has no bias
            continue
        old = node.input[2:3] if any(node.input[2:]) else []
        bias = (index.value(old[0]) if old else 0) - weights.rounding_bias(input_means[node.name])
        name = f"{node.name}/corrected_bias"  # the old one may be shared
        index.add_constant(name, bias.astype(np.float32))
        node.input[2:] = [name]
        replaced += old
    drop_unused_constants(index.model, replaced)
