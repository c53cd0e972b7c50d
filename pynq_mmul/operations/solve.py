"""Dense systems, by iterative refinement in mixed precision.

The device holds A in fixed point and solves that nearby system, and the host corrects the result with
residuals in float64. A has 8 bits at first, which is quickest and is enough for a well-conditioned matrix.
If that proves too coarse, its columns are balanced and it gets 24.

A singular matrix still has solutions for some b. So one more right-hand side, the probe, is solved beside the
caller's: it is random, and so lies outside a singular matrix's range.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..devices.backend import Backend
from ..graph.layers import LONGEST_EXACT_K
from ..support.arguments import as_numbers, check_iterations, check_real, require_finite, require_memory
from ..support.convergence import Stop
from ..support.progress import Progress
from .dense.device_matrix import DeviceMatrix
from .dense.host_matrix import HostMatrix, SingularMatrix, largest_of_each
from .dense.iterate import Iterate
from .dense.refinement import GmresRefinement, QuickRefinement, Tally
from .dense.solution import SystemSolution

DEFAULT_ITERATIONS = 100_000
UNSOLVED = 1e-3  # if an unhindered search leaves this share of the probe, A is singular in float64
COPIES_OF_A_DIGIT = 3  # ours, and the device's


def solve(backend: Backend, a: ArrayLike, b: ArrayLike, tol: float, iterations: int | None) -> SystemSolution:
    tol = check_real(tol, "tol", zero_allowed=True)
    limit = DEFAULT_ITERATIONS if iterations is None else check_iterations(iterations)
    matrix, sides = _check_system(a, b)
    host = HostMatrix(matrix)
    with np.errstate(all="ignore"), Progress("solve", unit="iterations") as progress:
        tally = Tally(limit, progress)
        x, error, stop = _solve_rows(backend, host, sides.reshape(len(matrix), -1).T, tol, tally)
    history = tuple(tally.history)
    return SystemSolution(x.T.reshape(sides.shape), tally.products, host.passes, error, stop, history)


def _solve_rows(
    backend: Backend, host: HostMatrix, b: np.ndarray, tol: float, tally: Tally
) -> tuple[np.ndarray, float, Stop]:
    """Each row of `b` is a right-hand side. Returns their solutions, the backward error, and why it ended."""
    iterate, unit = _refine_quickly(backend, host, b, tol, tally)
    if not (iterate.is_solved().all() or tally.is_spent):
        iterate = _refine_finely(backend, host, iterate, tally)

    iterate = iterate.without_probe()
    x, error = iterate.x * unit, iterate.backward_error()
    _require_finite_solution(x)
    if error <= tol:
        return x, error, Stop.CONVERGED
    return x, error, Stop.LIMIT if tally.is_spent else Stop.STALLED


def _refine_quickly(
    backend: Backend, host: HostMatrix, b: np.ndarray, tol: float, tally: Tally
) -> tuple[Iterate, np.ndarray]:
    """With 8 bits of A. The iterate is in units of the second result, so that no sum overflows on the way."""
    device = DeviceMatrix(backend, host.values, None, QuickRefinement.DIGITS)
    row_sizes = np.abs(device.row_divisors)
    _check_rows(host.values, row_sizes)
    unit = largest_of_each(b / row_sizes)
    _require_finite_solution(unit)
    iterate = Iterate.first(b / unit, row_sizes, tol)
    tally.record(iterate.backward_error())
    iterate = iterate.with_probe(row_sizes)
    return QuickRefinement(host, device, len(iterate.b), tally).refine(iterate), unit


def _refine_finely(backend: Backend, host: HostMatrix, iterate: Iterate, tally: Tally) -> Iterate:
    """With 24 bits of A. Raises SingularMatrix if even these leave the probe unsolved."""
    _require_room(host.values, GmresRefinement.DIGITS)
    device = DeviceMatrix(backend, host.values, host.balance_columns(), GmresRefinement.DIGITS)
    refinement = GmresRefinement(host, device, tally)
    # The rows have new sizes, so they need a new probe.
    iterate = refinement.refine(iterate.with_probe(np.abs(device.row_divisors)))
    search = refinement.outer_search
    # With room for every direction, a search ends only when it has them all, or believes itself done.
    # If the true residual is then still large, rounding has swamped it.
    was_unhindered = search.can_span_everything and not tally.is_spent
    if search.found_null_vector or (was_unhindered and iterate.share_of_probe_left() > UNSOLVED):
        raise SingularMatrix("its condition number is beyond what float64 can solve")
    return iterate


def _check_system(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    matrix, sides = as_numbers(a, "A"), as_numbers(b, "b")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"A must be a square matrix, not of shape {matrix.shape}")
    n = len(matrix)
    if sides.ndim not in (1, 2) or len(sides) != n or not sides.size:
        raise ValueError(f"b must have shape ({n},) or ({n}, k) to match A, not {sides.shape}")
    if n > LONGEST_EXACT_K:
        raise ValueError(f"solve takes at most {LONGEST_EXACT_K:,} unknowns, not {n:,}")
    _require_room(matrix, QuickRefinement.DIGITS)
    require_finite(sides, "b")
    return matrix.astype(np.float64, copy=False), sides.astype(np.float64, copy=False)


def _require_room(a: np.ndarray, digits: int) -> None:
    bytes_an_entry = a.itemsize + COPIES_OF_A_DIGIT * digits
    if a.dtype != np.float64:
        bytes_an_entry += np.dtype(np.float64).itemsize
    require_memory(a.shape, bytes_an_entry, "A")


def _check_rows(a: np.ndarray, row_sizes: np.ndarray) -> None:
    """The rows' sizes show a bad entry without another pass over A."""
    if not np.isfinite(row_sizes).all():
        require_finite(a, "A")
    if not row_sizes.all():
        raise SingularMatrix(f"row {row_sizes.argmin()} is zero")
    if row_sizes.min() < np.finfo(float).tiny:
        raise ValueError(f"row {row_sizes.argmin()} of A is too small for float64's precision; scale it up")


def _require_finite_solution(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError("the solution overflows float64; scale b down")
