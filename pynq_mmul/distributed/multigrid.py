"""Multigrid on a grid whose rows are split over the boards. It does the same sums as one device would.

Each board holds a slab of the finer levels, and swaps halos with its neighbours after every step. Levels
that are too small to split are gathered, and every board solves them for itself.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from ..devices.fpga.poisson.levels import FpgaLevels
from ..devices.fpga.poisson.tiling import Span
from ..devices.network import Steps
from ..devices.network.levels import Exchange, Gather, run_linked
from ..devices.poisson.levels import HALO, Correct, Field, Level, Levels, Step, some_rows
from ..poisson.coarsening import COARSEN_REACH, FIXED_LEAK, Obstacles, coarsen, level_shapes, make_levels
from ..poisson.solver import Cycles, Domain
from .group import Group, LinkedRank, Rank
from .hosts import share_of

MIN_SLAB_ROWS = 2 * HALO  # of the finest level
FRESH_ROWS = HALO - 2  # the halo rows that can reach a slab's own
FRESH_COARSE_ROWS = FRESH_ROWS // 2 + 1  # of a correction, which is only interpolated


class Partition:
    """Which rows of each level each rank owns. A grid with few rows leaves the last ranks without any."""

    def __init__(self, shape: tuple[int, int], ranks: int) -> None:
        self.shapes = level_shapes(shape)
        self.slabs = max(1, min(ranks, shape[0] // MIN_SLAB_ROWS))
        starts = [min(share_of(shape[0], rank, self.slabs).start, shape[0]) for rank in range(ranks + 1)]
        self._starts = [
            [-(-start >> level) if start < shape[0] else rows for start in starts]
            for level, (rows, _) in enumerate(self.shapes)
        ]
        self.split_levels = sum(min(self.heights(level)) >= HALO for level in range(len(self.shapes)))

    def heights(self, level: int) -> list[int]:
        return [stop - start for start, stop in pairwise(self._starts[level][: self.slabs + 1])]

    def rows(self, level: int, rank: int, count: int = 1, halo: int = HALO, multiple: int = 2) -> Span:
        """Of `count` ranks together, with a halo that starts on a `multiple` of rows to keep the colours."""
        start, stop = self._starts[level][rank], self._starts[level][rank + count]
        if start == stop:
            return Span(range(start, stop), range(start, stop))
        held = range(max(start + 1 - halo, 0) // multiple * multiple, min(stop + halo, self.shapes[level][0]))
        return Span(range(start, stop), held)

    def held(self, level: int, rank: int, count: int = 1) -> range:
        if level < self.split_levels:
            return self.rows(level, rank, count).held
        return range(self.shapes[level][0] * (rank < self.slabs))


class SplitDomain(Domain):
    """`given` is the rows that each process has, and `fixed` is in those."""

    def __init__(self, group: Group, given: Sequence[range], columns: int, fixed: np.ndarray | None) -> None:
        self.group, self._hosts, self._given = group, group.hosts, given
        self.shape, self.rows = (given[-1].stop, columns), given[group.hosts.rank]
        self.partition = partition = Partition(self.shape, group.size)
        self._boards = len(group.local_ranks)
        self._first_ranks = range(0, group.size, self._boards)  # of the processes
        has_fixed = self._hosts.maximum(fixed is not None)
        fixed = np.zeros((len(self.rows), columns), bool) if has_fixed and fixed is None else fixed
        obstacles = [] if fixed is None else self._coarse_obstacles(fixed)
        self._levels: list[list[Level]] = []
        for rank in group.local_ranks[: max(partition.slabs - group.local_ranks[0].rank, 0)]:
            held = [partition.held(level, rank.rank) for level in range(len(partition.shapes))]
            own = [
                (leaks[rows], shares[rows])
                for level, (leaks, shares) in enumerate(obstacles, 1)
                for rows in [_within(self._held(level)[self._hosts.rank], held[level])]
            ]
            self._levels.append(make_levels(self.shape, own, held))

    def open(self, u: np.ndarray, g: np.ndarray) -> Cycles:
        hosts, held = self._hosts, self._held(0)
        if hosts.size > 1:
            g = hosts.move_rows(np.ascontiguousarray(np.broadcast_to(g, u.shape)), self._given, held)
        u, slabs = hosts.move_rows(u, self._given, held), []
        with hosts.raising_on_all():
            for rank, levels in zip(self.group.local_ranks, self._levels, strict=False):
                span = self.partition.rows(0, rank.rank)
                rows = _within(held[hosts.rank], span.held)
                own_g = some_rows(g, len(u), range(rows.start, rows.stop)).copy()
                slabs.append(
                    rank.backend.poisson_engine().open_levels(
                        levels, u[rows].copy(), own_g, span.local(span.owned)
                    )
                )
        return _SplitLevels(self, slabs)

    def largest(self, *values: float) -> Sequence[float]:
        return np.max(self._hosts.allgather(values), axis=0).tolist()

    def with_neighbours(self, u: np.ndarray) -> np.ndarray:
        wanted = [range(max(rows.start - 1, 0), min(rows.stop + 1, self.shape[0])) for rows in self._given]
        return self._hosts.move_rows(u, self._given, wanted)

    def as_given(self, owned: np.ndarray) -> np.ndarray:
        return self._hosts.move_rows(owned, self._owned(0), self._given)

    def _owned(self, level: int) -> list[range]:
        return [self.partition.rows(level, first, self._boards).owned for first in self._first_ranks]

    def _held(self, level: int) -> list[range]:
        return [self.partition.held(level, first, self._boards) for first in self._first_ranks]

    def _coarse_obstacles(self, fixed: np.ndarray) -> list[Obstacles]:
        """In the rows that this process holds. Each works them out for the rows that it owns."""
        hosts, levels = self._hosts, []
        leaks = hosts.move_rows(fixed * FIXED_LEAK, self._given, self._owned(0))
        for level in range(len(self.partition.shapes)):
            spans = [
                self.partition.rows(level, at, self._boards, COARSEN_REACH, 4) for at in self._first_ranks
            ]
            owned, span = self._owned(level), spans[hosts.rank]
            around = hosts.move_rows(leaks, owned, [span.held for span in spans])
            coarse, shares = (
                coarsen(around) if len(around) else (around[:, : around.shape[1] // 2 + 1], around)
            )
            if level:
                arrays = leaks, shares[span.local(span.owned)]
                leaks, shares = (hosts.move_rows(array, owned, self._held(level)) for array in arrays)
                levels.append((leaks, shares))
            if level + 1 < len(self.partition.shapes):
                leaks = coarse[_within(range(span.held.start // 2, 0), self._owned(level + 1)[hosts.rank])]
        return levels


class _SplitLevels:
    """The slabs of this process's boards. A board past the last slab only keeps the others company.

    Rows cross in the boards' own programs if each has links and holds a slab whole, or else by the hosts.
    """

    def __init__(self, domain: SplitDomain, slabs: list[Levels]) -> None:
        self._domain, self._partition, self._slabs = domain, domain.partition, slabs
        self._ranks = list(zip_longest(domain.group.local_ranks, slabs))
        self._halos_are_fresh = True
        by_host = not all(
            isinstance(rank, LinkedRank) and isinstance(slab, FpgaLevels) for rank, slab in self._ranks
        )
        self._by_host = domain.group.hosts.maximum(by_host)

    def run(self, steps: Sequence[Step]) -> tuple[float, float]:
        results = self._domain.group.drive([self._run(rank, slab, steps) for rank, slab in self._ranks])
        self._halos_are_fresh = False
        return results[0]

    def read(self, level: int, field: Field, rows: slice) -> np.ndarray:
        parts = [np.empty((0, self._domain.shape[1]), np.float32)]
        for rank, slab in self._ranks[: len(self._slabs)]:
            span = self._partition.rows(0, rank.rank)
            parts.append(slab.read(0, "u", span.local(span.owned)))
        return self._domain.as_given(np.concatenate(parts))

    def close(self) -> None:
        for slab in self._slabs:
            slab.close()

    def _run(self, rank: Any, slab: Any, steps: Sequence[Step]) -> Steps[tuple[float, float]]:
        actions = list(self._with_transfers(rank.rank, steps))
        if self._by_host:
            results = yield from _run_by_host(rank, slab, actions, self._partition)
        else:
            results = yield from run_linked(rank.node, slab, actions)
        if rank.size > 1:
            results = (yield from rank.allgather(np.array(results, np.float32))).max(axis=0).tolist()
        return results[0], results[1]

    def _with_transfers(self, rank: int, steps: Sequence[Step]) -> Iterator[Step | Exchange | Gather]:
        partition = self._partition
        split = partition.split_levels if partition.slabs > 1 else 0

        def exchange(level: int, field: Field, depth: int) -> Exchange:
            span = partition.rows(level, rank)
            return Exchange(level, field, depth, range(len(span.held))[span.local(span.owned)], span.halos)

        if split and not self._halos_are_fresh:
            yield exchange(0, "u", FRESH_ROWS)
        for step in steps:
            yield step
            if isinstance(step, Correct):
                if 0 < step.level < split:
                    yield exchange(step.level, "u", FRESH_COARSE_ROWS)
            elif step.level + 1 < split:
                yield exchange(step.level + 1, "g", FRESH_ROWS)
            elif step.level + 1 == split:
                yield Gather(
                    split, tuple(partition.rows(split, at).owned for at in range(partition.slabs)), rank
                )


def _run_by_host(
    rank: Rank, slab: Levels | None, actions: Sequence[Step | Exchange | Gather], partition: Partition
) -> Steps[tuple[float, float]]:
    steps: list[Step] = []
    for action in actions:
        if not isinstance(action, Exchange | Gather):
            steps.append(action)
            continue
        if slab and steps:
            slab.run(steps)
        steps, columns = [], partition.shapes[action.level][1]
        if isinstance(action, Exchange):
            yield from _exchange(rank, slab, action, columns)
        else:
            yield from _gather(rank, slab, action, columns)
    return slab.run(steps) if slab else (0.0, 0.0)


def _exchange(rank: Rank, slab: Levels | None, step: Exchange, columns: int) -> Steps[None]:
    level, field, depth, start, stop = step.level, step.field, step.depth, step.own.start, step.own.stop
    edges = np.zeros((2, depth, columns), np.float32)
    if slab:
        edges[0] = slab.read(level, field, slice(start, start + depth))
        edges[1] = slab.read(level, field, slice(stop - depth, stop))
    above, below = yield from rank.exchange(edges)
    if slab and step.halos[0]:
        slab.write(level, field, slice(start - depth, start), above)
    if slab and step.halos[1]:
        slab.write(level, field, slice(stop, stop + depth), below)


def _gather(rank: Rank, slab: Levels | None, step: Gather, columns: int) -> Steps[None]:
    block = np.zeros((max(map(len, step.rows)), columns), np.float32)
    if slab:
        own = step.rows[rank.rank]
        block[: len(own)] = slab.read(step.level, "g", slice(own.start, own.stop))
    blocks = yield from rank.allgather(block)
    if slab:
        parts = [block[: len(rows)] for block, rows in zip(blocks, step.rows, strict=False)]
        slab.write(step.level, "g", slice(None), np.concatenate(parts))


def _within(outer: range, rows: range) -> slice:
    """Where an array that starts with `outer`'s first row has these."""
    return slice(rows.start - outer.start, rows.stop - outer.start)
