"""The Jacobi engine's memory and programs, which a call leaves for the next one like it."""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..buffers import Buffers, DmaBuffer, buffer_of
from ..program import Program

if TYPE_CHECKING:  # MPI ranks on other devices import this module without pynq
    from ..runner import Runner

MAX_POOLED_BYTES = 16 << 20  # a larger array has a buffer of its own, which goes with its grid
MAX_CACHED = 32


class Workspace:
    """Pooled DMA buffers and cached programs, for one grid at a time."""

    def __init__(self, runner: "Runner", buffers: Buffers) -> None:
        self.runner, self._buffers = runner, buffers
        self._programs: dict[Hashable, list[Program]] = {}
        self._contents: weakref.WeakKeyDictionary[DmaBuffer, Hashable] = weakref.WeakKeyDictionary()

    def array(self, role: str, shape: tuple[int, ...]) -> np.ndarray:
        """Of float32 values that are not yet set. Its user flushes it, even if only the fabric writes it."""
        size = 4 * math.prod(shape)
        if size > MAX_POOLED_BYTES:
            return self._buffers.allocate(shape, np.float32)
        return self._buffers.staging(f"jacobi {role}", size).view(np.float32).reshape(shape)

    def load_once(self, array: np.ndarray, contents: Hashable, load: Callable[[], None]) -> None:
        """Calls `load`, unless the array's buffer was last loaded with the same `contents`."""
        buffer = buffer_of(array)
        if self._contents.pop(buffer, None) != contents:
            load()
        self._contents[buffer] = contents

    def programs(
        self, key: Hashable, arrays: Sequence[np.ndarray], build: Callable[[], list[Program]]
    ) -> list[Program]:
        """Those that `key` stands for. They are built again if they reach any buffer but these arrays'."""
        programs, buffers = self._programs.pop(key, None), set(map(buffer_of, arrays))
        if not (programs and all(buffers.issuperset(program.buffers()) for program in programs)):
            programs = build()
        self._programs[key] = programs
        if len(self._programs) > MAX_CACHED:
            del self._programs[next(iter(self._programs))]
        return programs

    def result(self, word: int = 0) -> float:
        """A result of the last program's measured jobs."""
        return float(np.uint32(self.runner.result(word)).view(np.float32))
