"""Cuts a grid into overlapping strips that fit the Jacobi engine's line buffers."""

from itertools import pairwise

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import JACOBI_LANES, padded_columns
from ...poisson.spans import Span

# Upper bounds on what either form of the engine takes, from which the time to wait for a pass follows.
SLOWEST_ROW_CYCLES = 16
SLOWEST_STAGE_CYCLES = 64
MULTIGRID_STAGES = 4  # the parts around the chain delay a row as much as this many stages do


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
    return [Span.around(range(start, stop), halo, columns) for start, stop in pairwise(edges)]


def padded(columns: range, step: int = JACOBI_LANES) -> slice:
    """A strip's columns in a row that is padded to a multiple of `step`."""
    return slice(columns.start, padded_columns(columns.stop, step))


def slowest_pass_cycles(engines: Engines, rows: int, columns: int) -> int:
    """The most that one pass over a strip can take."""
    row_cycles = max(padded_columns(columns) // JACOBI_LANES, SLOWEST_ROW_CYCLES)
    stages = engines.jacobi_stages + MULTIGRID_STAGES
    return (rows + stages) * row_cycles + stages * SLOWEST_STAGE_CYCLES
