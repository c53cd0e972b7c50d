"""Pooling."""

import math
from dataclasses import replace

import numpy as np

from ...graph.builder import Region, Unsupported
from ...graph.epilogue import RAW_SUMS, Epilogue
from ...graph.layers import AveragePool, MaxPool
from ..axes import Axis
from ..layout import Layout
from ..sums import Sums
from ..values import Bytes, Function, OnDevice, Unrounded, Value
from .call import Call
from .windows import as_window, window_axes


def max_pool(call: Call) -> Value:
    """It commutes with any function that never falls, and so with rounding."""
    if len(call.node.outputs) > 1:
        raise Unsupported("it also gives the places of its maxima")
    axes = window_axes(call, call.attributes.get("kernel_shape") or call.input_shape[2:])
    _require_windows_fit(call, axes)
    if not all(axis.pixels_seen(with_padding=False).all() for axis in axes):
        raise Unsupported("a window holds nothing but padding")

    def pool(x: Bytes) -> Bytes:
        image = call.collector.image_on_device(x)
        layer = MaxPool(
            input_dtype=x.dtype,
            channels=image.channels,
            window=as_window(*axes),
            epilogue=Epilogue(dtype=x.dtype),
        )
        return OnDevice.with_channels_at(1, call.shape, call.builder.apply(layer, image))

    x = call.variable()
    if isinstance(x, Bytes):
        return pool(x)
    if isinstance(x, Function) and not (np.diff(x.ascending_values) >= 0).all():
        return Unrounded.moved(x, pool)  # rounds first
    return x.moved(pool)


def average_pool(call: Call) -> Sums:
    axes = window_axes(call, call.attributes["kernel_shape"])
    _require_windows_fit(call, axes)
    with_padding = bool(call.attributes.get("count_include_pad"))
    if any((axis.pixels_seen(with_padding) != axis.kernel).any() for axis in axes):
        raise Unsupported("it divides by fewer pixels at the edges")
    return _means(call, axes)


def global_average_pool(call: Call) -> Sums:
    return _means(call, window_axes(call, call.input_shape[2:]))


def reduce_mean(call: Call) -> Sums:
    """Over the spatial axes, as PyTorch writes a global pool, or TensorFlow with its channels last."""
    rank = len(call.input_shape)
    axes = call.setting("axes", 1, [])
    reduced = sorted(axis % rank for axis in axes)
    if rank == 4 and reduced == [1, 2] and isinstance(x := call.variable(), Unrounded):
        _, height, width, _ = call.input_shape
        axes = [Axis(length, length, 1, 1, 0, 0) for length in (height, width)]
        return _means(replace(call, operands=[x.transposed([0, 3, 1, 2])]), axes)
    if rank < 3 or reduced != list(range(2, rank)):
        raise Unsupported("it is not the mean over an image")
    return global_average_pool(call)


def _means(call: Call, axes: list[Axis]) -> Sums:
    x, quantizer = call.input_bytes()
    image = call.collector.image_on_device(x)
    window = as_window(*axes)
    layer = AveragePool(
        input_dtype=x.dtype,
        channels=image.channels,
        window=window,
        input_zero_point=quantizer.zero_point,
        epilogue=RAW_SUMS,
    )
    layout = Layout(call.shape, outer=image.shape[0], channels=image.channels)
    return Sums.of(Region(layer, image), layout, quantizer.scale / np.float32(math.prod(window.kernel)))


def _require_windows_fit(call: Call, axes: list[Axis]) -> None:
    if tuple(axis.windows for axis in axes) != (1, *call.shape[2:])[-2:]:
        raise Unsupported("its window is larger than its input")
