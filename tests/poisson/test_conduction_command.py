"""`pynq-mmul jacobi` with materials."""

import numpy as np
import pytest

from pynq_mmul.cli.main import main

from .conduction_cases import Equations


@pytest.fixture
def jacobi(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(["jacobi", "--device", "c", *line.split()]), capsys.readouterr().err)


def test_materials_are_numbers_or_files(jacobi, rng):
    u, k, loss = rng.random((3, 9, 12))
    fixed = rng.random(u.shape) < 0.1
    np.save("u.npy", u)
    np.save("loss.npy", loss)
    np.savetxt("k.csv", k, delimiter=",")
    np.savetxt("mask.csv", 255 * fixed, "%d", ",")
    for options, geometry in {
        "--k k.csv --loss 0.5 --fixed mask.csv": {"k": k, "loss": 0.5, "fixed": fixed},
        "--k 3 --loss loss.npy --spacing 2": {"k": 3, "loss": loss, "h": 2},
        "--spacing 0.1,0.3": {"h": (0.1, 0.3)},
    }.items():
        assert jacobi(f"u.npy {options} -o out.npy")[0] == 0
        assert np.abs(np.load("out.npy") - Equations(u.shape, **geometry).solve(u)).max() < 1e-6


@pytest.mark.parametrize(
    "line, message",
    [
        ("u.csv --k k.csv", "k.csv: row 2, column 3 of the grid: -1"),
        ("u.csv --loss=-2", "loss: -2.0 is negative"),
        ("u.csv --k missing.csv", "missing.csv"),
        ("u.csv --k 2 --iterations 5", "plain sweeps take no k"),
        ("--k 2", "go with a grid file"),
    ],
)
def test_bad_materials_are_named(jacobi, line, message):
    k = np.ones((4, 5))
    np.savetxt("u.csv", k, "%d", ",")
    k[1, 2] = -1
    np.savetxt("k.csv", k, "%d", ",")
    status, err = jacobi(line)
    assert status != 0 and message in err


def test_the_benchmark_finds_right_answers(capsys):
    assert main(["bench", "--quick", "conduction", "--device", "c"]) == 0
    assert "Circuit board" in capsys.readouterr().out
