"""Times the command line's CSV reader and writer beside NumPy's: benchmark_files.py [ROWS [COLUMNS]]"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pynq_mmul.cli.matrix_files import read_matrix, write_matrix
from pynq_mmul.measure.timer import best_seconds
from pynq_mmul.support.table import Table

FAULTY = "uint8, error in the last row"
Call = Callable[[], object]


def quietly(call: Call) -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        call()


def refused(call: Call) -> None:
    """For a faulty file, whose time is that of finding the fault."""
    try:
        call()
    except ValueError:
        return
    raise SystemExit("a faulty file was read without an error")


def add_row(table: Table, job: str, ours: Call, numpys: Call) -> None:
    seconds = best_seconds({"ours": partial(quietly, ours), "NumPy": numpys}, quick=True)
    own, peer = seconds["ours"], seconds["NumPy"]
    table.add(job, f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.1f}")


def files_to_read(path: Path, matrix: np.ndarray, grid: np.ndarray) -> Iterator[tuple[str, dict[str, Any]]]:
    """Writes each kind of file in turn, and gives the options with which np.loadtxt reads it fastest."""
    write_matrix(matrix, path)
    plain = path.read_bytes()
    integers = {"delimiter": ",", "dtype": np.uint8}
    yield "uint8", integers
    path.write_bytes(b"Matrix A\r\n" + plain.replace(b"\n", b"\r\n"))
    yield "uint8, title and CRLF", {**integers, "skiprows": 1}
    path.write_bytes(plain[:-1] + b"x\n")
    yield FAULTY, integers
    path.write_bytes(plain.replace(b"\n", b",\n\n"))
    yield "uint8, trailing commas, blank rows", {**integers, "usecols": range(matrix.shape[1])}
    write_matrix(matrix.view(np.int8), path)
    yield "int8", {**integers, "dtype": np.int8}
    write_matrix(grid, path)
    yield "float32", {"delimiter": ","}


def main(rows: int = 4096, columns: int = 4096) -> None:
    rng = np.random.default_rng(0)
    matrix = rng.integers(0, 256, (rows, columns), np.uint8)
    grid = rng.standard_normal((rows, columns), np.float32)
    result = rng.integers(-300_000, 300_000, (rows, columns), np.int32)
    title = f"{rows}x{columns} CSV, seconds measured on this host, NumPy {np.__version__}"
    table = Table(title, ["Job", "pynq-mmul", "np.loadtxt or np.savetxt", "Speed-up"])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "matrix.csv")
        for kind, options in files_to_read(path, matrix, grid):
            ours: Call = partial(read_matrix, path)
            numpys: Call = partial(np.loadtxt, path, **options)
            if kind == FAULTY:
                ours, numpys = partial(refused, ours), partial(refused, numpys)
            add_row(table, f"read {kind}", ours, numpys)
        for array, style in (matrix, "%d"), (result, "%d"), (grid, "%.9g"):
            numpys = partial(np.savetxt, path, array, fmt=style, delimiter=",")
            add_row(table, f"write {array.dtype}", partial(write_matrix, array, path), numpys)
    print(table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
