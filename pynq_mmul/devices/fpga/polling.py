"""Waits for the fabric, with a timeout."""

import time
from collections.abc import Callable

FREE_POLLS = 32  # for anything that takes the fabric no time to speak of
LAST_POLLS = 8  # after the time is up, in case the process was suspended
NAP_SECONDS = 0.0005


def poll(has_happened: Callable[[], object], timeout: float, free_polls: int = FREE_POLLS) -> bool:
    """Whether the condition came true within `free_polls` tries, and then `timeout` seconds.

    The expected time is counted in polls, so a slow simulator or a suspended process is not taken for a hang.
    """
    for _ in range(free_polls):
        if has_happened():
            return True
    deadline = time.monotonic() + timeout
    while time.monotonic() <= deadline:
        if has_happened():
            return True
        time.sleep(NAP_SECONDS)
    return any(has_happened() for _ in range(LAST_POLLS))
