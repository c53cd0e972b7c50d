"""Makes the threads and processes that use one board take turns."""

import fcntl
import os
import weakref
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from ...support.interrupts import interrupt_safe_context
from ...support.locks import DeviceLock, Result
from ...support.progress import Progress

_LOCK_AT_ONCE = fcntl.LOCK_EX | fcntl.LOCK_NB


class BoardLock(DeviceLock):
    """Adds a record lock on a file. That belongs to its process, so it also parts a child from its parent."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        weakref.finalize(self, os.close, self._file).atexit = False
        self._holder: int | None = None  # this process, or the parent that held the lock as it forked

    @interrupt_safe_context
    def held(self) -> Generator[None, None, None]:
        with self._threads:
            if self._holder == os.getpid():
                yield
                return
            try:
                self._lock()
                yield
                self._unlock()  # not in a `finally`, which an interrupt could cut short
            except BaseException:
                self._unlock()
                raise

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._threads:
            if self._holder == os.getpid():
                return function(*arguments)
            try:
                self._lock()
                result = function(*arguments)
                self._unlock()
            except BaseException:
                self._unlock()
                raise
            return result

    def _lock(self) -> None:
        try:
            fcntl.lockf(self._file, _LOCK_AT_ONCE)
        except (BlockingIOError, PermissionError):
            with Progress("waiting for another process that is using the FPGA", ticking=True):
                fcntl.lockf(self._file, fcntl.LOCK_EX)
        self._holder = os.getpid()

    def _unlock(self) -> None:
        self._holder = None
        fcntl.lockf(self._file, fcntl.LOCK_UN)
