"""A `pynq.Device` whose fabric is simulated. pynq itself runs on it unchanged."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..devices.fpga.platform import Platform, Registers
from ..devices.fpga.pynq_api import parse_hwh, pynq
from ..files.replace import draft_of
from ..hardware.config import Config
from ..support.stopwatch import Stopwatch
from .fabric import Fabric
from .faults import Fault
from .hls_model import hls_library
from .hwh import simulated_hwh
from .memory import ContiguousMemory
from .model import DDR_BYTES_PER_CYCLE, compiler
from .rtl_model import rtl_library, verilator

CONTIGUOUS_BYTES = 1000 << 20  # what the Kria's Ubuntu image reserves
MAX_DDR_BYTES_PER_CYCLE = 128  # a beat each way on each of four ports


class SimulatedKria(pynq.Device, Platform):
    """A board whose bitstream holds `config`, with the IP in the given form, "hls" or "rtl"."""

    simulated = True

    def __init__(self, form: str, config: Config, fabric: Any = None) -> None:
        """`fabric` takes the place of the native board, as a test bench does."""
        super().__init__(f"simulated_{form}")
        self.capabilities = {"REGISTER_RW": True}
        self.form, self.config = form, config
        self.device_name = form
        self.description = f"simulated Kria, {config.name} {form.upper()}"
        if fabric is None:
            library = hls_library(config) if form == "hls" else rtl_library(config)
            fabric = Fabric(library, private=form == "hls")
        self.fabric = fabric
        self.waiting = Stopwatch()
        self._board_mark = [0]
        self.memory = ContiguousMemory(fabric, CONTIGUOUS_BYTES)
        self.bitfile_name = self.timestamp = None
        self._loaded: str | None = None
        self._faults = Fault.NONE
        self._ddr_bytes_per_cycle = DDR_BYTES_PER_CYCLE
        self._folder = tempfile.mkdtemp(prefix="pynq_mmul_")
        weakref.finalize(self, _remove_own, self._folder, os.getpid())

    @property
    def faults(self) -> Fault:
        return self._faults

    @faults.setter
    def faults(self, faults: Fault) -> None:
        self.fabric.set_faults(faults)
        self._faults = faults

    @property
    def ddr_bytes_per_cycle(self) -> int:
        """What all memory ports together may move. Only the cycles of the RTL form depend on it."""
        return self._ddr_bytes_per_cycle

    @ddr_bytes_per_cycle.setter
    def ddr_bytes_per_cycle(self, rate: int) -> None:
        if not isinstance(rate, int) or not 1 <= rate <= MAX_DDR_BYTES_PER_CYCLE:
            raise ValueError(
                f"the memory moves 1 to {MAX_DDR_BYTES_PER_CYCLE} whole bytes a cycle, not {rate!r}"
            )
        self.fabric.set_ddr_rate(rate)
        self._ddr_bytes_per_cycle = rate

    @contextmanager
    def waveform(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Records the IP's ports in a VCD file while the block runs. A failure writes nothing."""
        with draft_of(path) as draft:
            self.fabric.record(draft)
            try:
                yield
            finally:
                code = self.fabric.record(None)
            if code:
                raise OSError(code, os.strerror(code), os.fspath(path))

    # What the driver asks of a platform.

    def find_bitfile(self, config: str | None) -> Path:
        """An empty placeholder, which no FPGA accepts, beside the simulated design's .hwh."""
        placeholder = Path(self._folder, "simulated.bit")
        placeholder.touch()
        placeholder.with_suffix(".hwh").write_bytes(simulated_hwh(self.config, self.form))
        return placeholder

    def loaded_bitfile(self) -> str | None:
        return self._loaded

    def running_clock_mhz(self) -> float | None:
        return self.config.clock_mhz if self.form == "rtl" else None

    def registers(self, address: int, size: int) -> Registers:
        return _DirectRegisters(self, address)

    def board_mark(self) -> list[int]:
        return self._board_mark

    # What pynq asks of a device.

    def get_bitfile_metadata(self, bitfile_name: str, partial: bool = False) -> Any:
        parser = parse_hwh(Path(bitfile_name).with_suffix(".hwh"))
        parser.clock_dict = {}  # or pynq would set the clocks of the machine that it runs on
        return parser

    def download(self, bitstream: Any, parser: Any = None) -> None:
        self.fabric.program()
        self._loaded = bitstream.bitfile_name
        self.post_download(bitstream, parser, self.tag)

    def read_registers(self, address: int, length: int) -> bytes:
        return self.waiting.time(self._read_words, address, length)

    def write_registers(self, address: int, data: bytes) -> None:
        self.waiting.time(self._write_words, address, data)

    def allocate(self, shape: Any, dtype: Any, cacheable: bool = False, **_: Any) -> Any:
        return self.memory.allocate(self, shape, dtype, cacheable)

    def flush(self, bo: int, offset: int, ptr: int, size: int) -> None:
        self.waiting.time(self.memory.flush, bo)

    def invalidate(self, bo: int, offset: int, ptr: int, size: int) -> None:
        self.waiting.time(self.memory.invalidate, bo)

    def _read_words(self, address: int, length: int) -> bytes:
        words = range(address, address + length, 4)
        return b"".join([self.fabric.read(word).to_bytes(4, "little") for word in words])

    def _write_words(self, address: int, data: bytes) -> None:
        for at in range(0, len(data), 4):
            self.fabric.write(address + at, int.from_bytes(data[at : at + 4], "little"))


class _DirectRegisters:
    """Reaches the board as `pynq.MMIO` does, without the array in pure Python that it puts between.

    That array costs several times as much as a whole access on a real board, where pynq does not use it.
    """

    def __init__(self, board: SimulatedKria, address: int) -> None:
        self._board, self._address = board, address

    def read(self, offset: int) -> int:
        return int.from_bytes(self._board.read_registers(self._address + offset, 4), "little")

    def write(self, offset: int, value: int) -> None:
        self._board.write_registers(self._address + offset, value.to_bytes(4, "little"))


def require_tools(form: str) -> None:
    """Raises, with advice, unless this machine can simulate the IP in that form."""
    compiler()
    if form == "rtl":
        verilator()


def _remove_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child ends while its parent still needs the files
        shutil.rmtree(folder, ignore_errors=True)
