"""A slab's swaps of rows as jobs for the network block, in the program that also holds its other steps."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...hardware.jobs.network import NET_CHUNK_WORDS, NET_COLLECTIVE, NET_WORD_BYTES, Collective
from ...hardware.registers import BEAT_BYTES
from ..fpga.poisson.multigrid_jobs import Programs
from ..poisson.swaps import Exchange, Gather
from .calls import Call
from .node import Node
from .prepared import CYCLES_PER_BEAT, MAX_PACKET_BYTES, job_fields

_CELL = np.dtype(np.float32)
_CHUNK_CELLS = NET_CHUNK_WORDS * NET_WORD_BYTES // _CELL.itemsize
_PIECE_CELLS = MAX_PACKET_BYTES // 2 // _CELL.itemsize // _CHUNK_CELLS * _CHUNK_CELLS  # of a block, in a job


def add_swap(
    programs: Programs, node: Node, swap: Exchange | Gather, cells: np.ndarray, unused: np.ndarray
) -> None:
    """`cells` is the slab's rows, which an exchange needs to be contiguous.

    The ring is closed, so the first and last slabs also get rows that they have no use for. Those go to
    `unused`, which is in the same buffer.
    """
    if isinstance(swap, Exchange):
        _add_exchange(programs, node, swap, cells, unused)
    else:
        _add_gather(programs, node, swap, cells)


def add_collective(programs: Programs, node: Node, call: Call, **views: Any) -> None:
    """`views` are the `source` and the `target`, where this rank has them."""
    job = NET_COLLECTIVE.job(**job_fields(call, call.block_bytes, 0, node.rank, node.size))
    beats = 2 * call.block_bytes // BEAT_BYTES  # an exchange moves two blocks
    programs.with_room().add(network=job, cycles=CYCLES_PER_BEAT * beats, **views)


def _add_exchange(
    programs: Programs, node: Node, swap: Exchange, cells: np.ndarray, unused: np.ndarray
) -> None:
    own, (has_above, has_below) = swap.rows.own, swap.rows.halos
    sent_up, sent_down = cells[own.start :], cells[own.stop - swap.depth :]
    from_above = cells[own.start - swap.depth :] if has_above else unused
    from_below = cells[own.stop :] if has_below else unused
    count = swap.depth * cells.shape[1]
    # A job's cells are whole chunks, or else only the short chunk at the end.
    edges = sorted({*range(0, count, _PIECE_CELLS), count - count % _CHUNK_CELLS, count})
    for first, stop in pairwise(edges):
        add_collective(
            programs,
            node,
            Call(Collective.EXCHANGE, stop - first, _CELL),
            source=_in_turns(sent_up, sent_down, first, stop),
            target=_in_turns(from_above, from_below, first, stop),
        )


def _in_turns(one: np.ndarray, other: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Some cells of two blocks in one buffer, a chunk of each in turn, as the network block takes them."""
    shape = math.ceil((stop - first) / _CHUNK_CELLS), 2, min(stop - first, _CHUNK_CELLS)
    strides = _CELL.itemsize * _CHUNK_CELLS, other.ctypes.data - one.ctypes.data, _CELL.itemsize
    return as_strided(one.ravel()[first:], shape, strides)


def _add_gather(programs: Programs, node: Node, swap: Gather, cells: np.ndarray) -> None:
    """As broadcasts, which need no reordering and may differ in length."""
    rows_at_once = max(_PIECE_CELLS // cells.shape[1], 1)
    for root, rows in enumerate(swap.rows):
        direction = "source" if root == swap.rank else "target"
        for first in range(rows.start, rows.stop, rows_at_once):
            piece = cells[first : min(first + rows_at_once, rows.stop)]
            call = Call(Collective.BCAST, piece.size, _CELL, root=root)
            add_collective(programs, node, call, **{direction: piece})
