"""The host's passes over a grid: a band of rows at a time, and on several cores if the grid is large."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np

from ..host import as_slices, largest_size

# A band stays in the second-level cache from one NumPy call to the next, and is worth the calls' overhead.
BAND_CELLS = 1 << 17
MIN_THREADED_CELLS = 1 << 21
MAX_THREADS = 6  # these use up the memory's speed

Result = TypeVar("Result")


def for_each_band(shape: tuple[int, ...], work: Callable[[slice], Result]) -> list[Result]:
    """Calls `work` on each band's rows, with NumPy's warnings off. Results and errors stay in order."""
    rows, columns = shape
    threads = min(os.cpu_count() or 1, MAX_THREADS) if rows * columns >= MIN_THREADED_CELLS else 1
    # Threads queue for the interpreter's lock between NumPy's calls, so more of them need larger bands.
    band_cells = BAND_CELLS * 2 ** max(threads - 3, 0)
    bands = as_slices(rows, band_cells // columns)

    def do(part: slice) -> list[Result]:
        with np.errstate(all="ignore"):
            return [work(band) for band in bands[part]]

    if threads == 1:
        return do(slice(None))
    pool = _pool(os.getpid(), threads)
    futures = []
    try:
        for part in as_slices(len(bands), -(-len(bands) // threads)):
            futures.append(pool.submit(do, part))
        return [result for future in futures for result in future.result()]
    finally:
        wait(futures)  # after an error or Ctrl-C, no thread may go on writing to a device's memory


def copy_rows(target: np.ndarray, values: np.ndarray) -> None:
    """`target[...] = values`. Most of the time goes to touching new memory, which threads can share."""
    for_each_band(target.shape, lambda rows: np.copyto(target[rows], values[rows], casting="same_kind"))


def neighbour_sums(values: np.ndarray) -> np.ndarray:
    """N + W + S + E in the inner rows. The end columns' sums mean nothing: flat arrays are much quicker."""
    cells, columns = values.ravel(), values.shape[1]
    pairs = cells[: 1 - columns] + cells[columns - 1 :]  # a cell's S + E is also another's N + W
    return (pairs[: -1 - columns] + pairs[columns + 1 :]).reshape(-1, columns)


def largest_in(values: np.ndarray) -> float:
    """The largest absolute value in a grid, or NaN if there is one."""
    return float(np.max(for_each_band(values.shape, lambda rows: largest_size(values[rows])), initial=0))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "pynq_mmul grid")
