"""Operators that only move values. They work on the bytes behind a tensor, and mostly give views of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ...graph import resampling
from ...graph.builder import Unsupported, copying
from ...graph.channels import NO_CHANNEL, select_channels
from ...graph.resampling import Blend, Resampling
from ..layout import channels_last
from ..values import (
    Bytes,
    Function,
    Joined,
    Moved,
    OnDevice,
    OnHost,
    Padding,
    Quantizer,
    Unrounded,
    Value,
    join,
)
from .call import Call
from .conversions import dequantized, round_result
from .windows import require_image


def identity(call: Call) -> Value:
    return call.variable()


def reshape(call: Call) -> Value:
    """Reshape, Flatten, Squeeze and Unsqueeze."""
    return call.variable().reshaped(call.shape)


def transpose(call: Call) -> Value:
    return call.variable().transposed(call.attributes.get("perm") or list(reversed(range(len(call.shape)))))


def concat(call: Call) -> Value:
    parts = [call.variable(at) for at in range(len(call.operands))]
    axis = call.attributes["axis"] % len(call.shape)
    if isinstance(parts[0], Bytes):
        return join(call.collector, [part for part in parts if isinstance(part, Bytes)], axis)
    return Joined([part for part in parts if isinstance(part, Unrounded)], axis)


def qlinear_concat(call: Call) -> Bytes:
    """The result's scale and zero point come first."""
    parts = [dequantized(call, at) for at in range(2, len(call.operands), 3)]
    return round_result(call, concat(call.as_float_operator("Concat", *parts)), scale_at=0)


def split(call: Call) -> list[Value]:
    axis = call.attributes.get("axis", 0) % len(call.shape)
    lengths = []
    for name in call.node.outputs:
        shape = call.shapes.shape(name)
        if shape is None or not shape[axis]:
            raise Unsupported("a result is empty")
        lengths.append(shape[axis])
    stops = list(accumulate(lengths))
    return [
        _cut(call, {axis: slice(stop - length, stop)}) for length, stop in zip(lengths, stops, strict=True)
    ]


def slice_(call: Call) -> Value:
    starts = call.setting("starts", 1)
    stops = call.setting("ends", 2)
    axes = call.setting("axes", 3, range(len(starts)))
    steps = call.setting("steps", 4, [1] * len(starts))
    if min(steps) < 1:
        raise Unsupported("it reverses an axis")
    cuts = map(slice, starts, stops, steps)
    return _cut(call, {axis % len(call.shape): cut for axis, cut in zip(axes, cuts, strict=True)})


def repeat(call: Call) -> Value:
    """Tile and Expand, of axes of length one. Keras enlarges an image in this way."""
    shape = (1,) * (len(call.shape) - len(call.input_shape)) + call.input_shape
    if any(length not in (1, repeated) for length, repeated in zip(shape, call.shape, strict=True)):
        raise Unsupported("it repeats an axis that is longer than one")

    def move(x: Bytes) -> Bytes:
        x = x.reshaped(shape)
        axis = x.channel_axis
        if shape[axis] != call.shape[axis]:
            raise Unsupported("it repeats the channels")
        pixels = call.collector.to_device(x, axis).broadcast(channels_last(call.shape, axis)[:-1])
        return OnDevice.with_channels_at(axis, call.shape, call.builder.apply(copying(pixels), pixels))

    return moved(call, move)


def depth_to_space(call: Call) -> Value:
    block = call.attributes["blocksize"]
    depth = call.shape[1]
    channels = np.arange(block * block * depth)
    if call.attributes.get("mode") == b"CRD":
        channels = channels.reshape(depth, block, block).transpose(1, 2, 0)

    def move(x: Bytes) -> Bytes:
        image = call.collector.image_on_device(x)
        result = resampling.depth_to_space(call.builder, image, channels.reshape(block, block, depth))
        return OnDevice.with_channels_at(1, call.shape, result)

    return moved(call, move)


def pad(call: Call) -> Value:
    require_image(call.shape)
    widths = _pad_widths(call)
    mode = call.attributes.get("mode", b"constant").decode()
    if (widths < 0).any():
        raise Unsupported("it crops")
    if widths[0].any() or (widths[1].any() and mode != "constant"):
        raise Unsupported("it pads the batch, or repeats channels")
    if mode != "constant":
        return moved(call, lambda x: _pad_with_own_pixels(call, x, widths, mode))

    x = call.variable()
    value = np.ravel(call.setting("value", 2, 0))[:1].astype(np.float32)
    if isinstance(x, Bytes):
        return _pad_with_byte(call, x, widths, int(value[0]))
    if isinstance(x, Function) and value in x.values:
        fill = int(np.argmax(x.values == value).astype(x.root.dtype))
        return x.moved(lambda root: _pad_with_byte(call, root, widths, fill))

    def pad_rounded(rounded: Bytes, quantizer: Quantizer) -> Bytes:
        return _pad_with_byte(call, rounded, widths, int(quantizer.quantize(value)[0]))

    return Moved(x, pad_rounded)


def moved(call: Call, move: Callable[[Bytes], Bytes]) -> Value:
    """The result of moving the values of the first operand."""
    x = call.variable()
    if isinstance(x, Bytes):
        return move(x)
    return (x.as_function(call.collector) or x).moved(move)


def _cut(call: Call, cuts: dict[int, slice]) -> Value:
    index = [cuts.get(axis, slice(None)) for axis in range(len(call.shape))]
    shape = tuple(len(range(length)[cut]) for length, cut in zip(call.input_shape, index, strict=True))

    def move(x: Bytes) -> Bytes:
        if isinstance(x, OnHost):
            return x.viewed(lambda array: array[tuple(index)], shape)
        axis = x.channel_axis
        if not call.collector.has_in_reach(x, axis):
            raise Unsupported("a reshape before it has mixed the channels with the pixels")
        pixels = call.collector.to_device(x, axis)[(*index[:axis], *index[axis + 1 :])]
        tensor = select_channels(call.builder, pixels, np.arange(x.shape[axis])[index[axis]])
        return OnDevice.with_channels_at(axis, shape, tensor)

    return moved(call, move)


def _pad_widths(call: Call) -> np.ndarray:
    """A row for each axis, with the widths before and after it."""
    widths = np.zeros((len(call.shape), 2), int)
    axes = call.setting("axes", 3, range(len(call.shape)))
    widths[list(axes)] = np.reshape(call.setting("pads", 1), (2, -1)).T
    return widths


def _pad_with_byte(call: Call, x: Bytes, widths: np.ndarray, fill: int) -> Bytes:
    image = call.collector.image_on_device(x)
    if widths[1].any():
        channels = np.pad(np.arange(image.channels), widths[1], constant_values=NO_CHANNEL)
        image = select_channels(call.builder, image, channels, fill)
    (top, bottom), (left, right) = [[0, 0], *widths[2:].tolist()][-2:]
    padding = Padding(image, (top, left, bottom, right), fill)
    result = resampling.pad(call.builder, image, padding.widths, fill)
    return replace(OnDevice.with_channels_at(1, call.shape, result), padding=padding)


def _pad_with_own_pixels(call: Call, x: Bytes, widths: np.ndarray, mode: str) -> Bytes:
    """NumPy has ONNX's names for the modes."""
    image = call.collector.image_on_device(x)
    spatial_widths: Sequence[list[int]] = [[0, 0], *widths[2:].tolist()][-2:]
    axes = []
    for length, around in zip(image.shape[1:3], spatial_widths, strict=True):
        sources = np.pad(np.arange(length), around, mode)  # type: ignore[call-overload]
        axes.append(Resampling([Blend(int(source)) for source in sources]))
    return OnDevice.with_channels_at(1, call.shape, resampling.gather_pixels(call.builder, image, *axes))
