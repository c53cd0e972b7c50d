"""Checks a problem's values and rounds them to float32, on their way into a device's memory.

A band of rows is converted, checked and cleared of tiny values while it is in the cache. On a Kria these
passes are most of what the host does for a solve, so a band is spared any that it does not need.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, NoReturn

import numpy as np

from ..devices.poisson.host_passes import for_each_band
from ..devices.poisson.levels import Method, SourceKind, filled
from ..support.arguments import OperandError
from .problem import Poisson
from .request import Request

SMALLEST_NORMAL = np.finfo(np.float32).tiny
QUANTISER = np.float32(2.0**-102)  # adding this and taking it away leaves a multiple of 2**-126
QUANTISER_REACH = 2.0**-76  # it changes no value that is larger in size
SAFE_SCALES = 2.0**-100, 2.0**100  # float32 holds any h*h between these to its full precision


class Extent(NamedTuple):
    """The least and the greatest of some values."""

    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


class Float32Field(ABC):
    """A `Fill` that gives values as a `Method` needs them.

    Its `extent` covers zero and the rows that it has filled so far, so it is known once a grid is open.
    """

    def __init__(self, method: Method, fixed: np.ndarray | None) -> None:
        """It marks the `fixed` cells with NaN."""
        self._method, self._fixed = method, fixed
        self.extent = Extent(0.0, 0.0)

    def __call__(self, rows: slice, out: np.ndarray) -> None:
        def fill_band(band: slice) -> Extent:
            return self._fill(slice(rows.start + band.start, rows.start + band.stop), out[band])

        lows, highs = zip(self.extent, *for_each_band(out.shape, fill_band), strict=True)
        self.extent = Extent(min(lows), max(highs))

    @abstractmethod
    def compute(self, rows: slice, band: np.ndarray) -> None:
        """Sets a band to these rows' values."""

    @abstractmethod
    def refuse(self, row: int, column: int) -> NoReturn:
        """Raises the error for a value that is not finite in float32."""

    def _fill(self, rows: slice, out: np.ndarray) -> Extent:
        band = out if out.flags.c_contiguous else np.empty(out.shape, np.float32)
        self.compute(rows, band)
        extent = self._check_and_flush(rows, band)
        if self._fixed is not None:
            np.copyto(band, np.float32(np.nan), where=self._fixed[rows])
        if band is not out:
            out[...] = band
        return extent

    def _check_and_flush(self, rows: slice, band: np.ndarray) -> Extent:
        # Most first guesses are zero inside, which one pass over the bits can show.
        if not band[len(band) // 2, 1] and not band.view(np.uint32).max():
            return Extent(0.0, 0.0)
        extent = Extent(float(band.min()), float(band.max()))
        if not math.isfinite(extent.high - extent.low):
            row, column = np.argwhere(~np.isfinite(band))[0].tolist()
            self.refuse(rows.start + row, column)
        if extent.low <= QUANTISER_REACH and extent.high >= -QUANTISER_REACH:
            (_flush_subnormals if self._method is Method.SWEEPS else _quantise)(band)
        return extent


class FirstGuess(Float32Field):
    """The user's `u`."""

    def __init__(self, problem: Poisson, method: Method) -> None:
        super().__init__(method, fixed=None)
        self._u = problem.u

    def compute(self, rows: slice, band: np.ndarray) -> None:
        band[...] = self._u[rows]

    def refuse(self, row: int, column: int) -> NoReturn:
        _refuse("u", self._u, (row, column), "overflows float32")


class RightHandSide(Float32Field):
    """`g = h*h*f`, with the fixed cells marked.

    The product is taken in float64, unless float32 gives the same bits. Multigrid takes that of a float32 `f`
    in float32 whatever `h` is, for a fifth of the instructions, and allows for the `scale_error`.
    """

    def __init__(self, problem: Poisson, method: Method) -> None:
        super().__init__(method, problem.fixed)
        self._f = np.broadcast_to(problem.f, problem.u.shape)
        self._scale = problem.h * problem.h
        self._product_type: type = np.float64
        self._is_uniform = problem.f.ndim == 0
        self.kind = _kind_of_source(problem, method)
        self.scale_error = 0.0  # of h*h as it is applied, as a share of it
        if problem.f.dtype == np.float32 and SAFE_SCALES[0] < self._scale < SAFE_SCALES[1]:
            error = abs(float(np.float32(self._scale)) / self._scale - 1)
            if method is Method.MULTIGRID or not error:
                self._product_type, self.scale_error = np.float32, error

    def compute(self, rows: slice, band: np.ndarray) -> None:
        if self._is_uniform:
            band[...] = np.multiply(self._f[:1], self._scale, dtype=self._product_type).astype(np.float32)
        elif self._scale == 1:
            band[...] = self._f[rows]
        else:
            np.multiply(self._f[rows], self._scale, out=band, dtype=self._product_type, casting="same_kind")

    def refuse(self, row: int, column: int) -> NoReturn:
        _refuse("f", self._f, (row, column), "times h*h overflows float32")


def check_values(problem: Poisson, request: Request) -> None:
    """Raises what a solve would for a bad value, without a device."""
    if request.dtype == np.float64:
        problem.require_finite()
        return
    method = Method.MULTIGRID if request.plain_sweeps is None else Method.SWEEPS
    rows, columns = problem.u.shape
    for field in FirstGuess(problem, method), RightHandSide(problem, method):
        filled((rows, columns), field)


def rounded_for_sweeps(problem: Poisson) -> np.ndarray:
    """The float32 grid that plain sweeps start from. It checks `f` too."""
    rows, columns = problem.u.shape
    filled((rows, columns), RightHandSide(problem, Method.SWEEPS))
    return filled((rows, columns), FirstGuess(problem, Method.SWEEPS))


def _kind_of_source(problem: Poisson, method: Method) -> SourceKind:
    if problem.fixed is not None:
        return SourceKind.WITH_FIXED_CELLS
    if problem.f.ndim:
        return SourceKind.VARYING
    if problem.f == 0 and not np.signbit(problem.f):
        return SourceKind.ZERO
    return SourceKind.CONSTANT if method is Method.MULTIGRID else SourceKind.VARYING


def _refuse(name: str, values: np.ndarray, index: tuple[int, int], overflow: str) -> NoReturn:
    value = values[index]
    raise OperandError(name, index, f"{value} {overflow if np.isfinite(value) else 'is not a finite number'}")


def _flush_subnormals(band: np.ndarray) -> None:
    size = np.abs(band)
    if size.min() < SMALLEST_NORMAL:
        band *= size >= SMALLEST_NORMAL  # times zero keeps the sign


def _quantise(band: np.ndarray) -> None:
    band += QUANTISER
    band -= QUANTISER
