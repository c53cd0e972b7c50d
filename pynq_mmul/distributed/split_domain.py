"""A grid whose rows are split over the boards, with a slab on each. It does the same sums as one device."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..devices.poisson.levels import (
    Fill,
    GridStep,
    Hierarchy,
    Level,
    Maxima,
    Method,
    SourceKind,
    coarser,
    copying,
    filled,
    uniform_level,
)
from ..devices.poisson.spans import Span, within
from ..poisson import obstacles
from ..poisson.coarsening import make_levels
from ..poisson.domain import Domain, OpenGrid
from ..poisson.partition import Partition
from .group import Group, LinkedRank
from .slabs import Slab, SlabContents, open_slabs
from .split_rows import SplitRows

# An exchange by the host is slow, so plain sweeps have deep halos: an eighth of a slab, within these limits.
MIN_HOST_HALO_ROWS, MAX_HOST_HALO_ROWS = 16, 96


class SplitDomain(SplitRows, Domain):
    """`given` is the rows that each process has, and `fixed` is in this one's."""

    def __init__(self, group: Group, given: Sequence[range], columns: int, fixed: np.ndarray | None) -> None:
        super().__init__(group, given, columns)
        self._fixed = fixed

    def open(self, method: Method, source: SourceKind, u: Fill, g: Fill) -> OpenGrid:
        source = self._common_source(source)
        partition = self._sweep_partition if method is Method.SWEEPS else self._multigrid_partition
        held = self.spans(partition)[self._hosts.rank].held
        columns = self.shape[1]
        with self._hosts.raising_on_all():
            given_u = filled((len(self.rows), columns), u)
            given_g = filled((len(self.rows) if source >= SourceKind.VARYING else 1, columns), g)
        held_u = self.as_held(partition, given_u)
        held_g = self.as_held(partition, given_g) if source >= SourceKind.VARYING else given_g
        del given_u, given_g

        contents = []
        for rank, levels in self._levels_of_ranks(method, partition).items():
            span = partition.span(0, rank)
            rows = within(held, span.held)
            own_g = held_g[rows] if source >= SourceKind.VARYING else held_g
            hierarchy = Hierarchy(method, levels, source, span.own)
            contents.append(SlabContents(hierarchy, copying(held_u[rows]), copying(own_g)))
        slabs = open_slabs(self.group, partition, method, contents)
        return SplitGrid(self, partition, slabs)

    def drive(self, slabs: Sequence[Slab], steps: Sequence[GridStep]) -> Maxima:
        """Runs the steps on all the slabs together."""
        return self.group.drive([slab.run(steps) for slab in slabs])[0]

    def _common_source(self, source: SourceKind) -> SourceKind:
        """Processes may differ even in a constant `f`, so only all zeros stay a single row."""
        common = SourceKind(self._hosts.maximum(source))
        return SourceKind.VARYING if common is SourceKind.CONSTANT and self._hosts.size > 1 else common

    @cached_property
    def _sweep_partition(self) -> Partition:
        rank, ranks = self.group.local_ranks[0], self.group.size
        if isinstance(rank, LinkedRank):
            halo = rank.backend.engines.jacobi_stages
        else:
            halo = min(max((self.shape[0] - 2) // ranks // 8, MIN_HOST_HALO_ROWS), MAX_HOST_HALO_ROWS)
        return Partition.for_sweeps(self.shape, ranks, halo)

    @cached_property
    def _multigrid_partition(self) -> Partition:
        return Partition.for_multigrid(self.shape, self.group.size)

    def _ranks_with_slabs(self, partition: Partition) -> list[int]:
        return [rank.rank for rank in self.group.local_ranks if rank.rank < partition.slabs]

    def _levels_of_ranks(self, method: Method, partition: Partition) -> dict[int, list[Level]]:
        if method is Method.MULTIGRID:
            return self._multigrid_levels
        return {
            rank: [uniform_level((len(partition.span(0, rank).held), self.shape[1]))]
            for rank in self._ranks_with_slabs(partition)
        }

    @cached_property
    def _multigrid_levels(self) -> dict[int, list[Level]]:
        partition, levels = self._multigrid_partition, {}
        terms = self._diagonal_terms() if self._hosts.maximum(self._fixed is not None) else []
        for rank in self._ranks_with_slabs(partition):
            held = [partition.span(level, rank).held for level in range(len(partition.shapes))]
            own_terms = [
                array[within(self.spans(partition, level)[self._hosts.rank].held, held[level])]
                for level, array in enumerate(terms, 1)
            ]
            levels[rank] = make_levels(self.shape, own_terms, held)
        return levels

    def _diagonal_terms(self) -> list[np.ndarray]:
        """Of each coarse level, in the rows that this process holds. Each works out those that it owns."""
        hosts, partition = self._hosts, self._multigrid_partition
        fine = np.zeros((len(self.rows), self.shape[1]), bool) if self._fixed is None else self._fixed
        fine, have = np.ascontiguousarray(fine), self._given
        terms = []
        for level, (rows, columns) in enumerate(partition.shapes[:-1]):
            spans = self.spans(partition, level)
            needed = [Span.around(span.owned, obstacles.REACH, rows, alignment=2).held for span in spans]
            around = hosts.move_rows(fine, have, needed)
            coarse_spans = self.spans(partition, level + 1)
            fine, have = np.empty((0, coarser(columns)), np.float32), [span.owned for span in coarse_spans]
            if len(around):
                first = needed[hosts.rank].start // 2
                fine = obstacles.next_diagonal_terms(around)[within(range(first, first), have[hosts.rank])]
            terms.append(hosts.move_rows(fine, have, [span.held for span in coarse_spans]))
        return terms


class SplitGrid:
    """This process's slabs, as one `OpenGrid`."""

    def __init__(self, domain: SplitDomain, partition: Partition, slabs: Sequence[Slab]) -> None:
        self._domain, self._partition, self._slabs = domain, partition, slabs
        self.cells = sum(slab.on_device.cells for slab in slabs if slab.on_device)

    def run(self, steps: Sequence[GridStep]) -> Maxima:
        return self._domain.drive(self._slabs, steps)

    def read_own_rows(self) -> np.ndarray:
        parts = [slab.read_own_rows() for slab in self._slabs if slab.on_device]
        return self._domain.as_given(self._partition, parts)

    def close(self) -> None:
        for slab in self._slabs:
            if slab.on_device:
                slab.on_device.close()
