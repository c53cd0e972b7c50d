"""A Jacobi grid that is split by rows, with a slab on each board."""

from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..devices.backend import Backend
from ..devices.fpga.poisson.tiling import Span
from ..devices.network import Steps
from ..devices.poisson.levels import Grid
from .group import Group, LinkedRank, Rank, UnlinkedRank
from .hosts import share_of

# Through the host, an exchange reloads the slab, so halos are deep: an eighth of a slab, within these limits.
MIN_HOST_HALO_ROWS, MAX_HOST_HALO_ROWS = 16, 96


@dataclass(frozen=True)
class Split:
    """How a grid's rows are shared. Ranks beyond the number of its inner rows get none."""

    shape: tuple[int, int]
    slabs: int
    depth: int  # halo rows on each side, and so the sweeps between two exchanges

    def rows(self, rank: int, count: int = 1) -> Span:
        """The rows that `count` ranks from `rank` on own, and those that they hold with their halos."""
        height = self.shape[0]
        start, stop = (self._first_row(at) for at in (rank, rank + count))
        halo = self.depth if start < stop else 0
        return Span(range(start, stop), range(max(start - halo, 0), min(stop + halo, height)))

    def _first_row(self, rank: int) -> int:
        if rank >= self.slabs:
            return self.shape[0]
        return rank and share_of(self.shape[0] - 2, rank, self.slabs).start + 1


def split_grid(shape: tuple[int, int], group: Group) -> Split:
    slabs = min(group.size, shape[0] - 2)
    thinnest = (shape[0] - 2) // slabs
    if isinstance(rank := group.local_ranks[0], LinkedRank):
        depth = rank.backend.engines.jacobi_stages
    else:
        depth = min(max(thinnest // 8, MIN_HOST_HALO_ROWS), MAX_HOST_HALO_ROWS)
    return Split(shape, slabs, min(depth, thinnest))


class Slab(Protocol):
    def sweep(self, count: int) -> Steps[int]:
        """Returns the bits of the last sweep's change in the whole grid. As bits, NaN is the largest."""

    def read(self) -> np.ndarray:
        """The rows that the rank owns."""


class SlabGrid(Grid):
    """This process's slabs. `u` and `g` are the rows that its ranks hold, and it changes neither."""

    def __init__(self, group: Group, split: Split, u: np.ndarray, g: np.ndarray | None) -> None:
        self._group = group
        self._slabs: list[Slab] = []
        all_held = split.rows(group.local_ranks[0].rank, len(group.local_ranks))
        for rank in group.local_ranks:  # first, so that the counts agree even if a board cannot hold its slab
            if isinstance(rank, LinkedRank):
                rank.node.grids += 1
        for rank in group.local_ranks:
            rows = all_held.local(split.rows(rank.rank).held)
            self._slabs.append(_open_slab(rank, split, u[rows], None if g is None else g[rows]))

    def sweep(self, count: int) -> float:
        bits = self._group.drive([slab.sweep(count) for slab in self._slabs])[0]
        return float(np.uint32(bits).view(np.float32))

    def read(self) -> np.ndarray:
        return np.concatenate([slab.read() for slab in self._slabs])

    def close(self) -> None:
        for slab in self._slabs:
            if isinstance(slab, _WholeGrid):
                slab.close()
        self._slabs = []


def _open_slab(rank: Rank, split: Split, u: np.ndarray, g: np.ndarray | None) -> Slab:
    halos = split.rows(rank.rank).halos
    if isinstance(rank, UnlinkedRank) and split.slabs > 1:
        return _HostSlab(rank, split.depth, halos, u, g)
    if isinstance(rank, LinkedRank) and any(halos):
        from ..devices.network.halo import PipedSlab  # ranks on other devices must not need pynq

        return PipedSlab(rank.node, u, g, halos)
    return _WholeGrid(rank, u, g)


class _WholeGrid:
    """A rank with no halos: it has all the rows, or none."""

    def __init__(self, rank: Rank, u: np.ndarray, g: np.ndarray | None) -> None:
        self._rank = rank
        self._grid = _open_copy(rank.backend, u, g) if len(u) else None
        self._nothing = u[:0].copy()

    def sweep(self, count: int) -> Steps[int]:
        bits = _bits(self._grid.sweep(count)) if self._grid else 0
        return (yield from self._rank.maximum(bits)) if self._rank.size > 1 else bits

    def read(self) -> np.ndarray:
        return self._grid.read() if self._grid else self._nothing

    def close(self) -> None:
        if self._grid:
            self._grid.close()


class _HostSlab:
    """A slab on any device, which the host loads again after each exchange."""

    def __init__(
        self, rank: UnlinkedRank, depth: int, halos: tuple[int, int], u: np.ndarray, g: np.ndarray | None
    ) -> None:
        self._rank, self._depth = rank, depth
        self._u, self._g = u.copy(), g
        self._own = slice(halos[0], len(u) - halos[1])
        self._fresh_rows = depth  # of each halo; every one allows a sweep

    def sweep(self, count: int) -> Steps[int]:
        while True:
            if not self._fresh_rows:
                yield from self._exchange()
            if count == 1:
                bits = self._advance(1, reach=1)  # the device then counts no halo row in the change
                return (yield from self._rank.maximum(bits))
            sweeps = min(count - 1, self._fresh_rows)
            self._advance(sweeps, reach=min(count, self._fresh_rows))
            count -= sweeps

    def read(self) -> np.ndarray:
        return self._u[self._own].copy()

    def _advance(self, sweeps: int, reach: int) -> int:
        self._fresh_rows = reach - sweeps
        if not len(self._u):
            return 0
        rows = slice(max(self._own.start - reach, 0), self._own.stop + reach)
        with closing(
            _open_copy(self._rank.backend, self._u[rows], None if self._g is None else self._g[rows])
        ) as grid:
            change = grid.sweep(sweeps)
            self._u[rows] = grid.read()
        return _bits(change)

    def _exchange(self) -> Steps[None]:
        own, depth = self._u[self._own], self._depth
        edges = np.zeros((2, depth, own.shape[1]), np.float32)
        if len(own):
            edges[0], edges[1] = own[:depth], own[-depth:]
        above, below = yield from self._rank.exchange(edges)
        if self._own.start:
            self._u[: self._own.start] = above
        if self._own.stop < len(self._u):
            self._u[self._own.stop :] = below
        self._fresh_rows = depth


def _open_copy(backend: Backend, u: np.ndarray, g: np.ndarray | None) -> Grid:
    return backend.poisson_engine().open_grid(u.copy(), None if g is None else g.copy())


def _bits(change: float) -> int:
    return int(np.float32(abs(change)).view(np.uint32))
