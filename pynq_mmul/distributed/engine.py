"""Runs a user's own engine on every board at once, with its streams joined to its neighbours'."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..devices.fpga.buffers import buffer_of
from ..devices.fpga.program import Program
from ..devices.network import Routine
from ..devices.network.faults import SIGNATURE_WORDS
from ..devices.network.prepared import CYCLES_PER_BEAT
from ..errors import DeviceError
from ..hardware.engines import engines_in
from ..hardware.jobs.network import NET_COLLECTIVE, NET_STREAM, Collective
from ..hardware.layout import Job
from ..hardware.registers import BEAT_BYTES
from .group import Group, LinkedRank, Rank


@dataclass(frozen=True)
class EngineCall:
    """One board's job, the array that goes to its `in` stream, and the bytes that come from its `out` stream.

    The other fields count the 8-byte words that the engine moves on each pipe.
    """

    job: Job
    data: ArrayLike = ()
    out_bytes: int = 0
    _: KW_ONLY
    to_previous: int = 0
    from_previous: int = 0
    to_next: int = 0
    from_next: int = 0


def run_engine(group: Group, calls: Sequence[EngineCall]) -> list[np.ndarray]:
    """Takes a call for each local board, and returns the bytes of each one's output."""
    with group.hosts.raising_on_all():
        if len(calls) != len(group.local_ranks):
            raise ValueError(f"{len(group.local_ranks)} boards need one call each, not {len(calls)} calls")
        routines = [_prepare(rank, call) for rank, call in zip(group.local_ranks, calls, strict=True)]
    with group.operation(uses_ip=True):
        return group.drive(routines)


def _prepare(rank: Rank, call: EngineCall) -> Routine[np.ndarray]:
    if not isinstance(rank, LinkedRank) or rank.size == 1:
        raise DeviceError("an engine's pipes need a ring of at least two boards with links")
    engines = engines_in(rank.backend.engines)
    if not any(engine.pipes and call.job.format in engine.jobs for engine in engines):
        raise DeviceError(
            f"{rank.backend.description} has no engine with pipes for {call.job.format.name} jobs"
        )
    words = {field.name: getattr(call, field.name) for field in NET_STREAM.fields()}
    streams = NET_STREAM.job(**words)
    given = np.ascontiguousarray(call.data).reshape(-1).view(np.uint8)
    source, target = (rank.backend.buffers.allocate(size) for size in (len(given), call.out_bytes))
    source[:] = given
    program = Program().add(
        call.job,
        network=streams,
        source=source if source.size else None,
        target=target if target.size else None,
        cycles=CYCLES_PER_BEAT * (sum(words.values()) + (source.size + target.size) // BEAT_BYTES),
    )
    return _run(rank.node.run(program, _signatures(streams)), source, target)


def _signatures(streams: Job) -> list[int]:
    """Each neighbour is told the counts of the two pipes that it shares, marked as those of a stream job."""
    mark = NET_COLLECTIVE.pack(kind=Collective.STREAM)[:SIGNATURE_WORDS]
    return [count | bits for count, bits in zip(streams.words, mark + mark, strict=True)]


def _run(routine: Routine[None], source: np.ndarray, target: np.ndarray) -> Routine[np.ndarray]:
    buffers = [buffer_of(array) for array in (source, target) if array.size]
    for buffer in buffers:
        buffer.flush()
    yield from routine
    for buffer in buffers:
        buffer.invalidate()
    return target.copy()
