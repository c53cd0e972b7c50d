"""The last pass, on the operations of one start: removes those that another can do in passing.

A table or an addition moves into the epilogue of the layer before it. A copy goes where its source can be
written straight to its destination, as the parts of a concatenation mostly can.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..graph.builder import copying
from ..graph.graph import Operation
from ..graph.layers import POINTWISE, Convolution, Elementwise, Layer
from ..graph.tensor import Tensor
from ..graph.views import (
    channels_of,
    channels_within,
    has_every_pixel,
    in_shape_of,
    is_dense,
    is_whole,
    share_channels,
    side_by_side,
)
from .tasks import Editor, Task


def fuse(
    tasks: Sequence[Task], outputs: Sequence[Tensor], why_unsupported: Callable[[Layer], str | None]
) -> tuple[list[Task], list[Tensor]]:
    """The tasks that remain, and where the outputs now lie."""
    editor = Editor(tasks, outputs)
    for task in list(editor.tasks):
        if isinstance(task.operation.layer, Elementwise) and task.operation.residual:
            _fuse_addition(editor, task, why_unsupported)
        if _is_look_up(task.operation):
            _fuse_table(editor, task)
        if _is_copy(task.operation):
            _remove_copy(editor, task)
    # Copies and look-ups that remain may merge, and what then is one copy may go after all.
    for first, second in pairwise(list(editor.tasks)):
        _merge_neighbours(editor, first, second)
    for task in list(editor.tasks):
        if _is_copy(task.operation):
            _remove_copy(editor, task)
        elif _is_look_up(task.operation):
            _repeat_convolution(editor, task)
    return list(editor.tasks), editor.outputs


def _fuse_addition(editor: Editor, task: Task, why_unsupported: Callable[[Layer], str | None]) -> None:
    """Makes an addition the residual of the layer that gives one operand, if nothing else reads that."""
    for addition in _both_ways(task.operation):
        x, adding = addition.input, addition.layer.epilogue
        writers = editor.writers(x.base)
        if len(writers) != 1 or len(editor.reads(x.base)) != 1 or not is_whole(x):
            continue
        first = writers[0].operation
        epilogue = writers[0].operation.layer.epilogue
        if len(first.inputs) > 1 or epilogue.table is not None or epilogue.zero_point != adding.zero_point:
            continue
        assert addition.residual is not None
        output, residual = (in_shape_of(first.output, each) for each in (addition.output, addition.residual))
        layer = replace(first.layer, epilogue=replace(epilogue, residual=adding.residual))
        if output and residual and is_whole(first.output) and not why_unsupported(layer):
            editor.change(task, Operation(layer, first.input, output, residual))
            task.nodes = writers[0].nodes + task.nodes
            editor.remove(writers[0])
            return


def _both_ways(addition: Operation) -> Iterator[Operation]:
    """An addition as it is, and with its operands swapped."""
    yield addition
    epilogue = addition.layer.epilogue
    assert epilogue.residual and addition.residual
    swapped = replace(
        epilogue.residual,
        input_dtype=epilogue.dtype,
        input_zero_point=epilogue.zero_point,
        input_multiplier=epilogue.residual.multiplier,
        multiplier=epilogue.residual.input_multiplier,
    )
    epilogue = replace(epilogue, zero_point=epilogue.residual.input_zero_point, residual=swapped)
    yield Operation(
        replace(addition.layer, epilogue=epilogue), addition.residual, addition.output, addition.input
    )


def _fuse_table(editor: Editor, task: Task) -> None:
    """Gives the table to all that write its input, if nothing else reads that. The task is then a copy."""
    x = task.operation.input
    table = task.operation.layer.epilogue.table
    assert table is not None
    writers = [each for each in editor.writers(x.base) if share_channels(each.operation.output, x)]
    readers = [each for each in editor.reads(x.base) if share_channels(each, x)]
    is_only_use = len(readers) == 1 and all(channels_within(each.operation.output, x) for each in writers)
    if not (writers and is_only_use and has_every_pixel(x)):
        return
    if table.dtype != x.dtype:
        retyped = Tensor(x.base.shape, table.dtype, x.name)
        if not (is_whole(x) and editor.relocate(x.base, retyped)):
            return
    for writer in writers:
        editor.change(writer, replace(writer.operation, layer=_with_table(writer.operation.layer, table)))
        writer.nodes = writer.nodes + task.nodes
    editor.change(task, replace(task.operation, layer=copying(task.operation.input)))


def _remove_copy(editor: Editor, task: Task) -> None:
    """Puts the source where the copy would go, or else reads the source in place of the copy."""
    source, target = task.operation.input, task.operation.output
    if not editor.writers(source.base) or source.base is target.base:
        return
    # Pixels with gaps between them would be slower for the source's other readers.
    may_move_source = is_whole(source) and (is_dense(target) or len(editor.reads(source.base)) == 1)
    has_moved = may_move_source and editor.relocate(source.base, target)
    if has_moved or (is_whole(target) and editor.relocate(target.base, source)):
        editor.remove(task)


def _merge_neighbours(editor: Editor, first: Task, second: Task) -> None:
    """Makes one of two copies, or of two look-ups in one table, whose channels lie side by side.

    Memory is slow at short runs of bytes, so that takes about as long as either did.
    """
    a, b = first.operation, second.operation
    if not (_only_moves(a) and _only_moves(b) and a.layer.epilogue == b.layer.epilogue):
        return
    source = side_by_side(a.input, b.input)
    target = side_by_side(a.output, b.output)
    if source and target and source.base is not target.base:
        editor.change(second, Operation(copying(source, a.layer.epilogue.table), source, target))
        editor.remove(first)


def _repeat_convolution(editor: Editor, task: Task) -> None:
    """Computes a look-up's input again, with the table, if others read only some of its channels.

    A 1 x 1 convolution that reads no more than it writes takes no longer than the look-up. The first one then
    gives only those channels, with no gaps between them. YOLO's blocks are of this kind.
    """
    x = task.operation.input
    writers = editor.writers(task.operation.input.base)
    others = [channels_of(view) for view in editor.reads(x.base)]
    others.remove(channels_of(x))
    if len(writers) != 1 or not others or not is_whole(x):
        return
    first, layer = writers[0].operation, writers[0].operation.layer
    if not isinstance(layer, Convolution) or layer.window != POINTWISE or layer.groups > 1 or first.residual:
        return
    kept = slice(min(each.start for each in others), max(each.stop for each in others))
    target = in_shape_of(first.output, task.operation.output)
    if kept == slice(0, x.channels) or layer.channels > x.channels or not (target and is_whole(first.output)):
        return

    assert task.operation.layer.epilogue.table is not None
    editor.change(
        task, Operation(_with_table(layer, task.operation.layer.epilogue.table), first.input, target)
    )
    task.nodes = writers[0].nodes + task.nodes
    writers[0].is_repeat = True
    narrow = Tensor((*x.base.shape[:-1], kept.stop - kept.start), x.dtype, x.name)
    output = first.output.channel_range(kept.start, kept.stop)
    editor.change(writers[0], Operation(_for_columns(layer, kept), first.input, output))
    editor.substitute(x.base, lambda view: _in_channels_of(narrow, kept.start, view))


def _in_channels_of(owner: Tensor, first_channel: int, x: Tensor) -> Tensor:
    """The same view of a tensor that has its base's channels from `first_channel` on."""
    return replace(x.as_view(), owner=owner, first_channel=channels_of(x).start - first_channel)


def _for_columns(layer: Convolution, columns: slice) -> Convolution:
    return replace(
        layer,
        weights=layer.weights[..., columns],
        weight_zero_point=layer.weight_zero_point[columns],
        epilogue=layer.epilogue.for_columns(columns),
    )


def _with_table(layer: Layer, table: np.ndarray) -> Layer:
    before = layer.epilogue.table
    both = table if before is None else table[before.view(np.uint8)]
    return replace(layer, epilogue=replace(layer.epilogue, table=both))


def _only_moves(operation: Operation) -> bool:
    """Whether it is a copy or a look-up."""
    layer = operation.layer
    return (
        isinstance(layer, Elementwise)
        and layer.epilogue == copying(operation.input, layer.epilogue.table).epilogue
    )


def _is_look_up(operation: Operation) -> bool:
    return _only_moves(operation) and operation.layer.epilogue.table is not None


def _is_copy(operation: Operation) -> bool:
    return _only_moves(operation) and operation.layer.epilogue.table is None
