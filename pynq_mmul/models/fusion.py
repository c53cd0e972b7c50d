"""The last pass, on the operations of one start: removes those that another can do in passing.

A table or an addition moves into the epilogue of the layer before it. A copy goes where its source can be
written straight to its destination, as the parts of a concatenation mostly can.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..graph.builder import copying
from ..graph.graph import Operation
from ..graph.layers import Elementwise, Layer
from ..graph.tensor import Tensor, View
from .onnx_graph import Node


@dataclass(eq=False)
class Task:
    """An operation, and the nodes that it stands for. Its cycles are reported with the first of them."""

    operation: Operation
    nodes: list[Node]


def fuse(
    tasks: Sequence[Task], outputs: Sequence[Tensor], why_unsupported: Callable[[Layer], str | None]
) -> tuple[list[Task], list[Tensor]]:
    """The tasks that remain, and where the outputs now lie."""
    editor = _Editor(tasks, outputs)
    for task in list(editor.tasks):
        if not isinstance(task.operation.layer, Elementwise):
            continue
        if task.operation.residual is not None:
            _fuse_addition(editor, task, why_unsupported)
            continue
        if _is_look_up(task.operation):
            _fuse_table(editor, task)
        if _is_copy(task.operation):
            _remove_copy(editor, task)
    return list(editor.tasks), editor.outputs


class _Editor:
    """Copies of some tasks, with an index of those that use each tensor."""

    def __init__(self, tasks: Sequence[Task], outputs: Sequence[Tensor]) -> None:
        self.tasks = dict.fromkeys(replace(task) for task in tasks)  # in order
        self.outputs = list(outputs)
        self._users: dict[Tensor, dict[Task, None]] = defaultdict(dict)
        for task in self.tasks:
            self.change(task, task.operation)

    def change(self, task: Task, operation: Operation) -> None:
        task.operation = operation
        for tensor in (*operation.inputs, operation.output):
            self._users[tensor.base][task] = None

    def remove(self, task: Task) -> None:
        del self.tasks[task]

    def writers(self, base: Tensor) -> list[Task]:
        return [task for task in self._users_of(base) if task.operation.output.base is base]

    def reads(self, base: Tensor) -> list[Tensor]:
        """Each view of a tensor that is an operand or an output."""
        operands = [x for task in self._users_of(base) for x in task.operation.inputs]
        return [x for x in (*operands, *self.outputs) if x.base is base]

    def relocate(self, base: Tensor, destination: Tensor) -> bool:
        """Makes a whole tensor a view of another, if every view of it can follow. Says whether it did."""
        views = [*self.reads(base), *(task.operation.output for task in self.writers(base))]
        moved = {view: _within(view, destination) for view in views}
        if None in moved.values():
            return False
        for task in self._users_of(base):
            self.change(task, task.operation.with_tensors(lambda x: moved.get(x) or x))
        self.outputs = [moved.get(x) or x for x in self.outputs]
        return True

    def _users_of(self, base: Tensor) -> list[Task]:
        return [task for task in self._users[base] if task in self.tasks]


def _fuse_addition(editor: _Editor, task: Task, why_unsupported: Callable[[Layer], str | None]) -> None:
    for addition in _both_ways(task.operation):
        x, then = addition.input, addition.layer.epilogue
        writers = editor.writers(x.base)
        if len(writers) != 1 or len(editor.reads(x.base)) != 1 or not _is_whole(x):
            continue
        first, epilogue = writers[0].operation, writers[0].operation.layer.epilogue
        if len(first.inputs) > 1 or epilogue.table is not None or epilogue.zero_point != then.zero_point:
            continue
        assert addition.residual is not None
        output, residual = (_in_shape_of(first.output, each) for each in (addition.output, addition.residual))
        layer = replace(first.layer, epilogue=replace(epilogue, residual=then.residual))
        if output and residual and _is_whole(first.output) and not why_unsupported(layer):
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


def _fuse_table(editor: _Editor, task: Task) -> None:
    """Gives the table to all that write its input, if nothing else reads that. The task is then a copy."""
    x, table = task.operation.input, task.operation.layer.epilogue.table
    assert table is not None
    writers = [each for each in editor.writers(x.base) if _share_channels(each.operation.output, x)]
    readers = [each for each in editor.reads(x.base) if _share_channels(each, x)]
    is_only_use = len(readers) == 1 and all(_channels_within(each.operation.output, x) for each in writers)
    if not (writers and is_only_use and _has_every_pixel(x)):
        return
    if table.dtype != x.dtype:
        retyped = Tensor(x.base.shape, table.dtype, x.name)
        if not (_is_whole(x) and editor.relocate(x.base, retyped)):
            return
    for writer in writers:
        layer = writer.operation.layer
        before = layer.epilogue.table
        epilogue = replace(layer.epilogue, table=table if before is None else table[before.view(np.uint8)])
        editor.change(writer, replace(writer.operation, layer=replace(layer, epilogue=epilogue)))
        writer.nodes = writer.nodes + task.nodes
    editor.change(task, replace(task.operation, layer=copying(task.operation.input)))


def _remove_copy(editor: _Editor, task: Task) -> None:
    """Puts the source where the copy would go, or else reads the source in place of the copy."""
    source, target = task.operation.input, task.operation.output
    if not editor.writers(source.base) or source.base is target.base:
        return
    # Pixels with gaps between them would be slower for the source's other readers.
    may_move_source = _is_whole(source) and (_is_dense(target) or len(editor.reads(source.base)) == 1)
    has_moved = may_move_source and editor.relocate(source.base, target)
    if has_moved or (_is_whole(target) and editor.relocate(target.base, source)):
        editor.remove(task)


def _is_look_up(operation: Operation) -> bool:
    epilogue = operation.layer.epilogue
    return epilogue.table is not None and epilogue == copying(operation.input, epilogue.table).epilogue


def _is_copy(operation: Operation) -> bool:
    return operation.layer.epilogue == copying(operation.input).epilogue


def _is_dense(x: Tensor) -> bool:
    """Whether a view's pixels follow one another in its base."""
    flat = x.reshaped((x.pixels,))
    return flat is not None and flat.strides == (1,)


def _has_every_pixel(x: Tensor) -> bool:
    return x.pixels == x.base.pixels and _is_dense(x)


def _is_whole(x: Tensor) -> bool:
    return x.channels == x.base.channels and _has_every_pixel(x)


def _channels(x: Tensor) -> range:
    first = x.as_view().first_channel
    return range(first, first + x.channels)


def _share_channels(a: Tensor, b: Tensor) -> bool:
    return _channels(a).start < _channels(b).stop and _channels(b).start < _channels(a).stop


def _channels_within(inner: Tensor, outer: Tensor) -> bool:
    return _channels(outer).start <= _channels(inner).start and _channels(inner).stop <= _channels(outer).stop


def _in_shape_of(like: Tensor, x: Tensor) -> Tensor | None:
    return x if x.shape == like.shape else x.reshaped(like.shape[:-1])


def _within(x: Tensor, destination: Tensor) -> Tensor | None:
    """Where a view lies if its base lies in `destination`. None if no strides can describe that."""
    if _is_whole(x):
        return _in_shape_of(x, destination)
    view = x.as_view()
    if (flat := destination.reshaped((destination.pixels,))) is None:
        return None
    spacing = flat.strides[0]
    return View(
        shape=x.shape,
        dtype=destination.dtype,
        name=x.name,
        owner=destination.base,
        first_pixel=flat.first_pixel + view.first_pixel * spacing,
        first_channel=flat.first_channel + view.first_channel,
        strides=tuple(stride * spacing for stride in view.strides),
    )
