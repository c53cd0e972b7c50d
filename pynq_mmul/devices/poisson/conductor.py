"""What a device provides for conduction: the three passes of conjugate gradients, on grids that it keeps.

A device holds six float32 grids: the guess `u`, its correction `x`, the residual `r`, the preconditioned
residual `z`, the search direction `p`, and `q`. Scalars alone pass between it and the host during a solve.
`numpy_conductor.py` is the definition of the arithmetic.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

HELD = -1.0  # in place of the loss of a cell that keeps its value
TOTALS = np.dtype([("dot", np.int64), ("term", np.float32), ("value", np.float32)])  # as devices write them


@dataclass(frozen=True, eq=False)
class Stencil:
    """The equations, as float32 grids. A face that leads out of the grid has no conductance."""

    east: np.ndarray  # the conductance of each cell's face toward the next column
    south: np.ndarray  # and toward the next row
    loss: np.ndarray


@dataclass(frozen=True, eq=False)
class Smoother:
    """A level of the V-cycle, as float32 grids. Each cell of the next level covers 2x2 of these."""

    east: np.ndarray  # these two are exact in bfloat16
    south: np.ndarray
    reciprocal: np.ndarray  # of the diagonal. It is zero where a cell takes no correction

    @classmethod
    def of_zeros(cls) -> "Smoother":
        """One cell that takes no correction. As a level below the last, it saves a device a special case."""
        zeros = np.zeros((1, 1), np.float32)
        return cls(zeros, zeros, zeros)

    def packed_faces(self) -> np.ndarray:
        """A word for each cell, with `south` above `east`."""
        return self.south.view(np.uint32) | self.east.view(np.uint32) >> 16


class Scaled(NamedTuple):
    """One number or any real grid, and the power of two that brings it into the device's units."""

    values: np.ndarray
    scale: float

    def round_into(self, out: np.ndarray) -> None:
        is_single = self.values.dtype == np.float32 and 2.0**-126 <= self.scale <= 2.0**127
        product_type = np.float32 if is_single else np.float64
        np.multiply(self.values, self.scale, out=out, dtype=product_type, casting="same_kind")

    def as_float64(self) -> np.ndarray:
        return np.multiply(self.values, self.scale, dtype=np.float64, order="C")

    def in_rows(self, rows: slice) -> "Scaled":
        return Scaled(self.values[rows], self.scale) if self.values.ndim else self


class Totals(NamedTuple):
    """What a pass tells the host."""

    # The terms are rounded to float32, multiplied by the pass's `scale`, which is a power of two, and cut to
    # whole numbers. Those are added in int64 and may wrap round, so their order does not matter.
    dot: int
    largest_term: float  # in size, before scaling
    largest_value: float

    @classmethod
    def of_parts(cls, parts: np.ndarray) -> "Totals":
        """From an array of TOTALS."""
        return cls(int(parts["dot"].sum()), float(parts["term"].max()), float(parts["value"].max()))


class Conductor(ABC):
    """One geometry on a device, whose memory goes when this object does.

    `inflow(v)` is the heat that flows into each free cell of a grid `v`, less its loss, and zero at the held
    cells. `alpha` and `beta` are float32 values.
    """

    @abstractmethod
    def load(self, u: Scaled, f: Scaled) -> None:
        """Sends a guess and the sources. Sets x and p to zero."""

    @abstractmethod
    def restart(self, alpha: float) -> Totals:
        """u += x + alpha p;  x = r = 0;  q = inflow(u) + f.  The terms are q, and the values u.

        Its `dot` means nothing.
        """

    @abstractmethod
    def precondition(self, alpha: float, scale: float) -> Totals:
        """r += alpha q;  z = V-cycle(r).  The terms are r z, and the values z."""

    @abstractmethod
    def search(self, alpha: float, beta: float, scale: float) -> Totals:
        """x += alpha p;  p = z + beta p;  q = inflow(p).  The terms are p q, and the values p."""

    @abstractmethod
    def read(self, alpha: float) -> np.ndarray:
        """u + (x + alpha p), which ends a solve. The array may be the device's own, until the next `load`."""
