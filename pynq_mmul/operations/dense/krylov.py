"""Krylov methods: the least residual over a growing set of directions. Each row of an array is one vector.

Both methods here are flexible: a direction may be any vector, so long as its product is exact.
"""

from abc import ABC, abstractmethod

import numpy as np

from ...support.arguments import HOST_MEMORY_BYTES

MAX_BYTES = HOST_MEMORY_BYTES // 8  # that one search space holds, unless MIN_DIRECTIONS take more
MIN_DIRECTIONS = 8
MAX_SEPARATE_DIRECTIONS = 128
CANCELLED = 0.5  # a vector that a projection shrinks to this share is projected again
DEPENDENT = 1e-13  # a direction that shrinks to this share holds nothing but rounding errors
SINGULAR = 1e-14  # a matrix that shrinks a direction to this share of what it does to others is singular


def norms(rows: np.ndarray) -> np.ndarray:
    """Each row's length, as a column."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _directions_that_fit(values_each: int) -> int:
    return max(MIN_DIRECTIONS, MAX_BYTES // (values_each * np.dtype(float).itemsize))


class Search(ABC):
    """Directions, and their products with a matrix.

    To solve, call `start`, then `new_directions` and `extend` in turn until `residual` is small enough or the
    search `is_full`. The directions serve later right-hand sides too.

    A search stores pairs: orthonormal products, each followed in its row by the vector that has that product.
    Taking a multiple of a pair from (residual, -x) therefore updates both.
    """

    def __init__(self, unknowns: int) -> None:
        self._unknowns = unknowns
        self._residual_and_minus_x = np.empty((0, 2 * unknowns))

    @property
    def residual(self) -> np.ndarray:
        return self._residual_and_minus_x[:, : self._unknowns]

    @property
    def x(self) -> np.ndarray:
        return -self._residual_and_minus_x[:, self._unknowns :]

    @property
    @abstractmethod
    def is_full(self) -> bool: ...

    @abstractmethod
    def start(self, b: np.ndarray) -> None:
        """Solves for a new `b` as well as the directions so far allow. If memory is full, they go first."""

    @abstractmethod
    def new_directions(self, wanted: np.ndarray) -> np.ndarray:
        """The directions to multiply next. `wanted` has one for each side, or zeros if it needs none."""

    @abstractmethod
    def extend(self, directions: np.ndarray, products: np.ndarray) -> None:
        """Takes the products of `new_directions`, or of vectors close to those."""


class SeparateSearches(Search):
    """The generalised conjugate residual method (GCR), for each right-hand side on its own.

    Its steps are cheap, but it holds few directions and can stagnate, so it suits easy matrices.
    """

    def __init__(self, sides: int, unknowns: int) -> None:
        super().__init__(unknowns)
        self._capacity = min(unknowns, MAX_SEPARATE_DIRECTIONS, _directions_that_fit(2 * sides * unknowns))
        self._pairs = np.empty((sides, self._capacity, 2 * unknowns))  # pages take memory only once written
        self._count = 0

    @property
    def is_full(self) -> bool:
        return self._count == self._capacity

    def start(self, b: np.ndarray) -> None:
        if self.is_full and self._capacity < self._unknowns:
            self._count = 0
        self._residual_and_minus_x = self._without_projection(np.hstack([b, np.zeros_like(b)]))

    def new_directions(self, wanted: np.ndarray) -> np.ndarray:
        return wanted

    def extend(self, directions: np.ndarray, products: np.ndarray) -> None:
        n = self._unknowns
        pairs = self._without_projection(np.hstack([products, directions]))
        lengths = norms(pairs[:, :n])
        is_new = lengths > DEPENDENT * np.maximum(norms(products), norms(pairs[:, n:]))
        pairs *= np.where(is_new, 1 / lengths, 0)
        self._pairs[:, self._count] = pairs
        self._count += 1
        pairs *= np.einsum("ij,ij->i", pairs[:, :n], self.residual)[:, None]
        self._residual_and_minus_x -= pairs

    def _without_projection(self, pairs: np.ndarray) -> np.ndarray:
        n, held = self._unknowns, self._pairs[:, : self._count]
        coefficients = pairs[:, None, :n] @ held[..., :n].swapaxes(1, 2)
        return pairs - (coefficients @ held)[:, 0]


class _Basis:
    """Rows whose first `width` values are orthonormal. Any further values go through the same sums."""

    def __init__(self, width: int, row_length: int, capacity: int) -> None:
        self._width = width
        self._capacity = capacity
        self._storage = np.empty((0, row_length))
        self.count = 0

    @property
    def rows(self) -> np.ndarray:
        return self._storage[: self.count]

    def without_projection(self, rows: np.ndarray) -> np.ndarray:
        """What is left of `rows` at right angles to the basis."""
        coefficients = rows[:, : self._width] @ self.rows[:, : self._width].T
        return rows - coefficients @ self.rows

    def add(self, rows: np.ndarray, shortest: float) -> np.ndarray:
        """Appends and returns what `rows` add to the basis, but for parts shorter than `shortest`."""
        longest = norms(rows[:, : self._width]).max()
        rows, lengths = self._orthonormalised(rows, shortest)
        if len(rows) and lengths.min() < CANCELLED * longest:
            rows, _ = self._orthonormalised(rows, CANCELLED)
        self._append(rows)
        return rows

    def _orthonormalised(self, rows: np.ndarray, shortest: float) -> tuple[np.ndarray, np.ndarray]:
        """Block Gram-Schmidt. The lengths are the singular values of what the projection left."""
        rows = self.without_projection(rows)
        triangle = np.linalg.qr(rows[:, : self._width].T, mode="r")
        _, lengths, rotation = np.linalg.svd(triangle)
        kept = lengths > shortest
        return (rotation[kept] / lengths[kept, None]) @ rows, lengths[kept]

    def _append(self, rows: np.ndarray) -> None:
        end = self.count + len(rows)
        if end > len(self._storage):
            grown = np.empty((min(4 * end, self._capacity), rows.shape[1]))
            grown[: self.count] = self.rows
            self._storage = grown
        self._storage[self.count : end] = rows
        self.count = end


class BlockSearch(Search):
    """Block GMRES, in which all right-hand sides share the directions.

    The directions are orthonormal too, so it cannot stagnate: n of them solve any system of n unknowns.
    """

    def __init__(self, unknowns: int) -> None:
        super().__init__(unknowns)
        self.found_null_vector = False  # a direction whose product is zero, but for rounding
        self._capacity = min(unknowns, _directions_that_fit(3 * unknowns))
        self._directions = _Basis(unknowns, unknowns, self._capacity)
        self._pairs = _Basis(unknowns, 2 * unknowns, self._capacity)
        self._newest_products = np.empty((0, unknowns))
        self._matrix_norm = 0.0  # the longest product of a unit vector so far
        self._rng = np.random.default_rng(0)

    @property
    def can_span_everything(self) -> bool:
        """Whether memory has room for as many directions as there are unknowns."""
        return self._capacity == self._unknowns

    @property
    def is_full(self) -> bool:
        return self._directions.count == self._capacity

    def start(self, b: np.ndarray) -> None:
        if self.is_full and not self.can_span_everything:
            self._directions.count = self._pairs.count = 0
        self._residual_and_minus_x = self._pairs.without_projection(np.hstack([b, np.zeros_like(b)]))

    def new_directions(self, wanted: np.ndarray) -> np.ndarray:
        """Orthonormal directions that bring `wanted` into their span.

        If `wanted` is there already, the residual has stagnated, and Arnoldi's process goes on from
        the newest products. If those are there too, any other direction will do.
        """
        directions = self._add_directions(wanted)
        if not len(directions):
            directions = self._add_directions(self._newest_products)
        if not len(directions):
            directions = self._add_directions(self._rng.standard_normal((1, self._unknowns)))
        return directions

    def extend(self, directions: np.ndarray, products: np.ndarray) -> None:
        n = self._unknowns
        self._matrix_norm = max(self._matrix_norm, float(norms(products).max()))
        shortest = SINGULAR * self._matrix_norm
        pairs = self._pairs.add(np.hstack([products, directions]), shortest)
        if len(pairs) < len(directions) or (shortest * norms(pairs[:, n:]) > 1).any():
            self.found_null_vector = True
        self._newest_products = pairs[:, :n]
        self._residual_and_minus_x -= (self.residual @ self._newest_products.T) @ pairs

    def _add_directions(self, vectors: np.ndarray) -> np.ndarray:
        room = self._capacity - self._directions.count
        vectors = vectors[norms(vectors)[:, 0] > 0][:room]
        if not len(vectors):
            return vectors
        return self._directions.add(vectors / norms(vectors), DEPENDENT)
