"""The matrix on the device, in fixed point, and its exact products on the 8-bit engine.

A number of several bytes is sent as its digits in base 256, each an int8. The digits of the matrix stand side
by side in one B, and those of the vectors one above another in one A, so one call multiplies every pair.
"""

import numpy as np

from ...devices.backend import Backend
from ...devices.weights import Weights
from ..matmul import matmul
from .host_matrix import ColumnScaling, largest_of_each, row_bands

BASE = 256
VECTOR_DIGITS = 2


def largest_integer(digit_count: int) -> int:
    return 127 * BASE ** (digit_count - 1)


class DeviceMatrix:
    """A, with its columns scaled and each row divided by `row_divisors`, rounded to `digit_count` bytes.

    A row's divisor is its largest entry, with the sign of its diagonal one. For a dominant diagonal that is
    Jacobi's preconditioner. The diagonal stays on the host, so that it takes no bits from the other entries.
    """

    def __init__(
        self, backend: Backend, a: np.ndarray, columns: ColumnScaling | None, digit_count: int
    ) -> None:
        unknowns = len(a)
        self._backend = backend
        self._columns = columns
        self._digit_count = digit_count
        digits = np.empty((digit_count, unknowns, unknowns), np.int8)
        diagonal, largest_others, scales = np.empty((3, unknowns))
        for rows in row_bands(unknowns):
            band = columns.of_band(a[rows]) if columns else a[rows].copy()
            diagonal[rows] = band[:, rows].diagonal()
            np.fill_diagonal(band[:, rows], 0)
            largest_others[rows] = np.maximum(band.max(axis=1), -band.min(axis=1))
            scales[rows] = np.maximum(
                largest_others[rows] / largest_integer(digit_count), np.finfo(float).tiny
            )
            band *= 1 / scales[rows, None]
            _write_digits(np.rint(band, out=band), digits[:, rows])
        self.row_divisors = np.copysign(np.maximum(largest_others, np.abs(diagonal)), diagonal)
        self._diagonal = diagonal / self.row_divisors
        self._scales = scales / self.row_divisors  # what an integer of 1 is worth in each row
        self._weights = Weights(backend, digits.reshape(-1, unknowns).T)

    def original_unknowns(self, scaled: np.ndarray) -> np.ndarray:
        return self._columns.original_unknowns(scaled) if self._columns else scaled

    def multiply(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `x` rounded to 16 bits, and the exact products of those."""
        count, unknowns = x.shape
        scales = largest_of_each(x) / largest_integer(VECTOR_DIGITS)
        integers = np.rint(x / scales)
        digits = np.empty((VECTOR_DIGITS, count, unknowns), np.int8)
        _write_digits(integers, digits)
        sums = matmul(
            self._backend, digits.reshape(-1, unknowns), self._weights, shift=0, dtype=None, out=None
        )
        sums = sums.reshape(VECTOR_DIGITS, count, self._digit_count, unknowns)
        by_matrix_digit = _from_digits(sums).swapaxes(0, 1)  # with the vectors' digits put together
        off_diagonal = _from_digits(by_matrix_digit)
        return integers * scales, (integers * self._diagonal + off_diagonal * self._scales) * scales


def _write_digits(whole_numbers: np.ndarray, digits: np.ndarray) -> None:
    """Fills `digits`, whose first axis runs from the most significant to the least."""
    for digit in digits[:0:-1]:
        higher = np.floor(whole_numbers / BASE + 0.5)
        digit[...] = whole_numbers - BASE * higher
        whole_numbers = higher
    digits[0] = whole_numbers


def _from_digits(digits: np.ndarray) -> np.ndarray:
    numbers = digits[0].astype(np.float64)
    for digit in digits[1:]:
        numbers = numbers * BASE + digit
    return numbers
