"""How far a grid is from the exact solution. docs/conduction.md gives the reasons in full.

With a preconditioner M, the error e and the preconditioned residual z are related by z = M A e. So no mode of
e is larger than its part of z over the least eigenvalue of M A. To that come the effects of rounding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...devices.poisson.conductor import Conductor, Scaled
from ...hardware.jobs.conduction import MAX_TERM_LOG2, MIN_VALUE_LOG2
from ..estimate import ROUNDING
from ..given_rows import GivenRows
from .geometry import MIN_CONDUCTANCE, Geometry

ROUNDINGS = 5  # of the largest |u|: the held values, the result, the conductances, and a source of one sign
FLUSHED_SOURCE = 2.0 ** (MIN_VALUE_LOG2 + 2)  # the most that flushing tiny values takes from a residual
FLUSHED_VALUE = 2.0 ** (MIN_VALUE_LOG2 + 8)  # and from u, over all the steps
MIN_UNITS_PER_TERM = 256  # in a dot product, since cutting a term to a whole number loses up to one
UNIFORM_EIGENVALUE = 0.4  # in one material. The least is about 0.9, and the rest allows for modes that add up
NOISE_MARGIN = 4  # over an exact response, since noise is a typical size and not a bound
SOURCE_BLOCKS = 4  # along each side
SAMPLED_CELLS = 1024
ALIKE_BITS = 18  # the leading bits in which two sources must agree to count as one that repeats
MAX_RITZ_STEPS = 200  # the latest ones, which keeps the eigenvalue problem small


class ErrorParts(NamedTuple):
    """The parts of a grid's error, as `Sensitivity` gives them, and the least that its largest |u| can be."""

    remaining: float
    drift: float
    rounding: float
    size: float

    @property
    def error(self) -> float:
        return self.remaining + self.drift + self.rounding


@dataclass(frozen=True)
class SourceNoise:
    """The rounding errors of sources of both signs. The sources cancel, and their errors need not."""

    steady: float = 0.0  # their mean over large blocks
    random: float = 0.0  # their root mean square


@dataclass(frozen=True)
class Sensitivity:
    """What the estimate needs to know of a geometry, in the device's units.

    Its methods take the `least_ritz_value` so far.
    """

    eigenvalue: float  # of M A. No mode is expected to be slower
    uniform_response: float  # the largest u that a source of 1 in every cell gives
    random_response: float  # likewise for sources of 1 and -1 at random
    region_response: float  # likewise, if they all lie in a region that only its loss holds
    dropped_loss: float  # the largest that is too small for the device
    max_shortfall: float  # the largest factor by which the first two responses can be too small

    def remaining(self, largest_z: float, ritz_value: float) -> float:
        """The error that further steps would remove."""
        return largest_z / min(self.eigenvalue, UNIFORM_EIGENVALUE * ritz_value)

    def rounding(self, size: float, noise: SourceNoise, ritz_value: float) -> float:
        """The error that no step removes from a float32 grid whose largest value is `size`."""
        steady = noise.steady + self.dropped_loss * size + FLUSHED_SOURCE
        from_steady = self.uniform_response * self._shortfall(ritz_value) * steady
        from_random = self.response_to_noise(ritz_value) * noise.random
        return ROUNDINGS * ROUNDING * size + from_steady + from_random + FLUSHED_VALUE

    def drift(self, moved: float, steps: int, largest_residual: float, ritz_value: float) -> float:
        """How far x has parted from the residual that was updated beside it, since they were restarted.

        `moved` is the sum of the steps' largest changes. Their roundings add up like a random walk.
        """
        from_residual = self.response_to_noise(ritz_value) * largest_residual / 2
        return ROUNDING * (moved * (4 + 2 * math.sqrt(steps)) + from_residual)

    def response_to_noise(self, ritz_value: float = 1.0) -> float:
        """The largest u that random sources give, if their root mean square is 1."""
        return max(self.random_response * self._shortfall(ritz_value), self.region_response)

    def _shortfall(self, ritz_value: float) -> float:
        """A V-cycle does not see thin walls or gaps in a conductor, so it makes too little of a response."""
        return min(1 / ritz_value, self.max_shortfall)


def measure_sensitivity(geometry: Geometry, conductor: Conductor) -> Sensitivity:
    uniform_response = _measure_uniform_response(geometry, conductor)
    # Random sources cancel as the root of their number: of all the cells, or of those within reach of one.
    root_of_cells = math.sqrt(max(geometry.free_cells, 1))
    within_reach = min(uniform_response, math.sqrt(uniform_response / geometry.least_conductance))
    loss, least_loss, dropped_loss = geometry.loss, 0.0, 0.0
    if loss.any():
        least_loss = float(np.min(loss, where=geometry.free, initial=math.inf))
        if least_loss < MIN_CONDUCTANCE:
            dropped_loss = float(np.max(loss, where=loss < MIN_CONDUCTANCE, initial=0))
    return Sensitivity(
        eigenvalue=UNIFORM_EIGENVALUE * _least_eigenvalue(geometry, least_loss),
        uniform_response=uniform_response,
        random_response=max(uniform_response / root_of_cells, within_reach),
        region_response=root_of_cells / geometry.least_region_loss,
        dropped_loss=dropped_loss,
        max_shortfall=_max_shortfall(geometry, least_loss, uniform_response),
    )


def _least_eigenvalue(geometry: Geometry, least_loss: float) -> float:
    """Of M A, beside that of one material.

    A coarse cell that covers two materials treats them as one, and so may make a mode too stiff by their
    contrast. One that covers a thin wall may open a gap as long as the grid, into a region whose level rests
    on a single face, or on nothing but its loss.
    """
    greatest = geometry.greatest_conductance
    eigenvalue = geometry.least_conductance / greatest
    if geometry.has_walls:
        eigenvalue = min(eigenvalue, geometry.least_region_loss / greatest)
        eigenvalue /= max(geometry.shape)
    by_sweeps_alone = least_loss / (least_loss + 4 * greatest)
    return max(eigenvalue, by_sweeps_alone)


def _max_shortfall(geometry: Geometry, least_loss: float, uniform_response: float) -> float:
    shortfall = math.inf
    if geometry.least_region_loss < geometry.least_conductance:
        # That region has the slowest mode, and a response of its own. Contrast limits the other modes.
        shortfall = max(geometry.shape) * geometry.greatest_conductance / geometry.least_conductance
    if least_loss >= MIN_CONDUCTANCE and uniform_response:
        # By the maximum principle, no response is above 1 / least_loss.
        shortfall = min(shortfall, max(NOISE_MARGIN / least_loss / uniform_response, 1.0))
    return shortfall


def _measure_uniform_response(geometry: Geometry, conductor: Conductor) -> float:
    """By one V-cycle. That makes up to three times too much of a pin's resistance, which a step corrects."""
    conductor.load(Scaled(np.zeros((), np.float32), 1.0), Scaled(np.ones((), np.float32), 1.0))
    conductor.restart(0.0)
    cells = geometry.cells
    generous_rz = 256 * cells * cells / geometry.least_conductance
    scale = 2.0 ** (MAX_TERM_LOG2 - math.frexp(generous_rz)[1])
    rz, largest_term, response = conductor.precondition(1.0, scale)
    has_digits = rz > MIN_UNITS_PER_TERM * cells
    fits = cells * largest_term * scale < 2.0 ** (MAX_TERM_LOG2 - 4)
    if geometry.floating and has_digits and fits:
        pq = conductor.search(0.0, 0.0, scale).dot
        response *= rz / max(-pq, rz)  # the first step's alpha, if that is below 1
    return response


def round_sources(f: Scaled, geometry: Geometry) -> tuple[Scaled, SourceNoise]:
    """A float32 copy of a grid of sources with both signs, and its noise.

    Sums go along the rows first, so that they have the same bits however MPI ranks share the rows.
    """
    given = geometry.given
    exact = np.multiply(np.broadcast_to(f.values, geometry.shape), f.scale, dtype=np.float64, order="C")
    exact *= geometry.free
    rounded = exact.astype(np.float32)
    mean_square = float(given.stacked(np.einsum("ij,ij->i", exact, exact)).sum()) / geometry.free_cells
    exact -= rounded
    down, across = (range(0, side, -(-side // SOURCE_BLOCKS)) for side in given.shape)
    sums = np.add.reduceat(given.stacked(np.add.reduceat(exact, across, axis=1)), down, axis=0)
    steady = float(np.abs(sums).sum()) / geometry.free_cells
    steady += ROUNDING * _repeating_part(rounded, given)
    return Scaled(rounded, 1.0), SourceNoise(steady, ROUNDING * math.sqrt(mean_square))


def _repeating_part(f: np.ndarray, given: GivenRows) -> float:
    """Where sources repeat, so can the rounding errors of their residuals, which then add up like one error.

    This is the root mean product of two cells' sources, where unlike cells count as zero. It is taken from a
    sample. Two cells are alike if they and their next neighbours agree in their leading bits.
    """
    rows, columns = given.shape
    cells = _sample((rows - 1) * columns)
    samples = [given.stacked(f.ravel()[given.among_own(cells + step)]) for step in (0, 1, columns)]
    own, east, south = (values.view(np.uint32).astype(np.int64) >> (32 - ALIKE_BITS) for values in samples)
    patterns = own << (2 * ALIKE_BITS) | east << ALIKE_BITS | south
    _, first, counts = np.unique(patterns, return_index=True, return_counts=True)
    squares = np.square(samples[0][first], dtype=np.float64)
    return math.sqrt(float((squares * counts * (counts - 1)).sum())) / len(cells)


@lru_cache(maxsize=8)
def _sample(count: int) -> np.ndarray:
    """Some indices below `count`. Multiples of the golden ratio keep in step with no period."""
    return np.unique((np.arange(SAMPLED_CELLS) * (math.sqrt(5) - 1) / 2 % 1 * count).astype(np.intp))


def least_ritz_value(alphas: Sequence[float], betas: Sequence[float]) -> float:
    """The slowest mode that conjugate gradients has met: the least eigenvalue of its Lanczos matrix, or 1.

    Step i went `alphas[i]` along a direction that kept `betas[i]` of the one before.
    """
    first = max(len(alphas) - MAX_RITZ_STEPS, 0)
    alpha, beta = np.array(alphas[first:]), np.array(betas[first + 1 :])
    diagonal = 1 / alpha
    diagonal[1:] += beta / alpha[:-1]
    lanczos = np.diag(diagonal) + np.diag(np.sqrt(beta) / alpha[:-1], -1)
    least = float(np.linalg.eigvalsh(lanczos)[0])
    # Rounded down to a quarter of an octave, so that machines whose LAPACK differs take the same steps.
    return 2.0 ** (math.floor(4 * math.log2(min(max(least, 2.0**-60), 1.0))) / 4)
