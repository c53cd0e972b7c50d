"""A grid whose rows the caller has split over the processes, and their way to and from the boards.

There are three sets of rows. A process is *given* any rows by its caller. Its boards *own* those that the
partition says, and *hold* those with their halos. Rows move from the first to the last when a grid is sent.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import accumulate, pairwise

import numpy as np

from ..devices.poisson.spans import Span
from ..poisson.given_rows import GivenRows
from ..poisson.partition import Partition
from ..poisson.problem import check_shape
from .group import Group
from .hosts import Hosts


def stack_rows(hosts: Hosts, own_shape: tuple[int, ...]) -> list[range]:
    """Each process's rows, in the grid that is all of theirs stacked in rank order."""
    rows, columns = own_shape
    hosts.require_same(**{"the number of columns": columns})
    given = [range(*ends) for ends in pairwise([0, *accumulate(hosts.allgather(rows))])]
    check_shape((given[-1].stop, columns))
    return given


class SplitRows(GivenRows):
    """`given` is the rows that each process has."""

    def __init__(self, group: Group, given: Sequence[range], columns: int) -> None:
        self.group, self._hosts, self._given = group, group.hosts, given
        self.shape, self.rows = (given[-1].stop, columns), given[group.hosts.rank]

    def largest(self, *values: float) -> Sequence[float]:
        return np.max(self._hosts.allgather(values), axis=0).tolist()

    def stacked(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(self._hosts.allgather(values))

    def with_neighbours(self, u: np.ndarray) -> np.ndarray:
        wanted = [Span.around(rows, 1, self.shape[0]).held for rows in self._given]
        return self._hosts.move_rows(u, self._given, wanted)

    def raising_on_all(self) -> AbstractContextManager[None]:
        return self._hosts.raising_on_all()

    def require_same(self, **values: object) -> None:
        self._hosts.require_same(**values)

    def needs_no_moving(self, values: np.ndarray) -> bool:
        """Whether `values` serve for all rows: this process is alone, or all have the same one number."""
        numbers = self._hosts.allgather(None if values.ndim else values.item())
        return len(numbers) == 1 or (None not in numbers and len(set(numbers)) == 1)

    def spans(self, partition: Partition, level: int = 0) -> list[Span]:
        """Of each process's boards together."""
        boards = len(self.group.local_ranks)
        return [partition.span(level, first, boards) for first in range(0, self.group.size, boards)]

    def as_held(self, partition: Partition, given: np.ndarray) -> np.ndarray:
        """The rows that this process's boards hold, from those that it was given."""
        return self._hosts.move_rows(given, self._given, [span.held for span in self.spans(partition)])

    def as_given(self, partition: Partition, owned: Sequence[np.ndarray]) -> np.ndarray:
        """The rows that this process was given, from those that each of its boards owns."""
        rows = np.concatenate([np.empty((0, self.shape[1]), np.float32), *owned])
        return self._hosts.move_rows(rows, [span.owned for span in self.spans(partition)], self._given)
