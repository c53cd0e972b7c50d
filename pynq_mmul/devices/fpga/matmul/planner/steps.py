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
from .....graph.tensor import Shape, Tensor, View
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, TILE
from ....host import as_slices
from .. import jobs
from ..geometry import Geometry, Reach
from ..jobs import ceil_div, even_ranges
from ..pace import Pace, choose_block
from .global_pools import pooled_geometry
from .parts import Part
from .product_cuts import longest_job_rows
from .transfers import is_one_transfer

MAX_STRIP_HALVINGS = 3  # that are tried beyond the widest strip that fits
SAME_PIXEL = Window(stride=(0, 0))


class Streams(NamedTuple):
    """The images that pass through the engine."""

    source: View
    side: View | None  # partial sums, a residual, or the second operand of a Multiply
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
    pool: Window | None = None  # a max pool that takes the results as they leave

    @property
    def macs(self) -> float:
        """Its share of the layer's work, for the progress bar."""
        layer, target = self.part.layer, self.streams.target
        terms = layer.macs_per_sum if self.part.has_whole_sums else self.part.terms.count
        sums_per_pixel = math.prod(self.pool.stride) if self.pool else 1
        return target.pixels * sums_per_pixel * target.channels * terms


def cut_steps(
    engines: Engines, part: Part, streams: Streams, pitches: Mapping[Tensor, int]
) -> Iterator[Step]:
    """`pitches` gives the channels that each base tensor has in memory."""
    if isinstance(part.layer, Product):
        regions = _row_regions(engines, part, streams)
    elif part.reach is Reach.POOLED:
        regions = _whole_images(streams, pitches)
    else:
        regions = _image_regions(engines, part, _with_long_rows(part, streams), pitches)
    for region, window in regions:
        source, target = region.source, region.target
        if window == POINTWISE and source.shape[:3] == target.shape[:3] and repeats_one_pixel(source):
            region, window = region._replace(source=source[:, :1, :1]), SAME_PIXEL
        geometry = _geometry(engines, part, region, window)
        yield Step(part, region, geometry, choose_block(engines, geometry, part.is_wide))


def _geometry(engines: Engines, part: Part, streams: Streams, window: Window) -> Geometry:
    if part.reach is Reach.POOLED:
        return pooled_geometry(engines, streams.source.shape)
    images, height, width, channels = streams.source.shape
    _, out_height, out_width, columns = streams.target.shape
    return Geometry(images, height, width, channels, out_height, out_width, columns, window, part.reach)


def repeats_one_pixel(images: View) -> bool:
    """Whether each image is a broadcast pixel, which the engine then need take only once."""
    strides = [stride for size, stride in zip(images.shape[1:3], images.strides[1:], strict=True) if size > 1]
    return set(strides) == {0}


def _whole_images(streams: Streams, pitches: Mapping[Tensor, int]) -> Iterator[tuple[Streams, Window]]:
    _, *image_shape = streams.source.shape
    images_at_once = min(jobs.MAX_BYTES_PER_JOB // math.prod(image_shape), LAYER.limit("images"))
    for region in batches(streams, images_at_once, pitches):
        yield region, Window((image_shape[0], image_shape[1]))


def batches(streams: Streams, images_at_once: int, pitches: Mapping[Tensor, int]) -> Iterator[Streams]:
    """Images go one by one if a transfer has too few axes for more."""
    batch = streams.target.shape[0]
    if batch > 1 and not all(is_one_transfer(view, pitches[view.base]) for view in streams.views()):
        images_at_once = 1
    return map(streams.of_images, as_slices(batch, images_at_once))


def _row_regions(engines: Engines, part: Part, streams: Streams) -> Iterator[tuple[Streams, Window]]:
    """A product's rows may have any length, so it is cut after whole beats of them."""
    source, side, target = streams
    longest = longest_job_rows(engines, source.channels, target.channels)
    if source.shape[1] <= longest:
        yield streams, POINTWISE
        return
    for rows in map(as_slice, even_ranges(source.shape[1], longest)):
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
    _, height, width, _ = target.shape
    strip = strip_width(engines, part, source.shape, target.shape)
    longest = longest_strip_rows(engines, part, strip)
    for ys, xs in product(even_ranges(height, longest, 1), even_ranges(width, strip, 1)):
        seen, window = source_of(part, source, ys, xs)
        outputs = slice(None), as_slice(ys), as_slice(xs)
        region = Streams(seen, side and side[outputs], target[outputs])
        for images in batches(region, min(longest // height, LAYER.limit("images")), pitches):
            yield images, window


def source_of(part: Part, source: View, ys: range, xs: range) -> tuple[View, Window]:
    """The pixels that some rows and columns of a layer's output need, and their job's window."""
    top, rows = _input_pixels(part, 0, ys, source.shape[1])
    left, columns = _input_pixels(part, 1, xs, source.shape[2])
    return source[:, rows, columns], _job_window(part, top, left)


def longest_strip_rows(engines: Engines, part: Part, strip: int) -> int:
    """The most rows of output, `strip` pixels wide, that one job may take."""
    terms, columns = part.terms, len(part.columns)
    channels = len(part.input_channels)
    depth = max(channels, engines.matmul_depth) if part.reach.is_dense else engines.matmul_depth
    macs = strip * len(terms.rows) * len(terms.columns) * depth * columns
    row_bytes = strip * max(INT32.itemsize * columns, channels * math.prod(part.layer.window.stride))
    by_time = jobs.MAX_CYCLES_PER_JOB * engines.macs_per_cycle // macs
    return max(1, min(by_time, jobs.MAX_BYTES_PER_JOB // row_bytes))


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
    return padding, as_slice(inside)


def strip_width(engines: Engines, part: Part, source_shape: Shape, target_shape: Shape) -> int:
    """The quickest width, in output pixels, for the strips of an image."""
    (images, height, width, channels), (_, out_height, out_width, columns) = source_shape, target_shape
    window = _job_window(part, 0, 0)
    if len(part.terms.rows) == 1:
        height = out_height
    candidates: list[tuple[int, int]] = []  # cycles, and a width
    strips = 1
    while len(candidates) <= MAX_STRIP_HALVINGS and strips < 2 * out_width:
        strip = ceil_div(out_width, strips)
        seen = min(width, (strip - 1) * window.stride[1] + window.span[1])
        geometry = Geometry(images, height, seen, channels, out_height, strip, columns, window, part.reach)
        pace = choose_block(engines, geometry, part.is_wide)
        if pace.block_pixels and strip * channels // TILE <= LAYER.limit("out_width"):
            candidates.append((ceil_div(out_width, strip) * (pace.cycles + jobs.STEP_CYCLES), strip))
        strips *= 2
    return min(candidates)[1] if candidates else 1


def as_slice(run: range) -> slice:
    return slice(run.start, run.stop, run.step)
