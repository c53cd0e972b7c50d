"""The stand-in fails a test whose design ever runs above its clock, even for the length of a download."""

import pytest

import pynq_mmul as pm
from pynq_mmul.devices.fpga.pynq_api import pynq
from tests.overlay_files import DOUBLE_CLOCKED, bitstream, handoff, write_overlay


@pytest.mark.parametrize(
    ("pll_mhz", "built", "running"), [(1000, 250, 250), (1500, 250, 250), (1100, 250, 220), (1500, 20, 19.74)]
)
def test_the_boot_firmwares_pll_need_not_be_the_designs(board, pll_mhz, built, running):
    write_overlay(board.home / "small", "small", clock_mhz=built)
    board.set_pll(pll_mhz)
    assert pm.MMulOverlay().backend.clock_mhz == pytest.approx(running, rel=1e-3)
    assert board.clock_mhz == pytest.approx(running, rel=1e-3)


@pytest.mark.parametrize(("pll_mhz", "running"), [(1000, 200), (1500, 214.3)])
def test_a_design_that_missed_its_timing_runs_as_fast_as_it_can(board, pll_mhz, running):
    bitfile = write_overlay(board.home / "small", "small")
    bitfile.write_bytes(bitstream(data="mmul 238"))
    missed = handoff("small", clock_mhz=200).replace(b"<SYSTEMINFO ", b'<SYSTEMINFO MAX_CLOCK_MHZ="238.0" ')
    bitfile.with_suffix(".hwh").write_bytes(missed)
    board.set_pll(pll_mhz)
    assert pm.MMulOverlay().backend.clock_mhz == pytest.approx(running, rel=1e-3)


@pytest.mark.parametrize(("set_mhz", "running"), [(100, 100), (333, 250)])
def test_without_a_download_the_clock_is_only_ever_lowered(board, bitfile, set_mhz, running):
    pm.MMulOverlay()
    pynq.Clocks.fclk0_mhz = set_mhz
    assert pm.MMulOverlay(download=False).backend.clock_mhz == pytest.approx(running, rel=1e-3)


@pytest.mark.parametrize("config", DOUBLE_CLOCKED)
@pytest.mark.parametrize(
    ("pll_mhz", "meets", "running"), [(1000, 250, 250), (1500, 232.5, 227.3), (1100, 143, 141)]
)
def test_an_mmcm_gets_a_reference_that_it_can_lock_to(board, config, pll_mhz, meets, running):
    bitfile = write_overlay(board.home / config, config)
    bitfile.write_bytes(bitstream(data=f"mmul {800 / 30} {meets / 5}"))
    missed = handoff(config).replace(b"<SYSTEMINFO ", f'<SYSTEMINFO MAX_CLOCK_MHZ="{meets}" '.encode())
    bitfile.with_suffix(".hwh").write_bytes(missed)
    board.set_pll(pll_mhz)
    assert pm.MMulOverlay().backend.clock_mhz == pytest.approx(running, rel=1e-3)
    pynq.Clocks.fclk0_mhz = 20
    assert pm.MMulOverlay(download=False).backend.clock_mhz == pytest.approx(running, rel=1e-3)


def test_a_clock_that_stays_too_fast(board, bitfile, monkeypatch):
    pm.MMulOverlay()
    board.set_pll(1500)
    monkeypatch.setattr(pynq.Clocks, "set_pl_clk", lambda *_: None)
    with pytest.raises(pm.DeviceError, match=r"reads 375 MHz.*at most 250 MHz"):
        pm.MMulOverlay(download=False)


CHANGES = {
    "too fast": (lambda board: pynq.Clocks.set_pl_clk(0, 10, 1), 250),
    "too slow to lock": (lambda board: pynq.Clocks.set_pl_clk(0, 60, 1), 250),
    "slower": (lambda board: pynq.Clocks.set_pl_clk(0, 25, 1), 200),
    "another PLL": (lambda board: board.set_pll(1500), 250),
    "stopped": (lambda board: board.stop_clock(), 250),
}


@pytest.fixture
def with_mmcm(board):
    bitfile = write_overlay(board.home / "fast", DOUBLE_CLOCKED[0])
    bitfile.write_bytes(bitstream(data=f"mmul {800 / 30} 50"))
    return pm.MMulOverlay(bitfile)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("first", ["an operation", "a register", "a download"])
def test_a_changed_clock_has_locked_before_a_register_is_touched(board, with_mmcm, change, first):
    make_change, running = CHANGES[change]
    weights = with_mmcm.weights([[5]])
    make_change(board)
    if first == "a register":
        with_mmcm.mmul.read(0)
    elif first == "a download":
        with_mmcm.download()
        running = 250
    assert with_mmcm.matmul([[3]], weights, shift=0) == 15
    assert with_mmcm.last_run.clock_mhz == pytest.approx(running, rel=1e-3)


def test_a_clock_that_changes_during_an_operation_ends_it(board, with_mmcm, monkeypatch):
    runner = with_mmcm.backend.runner
    finish = runner.finish

    def change_and_finish():
        pynq.Clocks.fclk0_mhz = 100
        finish()

    with monkeypatch.context() as patch:
        patch.setattr(runner, "finish", change_and_finish)
        with pytest.raises(pm.DeviceError, match="changed the fabric's clock"):
            with_mmcm.matmul([[3]], [[5]])
    assert with_mmcm.matmul([[3]], [[5]], shift=0) == 15
