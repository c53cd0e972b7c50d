"""Builds the package and installs it as users do. One file, so that all of its tests share the builds."""

import io
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from .installation import CHECKOUT, Installation, run, set_writable

pytestmark = pytest.mark.slow

KRIA_SETUPTOOLS, KRIA_PIP = "setuptools==59.6.0", "pip==22.0.2"
CARRIED = ("hls", "rtl", "scripts", "overlays", "notebooks")
LITTER = [
    "overlays/kv260/mmul.bit",
    "overlays/kv260/mmul.hwh",
    "scripts/vivado.log",
    "scripts/.Xil/stub.v",
    "rtl/mmul_top.sv~",
    "hls/a.out",
    "notebooks/run.vcd",
    "notebooks/.ipynb_checkpoints/draft-checkpoint.ipynb",
    "pynq_mmul/__pycache__/gone.cpython-311.pyc",
    "build/lib/pynq_mmul/deleted_since_the_last_build.py",
]


@pytest.fixture(scope="module")
def public():
    """A folder that every user can read, which pytest's own are not."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="pynq_mmul_install_") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(CHECKOUT / "examples", folder / "examples", copy_function=shutil.copyfile)
        (folder / "examples").chmod(0o755)
        yield folder
        for environment in folder.glob("*/venv"):
            set_writable(environment, True)
    os.umask(mask)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a new repository and then littered as a used checkout is."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    run(*git, "init", cwd=folder)
    run(*git, "--work-tree", CHECKOUT, "add", "--all", cwd=folder)
    run(*git, "commit", "--message", "Working tree", cwd=folder)
    run(*git, "reset", "--hard", cwd=folder)
    for name in LITTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def build(kind, source):
    run(
        sys.executable,
        "-m",
        "build",
        "--installer=uv",
        f"--{kind}",
        "--outdir",
        source / "dist" / kind,
        source,
    )
    (product,) = (source / "dist" / kind).iterdir()
    return product


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def wheel(repository):
    return build("wheel", repository)


@pytest.fixture(scope="module")
def laptop(public, wheel):
    """The wheel, on the newest Python that pynq supports."""
    installation = Installation(public / "laptop", "3.12")
    installation.install(wheel)
    installation.hand_to_ordinary_user()
    return installation


@pytest.fixture(scope="module")
def kria(public, repository):
    """The Git URL, installed by a Kria's old pip among a Kria's packages."""
    installation = Installation(public / "kria", "3.10", system_packages=[KRIA_SETUPTOOLS])
    installation.install("-r", CHECKOUT / "scripts" / "board_packages.txt", KRIA_SETUPTOOLS, KRIA_PIP)
    installation.versions_before = installation.versions()
    run(installation.python, "-m", "pip", "install", f"git+{repository.as_uri()}")
    installation.hand_to_ordinary_user()
    return installation


@pytest.fixture(scope="module")
def without_pynq(public, wheel):
    """It stays with the user who runs the tests, who can read the OpenCL driver."""
    installation = Installation(public / "without_pynq", "3.13")
    installation.install(f"{wheel}[opencl]")
    return installation


@pytest.fixture(params=["laptop", "kria"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def operands(public):
    return [public / "examples" / name for name in ("A.csv", "B.csv")]


def read_csv(source):
    return np.loadtxt(source, delimiter=",", ndmin=2)


def assert_is_the_product(printed, operands):
    a, b = map(read_csv, operands)
    np.testing.assert_array_equal(read_csv(io.StringIO(printed)), a @ b // 256)


def sources_by_installed_name(repository):
    """Every committed source. The shell scripts and their lists of packages serve only a checkout."""
    names = run("git", "ls-files", "pynq_mmul", *CARRIED, cwd=repository).stdout.splitlines()
    return {
        name if name.startswith("pynq_mmul/") else f"pynq_mmul/carried/{name}": (
            repository / name
        ).read_bytes()
        for name in names
        if Path(name).suffix not in ("", ".txt")
    }


def test_the_wheel_holds_every_source_and_nothing_else(repository, wheel):
    packed = {name: data for name, data in contents(wheel).items() if ".dist-info/" not in name}
    sources = sources_by_installed_name(repository)
    assert packed.keys() == sources.keys(), "a new kind of source needs its suffix in setup.py"
    assert packed == sources


def test_the_sdist_builds_the_same_wheel(repository, wheel, tmp_path):
    with tarfile.open(build("sdist", repository)) as archive:
        archive.extractall(tmp_path, filter="data")
    (unpacked,) = tmp_path.iterdir()
    assert not [name for name in LITTER if (unpacked / name).exists()]
    assert contents(build("wheel", unpacked)) == contents(wheel)


def test_a_krias_old_setuptools_installs_every_source(repository, kria):
    (packages,) = kria.folder.glob("lib/*/site-packages")
    assert not [name for name in sources_by_installed_name(repository) if not (packages / name).is_file()]


def test_the_user_runs_the_installed_copy_and_cannot_write_to_it(installed):
    code = "import os, pynq_mmul; print(path := pynq_mmul.__path__[0], os.access(path, os.W_OK), sep='\\n')"
    path, writable = installed.run("python", "-c", code).stdout.splitlines()
    assert Path(path).is_relative_to(installed.folder)
    assert writable == "False"


def test_the_main_job_runs_on_the_simulated_board(installed, operands):
    done = installed.run("pynq-mmul", "matmul", *operands)
    assert_is_the_product(done.stdout, operands)
    assert "simulated Kria, kv260 HLS" in done.stderr
    assert "Warning" not in done.stderr


def test_pynq_delivers_the_notebooks(installed):
    installed.run("pynq", "get-notebooks", "pynq_mmul", "--ignore-overlays")
    delivered = installed.home / "pynq-notebooks" / "pynq_mmul"
    notebooks = {path.name: path.read_bytes() for path in (CHECKOUT / "notebooks").glob("*.ipynb")}
    assert notebooks
    assert {path.name: path.read_bytes() for path in delivered.glob("*.ipynb")} == notebooks


def test_installing_on_a_kria_replaces_no_package(kria):
    assert kria.versions().items() > kria.versions_before.items()


def test_the_extras_would_replace_no_package_on_a_kria(kria, wheel, tmp_path):
    """uv plans for the Kria's processor. As pip does, it keeps what is there until something needs more."""
    before, plan = kria.versions_before, tmp_path / "plan.txt"
    plan.write_text("".join(f"{name}=={version}\n" for name, version in before.items()))
    machine = ["--python", kria.python, "--python-platform=aarch64-manylinux_2_35"]
    extras = "opencl,mpi,models,plot,scipy,notebooks"
    run("uv", "pip", "compile", "-", *machine, "-o", plan, input=f"{wheel}[{extras}]")
    planned = dict(re.findall(r"^(\S+)==(\S+)", plan.read_text(), re.MULTILINE))
    assert {"pynq", "typing-extensions", "pyopencl", "mpi4py", "onnx", "scikit-learn"} <= planned.keys()
    assert (before | planned).items() >= before.items()


@pytest.mark.parametrize("unfit", ["numpy>=2", "setuptools>=82", "pycparser>=3"])
def test_no_installer_may_pick_what_breaks_pynq(laptop, wheel, unfit):
    """pynq 3.0.1 accepts each of these, and then fails."""
    done = run("uv", "pip", "compile", "-", "--python", laptop.python, input=f"{wheel}\n{unfit}", status=1)
    assert "No solution found" in done.stderr


def test_python_3_13_gets_numpy_2_and_no_pynq(without_pynq):
    versions = without_pynq.versions()
    assert int(versions["numpy"].split(".")[0]) >= 2
    assert "pynq" not in versions


ENGINES = """
import sys
import numpy as np
import pynq_mmul as pm

with pm.open(sys.argv[1]) as device:
    ramp = np.add.outer(np.arange(9.0), np.arange(12.0))  # a plane solves Laplace's equation
    start = ramp.copy()
    start[1:-1, 1:-1] = 0
    np.testing.assert_allclose(device.jacobi(start).u, ramp, atol=1e-4)

    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(20, 20)) + 40 * np.eye(20), rng.normal(size=20)
    np.testing.assert_allclose(device.solve(a, b).x, np.linalg.solve(a, b), atol=1e-9)
"""


@pytest.mark.parametrize("device", ["numpy", "c", "opencl"])
def test_host_devices_work_without_pynq(without_pynq, operands, device):
    done = without_pynq.run("pynq-mmul", "matmul", *operands, "--device", device)
    assert_is_the_product(done.stdout, operands)
    without_pynq.run("python", "-c", ENGINES, device)


@pytest.mark.parametrize("device", ["hls", "rtl"])
def test_the_simulated_board_says_what_it_needs(without_pynq, operands, device):
    done = without_pynq.run("pynq-mmul", "matmul", *operands, "--device", device, status=1)
    assert "needs the pynq package" in done.stderr
    assert "Python 3.10 to 3.12" in done.stderr
    assert "Traceback" not in done.stderr


def test_devices_tells_what_works_without_pynq(without_pynq):
    report = without_pynq.run("pynq-mmul", "devices").stdout
    states = dict(re.findall(r"^\| (\S+) +\| (ready|cannot run)", report, re.MULTILINE))
    assert [states[name] for name in ("numpy", "c", "opencl:0")] == ["ready"] * 3
    assert [states[name] for name in ("fpga", "hls", "rtl")] == ["cannot run"] * 3


def test_compare_works_without_pynq(without_pynq, operands):
    report = json.loads(without_pynq.run("pynq-mmul", "compare", *operands, "--json").stdout)
    assert {"numpy", "c", "opencl:0"} <= {each["device"] for each in report["devices"] if each["correct"]}
    assert "needs the pynq package" in report["not_run"]["hls"]
