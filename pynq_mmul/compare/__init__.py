"""One computation on every device, checked and timed: `compare_matmul(a, b)` and `compare_jacobi(u, f)`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..measure.references import reference_matmul, reference_sweeps
from ..operations.matmul import result_shape
from ..operations.operands import as_8_bit
from ..poisson.conversion import rounded_for_sweeps
from ..poisson.problem import check_grid
from ..support.arguments import check_iterations, require_memory
from .measure import Workload, measure_all
from .report import Comparison

__all__ = ["Comparison", "compare_jacobi", "compare_matmul"]

# Roughly what the default configuration does, to judge how long a simulation would take.
MACS_PER_CYCLE, BYTES_PER_CYCLE, UPDATES_PER_CYCLE = 1024, 16, 16


def compare_matmul(
    a: ArrayLike, b: ArrayLike, devices: Sequence[str] | None = None, config: str | None = None
) -> Comparison:
    """Runs RES = A*B/256 on the devices named, or else on all that can run."""
    left, right = as_8_bit(a, "A"), as_8_bit(b, "B")
    shape = result_shape(left.shape, right.shape)
    if not left.size or not right.size:
        raise ValueError(f"there is nothing to time in a product of {left.shape} by {right.shape}")
    for name, sizes in (("A", left.shape), ("B", right.shape), ("the result", shape)):
        require_memory(sizes, np.dtype(np.float64).itemsize, f"the float64 reference for {name}")
    macs = math.prod(shape) * left.shape[-1]
    bytes_moved = left.size + right.size + math.prod(shape) * np.dtype(np.int32).itemsize
    workload = Workload(
        run=lambda device: device.matmul(left, right),
        expected=lambda: reference_matmul(left, right),
        rough_cycles=max(macs / MACS_PER_CYCLE, bytes_moved / BYTES_PER_CYCLE),
    )
    title = f"RES = A*B/256, with A {_size(left)} {left.dtype} and B {_size(right)} {right.dtype}"
    return Comparison(title, "NumPy's float64 product", *measure_all(workload, devices, config))


def compare_jacobi(
    u: ArrayLike,
    f: ArrayLike | None = None,
    h: float = 1.0,
    iterations: int = 96,
    devices: Sequence[str] | None = None,
    config: str | None = None,
) -> Comparison:
    """Runs a fixed number of Jacobi sweeps on the devices named, or else on all that can run."""
    sweeps = check_iterations(iterations)
    if not sweeps:
        raise ValueError("there is nothing to time in 0 sweeps")
    grid = rounded_for_sweeps(check_grid(u, f, h, None))
    workload = Workload(
        run=lambda device: device.jacobi(grid, f, h, iterations=sweeps).u,
        expected=lambda: reference_sweeps(grid, f, sweeps, h).u,
        rough_cycles=grid.size * max(sweeps / UPDATES_PER_CYCLE, 1),
    )
    title = f"{sweeps:,} Jacobi sweeps of a {_size(grid)} grid"
    return Comparison(title, "the numpy device", *measure_all(workload, devices, config))


def _size(array: np.ndarray) -> str:
    return "x".join(map(str, array.shape))
