"""The one board of a process, in a ring with those of other processes.

What needs pynq is imported late, since ranks on other devices may not have it.
"""

import secrets
import socket
import sys
import tempfile
import threading
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..device_table import default_device, find_device, open_device
from ..devices.board_model import has_ethernet_pins
from ..devices.fpga.installed import find_installed
from ..devices.network import Node, Routine, complete
from ..devices.network.routines import Result
from ..errors import DeviceError
from ..hardware.jobs.network import NET_MAX_BOARDS
from ..operations.accelerator import Accelerator
from ..support.interrupts import interrupt_safe_context
from .group import Group, LinkedRank, UnlinkedRank
from .hosts import Hosts
from .waiting import wait_for_program

LINKED_CONFIG = "kr260"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # host names will not do: every Kria is called kria


class Board:
    """This process's device, and its place in a ring.

    It stays open until the process ends, and every communicator that asks for it shares its ring.
    """

    def __init__(self, device: Accelerator) -> None:
        self.device = device
        self.node: Any = None
        self.session = 0  # of its ring, once the cables have been checked
        self.contexts = 0  # the communicators that have shared the ring
        self._thread = threading.get_ident()

    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def serves_this_thread(self) -> bool:
        """All ranks must use the ring in the same order, which threads on two communicators would not."""
        return self.contexts <= 1 or self.is_own_thread()

    def complete(self, routine: Routine[Result], hosts: Hosts, task: str) -> Result:
        """Runs this board's part of `task`. Like MPI, it waits for a late rank without limit."""
        try:
            while True:
                next(routine)
                try:
                    if self.node.backend.runner.is_busy():
                        wait_for_program(self.node, hosts, task)
                except BaseException as error:
                    routine.throw(error)  # so that the other boards hear of it
        except StopIteration as end:
            return end.value


class BoardGroup(Group):
    """One board for each process."""

    def __init__(self, hosts: Hosts, board: Board, is_linked: bool, task: str) -> None:
        self.hosts, self._board, self._is_linked, self._task = hosts, board, is_linked, task
        self.local_ranks = [
            LinkedRank(board.node) if is_linked else UnlinkedRank(board.device.backend, hosts)
        ]

    @interrupt_safe_context
    def operation(self, uses_ip: bool = False) -> Generator[None, None, None]:
        device = self._board.device
        with device.operation():
            yield
            if uses_ip and device.backend.clock_mhz is None:  # the links' cycles are not the whole run's
                device.backend.meter.cycles = None
        if self._is_linked and device.simulated and device.last_run:
            device.last_run = replace(device.last_run, clock_mhz=None)  # no common clock, so no projection

    def drive(self, routines: Sequence[Routine[Result]]) -> list[Result]:
        return [self._board.complete(routine, self.hosts, self._task) for routine in routines]


class _Request(NamedTuple):
    """What tells one of a process's open boards from another."""

    device: str
    config: str | None
    has_cables: bool


_boards: dict[_Request, Board] = {}


def with_defaults(device: str | None, config: str | None) -> tuple[str, str | None]:
    """Fills in the defaults, with links wherever they can be had. `hls` by name needs no Verilator."""
    name = default_device() if device is None else device
    if config is not None:
        return name, config
    can_have_links = _has_linked_bitstream() if name == "fpga" else device in (None, "rtl")
    return name, LINKED_CONFIG if can_have_links else None


def open_board(
    hosts: Hosts, device: str | None, config: str | None, why_no_ring: str | None = None
) -> tuple[Board, str | None]:
    """This process's board, and why it is in no ring, if it is not. A failed ring is joined afresh.

    `why_no_ring` is a reason that is already known, and is the same on all ranks.
    """
    name, config = with_defaults(device, config)
    machines, names = zip(*hosts.allgather((_machine(), name)), strict=True)
    why_no_ring = _why_not_cabled(machines, names) or why_no_ring
    with hosts.raising_on_all():
        _require_own_fpga(hosts.rank, machines, names)
        board = _shared_board(_Request(name, config, has_cables=not why_no_ring))
    why_no_ring = why_no_ring or _why_unfit(hosts, board.device, find_device(name).is_board)
    if not why_no_ring:
        _join_unless_joined(hosts, board)
    return board, why_no_ring


def _why_not_cabled(machines: Sequence[str], devices: Sequence[str]) -> str | None:
    """Both have an entry for each rank."""
    if len(machines) > NET_MAX_BOARDS:
        return f"a ring has at most {NET_MAX_BOARDS} boards"
    if "fpga" not in devices and len(set(machines)) > 1:
        return "simulated boards on different machines cannot be cabled"
    return None


def _require_own_fpga(rank: int, machines: Sequence[str], devices: Sequence[str]) -> None:
    for other in range(rank):
        if devices[other] == devices[rank] == "fpga" and machines[other] == machines[rank]:
            raise DeviceError(f"it is on the same board as rank {other}; start one rank a board (-ppn 1)")


def _shared_board(request: _Request) -> Board:
    key = request
    if request.device == "fpga":  # it has one bitstream and one pair of cables, whatever is asked for later
        key = _Request("fpga", config=None, has_cables=True)
    if key not in _boards or _boards[key].device.closed:
        link = "1g" if request.has_cables else None
        _boards[key] = Board(open_device(request.device, request.config, link))
    return _boards[key]


def _join_unless_joined(hosts: Hosts, board: Board) -> None:
    """The ranks join afresh, unless all are in the same healthy ring."""
    session = board.session if board.session and board.node.is_healthy else 0
    sessions, contexts = zip(*hosts.allgather((session, board.contexts)), strict=True)
    if not session or len(set(sessions)) > 1:
        board.contexts = max(contexts)
        _join(hosts, board)


def lay_cables(hosts: Hosts) -> tuple[socket.socket, socket.socket]:
    """Sockets to the rank before and the rank after."""
    after = socket.socket(socket.AF_UNIX)
    # Not under TMPDIR, which can be longer than a socket's name may be.
    with (
        tempfile.TemporaryDirectory(prefix="pynq_mmul_", dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/port0")
        listener.listen()
        addresses = hosts.allgather(listener.getsockname())
        with hosts.raising_on_all():
            after.connect(addresses[(hosts.rank + 1) % hosts.size])
        return listener.accept()[0], after


def _join(hosts: Hosts, board: Board) -> None:
    backend: Any = board.device.backend
    if backend.simulated and hosts.size > 1:
        for port, cable in enumerate(lay_cables(hosts)):
            backend.platform.plug(port, cable)
    board.node = board.node or Node(backend, hosts.rank, hosts.size)
    board.session = 0
    session = hosts.from_first(1 + secrets.randbelow(2**32 - 1))
    with hosts.raising_on_all(), board.device.operation():
        complete(board.node.join(session))
    with hosts.raising_on_all(), board.device.operation():
        board.node.check_cabling()
    board.session = session


def _machine() -> str:
    return BOOT_ID.read_text() if sys.platform == "linux" else ""  # boards, real or simulated, need Linux


def _why_unfit(hosts: Hosts, device: Any, is_board: bool) -> str | None:
    """Why the ranks' devices cannot form a ring, if they cannot."""
    has_links = is_board and device.backend.engines.links
    own_kind = (device.backend.engines, device.simulated) if has_links else None
    kinds, descriptions = zip(*hosts.allgather((own_kind, device.description)), strict=True)
    for rank, kind in enumerate(kinds):
        if kind is None:
            return f"rank {rank}'s device has no links ({descriptions[rank]})"
        if kind != kinds[0]:
            return f"ranks 0 and {rank} have different kinds of board"
    return None


def _has_linked_bitstream() -> bool:
    try:
        find_installed(LINKED_CONFIG)
    except DeviceError:
        return False
    return has_ethernet_pins()
