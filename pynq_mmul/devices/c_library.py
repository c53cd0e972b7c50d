"""Compiles the `c` device's sources, and calls their functions on NumPy arrays."""

import os
from collections.abc import Sequence
from ctypes import c_double, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ..support.cache import cached_build, find_program, load_library, run_tool
from .backend import Meter

FOLDER = Path(__file__).parent
SOURCES = (FOLDER / "plain_c.c", FOLDER / "poisson" / "plain_c.c", FOLDER / "poisson" / "conductor.c")
HEADER = FOLDER / "c_clock.h"
FLAGS = ("-O2", "-std=c99", "-ffp-contract=off", "-shared", "-fPIC")
HOW_TO_GET = (
    "the c device needs a C compiler. On Debian or Ubuntu: sudo apt install gcc. "
    "On macOS: xcode-select --install. On Windows: MinGW-w64's gcc, as from MSYS2"
)
# Python sees Ctrl-C only between calls into C, so each call is kept short.
STEPS_PER_CALL = 1 << 26


class CLibrary:
    """The compiled functions. Each takes its arrays first, and then whole numbers."""

    def __init__(self) -> None:
        self._library = load_library(_compiled_library())

    def call(
        self, name: str, arrays: Sequence[np.ndarray | None], *sizes: int, result: Any = c_double
    ) -> float:
        # Given objects to convert, ctypes would run Python code, and turn a Ctrl-C there into ArgumentError.
        function = getattr(self._library, name)
        if function.argtypes is None:
            function.restype, function.argtypes = result, [c_void_p] * len(arrays) + [c_size_t] * len(sizes)
        return function(*[None if array is None else array.ctypes.data for array in arrays], *sizes)

    def run_timed(self, meter: Meter, name: str, arrays: Sequence[np.ndarray | None], *sizes: int) -> None:
        """Calls a function that returns the seconds that it took, and adds those to the meter."""
        meter.kernel_seconds = (meter.kernel_seconds or 0.0) + self.call(name, arrays, *sizes)


def _compiled_library() -> Path:
    compiler = find_program("gcc" if os.name == "nt" else "cc", HOW_TO_GET, "CC")
    product = "plain_c.so"

    def build(folder: Path) -> None:
        run_tool([*compiler, *FLAGS, *SOURCES, "-o", product], folder)

    return cached_build(
        "compiling the plain C baseline", product, [*SOURCES, HEADER, *compiler, *FLAGS], build
    )
