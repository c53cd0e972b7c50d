"""Checks that every host device, and every OpenCL kernel family, must pass."""

import itertools
from contextlib import closing

import numpy as np

import pynq_mmul as pm
from pynq_mmul.devices.poisson.levels import Hierarchy, SourceKind, Sweep, copying
from tests.reference import exact_matmul, random_matrix

PAIRINGS = list(itertools.product([np.uint8, np.int8], repeat=2))


def check_product(dev, rng, shape, types=(np.uint8, np.uint8), shift=8, dtype=np.int32):
    m, k, n = shape
    a, b = random_matrix(rng, (m, k), types[0]), random_matrix(rng, (k, n), types[1])
    result = dev.matmul(a, b, shift, dtype)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, exact_matmul(a, b, shift, dtype), err_msg=f"{shape} {types}")


def flushed(exact):
    """Rounds float64 values to float32, with subnormals turned into zero of the same sign."""
    rounded = exact.astype(np.float32)
    return np.where(np.abs(rounded) < 2.0**-126, np.copysign(np.float32(0), rounded), rounded)


def reference_sweeps(u, g, count):
    """Jacobi by its definition. Rounding a float64 sum of two float32 values again is harmless."""

    def add(x, y):
        return flushed(x.astype(np.float64) + y)

    g = np.zeros_like(u) if g is None else g
    with np.errstate(all="ignore"):
        for _ in range(count):
            old, u = u, u.copy()
            total = add(add(old[:-2, 1:-1], old[1:-1, :-2]), add(old[2:, 1:-1], old[1:-1, 2:]))
            total = add(total, g[1:-1, 1:-1]).astype(np.float64)
            u[1:-1, 1:-1] = np.where(np.abs(total) < 2.0**-124, np.copysign(0, total), total / 4)
            u[np.isnan(g)] = old[np.isnan(g)]
        return u, float(np.abs(add(u, -old)).max())


def ordinary_field(rng, shape):
    return rng.standard_normal(shape).astype(np.float32)


def underflowing_field(rng, shape):
    """Values around the smallest normal number, and zeros of both signs."""
    return flushed(rng.standard_normal(shape) * 2.0 ** rng.integers(-128, -120, shape))


def with_fixed_cells(rng, g):
    return np.where(rng.random(g.shape) < 0.1, np.float32(np.nan), g)


def check_multigrid(dev, rng, shape, kinds=range(4)):
    """A few cycles give NumPy's bits: with f, with fixed cells, with a constant f, and where values flush."""
    with pm.open("numpy") as host:
        for kind in kinds:
            u, f = rng.standard_normal((2, *shape)) * (1e-25 if kind == 3 else 1)
            problem = {"u": u, "f": [f, f, 1.0, None][kind], "iterations": 5 + kind, "tol": 0}
            problem["fixed"] = rng.random(shape) < 0.02 if kind == 1 else None
            found, expected = dev.jacobi(**problem), host.jacobi(**problem)
            assert found.history == expected.history, (shape, kind)
            np.testing.assert_array_equal(found.u.view(np.uint32), expected.u.view(np.uint32))


def open_for_sweeps(dev, u, g, own_rows=None):
    source = (
        SourceKind.ZERO
        if g is None
        else SourceKind.WITH_FIXED_CELLS
        if np.isnan(g).any()
        else SourceKind.VARYING
    )
    hierarchy = Hierarchy.for_sweeps(u.shape, source, own_rows)
    g = np.zeros_like(u) if g is None else g
    return dev.backend.poisson_engine().open(hierarchy, copying(u), copying(g))


def check_slab(dev, rng, shape, halo):
    """Plain sweeps measure only a slab's own rows, and go on from halos that the host writes."""
    u, g = ordinary_field(rng, shape), ordinary_field(rng, shape)
    own, halos = slice(halo, len(u) - halo), (slice(0, halo), slice(len(u) - halo, len(u)))
    with dev.operation(), closing(open_for_sweeps(dev, u, g, own)) as slab:
        for count in halo, 1, halo - 1:
            before = reference_sweeps(u, g, count - 1)[0] if count > 1 else u
            u, _ = reference_sweeps(before, g, 1)
            assert slab.run([Sweep(count)]).change == np.abs(u - before)[own].max()
            np.testing.assert_array_equal(slab.read_own_rows(), u[own])
            for rows in halos:
                u[rows] = 10 * ordinary_field(rng, u[rows].shape)
                slab.write(0, "u", rows, u[rows])


def check_sweeps(dev, u, g, counts):
    with dev.operation():
        grid = open_for_sweeps(dev, u, g)
        for count in counts:
            u, change = reference_sweeps(u, g, count)
            assert grid.run([Sweep(count)]).change == change, (u.shape, count)
            np.testing.assert_array_equal(grid.read_own_rows().view(np.uint32), u.view(np.uint32))
        grid.close()
