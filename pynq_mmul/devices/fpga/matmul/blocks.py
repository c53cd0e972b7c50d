"""Blocks: the pieces of a call that are small enough for the staging buffers. Each is one start.

A product is cut across its stack, its columns and its rows. Any other graph is cut across its batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from ....graph.batches import batched_tensors, with_batch
from ....graph.epilogue import INT32
from ....graph.graph import Graph, Operation
from ....graph.layers import Product
from ....graph.tensor import Tensor
from ....hardware.config import Engines
from ....hardware.jobs.matmul import TILE
from ....hardware.registers import BEAT_BYTES
from ...host import as_slices
from .jobs import round_up
from .planner.product_cuts import cut_product

MAX_MACS_PER_PROGRAM = 1 << 40  # which bounds its steps
LARGEST_TENSORS_PER_BUDGET = 4  # a network's tensors are many, but few of them pass through the host

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Block:
    """A smaller graph, and the piece of each of the call's inputs and outputs that it takes."""

    graph: Graph
    indices: Sequence[Index]


def batch_blocks(graph: Graph, budget: int) -> list[Block]:
    arguments, batch = [*graph.inputs, *graph.outputs], graph.operations[0].output.shape[0]
    largest = max(tensor.base.pixels * round_up(tensor.base.channels, TILE) for tensor in graph.tensors())
    images = LARGEST_TENSORS_PER_BUDGET * budget * batch // largest
    if images >= batch or not (batched := batched_tensors(graph)):
        return [Block(graph, [() for _ in arguments])]

    @cache
    def resized(count: int) -> Graph:
        return with_batch(graph, batched, count)

    return [
        Block(
            resized(run.stop - run.start), [(run,) if tensor.base in batched else () for tensor in arguments]
        )
        for run in as_slices(batch, images)
    ]


def product_blocks(
    engines: Engines, graph: Graph, staged: Sequence[bool], b_stays: bool, budget: int
) -> list[Block]:
    """`staged` says which of A, B and the result are copied. Each copy takes `budget` bytes at most."""
    (operation,), (a, _) = graph.operations, graph.inputs
    count, m, n = a.pixels // a.shape[-2], a.shape[-2], operation.output.channels
    matrices, rows, columns = _block_sizes(engines, operation, staged, b_stays, budget)
    if matrices >= count and rows >= m and columns >= n:
        return [Block(graph, [(), (), ()])]

    @cache
    def resized(count: int, m: int, first_column: int, end_column: int) -> Graph:
        return _product_piece(operation, count, m, slice(first_column, end_column))

    blocks, whole = [], slice(None)
    for stack, band, run in product(as_slices(count, matrices), as_slices(n, columns), as_slices(m, rows)):
        piece = resized(stack.stop - stack.start, run.stop - run.start, band.start, band.stop)
        leading = (stack,) if len(a.shape) == 3 else ()
        b_index = (band, whole) if _layer_of(operation).transposed else (whole, band)
        blocks.append(Block(piece, [(*leading, run), (*leading, *b_index), (*leading, run, band)]))
    return blocks


def _block_sizes(
    engines: Engines, operation: Operation, staged: Sequence[bool], b_stays: bool, budget: int
) -> tuple[int, int, int]:
    """The most matrices of the stack, rows and columns that a block may have."""
    stages_a, stages_b, stages_out = staged
    layer, m, itemsize = _layer_of(operation), operation.input.shape[-2], operation.output.dtype.itemsize
    padded_k = round_up(layer.channels, TILE)

    columns = layer.columns
    if not b_stays:
        column_bytes = max(padded_k if stages_b else 0, min(m, BEAT_BYTES) * itemsize)
        columns = min(columns, max(TILE, budget // column_bytes // TILE * TILE))
    padded_columns = round_up(columns, TILE)

    row_bytes = [1, padded_k if stages_a else 0, padded_columns * itemsize if stages_out else 0]
    cuts = cut_product(engines, layer, operation.input.shape, b_stays)
    if len(cuts.depths) > 1:  # partial sums pass through memory
        row_bytes.append(INT32.itemsize * min(padded_columns, round_up(len(cuts.columns[0]), TILE)))
    rows = max(1, min(budget // max(row_bytes), MAX_MACS_PER_PROGRAM // (layer.channels * columns)))

    matrices = rows // m if columns == layer.columns else 1
    if stages_b:
        matrices = min(matrices, budget // (padded_k * padded_columns))
    if BEAT_BYTES <= rows < m:  # so that rows of any length begin on a beat
        rows -= rows % BEAT_BYTES
    return max(1, matrices), rows, columns


def _product_piece(operation: Operation, count: int, m: int, columns: slice) -> Graph:
    whole, (a, b) = _layer_of(operation), operation.inputs
    k, n = whole.channels, columns.stop - columns.start
    layer = replace(whole, columns=n, epilogue=whole.epilogue.for_columns(columns))
    stack = (count,) if len(a.shape) == 3 else ()
    left = Tensor((*stack, m, k), a.dtype, a.name)
    right = Tensor((*stack, n, k) if layer.transposed else (*stack, k, n), b.dtype, b.name)
    output = Tensor((*stack, m, n), operation.output.dtype, operation.output.name)
    return Graph([left, right], [Operation(layer, left, output, right=right)], [output])


def _layer_of(operation: Operation) -> Product:
    assert isinstance(operation.layer, Product)
    return operation.layer
