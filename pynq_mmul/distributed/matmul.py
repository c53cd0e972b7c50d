"""A matmul whose B is broadcast, and whose rows of A are split over the boards."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..devices.network import Routine
from ..operations import matmul as one_device
from ..operations.epilogue import check_epilogue
from ..operations.operands import as_8_bit
from .group import Group, Rank
from .hosts import share_of


def matmul(
    group: Group,
    a: ArrayLike,
    b: ArrayLike | None,
    shift: int | None,
    dtype: DTypeLike | None,
    out: np.ndarray | None,
    root: int = 0,
    **layer: Any,
) -> Any:
    """Each process gives its rows of A, and gets those of the result. `b` and `layer` are the root's."""
    hosts, ranks = group.hosts, group.local_ranks
    with hosts.raising_on_all():
        if root not in range(group.size):
            raise ValueError(f"there is no rank {root!r} among {group.size} to be the root")
        left = as_8_bit(a, "A")
        right = _root_operand(b) if any(rank.rank == root for rank in ranks) else None
    hosts.require_same(root=root, shift=shift)
    about_b = hosts.allgather(None if right is None else (right.shape, right.dtype, layer))
    shape_of_b, type_of_b, layer = next(about for about in about_b if about is not None)  # the root's
    with hosts.raising_on_all():
        columns = shape_of_b[-1] if len(shape_of_b) > 1 else 1
        epilogue = check_epilogue(columns, shift, dtype, out, **layer)
        shape = one_device.result_shape(left.shape, shape_of_b)
        result = one_device.result_array(shape, epilogue.result_dtype, out)
        copies: list[Any] = [
            right if rank.rank == root else np.empty(shape_of_b, type_of_b) for rank in ranks
        ]
        if len(ranks) > 1 and np.may_share_memory(left, result):
            left = left.copy()

    def multiply(index: int, rank: Rank) -> Routine[None]:
        yield from ()  # it uses no link, so there is nothing to start together
        if share := _share(left, len(shape_of_b), result, index, len(ranks)):
            own_rows, own_result = share
            one_device.matmul(
                rank.backend, own_rows, copies[index], shift, epilogue.dtype, own_result, **layer
            )

    with group.operation(uses_ip=True):
        group.drive([rank.bcast(copy, root) for rank, copy in zip(ranks, copies, strict=True)])
        with hosts.raising_on_all():  # a sum may not fit the result's type
            group.drive([multiply(index, rank) for index, rank in enumerate(ranks)])
    if out is not None:
        return out
    return result if result.ndim else result[()]


def _root_operand(b: ArrayLike | None) -> np.ndarray:
    if b is None:
        raise ValueError("the root must give B")
    return np.ascontiguousarray(as_8_bit(b, "B"))


def _share(
    a: np.ndarray, dimensions_of_b: int, result: np.ndarray, index: int, boards: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows of A and of the result for one of a process's boards. A vector goes whole to the first."""
    if a.ndim == 1:
        return (a, result) if index == 0 else None
    rows = share_of(a.shape[-2], index, boards)
    own_result = result[..., rows, :] if dimensions_of_b > 1 else result[..., rows]
    return a[..., rows, :], own_result
