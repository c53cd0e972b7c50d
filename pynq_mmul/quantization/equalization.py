"""Shrinks the largest channels before an activation such as SiLU, so that one scale suits all the channels.

This is cross-layer equalisation: a channel's weights are divided by a factor, and the weights that read it
are multiplied by the same. That is exact for ReLU. SiLU and HardSwish differ from ReLU only near zero, so for
a large channel it is nearly so. Each layer gets the limit at which the error of that, plus the error of
rounding, is least.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from ..models.onnx_graph import attributes_of, bodies
from ..models.runtime import Session
from ..support.progress import advance
from .float_model import ModelIndex, drop_unused_constants, with_outputs
from .ranges import STEPS
from .samples import Feed
from .selection import Activation, Selection
from .weights import FloatWeights

PIXELS_OF_A_FEED = 32  # that stand for a channel's values
LIMITS = 2.0 ** (-np.arange(13) / 2)  # that are tried, as shares of the largest value
CAUTION = 32  # distortion counts extra, since it has one sign over a whole image and so does not average out
MIN_GAIN = 1.5  # by which the estimated squared error must fall
FAR = 1000  # from zero, where an activation must have become a straight line through it
KEEP_CHANNELS = {"MaxPool", "AveragePool", "GlobalAveragePool"}


@dataclass(frozen=True)
class _Link:
    """A convolution, its activation, and the convolutions that read that, in proportion to each channel."""

    writer: onnx.NodeProto
    activation: Activation
    readers: list[onnx.NodeProto]


def equalize(selection: Selection, feeds: Sequence[Feed]) -> None:
    """Changes the weights of the selection's model. It runs the model once for each feed."""
    index = selection.index
    links = [link for node in selection.products if (link := _link_from(selection, node))]
    if not links:
        advance(len(feeds))
        return
    peaks, values = _measure(index.model, [link.writer.output[0] for link in links], feeds)
    factors = [
        _best_factors(
            link.activation.as_function(index),
            values[link.writer.output[0]],
            peaks[link.writer.output[0]],
            np.sum([_weights_of(reader, index).input_gains() for reader in link.readers], 0),
        )
        for link in links
    ]
    for link, factor in zip(links, factors, strict=True):
        if (factor > 1).any():
            _move_factors(index, link, factor)


def _link_from(selection: Selection, node: onnx.NodeProto) -> _Link | None:
    activation = selection.activation_of(node.output[0])
    if node.op_type != "Conv" or activation is None:
        return None
    index = selection.index
    far, twice_as_far = activation.as_function(index)(np.array([FAR, 2 * FAR]))
    if not (far > 0 and np.isclose(twice_as_far, 2 * far)):  # as for Tanh, which levels off
        return None
    readers = _readers_in_proportion(selection, activation.output)
    channels = index.constants[node.input[1]].dims[0]
    if not readers or any(len(_weights_of(reader, index).input_gains()) != channels for reader in readers):
        return None
    return _Link(node, activation, readers)


def _readers_in_proportion(selection: Selection, name: str) -> list[onnx.NodeProto] | None:
    """The convolutions that a tensor reaches by pools and gates. None if it reaches anything else."""
    index, products = selection.index, {node.name for node in selection.products}
    scaled, readers = {name}, []
    for node in index.nodes:
        count = sum(each in scaled for each in node.input)
        if any(bodies(node)):  # which may read any tensor
            return None
        if not count:
            continue
        if node.op_type == "Conv" and node.name in products:
            readers.append(node)
        elif count == 1 and _keeps_channels(node, index):
            scaled.add(node.output[0])
        else:
            return None
    return None if scaled & index.outputs else readers


def _keeps_channels(node: onnx.NodeProto, index: ModelIndex) -> bool:
    """Whether each channel of the result is in proportion to the same channel of one input."""
    if node.op_type == "ReduceMean":
        attributes = attributes_of(node)
        has_constant_axes = len(node.input) > 1 and node.input[1] in index.constants
        axes = index.value(node.input[1]).tolist() if has_constant_axes else attributes.get("axes", [])
        return attributes.get("keepdims", 1) == 1 and sorted(axes) in ([2, 3], [-2, -1])
    return node.op_type == "Mul" or node.op_type in KEEP_CHANNELS


def _measure(
    model: onnx.ModelProto, names: Sequence[str], feeds: Sequence[Feed]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """For each tensor, the largest value of each channel, and some of its values as (channels, pixels)."""
    session = Session(with_outputs(model, names), threaded=True)
    rng = np.random.default_rng(0)
    peaks: dict[str, np.ndarray] = {}
    values = defaultdict(list)
    for feed in feeds:
        for name, x in session.run(feed).items():
            channels = np.moveaxis(x, 1, 0).reshape(x.shape[1], -1)
            peaks[name] = np.maximum(peaks.get(name, 0), channels.max(1))
            values[name].append(channels[:, rng.integers(channels.shape[1], size=PIXELS_OF_A_FEED)])
        advance(1)
    return peaks, {name: np.hstack(pieces) for name, pieces in values.items()}


def _best_factors(
    activate: Callable[[np.ndarray], np.ndarray], values: np.ndarray, peaks: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """What to divide each channel by. `gains` say how much an error in each matters."""
    if not (np.isfinite(peaks).all() and peaks.max() > 0):
        return np.ones(len(peaks))
    exact, limits = activate(values), peaks.max() * LIMITS
    candidates = [np.maximum(1, peaks / limit) for limit in limits]
    errors = []
    for limit, factors in zip(limits, candidates, strict=True):
        column = factors[:, None]
        distortion = np.square(column * activate(values / column) - exact).mean(1)
        rounding = np.square(factors * limit / STEPS) / 12  # an error that is uniform over a step
        errors.append(gains @ (CAUTION * distortion + rounding))
    best = int(np.argmin(errors))
    return candidates[best if MIN_GAIN * errors[best] < errors[0] else 0]


def _move_factors(index: ModelIndex, link: _Link, factors: np.ndarray) -> None:
    for at, name in enumerate(link.writer.input[1:], 1):
        if name:
            _replace_constant(index, link.writer, at, (index.value(name).T / factors).T)
    for reader in link.readers:
        weights = _weights_of(reader, index).values
        grown = weights * factors.reshape(len(weights), 1, -1, 1)
        _replace_constant(index, reader, 1, grown.reshape(index.constants[reader.input[1]].dims))


def _replace_constant(index: ModelIndex, node: onnx.NodeProto, at: int, value: np.ndarray) -> None:
    """Under a new name, since the old one may be shared."""
    old = node.input[at]
    node.input[at] = f"{old}/equalized_for_{node.name}"
    index.add_constant(node.input[at], value.astype(np.float32))
    drop_unused_constants(index.model, [old])


def _weights_of(convolution: onnx.NodeProto, index: ModelIndex) -> FloatWeights:
    weights = FloatWeights.of(convolution, index)
    assert weights is not None
    return weights
