"""Folds the stride of a network's first convolution into its input's channels.

The engine pads each pixel to 16 channels, so a photograph's three would leave it mostly idle. With each 2 x 2
pixels stored as one of 12 channels, a 7 x 7 kernel of stride 2 becomes a 4 x 4 kernel of stride 1. The host
has to lay the input out in any case, and still writes each byte once.

A camera's bytes first meet a layer that scales each channel. That layer can do the folding as well, which
leaves the host a plain copy: it reads 2 rows of 16 pixels as one pixel, and writes 8 folded pixels as one.
A frame that needs no scaling gets a layer that copies it. With no stride to fold, that layer only pads.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ....graph.builder import copying
from ....graph.graph import Graph, Operation, apply
from ....graph.layers import POINTWISE, Convolution, Elementwise, Layer, Window
from ....graph.tensor import Tensor
from ....hardware.jobs.matmul import TILE
from .jobs import ceil_div, round_up

ONE_PIXEL = 1, 1
WORD_BYTES = 8, 4, 2, 1  # NumPy copies any of these as fast as a byte
MIN_VALUES_BY_CHANNEL = 1024


@dataclass(frozen=True)
class Folding:
    """How the pixels of a patch, `stride` in size, become the channels of one pixel.

    Bytes that lie side by side in the caller's array stay so, and are copied a word at a time. So the order
    is (row, column, channel), or (row, channel, column) for an array that comes `by_planes`.
    """

    stride: tuple[int, int]
    channels: int
    by_planes: bool
    zero_point: int  # fills the patches that reach past the image's edge
    on_device: bool

    def tensor(self, image: Tensor) -> Tensor:
        (batch, height, width, channels), (down, across) = image.shape, self.stride
        shape = batch, ceil_div(height, down), ceil_div(width, across), down * across * channels
        return Tensor(shape, image.dtype, image.name)

    def sources(self) -> np.ndarray:
        """For each folded channel, its flat index in a patch of (row, column, channel)."""
        patch = np.arange(math.prod(self.stride) * self.channels).reshape(*self.stride, self.channels)
        return (patch.swapaxes(1, 2) if self.by_planes else patch).ravel()

    def copier(self, target: np.ndarray) -> Callable[[np.ndarray], None]:
        """A function that writes an image into the array for the folded graph's input."""
        if self.on_device:
            return partial(np.copyto, target.reshape(*target.shape[:2], -1, self.channels))
        (down, across), (batch, height, width, _) = self.stride, target.shape
        planes, run = (self.channels, across) if self.by_planes else (1, across * self.channels)
        word = np.dtype(f"u{next(size for size in WORD_BYTES if run % size == 0)}")
        # Each word of a folded pixel is one copy, from its place in every patch.
        every = slice(None)
        places = [
            (every, plane, every, row, every, index)
            for row, plane, index in np.ndindex(down, planes, run // word.itemsize)
        ]
        copies = list(zip(places, np.moveaxis(target.view(word), 3, 0), strict=True))
        patch_shape = batch, planes, height, down, width, run // word.itemsize

        def fold(x: np.ndarray) -> None:
            rows, columns = height * down - x.shape[1], width * across - x.shape[2]
            if rows or columns:
                x = np.pad(x, ((0, 0), (0, rows), (0, columns), (0, 0)), constant_values=self.zero_point)
            in_order = np.ascontiguousarray(x.transpose(0, 3, 1, 2) if self.by_planes else x)
            patches: np.ndarray = np.ndarray(patch_shape, word, in_order)
            for place, words in copies:
                words[...] = patches[place]

        return fold


def copy_pixels(target: np.ndarray, x: np.ndarray) -> None:
    """NumPy is slow along a short last axis, so a few channels that have gaps between them go one by one."""
    has_no_gaps = x.flags.c_contiguous and target.flags.c_contiguous
    if has_no_gaps or 2 * x.shape[-1] > TILE or x.size < MIN_VALUES_BY_CHANNEL:
        target[...] = x
        return
    for channel in range(x.shape[-1]):
        target[..., channel] = x[..., channel]


class _Stem(NamedTuple):
    """An input, and the only operations that read it."""

    image: Tensor
    scaling: Operation | None  # of each channel, if that comes first
    convolution: Operation


def fold_inputs(graph: Graph) -> tuple[Graph, list[Folding | None]]:
    """A graph that takes some inputs folded, and the folding of each input. Any new operations come first."""
    graph = _with_frames_copied(graph)
    inputs, foldings, replacements = [], [], {}
    for image in graph.inputs:
        stem = _stem_of(graph, image)
        folding = _choose_folding(stem, image in graph.channels_first) if stem else None
        if stem and folding:
            image, operations = _fold_stem(stem, folding)
            replacements.update(operations)
        inputs.append(image)
        foldings.append(folding)
    folded = [replacements.get(operation, operation) for operation in graph.operations]
    return Graph(inputs, folded, graph.outputs), foldings


def _with_frames_copied(graph: Graph) -> Graph:
    """Puts a copy before each convolution whose input the device can then fold, in place of the host."""
    copies: dict[Tensor, Operation] = {}
    for image in graph.inputs:
        if (stem := _stem_of(graph, image)) and not stem.scaling:
            copy = apply(copying(image), image, image.name)
            folding = _choose_folding(stem._replace(scaling=copy), image in graph.channels_first)
            if folding and folding.on_device and folding.stride == _patch_size(stem):
                copies[image] = copy
    operations = [
        replace(operation, input=copies[operation.input].output) if operation.input in copies else operation
        for operation in graph.operations
    ]
    return replace(graph, operations=[*copies.values(), *operations])


def _stem_of(graph: Graph, image: Tensor) -> _Stem | None:
    uses = Counter(tensor.base for tensor in graph.tensors())
    # A tensor that one operation reads has one use more, which is where it comes from.
    only_readers = {
        operation.input: operation for operation in graph.operations if uses[operation.input] == 2
    }
    first = only_readers.get(image)
    if first is None or not _scales_each_channel(first):
        return _Stem(image, None, first) if first else None
    second = only_readers.get(first.output)
    return _Stem(image, first, second) if second else None


def _scales_each_channel(operation: Operation) -> bool:
    layer = operation.layer
    if isinstance(layer, Convolution):
        is_per_channel = layer.window == POINTWISE and layer.groups == layer.channels == layer.output_channels
    else:
        is_per_channel = isinstance(layer, Elementwise)
    return is_per_channel and operation.residual is None


def _choose_folding(stem: _Stem, by_planes: bool) -> Folding | None:
    """None if folding gains nothing."""
    layer = stem.convolution.layer
    if not isinstance(layer, Convolution) or layer.groups > 1 or 2 * layer.channels > TILE:
        return None
    if len(stem.image.shape) != 4:
        return None
    _, _, width, channels = stem.image.shape
    down, across = _patch_size(stem)
    has_whole_beats = width * channels % math.lcm(across * channels, TILE) == 0
    on_device = stem.scaling is not None and not by_planes and has_whole_beats
    if (down, across) == ONE_PIXEL and not on_device:
        return None
    return Folding((down, across), channels, by_planes, layer.input_zero_point, on_device)


def _patch_size(stem: _Stem) -> tuple[int, int]:
    """The convolution's stride, if that can be folded."""
    window = stem.convolution.layer.window
    if window.kernel == (1, 1) or window.dilation != (1, 1):
        return ONE_PIXEL
    _, height, width, _ = stem.image.shape
    down, across = window.stride
    if stem.scaling and (height % down or width % across):
        return ONE_PIXEL  # there may be no byte that the scaling turns into the padding's value
    return down, across


def _fold_stem(stem: _Stem, folding: Folding) -> tuple[Tensor, dict[Operation, Operation]]:
    """The graph's new input, and what takes the place of each operation."""
    folded = folding.tensor(stem.convolution.input)
    if folding.stride == ONE_PIXEL:
        replacements = {stem.convolution: replace(stem.convolution, input=folded)}
    else:
        replacements = {stem.convolution: _folded_convolution(stem.convolution, folding, folded)}
    if stem.scaling is None:
        return folded, replacements
    if folding.on_device:
        scaling = _scaling_that_folds(stem.scaling, folding, folded)
    else:
        scaling = Operation(_folded_scaling(stem.scaling.layer, folding), folding.tensor(stem.image), folded)
    return scaling.input, replacements | {stem.scaling: scaling}


def _folded_scaling(layer: Layer, folding: Folding) -> Layer:
    channels = folding.sources() % layer.channels
    layer = replace(layer, channels=len(channels), epilogue=layer.epilogue.for_columns(channels))
    if isinstance(layer, Convolution):
        weights, zero_point = layer.weights[..., channels], layer.weight_zero_point[channels]
        return replace(layer, weights=weights, weight_zero_point=zero_point)
    return layer


def _scaling_that_folds(scaling: Operation, folding: Folding, folded: Tensor) -> Operation:
    """A convolution whose pixels are runs of patches that fill whole beats. Each column picks one byte."""
    layer, image, (down, across) = scaling.layer, scaling.input, folding.stride
    run, pitch = across * layer.channels, round_up(folded.channels, TILE)
    patches = math.lcm(run, TILE) // run
    patch, lane = np.divmod(np.arange(patches * pitch), pitch)
    row, byte = np.divmod(lane % folded.channels, run)  # the padding's lanes repeat the first ones
    channels = byte % layer.channels

    if isinstance(layer, Convolution):
        gains, zero_points = layer.weights.ravel(), layer.weight_zero_point
        input_zero_point = layer.input_zero_point
    else:
        gains, zero_points = np.ones(layer.channels, np.uint8), np.zeros(layer.channels, np.uint8)
        input_zero_point = 0
    weights = np.tile(zero_points[channels], (down, 1, patches * run, 1))
    weights[row, 0, patch * run + byte, np.arange(len(channels))] = gains[channels]
    convolution = Convolution(
        input_dtype=image.dtype,
        channels=patches * run,
        window=Window((down, 1), (down, 1)),
        epilogue=layer.epilogue.for_columns(channels),
        weights=weights,
        weight_zero_point=zero_points[channels],
        input_zero_point=input_zero_point,
    )
    batch, height, width, _ = folded.shape
    rows = Tensor((batch, height * down, width // patches, patches * run), image.dtype, image.name)
    # Each pixel of this view runs on through the next ones in memory.
    runs = folded[:, :, ::patches].channel_range(0, patches * pitch)
    return Operation(convolution, rows, runs)


def _folded_convolution(operation: Operation, folding: Folding, source: Tensor) -> Operation:
    layer = operation.layer
    assert isinstance(layer, Convolution)
    (down, across), (height, width, channels, columns) = folding.stride, layer.weights.shape
    # Taps of zero in front make the padding a whole number of folded pixels.
    top, left = ceil_div(layer.window.padding[0], down), ceil_div(layer.window.padding[1], across)
    first_row, first_column = top * down - layer.window.padding[0], left * across - layer.window.padding[1]
    kernel = ceil_div(first_row + height, down), ceil_div(first_column + width, across)
    weights = np.empty((kernel[0] * down, kernel[1] * across, channels, columns), layer.weights.dtype)
    weights[...] = layer.weight_zero_point
    weights[first_row : first_row + height, first_column : first_column + width] = layer.weights
    patches = weights.reshape(kernel[0], down, kernel[1], across * channels, columns).swapaxes(1, 2)
    folded_weights = patches.reshape(*kernel, -1, columns)[:, :, folding.sources()]

    # The padding after the image is whatever keeps the output's size.
    bottom = operation.output.shape[1] + kernel[0] - 1 - top - source.shape[1]
    right = operation.output.shape[2] + kernel[1] - 1 - left - source.shape[2]
    folded = replace(
        layer,
        channels=source.channels,
        window=Window(kernel, padding=(top, left, bottom, right)),
        weights=folded_weights,
    )
    return replace(operation, layer=folded, input=source)
