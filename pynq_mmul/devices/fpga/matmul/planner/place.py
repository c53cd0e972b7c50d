"""The second pass: where each tensor lies in memory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum

from .....graph.tensor import Tensor
from ...buffers import QUICKLY_SYNCED_BYTES
from ..jobs import round_up
from .tile import Tiling

TENSOR_ALIGNMENT = 256  # a whole burst


class Pool(Enum):
    """A buffer that tensors share. A buffer is synced whole, so each kind of use has its own."""

    INPUTS = "inputs"
    MATRICES = "matrices"  # a large B, which may serve several blocks of A
    OUTPUTS = "outputs"
    SCRATCH = "scratch"  # the host never touches it


@dataclass
class Placement:
    """The pool of each base tensor, and its offset there in bytes."""

    pools: dict[Tensor, Pool]
    offsets: dict[Tensor, int]
    pool_bytes: dict[Pool, int]


def place(tiling: Tiling, in_place: Collection[Tensor] = ()) -> Placement:
    """The tensors `in_place` are the caller's own arrays, and get no room."""
    sizes = {
        tensor: round_up(tensor.pixels * pitch * tensor.dtype.itemsize, TENSOR_ALIGNMENT)
        for tensor, pitch in tiling.pitches.items()
        if tensor not in in_place
    }
    placement = Placement(_choose_pools(tiling, sizes), {}, {})
    whole_run, lifetimes = range(len(tiling.steps) + 1), _lifetimes(tiling)
    for pool in dict.fromkeys(placement.pools.values()):
        members = [tensor for tensor, own in placement.pools.items() if own is pool]
        alive = {tensor: lifetimes[tensor] if pool is Pool.SCRATCH else whole_run for tensor in members}
        placement.offsets |= share_memory(sizes, alive)
        placement.pool_bytes[pool] = max(placement.offsets[tensor] + sizes[tensor] for tensor in members)
    return placement


def share_memory(sizes: Mapping[Tensor, int], lifetimes: Mapping[Tensor, range]) -> dict[Tensor, int]:
    """An offset for each tensor, such that no two overlap while both are alive. The largest go first."""
    offsets: dict[Tensor, int] = {}
    for tensor in sorted(lifetimes, key=sizes.__getitem__, reverse=True):
        life = lifetimes[tensor]
        rivals = [
            other
            for other in offsets
            if lifetimes[other].start < life.stop and life.start < lifetimes[other].stop
        ]
        offset = 0
        for other in sorted(rivals, key=offsets.__getitem__):
            if offset + sizes[tensor] <= offsets[other]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[tensor] = offset
    return offsets


def _choose_pools(tiling: Tiling, sizes: Mapping[Tensor, int]) -> dict[Tensor, Pool]:
    graph = tiling.graph
    pools = dict.fromkeys(sizes, Pool.SCRATCH)
    pools |= {tensor.base: Pool.OUTPUTS for tensor in graph.outputs if tensor.base in sizes}
    inputs = [tensor for tensor in graph.inputs if tensor in sizes]
    pools |= dict.fromkeys(inputs, Pool.INPUTS)
    if sum(sizes[tensor] for tensor in inputs) > QUICKLY_SYNCED_BYTES:
        pools |= {view.base: Pool.MATRICES for view in tiling.matrices.values() if view.base in inputs}
    return pools


def _lifetimes(tiling: Tiling) -> dict[Tensor, range]:
    """The steps from the first that writes a tensor to the last that reads it."""
    lifetimes: dict[Tensor, range] = {}
    for index, step in enumerate(tiling.steps):
        for view in tiling.tensors_of(step):
            first = lifetimes[view.base].start if view.base in lifetimes else index
            lifetimes[view.base] = range(first, index + 1)
    return lifetimes
