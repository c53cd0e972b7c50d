"""Iterative refinement: the host computes the residual in float64, and the device solves for a correction.

The searches work in the scaled rows and unknowns of the device's matrix.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from ...support.progress import Progress
from .device_matrix import DeviceMatrix
from .host_matrix import HostMatrix, largest_of_each
from .iterate import Iterate
from .krylov import BlockSearch, Search, SeparateSearches, norms


@dataclass
class Tally:
    """The device's products in one solve, and the backward error along the way."""

    limit: int
    progress: Progress
    products: int = 0
    history: list[tuple[int, float]] = field(default_factory=list)

    @property
    def is_spent(self) -> bool:
        return self.products >= self.limit

    def count_product(self) -> None:
        self.products += 1
        self.progress.advance()

    def record(self, error: float) -> None:
        self.history.append((self.products, error))
        self.progress.advance(0, f"residual {error:.3g}")


class Refinement(ABC):
    """The loop of corrections, and the search on the device, whose directions serve them all."""

    DIGITS: int  # bytes for each entry of the device's matrix
    DEVICE_GAIN: float  # by how much the device shrinks a residual: about all that the digits are good for
    MAX_STEPS: int | None  # if the device needs more for that, the refinement gives up

    def __init__(self, host: HostMatrix, device: DeviceMatrix, search: Search, tally: Tally) -> None:
        self._host = host
        self._device = device
        self._search = search
        self._tally = tally
        self._took_too_many_steps = False

    def refine(self, iterate: Iterate) -> Iterate:
        """Corrects each side for as long as that helps."""
        while not (iterate.is_solved().all() or self._tally.is_spent or self._is_hopeless()):
            residual = iterate.residual_to_remove() / self._device.row_divisors
            unit = largest_of_each(residual)  # in which no square of a residual overflows or vanishes
            tried = self._corrected(iterate, residual / unit, unit)
            left = tried.residual_to_remove() / self._device.row_divisors
            gains = norms(residual / unit) / norms(left / unit)
            has_stalled = self._has_stalled(gains[~iterate.is_solved()])
            iterate = iterate.replaced(gains > 1, tried)
            self._tally.record(iterate.without_probe().backward_error())
            if has_stalled:
                break
        return iterate

    @abstractmethod
    def _is_hopeless(self) -> bool:
        """Whether the last correction has shown that this kind of refinement cannot solve the system."""

    @abstractmethod
    def _corrected(self, iterate: Iterate, residual: np.ndarray, unit: np.ndarray) -> Iterate:
        """The iterate after one correction. `residual` is its own, with the rows scaled, over `unit`."""

    @abstractmethod
    def _has_stalled(self, gains: np.ndarray) -> bool:
        """`gains` say by how much a correction shrank the residual of each side that was unsolved."""

    def _solve_on_device(self, b: np.ndarray) -> np.ndarray:
        """Roughly solves the rounded system."""
        search, goal = self._search, norms(b) / self.DEVICE_GAIN
        search.start(b)
        steps = 0
        while not (search.is_full or self._tally.is_spent):
            unsolved = norms(search.residual) > goal
            if not unsolved.any():
                break
            if steps == self.MAX_STEPS:
                self._took_too_many_steps = True
                break
            directions = search.new_directions(np.where(unsolved, search.residual, 0))
            rounded_directions, products = self._device.multiply(directions)
            search.extend(rounded_directions, products)
            self._tally.count_product()
            steps += 1
        return search.x + search.residual  # one more Jacobi step, which needs no product


class QuickRefinement(Refinement):
    """For a well-conditioned matrix: 8 bits, and the device's solution is the correction."""

    DIGITS = 1
    DEVICE_GAIN = 300
    MAX_STEPS = 24
    MIN_GAIN = 4

    def __init__(self, host: HostMatrix, device: DeviceMatrix, side_count: int, tally: Tally) -> None:
        super().__init__(host, device, SeparateSearches(side_count, len(host.values)), tally)

    def _corrected(self, iterate: Iterate, residual: np.ndarray, unit: np.ndarray) -> Iterate:
        return iterate.corrected(self._host, self._solve_on_device(residual) * unit)

    def _is_hopeless(self) -> bool:
        return self._took_too_many_steps

    def _has_stalled(self, gains: np.ndarray) -> bool:
        return not (gains > self.MIN_GAIN).all()  # one slow side is reason enough for more bits


class GmresRefinement(Refinement):
    """For any matrix: 24 bits, and the device's solutions are the directions of a search in float64.

    That outer search mends what even 24 bits get wrong, and shows whether the matrix is singular.
    """

    DIGITS = 3
    DEVICE_GAIN = 1e6
    MAX_STEPS = None
    MIN_GAIN = 1.1
    OUTER_GAIN = 1e13  # about all that the outer search's own record of its residual is good for

    def __init__(self, host: HostMatrix, device: DeviceMatrix, tally: Tally) -> None:
        super().__init__(host, device, BlockSearch(len(host.values)), tally)
        self.outer_search = BlockSearch(len(host.values))

    def _corrected(self, iterate: Iterate, residual: np.ndarray, unit: np.ndarray) -> Iterate:
        allowed = iterate.allowed_residual() / unit / np.abs(self._device.row_divisors)
        correction = self._solve_on_host(residual, np.maximum(allowed / 2, 1 / self.OUTER_GAIN))
        corrected = iterate.corrected(self._host, self._device.original_unknowns(correction) * unit)
        return corrected.with_magnitude(self._host)

    def _is_hopeless(self) -> bool:
        return self.outer_search.found_null_vector

    def _has_stalled(self, gains: np.ndarray) -> bool:
        return not (gains > self.MIN_GAIN).any()

    def _solve_on_host(self, b: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Until no entry of the residual is above its `goal`."""
        search = self.outer_search
        search.start(b)
        while not (search.is_full or search.found_null_vector):
            unsolved = (np.abs(search.residual) > goal).any(axis=1)
            if not unsolved.any() or self._tally.is_spent:
                break
            directions = search.new_directions(self._solve_on_device(search.residual[unsolved]))
            products = self._host.product(self._device.original_unknowns(directions))
            search.extend(directions, products / self._device.row_divisors)
        return search.x
