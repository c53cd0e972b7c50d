"""How a rank's blocks lie in the engine's two packets.

The engine (rtl/net/mmul_net_schedule.sv) works in rounds, each on one chunk of every block, and meets the
blocks in an order that depends on the rank. The host must copy them to and from DMA memory anyway, and
does so in that order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...hardware.jobs.network import (
    NET_CHUNK_WORDS,
    NET_FRAME_WORDS,
    NET_SHORT_BYTES,
    NET_WINDOW_WORDS,
    NET_WORD_BYTES,
    Collective,
)

UP, DOWN = 1, -1  # towards higher ranks, and lower
_HAVE_LONG_SCHEDULES = (Collective.ALLREDUCE, Collective.ALLGATHER, Collective.REDUCE_SCATTER)


class Part(Enum):
    """Of a chunk. Long messages go round the ring both ways, half of each chunk each way."""

    WHOLE = auto()
    FIRST_HALF = auto()
    SECOND_HALF = auto()

    def words(self, chunk_words: int) -> range:
        middle = (chunk_words + 1) // 2
        if self is Part.WHOLE:
            return range(chunk_words)
        return range(middle) if self is Part.FIRST_HALF else range(middle, chunk_words)


class Turn(NamedTuple):
    """What the engine takes or gives next in a round."""

    block: int
    part: Part = Part.WHOLE


Order = tuple[Turn, ...]  # of one round
NOTHING: Order = ()
ONE_BLOCK: Order = (Turn(0),)


@dataclass(frozen=True)
class Packet:
    """One rank's input or output."""

    order: Order
    blocks: int  # as the engine counts them
    host_blocks: int  # as the caller does: a long allreduce cuts its one block into many
    length: int  # bytes in each of the caller's blocks
    block_words: int
    chunk_words: int

    @property
    def beats(self) -> int:
        return -(-self.blocks * self.block_words // 2)

    @property
    def is_in_order(self) -> bool:
        """Whether the packet begins with the caller's blocks, back to back."""
        if self.order != tuple(map(Turn, range(self.blocks))):
            return False
        if self.blocks == 1:
            return True
        return self.block_words <= self.chunk_words and self.length % NET_WORD_BYTES == 0

    def pack(self, blocks: np.ndarray, packet: np.ndarray) -> None:
        """Copies the bytes of `blocks`, one in each row, into the bytes of `packet`."""
        padded = blocks
        if not self._is_padded(blocks):
            padded = self._padded()
            padded[:, : self.length] = blocks
        for in_blocks, in_packet in self._matching_views(padded, packet):
            in_packet[...] = in_blocks

    def unpack(self, packet: np.ndarray, blocks: np.ndarray) -> None:
        padded = blocks if self._is_padded(blocks) else self._padded()
        for in_blocks, in_packet in self._matching_views(padded, packet):
            in_blocks[...] = in_packet
        if padded is not blocks:
            blocks[...] = padded[:, : self.length]

    def _is_padded(self, blocks: np.ndarray) -> bool:
        return blocks.size == self.blocks * self.block_words * NET_WORD_BYTES

    def _padded(self) -> np.ndarray:
        size = self.blocks * self.block_words * NET_WORD_BYTES
        return np.zeros(size, np.uint8).reshape(self.host_blocks, -1)

    def _matching_views(
        self, blocks: np.ndarray, packet: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A view of each for every turn, over all the full rounds or over the last, shorter one."""
        words = blocks.reshape(self.blocks, -1, NET_WORD_BYTES)
        stream = packet.reshape(-1, NET_WORD_BYTES)
        full_rounds, rest = divmod(self.block_words, self.chunk_words)
        start = 0
        for rounds, chunk in ((full_rounds, self.chunk_words), (1, rest)):
            end = start + rounds * chunk
            if end == start:
                continue
            chunks = words[:, start:end].reshape(self.blocks, rounds, chunk, NET_WORD_BYTES)
            in_packet = stream[start * self.blocks : end * self.blocks].reshape(rounds, -1, NET_WORD_BYTES)
            at = 0
            for turn in self.order:
                part = turn.part.words(chunk)
                yield chunks[turn.block, :, part.start : part.stop], in_packet[:, at : at + len(part)]
                at += len(part)
            start = end


def block_counts(kind: Collective, root: int, peer: int, rank: int, size: int) -> tuple[int, int]:
    """The blocks that a rank gives and gets."""
    given, got = packets_of(kind, 1, root, peer, rank, size)
    return given.host_blocks, got.host_blocks


@lru_cache(maxsize=1024)
def packets_of(
    kind: Collective, length: int, root: int, peer: int, rank: int, size: int
) -> tuple[Packet, Packet]:
    """A rank's input and output packets, for blocks of `length` bytes."""
    place = _Place(rank, size)
    block_words = -(-length // NET_WORD_BYTES)
    if length > NET_SHORT_BYTES and kind in _HAVE_LONG_SCHEDULES:
        given, got = _long_orders(kind, place)
        chunk_words = 2 * NET_CHUNK_WORDS
    else:
        given, got = _orders(kind, root, peer, place)
        chunk_words = _chunk_words(kind, place)
    is_cut = length > NET_SHORT_BYTES and kind is Collective.ALLREDUCE  # into a block for each rank
    if is_cut:
        block_words = -(-block_words // size)

    def packet(order: Order) -> Packet:
        blocks = len({turn.block for turn in order})
        return Packet(order, blocks, 1 if is_cut else blocks, length, block_words, chunk_words)

    return packet(given), packet(got)


@dataclass(frozen=True)
class _Place:
    """A rank in its ring. The others form an arm to each side, and the long arm may have one rank more."""

    rank: int
    size: int

    @property
    def long_arm(self) -> int:
        return self.size // 2

    @property
    def own(self) -> Order:
        return (Turn(self.rank),)

    def nearest_first(self, towards: int) -> Order:
        """The other ranks, in turn from the long arm, which lies in direction `towards`, and the short."""
        return _alternating(*self._arms(towards))

    def farthest_first(self, towards: int) -> Order:
        return _alternating(*(arm[::-1] for arm in self._arms(towards)))

    def round_the_ring(self, first_hop: int) -> Order:
        """Every rank, with first halves from ever lower ranks and second halves from ever higher ones."""
        turns = []
        for hops in range(first_hop, first_hop + self.size):
            turns.append(Turn((self.rank - hops) % self.size, Part.FIRST_HALF))
            turns.append(Turn((self.rank + hops) % self.size, Part.SECOND_HALF))
        return tuple(turns)

    def _arms(self, towards: int) -> tuple[list[int], list[int]]:
        long = [(self.rank + towards * hops) % self.size for hops in range(1, self.long_arm + 1)]
        short = [(self.rank - towards * hops) % self.size for hops in range(1, self.size - self.long_arm)]
        return long, short


def _alternating(long: list[int], short: list[int]) -> Order:
    return tuple(Turn(rank) for pair in zip_longest(long, short) for rank in pair if rank is not None)


def _long_orders(kind: Collective, place: _Place) -> tuple[Order, Order]:
    """A long allreduce is a reduce-scatter and then an allgather."""
    given = ONE_BLOCK if kind is Collective.ALLGATHER else place.round_the_ring(first_hop=1)
    got = ONE_BLOCK if kind is Collective.REDUCE_SCATTER else place.round_the_ring(first_hop=0)
    return given, got


def _orders(kind: Collective, root: int, peer: int, place: _Place) -> tuple[Order, Order]:
    """Of what a rank gives, and of what it gets."""

    def at(rank: int, order: Order) -> Order:
        return order if place.rank == rank else NOTHING

    def but_at(rank: int, order: Order) -> Order:
        return NOTHING if place.rank == rank else order

    match kind:
        case Collective.BARRIER:
            return NOTHING, NOTHING
        case Collective.BCAST:
            return at(root, ONE_BLOCK), but_at(root, ONE_BLOCK)
        case Collective.REDUCE:
            return ONE_BLOCK, at(root, ONE_BLOCK)
        case Collective.ALLREDUCE | Collective.SCAN:
            return ONE_BLOCK, ONE_BLOCK
        case Collective.EXSCAN:  # the last rank's own block is in no one's result
            return but_at(place.size - 1, ONE_BLOCK), but_at(0, ONE_BLOCK)
        case Collective.GATHER:
            return ONE_BLOCK, at(root, place.own + place.nearest_first(DOWN))
        case Collective.SCATTER:
            return at(root, place.farthest_first(DOWN) + place.own), ONE_BLOCK
        case Collective.ALLGATHER:
            return ONE_BLOCK, place.own + place.nearest_first(DOWN)
        case Collective.REDUCE_SCATTER:
            return place.farthest_first(UP) + place.own, ONE_BLOCK
        case Collective.ALLTOALL:
            return place.own + place.nearest_first(UP), place.own + place.nearest_first(DOWN)
        case Collective.SEND:
            return at(root, ONE_BLOCK), at(peer, ONE_BLOCK)
        case Collective.EXCHANGE:  # block 0 is the previous rank's, and block 1 the next one's
            return (Turn(0), Turn(1)), (Turn(0), Turn(1))
    raise ValueError(f"{kind.name.lower()} is not a collective")


def _chunk_words(kind: Collective, place: _Place) -> int:
    if kind is Collective.ALLTOALL:  # a chunk for each rank of an arm is under way at once
        return min(NET_CHUNK_WORDS, NET_WINDOW_WORDS // 2 // max(place.long_arm, 1))
    return NET_CHUNK_WORDS if kind is Collective.EXCHANGE else NET_FRAME_WORDS
