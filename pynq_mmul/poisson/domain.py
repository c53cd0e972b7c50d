"""Where a grid is solved: on one device here, or split over boards in distributed/split_domain.py."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from ..devices.poisson.levels import (
    Fill,
    GridStep,
    Hierarchy,
    Level,
    Maxima,
    Method,
    PoissonEngine,
    SourceKind,
)
from .coarsening import make_levels
from .given_rows import GivenRows
from .obstacles import diagonal_terms

_plain_levels = lru_cache(maxsize=1)(make_levels)  # for a program that solves many grids of one shape


class OpenGrid(Protocol):
    """The part of `OpenHierarchy` that the solvers use, which a grid that is split over boards also has."""

    @property
    def cells(self) -> int: ...

    def run(self, steps: Sequence[GridStep]) -> Maxima: ...

    def read_own_rows(self) -> np.ndarray: ...

    def close(self) -> None: ...


class Domain(GivenRows, ABC):
    """The devices and processes that solve one grid."""

    @abstractmethod
    def open(self, method: Method, source: SourceKind, u: Fill, g: Fill) -> OpenGrid:
        """Puts this process's rows on the devices. `read_own_rows` gives the same ones back."""

    def boundary(self) -> list[Any]:
        """Indices for the grid's outermost cells in the process's rows."""
        ends = [row - self.rows.start for row in (0, self.shape[0] - 1) if row in self.rows]
        return [*ends, np.s_[:, 0], np.s_[:, -1]]


class OneDevice(Domain):
    """A whole grid on one device."""

    def __init__(self, engine: PoissonEngine, shape: tuple[int, ...], fixed: np.ndarray | None) -> None:
        rows, columns = shape
        super().__init__((rows, columns))
        self._engine, self._fixed = engine, fixed

    def open(self, method: Method, source: SourceKind, u: Fill, g: Fill) -> OpenGrid:
        if method is Method.SWEEPS:
            return self._engine.open(Hierarchy.for_sweeps(self.shape, source), u, g)
        return self._engine.open(Hierarchy(method, self._levels, source, slice(0, len(self.rows))), u, g)

    @cached_property
    def _levels(self) -> list[Level]:
        if self._fixed is None:
            return _plain_levels(self.shape)
        return make_levels(self.shape, diagonal_terms(self._fixed))
