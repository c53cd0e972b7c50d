"""The calibration methods. Each chooses the range that a tensor's 256 values cover, from its histogram."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

STEPS = 255
PERCENTILE = 99.999
SEARCH_STRIDE = 8  # bins between the ends that `least_squares` tries


class Range(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Histogram:
    """The values that one tensor took, in bins of equal width."""

    edges: np.ndarray
    counts: np.ndarray  # each value counts by how much the next layer amplifies its channel
    seen: np.ndarray  # what the next layer gets for each bin: its centre, after any activation


def min_max(histogram: Histogram) -> Range:
    return _between(histogram, 0, len(histogram.counts) - 1)


def percentile(histogram: Histogram) -> Range:
    """Clips the rarest values at each end."""
    below = np.cumsum(histogram.counts)
    if not below[-1]:
        return min_max(histogram)
    tail = below[-1] * (100 - PERCENTILE) / 200
    first, last = np.searchsorted(below, [tail, below[-1] - tail])
    return _between(histogram, first, last)


def least_squares(histogram: Histogram, caution: float) -> Range:
    """Minimises `caution` times the squared error of clipping, plus that of rounding, after any activation.

    So it spends no steps where the activation is flat, as SiLU is below -6. Clipping counts extra because
    other inputs will go further than the samples did.
    """
    counts = histogram.counts
    seen = histogram.seen
    edges = histogram.edges
    if not counts.any():
        return min_max(histogram)
    bins = np.arange(len(counts))
    firsts = bins[::SEARCH_STRIDE]
    lasts = bins[SEARCH_STRIDE - 1 :: SEARCH_STRIDE]
    clipped_below = ((seen - seen[firsts, None]) ** 2 * (bins < firsts[:, None])) @ counts
    clipped_above = ((seen - seen[lasts, None]) ** 2 * (bins > lasts[:, None])) @ counts
    steps = (np.maximum(edges[lasts + 1], 0) - np.minimum(edges[firsts, None], 0)) / STEPS
    slopes = np.gradient(seen, edges[1] - edges[0])
    rounded = steps**2 / 12 * (slopes**2 @ counts)  # an error that is uniform over a step
    errors = caution * (clipped_below[:, None] + clipped_above) + rounded
    first, last = np.unravel_index(errors.argmin(), errors.shape)
    return _between(histogram, int(firsts[first]), int(lasts[last]))


def _between(histogram: Histogram, first: int, last: int) -> Range:
    """The range that holds these two bins, and zero."""
    return Range(min(float(histogram.edges[first]), 0), max(float(histogram.edges[last + 1]), 0))


METHODS: dict[str, Callable[[Histogram], Range]] = {
    "min-max": min_max,
    "percentile": percentile,
    "least squares": partial(least_squares, caution=1),
    "cautious least squares": partial(least_squares, caution=8),
}
