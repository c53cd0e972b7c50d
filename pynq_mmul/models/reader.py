"""Reads an ONNX model and its external data."""

import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's limit, and onnxruntime is given its parts as protobuf
LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = "run `git lfs pull` in its repository, or download the file that it stands for"
TFLITE_IDENTIFIER = b"TFL3"  # in bytes 4 to 8
QONNX_DOMAINS = ("qonnx.custom_op", "finn.custom_op", "onnx.brevitas")

ModelSource = str | os.PathLike[str] | bytes | onnx.ModelProto


def read_model(source: ModelSource) -> onnx.ModelProto:
    """A model of our own, with every tensor in memory."""
    folder = None
    if isinstance(source, str | os.PathLike):
        folder = Path(source).parent
        _require_size(os.path.getsize(source))
        source = Path(source).read_bytes()
    model = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        model.CopyFrom(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        model = _parse(bytes(source))
    else:
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    if not (model.graph.output and model.opset_import):
        raise ValueError("this is not a whole ONNX model: it has no outputs or no operator set")
    if any(node.domain.startswith(QONNX_DOMAINS) for node in model.graph.node):
        raise ValueError(
            "this is a QONNX model, whose quantisers are not standard ONNX; export it from Brevitas with "
            "`export_onnx_qcdq`, or convert it with `qonnx-convert`"
        )
    if any(isinstance(name, bytes) for node in model.graph.node for name in _names_in(node)):
        raise ValueError("the model is damaged: a name is not text")  # protobuf gives such a one as bytes
    _load_external_data(model, folder)
    return model


def _parse(content: bytes) -> onnx.ModelProto:
    if content.startswith(LFS_POINTER):
        raise ValueError(f"this is a Git LFS pointer, and not the model itself; {LFS_ADVICE}")
    if content[4:8] == TFLITE_IDENTIFIER:
        raise ValueError(
            "this is a TensorFlow Lite model; convert it to ONNX with "
            "`python -m tf2onnx.convert --tflite model.tflite --output model.onnx`"
        )
    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError:
        raise ValueError("this is not an ONNX model, or it is damaged or cut short") from None


def _names_in(node: onnx.NodeProto) -> list[str | bytes]:
    return [node.name, node.op_type, node.domain, *node.input, *node.output]


def _load_external_data(model: onnx.ModelProto, folder: Path | None) -> None:
    tensors = [tensor for tensor in _tensors_in(model) if uses_external_data(tensor)]
    entries = [{entry.key: entry.value for entry in tensor.external_data} for tensor in tensors]
    _require_size(sum(int(entry.get("length", 0)) for entry in entries))
    for tensor, entry in zip(tensors, entries, strict=True):
        location = entry.get("location", "")
        if folder is None:
            raise ValueError(f"the model keeps data in the file {location!r}, so load it by its path")
        path = (folder / location).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise ValueError(f"its external data {location!r} lies outside the model's folder; copy it there")
        if not path.is_file():
            raise ValueError(f"its external data {location!r} is missing from {folder.absolute()}")
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise ValueError(f"its external data {location!r} is a Git LFS pointer; {LFS_ADVICE}")
        try:
            load_external_data_for_tensor(tensor, str(folder))
        except (ValueError, onnx.checker.ValidationError) as error:
            raise ValueError(f"its external data {location!r} cannot be read: {error}") from None
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _tensors_in(message: Message) -> Iterator[onnx.TensorProto]:
    """Also in functions and sparse tensors, whose data onnxruntime would seek in the working folder."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for child in [value] if isinstance(value, Message) else value:
                    yield from _tensors_in(child)


def _require_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ValueError(f"the model takes {size / 2**30:.1f} GiB, and the limit is 2 GiB")
