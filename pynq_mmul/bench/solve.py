"""The `solve` suite: dense systems, beside LAPACK, a Jacobi loop and SciPy's conjugate gradients."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from .. import api
from ..errors import DeviceError
from ..measure.timer import best_seconds
from ..operations.accelerator import Accelerator
from ..operations.dense.solution import SystemSolution
from ..operations.run import duration
from ..support.table import Table
from . import Settings

TOL = 1e-10
MAX_LOOP_STEPS = 3000
DIVERGED = 1e9  # the residual at which the Jacobi loop gives up
SIZES, QUICK_SIZES = (300, 3000), (40,)
NETWORK_NODES, QUICK_NETWORK_NODES = 400, 40


def run(settings: Settings) -> Iterator[Table]:
    with api.open(settings.device or "opencl", settings.config) as dev:
        yield _well_conditioned_table(dev, settings.quick)
        if find_spec("scipy"):
            yield _network_table(dev, QUICK_NETWORK_NODES if settings.quick else NETWORK_NODES)


def resistor_network(rng: np.random.Generator, nodes: int) -> np.ndarray:
    """The conductance matrix of a long tree of resistors of 0.01 to 1 ohm, with its root earthed."""
    a = np.zeros((nodes, nodes))
    for node in range(1, nodes):
        ends = [node, rng.integers(max(0, node - 6), node)]
        conductance = 10 ** rng.uniform(0, 2)
        a[ends, ends] += conductance
        a[ends, ends[::-1]] -= conductance
    a[0, 0] += 10
    return a


def conjugate_gradient_products(a: np.ndarray, b: np.ndarray) -> int:
    """Those that SciPy takes to reach TOL, with Jacobi's preconditioner."""
    from scipy.sparse.linalg import cg

    steps: list[np.ndarray] = []
    cg(a, b, rtol=TOL, M=np.diag(1 / a.diagonal()), callback=steps.append)
    return len(steps)


def _checked_solve(dev: Accelerator, a: np.ndarray, b: np.ndarray) -> SystemSolution:
    solution = dev.solve(a, b, TOL)
    if not (solution.converged and np.allclose(solution.x, np.linalg.solve(a, b), atol=1e-8)):
        raise DeviceError(f"{dev.description} gave a wrong answer: {solution}")
    return solution


def _well_conditioned_table(dev: Accelerator, quick: bool) -> Table:
    table = Table(
        f"Dense systems, to a residual of {TOL:g}: {dev.description}",
        ["Matrix", "Unknowns", "Products", "Time", "Jacobi loop", "Its steps", "LAPACK"],
    )
    for n in QUICK_SIZES if quick else SIZES:
        rng = np.random.default_rng(n)
        b = rng.standard_normal(n)
        for name, a in _matrices(rng, n):
            products = _checked_solve(dev, a, b).iterations
            loop_steps = _jacobi_loop(a, b)
            calls: dict[str, Callable[[], object]] = {
                "ours": partial(dev.solve, a, b, TOL),
                "loop": partial(_jacobi_loop, a, b),
                "LAPACK": partial(np.linalg.solve, a, b),
            }
            times = {rival: duration(seconds) for rival, seconds in best_seconds(calls, quick).items()}
            loop = (times["loop"], f"{loop_steps:,}") if loop_steps else ("diverges", "")
            table.add(name, f"{n:,}", products, times["ours"], *loop, times["LAPACK"])
    return table


def _network_table(dev: Accelerator, nodes: int) -> Table:
    rng = np.random.default_rng(0)
    a = resistor_network(rng, nodes)
    b = a @ rng.standard_normal(nodes)
    solution = _checked_solve(dev, a, b)
    table = Table(
        f"Products for a resistor network of {nodes} nodes: {dev.description}",
        ["Condition", "On the device", "On the host", "SciPy's conjugate gradients"],
        note="Each product on the device has two vectors: the caller's and the probe's.",
    )
    peer_products = conjugate_gradient_products(a, b)
    table.add(f"{np.linalg.cond(a):.0e}", solution.iterations, solution.host_products, peer_products)
    return table


def _matrices(rng: np.random.Generator, n: int) -> Iterator[tuple[str, np.ndarray]]:
    """Their diagonals are so many times the sums of the other entries' sizes."""
    for name, entries, dominance in [
        ("random signs, diagonal 1.5", rng.standard_normal((n, n)), 1.5),
        ("positive, diagonal 1.1", rng.random((n, n)), 1.1),
        ("positive, diagonal 0.1", rng.random((n, n)), 0.1),
    ]:
        np.fill_diagonal(entries, 0)
        np.fill_diagonal(entries, dominance * np.abs(entries).sum(axis=1))
        yield name, entries


def _jacobi_loop(a: np.ndarray, b: np.ndarray) -> int | None:
    """Its steps, or None if it does not converge."""
    x, diagonal, size = np.zeros_like(b), a.diagonal().copy(), np.abs(b).max()
    for step in range(MAX_LOOP_STEPS):
        residual = b - a @ x
        left = np.abs(residual).max() / size
        if left <= TOL:
            return step
        if left > DIVERGED:
            return None
        x += residual / diagonal
    return None
