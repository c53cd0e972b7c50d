"""Makes images of other images' pixels: padding, resizing, and moving channels into space.

A result is cut into lattices of pixels that are all made in the same way, and one operation writes each. To
double an image's size, for example, four copies each write every second pixel of every second row.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .builder import Builder, Region, Unsupported, copying
from .channels import select_channels
from .epilogue import Epilogue
from .layers import AveragePool, Convolution, Window
from .tensor import Shape, Tensor

MAX_REGIONS = 400
MAX_WEIGHT = 255


@dataclass(frozen=True)
class Blend:
    """A row or column of the result, as a weighted mean of neighbouring ones of the input."""

    first: int
    weights: tuple[int, ...] = (1,)


@dataclass(frozen=True)
class Resampling:
    """What happens along one axis. The weights mostly repeat after `period` blends, one pixel further on."""

    blends: Sequence[Blend]
    period: int = 1


@dataclass(frozen=True)
class _Run:
    """Blends with the same weights, whose inputs advance by one."""

    inputs: slice
    outputs: slice
    weights: tuple[int, ...]


def pad(builder: Builder, x: Tensor, padding: tuple[int, int, int, int], fill: int) -> Tensor:
    layer = AveragePool(
        input_dtype=x.dtype,
        channels=x.channels,
        window=Window(padding=padding),
        input_zero_point=fill,
        epilogue=Epilogue(zero_point=fill, dtype=x.dtype),
    )
    return builder.apply(layer, x)


def gather_pixels(builder: Builder, x: Tensor, rows: Resampling, columns: Resampling) -> Tensor:
    """For blends of one pixel each."""
    regions = [
        Region(copying(x), x[:, down.inputs, across.inputs], (slice(None), down.outputs, across.outputs))
        for down, across in _lattices(rows, columns)
    ]
    return builder.assemble(regions, _resampled_shape(x, rows, columns))


def interpolate(
    builder: Builder, x: Tensor, zero_point: int, rows: Resampling, columns: Resampling, epilogue: Epilogue
) -> Tensor:
    """Passes the weighted means of `x - zero_point` through an epilogue that has scales, and no bias."""
    assert epilogue.scale is not None
    regions = []
    for down, across in _lattices(rows, columns):
        kernel = np.outer(down.weights, across.weights)
        if kernel.max() > MAX_WEIGHT:
            raise Unsupported("its weights need more than 8 bits")
        dtype = np.int8 if kernel.max() <= np.iinfo(np.int8).max else np.uint8
        layer = Convolution(
            input_dtype=x.dtype,
            channels=x.channels,
            window=Window((len(down.weights), len(across.weights))),
            weights=kernel.astype(dtype)[..., None, None].repeat(x.channels, 3),
            weight_zero_point=np.zeros(x.channels, dtype),
            input_zero_point=zero_point,
            epilogue=replace(epilogue, scale=epilogue.scale / np.float32(kernel.sum())),
        )
        pixels = slice(None), down.outputs, across.outputs
        regions.append(Region(layer, x[:, down.inputs, across.inputs], pixels))
    return builder.assemble(regions, _resampled_shape(x, rows, columns))


def depth_to_space(builder: Builder, x: Tensor, channels: np.ndarray) -> Tensor:
    """Makes a block of each pixel. `channels[row, column]` are those that go to that place in the block."""
    batch, height, width, _ = x.shape
    down, across, depth = channels.shape
    result = builder.new_tensor((batch, height * down, width * across, depth), x.dtype)
    for row, column in np.ndindex(down, across):
        builder.copy(select_channels(builder, x, channels[row, column]), result[:, row::down, column::across])
    return result


def _resampled_shape(x: Tensor, rows: Resampling, columns: Resampling) -> Shape:
    return x.shape[0], len(rows.blends), len(columns.blends), x.channels


def _lattices(rows: Resampling, columns: Resampling) -> Iterator[tuple[_Run, _Run]]:
    runs = list(_runs(rows)), list(_runs(columns))
    if math.prod(map(len, runs)) > MAX_REGIONS:
        raise Unsupported(f"its pixels are made in more than {MAX_REGIONS} different ways")
    return product(*runs)


def _runs(axis: Resampling) -> Iterator[_Run]:
    for phase in range(axis.period):
        blends = axis.blends[phase :: axis.period]
        start = 0
        for stop in range(1, len(blends) + 1):
            first = blends[start].first
            weights = blends[start].weights
            count = stop - start
            if stop == len(blends) or blends[stop] != Blend(first + count, weights):
                outputs = slice(
                    phase + start * axis.period, phase + (stop - 1) * axis.period + 1, axis.period
                )
                yield _Run(slice(first, first + count + len(weights) - 1), outputs, weights)
                start = stop
