"""A multigrid cycle as the textbook's sparse matrices, in float64. Only the weights are the product's."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from pynq_mmul.devices.poisson.levels import all_rows
from pynq_mmul.poisson.coarsening import make_levels
from pynq_mmul.poisson.obstacles import diagonal_terms

HALF_SWEEPS = 8


def error_operator(shape, fixed=None):
    """The M for which a cycle turns an error e, of all the cells in row order, into M e."""
    levels = make_levels(shape, () if fixed is None else diagonal_terms(fixed))
    free = free_cells(shape, fixed)
    equations = _diagonal(free) @ (4 * sparse.eye(free.size) - _neighbours(shape)) @ _diagonal(free)
    return _operator(_diagonal(free)) - _correction(levels, free) @ _operator(equations)


def free_cells(shape, fixed=None):
    inner = np.pad(np.ones(np.subtract(shape, 2), bool), 1)
    return inner if fixed is None else inner & ~fixed


def sum_of_powers(operator, vectors, first):
    """(M^first + M^(first + 1) + ...) times the vectors, to three digits."""
    for _ in range(first):
        vectors = operator @ vectors
    total = vectors.copy()
    while np.abs(vectors).max() > 1e-3 * np.abs(total).max():
        vectors = operator @ vectors
        total += vectors
    return total


def worst_error(operator, rng, cycles=1, trials=3):
    """The error of which the most is left after so many cycles, for a first correction of at most 1.

    A cycle corrects by c = (I - M) e, so e = (I + M + M² + ...) c. The c that leaves the most in one cell
    has the signs of that cell's row of the matrix. Hager's method finds the row with the largest sum.
    Returns the error, and what is left of it.
    """
    corrections = rng.choice([-1.0, 1.0], (operator.shape[0], trials))
    for _ in range(2):
        left = np.abs(sum_of_powers(operator, corrections, cycles))
        cells = 1.0 * (np.arange(len(left))[:, None] == left.argmax(axis=0))
        rows = sum_of_powers(operator.T, cells, cycles)
        corrections = np.sign(rows)
    sums = np.abs(rows).sum(axis=0)
    return sum_of_powers(operator, corrections[:, sums.argmax()], 0), sums.max()


def slowest_error(operator, rng, cycles=16):
    """The error that shrinks most slowly, by the power method, and the share of it that a cycle leaves."""
    error, sizes = rng.random(operator.shape[0]), []
    for _ in range(cycles):
        error = operator @ error
        sizes.append(np.abs(error).max())
        error /= sizes[-1] or 1
    return error, np.prod(sizes[-4:]) ** (1 / 4)


def _correction(levels, free):
    """From a level's residual to its correction."""
    level, *coarser = levels
    rows = level.shape[0]
    correction = _operator(0 * _diagonal(free))
    if coarser:
        interpolation = _diagonal(free) @ sparse.kron(*map(_interpolation, level.shape, coarser[0].shape))
        restriction = 4 * interpolation.T @ _diagonal(all_rows(level.restriction_weights, rows))
        below = _correction(coarser, free_cells(coarser[0].shape))
        correction = _operator(interpolation) @ below @ _operator(restriction)
    is_red = np.indices(level.shape).sum(axis=0) % 2 == 1
    half_sweeps = []
    for colour in is_red, ~is_red:
        weights = _diagonal((free & colour) * all_rows(level.relaxation_weights, rows))
        step = _diagonal(~(free & colour)) + weights @ _neighbours(level.shape)
        half_sweeps.append((_operator(step), _operator(weights)))
    for step, weights in half_sweeps * (HALF_SWEEPS // 2):
        correction = step @ correction + weights
    return correction


def _interpolation(fine, coarse):
    return sparse.diags([0.5, 1, 0.5], [-1, 0, 1], (2 * coarse, 2 * coarse)).tocsr()[:fine, ::2]


def _neighbours(shape):
    return sparse.kronsum(*(sparse.diags([1.0, 1.0], [-1, 1], (side, side)) for side in shape[::-1]))


def _diagonal(values):
    return sparse.diags(np.ravel(values).astype(float))


def _operator(matrix):
    return aslinearoperator(matrix.tocsr())
