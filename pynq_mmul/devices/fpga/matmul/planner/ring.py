"""Where each part's tiles lie in the chip's weight ring, and which loads bring them there.

A run gets a stretch of the ring, `span` tiles long. The parts follow one another through it, and start
again from its beginning when they reach its end. A `position` counts tiles without ever going back, so a
load may run `span` ahead of the oldest part that is still in use.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

from .....graph.layers import Product
from .....graph.tensor import View
from .....hardware.config import Engines
from .. import jobs
from .parts import Part
from .tile import Tiling


@dataclass(frozen=True)
class Load:
    """One transfer of tiles to the chip: a piece of a product's B, or else a run of the tape."""

    position: int
    tiles: int
    matrix: View | None = None
    tape_start: int = 0  # in tiles
    earliest_step: int = 0  # before which the matrix has not been computed

    @property
    def end(self) -> int:
        return self.position + self.tiles

    def split(self, position: int) -> tuple["Load", "Load"]:
        """A run of the tape, as the tiles before `position` and the rest."""
        ahead = position - self.position
        return replace(self, tiles=ahead), Load(
            position, self.tiles - ahead, tape_start=self.tape_start + ahead
        )


@dataclass
class RingLayout:
    """Where each part's tiles lie in the weight ring, its epilogue's first, and how they get there."""

    span: int
    positions: dict[Part, range]
    loads: list[Load]  # in the order of use
    tape_stays: bool  # every tile is constant and has a place of its own, so a later run need load nothing


def lay_out_ring(engines: Engines, tiling: Tiling, staying_b_tiles: int = 0) -> RingLayout:
    """If a product's B stays on the chip, it takes `staying_b_tiles` outside the span."""
    parts, ring = tiling.parts, engines.matmul_b_tiles
    streamed = {} if staying_b_tiles else tiling.matrices
    sizes = [
        part.constant_tile_count(engines) + (part.weight_tile_count(engines) if part in streamed else 0)
        for part in parts
    ]
    if all(isinstance(part.layer, Product) for part in parts):
        # Two parts take turns, which leaves the rest of the ring to the weights that users keep there.
        slot = max(sizes)
        slots = min(len(parts), 2 if 2 * slot + staying_b_tiles <= ring else 1)
        starts, span = [index * slot for index in range(len(parts))], slots * slot
    else:
        starts, span = [0, *accumulate(sizes[:-1])], min(sum(sizes), ring)
    positions = {
        part: range(start, start + size) for part, start, size in zip(parts, starts, sizes, strict=True)
    }
    tape_stays = not tiling.matrices and sum(sizes) <= ring
    return RingLayout(span, positions, _list_loads(engines, tiling, positions, streamed), tape_stays)


def _list_loads(
    engines: Engines, tiling: Tiling, positions: dict[Part, range], streamed: dict[Part, View]
) -> list[Load]:
    written_after = {step.streams.target.base: index + 1 for index, step in enumerate(tiling.steps)}
    loads: list[Load] = []
    tape_start = 0
    for part, tiles in positions.items():
        constants = part.constant_tile_count(engines)
        # A matrix goes first, since it takes far longer than the constants, and so gains more from overlap.
        if part in streamed:
            matrix = streamed[part]
            earliest = written_after.get(matrix.base, 0)
            loads.append(
                Load(tiles.start + constants, part.weight_tile_count(engines), matrix, earliest_step=earliest)
            )
        if constants:
            loads.append(Load(tiles.start, constants, tape_start=tape_start))
            tape_start += constants
    # With no matrix between them, the runs of the tape are one.
    return loads if tiling.matrices else [Load(0, tape_start)]


class LoadQueue:
    """Hands out the loads in order, each as early as the ring has room and memory has time for it."""

    def __init__(self, engines: Engines, layout: RingLayout, is_loaded: bool) -> None:
        self._layout, self._word = layout, jobs.tiles_per_word(engines)
        self._waiting = [] if is_loaded else layout.loads[::-1]

    def take_needed(self, part: Part) -> Load | None:
        """The next load, if `part` cannot begin without it."""
        return self._take(self._layout.positions[part].stop)

    def take_early(self, step_index: int, part: Part, upcoming: Part, spare_tiles: int) -> Load | None:
        """What can load while a step of `part` runs. The step after it is one of `upcoming`.

        A run of the tape takes only `spare_tiles`, unless the next step needs more. A matrix loads whole.
        """
        if not self._waiting or self._waiting[-1].earliest_step > step_index:
            return None
        load, positions = self._waiting[-1], self._layout.positions
        room = positions[part].start + self._layout.span
        if load.matrix is not None:
            return self._take(room)
        wanted = max(positions[upcoming].stop, load.position + spare_tiles)
        return self._take(min(wanted, room))

    def _take(self, limit: int) -> Load | None:
        """As much of the next load as lies before the position `limit`."""
        if not self._waiting:
            return None
        load = self._waiting[-1]
        if load.end <= limit:
            return self._waiting.pop()
        whole_words = (limit - load.position) // self._word * self._word
        if load.matrix is not None or whole_words <= 0:
            return None
        ahead, self._waiting[-1] = load.split(load.position + whole_words)
        return ahead
