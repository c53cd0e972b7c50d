"""Approximate solutions, and how far each is from solving its system. Each row of an array is one vector."""

from dataclasses import dataclass, fields, replace

import numpy as np

from .host_matrix import HostMatrix, largest_of_each

ROUNDING = 8 * float(np.finfo(float).eps)  # the share of |A| |x| below which a residual is float64's noise
PROBE_RESIDUAL = 1e-4  # also about the chance that a singular matrix leaves no more of a probe


@dataclass(frozen=True)
class Iterate:
    """An `x` for each right-hand side, with what the host computed from it in float64.

    While `has_probe`, the last row of every array is the probe's, and not one of the caller's sides.
    """

    b: np.ndarray
    b_size: np.ndarray  # what each equation's residual is small beside; at least |b|
    tol: np.ndarray  # a column
    rounding: np.ndarray  # a column: the share of |A| |x| that a residual may keep in any case
    x: np.ndarray
    residual: np.ndarray  # b - A x
    magnitude: np.ndarray  # |A| |x|; or zero, which only makes x look worse, and saves a pass over A
    has_probe: bool = False

    @classmethod
    def _zero(cls, b: np.ndarray, b_size: np.ndarray, tol: float, rounding: float) -> "Iterate":
        column, zeros = np.ones((len(b), 1)), np.zeros_like(b)
        return cls(b, b_size, tol * column, rounding * column, x=zeros, residual=b, magnitude=zeros)

    @classmethod
    def first(cls, b: np.ndarray, row_sizes: np.ndarray, tol: float) -> "Iterate":
        """`b` is in units that make its largest entry 1 once each row is divided by its size.

        An equation's residual must be small beside b both with the rows as given and with them all of one
        size. So no row's scale, large or small, hides the error of another.
        """
        return cls._zero(b, np.minimum(largest_of_each(b), row_sizes), tol, min(tol, ROUNDING))

    def with_probe(self, row_sizes: np.ndarray) -> "Iterate":
        """With a new probe: one more side, which is standard normal once each row is scaled to size 1.

        So is its part outside the range of a singular matrix, and no x takes that from its residual.
        """
        sizes = row_sizes[None]
        noise = np.random.default_rng(1).standard_normal(sizes.shape)
        probe = self._zero(noise * sizes, sizes, PROBE_RESIDUAL / sizes.size**0.5, rounding=0)
        pairs = zip(self.without_probe()._arrays(), probe._arrays(), strict=True)
        return self._with_arrays([np.vstack(pair) for pair in pairs], has_probe=True)

    def without_probe(self) -> "Iterate":
        if not self.has_probe:
            return self
        return self._with_arrays([values[:-1] for values in self._arrays()], has_probe=False)

    def share_of_probe_left(self) -> float:
        assert self.has_probe
        return float(np.abs(self.residual[-1] / self.b_size[-1]).max())

    def corrected(self, matrix: HostMatrix, correction: np.ndarray) -> "Iterate":
        x, residual = self.x + correction, self.residual.copy()
        changed = correction.any(axis=1)
        residual[changed] = self.b[changed] - matrix.product(x[changed])
        return replace(self, x=x, residual=residual, magnitude=np.zeros_like(x))

    def with_magnitude(self, matrix: HostMatrix) -> "Iterate":
        return replace(self, magnitude=matrix.magnitude(self.x))

    def backward_error(self) -> float:
        """Oettli and Prager's: the least relative change to the entries of A and to b that makes x exact."""
        return float((np.abs(self.residual) / (self.magnitude + self.b_size)).max())

    def allowed_residual(self) -> np.ndarray:
        """Stricter than a backward error of `tol`, which a large x meets with few of its digits right."""
        return self.tol * self.b_size + self.rounding * self.magnitude

    def is_solved(self) -> np.ndarray:
        """A column."""
        return (np.abs(self.residual) <= self.allowed_residual()).all(axis=1, keepdims=True)

    def residual_to_remove(self) -> np.ndarray:
        """Zero for a solved side. Rounding errors are left out, or a large row's would drown the others."""
        is_noise = np.abs(self.residual) <= self.rounding * self.magnitude
        return np.where(is_noise | self.is_solved(), 0, self.residual)

    def replaced(self, where: np.ndarray, other: "Iterate") -> "Iterate":
        """With the other's sides where that column is true."""
        if where.all():
            return other
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return self._with_arrays([np.where(where, theirs, ours) for ours, theirs in pairs], self.has_probe)

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in _ARRAYS]

    def _with_arrays(self, arrays: list[np.ndarray], has_probe: bool) -> "Iterate":
        return Iterate(**dict(zip(_ARRAYS, arrays, strict=True)), has_probe=has_probe)


_ARRAYS = [field.name for field in fields(Iterate) if field.type is np.ndarray]
