"""Has onnxruntime's quantiser write the model, with the nodes and the ranges that were chosen."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from ..errors import describe
from ..models.onnx_graph import attributes_of
from ..models.runtime import ERRORS
from ..support.cache import scratch_folder
from .float_model import ModelIndex, drop_unused_constants
from .ranges import STEPS, Range
from .samples import Feed
from .selection import Selection
from .weights import LARGEST_WEIGHT

Overrides = dict[str, list[dict[str, Any]]]  # by tensor, with one entry, or one for each channel

# Without this entry, the quantiser logs advice to do what `read_float_model` has done.
PREPARED = {"onnx.quant.pre_process": "onnxruntime.quant"}
FAILURES: tuple[type[Exception], ...] = (
    *ERRORS,
    AssertionError,
    LookupError,
    onnx.shape_inference.InferenceError,
)
LARGEST_BIAS = 2**28  # in the sums' units, which leaves int32 room for the sums themselves


class FeedReader(quantization.CalibrationDataReader):
    """Gives feeds to onnxruntime's quantiser."""

    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def write_qdq(selection: Selection, ranges: Mapping[str, Range], feed: Feed) -> onnx.ModelProto:
    """Activations are uint8, like a camera's. Weights are int8, which the engine takes in one pass."""
    float_model = selection.index.model
    metadata = {entry.key: entry.value for entry in float_model.metadata_props}
    onnx.helper.set_model_props(float_model, metadata | PREPARED)
    overrides: Overrides = {
        name: [{"rmin": np.array(low, np.float32), "rmax": np.array(high, np.float32)}]
        for name, (low, high) in ranges.items()
    }
    for node in selection.products:
        overrides |= _room_for_bias(node, selection.index, ranges[node.input[0]])
    model = _quantize_static(selection, overrides, feed)
    for node in selection.last_matrix_products:
        _leave_unrounded(model, node.name)
    del model.graph.value_info[:]
    return model


def _quantize_static(selection: Selection, overrides: Overrides, feed: Feed) -> onnx.ModelProto:
    with scratch_folder() as folder:
        source = Path(folder, "float.onnx")
        target = Path(folder, "quantised.onnx")
        onnx.save(selection.index.model, source)
        try:
            quantization.quantize_static(
                source,
                target,
                FeedReader([feed]),  # it calibrates even when it is given every range
                op_types_to_quantize=sorted({node.op_type for node in selection.nodes}),
                nodes_to_quantize=[node.name for node in selection.nodes],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                extra_options={"TensorQuantOverrides": overrides, "ForceQuantizeNoInputCheck": True},
            )
        except FAILURES as error:
            raise ValueError(f"onnxruntime's quantiser failed: {' '.join(describe(error).split())}") from None
        return onnx.load(target)


def _room_for_bias(node: onnx.NodeProto, index: ModelIndex, input_range: Range) -> Overrides:
    """Coarser steps for weights so small that their bias would overflow, as in a channel that has died."""
    if node.op_type not in ("Conv", "Gemm") or not any(node.input[2:]):
        return {}
    axis = 0 if node.op_type == "Conv" or attributes_of(node).get("transB") else 1  # of the output channels
    weights = np.moveaxis(index.value(node.input[1]), axis, 0)
    bias = index.value(node.input[2])
    input_step = (input_range.high - input_range.low) / STEPS
    if bias.shape != weights.shape[:1] or not input_step:
        return {}
    largest = np.abs(weights).reshape(len(weights), -1).max(1)
    needed = np.abs(bias) / input_step / LARGEST_BIAS * LARGEST_WEIGHT
    if (largest >= needed).all():
        return {}
    limits = np.maximum(largest, needed).astype(np.float32)
    channels = [{"axis": axis, "symmetric": True, "rmin": np.array(-x), "rmax": np.array(x)} for x in limits]
    return {node.input[1]: channels}


def _leave_unrounded(model: onnx.ModelProto, name: str) -> None:
    """Removes the rounding of one node's result, which the quantiser can omit only for a whole operator."""
    index = ModelIndex(model)
    product = next(node for node in index.nodes if node.name == name)
    (quantize,) = index.readers[product.output[0]]
    (dequantize,) = index.readers[quantize.output[0]]
    product.output[0] = dequantize.output[0]
    parameters = quantize.input[1:]
    model.graph.node.remove(quantize)
    model.graph.node.remove(dequantize)
    drop_unused_constants(model, parameters)
