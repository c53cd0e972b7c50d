"""Runs the phases of a row of a transposed convolution as one job, if they read the same pixels.

With a 2 x 2 kernel and a stride of 2, each input pixel gives two neighbouring outputs. A job with the columns
of both reads the input half as often, and writes whole rows in place of every other pixel.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .....graph.graph import Operation
from .....graph.layers import Convolution
from .....graph.tensor import View
from .....hardware.jobs.matmul import TILE
from .steps import Step


def phases_from(operations: Sequence[Operation], start: int) -> Sequence[Operation]:
    """The operations from `start` on that are all the phases of some rows. Mostly there are none."""
    first, target = operations[start], operations[start].output.as_view()
    if not isinstance(first.layer, Convolution) or len(target.shape) != 4 or target.channels % TILE:
        return ()
    count = target.strides[2]
    phases = operations[start : start + count]
    if count < 2 or len(phases) < count:
        return ()
    return phases if all(_is_phase(each, first, offset) for offset, each in enumerate(phases)) else ()


def joined(phases: Sequence[Operation]) -> Operation:
    """One operation with the columns of all. Its steps need `interleaved` to put those in their places."""
    layers = [phase.layer for phase in phases if isinstance(phase.layer, Convolution)]
    first, columns = layers[0], layers[0].output_channels
    layer = replace(
        first,
        weights=np.concatenate([each.weights for each in layers], axis=3),
        weight_zero_point=np.concatenate([each.weight_zero_point for each in layers]),
        epilogue=first.epilogue.for_columns(np.tile(np.arange(columns), len(layers))),
    )
    return Operation(layer, phases[0].input, phases[0].output.channel_range(0, layer.output_channels))


def interleaved(step: Step, count: int) -> Step:
    """A step of `count` joined phases, whose columns go to that many neighbouring pixels."""
    target = step.streams.target
    one_phase = target.channel_range(0, target.channels // count)
    neighbours = one_phase.with_pixels((*target.shape[:-1], count), (*target.strides, 1))
    return replace(step, streams=step.streams._replace(target=neighbours))


def _is_phase(operation: Operation, first: Operation, offset: int) -> bool:
    """Whether it differs from `first` only in its weights, and in writing `offset` pixels further on."""
    layer = operation.layer
    if not isinstance(layer, Convolution) or layer.groups > 1 or operation.residual is not None:
        return False
    assert isinstance(first.layer, Convolution)
    return (
        _all_but_weights(layer) == _all_but_weights(first.layer)
        and _place(operation.input.as_view(), 0) == _place(first.input.as_view(), 0)
        and _place(operation.output.as_view(), 0) == _place(first.output.as_view(), offset)
    )


def _all_but_weights(layer: Convolution) -> tuple[object, ...]:
    return layer.window, layer.weights.dtype, layer.input_zero_point, layer.epilogue


def _place(view: View, offset: int) -> tuple[object, ...]:
    return view.base, view.shape, view.strides, view.first_channel, view.first_pixel + offset
