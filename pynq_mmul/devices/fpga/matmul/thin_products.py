"""Reshapes the products that would leave the array mostly idle into ones with wider rows or more columns.

The host reshapes B for each call, even if it is weights. These Bs are narrow, so that costs little.
"""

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

GROUP = 4
MIN_LENGTH = 2048  # a shorter product gains less than the reshaping costs


def compile_thin_product(engine: MatmulEngine, graph: Graph) -> Executable | None:
    """None unless the graph's one product gains from being reshaped."""
    a, n = graph.inputs[0], graph.outputs[0].channels
    if len(a.shape) != 2:
        return None
    m, k = a.shape
    if max(m, n) <= GROUP and k >= MIN_LENGTH:
        return SplitSums(engine, graph)
    if m >= MIN_LENGTH and k <= 2 * TILE and GROUP * n <= TILE:
        return GroupedRows(engine, graph)
    return None


class SplitSums(Executable):
    """A few long sums, each as several side by side, since the array loads one column as slowly as 16."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        (m, k), n = graph.inputs[0].shape, graph.outputs[0].channels
        self._padding = round_up(k, GROUP * TILE) - k
        self._reshaped = _resized(engine, graph, GROUP * m, (k + self._padding) // GROUP, GROUP * n, RAW_SUMS)

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        (a, b), (out,) = inputs, outputs
        left, right = self._split(a), self._split(values_of(b).T)
        sums = np.empty((len(left), len(right)), INT32)
        self._reshaped.run([left, right.T], [sums])
        totals = sums.reshape(len(a), GROUP, -1, GROUP).trace(axis1=1, axis2=3)
        apply_epilogue(totals, self.graph.operations[0].layer.epilogue, out)

    def _split(self, rows: np.ndarray) -> np.ndarray:
        return np.pad(rows, ((0, 0), (0, self._padding))).reshape(GROUP * len(rows), -1)


class GroupedRows(Executable):
    """Short rows, several as one against copies of B on a diagonal, since any row takes a whole cycle."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        super().__init__(graph)
        (m, k), n = graph.inputs[0].shape, graph.outputs[0].channels
        epilogue = graph.operations[0].layer.epilogue
        repeated = epilogue.for_columns(np.arange(GROUP * n) % n)
        self._as_given = FpgaExecutable(engine, graph)
        self._reshaped = _resized(engine, graph, m // GROUP, GROUP * k, GROUP * n, repeated)
        self._last_rows = _resized(engine, graph, m % GROUP, k, n, epilogue) if m % GROUP else None

    def run(self, inputs: Sequence[Any], outputs: Sequence[np.ndarray]) -> None:
        (a, b), (out,) = inputs, outputs
        if not (a.flags.c_contiguous and out.flags.c_contiguous):
            self._as_given.run(inputs, outputs)
            return
        rows = len(a) // GROUP
        diagonal = np.kron(np.eye(GROUP, dtype=b.dtype), values_of(b))
        self._reshaped.run(
            [a[: GROUP * rows].reshape(rows, -1), diagonal], [out[: GROUP * rows].reshape(rows, -1)]
        )
        if self._last_rows:
            self._last_rows.run([a[GROUP * rows :], b], [out[GROUP * rows :]])


def _resized(engine: MatmulEngine, graph: Graph, m: int, k: int, n: int, epilogue: Epilogue) -> Executable:
    """A product of the same types, with other sizes."""
    a, b = graph.inputs
    return FpgaExecutable(engine, product_graph((m, k), a.dtype, n, b.dtype, epilogue))
