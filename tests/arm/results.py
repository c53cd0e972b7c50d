"""Small cases of every operation, whose results must not depend on the processor.

python -m tests.arm.results DEVICE MODEL.onnx RESULTS.npz
"""

import sys

import numpy as np

import pynq_mmul as pm


def fractions(rng, *shape):
    """Made from whole numbers, so that no library's rounding enters the inputs."""
    return rng.integers(-1000, 1000, shape) / 1000


def products(dev, rng):
    for m, k, n in (64, 8, 1), (19, 70, 3), (21, 37, 35):
        a, b = rng.integers(0, 256, (m, k), np.uint8), rng.integers(-128, 128, (k, n), np.int8)
        yield f"product of {n} columns", dev.matmul(a, b, shift=0)
        yield f"bytes of {n} columns", dev.matmul(a, b, dtype=np.int8)


def grids(dev, rng):
    u, f = fractions(rng, 2, 21, 34)
    yield "sweeps", dev.jacobi(u, f, iterations=3).u
    yield "poisson", dev.jacobi(u, f).u
    yield "poisson in float64", dev.jacobi(u, f, dtype=np.float64).u
    yield "obstacles", dev.jacobi(u, f, fixed=rng.integers(30, size=u.shape) == 0).u
    u, f, k = fractions(rng, 3, 13, 18)
    yield "conduction", dev.jacobi(u, f, k=2 + k, loss=0.01).u


def systems(dev, rng):
    a, b = fractions(rng, 20, 20), fractions(rng, 20)
    yield "dominant system", dev.solve(a + 20 * np.eye(20), b).x
    yield "general system", dev.solve(a, b).x


def network(dev, rng, path):
    image = fractions(rng, 1, 3, 32, 32).astype(np.float32)
    yield "network", dev.load_model(path).run(None, {"x": image})[0]


def collectives(ring, rng):
    yield "allreduce", ring.allreduce(list(fractions(rng, 2, 50)))[0]


def results(device, model):
    rng = np.random.default_rng(0)
    if device == "ring":
        with pm.cluster(2, "small", device="hls") as ring:
            return dict([*products(ring, rng), *grids(ring, rng), *collectives(ring, rng)])
    with pm.open(device, "small" if device in ("hls", "rtl") else None) as dev:
        solutions = [*grids(dev, rng), *systems(dev, rng)]
        return dict([*products(dev, rng), *solutions, *network(dev, rng, model)])


if __name__ == "__main__":
    device, model, output = sys.argv[1:]
    np.savez(output, **results(device, model))
