"""A slab of a multigrid hierarchy whose rows cross the links as steps of its board's own program."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...hardware.jobs.network import NET_CHUNK_WORDS, NET_COLLECTIVE, NET_WORD_BYTES, Collective
from ..fpga.poisson.levels import FpgaLevels
from ..poisson.levels import Field, Step
from .calls import Call
from .node import Node
from .prepared import CYCLES_PER_BEAT, MAX_PACKET_BYTES, job_fields
from .steps import Steps

_CHUNK_CELLS = NET_CHUNK_WORDS * NET_WORD_BYTES // 4
_PIECE_CELLS = MAX_PACKET_BYTES // 8 // _CHUNK_CELLS * _CHUNK_CELLS


@dataclass(frozen=True)
class Exchange:
    """Swaps `depth` rows at each end of a slab's `own` for the neighbours', where it has `halos`."""

    level: int
    field: Field
    depth: int
    own: range
    halos: tuple[int, int]


@dataclass(frozen=True)
class Gather:
    """Gives every board the whole of a level's `g`, of which each rank has some `rows`."""

    level: int
    rows: tuple[range, ...]
    rank: int


def run_linked(
    node: Node, levels: FpgaLevels, steps: Sequence[Step | Exchange | Gather]
) -> Steps[tuple[float, float]]:
    """As `Levels.run`. Every rank of the ring has a slab."""

    def jobs(step: Step | Exchange | Gather) -> Iterator[dict[str, Any]]:
        if isinstance(step, Exchange):
            return _exchange(node, levels, step)
        return _gather(node, levels, step) if isinstance(step, Gather) else levels.jobs(step)

    results = []
    for program in levels.programs(steps, jobs):
        yield from node.run(program)
        results.append(levels.results())
    return levels.finish(steps, results)


def _exchange(node: Node, levels: FpgaLevels, step: Exchange) -> Iterator[dict[str, Any]]:
    """The ring is closed, so the first and last slabs also get rows that they have no use for."""
    (cells, unused), (start, stop) = (
        levels.rows_and_unused(step.level, step.field),
        (step.own.start, step.own.stop),
    )
    sent = cells[start:], cells[stop - step.depth :]
    received = (
        cells[start - step.depth :] if step.halos[0] else unused,
        cells[stop:] if step.halos[1] else unused,
    )
    # The engine takes a chunk of each block in turn. A view holds only whole chunks, or the last one.
    count = step.depth * cells.shape[1]
    edges = sorted({*range(0, count, _PIECE_CELLS), count - count % _CHUNK_CELLS, count})
    for first, end in pairwise(edges):
        shape = math.ceil((end - first) / _CHUNK_CELLS), 2, min(end - first, _CHUNK_CELLS)
        source, target = (
            as_strided(up.ravel()[first:], shape, (4 * _CHUNK_CELLS, down.ctypes.data - up.ctypes.data, 4))
            for up, down in (sent, received)
        )
        yield _job(node, Collective.EXCHANGE, 0, end - first) | {"source": source, "target": target}


def _gather(node: Node, levels: FpgaLevels, step: Gather) -> Iterator[dict[str, Any]]:
    """As broadcasts, which need no reordering and may differ in length."""
    cells, _ = levels.rows_and_unused(step.level, "g")
    for root, rows in enumerate(step.rows):
        block = cells[rows.start : rows.stop].ravel()
        for first in range(0, len(block), _PIECE_CELLS):
            piece = block[first : first + _PIECE_CELLS]
            yield _job(node, Collective.BCAST, root, len(piece)) | {
                "source" if root == step.rank else "target": piece
            }


def _job(node: Node, kind: Collective, root: int, cells: int) -> dict[str, Any]:
    fields = job_fields(
        Call(kind, cells, np.dtype(np.float32), root=root), 4 * cells, 0, node.rank, node.size
    )
    return {"network": NET_COLLECTIVE.job(**fields), "cycles": CYCLES_PER_BEAT * cells // 2}
