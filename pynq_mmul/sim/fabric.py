"""The native board, called through ctypes."""

import ctypes
import os
import weakref
from ctypes import c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..support.cache import load_library

_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments after the board
    "board_destroy": (None,),
    "board_failure": (c_char_p,),
    "board_cycles": (c_uint64,),
    "board_nanoseconds": (c_uint64,),
    "board_set_faults": (None, c_uint32),
    "board_set_ddr_rate": (None, c_uint32),
    "board_map": (None, c_uint64, c_void_p, c_uint64),
    "board_unmap": (None, c_uint64),
    "board_program": (c_int64,),
    "board_read": (c_int64, c_uint32),
    "board_write": (c_int64, c_uint32, c_uint32),
    "board_record": (c_int64, c_char_p),
}


class Fabric:
    """One native board. Calls keep the GIL, so a buffer cannot be unmapped while the clock runs."""

    def __init__(self, library: Path, private: bool = False) -> None:
        """`private` loads a copy of the library, as the HLS form needs: its memories are static variables."""
        self.library = load_library(library, ctypes.PyDLL, private)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, [c_void_p, *arguments]
        self.library.board_create.restype = c_void_p
        self.handle = self.library.board_create()
        weakref.finalize(self, _destroy, self.library, self.handle, private).atexit = False

    @property
    def cycles(self) -> int:
        return self.library.board_cycles(self.handle)

    @property
    def seconds(self) -> float:
        """The host's time that simulating has taken, which a real board would not need."""
        return self.library.board_nanoseconds(self.handle) / 1e9

    def program(self) -> None:
        """Starts the fabric afresh, as a bitstream does."""
        self.checked(self.library.board_program(self.handle))

    def read(self, address: int) -> int:
        return self.checked(self.library.board_read(self.handle, address))

    def write(self, address: int, value: int) -> None:
        self.checked(self.library.board_write(self.handle, address, value))

    def map(self, address: int, memory: np.ndarray) -> None:
        self.library.board_map(self.handle, address, memory.ctypes.data, memory.nbytes)

    def unmap(self, address: int) -> None:
        self.library.board_unmap(self.handle, address)

    def set_faults(self, faults: int) -> None:
        self.library.board_set_faults(self.handle, faults)

    def set_ddr_rate(self, bytes_per_cycle: int) -> None:
        self.library.board_set_ddr_rate(self.handle, bytes_per_cycle)

    def record(self, path: Path | None) -> int:
        """Starts to record a waveform. None ends that, and returns the errno of any write that failed."""
        return self.checked(self.library.board_record(self.handle, path and os.fsencode(path)))

    def checked(self, status: int) -> int:
        if status < 0:
            raise DeviceError(f"simulated board: {self.library.board_failure(self.handle).decode()}")
        return status


def _destroy(library: ctypes.CDLL, handle: int, unload: bool) -> None:
    library.board_destroy(handle)
    if unload:
        ctypes.CDLL(None).dlclose(c_void_p(library._handle))
