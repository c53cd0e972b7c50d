"""Runs a convolution and the max pool after it as one layer, on an engine that can pool its results.

The convolution's own results then never reach memory. Windows of 3 x 3 overlap, so wherever the image is cut,
one row or column of those results is computed twice.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from .....graph.epilogue import Epilogue
from .....graph.graph import Graph, Operation
from .....graph.layers import Convolution, MaxPool, Window
from .....graph.tensor import Tensor
from .....graph.views import is_whole
from .....hardware.config import Engines
from .....hardware.jobs.matmul import LAYER, MAX_POOL_PIXEL_WORDS
from ..geometry import Geometry, Reach
from ..jobs import ceil_div, even_ranges
from ..pace import choose_block
from .parts import Part
from .steps import Step, Streams, as_slice, batches, longest_strip_rows, source_of, strip_width

KERNELS = (2, 2), (3, 3)
STRIDE = 2


class _Piece(NamedTuple):
    """Some of a pool's windows along one axis."""

    windows: range
    results: range  # of the convolution, that those windows cover
    padding: int  # before those


def pool_after(engines: Engines, graph: Graph, index: int) -> Operation | None:
    """The next operation, if it is a pool that the engine can take, and nothing else needs its input."""
    if not engines.matmul_max_pool_words or index + 1 == len(graph.operations):
        return None
    convolution, pool = graph.operations[index : index + 2]
    if not isinstance(convolution.layer, Convolution) or convolution.residual or not _is_plain_pool(pool):
        return None
    results = convolution.output
    uses = sum(tensor.base is results.base for tensor in graph.tensors())
    is_only_reader = uses == 2 and pool.input.base is results.base
    reads_all = is_whole(results) and is_whole(pool.input) and pool.input.shape == results.shape
    return pool if is_only_reader and reads_all else None


def _is_plain_pool(operation: Operation) -> bool:
    layer, window = operation.layer, operation.layer.window
    if not isinstance(layer, MaxPool) or layer.epilogue != Epilogue(dtype=layer.input_dtype):
        return False
    has_narrow_padding = max(window.padding) <= 1
    has_known_shape = window.kernel in KERNELS and window.span == window.kernel
    return has_known_shape and window.stride == (STRIDE, STRIDE) and has_narrow_padding


def cut_pooled_steps(
    engines: Engines, part: Part, pool: Window, streams: Streams, pitches: Mapping[Tensor, int]
) -> list[Step]:
    """`streams` ends in the pool's output. Gives no steps if the engine cannot pool this part."""
    source, _, target = streams
    pixel_words = ceil_div(len(part.columns), engines.matmul_columns)
    if part.reach is not Reach.ALL or part.is_wide or pixel_words > MAX_POOL_PIXEL_WORDS:
        return []
    height, width = part.layer.window.output_size(*source.shape[1:3])
    strip = strip_width(engines, part, source.shape, (source.shape[0], height, width, target.channels))
    longest = longest_strip_rows(engines, part, strip)
    most_rows = _windows_within(pool, longest, height, target.shape[1])
    most_columns = _windows_within(pool, strip, width, target.shape[2])
    most_columns = min(most_columns, engines.matmul_max_pool_words // pixel_words)
    if min(most_rows, most_columns) < 1:
        return []

    steps = []
    images_at_once = min(longest // height, LAYER.limit("images"))
    down = _pieces(pool, 0, even_ranges(target.shape[1], most_rows, 1), height)
    across = _pieces(pool, 1, even_ranges(target.shape[2], most_columns, 1), width)
    for ys, xs in product(down, across):
        seen, window = source_of(part, source, ys.results, xs.results)
        region = Streams(seen, None, target[:, as_slice(ys.windows), as_slice(xs.windows)])
        job_pool = replace(pool, padding=(ys.padding, xs.padding, 0, 0))
        for images in batches(region, images_at_once, pitches):
            count, rows, columns, channels = images.source.shape
            results = len(ys.results), len(xs.results), target.channels
            geometry = Geometry(count, rows, columns, channels, *results, window)
            steps.append(Step(part, images, geometry, choose_block(engines, geometry, False), job_pool))
    return steps


def _windows_within(pool: Window, results: int, all_results: int, all_windows: int) -> int:
    """How many windows in a row are sure to cover no more than so many results."""
    return all_windows if results >= all_results else (results - pool.kernel[0]) // STRIDE + 1


def _pieces(pool: Window, axis: int, cuts: list[range], all_results: int) -> Iterator[_Piece]:
    for windows in cuts:
        first = windows[0] * STRIDE - pool.padding[axis]
        stop = windows[-1] * STRIDE - pool.padding[axis] + pool.kernel[axis]
        yield _Piece(windows, range(max(first, 0), min(stop, all_results)), max(-first, 0))
