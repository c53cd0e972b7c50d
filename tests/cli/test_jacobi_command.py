"""`pynq-mmul jacobi`."""

import io
import re

import numpy as np
import pytest

from pynq_mmul.cli.main import main
from tests.devices.checks import ordinary_field, reference_sweeps
from tests.reference import direct_poisson


@pytest.fixture
def jacobi(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        return main(["jacobi", "--device", "numpy", *line.split()]), *capsys.readouterr()

    return run


def test_files_in_and_the_same_bits_out(jacobi, rng):
    u, f = ordinary_field(rng, (2, 6, 9))
    np.savetxt("u.csv", u, delimiter=",")
    np.save("f.npy", f)
    expected, _ = reference_sweeps(u, f / 4, 5)
    status, out, err = jacobi("u.csv -f f.npy --spacing 0.5 --iterations 5")
    assert status == 0 and "6x9 grid, 5 sweeps" in err
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(out), np.float32, delimiter=","), expected)
    assert jacobi("u.csv -f f.npy --h 0.5 --iterations 5 -o out.npy")[:2] == (0, "")
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_fixed_cells_from_a_file_in_float64(jacobi, rng):
    u, fixed = rng.random((12, 9)), rng.random((12, 9)) < 0.2
    np.save("u.npy", u)
    np.savetxt("mask.csv", fixed, "%d", ",")
    status, out, err = jacobi("u.npy --fixed mask.csv --dtype float64")
    assert status == 0 and re.search(r"error \S+, converged", err)
    assert np.abs(np.loadtxt(io.StringIO(out), delimiter=",") - direct_poisson(u, fixed=fixed)).max() < 1e-12


def test_built_in_problems(jacobi, tmp_path):
    assert jacobi("--size 21 -o plate.npy")[0] == 0
    assert np.load("plate.npy")[10, 10] == pytest.approx(0.25, abs=1e-5)  # the four edges' plates add up to 1
    assert jacobi("--problem dipole --size 9x15 --tol 1e-6 -o dipole.npy")[0] == 0
    dipole = np.load("dipole.npy")
    assert dipole.max() > 0.2 and np.allclose(dipole, -dipole[:, ::-1], atol=1e-6)
    status, _, err = jacobi("--problem sine --size 17x33 --plot sine.png")
    assert status == 0 and float(err.split("exact solution: ")[1].split()[0]) < 0.003
    assert (tmp_path / "sine.png").read_bytes().startswith(b"\x89PNG")


def test_not_converging_has_its_own_status_and_keeps_the_result(jacobi):
    status, out, err = jacobi("--tol 1e-6 --iterations 10")
    assert (status, len(out.splitlines())) == (3, 64)
    assert "did not converge" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--size 2", "at least 3x3"),
        ("--size 9999999", "GiB"),
        ("--tol -1", "tol must be"),
        ("--spacing 2", "go with a grid file"),
        ("good.npy --problem sine", "cannot go with good.npy"),
        ("good.npy -f wide.npy", "good.npy and wide.npy: f must have the grid's shape"),
        ("good.npy -f nan.npy", "nan.npy: row 1, column 1 of the grid: nan"),
        ("good.npy --fixed nan.npy", "nan.npy: row 1, column 1 of the grid: nan is neither"),
        ("good.npy --fixed wide.npy", "good.npy and wide.npy: fixed must have the grid's shape"),
        ("--fixed good.npy", "go with a grid file"),
        ("--plot plot.txt", "must end in"),
        ("--plot absent/plot.png", "does not exist"),
    ],
)
def test_bad_input_is_refused(jacobi, line, message):
    for name, grid in {"good": np.eye(3), "wide": np.eye(3, 4), "nan": np.eye(3) * np.nan}.items():
        np.save(name, grid)
    status, out, err = jacobi(line)
    assert (status, out) == (2, "")
    assert message in err


def test_the_benchmark_gives_the_rate_beside_the_peak(capsys):
    assert main(["bench", "jacobi", "--quick", "--config", "small"]) == 0
    report = capsys.readouterr().out
    assert "simulated" in report and "% of peak" in report
    assert "| 6 updates a cycle" in report  # small has 3 stages of 2 lanes


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("poisson --device c", "PyAMG"),
        pytest.param("poisson --device rtl --config small", "Weak scaling", marks=pytest.mark.slow),
        ("solve --device numpy", "diverges"),
    ],
)
def test_the_benchmarks_of_whole_solves_find_right_answers(capsys, line, words):
    assert main(["bench", "--quick", *line.split()]) == 0
    assert words in capsys.readouterr().out
