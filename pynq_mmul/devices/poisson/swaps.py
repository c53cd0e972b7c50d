"""The two ways in which a ring's slabs pass rows to each other, between the steps that work on them."""

from dataclasses import dataclass

from .levels import Field, GridStep
from .spans import Span


@dataclass(frozen=True)
class Exchange:
    """Sends the first and last `depth` of a slab's own rows to its neighbours, and takes in theirs."""

    level: int
    field: Field
    depth: int
    rows: Span


@dataclass(frozen=True)
class Gather:
    """Gives every slab the whole of a level's field, of which each rank has worked out some `rows`."""

    level: int
    field: Field
    rows: tuple[range, ...]
    rank: int


SlabStep = GridStep | Exchange | Gather
