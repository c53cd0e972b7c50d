"""Fixed cells and fields for the solver's tests, as functions of the row, the column and a generator."""

import numpy as np

MASKS = {
    "none": lambda y, x, rng: None,
    "pin": lambda y, x, rng: (y == rng.choice(y[:, 0])) & (x == rng.choice(x[0])),
    "pins": lambda y, x, rng: rng.random(x.shape) < 10 ** rng.uniform(-3, -0.3),
    "wall with a gap": lambda y, x, rng: (x == rng.choice(x[0])) & (abs(y - len(y) / 2) > 2),
    "diagonal": lambda y, x, rng: x - y == rng.integers(2),
    "comb": lambda y, x, rng: (y % 2 ** rng.integers(2, 6) == rng.integers(2)) & (x > 3),
    "dotted lines": lambda y, x, rng: (y % 32 == 0) & (x % 2 == 1),
    "disc": lambda y, x, rng: np.hypot(y - len(y) / 2, x - x.max() / 3) < min(x.shape) / 4,
    "round domain": lambda y, x, rng: np.hypot(y / y.max() - 0.5, x / x.max() - 0.5) > 0.47,
    "lattice": lambda y, x, rng: (y % 16 == rng.integers(16)) & (x % 16 == rng.integers(16)),
    "rooms": lambda y, x, rng: (y % rng.integers(5, 40) == 1) | (x % rng.integers(5, 40) == 1),
    "walls near the edges": lambda y, x, rng: (x == rng.integers(2, 6)) | (y == y.max() - rng.integers(2, 6)),
}


def _repeating(along, rng):
    """A few values that add up to zero, again and again."""
    values = rng.standard_normal(rng.integers(2, 9))
    return (values - values.mean())[along % len(values)]


def _hill(y, x, rng):
    return np.sin(np.pi * y / y.max()) * np.sin(np.pi * x / x.max())


PATTERNS = {
    "constant": lambda y, x, rng: np.ones(x.shape),
    "hill": _hill,
    "waves": lambda y, x, rng: (
        np.sin(y * 10 ** rng.uniform(-2, 0.5)) * np.cos(x * 10 ** rng.uniform(-2, 0.5))
    ),
    "noise": lambda y, x, rng: rng.standard_normal(x.shape),
    "positive noise": lambda y, x, rng: rng.random(x.shape),
    "points": lambda y, x, rng: rng.standard_normal(x.shape) * (rng.random(x.shape) < 0.01),
    "stripes": lambda y, x, rng: _repeating(x, rng),
    "slanted stripes": lambda y, x, rng: _repeating(x + y, rng),
    "lines": lambda y, x, rng: 1.0 * (x % rng.integers(2, 9) == 0),
    "rough hill": lambda y, x, rng: _hill(y, x, rng) * (-1.0) ** (x // 2 ** rng.integers(3)),
    "chequered hill": lambda y, x, rng: _hill(y, x, rng) * _repeating(x, rng) * _repeating(y, rng),
}
