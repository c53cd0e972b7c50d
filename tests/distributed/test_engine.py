"""Follows docs/pipes.md in a copy of the source, and runs the engine that it adds."""

import os
import re
import shutil
import subprocess
import textwrap

import numpy as np
import pytest

from pynq_mmul import DeviceError
from pynq_mmul.distributed.engine import EngineCall
from pynq_mmul.hardware.jobs.jacobi import JACOBI
from tests.hdl import ROOT

PRELUDE = """
import numpy as np, pytest, pynq_mmul as pm
from pynq_mmul.distributed.engine import EngineCall
from pynq_mmul.hardware.jobs.automaton import AUTOMATON

def call(generations, **counts):
    words = dict.fromkeys(["to_previous", "from_previous", "to_next", "from_next"], generations) | counts
    job = AUTOMATON.job(rule=170, generations=generations)  # each cell takes the state of the one above
    return lambda rank: EngineCall(job, np.full(16, rank, "u1"), 16 * generations, **words)
"""


def steps(language):
    blocks = re.findall(rf"```{language}\n(.*?) *```", (ROOT / "docs" / "pipes.md").read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]


def insert(path, before, text):
    source, count = re.subn(before, lambda found: found[1] + text, path.read_text(), count=1, flags=re.DOTALL)
    assert count
    path.write_text(source)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs commands in the copy, once the engine has been added there."""
    copy = tmp_path_factory.mktemp("source")
    for folder in ("pynq_mmul", "hls", "rtl", "overlays", "scripts", "examples", "docs", "tests"):
        shutil.copytree(ROOT / folder, copy / folder)

    def run(commands, **options):
        environment = os.environ | {"PYTHONPATH": str(copy), "MPIEXEC_TIMEOUT": "200"}
        done = subprocess.run(
            ["sh", "-ec", commands], cwd=copy, env=environment, text=True, capture_output=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return copy

    run(steps("sh")[0])
    size, job, engine = (step.removeprefix("+") for step in steps("diff"))
    insert(copy / "pynq_mmul/hardware/config.py", r"(class Engines:.*?\n)(?=\n\n)", size)
    insert(copy / "pynq_mmul/hardware/engines.py", r"(from \.config import .*?\n)", job)
    insert(copy / "pynq_mmul/hardware/engines.py", r"(\nENGINES = \(.*?\n)(?=\))", engine)
    return run


@pytest.mark.slow
def test_rule_30_on_three_boards(shell):
    history = np.load(shell(steps("sh")[1]) / "history.npy")
    cells = np.arange(384) == 128
    for generation in history:
        cells = np.roll(cells, 1) ^ (cells | np.roll(cells, -1))
        assert np.array_equal(generation, cells)
    assert len(history) == 300


@pytest.mark.slow
def test_noise_and_wrong_counts(shell):
    program = """
with pm.cluster(3, "automaton", "10g", "hls") as ring:
    for odd, message in (
        (call(9, to_next=8), "ranks 1 and 2 disagree.*sends it 8 words and expects 9"),
        (lambda rank: EngineCall(AUTOMATON.job(generations=0)), "rank"),
    ):
        with pytest.raises(pm.DeviceError, match=message):
            ring.run_engine([call(9)(0), odd(1), call(9)(2)])
    ring.simulation.set_noise(0.1, 0.1)
    assert [out[-1] for out in ring.run_engine(map(call(128), range(3)))] == [1, 2, 0]
    assert ring.allreduce([1, 2, 3]) == [6] * 3
with pytest.raises(ValueError, match="only the HLS form"):
    pm.cluster(2, "automaton")
"""
    shell("python -", input=PRELUDE + program)


def test_other_engines_have_no_pipes(ring_of):
    with pytest.raises(DeviceError, match="no engine with pipes for jacobi"):
        ring_of(2).run_engine([EngineCall(JACOBI.job())] * 2)


@pytest.mark.slow
def test_under_mpi(shell):
    program = """
from pynq_mmul import mpi
comm = mpi.offload(mpi.MPI.COMM_WORLD, "hls", "automaton")
assert mpi.run_engine(comm, call(128)(comm.rank))[-1] == 1 - comm.rank
"""
    shell("cat > ranks.py; mpiexec -n 2 python -m mpi4py ranks.py", input=PRELUDE + program)


@pytest.mark.exhaustive
def test_its_test_bench_passes_with_amds_integers(shell):
    program = """
import pathlib
from tests.ip.test_hls_test_bench import run_test_bench
assert "pass two generations" in run_test_bench("automaton", pathlib.Path("bench").absolute())
"""
    shell("python -", input=program)


def test_the_block_design_joins_the_streams(shell):
    program = """
import pathlib, tempfile, pytest
from tests.flow.recorded_design import recorded_design
from tests.flow.workshop import Workshop
with pytest.MonkeyPatch.context() as monkeypatch:
    workshop = Workshop(pathlib.Path(tempfile.mkdtemp(dir=".")).absolute(), monkeypatch)
    assert workshop.build("--config", "automaton") == 0
design = recorded_design(workshop)
for side in ("previous", "next"):
    assert design.driver(f"net/to_{side}") == f"mmul/to_{side}"
    assert design.driver(f"mmul/from_{side}") == f"net/from_{side}"
    assert design.pins[f"mmul/to_{side}"].width == design.pins[f"net/from_{side}"].width == 64
"""
    shell("python -", input=program)
