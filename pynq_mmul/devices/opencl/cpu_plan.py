"""How the CPU kernel cuts a product into tasks, which its workers share."""

from typing import NamedTuple

import numpy as np

from ...graph.epilogue import LIMITS
from .runtime import Runtime, ceil_div, round_up, sign_bit

GROUP_BYTES = 1 << 17  # of B's panels that a task uses: they stay in the second-level cache
FEW_ROWS = 100  # of A. With fewer, packing B outweighs multiplying, and is quicker in wider groups
FEW_ROWS_GROUP_BYTES = 4 * GROUP_BYTES
SCRATCH_ALIGNMENT = 128  # a pair of cache lines, so that workers share none
COUNTER_STEP = SCRATCH_ALIGNMENT // 4  # in words
MIN_NARROW_K = 16

# Work is counted in multiply instructions, of which a core does one or two a cycle.
TASK_WORK = 1 << 14
MIN_WORKER_WORK = 1 << 15  # less is done before another thread has woken
VECTOR_OVERHEAD_WORK = 8  # for each vector of results: its store, and the loops around it
PACKING_ROWS_PER_DEPTH = 4  # packing B costs about as much as this many more rows of A, times the depth


class Vectors(NamedTuple):
    """How cpu_matmul.cl uses one set of vector instructions."""

    lanes: int  # 32-bit sums in a vector
    tile_vectors: int  # a tile of sums is this many vectors wide
    tile_rows: int
    depth: int  # the products that one instruction adds to each lane
    narrow_columns: int  # up to here, plain dot products beat tiles that are mostly padding
    cpu_flag: str | None  # what Linux lists if the processor has the instructions

    @property
    def panel_columns(self) -> int:
        return self.lanes * self.tile_vectors

    def line_bytes(self, k: int) -> int:
        """A packed column of B: its padded values, and their sum."""
        value_bytes = 1 if self.depth == 4 else 2
        return round_up(k, 4) * value_bytes + 4

    def is_narrow(self, b_shape: tuple[int, ...]) -> bool:
        """Whether B is multiplied by dot products, which need its columns to be contiguous."""
        k, n = b_shape[-2:]
        is_stack = len(b_shape) > 2  # which lies by rows
        return k >= MIN_NARROW_K and n <= (1 if is_stack else self.narrow_columns)


class Product(NamedTuple):
    """All that a plan depends on. The shapes are those of two matrices, or of two stacks."""

    a_shape: tuple[int, ...]
    b_shape: tuple[int, ...]
    a_type: np.dtype
    b_type: np.dtype
    b_by_columns: bool
    b_packed: bool
    shift: int
    result_type: np.dtype


class Plan(NamedTuple):
    """A launch, as cpu_matmul.cl takes it. A task is some rows by a group of panels, or whole matrices."""

    matrices: int
    m: int
    k: int
    n: int
    b_by_columns: bool
    b_packed: bool
    narrow: bool
    a_sign: int
    b_sign: int
    shift: int
    low: int
    high: int
    workers: int
    scratch_bytes: int  # for each worker: a group of panels, and a tile's rows of A
    group_panels: int
    task_rows: int
    task_matrices: int
    tasks: int

    def as_words(self) -> np.ndarray:
        """The struct, followed by zeros for the counter of workers and for each worker's counter of tasks."""
        words = np.zeros(COUNTER_STEP * (2 + self.workers), np.int32)
        words[: len(self)] = self
        return words


def plan_product(product: Product, vectors: Vectors, runtime: Runtime) -> Plan:
    matrices = product.a_shape[0] if len(product.a_shape) > 2 else 1
    m, k = product.a_shape[-2:]
    n = product.b_shape[-1]

    row_work = ceil_div(n, vectors.lanes) * (k // vectors.depth + VECTOR_OVERHEAD_WORK)
    packing_rows = 0 if product.b_packed else PACKING_ROWS_PER_DEPTH * vectors.depth
    work = matrices * (m + packing_rows) * row_work
    workers = max(1, min(runtime.compute_units, work // MIN_WORKER_WORK))

    panels = ceil_div(n, vectors.panel_columns)
    panel_bytes = vectors.panel_columns * vectors.line_bytes(k)
    group_bytes = GROUP_BYTES if product.b_packed or m > FEW_ROWS else FEW_ROWS_GROUP_BYTES
    most_panels = max(1, min(group_bytes, runtime.buffer_bytes // 2) // panel_bytes)
    # Workers that share a wide product by columns never pack the same panel twice.
    group_panels = _even_share(panels, most_panels, multiple=workers if matrices * m < n else 1)
    groups = ceil_div(panels, group_panels)

    task_rows = round_up(ceil_div(TASK_WORK * groups, row_work), vectors.tile_rows)
    task_matrices = max(1, task_rows // m)
    tile_bytes = vectors.tile_rows * vectors.line_bytes(k)
    scratch_bytes = round_up(group_panels * panel_bytes + tile_bytes, SCRATCH_ALIGNMENT)
    low, high = LIMITS[product.result_type]
    return Plan(
        matrices=matrices,
        m=m,
        k=k,
        n=n,
        b_by_columns=product.b_by_columns,
        b_packed=product.b_packed,
        narrow=vectors.is_narrow(product.b_shape),
        a_sign=sign_bit(product.a_type),
        b_sign=sign_bit(product.b_type),
        shift=product.shift,
        low=low,
        high=high,
        workers=max(1, min(workers, runtime.buffer_bytes // scratch_bytes)),
        scratch_bytes=scratch_bytes,
        group_panels=group_panels,
        task_rows=task_rows,
        task_matrices=task_matrices,
        tasks=ceil_div(matrices, task_matrices) * groups * ceil_div(m, task_rows),
    )


def _even_share(total: int, most: int, multiple: int) -> int:
    """The size of equal shares of at most `most`, as few as can be if their number is a `multiple`."""
    return ceil_div(total, round_up(ceil_div(total, most), multiple))
