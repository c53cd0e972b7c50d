"""A transposed convolution as plain ones.

Input pixel `i` reaches output `i * stride + tap * dilation - padding`. So the outputs with one remainder
modulo the stride, a phase, all use the same few taps. Each phase is a convolution of stride one with those
taps, and no zero is ever multiplied.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .builder import Region
from .layers import Convolution, Window
from .tensor import Tensor


@dataclass(frozen=True)
class _Phase:
    """One phase along one axis."""

    outputs: slice
    inputs: slice
    taps: list[int]  # in the order of the inputs that they read; none if the phase is bias alone
    dilation: int
    before: int  # padding
    after: int


def transposed_convolution(layer: Convolution, x: Tensor, size: tuple[int, int]) -> list[Region]:
    """The regions of a result of this height and width. The window's padding is cut from the result."""
    phases = (_phases(layer.window, axis, x.shape[1 + axis], size[axis]) for axis in (0, 1))
    return [_region(layer, x, down, across) for down, across in product(*phases)]


def _region(layer: Convolution, x: Tensor, down: _Phase, across: _Phase) -> Region:
    weights = layer.weights[np.ix_(down.taps or [0], across.taps or [0])]
    if not (down.taps and across.taps):
        weights[...] = layer.weight_zero_point
    window = Window(
        kernel=(weights.shape[0], weights.shape[1]),
        dilation=(down.dilation, across.dilation),
        padding=(down.before, across.before, down.after, across.after),
    )
    pixels = slice(None), down.outputs, across.outputs
    return Region(replace(layer, window=window, weights=weights), x[:, down.inputs, across.inputs], pixels)


def _phases(window: Window, axis: int, input_length: int, output_length: int) -> Iterator[_Phase]:
    stride = window.stride[axis]
    dilation = window.dilation[axis]
    for phase in range(min(stride, output_length)):
        outputs = slice(phase, None, stride)
        count = len(range(output_length)[outputs])
        offsets = {}  # for each tap, the input that it brings to the phase's first output
        for tap in reversed(range(window.kernel[axis])):
            offset, remainder = divmod(phase + window.padding[axis] - tap * dilation, stride)
            if not remainder and -count < offset < input_length:
                offsets[tap] = offset
        first = min(offsets.values(), default=0)
        end = max(offsets.values(), default=0) + count
        start = max(0, first)
        stop = min(input_length, end)
        spacing = dilation // math.gcd(stride, dilation) if len(offsets) > 1 else 1
        yield _Phase(outputs, slice(start, stop), list(offsets), spacing, start - first, end - stop)
