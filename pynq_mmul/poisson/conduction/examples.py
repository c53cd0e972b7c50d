"""Conduction problems from engineering, for the benchmark, the notebook and the tests."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Example:
    u: np.ndarray
    f: np.ndarray | None
    h: float | tuple[float, float]
    k: np.ndarray
    fixed: np.ndarray | None = None
    loss: np.ndarray | float | None = None

    @property
    def geometry(self) -> dict[str, Any]:
        """The arguments that `dev.poisson` and `dev.jacobi` share."""
        return {"h": self.h, "fixed": self.fixed, "k": self.k, "loss": self.loss}


def microstrip(side: int) -> Example:
    """The cross-section of a strip at 1 V on FR4, whose permittivity is 4.4, in a grounded box of air."""
    surface, thickness = 3 * side // 4, max(side // 128, 1)
    permittivity = np.ones((side, side), np.float32)
    permittivity[surface:] = 4.4
    strip = np.zeros((side, side), bool)
    strip[surface - thickness : surface, 2 * side // 5 : 3 * side // 5] = True
    return Example(strip.astype(np.float32), None, 1 / side, permittivity, fixed=strip)


def cavity(side: int, seed: int = 0) -> Example:
    """The pressure in a closed box of fluid. Its source, like a flow's divergence, adds up to zero."""
    k, f = np.zeros((2, side, side), np.float32)
    k[1:-1, 1:-1] = 1
    waves = np.cos(np.pi * np.outer(np.arange(8), (np.arange(side - 2) + 0.5) / (side - 2)))
    amplitudes = np.random.default_rng(seed).standard_normal((8, 8))
    amplitudes[0, 0] = 0
    f[1:-1, 1:-1] = waves.T @ amplitudes @ waves
    return Example(np.zeros_like(f), f, 1 / side, k)


def circuit_board(side: int, seed: int = 0) -> Example:
    """The rise above the air's temperature, in kelvin, of a board 100 mm square and 1.6 mm thick.

    Copper traces lie in FR4, three chips give a watt each, the edges are insulated, and both faces lose
    10 W/m²K to the air.
    """
    rng, spacing, thickness = np.random.default_rng(seed), 0.1 / side, 1.6e-3
    k, f = np.full((side, side), 0.3, np.float32), np.zeros((side, side), np.float32)
    width, chip = max(side // 300, 1), max(side // 12, 1)
    for row, column in (side // 4, side // 5), (3 * side // 5, side // 2), (side // 3, 3 * side // 4):
        pad = np.s_[row : row + chip, column : column + chip]
        k[pad], f[pad] = 390, 1 / (thickness * (chip * spacing) ** 2)
    for trace in range(40):
        at, start, stop = rng.integers(1, side - 1), *np.sort(rng.integers(1, side - 1, 2))
        (k.T if trace % 2 else k)[at : at + width, start:stop] = 390
    k[[0, -1]] = k[:, [0, -1]] = 0
    return Example(np.zeros_like(f), f, spacing, k, loss=2 * 10 / thickness)
