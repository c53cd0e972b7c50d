"""How an iteration ended, and the picture of how it got there."""

from enum import Enum
from typing import Any

import numpy as np


class Stop(Enum):
    """Why an iteration ended."""

    CONVERGED = "converged"
    COUNT = "done as asked"
    LIMIT = "did not converge: the iteration limit came first"
    STALLED = "did not converge: it stopped improving before it reached tol"


def new_figure(width: float) -> Any:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, 4), layout="constrained")
    pyplot.close(figure)  # or a notebook would show it twice
    return figure


def draw_curve(axes: Any, history: tuple[tuple[int, float], ...], label: str, stop: Stop) -> None:
    points = np.array([point for point in history if point[1] > 0]).reshape(-1, 2)
    axes.semilogy(*points.T, marker=".")
    axes.set(title=stop.value.partition(":")[0], xlabel="iterations", ylabel=label)
    axes.grid(alpha=0.3)
