"""Cuts a grid into overlapping strips that fit the Jacobi engine's line buffers."""

from dataclasses import dataclass
from itertools import pairwise

from ....hardware.jobs.jacobi import JACOBI_LANES, padded_columns


@dataclass(frozen=True)
class Span:
    """A strip's columns or a slab's rows: the cells that it owns, and those with its halo."""

    owned: range
    held: range

    @property
    def halos(self) -> tuple[int, int]:
        return self.owned.start - self.held.start, self.held.stop - self.owned.stop

    def local(self, cells: range) -> slice:
        """Where it holds these cells of the grid."""
        return slice(cells.start - self.held.start, cells.stop - self.held.start)


def plan_strips(
    columns: int, width: int, halo: int, min_strips: int = 1, step: int = JACOBI_LANES
) -> list[Span]:
    """The fewest strips of about equal width, with edges and halos that are multiples of `step`.

    Columns that fit the `width` are one strip, whatever `min_strips` is.
    """
    if columns <= width:
        return [Span(range(columns), range(columns))]
    halo = padded_columns(halo, step)
    if width <= 2 * halo:
        raise ValueError(f"line buffers of {width} columns are too narrow for a grid of {columns:,}")
    shared = padded_columns(columns, step) - 2 * halo  # the end strips have one halo, and own more
    count = max(-(-shared // (width - 2 * halo)), min_strips)
    edges = [0, *(halo + shared // step * index // count * step for index in range(1, count)), columns]
    return [
        Span(range(start, stop), range(max(start - halo, 0), min(stop + halo, columns)))
        for start, stop in pairwise(edges)
    ]


def padded(columns: range, step: int = JACOBI_LANES) -> slice:
    """A strip's columns in a row that is padded to a multiple of `step`."""
    return slice(columns.start, padded_columns(columns.stop, step))
