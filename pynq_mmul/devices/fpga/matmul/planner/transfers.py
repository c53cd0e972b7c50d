"""How a view moves between memory and the engine. A `pitch` is the channels that its base has in memory."""

from .....graph.tensor import Tensor, View
from ...program import MAX_TRANSFER_AXES, contiguous_runs
from ..jobs import SHORTEST_RUN


def bytes_of(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.pixels * tensor.channels * tensor.dtype.itemsize


def is_one_transfer(view: View, pitch: int) -> bool:
    _, axes = _runs(view, pitch)
    return len(axes) <= MAX_TRANSFER_AXES


def memory_cost(view: View, pitch: int) -> float:
    """In bytes. A short run costs the memory as much as one of `SHORTEST_RUN`."""
    run, _ = _runs(view, pitch)
    return bytes_of(view) * max(1, SHORTEST_RUN / run)


def _runs(view: View, pitch: int) -> tuple[int, list[tuple[int, int]]]:
    itemsize = view.dtype.itemsize
    strides = (*[stride * pitch * itemsize for stride in view.strides], itemsize)
    return contiguous_runs(view.shape, strides, itemsize)
