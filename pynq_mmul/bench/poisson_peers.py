"""What else solves a Poisson problem: sine transforms, and PyAMG where there are fixed cells."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from ..operations.problems import Problem


def sine_transform(problem: Problem, dtype: type = np.float32) -> np.ndarray:
    """On all cores. It is exact but for rounding, and cannot hold cells fixed."""
    from scipy import fft

    u: np.ndarray = problem.u.astype(dtype)
    b = (
        np.zeros_like(u[1:-1, 1:-1])
        if problem.f is None
        else np.multiply(problem.f[1:-1, 1:-1], problem.h**2, dtype=dtype)
    )
    for inner, edge in (np.s_[0], u[0]), (np.s_[-1], u[-1]), (np.s_[:, 0], u[:, 0]), (np.s_[:, -1], u[:, -1]):
        b[inner] += edge[1:-1]
    down, across = (
        (2 * np.sin(np.linspace(0, np.pi / 2, side)[1:-1])).astype(dtype) ** 2 for side in u.shape
    )
    modes = fft.dstn(b, 1, overwrite_x=True, workers=-1)
    modes /= down[:, None] + across
    u[1:-1, 1:-1] = fft.idstn(modes, 1, overwrite_x=True, workers=-1)
    return u


def torch_has_a_gpu() -> bool:
    if find_spec("torch") is None:
        return False
    import torch

    return bool(torch.cuda.is_available())


def torch_sine_transform(problem: Problem) -> np.ndarray:
    """The same in float32 on a GPU, from host array to host array. Of `u` it sends only the edges."""
    import torch

    def sent(values: np.ndarray) -> Any:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).cuda()

    def transformed(values: Any) -> Any:
        """Along both axes, by real FFTs of the values after a zero. Twice is (rows - 1)(columns - 1) / 4."""
        for _ in range(2):
            length = values.shape[1]
            spectrum = torch.fft.rfft(torch.nn.functional.pad(values, (1, length + 1)))
            values = spectrum.imag[:, 1 : length + 1].T
        return values

    rows, columns = problem.u.shape
    u = torch.empty((rows, columns), device="cuda")
    b = torch.zeros_like(u[1:-1, 1:-1]) if problem.f is None else sent(problem.f)[1:-1, 1:-1] * problem.h**2
    for line in np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]:
        u[line] = sent(problem.u[line])
        b[line] += u[line][1:-1]
    down, across = (sent(2 * np.sin(np.linspace(0, np.pi / 2, side)[1:-1])) ** 2 for side in (rows, columns))
    modes = transformed(b) / (down[:, None] + across)
    u[1:-1, 1:-1] = transformed(modes) * (4 / (rows - 1) / (columns - 1))
    return u.cpu().numpy()


class AlgebraicMultigrid:
    """PyAMG's classical multigrid inside conjugate gradients. The matrix is built here, off the clock."""

    def __init__(self, problem: Problem) -> None:
        import pyamg

        self._u = problem.u.astype(np.float64)
        self._free = np.pad(np.ones(self._u[1:-1, 1:-1].shape, bool), 1)
        if problem.fixed is not None:
            self._free &= ~problem.fixed
        free = self._free.ravel()
        rows = pyamg.gallery.poisson(self._u.shape, format="csr")[free]
        self._a, self._b = rows[:, free], -(rows[:, ~free] @ self._u[~self._free])
        if problem.f is not None:
            self._b += problem.h**2 * problem.f[self._free].astype(np.float64)

    def solve(self, tol: float = 1e-7) -> np.ndarray:
        """`tol` is of the residual. The default leaves an error of about a millionth."""
        import pyamg

        u = self._u.copy()
        u[self._free] = pyamg.ruge_stuben_solver(self._a).solve(self._b, tol=tol, accel="cg")
        return u
