"""A ring as one more provider of conduction's passes. Its grids are the rows that this process was given."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..devices.network import Routine
from ..devices.network.conductor import LinkedPasses
from ..devices.poisson.conductor import Conductor, Scaled, Smoother, Stencil, Totals
from ..devices.poisson.spans import Span, within
from ..poisson.partition import Partition
from .group import LinkedRank, Rank
from .split_rows import SplitRows


def open_conductor(given: SplitRows, stencil: Stencil, smoothers: Sequence[Smoother]) -> Conductor:
    """Takes the whole grid's stencil and smoothers, and puts on each board its part of them."""
    group = given.group
    partition = Partition.for_conduction(
        [smoother.east.shape for smoother in smoothers],
        group.size,
        can_split=isinstance(group.local_ranks[0], LinkedRank),
    )
    kind = LinkedConductor if partition.slabs > 1 else FirstRankConductor
    with given.raising_on_all():
        return kind(given, partition, stencil, smoothers)


class SplitConductor(Conductor):
    """Moves the rows between the processes that are given them and the boards that hold them."""

    def __init__(self, given: SplitRows, partition: Partition) -> None:
        self._given, self._group, self._partition = given, given.group, partition

    def load(self, u: Scaled, f: Scaled) -> None:
        self._load_held_rows(self._as_held(u), self._as_held(f))

    def read(self, alpha: float) -> np.ndarray:
        return self._given.as_given(self._partition, self._read_own_rows(alpha))

    @abstractmethod
    def _load_held_rows(self, u: Scaled, f: Scaled) -> None:
        """Takes the rows that this process's boards hold together."""

    @abstractmethod
    def _read_own_rows(self, alpha: float) -> list[np.ndarray]:
        """Of each of this process's boards that has some."""

    def _as_held(self, grid: Scaled) -> Scaled:
        if self._given.needs_no_moving(grid.values):
            return grid
        rounded = np.empty(self._given.own_shape, np.float32)
        grid.round_into(rounded)
        return Scaled(self._given.as_held(self._partition, rounded), 1.0)


class LinkedConductor(SplitConductor):
    """A slab on every board. Halos and totals cross the links within a pass, so a host starts once a pass."""

    def __init__(
        self, given: SplitRows, partition: Partition, stencil: Stencil, smoothers: Sequence[Smoother]
    ) -> None:
        super().__init__(given, partition)
        self._slabs = [
            _open_slab(rank, partition, stencil, smoothers)
            for rank in self._group.local_ranks
            if isinstance(rank, LinkedRank)
        ]

    def restart(self, alpha: float) -> Totals:
        return self._run(LinkedPasses.restart, alpha)

    def precondition(self, alpha: float, scale: float) -> Totals:
        return self._run(LinkedPasses.precondition, alpha, scale)

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        return self._run(LinkedPasses.search, alpha, beta, scale)

    def _load_held_rows(self, u: Scaled, f: Scaled) -> None:
        held = self._given.spans(self._partition)[self._group.hosts.rank].held
        for rank, slab in zip(self._group.local_ranks, self._slabs, strict=True):
            rows = within(held, self._partition.span(0, rank.rank).held)
            slab.memory.load(u.in_rows(rows), f.in_rows(rows))
        self._run(LinkedPasses.load)

    def _read_own_rows(self, alpha: float) -> list[np.ndarray]:
        self._run(LinkedPasses.read, alpha)
        return [slab.memory.read_own_rows() for slab in self._slabs]

    def _run(self, prepare_pass: Callable[..., Any], *scalars: float) -> Totals:
        """Every board ends with the whole grid's totals."""
        return self._group.drive([slab.run(prepare_pass(slab, *scalars)) for slab in self._slabs])[0]


class FirstRankConductor(SplitConductor):
    """The first rank's device has the whole grid, because there are no links or too few rows to split."""

    def __init__(
        self, given: SplitRows, partition: Partition, stencil: Stencil, smoothers: Sequence[Smoother]
    ) -> None:
        super().__init__(given, partition)
        first = self._group.local_ranks[0]
        self._conductor: Conductor | None = None  # in the other processes
        if first.rank == 0:
            self._conductor = first.backend.poisson_engine().open_conductor(stencil, smoothers)

    def restart(self, alpha: float) -> Totals:
        return self._group.hosts.from_first(self._run(lambda whole: whole.restart(alpha)))

    def precondition(self, alpha: float, scale: float) -> Totals:
        return self._group.hosts.from_first(self._run(lambda whole: whole.precondition(alpha, scale)))

    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        return self._group.hosts.from_first(self._run(lambda whole: whole.search(alpha, beta, scale)))

    def _load_held_rows(self, u: Scaled, f: Scaled) -> None:
        self._run(lambda whole: whole.load(u, f))

    def _read_own_rows(self, alpha: float) -> list[np.ndarray]:
        grid = self._run(lambda whole: whole.read(alpha))
        return [] if grid is None else [grid]

    def _run(self, call: Callable[[Conductor], Any]) -> Any:
        """Returns None in the other processes. If the device fails, they all raise its error."""

        def routine(rank: Rank) -> Routine[Any]:
            yield from ()  # it uses no link, so there is nothing to start together
            return call(self._conductor) if self._conductor and rank.rank == 0 else None

        with self._given.raising_on_all():
            return self._group.drive([routine(rank) for rank in self._group.local_ranks])[0]


def _open_slab(
    rank: LinkedRank, partition: Partition, stencil: Stencil, smoothers: Sequence[Smoother]
) -> LinkedPasses:
    """The first level that is too small to split is gathered, and every board solves the rest for itself."""
    shared = range(partition.split_levels + 1)
    spans = [partition.span(level, rank.rank) for level in shared]
    spans += [Span.whole(rows) for rows, _ in partition.shapes[len(shared) :]]
    swaps = [partition.swap_going_down(rank.rank, level, partition.halo) for level in shared]
    return LinkedPasses(rank.node, stencil, smoothers, spans, swaps)
