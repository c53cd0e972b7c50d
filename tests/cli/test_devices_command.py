import os
import re
import subprocess
import sys

import pytest

from pynq_mmul.cli.main import main
from pynq_mmul.device_table import DEVICES, Device
from tests.hdl import ROOT


def states(report):
    return dict(re.findall(r"^\| (\S+) +\| (ready|cannot run) ", report, re.MULTILINE))


def devices_without(module, **environment):
    script = (
        f"import sys; sys.modules[{module!r}] = None; from pynq_mmul.cli.main import main; main(['devices'])"
    )
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, check=True
    ).stdout


def test_every_device_is_listed(capsys):
    assert main(["devices"]) == 0
    report = capsys.readouterr().out
    ready = dict.fromkeys(["hls", "rtl", "opencl:0", "c", "numpy"], "ready")
    assert states(report).items() >= {**ready, "fpga": "cannot run"}.items()
    assert "Portable Computing Language" in report and "fpga cannot run:\n  pynq finds no FPGA" in report


def test_a_device_added_to_the_table_shows_up_everywhere(capsys, monkeypatch):
    monkeypatch.setitem(DEVICES, "abacus", Device("abacus", "beads", "blas"))
    assert main(["devices"]) == 0
    assert states(capsys.readouterr().out)["abacus"] == "ready"
    assert main(["compare", "--size", "3", "3", "3", "--config", "small"]) == 0
    assert re.search(r"^\| abacus +\| exact", capsys.readouterr().out, re.MULTILINE)
    with pytest.raises(SystemExit):
        main(["matmul", "--help"])
    assert "abacus" in capsys.readouterr().out


def test_a_device_that_cannot_compile_is_not_ready(capsys, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-Dkernel=out_of_order")
    main(["devices"])
    report = capsys.readouterr().out
    assert states(report)["opencl:0"] == "cannot run" and "out_of_order" in report


@pytest.mark.parametrize(
    ("function", "named"),
    [("Program.build", "(Portable Computing Language)"), ("get_platforms", "pocl driver")],
)
def test_a_driver_that_crashes_is_named(capsys, monkeypatch, tmp_path, function, named):
    (tmp_path / "sitecustomize.py").write_text(
        "import pyopencl\nfrom signal import *\n"
        f"pyopencl.{function} = lambda *_: (signal(SIGBUS, SIG_DFL), raise_signal(SIGBUS))"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    assert main(["devices"]) == 0
    report = capsys.readouterr().out
    assert f"{named} crashed (Bus error)" in report and states(report)["numpy"] == "ready"


def test_host_devices_need_no_pynq():
    report = devices_without("pynq")
    assert [name for name, state in states(report).items() if state == "ready"] == ["c", "opencl:0", "numpy"]
    assert "the hls device needs the pynq package" in report


def test_missing_tools_come_with_advice():
    report = devices_without("pyopencl", CC="no-such-cc", CXX="no-such-cxx")
    assert [name for name, state in states(report).items() if state == "ready"] == ["numpy"]
    assert all(advice in report for advice in ("'.[opencl]'", "apt install gcc", "g++"))


def test_a_missing_driver_comes_with_advice(tmp_path):
    report = devices_without("pynq", OCL_ICD_VENDORS=str(tmp_path))
    assert states(report)["opencl:cpu"] == "cannot run" and "apt install pocl-opencl-icd" in report
