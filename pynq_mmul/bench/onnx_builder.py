"""Writes small ONNX graphs without a training framework, and feeds onnxruntime's quantiser."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from ..quantization.qdq import FeedReader

OPSET, IR_VERSION = 17, 8


class GraphBuilder:
    """Writes a float ONNX model with the input `x` and the output `y`, a node at a time."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, name: str = "", **attributes: Any) -> str:
        """Returns the name of the node's output. Arrays among the inputs become constants."""
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{name}.{at}" for at, value in enumerate(inputs)]
        for label, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), label))
        self.nodes.append(helper.make_node(operator, names, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def split(self, x: str, widths: list[int]) -> list[str]:
        """Cuts the second axis into parts of these widths."""
        first = self.add("Split", x, np.array(widths, np.int64), axis=1)
        self.nodes[-1].output.extend(f"{first}{at}" for at in range(1, len(widths)))
        return list(self.nodes[-1].output)

    def model(
        self, input_shape: list[int | str], opset: int = OPSET, other_outputs: Iterable[str] = ()
    ) -> onnx.ModelProto:
        """The last node gives the first output."""
        self.nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
        outputs = [onnx.ValueInfoProto(name=name) for name in ("y", *other_outputs)]
        graph = helper.make_graph(self.nodes, "model", [x], outputs, self.constants)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=IR_VERSION
        )
        return onnx.shape_inference.infer_shapes(model)


def as_calibration_data(inputs: Iterable[np.ndarray]) -> FeedReader:
    return FeedReader({"x": x} for x in inputs)


def quantized(model: onnx.ModelProto, inputs: Iterable[np.ndarray]) -> onnx.ModelProto:
    """The model as onnxruntime's quantiser writes it, with a scale for each channel of the weights."""
    with tempfile.TemporaryDirectory() as folder:
        source, prepared, target = (Path(folder, f"{name}.onnx") for name in ("float", "prepared", "int8"))
        onnx.save(model, source)
        quantization.quant_pre_process(source, prepared, skip_optimization=True, skip_symbolic_shape=True)
        quantization.quantize_static(prepared, target, as_calibration_data(inputs), per_channel=True)
        return onnx.load(target)
