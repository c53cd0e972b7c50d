"""The first pass: from a graph's operations to steps that each fit the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from .....graph.epilogue import INT32, Epilogue
from .....graph.graph import Graph, Operation, apply
from .....graph.layers import Elementwise, MaxPool, Multiply, Product, Window
from .....graph.tensor import Tensor, View
from .....hardware.config import Engines
from .....hardware.jobs.matmul import TILE
from ..jobs import MEMORY_BYTES, STEP_CYCLES, round_up
from .global_pools import cut_global_pool
from .layer_cuts import cut_layer
from .many_axes import PIXEL_AXES, in_images
from .packing import pack_outputs
from .parts import Part
from .phases import interleaved, joined, phases_from
from .pooled_results import cut_pooled_steps, pool_after
from .product_cuts import ProductCuts, cut_product
from .steps import Step, Streams, cut_steps, repeats_one_pixel
from .transfers import bytes_of

SUMS_PER_BEAT = 4
MEMORY_TRIP_TAPS = 3  # that a pool could take in the time of writing a value and reading it back


@dataclass(eq=False)
class Tiling:
    """A graph as steps, in the order to run them."""

    graph: Graph
    # The channels of each base tensor in memory. Transfers move whole beats, so most are padded to those.
    pitches: dict[Tensor, int]
    parts: list[Part] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    matrices: dict[Part, View] = field(default_factory=dict)  # the piece of B of each product's part
    ends: list[int] = field(default_factory=list)  # for each operation, the number of steps up to its end

    def tensors_of(self, step: Step) -> list[View]:
        matrix = self.matrices.get(step.part)
        return step.streams.views() + ([matrix] if matrix else [])


def tile(engines: Engines, graph: Graph, b_stays: bool = False) -> Tiling:
    """With `b_stays`, the graph is one product, and all of its B lies on the chip."""
    product_cuts = {
        operation: cut_product(engines, operation.layer, operation.input.shape, b_stays)
        for operation in graph.operations
        if isinstance(operation.layer, Product)
    }
    tiling = Tiling(graph, _choose_pitches(graph, product_cuts, b_stays))
    packed = pack_outputs(graph)
    tiling.pitches |= {operation.output: operation.output.channels for operation in packed}
    while (done := len(tiling.ends)) < len(graph.operations):
        operation, count = graph.operations[done], 1
        if isinstance(operation.layer, Product):
            _add_parts(engines, tiling, operation, product_cuts[operation].parts(operation.layer))
        elif phases := phases_from(graph.operations, done):
            _add_phases(engines, tiling, phases)
            count = len(phases)
        elif pool := pool_after(engines, graph, done):
            _add_with_pool(engines, tiling, operation, pool)
            count = 2
        else:
            _add_layer(engines, tiling, packed.get(operation, operation))
        tiling.ends += [len(tiling.steps)] * count
    return tiling


def _choose_pitches(
    graph: Graph, product_cuts: dict[Operation, ProductCuts], b_stays: bool
) -> dict[Tensor, int]:
    """A tensor that only moves whole needs no padding, so the caller's own array can serve for it."""
    padded = {tensor.base for tensor in graph.tensors() if isinstance(tensor, View)}
    for operation in graph.operations:
        if operation in product_cuts:
            padded.update(_cut_operands(operation, product_cuts[operation], b_stays))
        else:
            padded.update([*operation.inputs, operation.output])
    return {
        tensor.base: round_up(tensor.base.channels, TILE) if tensor.base in padded else tensor.channels
        for tensor in graph.tensors()
    }


def _cut_operands(operation: Operation, cuts: ProductCuts, b_stays: bool) -> Iterator[Tensor]:
    """Those of a product's tensors that a cut may divide in the middle of a beat."""
    cuts_stack, cuts_columns, cuts_depth = len(cuts.matrices) > 1, len(cuts.columns) > 1, len(cuts.depths) > 1
    if cuts_stack or cuts_depth:
        yield operation.input
    if cuts_stack or cuts_columns:
        yield operation.output
    if cuts_stack or cuts_columns or cuts_depth or b_stays:
        assert operation.right is not None
        yield operation.right


def _add_layer(engines: Engines, tiling: Tiling, operation: Operation) -> None:
    if len(operation.output.shape) > PIXEL_AXES + 1:
        for piece in in_images(operation):
            _add_layer(engines, tiling, piece)
        return
    if isinstance(operation.layer, MaxPool) and _is_quicker_by_axis(operation.layer.window):
        _add_in_two(engines, tiling, *_separate_axes(operation))
        return
    if isinstance(operation.layer, Multiply):
        operation = _with_broadcast_first(operation, operation.layer)
    parts = cut_global_pool(engines, operation.layer, operation.input.shape)
    parts = parts or cut_layer(engines, operation.layer)
    if operation.residual is None or all(part.has_whole_sums for part in parts):
        _add_parts(engines, tiling, operation, parts)
    else:
        _add_in_two(engines, tiling, *_separate_residual(operation))


def _add_phases(engines: Engines, tiling: Tiling, phases: Sequence[Operation]) -> None:
    """As one layer, if one part can take the columns of them all."""
    operation, first_step = joined(phases), len(tiling.steps)
    parts = cut_layer(engines, operation.layer)
    if len(parts) == 1:
        _add_parts(engines, tiling, operation, parts)
        tiling.steps[first_step:] = [interleaved(step, len(phases)) for step in tiling.steps[first_step:]]
    else:
        for phase in phases:
            _add_layer(engines, tiling, phase)


def _add_with_pool(engines: Engines, tiling: Tiling, convolution: Operation, pool: Operation) -> None:
    """As one layer, if every part can be pooled, and that costs less than reading the results back."""
    parts, both = cut_layer(engines, convolution.layer), replace(convolution, output=pool.output)
    pooled = [
        cut_pooled_steps(engines, part, pool.layer.window, _streams_of(tiling, both, part), tiling.pitches)
        for part in parts
    ]
    if all(pooled):
        steps, alone = list(chain(*pooled)), Tiling(tiling.graph, tiling.pitches)
        _add_parts(engines, alone, convolution, parts)
        if _cycles(steps) < _cycles(alone.steps) + STEP_CYCLES + bytes_of(pool.input) / MEMORY_BYTES:
            del tiling.pitches[convolution.output.base]
            tiling.parts += parts
            tiling.steps += steps
            return
    _add_layer(engines, tiling, convolution)
    _add_layer(engines, tiling, pool)


def _cycles(steps: Sequence[Step]) -> int:
    return sum(step.pace.cycles + STEP_CYCLES for step in steps)


def _add_in_two(engines: Engines, tiling: Tiling, first: Operation, second: Operation) -> None:
    tiling.pitches[first.output] = round_up(first.output.channels, TILE)
    for half in first, second:
        _add_parts(engines, tiling, half, cut_layer(engines, half.layer))


def _is_quicker_by_axis(window: Window) -> bool:
    """The pass along the rows meets every row, and the second trip to memory has to be paid for too."""
    rows, columns = window.kernel
    return MEMORY_TRIP_TAPS + columns * window.stride[0] + rows < rows * columns


def _separate_axes(operation: Operation) -> tuple[Operation, Operation]:
    """A window's largest value is the largest of those of its rows."""
    layer, window = operation.layer, operation.layer.window
    (rows, columns), (top, left, bottom, right) = window.kernel, window.padding
    across = Window((1, columns), (1, window.stride[1]), window.dilation, (0, left, 0, right))
    down = Window((rows, 1), (window.stride[0], 1), window.dilation, (top, 0, bottom, 0))
    along_rows = replace(layer, window=across, epilogue=Epilogue(dtype=layer.input_dtype))
    first = apply(along_rows, operation.input, f"{operation.output.name} along its rows")
    return first, replace(operation, layer=replace(layer, window=down), input=first.output)


def _with_broadcast_first(operation: Operation, layer: Multiply) -> Operation:
    """The first operand stays in the image buffer, so one that repeats a pixel is read from memory once."""
    right = operation.right
    if right is None or not repeats_one_pixel(_as_images(right)):
        return operation
    exchanged = replace(
        layer,
        input_dtype=right.dtype,
        input_zero_point=layer.right_zero_point,
        right_zero_point=layer.input_zero_point,
    )
    return replace(operation, layer=exchanged, input=right, right=operation.input)


def _separate_residual(operation: Operation) -> tuple[Operation, Operation]:
    """The side stream brings either partial sums or a residual, so a layer with both becomes two."""
    layer, epilogue = operation.layer, operation.layer.epilogue
    without_residual = replace(layer, epilogue=replace(epilogue, residual=None, table=None))
    sums = apply(without_residual, operation.input, f"{operation.output.name} before its residual")
    zero_point_undone = np.full(layer.output_channels, -epilogue.zero_point)
    addition = Elementwise(
        input_dtype=epilogue.dtype,
        channels=layer.output_channels,
        epilogue=replace(epilogue, bias=zero_point_undone, shift=0, scale=None, negative_scale=None),
    )
    return sums, Operation(addition, sums.output, operation.output, operation.residual)


def _add_parts(engines: Engines, tiling: Tiling, operation: Operation, parts: list[Part]) -> None:
    partial_sums = _room_for_partial_sums(tiling, operation, parts)
    for part in parts:
        if isinstance(operation.layer, Product) and operation.right:
            tiling.matrices[part] = _piece_of_b(tiling, operation.right, part)
        streams = _streams_of(tiling, operation, part)
        if partial_sums and not part.has_whole_sums:
            streams = _through_partial_sums(streams, part, partial_sums)
        tiling.parts.append(part)
        tiling.steps += cut_steps(engines, part, streams, tiling.pitches)


def _streams_of(tiling: Tiling, operation: Operation, part: Part) -> Streams:
    """The part's channels of each tensor, and its share of a product's stack."""
    is_product = isinstance(operation.layer, Product)
    images = slice(part.matrices.start, part.matrices.stop) if is_product else slice(None)
    second = operation.right if isinstance(operation.layer, Multiply) else operation.residual
    return Streams(
        source=_stored_channels(tiling, _as_images(operation.input)[images], part.input_channels),
        side=None if second is None else _stored_channels(tiling, _as_images(second), part.columns),
        target=_stored_channels(tiling, _as_images(operation.output)[images], part.columns),
    )


def _through_partial_sums(streams: Streams, part: Part, room: Tensor) -> Streams:
    """Each part but the first reads the sums so far, and each but the last writes them."""
    source, _, target = streams
    sums = room[: target.shape[0]].channel_range(0, round_up(target.channels, SUMS_PER_BEAT))
    return Streams(source, None if part.starts_sums else sums, target if part.ends_sums else sums)


def _room_for_partial_sums(tiling: Tiling, operation: Operation, parts: list[Part]) -> Tensor | None:
    """One tensor serves all of an operation's columns and matrices in turn."""
    if all(part.has_whole_sums for part in parts):
        return None
    batch, height, width, _ = _as_images(operation.output).shape
    images = len(parts[0].matrices) if isinstance(operation.layer, Product) else batch
    columns = round_up(len(parts[0].columns), TILE)
    sums = Tensor((images, height, width, columns), INT32, f"partial sums of {operation.output.name}")
    tiling.pitches[sums] = columns
    return sums


def _piece_of_b(tiling: Tiling, b: Tensor, part: Part) -> View:
    assert isinstance(part.layer, Product)
    rows, channels = part.terms.channels, part.columns
    if part.layer.transposed:
        rows, channels = channels, rows
    piece = _as_images(b)[part.matrices.start : part.matrices.stop, rows.start : rows.stop]
    return _stored_channels(tiling, piece, channels)


def _stored_channels(tiling: Tiling, view: View, channels: range) -> View:
    """The last channels of a pixel take its padding along."""
    stored = max(view.channels, tiling.pitches[view.base] - view.first_channel)
    return view.channel_range(channels.start, min(round_up(channels.stop, TILE), stored))


def _as_images(tensor: Tensor) -> View:
    """The engine sees a matrix as an image that is one pixel wide, and a stack as a batch of those."""
    view = tensor.as_view()
    match view.shape[:-1]:
        case (rows,):
            return view.with_pixels((1, rows, 1), (0, *view.strides, 0))
        case (count, rows):
            return view.with_pixels((count, rows, 1), (*view.strides, 0))
    return view
