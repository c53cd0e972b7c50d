"""One board's place in a ring, and the collectives that it takes part in."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import DeviceError
from ...hardware import registers
from ...hardware.jobs import network
from ...hardware.jobs.network import NET_JOIN, NetError, NetStatus
from ..fpga.program import Program
from . import faults
from .calls import Call
from .faults import SIGNATURE_WORDS, Fields, RingError
from .prepared import PreparedCall, prepare
from .routines import Routine, complete

if TYPE_CHECKING:  # ranks on other devices must not need pynq
    from ..fpga.backend import FpgaBackend

DEFAULT_TIMEOUT = 1800.0
CABLING_SECONDS = 10.0  # a PHY takes a few to negotiate its link
MAX_KEPT_CALLS, MAX_KEPT_BYTES = 64, 1 << 20  # a prepared call holds on to its staging buffers
# How long a port that a job needs may be silent: half a second on a board, and 16 heartbeats in a simulator.
SILENCE_LOG2, SIMULATED_SILENCE_LOG2 = 27, 17
_NOTHING = np.empty(0)
_NO_SIGNATURES = (0,) * (2 * SIGNATURE_WORDS)


class Node:
    """Rank `rank` of `size` boards. Port 0 is cabled to port 1 of the rank before it.

    The methods that return a `Routine` do nothing until that is run, by `complete` or by a ring. Like a
    backend's, they expect their caller to be inside the device's `operation()`.
    """

    def __init__(self, backend: "FpgaBackend", rank: int, size: int) -> None:
        if backend.runner.network_mmio is None:
            raise DeviceError(f"{backend.description} has no links; they are in the kr260 configuration")
        if not 1 <= size <= network.NET_MAX_BOARDS:
            raise ValueError(f"a ring has 1 to {network.NET_MAX_BOARDS} boards, not {size}")
        if not 0 <= rank < size:
            raise ValueError(f"there is no rank {rank} among {size} boards")
        self.backend, self.rank, self.size = backend, rank, size
        self.timeout = DEFAULT_TIMEOUT  # seconds that a job waits for a rank whose board is alive
        self.session = 0
        self.cycles = 0  # of all its jobs so far
        self.step_cycles = 0  # at most, in the latest program, if no rank is late
        self.grids = 0  # opened so far; it tells one grid's halos from the next one's
        self._runner = backend.runner
        self._registers: Any = backend.runner.network_mmio
        self._positions = (0, 0)  # in each port's pipes, from which a board that was reset goes on
        self._resets = 0  # of the board, when it last joined
        self._prepared: dict[Call, PreparedCall] = {}
        self._failure: RingError | None = None

    def join(self, session: int) -> Routine[None]:
        """Enters a ring, or clears its fault. All ranks give the same new `session`, from 1 to 2**32 - 1.

        No rank may do so while another is still in a job of the session before.
        """
        self.session = session
        self._positions = (0, 0)
        self._failure = None
        self.grids = 0
        yield from self._join()

    def cabling_fault(self) -> str | None:
        """What is wrong with this board's cables, by the frames that it has heard since it joined."""
        found = [faults.describe_cable(heard, self.rank, port, self.size) for port, heard in self._heard()]
        return "; ".join(filter(None, found)) or None

    def check_cabling(self, seconds: float = CABLING_SECONDS) -> None:
        """Call it once every rank has joined. It names a cable that is wrong, or silent for `seconds`."""
        deadline = time.monotonic() + seconds
        while not all(heard["same_session"] for _, heard in self._heard()) and time.monotonic() < deadline:
            time.sleep(0.001)
        if fault := self.cabling_fault():
            raise RingError(fault, self.rank)

    @property
    def is_healthy(self) -> bool:
        """Whether it has joined a ring, and knows of no fault there."""
        return bool(self.session) and not self._failure

    def waiting_for(self) -> set[int]:
        """The neighbours that the present job cannot go on without."""
        ports = self._fields(NetStatus.STATE, network.STATE_FIELDS)["waiting"]
        return {faults.neighbour(self.rank, port, self.size) for port in (0, 1) if ports >> port & 1}

    def link_counts(self) -> list[Fields]:
        """For each port, the `resends` that it made and the `bad_frames` that it got, since joining."""
        return [self._fields(at, network.COUNTS_FIELDS) for at in (NetStatus.COUNTS0, NetStatus.COUNTS1)]

    def collective(
        self, call: Call, data: np.ndarray | None = None, out: np.ndarray | None = None
    ) -> Routine[np.ndarray | None]:
        """Gives `data` and returns what this rank gets: None, `out`, or a new array with a block a row.

        Both hold whole blocks in rank order, in any shape, and may overlap. `out` is contiguous. Where
        the rank gives or gets nothing they are ignored. A send involves only the ranks on its `route`.
        """
        blocks_given, blocks_got, pieces = self._prepared.get(call) or self._prepare(call)
        if not blocks_got:
            out = None
        elif out is None:
            out = np.empty((blocks_got, call.count), call.dtype)
        elif not (out.flags.c_contiguous and out.flags.writeable):
            raise ValueError("a collective's output must be contiguous and writable")
        given, got = _flat(call, data, blocks_given, "input"), _flat(call, out, blocks_got, "output")
        if len(pieces) > 1 and np.may_share_memory(given, got):
            given = given.copy()
        for piece in pieces:
            if piece.send:
                piece.send.load(given)
            yield from self.run(piece.program, piece.signatures)
            if piece.reply:
                piece.reply.unload(got)
        return out

    def run(self, program: Program, signatures: Sequence[int] = _NO_SIGNATURES) -> Routine[None]:
        """Runs a program that involves other boards. If it fails for any reason, they all hear of it.

        `signatures` has the two words that it sends to each neighbour, for the message if one disagrees.
        """
        if self._failure:
            raise RingError(f"the ring failed earlier: {self._failure}", self._failure.rank)
        if not self.session:
            raise DeviceError(f"rank {self.rank} is in no ring")
        if self._runner.resets != self._resets:
            # The driver reset the board. The neighbours still hold all that it had not consumed.
            yield from self._join()
        try:
            self._runner.start(program)
            self.step_cycles = program.longest_step_cycles
            yield
            self._finish(self.timeout)
            self._positions = (
                self._registers.read(registers.RESULTS[0]),
                self._registers.read(registers.RESULTS[1]),
            )
        except BaseException as error:
            failure = self._fail(signatures, error)  # after Ctrl-C too, so that no neighbour waits for ever
            if isinstance(error, DeviceError):
                raise failure from None
            raise

    def leave(self) -> Routine[None]:
        """Lets the other ranks finish what they have begun; one that then waits for this rank fails."""
        if self.is_healthy:
            yield from self._join(leaving=1)
        self.session = 0

    def _heard(self) -> list[tuple[int, Fields]]:
        """Who is at the other end of each cable that the ring needs."""
        ports = (NetStatus.PORT0, NetStatus.PORT1) if self.size > 1 else ()
        return [(port, self._fields(at, network.PORT_FIELDS)) for port, at in enumerate(ports)]

    def _prepare(self, call: Call) -> PreparedCall:
        prepared = prepare(call, self.rank, self.size, self.backend.buffers)
        if len(self._prepared) == MAX_KEPT_CALLS:
            self._prepared.clear()
        if max(prepared.blocks_given, prepared.blocks_got) * call.block_bytes <= MAX_KEPT_BYTES:
            self._prepared[call] = prepared
        return prepared

    def _join(self, **more: int) -> Routine[None]:
        """Runs the join job. `more` has further fields of it: `leaving`, or a fault."""
        job = NET_JOIN.job(
            session=self.session,
            rank=self.rank,
            last_rank=self.size - 1,
            silence_log2=SIMULATED_SILENCE_LOG2 if self.backend.simulated else SILENCE_LOG2,
            positions0=self._positions[0],
            positions1=self._positions[1],
            **more,
        )
        try:
            self._runner.start(Program().add(network=job))
            yield
            self._finish()
            self._resets = self._runner.resets
        finally:
            self._runner.recover()

    def _fields(self, register: NetStatus, widths: Mapping[str, int]) -> Fields:
        return faults.unpack(self._registers.read(int(register)), widths)

    def _finish(self, timeout: float | None = None) -> None:
        """Waits for the program, and counts its cycles."""
        meter = self._runner.meter
        before = meter.cycles or 0
        self._runner.finish(timeout)
        if (meter.cycles or 0) == before:  # beside a simulated HLS IP, only the network block has a clock
            meter.cycles = before + self._registers.read(registers.CYCLES)
        self.cycles += (meter.cycles or 0) - before

    def _fail(self, signatures: Sequence[int], error: BaseException) -> RingError:
        """Stops the board, and leaves it telling its neighbours why."""
        fault = {"fault": int(NetError.ABANDONED), "fault_rank": self.rank, "fault_port": 0}
        message = f"rank {self.rank} gave up: {str(error) or type(error).__name__}"
        with suppress(DeviceError):  # the first error says more
            if found := self._fault_of_the_ring():
                fault = found
                message = faults.describe_fault(fault, self.size)
                if (fault["fault"], fault["fault_rank"]) == (NetError.DISAGREE, self.rank):
                    message += f": {self._disagreement(signatures, fault['fault_port'])}"
            elif late := self.waiting_for():
                message += f"; it was waiting for {faults.name_ranks(late)}"
            self._runner.reset()
            complete(self._join(**fault))
        self._failure = RingError(message, fault["fault_rank"])
        return self._failure

    def _fault_of_the_ring(self) -> Fields | None:
        """The fault that the network block holds, unless it is only that this host gave up."""
        fault = self._fields(NetStatus.STATE, network.FAULT_FIELDS)
        is_own_doing = (fault["fault"], fault["fault_rank"]) == (NetError.ABANDONED, self.rank)
        return fault if fault["fault"] and not is_own_doing else None

    def _disagreement(self, signatures: Sequence[int], port: int) -> str:
        """What this rank and its neighbour on `port` each called."""
        own = signatures[SIGNATURE_WORDS * port : SIGNATURE_WORDS * (port + 1)]
        rival = [self._registers.read(int(at)) for at in (NetStatus.RIVAL_LOW, NetStatus.RIVAL_HIGH)]
        other = faults.neighbour(self.rank, port, self.size)
        return (
            f"rank {self.rank} calls {faults.describe_signature(*own)}, "
            f"but rank {other} calls {faults.describe_signature(*rival)}"
        )


def _flat(call: Call, array: np.ndarray | None, blocks: int, name: str) -> np.ndarray:
    """The call's input or output in one dimension, once its size and type have been checked."""
    if not blocks:
        return _NOTHING
    if array is None or array.dtype != call.dtype or array.size != blocks * call.count:
        found = "nothing" if array is None else f"{array.size:,} of {array.dtype}"
        raise ValueError(
            f"the {name} of {call.kind.name.lower()} must be {blocks * call.count:,} elements of "
            f"{call.dtype}, not {found}"
        )
    return array.ravel()
