"""Checks on the arguments that users pass to any operation."""

import math
import numbers
import operator
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

if sys.platform == "win32":
    import psutil

    HOST_MEMORY_BYTES = psutil.virtual_memory().total
else:  # importing psutil would add 20 ms to every command
    HOST_MEMORY_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
_REAL_SCALARS = (int, float, np.integer, np.floating, np.bool_)


class OperandError(ValueError):
    """A bad value in an array. It carries the index, so that a file's reader can name the cell."""

    def __init__(self, name: str, index: tuple[int, ...], problem: str) -> None:
        super().__init__(name, index, problem)
        self.name, self.index, self.problem = name, index, problem

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.index))}]: {self.problem}"


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """An array of real numbers, without a copy where `values` is one already."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; fill them first")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    if array.dtype == object and all(isinstance(value, _REAL_SCALARS) for value in array.flat):
        try:
            array = array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} holds a number too large for float64") from None
    if array.dtype == object and not array.ndim:
        raise TypeError(f"{name} must be a dense array of real numbers, not {type(values).__name__}")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name} values")
    return array


def require_finite(values: np.ndarray, name: str) -> None:
    """Names the first value that is infinite or NaN. Looking for one takes no memory."""
    if not (math.isfinite(values.max(initial=0)) and math.isfinite(values.min(initial=0))):
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise OperandError(name, index, f"{values[index]} is not a finite number")


def require_memory(shape: tuple[int, ...], itemsize: int, name: str) -> None:
    """Refuses an array that this machine could never hold. `itemsize` counts any working copies too."""
    size = math.prod(shape) * itemsize
    if size > HOST_MEMORY_BYTES:
        raise ValueError(
            f"{name} of shape {shape} takes {size / 2**30:,.1f} GiB, "
            f"and this machine has {HOST_MEMORY_BYTES / 2**30:,.1f} GiB"
        )


def check_whole(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None


def check_iterations(iterations: Any) -> int:
    if isinstance(iterations, float) and iterations.is_integer():
        iterations = int(iterations)
    count = check_whole(iterations, "iterations")
    if count < 0:
        raise ValueError(f"iterations must be 0 or more, not {count}")
    return count


def check_real(value: Any, name: str, zero_allowed: bool) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not 0 <= number < math.inf or (number == 0 and not zero_allowed):
        raise ValueError(
            f"{name} must be finite and {'0 or more' if zero_allowed else 'above 0'}, not {value}"
        )
    return number
