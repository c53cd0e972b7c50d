"""A part of a grid's rows or columns, with the halo that it needs of its neighbours'."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A strip's columns, or a slab's or band's rows: those that it owns, and those with its halo."""

    owned: range
    held: range

    @classmethod
    def whole(cls, length: int) -> "Span":
        return cls(range(length), range(length))

    @classmethod
    def around(cls, owned: range, halo: int, length: int, alignment: int = 1) -> "Span":
        """With a halo that stays within `length`, and starts on a multiple of `alignment`."""
        if not owned:
            return cls(owned, owned)
        start = max(owned.start - halo, 0) // alignment * alignment
        return cls(owned, range(start, min(owned.stop + halo, length)))

    @property
    def halos(self) -> tuple[int, int]:
        """How many it holds before its own, and after them."""
        return self.owned.start - self.held.start, self.held.stop - self.owned.stop

    @property
    def own(self) -> slice:
        """Where its own lie among those that it holds."""
        return within(self.held, self.owned)


def within(held: range, wanted: range) -> slice:
    """Where an array of a grid's `held` rows has the `wanted` ones."""
    return slice(wanted.start - held.start, wanted.stop - held.start)


def as_slice(rows: range) -> slice:
    return slice(rows.start, rows.stop)
