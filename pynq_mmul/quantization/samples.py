"""Turns what a user gives as samples into feeds for a model, and keeps some of them out of calibration."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from PIL import Image

from ..errors import describe
from ..files import formats
from ..files.folders import SUFFIXES, expand_folders, is_photograph
from ..files.photographs import Fitting
from ..models.inputs import Input, check_inputs, listed
from ..support.progress import Progress, say

Feed = dict[str, np.ndarray]

MAX_SAMPLES = 400  # more would change neither the ranges nor the verdict
HELD_OUT_EVERY = 4
ARRAY_SUFFIXES = ".npy", ".npz"


@dataclass
class Samples:
    feeds: list[Feed]
    skipped: list[str] = field(default_factory=list)  # what is wrong with each file that could not be read

    def split(self) -> tuple[list[Feed], list[Feed]]:
        """Those for calibration, and those held out: every fourth, from the last."""
        count = len(self.feeds)
        held_out = range(count - 1, 0, -HELD_OUT_EVERY)
        return (
            [feed for place, feed in enumerate(self.feeds) if place not in held_out],
            [self.feeds[place] for place in reversed(held_out)],
        )


def gather(samples: Any) -> list[Any]:
    """One flat list of photographs' paths, images, arrays and dicts of arrays."""
    single = isinstance(samples, str | os.PathLike | np.ndarray | Mapping | Image.Image)
    if not (single or isinstance(samples, Iterable)):
        raise TypeError(f"the samples must be a folder, paths or arrays, not {type(samples).__name__}")
    items: list[Any] = []
    for item in [samples] if single else samples:
        if isinstance(item, str | os.PathLike):
            os.stat(item)
            paths = expand_folders([os.fspath(item)], (*SUFFIXES, *ARRAY_SUFFIXES))
            paths = list(filter(is_photograph, paths)) or paths  # an array among photographs may be a result
            items += [_read_array_file(path) if is_array_file(path) else path for path in paths]
        elif isinstance(item, np.ndarray):
            items.append(item.copy())  # a generator may go on to reuse its memory
        elif isinstance(item, Mapping):
            items.append({name: np.array(value) for name, value in item.items()})
        elif isinstance(item, Image.Image):
            items.append(item)
        else:
            raise TypeError(f"a sample must be a path, an image or a NumPy array, not {type(item).__name__}")
    if not items:
        raise ValueError("there are no samples; give some typical photographs or inputs")
    return items


def are_photographs(items: list[Any], model: onnx.ModelProto) -> bool:
    """Bytes with three channels last count as a camera's frames, unless the model takes bytes itself."""
    takes_bytes = any(Input.declared_by(value).dtype == np.uint8 for value in model.graph.input)

    def is_picture(item: Any) -> bool:
        if isinstance(item, np.ndarray):
            return not takes_bytes and item.dtype == np.uint8 and item.ndim in (3, 4) and item.shape[-1] == 3
        return not isinstance(item, Mapping)

    kinds = set(map(is_picture, items))
    if len(kinds) > 1:
        raise ValueError("the samples mix photographs with other arrays; give one kind")
    return kinds.pop()


def read_photographs(items: list[Any], name: str, fitting: Fitting, batch: int) -> Samples:
    """A file that cannot be read is named and left out."""
    photographs = _spread([each for item in items for each in (item if _is_stack(item) else [item])])
    frames, skipped = [], []
    with Progress("reading", len(photographs), "photograph") as progress:
        for photograph in photographs:
            try:
                frames.append(fitting.apply(photograph))
            except (OSError, ValueError) as error:
                skipped.append(describe(error))
                say(f"skipped {skipped[-1]}")
            progress.advance()
    if not frames:
        raise ValueError("none of the photographs could be read")
    return Samples([{name: np.stack([frame] * batch)} for frame in frames], skipped)


def read_arrays(items: list[Any], model: onnx.ModelProto) -> Samples:
    inputs = {value.name: Input.declared_by(value) for value in model.graph.input}
    feeds: list[Feed] = []
    for item in items:
        if not isinstance(item, Mapping) and len(inputs) != 1:
            raise ValueError(f"the model takes {listed(inputs)}, so each sample must be a dict of arrays")
        named = item if isinstance(item, Mapping) else dict.fromkeys(inputs, item)
        feeds += _batches({name: _typed(value, inputs.get(name)) for name, value in named.items()}, inputs)
    if not feeds:
        raise ValueError("there are no samples: the arrays are empty")
    return Samples([check_inputs(inputs, {}, feed) for feed in _spread(feeds)])


def is_array_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(ARRAY_SUFFIXES)


def _read_array_file(path: str) -> np.ndarray | Feed:
    """An .npz file of several arrays has one for each input, under its name."""
    with open(path, "rb") as stream:
        try:
            if path.lower().endswith(".npy"):
                return formats.read_npy(stream)
            arrays = formats.read_npz_members(stream)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return next(iter(arrays.values())) if len(arrays) == 1 else arrays


def _is_stack(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.ndim == 4


def _spread(items: list[Any]) -> list[Any]:
    """At most `MAX_SAMPLES`, taken evenly, since a folder is often sorted by class."""
    count = min(len(items), MAX_SAMPLES)
    return [items[place * len(items) // count] for place in range(count)]


def _typed(value: np.ndarray, declared: Input | None) -> np.ndarray:
    """Floats take the model's precision, and a lone sample gains the axis of its batch."""
    if declared is None or declared.dtype is None:
        return value
    if declared.dtype.kind == "f" and value.dtype.kind == "f":
        with np.errstate(over="ignore"):
            value = value.astype(declared.dtype, copy=False)
        if not np.isfinite(value).all():
            raise ValueError(f"a sample for {declared.name!r} holds NaN or infinity")
    return value[None] if declared.shape and value.ndim == len(declared.shape) - 1 else value


def _batches(feed: Feed, inputs: Mapping[str, Input]) -> Iterator[Feed]:
    """Cuts arrays of many samples along their first axis, into the smallest batches that the model takes."""
    shapes = [inputs[name].shape or (None,) for name in feed if name in inputs]
    if shapes and all(
        value.ndim == len(shape) + 1 > 2 for value, shape in zip(feed.values(), shapes, strict=False)
    ):
        feed = {name: value.reshape(-1, *value.shape[2:]) for name, value in feed.items()}  # stacked batches
    batches = {shape[0] if isinstance(shape[0], int) else 1 for shape in shapes}
    lengths = {len(value) if value.ndim else None for value in feed.values()}
    if len(batches) == len(lengths) == 1:
        batch, length = batches.pop(), lengths.pop()
        if length is not None and length >= batch > 0:
            for start in range(0, length - batch + 1, batch):
                yield {name: value[start : start + batch] for name, value in feed.items()}
            return
    if all(value.size for value in feed.values()):
        yield feed
