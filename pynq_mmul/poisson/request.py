"""What a user asks of `jacobi`: a number of plain sweeps, or an answer within a tolerance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..support.arguments import check_iterations, check_real

DEFAULT_TOLERANCE = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-12}  # of the largest |u|

Goal = Callable[[float], float]  # the error to reach, given the largest |u|


@dataclass(frozen=True)
class Request:
    """The checked arguments that say when to stop, and the type of the answer."""

    iterations: int | None
    tol: float | None
    dtype: np.dtype

    @property
    def plain_sweeps(self) -> int | None:
        """None if an answer is wanted."""
        return self.iterations if self.tol is None else None

    @property
    def limit(self) -> float:
        """On the sweeps of a solve."""
        return math.inf if self.iterations is None else self.iterations

    def refuse_plain_sweeps(self) -> None:
        """For a problem that needs conduction."""
        if self.plain_sweeps is not None:
            raise ValueError(
                "plain sweeps take no k, no loss and one spacing; "
                "to cap a solve's iterations, give tol as well"
            )

    def goal(self, size: float) -> float:
        """The error to reach, where the largest |u| is `size`."""
        return DEFAULT_TOLERANCE[self.dtype] * size if self.tol is None else self.tol


def check_request(iterations: Any, tol: Any, dtype: DTypeLike) -> Request:
    request = Request(
        None if iterations is None else check_iterations(iterations),
        None if tol is None else check_real(tol, "tol", zero_allowed=True),
        np.dtype(dtype),
    )
    if request.dtype not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, not {request.dtype}")
    if request.dtype == np.float64 and request.plain_sweeps is not None:
        raise ValueError(
            "plain sweeps are in float32; for a float64 answer, give tol or leave out iterations"
        )
    return request
