"""Runs the float model on the samples, and keeps a histogram of each tensor that will be rounded.

onnxruntime's own histograms hold every tensor of every sample in memory, and must be made again for each
method. These take one sample at a time, and serve all methods.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..models.runtime import Session
from ..support.progress import advance
from .float_model import with_outputs
from .ranges import Histogram, Range
from .samples import Feed
from .selection import Selection
from .weights import FloatWeights

BINS = 2048
PASSES = 2  # over the samples: one for the extremes, and one to count between them


class Calibration:
    """What the float model's tensors hold on some feeds: their extremes, histograms and means."""

    def __init__(self, selection: Selection, feeds: Sequence[Feed]) -> None:
        self._selection, self._index = selection, selection.index
        self._session = Session(with_outputs(self._index.model, selection.tensors), threaded=True)
        weights = {node.name: FloatWeights.of(node, self._index) for node in selection.products}
        self._weights = {name: each for name, each in weights.items() if each}
        self.input_means: dict[str, np.ndarray] = {}  # of each channel that a product reads, by its name
        self.extremes: dict[str, Range] = {}
        self._measure_extremes_and_means(feeds)
        self.histograms = self._count(feeds)

    def extremes_on(self, feeds: Iterable[Feed], names: Sequence[str]) -> dict[str, Range]:
        """The ranges of these tensors, widened to hold what more feeds give."""
        extremes = {name: self.extremes[name] for name in names}
        for values in map(self._session.run, feeds):
            extremes = {name: _widened(extremes[name], name, values[name]) for name in names}
        return extremes

    def _run(self, feeds: Sequence[Feed]) -> Iterator[dict[str, np.ndarray]]:
        for feed in feeds:
            yield self._session.run(feed)
            advance(1)

    def _measure_extremes_and_means(self, feeds: Sequence[Feed]) -> None:
        products = [node for node in self._selection.products if node.name in self._weights]
        for values in self._run(feeds):
            for name, x in values.items():
                self.extremes[name] = _widened(self.extremes.get(name, Range(0, 0)), name, x)
            for node in products:
                x = np.moveaxis(values[node.input[0]], self._weights[node.name].input_axis, 0)
                share = x.reshape(len(x), -1).mean(1, np.float64) / len(feeds)
                self.input_means[node.name] = self.input_means.get(node.name, 0) + share

    def _count(self, feeds: Sequence[Feed]) -> dict[str, Histogram]:
        activations = {name: self._selection.activation_of(name) for name in self.extremes}
        gains = {name: self._gains(each.output if each else name) for name, each in activations.items()}
        counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(BINS))
        for values in self._run(feeds):
            for name, x in values.items():
                counts[name] += _bin(x, self.extremes[name], gains[name])
        histograms = {}
        for name, activation in activations.items():
            edges = np.linspace(*self.extremes[name], BINS + 1)
            centres = (edges[:-1] + edges[1:]) / 2
            seen = activation.as_function(self._index)(centres) if activation else centres
            if not np.isfinite(seen).all():
                seen = centres
            histograms[name] = Histogram(edges, counts[name], seen)
        return histograms

    def _gains(self, name: str) -> tuple[np.ndarray, int] | None:
        """How much an error in each channel matters, and the channels' axis, if only products read them."""
        readers = [self._weights.get(node.name) for node in self._index.readers[name]]
        products = [weights for weights in readers if weights]
        axes = {weights.input_axis for weights in products}
        if len(products) < len(readers) or len(axes) != 1:
            return None
        return np.sum([weights.input_gains() for weights in products], 0), axes.pop()


def _widened(known: Range, name: str, x: np.ndarray) -> Range:
    low = float(x.min(initial=0))
    high = float(x.max(initial=0))
    if not np.isfinite([low, high]).all():
        raise ValueError(f"on these samples the float model gives NaN or infinity, in its tensor {name!r}")
    return Range(min(known.low, low), max(known.high, high))


def _bin(x: np.ndarray, extremes: Range, gains: tuple[np.ndarray, int] | None) -> np.ndarray:
    """The histogram of `x`, in which each value counts by its channel's gain."""
    width = (extremes.high - extremes.low) / BINS
    if width < np.finfo(np.float32).tiny:
        return np.zeros(BINS)
    bins = ((x - extremes.low) / np.float32(width)).clip(0, BINS - 1).astype(np.intp)
    if gains is None:
        return np.bincount(bins.ravel(), minlength=BINS)
    weights, axis = gains
    by_channel = np.moveaxis(bins, axis, 0)
    return np.bincount(by_channel.ravel(), weights.repeat(by_channel[0].size), BINS)
