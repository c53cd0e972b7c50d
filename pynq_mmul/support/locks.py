"""Locks that a forked child can use, whichever thread held them in its parent."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Result = TypeVar("Result")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def thread_lock() -> "threading.RLock":
    """A re-entrant lock that is free in a forked child, unless the forking thread held it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class DeviceLock:
    """A re-entrant lock that makes the users of a device take turns. This one knows only of threads."""

    def __init__(self) -> None:
        self._threads = thread_lock()

    def held(self) -> AbstractContextManager[Any]:
        return self._threads

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Holds the lock for one call. That is much quicker than a context manager written in Python."""
        with self._threads:
            return function(*arguments)


def _free_locks_of_lost_threads() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # as the logging module does for its own


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_free_locks_of_lost_threads)
