"""Cuts a pointwise operation on tensors of five or more axes into operations on images, which have four."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from .....graph.graph import Operation
from .....graph.tensor import Shape, Tensor, View

PIXEL_AXES = 3  # of a batch of images


def in_images(operation: Operation) -> Iterator[Operation]:
    """Mostly the axes merge, and one is enough. Else there is one for each index of the shortest axes."""
    lengths = _merged_lengths([*operation.inputs, operation.output])
    lengths = (1,) * (PIXEL_AXES - len(lengths)) + lengths
    by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
    outer, batch = by_length[:-PIXEL_AXES], by_length[-PIXEL_AXES]
    kept = [batch, *sorted(by_length[-2:])]  # the engine may have to take a batch's images one by one
    for index in np.ndindex(*(lengths[axis] for axis in outer)):
        yield operation.with_tensors(partial(_piece, lengths, dict(zip(outer, index, strict=True)), kept))


def _merged_lengths(tensors: Sequence[Tensor]) -> Shape:
    """The lengths of the pixels' axes, with two neighbours made one wherever every tensor allows that."""
    lengths = tensors[0].shape[:-1]
    for axis in reversed(range(len(lengths) - 1)):
        merged = (*lengths[:axis], lengths[axis] * lengths[axis + 1], *lengths[axis + 2 :])
        if all(tensor.reshaped(merged) for tensor in tensors):
            lengths = merged
    return lengths


def _piece(lengths: Shape, fixed: dict[int, int], kept: Sequence[int], tensor: Tensor) -> View:
    """The tensor in this shape, at a `fixed` index of some axes, and with the `kept` ones in that order."""
    view = tensor.reshaped(lengths)
    assert view is not None
    cuts = (slice(fixed[axis], None) if axis in fixed else slice(None) for axis in range(len(lengths)))
    view = view[tuple(cuts)]
    return view.with_pixels(tuple(lengths[axis] for axis in kept), tuple(view.strides[axis] for axis in kept))
