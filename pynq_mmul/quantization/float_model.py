"""Reads a float model and brings it to the one form that the rest of this package expects."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from ..models.onnx_graph import QUANTIZED_OPERATORS, STANDARD_DOMAINS, opset_of
from ..models.reader import ModelSource, read_model
from ..models.runtime import FATAL_ONLY, INEXACT_OPTIMIZERS, Session
from ..support.cache import scratch_folder

MIN_OPSET, MIN_IR_VERSION = 13, 7  # for a scale on each channel


class ModelIndex:
    """Who reads each tensor of a model, and which tensors are constants."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.outputs = {value.name for value in model.graph.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.readers[name].append(node)

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.constants[name])

    def add_constant(self, name: str, value: np.ndarray) -> None:
        self.constants[name] = numpy_helper.from_array(value, name)
        self.model.graph.initializer.append(self.constants[name])

    def variables(self, node: onnx.NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    def has_one_reader(self, name: str) -> bool:
        return len(self.readers[name]) == 1 and name not in self.outputs


def read_float_model(source: ModelSource) -> onnx.ModelProto:
    """The model with its constants and batch normalisations folded, and its own name for each node."""
    model = read_model(source)
    if any(node.op_type.startswith(QUANTIZED_OPERATORS) for node in model.graph.node):
        raise ValueError("the model is quantised already; give the float model that it was made from")
    _drop_constants_from_inputs(model)
    model.ir_version = max(model.ir_version, MIN_IR_VERSION)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    model = _simplified(_with_min_opset(model))
    onnx.helper.set_model_props(model, metadata)
    del model.graph.value_info[:]  # shapes that a file states are often stale
    _drop_unused_opsets(model)
    _name_nodes(model)
    return model


def with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """A copy that gives these tensors."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return probe


def drop_unused_constants(model: onnx.ModelProto, candidates: list[str]) -> None:
    unused = set(candidates) - {name for node in model.graph.node for name in node.input}
    for place, tensor in reversed(list(enumerate(model.graph.initializer))):
        if tensor.name in unused:
            del model.graph.initializer[place]


def _drop_constants_from_inputs(model: onnx.ModelProto) -> None:
    """Old exporters list the weights as inputs too, and onnxruntime then folds none of them."""
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    del model.graph.input[:]
    model.graph.input.extend(inputs)


def _with_min_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = opset_of(model)
    if not 0 < opset < MIN_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, MIN_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(
            f"its operator set {opset} cannot be raised to {MIN_OPSET} ({' '.join(str(error).split())}); "
            f"export it with {MIN_OPSET} or later"
        ) from None


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """By onnxruntime's basic optimisations, which keep to ONNX's own operators."""
    Session(model)  # says in one line what is wrong with the model
    with scratch_folder() as folder:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "float.onnx"))
        onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=INEXACT_OPTIMIZERS,
        )
        return onnx.load(options.optimized_model_filepath)


def _drop_unused_opsets(model: onnx.ModelProto) -> None:
    """onnxruntime lists all of its own, which other tools do not know."""
    used = {*STANDARD_DOMAINS, *(node.domain for node in model.graph.node)}
    has_bodies = any(item.HasField("g") for node in model.graph.node for item in node.attribute)
    opsets = [item for item in model.opset_import if item.domain in used or has_bodies]
    del model.opset_import[:]
    model.opset_import.extend(opsets)


def _name_nodes(model: onnx.ModelProto) -> None:
    """onnxruntime's quantiser is told by name which nodes to take."""
    for place, node in enumerate(model.graph.node):
        node.name = node.name or f"{node.op_type}:{place}"
