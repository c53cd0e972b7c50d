"""Reshapes the products that would leave the array mostly idle into ones with wider rows or more columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....graph.epilogue import INT32, RAW_SUMS, Epilogue
from ....graph.graph import Graph, product_graph
from ....hardware.jobs.matmul import TILE
from ...executable import Executable
from ...host_epilogue import apply_epilogue
from ...weights import values_of
from .engine import MatmulEngine
from .executable import FpgaExecutable
from .jobs import round_up

FOLDS = 4
MIN_LENGTH = 2048  # a shorter product gains less than the reshaping costs


def compile_thin_product(engine: MatmulEngine, graph: Graph) -> Executable | None:
    """None unless the graph's one product gains from being reshaped."""
    a, n = graph.inputs[0], graph.outputs[0].channels
    if len(a.shape) != 2:
        return None
    m, k = a.shape
    if max(m, n) <= FOLDS and k >= MIN_LENGTH:
        return FoldedSums(engine, graph)
    if m >= MIN_LENGTH and k <= 2 * TILE and FOLDS * n <= TILE:
        return FoldedRows(engine, graph)
    return None


class FoldedSums(Executable):
    """The array takes as long to load one column as 16, so parts of each long sum go side by side."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        (m, k), n = graph.inputs[0].shape, graph.outputs[0].channels
        self._padding = round_up(k, FOLDS * TILE) - k
        self._folded = _resized(engine, graph, FOLDS * m, (k + self._padding) // FOLDS, FOLDS * n, RAW_SUMS)

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        (a, b), (out,) = inputs, outputs
        left, right = self._fold(a), self._fold(values_of(b).T)
        sums = np.empty((len(left), len(right)), INT32)
        self._folded.run([left, right.T], [sums])
        totals = sums.reshape(len(a), FOLDS, -1, FOLDS).trace(axis1=1, axis2=3)
        apply_epilogue(totals, self.graph.operations[0].layer.epilogue, out)

    def _fold(self, rows: np.ndarray) -> np.ndarray:
        return np.pad(rows, ((0, 0), (0, self._padding))).reshape(FOLDS * len(rows), -1)


class FoldedRows(Executable):
    """A row takes a cycle however short it is, so several go as one, against copies of B on a diagonal."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        (m, k), n = graph.inputs[0].shape, graph.outputs[0].channels
        epilogue = graph.operations[0].layer.epilogue
        repeated = epilogue.for_columns(np.arange(FOLDS * n) % n)
        self._unfolded = FpgaExecutable(engine, graph)
        self._folded = _resized(engine, graph, m // FOLDS, FOLDS * k, FOLDS * n, repeated)
        self._last_rows = _resized(engine, graph, m % FOLDS, k, n, epilogue) if m % FOLDS else None

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        (a, b), (out,) = inputs, outputs
        if not (a.flags.c_contiguous and out.flags.c_contiguous):
            self._unfolded.run(inputs, outputs)
            return
        rows = len(a) // FOLDS
        diagonal = np.kron(np.eye(FOLDS, dtype=b.dtype), values_of(b))
        self._folded.run(
            [a[: FOLDS * rows].reshape(rows, -1), diagonal], [out[: FOLDS * rows].reshape(rows, -1)]
        )
        if self._last_rows:
            self._last_rows.run([a[FOLDS * rows :], b], [out[FOLDS * rows :]])


def _resized(engine: MatmulEngine, graph: Graph, m: int, k: int, n: int, epilogue: Epilogue) -> Executable:
    """A product of the same types, with other sizes."""
    a, b = graph.inputs
    return FpgaExecutable(engine, product_graph((m, k), a.dtype, n, b.dtype, epilogue))
