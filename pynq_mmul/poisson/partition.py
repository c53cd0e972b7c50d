"""Splits a grid's rows into slabs, one for each board of a ring, and says when they must swap rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..devices.host import as_slices
from ..devices.poisson.levels import HALO, Correct, Field, GridStep, Restrict, Sweep
from ..devices.poisson.spans import Span
from ..devices.poisson.swaps import Exchange, Gather, SlabStep
from ..hardware.jobs.conduction import HALF_SWEEPS
from .coarsening import level_shapes

MIN_MULTIGRID_SLAB_ROWS = 2 * HALO  # of the finest level
SMOOTHED_ROWS = HALO - 2  # the halo rows that can reach a slab's own in one step of multigrid
INTERPOLATED_ROWS = SMOOTHED_ROWS // 2 + 1  # those of the next level that lie under them
# Conduction swaps rows only on the V-cycle's way down, and these last until the next swap. The pass up spoils
# HALF_SWEEPS of them, the inflow one, and the next pass down HALF_SWEEPS more.
CONDUCTION_HALO = 2 * HALF_SWEEPS + 1


class Partition:
    """Which rows of each level each rank owns and holds. A grid with few rows leaves the last ranks none.

    Levels from `split_levels` on are too small to split, and every slab holds the whole of them.
    """

    def __init__(
        self, shapes: Sequence[tuple[int, ...]], ranks: int, slabs: int, halo: int, alignment: int
    ) -> None:
        self.shapes, self.slabs, self.halo, self._alignment = shapes, slabs, halo, alignment
        each, spare = divmod(shapes[0][0] - 2, slabs)
        cuts = [1 + each * slab + min(slab, spare) for slab in range(1, slabs)]
        # A coarse row belongs to the slab that owns the fine row above it.
        self._starts = [
            [0, *(-(-cut >> level) for cut in cuts), *[rows] * (ranks + 1 - slabs)]
            for level, (rows, _) in enumerate(shapes)
        ]
        self.split_levels = sum(self._thinnest(level) >= halo for level in range(len(shapes)))

    @classmethod
    def for_sweeps(cls, shape: tuple[int, int], ranks: int, wanted_halo: int) -> "Partition":
        """Each row of a halo allows one sweep between two exchanges."""
        slabs = min(ranks, shape[0] - 2)
        return cls([shape], ranks, slabs, min(wanted_halo, (shape[0] - 2) // slabs), alignment=1)

    @classmethod
    def for_multigrid(cls, shape: tuple[int, int], ranks: int) -> "Partition":
        """Each slab's rows start on an even one, which keeps the cells' colours."""
        slabs = max(1, min(ranks, shape[0] // MIN_MULTIGRID_SLAB_ROWS))
        return cls(level_shapes(shape), ranks, slabs, HALO, alignment=2)

    @classmethod
    def for_conduction(cls, shapes: Sequence[tuple[int, ...]], ranks: int, can_split: bool) -> "Partition":
        """Every rank has a slab that is at least as thick as a halo, or else the first has all the rows."""
        inner_rows = shapes[0][0] - 2
        slabs = ranks if can_split and inner_rows >= ranks * CONDUCTION_HALO else 1
        return cls(shapes, ranks, slabs, CONDUCTION_HALO, alignment=2)

    def owned(self, level: int, rank: int, count: int = 1) -> range:
        """By `count` ranks together, from `rank` on."""
        return range(self._starts[level][rank], self._starts[level][rank + count])

    def span(self, level: int, rank: int, count: int = 1) -> Span:
        """The rows that these ranks own, and those that they hold."""
        owned, rows = self.owned(level, rank, count), self.shapes[level][0]
        if level < self.split_levels or rank >= self.slabs:
            return Span.around(owned, self.halo, rows, self._alignment)
        return Span(owned, range(rows))

    def with_swaps(self, rank: int, steps: Sequence[GridStep], halos_are_fresh: bool) -> Iterator[SlabStep]:
        """A rank's steps, with the exchanges and the gather that go between them."""
        if self.slabs == 1:
            yield from steps
        elif isinstance(steps[0], Sweep):
            for part in as_slices(steps[0].count, self.halo):
                if part.start or not halos_are_fresh:
                    yield self._exchange(rank, 0, "u", self.halo)
                yield Sweep(part.stop - part.start)
        else:
            if not halos_are_fresh:
                yield self._exchange(rank, 0, "u", SMOOTHED_ROWS)
            for step in steps:
                yield step
                yield from self._swaps_after(rank, step)

    def swap_going_down(self, rank: int, level: int, depth: int) -> Exchange | Gather:
        """What shares a level's right-hand side. The levels after the one that is gathered need nothing."""
        if level < self.split_levels:
            return self._exchange(rank, level, "g", depth)
        return Gather(level, "g", tuple(self.owned(level, slab) for slab in range(self.slabs)), rank)

    def _swaps_after(self, rank: int, step: GridStep) -> Iterator[SlabStep]:
        if isinstance(step, Correct) and 0 < step.level < self.split_levels:
            yield self._exchange(rank, step.level, "u", INTERPOLATED_ROWS)
        elif isinstance(step, Restrict) and step.level < self.split_levels:
            yield self.swap_going_down(rank, step.level + 1, SMOOTHED_ROWS)

    def _exchange(self, rank: int, level: int, field: Field, depth: int) -> Exchange:
        return Exchange(level, field, depth, self.span(level, rank))

    def _thinnest(self, level: int) -> int:
        return min(stop - start for start, stop in pairwise(self._starts[level][: self.slabs + 1]))
