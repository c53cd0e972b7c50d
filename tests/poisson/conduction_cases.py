"""Random conduction problems, and their exact solutions by SciPy's direct solver."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu


class Equations:
    """Assembled face by face from the definition in the manual."""

    def __init__(self, shape, h=1.0, fixed=None, k=None, loss=None):
        k = np.broadcast_to(1.0 if k is None else k, shape).astype(float).ravel()
        self.loss = np.broadcast_to(0.0 if loss is None else loss, shape).astype(float).ravel()
        number = np.arange(k.size).reshape(shape)
        down, across = np.broadcast_to(h, 2)
        self.first = np.append(number[:-1], number[:, :-1])
        self.second = np.append(number[1:], number[:, 1:])
        spacing = np.append(np.full(number[1:].size, down), np.full(number[:, 1:].size, across))
        a, b = k[self.first], k[self.second]
        self.conductance = 2 * a * b / np.where(a + b > 0, a + b, 1) / spacing**2
        faces = sparse.coo_matrix((self.conductance, (self.first, self.second)), (k.size, k.size)).tocsr()
        faces = faces + faces.T
        faces.eliminate_zeros()
        self.matrix = sparse.diags(np.ravel(faces.sum(axis=1)) + self.loss) - faces

        free = np.pad(np.ones((shape[0] - 2, shape[1] - 2), bool), 1).ravel() & (k > 0)
        self.free = free if fixed is None else free & ~np.asarray(fixed, bool).ravel()
        cells = np.flatnonzero(self.free)
        _, labels = connected_components(faces[cells][:, cells], directed=False)
        anchors = np.bincount(labels, (faces @ ~self.free + self.loss)[cells])
        self.floating = [cells[labels == label] for label in np.flatnonzero(anchors == 0)]

    def balanced(self, f):
        f = f.astype(float).ravel()
        for region in self.floating:
            f[region] -= f[region].mean()
        return f

    def solve(self, u, f=None):
        """Refined with residuals in extended precision, so that it is good to the last bits of float64."""
        given = np.asarray(u, float).ravel()
        f = self.balanced(np.broadcast_to(0.0 if f is None else f, np.shape(u)))
        unknown = self.free.copy()
        unknown[[region[0] for region in self.floating]] = False
        x = np.where(unknown, 0, given).astype(np.longdouble)
        if unknown.any():
            factors = splu(self.matrix.tocsr()[unknown][:, unknown].tocsc())
            for _ in range(4):
                residual, flux = f - self.loss * x, self.conductance * (x[self.second] - x[self.first])
                np.add.at(residual, self.first, flux)
                np.subtract.at(residual, self.second, flux)
                for region in self.floating:
                    residual[region] -= residual[region].mean()
                x[unknown] += factors.solve(residual[unknown].astype(float))
        for region in self.floating:
            x[region] += given[region].mean() - x[region].mean()
        return x.astype(float).reshape(np.shape(u))


def random_problem(seed, longest=70):
    """Returns the arguments of `dev.poisson`, its equations, u and f."""
    rng = np.random.default_rng(seed)
    shape = rows, columns = tuple(rng.integers(3, longest, 2).tolist())
    contrast = 10 ** rng.choice([0.5, 2, 4])

    def line():
        at, (start, stop) = rng.random(), np.sort(rng.uniform(-0.3, 1.3, 2)).clip(0, 1)
        if rng.random() < 0.5:
            return np.s_[int(at * rows), int(start * columns) : int(stop * columns)]
        return np.s_[int(start * rows) : int(stop * rows), int(at * columns)]

    k = np.ones(shape)
    material = rng.choice(["uniform", "rock", "traces", "barriers"])
    if material == "rock":
        grain = rng.integers(1, 9)
        k = (contrast ** rng.random(shape)).repeat(grain, 0).repeat(grain, 1)[:rows, :columns]
    elif material != "uniform":
        for _ in range(rng.integers(1, 20)):
            k[line()] = contrast if material == "traces" else 1 / contrast
    for _ in range(rng.choice([0, 0, 2, 8])):
        k[line()] = 0
    for edge in rng.permutation(4)[: rng.choice([0, 2, 3, 4, 4])]:
        np.rot90(k, edge)[0] = 0
    k *= 10 ** rng.uniform(-3, 3)

    fixed = rng.random(shape) < rng.choice([0, 0, 0.002, 0.05])
    if rng.random() < 0.3:
        fixed[line()] = True
    h = 10 ** rng.uniform(-3, 1)
    loss = None
    if rng.random() < 0.4:
        loss = k.max() / h**2 * 10 ** rng.uniform(-7, 1) * (rng.random(shape) < rng.choice([0.02, 1]))
    geometry = {
        "shape": shape,
        "h": (h, h * rng.choice([1, 1, 0.5, 3])),
        "fixed": fixed,
        "k": k,
        "loss": loss,
    }
    equations = Equations(**geometry)

    u = rng.standard_normal(shape) * rng.choice([0, 1, 1]) + rng.choice([0, 0, 300])
    sources = [np.zeros(shape), rng.random(shape), rng.standard_normal(shape), rng.random(shape) < 0.01]
    f = sources[rng.integers(4)] * k.max() / h**2 * 10 ** rng.uniform(-5, 0)
    return geometry, equations, u, equations.balanced(f).reshape(shape)
