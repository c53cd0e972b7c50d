"""Makes the threads and processes that use one board take turns."""

import fcntl
import os
import weakref
from collections.abc import Generator
from pathlib import Path

from ...support.interrupts import interrupt_safe_context
from ...support.locks import DeviceLock
from ...support.progress import Progress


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
            process = os.getpid()
            if self._holder == process:
                yield
                return
            try:
                self._wait_for_other_processes()
                self._holder = process
                yield
                self._unlock()  # not in a `finally`, which an interrupt could cut short
            except BaseException:
                self._unlock()
                raise

    def _wait_for_other_processes(self) -> None:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            with Progress("waiting for another process that is using the FPGA", ticking=True):
                fcntl.lockf(self._file, fcntl.LOCK_EX)

    def _unlock(self) -> None:
        self._holder = None
        fcntl.lockf(self._file, fcntl.LOCK_UN)
