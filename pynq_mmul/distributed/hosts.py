"""The processes that share a piece of work, and the rows that they pass to each other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..errors import DeviceError, describe

Transfers = Sequence[tuple[int, np.ndarray]]  # each with the other process's rank, and a contiguous array

_ERROR_TYPES = (ValueError, TypeError, MemoryError, OSError)  # others reach the other ranks as DeviceError


class _Failure(NamedTuple):
    """An exception, as it travels to the other processes."""

    kind: type[Exception]
    text: str
    errno: int | None

    @classmethod
    def of(cls, error: Exception) -> "_Failure":
        kind = next((kind for kind in _ERROR_TYPES if isinstance(error, kind)), DeviceError)
        return cls(kind, describe(error), getattr(error, "errno", None))


def share_of(count: int, rank: int, size: int) -> slice:
    """A rank's part of `count` things. The first ranks have one more where they do not divide."""
    each, spare = divmod(count, size)
    return slice(rank * each + min(rank, spare), (rank + 1) * each + min(rank + 1, spare))


class Hosts:
    """The processes that work together. Every one makes the same calls in the same order.

    This class is a single process, as in `pm.cluster`. MPI's subclass overrides the first five methods.
    """

    rank, size = 0, 1

    def allgather(self, value: Any) -> list[Any]:
        return [value]

    def maximum(self, value: int) -> int:
        return value

    def bcast(self, array: np.ndarray, root: int) -> None:
        """Overwrites `array`, which is contiguous, with the root's."""

    def transfer(self, sends: Transfers, receives: Transfers) -> None:
        """Only the processes that are named take part. Arrays between the same two keep their order."""

    def make_progress(self) -> None:
        """Lets the program's own pending messages advance, while this process waits for its board."""

    def on_any(self, condition: bool) -> bool:
        """Whether `condition` holds in any process."""
        return bool(self.maximum(int(condition)))

    def from_first(self, value: Any) -> Any:
        """The `value` of rank 0."""
        return self.allgather(value)[0]

    @contextmanager
    def raising_on_all(self) -> Iterator[None]:
        """For a block that does not communicate. If it raises in any process, it does so in all."""
        try:
            yield
        except Exception as error:
            self.on_any(True)
            self._raise_first(error)
            raise  # all have this same error
        if self.on_any(False):
            self._raise_first(None)

    def require_same(self, **values: Any) -> None:
        everyone = self.allgather(values)
        for rank, theirs in enumerate(everyone):
            for name, value in theirs.items():
                first = everyone[0].get(name)
                if value != first:
                    raise ValueError(f"rank {rank}: {name} is {value!r}, but on rank 0 it is {first!r}")

    def move_rows(self, rows: np.ndarray, have: Sequence[range], want: Sequence[range]) -> np.ndarray:
        """Each process has the rows of an array that `have` lists for it, and gets those that `want` does."""
        if have == want:
            return rows
        mine, wanted = have[self.rank], want[self.rank]
        result = np.empty((len(wanted), *rows.shape[1:]), rows.dtype)

        others = [rank for rank in range(self.size) if rank != self.rank]
        self.transfer(
            sends=[(rank, _overlap(rows, mine, want[rank])) for rank in others],
            receives=[(rank, _overlap(result, wanted, have[rank])) for rank in others],
        )
        _overlap(result, wanted, mine)[...] = _overlap(rows, mine, wanted)
        return result

    def gather(self, own: np.ndarray) -> Iterator[np.ndarray]:
        """On rank 0, each process's array in turn. The others get nothing, but must iterate too."""
        shapes = self.allgather(own.shape)
        if self.rank:
            self.transfer(sends=[(0, np.ascontiguousarray(own))], receives=[])
            return
        yield own
        for rank in range(1, self.size):
            array = np.empty(shapes[rank], own.dtype)
            self.transfer(sends=[], receives=[(rank, array)])
            yield array

    def _raise_first(self, error: Exception | None) -> None:
        """Raises the lowest rank's error, with that rank's number, unless all have the same one."""
        failures = self.allgather(None if error is None else _Failure.of(error))
        if failures.count(failures[0]) == self.size:
            return
        rank = next(rank for rank, failure in enumerate(failures) if failure)
        first = failures[rank].kind(f"rank {rank}: {failures[rank].text}")
        first.errno = failures[rank].errno
        raise first from error


def _overlap(array: np.ndarray, rows: range, other: range) -> np.ndarray:
    """`array` holds these `rows` of a grid. Returns those of them that are also in `other`."""
    return array[max(other.start - rows.start, 0) : max(other.stop - rows.start, 0)]
