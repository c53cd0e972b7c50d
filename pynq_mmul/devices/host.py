"""Array work on the host that devices and operations share."""

import numpy as np


def as_slices(length: int, step: int) -> list[slice]:
    """Cuts `range(length)` into runs of `step`, or of one if `step` is zero."""
    step = max(1, step)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def largest_size(values: np.ndarray) -> float:
    """The largest absolute value, or NaN if there is one."""
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))
