"""Steps: a part applied to as many of its pixels as one job takes.

A wide image runs in strips, so that the rows under a window fit the engine's buffer. A long job is cut
again, so that a fault or Ctrl-C is noticed soon.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from .....graph.epilogue import INT32
from .....graph.layers import POINTWISE, Product, Window
from .....graph.tensor import Tensor, View
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, TILE
from ....host import as_slices
from ...program import MAX_TRANSFER_AXES, contiguous_runs
from .. import jobs
from ..jobs import Geometry, ceil_div, even_ranges
from ..pace import Pace, choose_block
from .parts import Part
from .product_cuts import longest_job_rows

MAX_STRIP_HALVINGS = 3  # that are tried beyond the widest strip that fits


class Streams(NamedTuple):
    """The images that pass through the engine."""

    source: View
    side: View | None  # partial sums, or a residual
    target: View

    def views(self) -> list[View]:
        return [view for view in self if view is not None]

    def of_images(self, images: slice) -> "Streams":
        return Streams(self.source[images], self.side and self.side[images], self.target[images])


@dataclass(frozen=True)
class Step:
    """One job for the engine, apart from where its weights are."""

    part: Part
    streams: Streams
    geometry: Geometry
    pace: Pace

    @property
    def macs(self) -> float:
        """Its share of the layer's work, for the progress bar."""
        layer, target = self.part.layer, self.streams.target
        terms = layer.macs_per_sum if self.part.has_whole_sums else self.part.terms.count
        return target.pixels * target.channels * terms


def cut_steps(
    engines: Engines, part: Part, streams: Streams, pitches: Mapping[Tensor, int]
) -> Iterator[Step]:
    """`pitches` gives the channels that each base tensor has in memory."""
    if isinstance(part.layer, Product):
        regions = _row_regions(engines, part, streams)
    else:
        regions = _image_regions(engines, part, _with_long_rows(part, streams), pitches)
    for region, window in regions:
        images, height, width, channels = region.source.shape
        _, out_height, out_width, columns = region.target.shape
        geometry = Geometry(
            images, height, width, channels, out_height, out_width, columns, window, part.is_diagonal
        )
        yield Step(part, region, geometry, choose_block(engines, geometry, part.is_wide))


def _row_regions(engines: Engines, part: Part, streams: Streams) -> Iterator[tuple[Streams, Window]]:
    """A product's rows may have any length, so it is cut after whole beats of them."""
    source, side, target = streams
    longest = longest_job_rows(engines, source.channels, target.channels)
    if source.shape[1] <= longest:
        yield streams, POINTWISE
        return
    for rows in map(_as_slice, even_ranges(source.shape[1], longest)):
        yield Streams(source[:, rows], side and side[:, rows], target[:, rows]), POINTWISE


def _with_long_rows(part: Part, streams: Streams) -> Streams:
    """A pointwise layer is a product whose rows are the pixels, if their strides allow that."""
    if part.layer.window != POINTWISE:
        return streams
    pixels, batch = streams.target.pixels, streams.target.shape[0]
    for shape in (1, pixels, 1), (batch, pixels // batch, 1):
        source, side, target = (view and view.reshaped(shape) for view in streams)
        if source and target and (side or not streams.side):
            return Streams(source, side, target)
    return streams


def _image_regions(
    engines: Engines, part: Part, streams: Streams, pitches: Mapping[Tensor, int]
) -> Iterator[tuple[Streams, Window]]:
    source, side, target = streams
    batch, height, width, _ = target.shape
    strip = _strip_width(engines, part, source, target)
    longest = _longest_strip_rows(engines, part, strip)
    for ys, xs in product(even_ranges(height, longest, 1), even_ranges(width, strip, 1)):
        top, source_rows = _input_pixels(part, 0, ys, source.shape[1])
        left, source_columns = _input_pixels(part, 1, xs, source.shape[2])
        outputs = slice(None), _as_slice(ys), _as_slice(xs)
        region = Streams(source[:, source_rows, source_columns], side and side[outputs], target[outputs])
        window = _job_window(part, top, left)

        images_at_once = min(longest // height, LAYER.limit("images"))
        if batch > 1 and not all(_is_one_transfer(view, pitches[view.base]) for view in region.views()):
            images_at_once = 1
        for images in as_slices(batch, images_at_once):
            yield region.of_images(images), window


def _longest_strip_rows(engines: Engines, part: Part, strip: int) -> int:
    """The most rows of output, `strip` pixels wide, that one job may take."""
    terms, columns = part.terms, len(part.columns)
    channels = len(part.input_channels)
    depth = engines.matmul_depth if part.is_diagonal else max(channels, engines.matmul_depth)
    macs = strip * len(terms.rows) * len(terms.columns) * depth * columns
    row_bytes = strip * max(INT32.itemsize * columns, channels * math.prod(part.layer.window.stride))
    by_time = jobs.MAX_CYCLES_PER_JOB * engines.macs_per_cycle // macs
    return max(1, min(by_time, jobs.MAX_BYTES_PER_JOB // row_bytes))


def _is_one_transfer(view: View, pitch: int) -> bool:
    itemsize = view.dtype.itemsize
    strides = (*[stride * pitch * itemsize for stride in view.strides], itemsize)
    _, axes = contiguous_runs(view.shape, strides, itemsize)
    return len(axes) <= MAX_TRANSFER_AXES


def _job_window(part: Part, top: int, left: int) -> Window:
    """Along an axis with one tap, the transfer already skips the pixels that a stride would."""
    window = part.terms.window_within(part.layer.window)
    down, across = (1 if taps == 1 else step for taps, step in zip(window.kernel, window.stride, strict=True))
    return replace(window, stride=(down, across), padding=(top, left, 0, 0))


def _input_pixels(part: Part, axis: int, outputs: range, size: int) -> tuple[int, slice]:
    """Along one axis: the padding before the input pixels that some outputs need, and those pixels."""
    window, taps = part.layer.window, (part.terms.rows, part.terms.columns)[axis]
    stride, dilation = window.stride[axis], window.dilation[axis]
    first = outputs[0] * stride + taps[0] * dilation - window.padding[axis]
    stop = outputs[-1] * stride + taps[-1] * dilation - window.padding[axis] + 1
    step = stride if len(taps) == 1 else 1
    padding = max(0, ceil_div(-first, step))
    inside = range(first + padding * step, min(stop, size), step)
    if not inside:  # a job needs a pixel, so it gets one that lies beyond every window
        return ceil_div(stop - first, step), slice(0, 1)
    return padding, _as_slice(inside)


def _strip_width(engines: Engines, part: Part, source: View, target: View) -> int:
    """The quickest width, in output pixels, for the strips of an image."""
    (images, height, width, channels), (_, out_height, out_width, columns) = source.shape, target.shape
    window = _job_window(part, 0, 0)
    if len(part.terms.rows) == 1:
        height = out_height
    candidates: list[tuple[int, int]] = []  # cycles, and a width
    strips = 1
    while len(candidates) <= MAX_STRIP_HALVINGS and strips < 2 * out_width:
        strip = ceil_div(out_width, strips)
        seen = min(width, (strip - 1) * window.stride[1] + window.span[1])
        geometry = Geometry(
            images, height, seen, channels, out_height, strip, columns, window, part.is_diagonal
        )
        pace = choose_block(engines, geometry, part.is_wide)
        if pace.block and strip * channels // TILE <= LAYER.limit("out_width"):
            candidates.append((ceil_div(out_width, strip) * (pace.cycles + jobs.STEP_CYCLES), strip))
        strips *= 2
    return min(candidates)[1] if candidates else 1


def _as_slice(run: range) -> slice:
    return slice(run.start, run.stop, run.step)
