import hashlib
import threading
from pathlib import Path

import numpy as np
import pytest

from pynq_mmul import MMulOverlay, selftest
from pynq_mmul.cli.main import main
from pynq_mmul.device_table import open_device
from pynq_mmul.devices.fpga.poisson.levels import FpgaHierarchy
from pynq_mmul.hardware import design
from pynq_mmul.sim.board import SimulatedKria
from pynq_mmul.sim.faults import Fault
from tests.overlay_files import write_overlay


def failed(table):
    return [name for name, result, *_ in table.rows if result == "FAILED"]


@pytest.mark.parametrize("form", ["hls", "rtl"])
def test_a_simulated_board_passes_and_says_what_it_is(form, capsys):
    assert main(["selftest", "--device", form, "--config", "small"]) == 0
    report = capsys.readouterr().out
    assert report.count("passed") == 12
    for words in ["matmul", "Jacobi", "network", "Load time", "no time or rate here is a Kria's"]:
        assert words in report
    assert "Measured" not in report


def test_a_board_reports_measured_rates_and_its_bitstream(board, capsys, monkeypatch):
    monkeypatch.setattr(selftest, "FULL_SIZES", selftest.SIMULATED_SIZES)
    bitfile = write_overlay(board.home / "small", "small")
    assert main(["selftest", "--device", "fpga"]) == 0
    report = capsys.readouterr().out
    assert "Measured rate" in report and f"{bitfile} at 250 MHz" in report
    assert "no power sensor" in report


@pytest.mark.parametrize(("watts", "is_over"), [(8.5, False), (14.5, True)])
def test_the_power_is_read_during_a_dense_product(board, bitfile, capsys, monkeypatch, watts, is_over):
    for folder, name in (("hwmon0", "ams"), ("hwmon1", "ina260_u14")):
        (board.root / "hwmon" / folder).mkdir(parents=True)
        (board.root / "hwmon" / folder / "name").write_text(f"{name}\n")
    sensor, under_load = board.root / "hwmon/hwmon1/power1_input", board.root / "under_load"
    sensor.write_text("3900000\n")
    under_load.write_text(f"{watts * 1e6:.0f}\n")
    matmul = MMulOverlay.matmul

    def drawing_power(dev, *operands, **options):
        if threading.current_thread() is not threading.main_thread() and under_load.exists():
            under_load.replace(sensor)
        return matmul(dev, *operands, **options)

    monkeypatch.setattr(MMulOverlay, "matmul", drawing_power)
    monkeypatch.setattr(selftest, "FULL_SIZES", selftest.SIMULATED_SIZES)
    monkeypatch.setattr(selftest, "POWER_SECONDS", 0.5)
    assert main(["selftest"]) == 0
    report = capsys.readouterr().out
    assert "3.9 W at rest" in report and f"a peak of {watts} W" in report
    assert ("over its budget of 10 W" in report) == is_over


def test_a_report_holds_the_system_the_bitstream_and_the_figures(bitfile, monkeypatch):
    monkeypatch.setattr(selftest, "FULL_SIZES", selftest.SIMULATED_SIZES)
    assert main(["selftest", "--report", "report.md"]) == 0
    report = Path("report.md").read_text()
    for words in ["ZynqMP KR260 revB", np.__version__, "Vivado 2024.1", "Measured rate", "250 MHz"]:
        assert words in report
    assert hashlib.sha256(bitfile.read_bytes()).hexdigest() in report


def test_a_report_is_written_when_the_device_does_not_open(board):
    assert main(["selftest", "--report", "report.md"]) == 1
    assert "there is no kv260 bitstream yet" in Path("report.md").read_text()
    assert main(["selftest", "--report", "nowhere/report.md"]) == 2


def test_one_wrong_bit_fails_its_engine_alone(capsys, monkeypatch):
    read = FpgaHierarchy.read_own_rows

    def read_wrongly(grid):
        u = read(grid)
        u.view(np.uint32)[3, 4] ^= 1
        return u

    monkeypatch.setattr(FpgaHierarchy, "read_own_rows", read_wrongly)
    assert main(["selftest", "--device", "hls", "--config", "small"]) == 1
    report = capsys.readouterr().out
    assert [line.split()[1] for line in report.splitlines() if "FAILED" in line] == [
        "Jacobi",
        "Jacobi",
        "multigrid",
    ]
    assert "1 of 3,360 values differ from NumPy's; at (3, 4)" in report


def test_a_device_error_fails_each_check_by_name():
    with open_device("hls", "small", link="1g") as dev:
        dev.device.faults = Fault.SEND_DECODE_ERROR
        table, passed = selftest.selftest(dev)
    assert not passed and len(failed(table)) == len(table.rows)
    assert "matmul 64x8x1: in step 1 of 2 (loading weights)" in table.note


def test_a_reset_line_that_is_not_wired_is_found(monkeypatch):
    write = SimulatedKria.write_registers
    monkeypatch.setattr(
        SimulatedKria,
        "write_registers",
        lambda board, address, data: address == design.RESET.address or write(board, address, data),
    )
    with open_device("hls", "small", link="1g") as dev:
        assert failed(selftest.selftest(dev)[0]) == ["reset and recovery"]
