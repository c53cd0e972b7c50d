"""A real board."""

import asyncio
import os
import shutil
import struct
import time
import warnings
from collections.abc import Iterator, MutableSequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DeviceError
from ...support.locks import thread_lock
from ...support.stopwatch import Stopwatch
from ..board_model import has_ethernet_pins, possible_boards
from . import fpga_manager, page_keeper
from .bitfile import Handoff, check_handoff, checksums, digests
from .board_lock import BoardLock
from .fabric_clock import ClockedRegisters, FabricClock
from .installed import find_installed
from .loaded_design import LoadedDesign
from .platform import Platform, Registers
from .pynq_api import pynq
from .shared_word import shared_word

TRUST_SECONDS = 0.01  # far less than any load takes, so none can come and go between two looks

_SOURCE = "source /etc/profile.d/pynq_venv.sh"
_probe_lock = thread_lock()


class BitstreamHeader(NamedTuple):
    part: str
    date: str
    vivado: str  # its release


class RealKria(Platform):
    """The board that this runs on. It serves one overlay, whose files it knows as they were at `prepare`."""

    device_name = "fpga"
    description = "Kria FPGA"
    simulated = False

    def __init__(self, device: Any = None) -> None:
        self.device = device or _open_board()
        self.waiting = Stopwatch()
        self._trusted_traces: object = None  # as they were when our bitstream was last found loaded
        self._trusted_until = 0.0

    # Loading

    def find_bitfile(self, config: str | None) -> Path:
        return find_installed(config)

    def prepare(self, bitfile: Path, download: bool) -> None:
        self._handoff = check_handoff(bitfile.with_suffix(".hwh"))
        self._header = _check_loadable(bitfile, self._handoff)
        digest = " ".join(digests(checksums(bitfile)))
        self._load = fpga_manager.Load(str(bitfile), digest, self._handoff.clock)
        self._traces = fpga_manager.Traces()
        self._clock = FabricClock(self._handoff.clock, self.device)
        if download:
            self._shut_down_previous()  # now, or pynq 3.0.1 gives a rebuilt bitstream the old one's addresses
            return
        self.require_loaded(str(bitfile))
        if not os.path.isfile(fpga_manager.pynq_record().get("bitfile_name", "")):
            pynq.pl_server.global_state.clear_global_state()  # pynq would fail in reading that record

    @contextmanager
    def downloading(self) -> Iterator[None]:
        self._shut_down_previous()
        previous = LoadedDesign.find(self.device)
        self._trusted_until = 0.0
        self.board_mark()[0] = 0
        fpga_manager.forget_load()
        if previous:  # a process that was killed may have left a program running
            previous.halt()
        self._clock.set_fastest()
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise DeviceError(
                f"loading {self._load.bitfile} failed ({error}); `dmesg` may say why"
            ) from error
        fpga_manager.record_load(self._load)

    def require_loaded(self, bitfile: str) -> None:
        """A good answer stands for a moment, and after that for as long as the traces of a load do."""
        now = time.monotonic()
        if now < self._trusted_until:
            return
        traces = self._traces.read()
        if traces != self._trusted_traces:
            super().require_loaded(bitfile)
            self._trusted_traces = traces
        self._trusted_until = now + TRUST_SECONDS

    def loaded_bitfile(self) -> str | None:
        if ours := fpga_manager.current_load():
            if ours.digest == self._load.digest:
                return self._load.bitfile
            return f"another build of {ours.bitfile}" if ours.bitfile == self._load.bitfile else ours.bitfile
        if applications := fpga_manager.xmutil_applications():
            return f"xmutil's {applications[0]}"
        if not fpga_manager.holds_a_pynq_design():
            return None
        theirs = fpga_manager.pynq_record().get("bitfile_name")
        return None if theirs == self._load.bitfile else theirs  # pynq's word alone is not enough

    def _shut_down_previous(self) -> None:
        """Stops the AXI masters of the design in the FPGA, where it has shutdown managers for them."""
        if applications := fpga_manager.xmutil_applications():
            raise DeviceError(
                f"xmutil has loaded {applications[0]}, whose Linux drivers would lose their hardware; "
                "run `xmutil unloadapp` first"
            )
        state, record = pynq.pl_server.global_state, fpga_manager.pynq_record()
        if record.get("shutdown_ips") and fpga_manager.holds_a_pynq_design():
            # pynq 3.0.1 reads the recorded bitstream first, and that file may have gone.
            state.save_global_state(state.GlobalState(**record | {"bitfile_name": __file__}))
            self.device.shutdown()
        state.clear_global_state()

    # The clock

    def running_clock_mhz(self) -> float | None:
        super().require_loaded(self._load.bitfile)  # afresh, since a load also sets the clock
        self._clock.settle()
        return self._clock.mhz

    def clock_has_changed(self) -> bool:
        return self._clock.has_changed()

    # Running

    def new_lock(self) -> BoardLock:
        fpga_manager.RUN_FOLDER.mkdir(exist_ok=True)
        return BoardLock(fpga_manager.RUN_FOLDER / "lock")

    def registers(self, address: int, size: int) -> Registers:
        return ClockedRegisters(pynq.MMIO(address, size, device=self.device).array, self._clock)

    def board_mark(self) -> MutableSequence[int]:
        with (fpga_manager.RUN_FOLDER / "mark").open("a+b") as file:
            return shared_word(file.fileno())

    def running_mark(self) -> MutableSequence[int]:
        return page_keeper.running_mark()

    # For users

    def facts(self) -> dict[str, str]:
        header = self._header
        return {
            "Form of the IP": self._handoff.form,
            "Bitstream": f"{header.part}, {header.date}, Vivado {header.vivado}",
            "SHA-256 of the .bit and .hwh": self._load.digest,
            "Fastest clock that it allows": f"{self._handoff.clock.max_mhz:.4g} MHz",
        }


def _open_board() -> Any:
    """pynq's device for this board, or an error that says what the shell lacks."""
    if fpga_manager.FPGA_MANAGER.exists():
        if os.geteuid() != 0:
            raise DeviceError(f"only root can use the FPGA; run `sudo -s`, and then `{_SOURCE}`")
        if "XILINX_XRT" not in os.environ or not shutil.which("xclbinutil"):
            raise DeviceError(f"PYNQ's environment is not set up in this shell; run `{_SOURCE}`")
    try:
        with _probe_lock, ThreadPoolExecutor(1) as thread:
            return thread.submit(_probe).result()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            f"pynq finds no FPGA ({error}). On a Kria, run as root after `{_SOURCE}`; "
            "elsewhere, use the simulated devices hls or rtl"
        ) from error


def _probe() -> Any:
    """pynq asks for its thread's event loop, which a worker has not. So this runs in a thread of its own."""
    with closing(asyncio.new_event_loop()) as loop, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        asyncio.set_event_loop(loop)
        try:
            return pynq.Device.active_device
        except RuntimeError:
            if not fpga_manager.FPGA_MANAGER.exists():
                raise
        # After one failed look, wherever it was made, pynq never looks again.
        pynq.Device.active_device = pynq.pl_server.embedded_device.EmbeddedDevice()
        return pynq.Device.active_device


def _check_loadable(bitfile: Path, handoff: Handoff) -> BitstreamHeader:
    """Raises unless pynq can load the bitstream, and it is for this board."""
    from pynq.pl_server.embedded_device import parse_bit_header  # pynq loads this module only on a board

    if handoff.simulated:
        raise DeviceError(
            f"{bitfile} is the simulator's placeholder; make a bitstream with `pynq-mmul build`"
        )
    if (archive := bitfile.with_suffix(".xsa")).exists():
        raise DeviceError(
            f"pynq cannot read {bitfile} while {archive.name} lies beside it; move or rename that"
        )
    try:
        header = parse_bit_header(bitfile.read_bytes())
        part = header["part"]
    except (RuntimeError, LookupError, ValueError, struct.error) as error:
        raise DeviceError(f"{bitfile} is not a whole bitstream; copy it from the build again") from error
    boards = possible_boards()
    if boards and part.partition("-")[0] != boards[0].chip:
        raise DeviceError(
            f"{bitfile} is for the part {part}, not this board's {boards[0].part}; "
            f"use `pynq-mmul build --board {boards[0].name}`"
        )
    if handoff.has_ethernet and not has_ethernet_pins():
        raise DeviceError(
            f"{bitfile} drives the KR260's Ethernet pins, which have other uses on other boards, "
            "and this board is not known to be a KR260"
        )
    vivado = header.get("version", "unknown").removeprefix("Version=")
    return BitstreamHeader(part, header.get("date", "unknown"), vivado)
