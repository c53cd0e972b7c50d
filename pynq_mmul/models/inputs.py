"""Checks what a user feeds a model against what the model declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from ..graph.tensor import Shape
from .onnx_graph import OnnxGraph

TYPICAL_LENGTH = 128  # of an axis that a model leaves open, other than the batch
# Where each integer product has its weights.
WEIGHTS_AT = {"QLinearConv": 3, "QLinearMatMul": 3, "QGemm": 3, "ConvInteger": 1, "MatMulInteger": 1}

Dimensions = tuple[int | str | None, ...]


@dataclass(frozen=True)
class Input:
    """What a model declares of one of its inputs."""

    name: str
    dtype: np.dtype | None  # None for what is no tensor of numbers, which onnxruntime checks
    shape: Dimensions | None  # a name or None stands for any size
    optional: bool

    @classmethod
    def declared_by(cls, value: onnx.ValueInfoProto) -> "Input":
        tensor = value.type.tensor_type
        numeric = tensor.elem_type not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING)
        sizes = (
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
            for size in tensor.shape.dim
        )
        return cls(
            value.name,
            onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if numeric else None,
            tuple(sizes) if tensor.HasField("shape") else None,
            value.type.HasField("optional_type"),
        )

    @property
    def typical_shape(self) -> Shape | None:
        """A shape to plan for before any is fed."""
        if self.shape is None:
            return None
        guesses = [1, *[TYPICAL_LENGTH] * len(self.shape)]
        return tuple(
            size if isinstance(size, int) else guess for size, guess in zip(self.shape, guesses, strict=False)
        )

    @property
    def takes_frames(self) -> bool:
        """Whether it is a camera's bytes, as (batch, height, width, 3)."""
        return self.dtype == np.uint8 and self.shape is not None and self.shape[3:] == (3,)

    def check(self, value: Any) -> Any:
        if self.dtype is None:
            return value
        if type(value) is np.ndarray and value.dtype == self.dtype and _fits(self.shape, value.shape):
            return value  # as most are, and a Kria is slow at the checks below
        if isinstance(value, list):
            value = np.array(value, self.dtype)
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"input {self.name!r} must be a NumPy array, not {type(value).__name__}")
        if type(value) is not np.ndarray and np.ma.is_masked(value):
            raise ValueError(f"input {self.name!r} has masked values; fill them first")
        if value.dtype.newbyteorder("=") != self.dtype:
            raise TypeError(f"input {self.name!r} must be {self.dtype}, not {value.dtype}")
        if self.shape is not None and not _fits(self.shape, value.shape):
            wanted = ", ".join("any" if size is None else str(size) for size in self.shape)
            raise ValueError(f"input {self.name!r} must have the shape ({wanted}), not {value.shape}")
        return np.asarray(value, self.dtype)


@lru_cache
def _fits(declared: Dimensions | None, shape: Shape) -> bool:
    if declared is None:
        return True
    sizes = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(
        size == found for size, found in sizes if isinstance(size, int)
    )


def check_inputs(
    inputs: Mapping[str, Input], defaults: Mapping[str, Input], feeds: Mapping[str, Any]
) -> dict[str, Any]:
    """The feeds as arrays. `defaults` are the inputs for which the model stores a value."""
    if type(feeds) is dict and feeds.keys() == inputs.keys():  # the usual case, in fewer steps
        return {name: inputs[name].check(value) for name, value in feeds.items()}
    if not isinstance(feeds, Mapping):
        raise TypeError(f"the inputs must be a dict from name to array; the model takes {listed(inputs)}")
    for name in feeds:
        if name not in inputs and name not in defaults:
            raise ValueError(f"the model has no input {name!r}; it takes {listed(inputs)}")
    if missing := [name for name, declared in inputs.items() if name not in feeds and not declared.optional]:
        raise ValueError(
            f"the model also needs {listed(missing)}" if feeds else f"the model needs {listed(missing)}"
        )
    return {name: (inputs.get(name) or defaults[name]).check(value) for name, value in feeds.items()}


def weights_among_inputs(graph: OnnxGraph) -> list[str]:
    """The model's inputs that are an integer product's weights, or its other parameters if those are."""
    names = []
    for node in graph.nodes:
        if node.operator in WEIGHTS_AT and node.input(WEIGHTS_AT[node.operator]) in graph.inputs:
            names += [name for name in node.inputs[1:] if name in graph.inputs]
    return names


def listed(names: Any) -> str:
    return ", ".join(map(repr, names)) or "none"
