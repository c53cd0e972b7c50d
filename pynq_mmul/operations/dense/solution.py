"""What `solve` returns, and how it shows in a terminal or a notebook."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...support.convergence import Stop, draw_curve, new_figure
from ...support.table import Table


@dataclass(frozen=True, repr=False, eq=False)
class SystemSolution:
    """The x of A x = b, how good it is, and what it took."""

    x: np.ndarray  # float64, in the shape of b
    iterations: int  # products on the matmul engine
    host_products: int  # passes over A in float64
    residual: float  # an upper bound on the backward error
    stop: Stop
    history: tuple[tuple[int, float], ...]  # (iterations, residual) after each correction

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    def __repr__(self) -> str:
        counts = f"{len(self.x):,} unknowns, {self.iterations:,} iterations"
        return f"<Solution: {counts}, residual {self.residual:.3g}, {self.stop.value}>"

    def _repr_markdown_(self) -> str:
        table = Table(f"Solution of A x = b: {self.stop.value}", ["unknowns", "iterations", "residual"])
        table.add(f"{len(self.x):,}", f"{self.iterations:,}", f"{self.residual:.3g}")
        return str(table)

    def plot(self, figure: Any = None) -> Any:
        """Draws the convergence curve on a Matplotlib figure, and returns it."""
        figure = figure or new_figure(width=5)
        draw_curve(figure.subplots(), self.history, "residual", self.stop)
        return figure
