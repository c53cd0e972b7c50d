"""The matrix in float64: what the host computes from it, and the scaling of its columns."""

from dataclasses import dataclass

import numpy as np

from ...devices.host import as_slices

VALUES_AT_ONCE = 1 << 16  # a band of rows that stays in the cache
FEW_VECTORS = 3  # BLAS multiplies up to this many faster one by one
BALANCED = 2.0  # columns whose sums are within this factor of 1 need no more scaling
MAX_BALANCING_PASSES = 100


def row_bands(unknowns: int, least_rows: int = 1) -> list[slice]:
    return as_slices(unknowns, max(least_rows, VALUES_AT_ONCE // unknowns))


def largest_of_each(rows: np.ndarray) -> np.ndarray:
    """Each row's largest magnitude as a column to divide by, so 1 for a row of zeros."""
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    return np.where(sizes == 0, 1.0, sizes)


class SingularMatrix(ValueError):
    def __init__(self, evidence: str) -> None:
        super().__init__(f"A is singular or nearly so: {evidence}")


@dataclass(frozen=True)
class ColumnScaling:
    """A change of unknowns: column j of the scaled matrix is column `order[j]` of A, times `scales[j]`."""

    order: np.ndarray
    scales: np.ndarray

    def of_band(self, band: np.ndarray) -> np.ndarray:
        return band[:, self.order] * self.scales

    def original_unknowns(self, scaled: np.ndarray) -> np.ndarray:
        x = np.empty_like(scaled)
        x[:, self.order] = scaled * self.scales
        return x


class HostMatrix:
    """A square matrix, with a count of the passes over it. Each row of an `x` is one vector."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.passes = 0

    def product(self, x: np.ndarray) -> np.ndarray:
        self.passes += 1
        if not 1 < len(x) <= FEW_VECTORS:
            return x @ self.values.T
        # One vector at a time, but on each band of rows in turn, so that A comes from memory only once.
        return np.hstack(
            [(self.values[rows] @ x[:, :, None])[:, :, 0] for rows in row_bands(len(self.values))]
        )

    def magnitude(self, x: np.ndarray) -> np.ndarray:
        """|A| |x|."""
        self.passes += 1
        sizes = np.abs(x)
        return np.hstack(
            [sizes @ np.abs(self.values[rows]).T for rows in row_bands(len(self.values), len(x))]
        )

    def balance_columns(self) -> ColumnScaling:
        """Sinkhorn and Knopp's scaling, under which the magnitudes in each row and column sum to about 1.

        If each row then has its largest entry in a column of its own, those are put on the diagonal.
        """
        unknowns = len(self.values)
        scales = np.ones(unknowns)
        for _ in range(MAX_BALANCING_PASSES):
            column_sums, largest_columns = self._balancing_pass(scales)
            if not column_sums.all():
                raise SingularMatrix(f"column {column_sums.argmin()} is zero")
            if column_sums.min() >= 1 / BALANCED and column_sums.max() <= BALANCED:
                break
            scales /= column_sums
        is_permutation = len(np.unique(largest_columns)) == unknowns
        order = largest_columns if is_permutation else np.arange(unknowns)
        return ColumnScaling(order, scales[order])

    def _balancing_pass(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With each row's magnitudes scaled to sum to 1: the columns' sums, and where each row is largest."""
        self.passes += 1
        column_sums = np.zeros(len(scales))
        largest_columns = np.empty(len(scales), int)
        for rows in row_bands(len(scales)):
            sizes = np.abs(self.values[rows]) * scales
            sizes /= sizes.sum(axis=1, keepdims=True)
            column_sums += sizes.sum(axis=0)
            largest_columns[rows] = sizes.argmax(axis=1)
        return column_sums, largest_columns
