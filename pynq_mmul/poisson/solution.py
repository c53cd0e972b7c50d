"""What `jacobi` returns, and how it shows in a terminal or a notebook."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.convergence import Stop, draw_curve, new_figure
from ..support.table import Table


@dataclass(frozen=True)
class Outcome:
    """How a solve or a run of plain sweeps went."""

    iterations: int
    change: float  # the largest difference that the last plain sweep, or multigrid cycle, made
    error: float  # estimates the largest distance from the exact solution; infinite if nothing checked it
    stop: Stop
    history: tuple[tuple[int, float], ...]  # (iterations, change) at the checks

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED


@dataclass(frozen=True, repr=False, eq=False)
class GridSolution(Outcome):
    """An outcome with its grid."""

    u: np.ndarray  # boundary included

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __str__(self) -> str:
        rows, columns = self.u.shape
        measure, value = self._measure()
        return f"{rows}x{columns} grid, {self.iterations:,} sweeps, {measure} {value}, {self.stop.value}"

    def __repr__(self) -> str:
        return f"<Jacobi solution: {self}>"

    def _repr_markdown_(self) -> str:
        measure, value = self._measure()
        table = Table(f"Jacobi solution: {self.stop.value}", ["grid", "sweeps", measure, "range of u"])
        extent = f"{self.u.min():.4g} to {self.u.max():.4g}"
        table.add("×".join(map(str, self.u.shape)), f"{self.iterations:,}", value, extent)
        return str(table)

    def plot(self, figure: Any = None) -> Any:
        """Draws the field and the convergence curve on a Matplotlib figure, and returns it."""
        figure = figure or new_figure(width=10)
        field, curve = figure.subplots(1, 2)
        rows, columns = self.u.shape
        aspect = "equal" if 1 / 4 <= rows / columns <= 4 else "auto"
        figure.colorbar(field.imshow(self.u.astype(float), cmap="inferno", aspect=aspect), label="u")
        field.set(title=f"u after {self.iterations:,} sweeps", xlabel="column", ylabel="row")
        draw_curve(curve, self.history, "change", self.stop)
        return figure

    def _measure(self) -> tuple[str, str]:
        return ("change", f"{self.change:.3g}") if self.stop is Stop.COUNT else ("error", f"{self.error:.2g}")
