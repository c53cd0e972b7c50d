"""`pynq-mmul jacobi` and `matmul` in every rank, against the same command in one process."""

import io
import os
import shutil
import tempfile
import tracemalloc
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np

from pynq_mmul.cli.main import main
from pynq_mmul.cli.ranks import jacobi as jacobi_ranks

from .rank import RANK, SIZE, meet

LAST = SIZE - 1
rng = np.random.default_rng(3)


@contextmanager
def own_folder(**arrays):
    """Only rank 0 has the files."""
    before, folder = os.getcwd(), tempfile.mkdtemp()
    os.chdir(folder)
    for name, array in arrays.items() if RANK == 0 else ():
        np.save(name, array)
        if array.ndim == 2:
            np.savetxt(f"{name}.csv", array, "%.17g", ",")
    yield
    os.chdir(before)
    shutil.rmtree(folder)


def run(line):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(line.split())
    result = Path("out.npy")
    written = np.load(result) if result.exists() else np.empty(0)
    result.unlink(missing_ok=True)
    return status, out.getvalue(), (written.shape, written.dtype, written.tobytes()), err.getvalue()


def alike(line, device="numpy", status=0):
    """Returns what rank 0 said."""
    *ours, said = run(f"{line} --device {device}")
    if RANK:
        assert (ours[0], ours[1], said) == (0, "", "")
    else:
        with mock.patch.dict(os.environ, PMI_SIZE="1"):
            *alone, said_alone = run(f"{line} --device numpy")
        assert ours == alone and ours[0] == status, (line, said)
        assert all(text in said for text in said_alone.splitlines() if " time" not in text), said
    meet()
    return said


def refused(line, rank, message, status=2):
    outcome = run(f"{line} --device numpy" if "--device" not in line else line)
    if RANK == 0:
        assert outcome[:2] == (status, "") and message in outcome[3], outcome
        assert outcome[3].count("\n") == 1 and (rank is None or f"error: rank {rank}: " in outcome[3])
    else:
        assert (outcome[0], outcome[1], outcome[3]) == (0, "", ""), outcome


def check_jacobi_command():
    u, f = rng.standard_normal((2, 19, 11))
    with own_folder(u=u, f=np.asfortranarray(f.astype(">f4")), one=np.array(2.0), mask=u > 1):
        for problem in ("hot-edge", "sine", "dipole", "obstacle"):
            alike(f"jacobi --problem {problem} --size 14x9 --tol 1e-4")
        alike("jacobi --size 3 --iterations 2 -o out.npy")
        alike("jacobi --size 9 --tol 1e-9 --iterations 5", status=3)
        alike("jacobi u.npy --fixed mask.npy -o out.npy")
        alike("jacobi u.csv -f one.npy --iterations 3")
        line = "jacobi u.npy -f f.npy --h 0.5 --iterations 10 -o out.npy"
        linked, unlinked = alike(line, "rtl --config small"), alike(line, "hls")
        assert RANK or (
            "over the links" in linked and "simulated cycles" in linked and "through MPI" in unlinked
        )
        with mock.patch.object(jacobi_ranks, "PLOTTED_SIDE", 8):
            assert run("jacobi u.npy --iterations 1 --plot u.png --device numpy")[0] == 0
        assert RANK or Path("u.png").read_bytes().startswith(b"\x89PNG")


def check_conduction_command():
    u, k = rng.random((2, 10 * SIZE + 2, 7))
    with own_folder(u=u, k=k, minus=-k, one=np.array(2.0), mask=u > 0.9):
        alike("jacobi u.csv --loss k.csv -f one.npy --spacing 1,2 --dtype float64")
        said = alike("jacobi u.npy --k k.npy --loss 0.5 --fixed mask.npy -o out.npy", "hls --config small")
        assert RANK or "over the links" in said
        refused("jacobi u.npy --k minus.npy", 0, "minus.npy: row 1, column 1 of the grid")


def check_matmul_command():
    a, b = rng.integers(0, 256, (2, 7, 20)), rng.integers(-128, 128, (2, 20, 5))
    with own_folder(a=a[0], b=b[0], row=a[0, 0], column=b[0, :, 0], stack_a=a, stack_b=b):
        alike("matmul a.csv b.csv --dtype int8", "hls --config small")
        for left in ("a", "row", "stack_a"):
            for right in ("b", "column", "stack_b"):
                alike(f"matmul {left}.npy {right}.npy --shift 2 -o out.npy")
        alike("matmul a.npy column.npy")


def check_no_rank_holds_the_whole_grid():
    u = np.ones((1200, 300), np.float32)
    with own_folder(u=u), redirect_stderr(io.StringIO()):
        tracemalloc.start()
        assert main(["jacobi", "u.npy", "--iterations", "2", "-o", "out.npy", "--device", "c"]) == 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 9 * u.nbytes / SIZE  # copies of a slab with its halos; the grid would add three


def check_a_command_names_the_rank_that_fails():
    u = np.ones((12, 4))
    u[11, 2] = np.inf
    with own_folder(u=u, b=np.ones((4, 2))):
        refused("jacobi u.npy", LAST, "u.npy: row 12, column 3 of the grid: inf")
        refused("jacobi u.npy -f b.npy", 0, "u.npy and b.npy: f must have the grid's shape")
        refused("jacobi absent.npy", 0, "absent.npy: No such file")
        refused("jacobi --size 9999999", None, "GiB")
        refused("jacobi --waveform run.vcd", 0, "without mpiexec")
        refused(f"jacobi --size {8 + (RANK == 1)}", 1, "but on rank 0 it is (8, 8)")
        refused(f"jacobi --device {'abacus' if RANK == 1 else 'numpy'}", 1, "unknown device")
        refused("matmul u.npy b.npy", LAST, "u.npy[11, 2]: inf does not fit")
        refused("matmul b.npy b.npy", 0, "cannot multiply")
