"""Each kind of layer in NumPy. A convolution unfolds its windows into the rows of a product for the device.

In all of these, `out` is contiguous, and the other arrays may have any strides.
"""

import math
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..graph.epilogue import INT32, RAW_SUMS
from ..graph.layers import POINTWISE, AveragePool, Convolution, Layer, Multiply
from .host import as_slices
from .host_epilogue import apply_epilogue
from .weights import Weights

if TYPE_CHECKING:
    from .backend import Backend

BYTES_PER_BATCH = 1 << 22  # of unfolded windows and their sums
MIN_COLUMNS = 16  # narrower groups of a convolution share one product


_convolutions: "weakref.WeakValueDictionary[tuple[int, int], HostConvolution]" = weakref.WeakValueDictionary()


class _Batch(NamedTuple):
    """Some output pixels of a layer."""

    windows: np.ndarray
    second: np.ndarray | None  # their part of a residual or a second operand, as a matrix
    results: np.ndarray  # a matrix too


class HostConvolution:
    """A convolution whose weights are on a device."""

    def __init__(self, backend: "Backend", layer: Convolution) -> None:
        self._layer = layer
        groups_at_once = MIN_COLUMNS * layer.groups // layer.output_channels
        self._bundles = [
            _Bundle(backend, layer, groups) for groups in as_slices(layer.groups, groups_at_once)
        ]

    @classmethod
    def shared(cls, backend: "Backend", layer: Convolution) -> "HostConvolution":
        """The one that another executable already has for this device and layer, or else a new one."""
        key = id(backend), id(layer)  # it keeps both alive, so neither number can come to mean another
        convolution = _convolutions.get(key)
        if convolution is None:
            convolution = _convolutions[key] = cls(backend, layer)
        return convolution

    def run(self, x: np.ndarray, residual: np.ndarray | None, out: np.ndarray) -> None:
        for batch in _batches(self._layer, x, residual, out):
            for bundle in self._bundles:
                bundle.run(*batch)


class _Bundle:
    """Some neighbouring groups of a convolution, as one block-diagonal matrix."""

    def __init__(self, backend: "Backend", layer: Convolution, groups: slice) -> None:
        depth, width = layer.channels // layer.groups, layer.output_channels // layer.groups
        count = groups.stop - groups.start
        self._channels = slice(groups.start * depth, groups.stop * depth)
        self._columns = slice(groups.start * width, groups.stop * width)
        weights, zero_point = layer.weights[..., self._columns], layer.weight_zero_point[self._columns]
        if count > 1:
            same_group = np.arange(count * depth)[:, None] // depth == np.arange(count * width) // width
            weights = np.where(same_group, np.tile(weights, (count, 1)), zero_point)
        self._weights = Weights(backend, weights.reshape(-1, count * width))
        self._zero_point = zero_point.astype(INT32)
        self._epilogue = layer.raw_epilogue.for_columns(self._columns)

    def run(self, windows: np.ndarray, residual: np.ndarray | None, out: np.ndarray) -> None:
        a = windows[..., self._channels].reshape(len(out), -1)
        sums = np.empty((len(a), self._weights.shape[1]), INT32)
        self._weights.backend.run_product(a, self._weights, RAW_SUMS, sums)
        if self._zero_point.any():
            sums -= a.sum(1, dtype=INT32, keepdims=True) * self._zero_point
        added = None if residual is None else residual[:, self._columns]
        apply_epilogue(sums, self._epilogue, out[:, self._columns], added)


def pool(layer: Layer, x: np.ndarray, residual: np.ndarray | None, out: np.ndarray) -> None:
    """An average or a maximum. An elementwise layer is the maximum over one pixel."""
    for windows, added, results in _batches(layer, x, residual, out):
        if isinstance(layer, AveragePool):
            sums = windows.sum((-3, -2), dtype=INT32)
        else:
            largest = windows[..., 0, 0, :].copy()
            for row, column in list(np.ndindex(layer.window.kernel))[1:]:
                np.maximum(largest, windows[..., row, column, :], out=largest)
            sums = largest.astype(INT32)
        apply_epilogue(sums.reshape(results.shape), layer.raw_epilogue, results, added)


def multiply_elements(layer: Multiply, x: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for windows, factors, results in _batches(layer, x, right, out):
        assert factors is not None
        sums = np.subtract(windows.reshape(results.shape), layer.input_zero_point, dtype=INT32)
        sums *= np.subtract(factors, layer.right_zero_point, dtype=INT32)
        apply_epilogue(sums, layer.epilogue, results)


def _batches(layer: Layer, x: np.ndarray, second: np.ndarray | None, out: np.ndarray) -> Iterator[_Batch]:
    """A few output pixels at a time, with their part of a `second` tensor that has the output's shape."""
    windows = _windows(layer, x)
    pixel_bytes = math.prod(windows.shape[-3:]) + INT32.itemsize * layer.output_channels
    for index in _contiguous_runs(out.shape[:-1], BYTES_PER_BATCH // pixel_bytes):
        results = out[index].reshape(-1, layer.output_channels)
        own = None if second is None else second[index].reshape(results.shape)
        yield _Batch(windows[index], own, results)


def _windows(layer: Layer, x: np.ndarray) -> np.ndarray:
    """A view with the output's pixels, each of the shape (kernel rows, kernel columns, channels)."""
    window = layer.window
    if window == POINTWISE:
        return x[..., None, None, :]
    if any(window.padding):
        (batch, height, width, channels), (top, left, bottom, right) = x.shape, window.padding
        padded = np.full(
            (batch, top + height + bottom, left + width + right, channels), layer.padding_value, x.dtype
        )
        padded[:, top : top + height, left : left + width] = x
        x = padded
    rows, columns, taps_down, taps_across = (slice(None, None, by) for by in window.stride + window.dilation)
    every = sliding_window_view(x, window.span, (1, 2))  # type: ignore[call-overload]
    return np.moveaxis(every[:, rows, columns, :, taps_down, taps_across], 3, -1)


def _contiguous_runs(shape: tuple[int, ...], max_size: int) -> Iterator[tuple[slice, ...]]:
    """Cuts an array of this shape into contiguous pieces."""
    first, *rest = shape
    for run in as_slices(first, max_size // math.prod(rest)):
        if math.prod(rest) <= max(max_size, 1):
            yield (run,)
        else:
            yield from ((run, *inner) for inner in _contiguous_runs(tuple(rest), max_size))
