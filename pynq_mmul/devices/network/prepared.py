"""One rank's programs for a collective, which can run again and again."""

from typing import NamedTuple

import numpy as np

from ...hardware.jobs.network import NET_COLLECTIVE, Collective
from ...hardware.registers import BEAT_BYTES
from ..fpga.buffers import Buffers, buffer_of
from ..fpga.program import Program
from .calls import ELEMENTS, REDUCING, Call, route
from .faults import make_tag, signatures_of
from .packets import Packet, block_counts, packets_of

MAX_PACKET_BYTES = 32 << 20  # bounds the DMA buffers; a longer message goes in pieces
CYCLES_PER_BEAT = 36  # on a gigabit link


def job_fields(call: Call, length: int, pieces_left: int, rank: int, size: int) -> dict[str, int]:
    """The arguments of the job that moves `length` bytes of each block."""
    given, got = packets_of(call.kind, length, call.root, call.peer, rank, size)
    reduces = call.kind in REDUCING
    return {
        "length": length,
        "kind": call.kind,
        "reduction": call.reduction if reduces else 0,
        "element": ELEMENTS[call.dtype] if reduces else 0,
        "root": call.root,
        "peer": call.peer,
        "tag": make_tag(call.context, pieces_left),
        "block_words": given.block_words,
        "chunk_words": given.chunk_words,
        "in_beats": given.beats,
        "out_beats": got.beats,
    }


class _StagedPacket:
    """A packet in DMA memory. `part` is the bytes of each of the call's blocks that it carries."""

    def __init__(self, packet: Packet, call: Call, part: range, buffers: Buffers, role: str) -> None:
        self.memory = buffers.staging(role, packet.beats * BEAT_BYTES)
        self._buffer = buffer_of(self.memory)
        self._packet = packet
        self._part = slice(part.start, part.stop)
        self._block_bytes = call.block_bytes
        # Where a packet is just the caller's array, as in most short calls, one assignment copies it.
        self._items = None
        if len(part) == call.block_bytes and packet.is_in_order:
            self._items = self.memory[: packet.host_blocks * call.block_bytes].view(call.dtype)

    def load(self, data: np.ndarray) -> None:
        if self._items is not None:
            self._items[...] = data
        else:
            self._packet.pack(self._as_blocks(data), self.memory)
        self._buffer.flush()

    def unload(self, out: np.ndarray) -> None:
        self._buffer.invalidate()
        if self._items is not None:
            out[...] = self._items
        else:
            self._packet.unpack(self.memory, self._as_blocks(out))

    def _as_blocks(self, array: np.ndarray) -> np.ndarray:
        return array.view(np.uint8).reshape(-1, self._block_bytes)[:, self._part]


class Piece:
    """One job, which moves the same bytes of every block. Its packets take flat arrays of all the blocks."""

    def __init__(
        self, call: Call, part: range, pieces_left: int, rank: int, size: int, buffers: Buffers
    ) -> None:
        given, got = packets_of(call.kind, len(part), call.root, call.peer, rank, size)
        job = NET_COLLECTIVE.job(**job_fields(call, len(part), pieces_left, rank, size))
        self.send = _StagedPacket(given, call, part, buffers, "send") if given.beats else None
        self.reply = _StagedPacket(got, call, part, buffers, "receive") if got.beats else None
        self.program = Program().add(
            network=job,
            source=self.send.memory if self.send else None,
            target=self.reply.memory if self.reply else None,
            cycles=CYCLES_PER_BEAT * max(given.beats, got.beats),
        )
        self.signatures = signatures_of(job)


class PreparedCall(NamedTuple):
    """One rank's part in a collective."""

    blocks_given: int
    blocks_got: int
    pieces: list[Piece]


def prepare(call: Call, rank: int, size: int, buffers: Buffers) -> PreparedCall:
    call.check(size)
    if call.kind is Collective.SEND and rank not in route(call.root, call.peer, size):
        return PreparedCall(blocks_given=0, blocks_got=0, pieces=[])
    parts = _parts_of_a_block(call, size)
    pieces = [Piece(call, part, len(parts) - done, rank, size, buffers) for done, part in enumerate(parts, 1)]
    return PreparedCall(*block_counts(call.kind, call.root, call.peer, rank, size), pieces)


def _parts_of_a_block(call: Call, size: int) -> list[range]:
    """Runs of bytes so short that no rank's packet is too long. An empty block has one."""
    most_blocks = 1 if call.kind is Collective.ALLREDUCE else max(size, 2)
    longest = MAX_PACKET_BYTES // most_blocks // BEAT_BYTES * BEAT_BYTES
    block = range(call.block_bytes)
    return [block[start : start + longest] for start in range(0, max(len(block), 1), longest)]
