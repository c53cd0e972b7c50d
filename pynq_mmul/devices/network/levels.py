"""A slab's swaps of rows as jobs for the network block, in the program that also holds its other steps."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...hardware.jobs.network import NET_CHUNK_WORDS, NET_COLLECTIVE, NET_WORD_BYTES, Collective
from ..fpga.poisson.levels import FpgaMultigrid
from ..fpga.poisson.memory import MultigridMemory
from ..fpga.poisson.multigrid_jobs import Programs
from ..poisson.levels import Maxima
from ..poisson.swaps import Exchange, Gather, SlabStep
from .calls import Call
from .node import Node
from .prepared import CYCLES_PER_BEAT, MAX_PACKET_BYTES, job_fields
from .routines import Routine

_CELL = np.dtype(np.float32)
_CHUNK_CELLS = NET_CHUNK_WORDS * NET_WORD_BYTES // 4
_PIECE_CELLS = MAX_PACKET_BYTES // 8 // _CHUNK_CELLS * _CHUNK_CELLS  # of each block, in one job


def run_linked(node: Node, slab: FpgaMultigrid, steps: Sequence[SlabStep]) -> Routine[Maxima]:
    """As `OpenHierarchy.run`. Every rank of the ring has a slab."""

    def add_step(programs: Programs, step: SlabStep) -> None:
        if isinstance(step, Exchange):
            _add_exchange(programs, node, slab.memory, step)
        elif isinstance(step, Gather):
            _add_gather(programs, node, slab.memory, step)
        else:
            slab.add_step(programs, step)

    maxima = []
    for program in slab.programs(steps, add_step):
        yield from node.run(program)
        maxima.append(slab.maxima())
    return slab.finish(steps[-1], maxima)


def _add_exchange(programs: Programs, node: Node, memory: MultigridMemory, step: Exchange) -> None:
    """The ring is closed, so the first and last slabs also get rows that they have no use for."""
    cells = memory.field(step.level, step.field)
    unused = memory.unused_rows(step.level, step.field)
    own, (has_above, has_below) = step.rows.own, step.rows.halos
    sent_up, sent_down = cells[own.start :], cells[own.stop - step.depth :]
    from_above = cells[own.start - step.depth :] if has_above else unused
    from_below = cells[own.stop :] if has_below else unused
    count = step.depth * cells.shape[1]
    # A job's cells are whole chunks, or else only the short chunk at the end.
    edges = sorted({*range(0, count, _PIECE_CELLS), count - count % _CHUNK_CELLS, count})
    for first, stop in pairwise(edges):
        _add_job(
            programs,
            node,
            Call(Collective.EXCHANGE, stop - first, _CELL),
            source=_in_turns(sent_up, sent_down, first, stop),
            target=_in_turns(from_above, from_below, first, stop),
        )


def _in_turns(one: np.ndarray, other: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Some cells of two blocks in one buffer, a chunk of each in turn, as the network block takes them."""
    shape = math.ceil((stop - first) / _CHUNK_CELLS), 2, min(stop - first, _CHUNK_CELLS)
    strides = 4 * _CHUNK_CELLS, other.ctypes.data - one.ctypes.data, 4
    return as_strided(one.ravel()[first:], shape, strides)


def _add_gather(programs: Programs, node: Node, memory: MultigridMemory, step: Gather) -> None:
    """As broadcasts, which need no reordering and may differ in length."""
    cells = memory.field(step.level, "g")
    for root, rows in enumerate(step.rows):
        block = cells[rows.start : rows.stop].ravel()
        direction = "source" if root == step.rank else "target"
        for first in range(0, len(block), _PIECE_CELLS):
            piece = block[first : first + _PIECE_CELLS]
            _add_job(
                programs, node, Call(Collective.BCAST, len(piece), _CELL, root=root), **{direction: piece}
            )


def _add_job(programs: Programs, node: Node, call: Call, **views: Any) -> None:
    """`views` are the `source` and the `target`, where this rank has them."""
    job = NET_COLLECTIVE.job(**job_fields(call, 4 * call.count, 0, node.rank, node.size))
    programs.with_room().add(network=job, cycles=CYCLES_PER_BEAT * call.count // 2, **views)
