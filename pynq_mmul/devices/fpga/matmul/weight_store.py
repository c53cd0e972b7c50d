"""Which weights are in the chip's memory, and where."""

import math
import weakref
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(eq=False)
class Residence:
    """The place on the chip of weights that may stay there. The place is free once this object goes."""

    tiles: int
    start: int | None = None  # the first tile, while they are on the chip
    last_use: int = 0
    interval: int = 0  # between the last two uses

    def wait(self, now: int) -> int:
        """The time to its next use, if it keeps its rhythm. One that has missed its turn may never come."""
        idle = now - self.last_use
        return 1 + (self.interval - idle if idle <= self.interval else idle)


class _Room(NamedTuple):
    """A run of tiles, and what must leave the chip to clear it."""

    start: int
    victims: list[Residence]
    cost: float


class WeightStore:
    """A ring of tiles. Those that will be needed last give way, and are loaded again when they are used.

    Evicting the least recently used would reload every layer of a network that is slightly too large.
    """

    def __init__(self, tiles: int) -> None:
        self.tiles = tiles
        self._residents: weakref.WeakSet[Residence] = weakref.WeakSet()
        self._free_start, self._free_tiles = 0, tiles  # a run that no resident touches
        self._now = 0  # counts uses
        # The chip's count of resets, while all records are known to be true.
        self._sound_at: int | None = None

    def begin(self, resets: int) -> None:
        """Forgets all weights if the last operation did not `end`, or if the chip was reset since."""
        if self._sound_at != resets:
            self._evict(list(self._residents))
        self._sound_at = None

    def end(self, resets: int) -> None:
        """Every load that was recorded has now happened."""
        self._sound_at = resets

    def note_use(self, residence: Residence) -> None:
        self._now += 1
        residence.interval = self._now - residence.last_use if residence.last_use else 0
        residence.last_use = self._now

    def place(self, residence: Residence) -> tuple[int, bool]:
        """Their first tile, and whether they are there already. If they are not, the caller loads them."""
        if residence.start is not None:
            return residence.start, True
        self._free_tiles = 0
        start = self._clear_cheapest_room(residence.tiles, None)
        self._residents.add(residence)
        residence.start = start
        return start, False

    def make_room(self, tiles: int, sparing: Residence | None = None) -> int:
        """The first of `tiles` tiles in a row that may be overwritten. They may wrap round the end."""
        if tiles > self._free_tiles:
            self._free_start, self._free_tiles = self._clear_cheapest_room(tiles, sparing), tiles
        return self._free_start

    def _clear_cheapest_room(self, tiles: int, sparing: Residence | None) -> int:
        """Tries the run that follows each resident."""
        placed = [residence for residence in self._residents if residence.start is not None]
        placed.sort(key=lambda residence: residence.start or 0)
        best = _Room(0, [], math.inf)
        for index in range(len(placed)):
            room = self._room_after(placed, index, tiles, sparing)
            if not room.victims:
                return room.start
            if room.cost < best.cost:
                best = room
        self._evict(best.victims)
        return best.start

    def _room_after(
        self, placed: list[Residence], index: int, tiles: int, sparing: Residence | None
    ) -> _Room:
        start = ((placed[index].start or 0) + placed[index].tiles) % self.tiles
        victims = []
        for ahead in range(1, len(placed) + 1):
            residence = placed[(index + ahead) % len(placed)]
            if ((residence.start or 0) - start) % self.tiles >= tiles:
                break
            victims.append(residence)
        if sparing in victims:
            return _Room(start, victims, math.inf)
        return _Room(start, victims, sum(victim.tiles / victim.wait(self._now) for victim in victims))

    def _evict(self, victims: list[Residence]) -> None:
        for victim in victims:
            victim.start = None
            self._residents.discard(victim)
