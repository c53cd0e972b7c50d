"""The operations of one start, in a form that fusion can edit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..graph.graph import Operation
from ..graph.tensor import Tensor
from ..graph.views import within
from .onnx_graph import Node


@dataclass(eq=False)
class Task:
    """An operation, and the nodes that it stands for. Its cycles are reported with the first of them."""

    operation: Operation
    nodes: list[Node]
    is_repeat: bool = False  # another task computes the same sums

    @property
    def macs(self) -> int:
        """Those that the model asks for."""
        return 0 if self.is_repeat else self.operation.macs


class Editor:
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
        moved = {view: within(view, destination) for view in views}
        if None in moved.values():
            return False
        self.substitute(base, lambda view: moved[view] or view)
        return True

    def substitute(self, base: Tensor, new_view: Callable[[Tensor], Tensor]) -> None:
        """Replaces every view of a tensor."""

        def changed(x: Tensor) -> Tensor:
            return new_view(x) if x.base is base else x

        for task in self._users_of(base):
            self.change(task, task.operation.with_tensors(changed))
        self.outputs = list(map(changed, self.outputs))

    def _users_of(self, base: Tensor) -> list[Task]:
        return [task for task in self._users[base] if task in self.tasks]
