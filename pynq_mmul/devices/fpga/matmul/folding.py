"""Folds the stride of a network's first convolution into its input's channels.

The engine pads each pixel to 16 channels, so a photograph's three would leave it mostly idle. With each 2 x 2
pixels stored as one of 12 channels, a 7 x 7 kernel of stride 2 becomes a 4 x 4 kernel of stride 1. The host
has to lay the input out in any case, and still writes each byte once.

A layer that scales each channel of the input first, as for a camera's bytes, runs on the folded pixels.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ....graph.graph import Graph, Operation
from ....graph.layers import POINTWISE, Convolution, Elementwise, Layer, Window
from ....graph.tensor import Tensor
from ....hardware.jobs.matmul import TILE
from .jobs import ceil_div


@dataclass(frozen=True)
class Folding:
    """How the pixels of a patch, `stride` in size, become the channels of one pixel.

    Bytes that lie side by side in the caller's array stay so, and can be copied two at a time. So the order
    is (row, column, channel), or (row, channel, column) for an array that comes `by_planes`.
    """

    stride: tuple[int, int]
    channels: int
    by_planes: bool
    zero_point: int  # fills the patches that reach past the image's edge

    def tensor(self, image: Tensor) -> Tensor:
        (batch, height, width, channels), (down, across) = image.shape, self.stride
        shape = batch, ceil_div(height, down), ceil_div(width, across), down * across * channels
        return Tensor(shape, image.dtype, image.name)

    def copy(self, x: np.ndarray, folded: np.ndarray) -> None:
        (down, across), (batch, height, width, _) = self.stride, folded.shape
        missing_rows, missing_columns = height * down - x.shape[1], width * across - x.shape[2]
        if missing_rows or missing_columns:
            edges = (0, 0), (0, missing_rows), (0, missing_columns), (0, 0)
            x = np.pad(x, edges, constant_values=self.zero_point)
        if self.by_planes:
            patches = x.reshape(batch, height, down, width, across, self.channels)
            runs = [
                patches[:, :, row, :, :, channel] for row in range(down) for channel in range(self.channels)
            ]
        else:
            patches = x.reshape(batch, height, down, width, across * self.channels)
            runs = [patches[:, :, row] for row in range(down)]
        length = runs[0].shape[3]
        for index, run in enumerate(runs):
            copy_pixels(run, folded[..., index * length : (index + 1) * length])

    def arrange(self, patches: np.ndarray) -> np.ndarray:
        """Merges the last three axes, (row, column, channel), into the folded channels."""
        ordered = patches.swapaxes(-1, -2) if self.by_planes else patches
        return ordered.reshape(*patches.shape[:-3], -1)


def copy_pixels(x: np.ndarray, target: np.ndarray) -> None:
    """NumPy is slow along a short last axis, so a few channels go one by one, or in pairs."""
    channels = x.shape[-1]
    if 2 * channels > TILE:
        target[...] = x
        return
    if channels % 2 == 0 and x.strides[-1] == 1:
        x, target = x.view(np.uint16), target.view(np.uint16)
    for channel in range(x.shape[-1]):
        target[..., channel] = x[..., channel]


def fold_inputs(graph: Graph) -> tuple[Graph, list[Folding | None]]:
    """A graph that takes some inputs folded, and the folding of each input."""
    uses = Counter(tensor.base for tensor in graph.tensors())
    readers = {operation.input: operation for operation in graph.operations}

    def only_reader(tensor: Tensor) -> Operation | None:
        return readers.get(tensor) if uses[tensor] == 2 else None  # the other use is where it comes from

    inputs, foldings, replacements = [], [], {}
    for image in graph.inputs:
        scaling, convolution = None, only_reader(image)
        if convolution and _scales_each_channel(convolution):
            scaling, convolution = convolution, only_reader(convolution.output)
        folding = (
            _choose_folding(convolution, scaling, image in graph.channels_first) if convolution else None
        )
        if convolution and folding:
            source = image = folding.tensor(image)
            if scaling:
                source = folding.tensor(scaling.output)
                replacements[scaling] = Operation(_folded_scaling(scaling.layer, folding), image, source)
            replacements[convolution] = _folded_convolution(convolution, folding, source)
        inputs.append(image)
        foldings.append(folding)
    operations = [replacements.get(operation, operation) for operation in graph.operations]
    return Graph(inputs, operations, graph.outputs), foldings


def _scales_each_channel(operation: Operation) -> bool:
    layer = operation.layer
    if isinstance(layer, Convolution):
        is_per_channel = layer.window == POINTWISE and layer.groups == layer.channels == layer.output_channels
    else:
        is_per_channel = isinstance(layer, Elementwise)
    return is_per_channel and operation.residual is None


def _choose_folding(convolution: Operation, scaling: Operation | None, by_planes: bool) -> Folding | None:
    """None if folding gains nothing."""
    layer, window = convolution.layer, convolution.layer.window
    if not isinstance(layer, Convolution) or layer.groups > 1 or 2 * layer.channels > TILE:
        return None
    if window.stride == (1, 1) or window.kernel == (1, 1) or window.dilation != (1, 1):
        return None
    _, height, width, _ = convolution.input.shape
    if scaling and (height % window.stride[0] or width % window.stride[1]):
        return None  # there may be no byte that the scaling turns into the padding's value
    return Folding(window.stride, layer.channels, by_planes, layer.input_zero_point)


def _folded_scaling(layer: Layer, folding: Folding) -> Layer:
    channels = folding.arrange(np.broadcast_to(np.arange(layer.channels), (*folding.stride, layer.channels)))
    layer = replace(layer, channels=len(channels), epilogue=layer.epilogue.for_columns(channels))
    if isinstance(layer, Convolution):
        weights, zero_point = layer.weights[..., channels], layer.weight_zero_point[channels]
        return replace(layer, weights=weights, weight_zero_point=zero_point)
    return layer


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
    patches = weights.reshape(kernel[0], down, kernel[1], across, channels, columns).transpose(
        0, 2, 5, 1, 3, 4
    )

    # The padding after the image is whatever keeps the output's size.
    bottom = operation.output.shape[1] + kernel[0] - 1 - top - source.shape[1]
    right = operation.output.shape[2] + kernel[1] - 1 - left - source.shape[2]
    folded = replace(
        layer,
        channels=source.channels,
        window=Window(kernel, padding=(top, left, bottom, right)),
        weights=folding.arrange(patches).swapaxes(2, 3),
    )
    return replace(operation, layer=folded, input=source)
