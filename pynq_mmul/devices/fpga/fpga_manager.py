"""What Linux says of the FPGA, and this library's record of the last bitstream that it loaded.

Nothing reports which design is in the FPGA, and a register access to the wrong one can hang the board.
pynq's record will not do: it is written before the load, and knows nothing of xmutil. So ours is written
after a load has succeeded, with the traces that any later load would change.
"""

import json
import os
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from ...files.replace import replacing
from .bitfile import ClockLimits
from .pynq_api import pynq_record_path

FPGA_MANAGER = Path("/sys/class/fpga_manager/fpga0")
DEVICE_TREE_OVERLAYS = Path("/sys/kernel/config/device-tree/overlays")
RUN_FOLDER = Path("/run/pynq_mmul")  # a restart empties it

_RECORD_NAME = "load.json"
_LONGEST_FILE, _LONGEST_WORD = 1 << 14, 64
_BOOT_APPLICATION = "starter-kits"  # it only runs the fan, and pynq always loads over it


class Load(NamedTuple):
    """A bitstream that this library has loaded."""

    bitfile: str
    digest: str  # of the bitstream and its .hwh
    clock: ClockLimits


class Traces:
    """The signs of a load by another program. Operations read them, so this is written for speed."""

    def __init__(self) -> None:
        self._firmware = f"{FPGA_MANAGER}/firmware"
        self._overlays = str(DEVICE_TREE_OVERLAYS)
        self._pynq_record = pynq_record_path()
        self._state = self._keep_open(FPGA_MANAGER / "state")
        self._flags = self._keep_open(FPGA_MANAGER / "flags")

    def read(self) -> object:
        """All that `current_load` depends on but our own record, as a value to compare."""
        return (
            _firmware_date(self._firmware),
            _folder_names(self._overlays),
            _read(self._pynq_record),
            os.pread(self._state, _LONGEST_WORD, 0),  # sysfs makes a file's text anew for a read from 0
            os.pread(self._flags, _LONGEST_WORD, 0),
        )

    def _keep_open(self, path: Path) -> int:
        file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, file).atexit = False
        return file


def holds_a_pynq_design() -> bool:
    """Whether the last load succeeded and was pynq's. xmutil leaves other flags."""
    return _read_text(FPGA_MANAGER / "state") == "operating" and _read_text(FPGA_MANAGER / "flags") == "0"


def xmutil_applications() -> list[str]:
    """The applications that xmutil has loaded. Their Linux drivers are bound to blocks in the FPGA."""
    names = [name.rpartition("_image_")[0] for name in sorted(_folder_names(DEVICE_TREE_OVERLAYS))]
    return [name for name in names if name and _BOOT_APPLICATION not in name]


def pynq_record() -> dict[str, Any]:
    """pynq's record of its last load. Its own reader fails if the file is damaged or the bitstream gone."""
    return _read_json(pynq_record_path())


def record_load(load: Load) -> None:
    record = load._asdict() | {"kernel": _kernels_traces(), "pynq": _read_text(pynq_record_path())}
    with replacing(RUN_FOLDER / _RECORD_NAME) as file:
        file.write(json.dumps(record).encode())


def forget_load() -> None:
    (RUN_FOLDER / _RECORD_NAME).unlink(missing_ok=True)


def current_load() -> Load | None:
    """Our last load, or None if the FPGA may have changed since."""
    record = _read_json(RUN_FOLDER / _RECORD_NAME)
    if not record or record["kernel"] != _kernels_traces() or not holds_a_pynq_design():
        return None
    pynqs_record = _read_text(pynq_record_path())
    if pynqs_record and pynqs_record != record["pynq"]:  # PL.reset() deletes it, and loads nothing
        return None
    return Load(record["bitfile"], record["digest"], ClockLimits(*record["clock"]))


def _kernels_traces() -> list[Any]:
    return [_firmware_date(FPGA_MANAGER / "firmware"), sorted(_folder_names(DEVICE_TREE_OVERLAYS))]


def _firmware_date(path: str | Path) -> int:
    """When a loader last wrote to the manager's `firmware`, even one that keeps no record."""
    return os.stat(path).st_mtime_ns


def _folder_names(path: str | Path) -> list[str]:
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []


def _read(path: str | Path) -> bytes:
    """A small file, or nothing if it is missing. Python's file objects would take several times as long."""
    try:
        file = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        return os.read(file, _LONGEST_FILE)
    finally:
        os.close(file)


def _read_text(path: str | Path) -> str:
    return _read(path).decode(errors="replace").strip()


def _read_json(path: str | Path) -> dict[str, Any]:
    try:
        return json.loads(_read_text(path))
    except ValueError:  # missing, or cut short by a loss of power
        return {}
