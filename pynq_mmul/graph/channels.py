"""Picks and joins channels: by views and copies where they are aligned, and else by products with ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .builder import Builder, Unsupported
from .epilogue import RESIDUAL_SHIFT, Epilogue, Residual
from .layers import Convolution
from .tensor import CHANNEL_ALIGNMENT, Tensor

NO_CHANNEL = -1  # among indices, for a channel that holds a constant
MAX_SELECTION_WEIGHTS = 1 << 23


def select_channels(builder: Builder, x: Tensor, indices: np.ndarray, fill: int = 0) -> Tensor:
    """`x[..., indices]`, with `fill` wherever an index is NO_CHANNEL."""
    first = int(indices[0])
    if first != NO_CHANNEL and np.array_equal(indices, first + np.arange(len(indices))):
        view = x.channel_range(first, first + len(indices))
        if view.is_aligned:
            return view
    wanted = indices[indices != NO_CHANNEL]
    start = int(wanted.min()) // CHANNEL_ALIGNMENT * CHANNEL_ALIGNMENT
    stop = min(x.channels, (int(wanted.max()) // CHANNEL_ALIGNMENT + 1) * CHANNEL_ALIGNMENT)
    source = x.channel_range(start, stop)
    return builder.apply(_selection(source, indices - start, fill), source)


def concatenate(builder: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    """Joins tensors of one type along an axis of their pixels, or along their channels."""
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    result = builder.new_tensor(tuple(shape), parts[0].dtype)
    if axis == len(shape) - 1:
        parts = [_join_unaligned(builder, run) for run in _aligned_runs(parts)]
    start = 0
    for part in parts:
        stop = start + part.shape[axis]
        builder.copy(part, result[(*[slice(None)] * axis, slice(start, stop))])
        start = stop
    return result


def _aligned_runs(parts: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Groups neighbours, so that each group starts at an aligned channel."""
    run: list[Tensor] = []
    for part in parts:
        run.append(part)
        if sum(each.channels for each in run) % CHANNEL_ALIGNMENT == 0:
            yield run
            run = []
    if run:
        yield run


def _join_unaligned(builder: Builder, parts: list[Tensor]) -> Tensor:
    """Moves each part to its channels, with zeros in the others, and adds them up."""
    if len(parts) == 1:
        return parts[0]
    dtype, one = parts[0].dtype, 1 << RESIDUAL_SHIFT
    addition = Epilogue(dtype=dtype, residual=Residual(dtype, 0, one, one, 0, dtype))
    indices = np.arange(sum(part.channels for part in parts))
    total = builder.apply(_selection(parts[0], indices, 0), parts[0])
    for previous, part in pairwise(parts):
        indices = indices - previous.channels
        total = builder.apply(replace(_selection(part, indices, 0), epilogue=addition), part, total)
    return total


def _selection(x: Tensor, indices: np.ndarray, fill: int) -> Convolution:
    """The layer that gives `x[..., indices]`, with `fill` for each index that is out of range."""
    if x.channels * len(indices) > MAX_SELECTION_WEIGHTS:
        raise Unsupported(f"it moves thousands of channels by what is no multiple of {CHANNEL_ALIGNMENT}")
    ones = np.arange(x.channels)[:, None] == indices
    return Convolution(
        input_dtype=x.dtype,
        channels=x.channels,
        weights=ones.astype(np.int8)[None, None],
        weight_zero_point=np.zeros(len(indices), np.int8),
        input_zero_point=fill,
        epilogue=Epilogue(zero_point=fill, dtype=x.dtype),
    )
