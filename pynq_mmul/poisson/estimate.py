"""How far a grid can be from the exact solution. docs/jacobi-engine.md gives the argument in full.

Write the equations as A u = g. The error has two parts: what the cycles have yet to correct, and how far
rounding has moved the point that they converge to.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..hardware.jobs.jacobi import MIN_WEIGHED_LOG2
from .conversion import Extent
from .request import Goal

ROUNDING = 2.0**-24  # the most by which float32 rounds a value, as a share of it
ROUNDINGS_OF_U = 3  # the fixed values, the stored grid, and the differences where u passes through zero
ROUNDINGS_OF_G = 2  # g itself, and the second differences of u, which come to -g
NOISE = 2 * ROUNDING  # of the largest |u|: a correction this small only undoes the rounding of the grid
WORST_GAIN_PER_LEVEL = 2  # the error that a cycle can leave, over its largest correction
HALVINGS_TO_TRUST = 2
FLOAT32_OVERFLOW = "the solution overflowed float32; scale u and f down, or ask for float64"
FLOAT64_OVERFLOW = "the solution overflowed float64; scale u and f down"


@dataclass(frozen=True)
class Estimate:
    """A bound on the largest error of a grid, and the largest |u| in it."""

    error: float
    size: float


def goal_before_rounding(goal: Goal) -> Goal:
    """For a float64 grid that will be rounded to float32. One out of reach gives way to the best float32."""
    return lambda size: max(goal(size) - ROUNDING * size, ROUNDING * size / 64)


def rounding_error(size: float, g: Extent, scale_error: float, side: int) -> float:
    """How far float32 can move a solution of this `size`, on a grid with this shorter `side`.

    An error r in the residual moves it by A⁻¹r. The residual's roundings are in proportion to |g|, and need
    not cancel: where g repeats, so do they. A⁻¹ has no negative entry, so they come to a share of A⁻¹|g|.
    That is A⁻¹g, which is at most twice the size, plus twice A⁻¹ of the part of g with the other sign.
    """
    gain = side**2 / 8  # no row of A⁻¹ adds up to more, by the maximum principle
    response_to_g = min(gain * g.size, 2 * size)
    response_to_sizes = min(gain * g.size, 2 * size + 2 * gain * min(-g.low, g.high))
    flushed = gain * 2.0 ** (MIN_WEIGHED_LOG2 + 5)  # values that are too small to weigh, on all the levels
    return (
        ROUNDING * (ROUNDINGS_OF_U * size + ROUNDINGS_OF_G * response_to_sizes)
        + scale_error * response_to_g
        + flushed
    )


def remaining_error(changes: Sequence[float], size: float, level_count: int) -> float:
    """What is left after whole cycles, whose largest corrections were `changes`: the sum of those to come.

    If each of those is at most half the one before, they add up to no more than the last. A rough error can
    break that rule for a cycle or two, in which it passes into smoother ones. So until the corrections have
    been seen to halve, this allows for the worst error that any source or first guess could leave.
    """
    if _are_halving(changes, NOISE * size):
        return changes[-1]
    return WORST_GAIN_PER_LEVEL * level_count * changes[-1]


def _are_halving(changes: Sequence[float], noise: float) -> bool:
    """A correction that is down to noise cannot shrink, and counts as if it had."""
    before = [0.0, *changes[:-1]]
    halved = [now <= max(earlier / 2, noise) for earlier, now in zip(before, changes, strict=True)]
    return len(halved) >= HALVINGS_TO_TRUST and all(halved[-HALVINGS_TO_TRUST:])
