"""An open device, as users see it."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..devices.weights import Weights
from ..poisson.jacobi import jacobi, prepare
from ..poisson.plate import Plate
from ..poisson.problem import Spacing
from ..poisson.solution import GridSolution
from ..support.arguments import require_memory
from .dense.solution import SystemSolution
from .matmul import matmul
from .open_device import OpenDevice
from .operands import as_8_bit
from .solve import solve

if TYPE_CHECKING:
    from ..models.reader import ModelSource
    from .model import Model


class Accelerator(OpenDevice):
    """Runs operations on one device. Calls from several threads take turns."""

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike | Weights,
        shift: int | None = None,
        dtype: DTypeLike | None = None,
        out: np.ndarray | None = None,
        *,
        bias: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        zero_point: int = 0,
        table: ArrayLike | None = None,
    ) -> Any:
        """Exactly `(a @ b + bias) >> shift` for 8-bit operands, with the shapes of `numpy.matmul`.

        `shift` is 8 by default. In its place, a float32 `scale` multiplies the sum, which is then rounded
        to nearest, ties to even. `bias` and `scale` are one number, or one for each column.
        `zero_point` is added next. The result is int32 unless `dtype` or `out` says uint8 or int8,
        which saturate. With `table`, of 256 8-bit entries, the result is `table[that byte]`.
        """
        return self._operate(matmul, self.backend, a, b, shift, dtype, out, bias, scale, zero_point, table)

    def weights(self, b: ArrayLike) -> Weights:
        """Puts a snapshot of `b` on the device, so that `matmul(a, weights)` need not send it again."""
        with self.operation():
            snapshot = as_8_bit(b, "B").copy(order="K")
            snapshot.flags.writeable = False
            return Weights(self.backend, snapshot)

    def load_model(self, model: "ModelSource") -> "Model":
        """Readies an ONNX model to run: a path, bytes or an `onnx.ModelProto`.

        Its quantised layers go to this device, and whatever else it holds to onnxruntime on the host.
        """
        from .model import Model  # needs an extra

        with self.operation():
            return Model(model, self)

    def jacobi(
        self,
        u: ArrayLike,
        f: ArrayLike | None = None,
        h: Spacing = 1.0,
        iterations: int | None = None,
        tol: float | None = None,
        fixed: ArrayLike | None = None,
        dtype: DTypeLike = np.float32,
        k: ArrayLike | None = None,
        loss: ArrayLike | None = None,
    ) -> GridSolution:
        """Solves -∇²u = f with spacing `h`. The outer ring of `u` and the `fixed` cells keep their values.

        The answer is within `tol` of the exact solution of the discrete equations: by default a millionth of
        the largest |u|, or 1e-12 of it in float64. `iterations` caps the sweeps that this may take.
        With `iterations` and no `tol`, it does exactly that many plain Jacobi sweeps instead.

        With `k`, `loss`, or `h` as (down, across), it solves -∇·(k∇u) + loss·u = f, as `poisson` does.
        """
        with self.operation():
            return jacobi(self.backend.poisson_engine(), u, f, h, iterations, tol, fixed, dtype, k, loss)

    def poisson(
        self,
        shape: Sequence[int],
        h: Spacing = 1.0,
        fixed: ArrayLike | None = None,
        k: ArrayLike | None = None,
        loss: ArrayLike | None = None,
    ) -> Plate:
        """Prepares -∇·(k∇u) + loss·u = f on a grid, once for many solves.

        `k` and `loss` are one number, or one for each cell. `h` is one spacing, or (down, across).
        The outer ring and the `fixed` cells keep their values. So do insulators, whose `k` is 0.
        """
        with self.operation():
            return Plate(prepare(self.backend.poisson_engine(), shape, h, fixed, k, loss), self.operation)

    def solve(
        self, a: ArrayLike, b: ArrayLike, tol: float = 1e-10, iterations: int | None = None
    ) -> SystemSolution:
        """Solves a dense `a @ x = b` by iterative refinement, with its products on the matmul engine.

        It stops at a backward error of `tol`, or after `iterations` products (100,000 by default).
        """
        with self.operation():
            return solve(self.backend, a, b, tol, iterations)

    def allocate(self, shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> np.ndarray:
        """A zeroed array that the device reads and writes in place."""
        try:
            sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))  # type: ignore[arg-type]
        except TypeError:
            raise TypeError(f"a shape is an integer or several, not {shape!r}") from None
        element = np.dtype(dtype)
        if element.kind not in "biuf":
            raise TypeError(f"a device array holds real numbers, not {element.name} values")
        if min(sizes, default=0) < 0:
            raise ValueError(f"shape {sizes} has a negative size")
        require_memory(sizes, element.itemsize, "an array")
        with self._held():
            return self.backend.allocate(sizes, element)
