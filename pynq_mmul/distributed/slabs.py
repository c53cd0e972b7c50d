"""One board's slab of a grid, and the three routes by which it swaps rows with the others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..devices.fpga.poisson.levels import FpgaMultigrid
from ..devices.network import Routine
from ..devices.network.halo import PipedSweeps
from ..devices.network.levels import run_linked
from ..devices.poisson.levels import ALL_ROWS, Fill, GridStep, Hierarchy, Maxima, Method, OpenHierarchy, Sweep
from ..devices.poisson.spans import as_slice
from ..devices.poisson.swaps import Exchange, Gather, SlabStep
from ..poisson.partition import Partition
from .group import Group, LinkedRank, Rank


class SlabContents(NamedTuple):
    """The arguments of `PoissonEngine.open` for one slab."""

    hierarchy: Hierarchy
    u: Fill
    g: Fill


class Slab(ABC):
    """One rank's part of a grid. A rank past the last slab has nothing `on_device`, but joins in."""

    on_device: OpenHierarchy | None

    @abstractmethod
    def run(self, steps: Sequence[GridStep]) -> Routine[Maxima]:
        """As `OpenHierarchy.run`, together with all the other ranks. The maxima are the whole grid's."""

    def read_own_rows(self) -> np.ndarray:
        assert self.on_device
        return self.on_device.read_own_rows()


def open_slabs(
    group: Group, partition: Partition, method: Method, contents: Sequence[SlabContents]
) -> list[Slab]:
    """One for each of this process's ranks, of which the first have `contents`. All take the same route."""
    ranks = group.local_ranks
    linked = [rank for rank in ranks if isinstance(rank, LinkedRank)]
    all_have_slabs = partition.slabs == group.size
    if method is Method.SWEEPS and linked and all_have_slabs and group.size > 1:
        for rank in linked:  # first, so that the counts agree even if a board cannot hold its slab
            rank.node.grids += 1
        with group.hosts.raising_on_all():
            return [PipedSlab(rank, slab) for rank, slab in zip(linked, contents, strict=True)]
    with group.hosts.raising_on_all():
        opened = [
            rank.backend.poisson_engine().open(*slab) for rank, slab in zip(ranks, contents, strict=False)
        ]
    are_in_the_fabric = all(isinstance(slab, FpgaMultigrid) for slab in opened)  # and none is out-of-core
    can_link = bool(linked) and all_have_slabs and are_in_the_fabric
    route = HostSlab if group.hosts.on_any(not can_link) else LinkedSlab
    return [route(rank, partition, slab) for rank, slab in zip_longest(ranks, opened)]


class PipedSlab(Slab):
    """Plain sweeps, whose halo rows go from engine to engine while a pass runs."""

    def __init__(self, rank: LinkedRank, contents: SlabContents) -> None:
        self._sweeps = PipedSweeps(rank.node, *contents)
        self.on_device = self._sweeps.on_device

    def run(self, steps: Sequence[GridStep]) -> Routine[Maxima]:
        (step,) = steps
        assert isinstance(step, Sweep)
        return self._sweeps.run(step)

    def read_own_rows(self) -> np.ndarray:
        return self._sweeps.read_own_rows()


class SwappingSlab(Slab):
    """A slab that swaps rows between its steps, where the partition says."""

    def __init__(self, rank: Any, partition: Partition, on_device: OpenHierarchy | None) -> None:
        self._rank, self._partition, self.on_device = rank, partition, on_device
        self._halos_are_fresh = True

    @abstractmethod
    def run_with_swaps(self, steps: Sequence[SlabStep]) -> Routine[Maxima]:
        """Returns this slab's maxima."""

    def run(self, steps: Sequence[GridStep]) -> Routine[Maxima]:
        all_steps = list(self._partition.with_swaps(self._rank.rank, steps, self._halos_are_fresh))
        self._halos_are_fresh = False
        maxima = yield from self.run_with_swaps(all_steps)
        if self._rank.size == 1:
            return maxima
        everyones = yield from self._rank.allgather(np.array(maxima, np.float32))
        return Maxima(*everyones.max(axis=0).tolist())


class LinkedSlab(SwappingSlab):
    """Multigrid, whose swaps are steps of the board's own program. The host starts a whole cycle."""

    def run_with_swaps(self, steps: Sequence[SlabStep]) -> Routine[Maxima]:
        assert isinstance(self.on_device, FpgaMultigrid)
        return run_linked(self._rank.node, self.on_device, steps)


class HostSlab(SwappingSlab):
    """A slab on any device. The host reads the rows to swap, passes them on, and writes those that come."""

    _rank: Rank

    def run_with_swaps(self, steps: Sequence[SlabStep]) -> Routine[Maxima]:
        waiting: list[GridStep] = []
        for step in steps:
            if not isinstance(step, Exchange | Gather):
                waiting.append(step)
                continue
            self._run_on_device(waiting)
            waiting = []
            yield from self._exchange(step) if isinstance(step, Exchange) else self._gather(step)
        return self._run_on_device(waiting)

    def _run_on_device(self, steps: Sequence[GridStep]) -> Maxima:
        return self.on_device.run(steps) if self.on_device and steps else Maxima()

    def _exchange(self, step: Exchange) -> Routine[None]:
        level, field, depth, own = step.level, step.field, step.depth, step.rows.own
        edges = np.zeros((2, depth, self._partition.shapes[level][1]), np.float32)
        if self.on_device:
            edges[0] = self.on_device.read(level, field, slice(own.start, own.start + depth))
            edges[1] = self.on_device.read(level, field, slice(own.stop - depth, own.stop))
        above, below = yield from self._rank.exchange(edges)
        has_above, has_below = step.rows.halos
        if self.on_device and has_above:
            self.on_device.write(level, field, slice(own.start - depth, own.start), above)
        if self.on_device and has_below:
            self.on_device.write(level, field, slice(own.stop, own.stop + depth), below)

    def _gather(self, step: Gather) -> Routine[None]:
        """All ranks' blocks must be equally long, so the shorter ones are padded."""
        block = np.zeros((max(map(len, step.rows)), self._partition.shapes[step.level][1]), np.float32)
        if self.on_device:
            own = step.rows[step.rank]
            block[: len(own)] = self.on_device.read(step.level, step.field, as_slice(own))
        blocks = yield from self._rank.allgather(block)
        if self.on_device:
            parts = [block[: len(rows)] for block, rows in zip(blocks, step.rows, strict=False)]
            self.on_device.write(step.level, step.field, ALL_ROWS, np.concatenate(parts))
