"""Routines: work that waits for other boards, written once for a host with one board or with many.

A routine is a generator that yields between starting a job and waiting for it. A host with one board runs it
to its end. A host with a ring advances every board's in turn, so that all start before any waits.
"""

from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

Result = TypeVar("Result")
Routine = Generator[None, None, Result]


def complete(routine: Routine[Result]) -> Result:
    """Runs a routine to its end."""
    with closing(routine):
        while True:
            try:
                next(routine)
            except StopIteration as end:
                return end.value
