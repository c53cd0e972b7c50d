"""Gives a float model of images the input that a camera suits: uint8 RGB, as (batch, height, width, 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from ..files.photographs import Fitting
from ..models.inputs import Input

LARGEST_MOMENT = 8  # a mean or std above this was meant for bytes of 0 to 255
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R BT.601, by which Pillow makes grey


@dataclass(frozen=True)
class ImageInput:
    """What a float model declares of the image that it takes. A size that it leaves open is None."""

    name: str
    batch: int | str | None
    channels: int
    channels_first: bool
    height: int | None
    width: int | None

    @classmethod
    def of(cls, model: onnx.ModelProto) -> "ImageInput":
        inputs = [Input.declared_by(value) for value in model.graph.input]
        if len(inputs) == 1 and inputs[0].dtype == np.float32 and len(shape := inputs[0].shape or ()) == 4:
            second, third, last = (size if isinstance(size, int) else None for size in shape[1:])
            if last in (1, 3) and second not in (1, 3):
                return cls(inputs[0].name, shape[0], last, False, second, third)
            if second in (1, 3, None):
                return cls(inputs[0].name, shape[0], second or 3, True, third, last)
        takes = " and ".join(f"{each.dtype} {each.shape}" for each in inputs) or "nothing"
        raise ValueError(
            f"photographs need a model with one float32 input of 1 or 3 channels, such as (1, 3, 224, 224). "
            f"This one takes {takes}, so give arrays as its samples"
        )

    @property
    def least_batch(self) -> int:
        return self.batch if isinstance(self.batch, int) else 1

    def fitting(self, fit: str, size: Sequence[int] | None) -> Fitting:
        if size is None:
            if not (self.height and self.width):
                raise ValueError(
                    "the model leaves the size of its image open; give one, as in --size 224 224 "
                    "or size=(224, 224)"
                )
            return Fitting(fit, self.height, self.width)
        sides = np.asarray(size)
        if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
            raise ValueError(f"the size must be a height and a width in pixels, not {size}")
        height, width = sides.tolist()
        if self.height not in (None, height) or self.width not in (None, width):
            raise ValueError(f"the model takes images of {self.height}×{self.width}, not {height}×{width}")
        return Fitting(fit, height, width)


def take_camera_bytes(
    model: onnx.ModelProto, image: ImageInput, fitting: Fitting, mean: ArrayLike | None, std: ArrayLike | None
) -> None:
    """Puts `(byte / 255 - mean) / std` in front of the model. The new input has the old one's name."""
    means = _per_channel("mean", 0 if mean is None else mean, image.channels)
    deviations = _per_channel("std", 1 if std is None else std, image.channels)
    if (deviations <= 0).any():
        raise ValueError(f"std must be above zero, not {std!s}")

    front = _Chain(image.name)
    front.add("Cast", to=TensorProto.FLOAT)
    front.add("Div", np.array(255, np.float32))
    if image.channels == 1:
        front.add("MatMul", LUMA)
    if means.any():
        front.add("Sub", means)
    if (deviations != 1).any():
        front.add("Div", deviations)
    if image.channels_first:
        front.add("Transpose", perm=[0, 3, 1, 2])

    graph = model.graph
    _rename_input(graph, image.name, front.end)
    nodes = [*front.nodes, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.initializer.extend(front.constants)
    shape = [image.batch, fitting.height, fitting.width, 3]
    graph.input[0].CopyFrom(helper.make_tensor_value_info(image.name, TensorProto.UINT8, shape))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, metadata | fitting.to_metadata())


class _Chain:
    """Nodes that each read the one before."""

    def __init__(self, start: str) -> None:
        self.end = start
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, operand: np.ndarray | None = None, **attributes: Any) -> None:
        name = f"normalize/{len(self.nodes)}_{operator}"
        inputs = [self.end]
        if operand is not None:
            inputs.append(f"{name}_operand")
            self.constants.append(numpy_helper.from_array(operand, inputs[1]))
        self.end = f"{name}_output"
        self.nodes.append(helper.make_node(operator, inputs, [self.end], name, **attributes))


def _per_channel(what: str, given: ArrayLike, channels: int) -> np.ndarray:
    values = np.asarray(given, np.float32).ravel()
    if values.size == 3 and channels == 1 and (values == values[0]).all():
        values = values[:1]
    if values.size not in (1, channels) or not np.isfinite(values).all():
        wanted = "one number, since the model takes grey" if channels == 1 else "one number, or R, G and B"
        raise ValueError(f"{what} must be {wanted}, not {given!s}")
    if np.abs(values).max() > LARGEST_MOMENT:
        raise ValueError(f"{what} applies to bytes that are divided by 255, so divide {given!s} by 255 too")
    return np.broadcast_to(values, channels).copy()


def _rename_input(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename_input(attribute.g, old, new)
