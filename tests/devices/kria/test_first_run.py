"""What a user meets on a board before anything is loaded."""

import os
import shutil
from pathlib import Path

import pytest

import pynq_mmul as pm
from pynq_mmul.devices import board_model
from pynq_mmul.devices.fpga.bitfile import checksums
from pynq_mmul.hardware import registers
from tests.overlay_files import bitstream, handoff, write_overlay


def refused(board, cause, *args, **options):
    with pytest.raises(pm.DeviceError, match=cause):
        pm.MMulOverlay(*args, **options)
    assert (board.downloads, board.accesses) == ([], 0)


@pytest.mark.parametrize("place", ["home", "home/overlays", "here", "here/overlays", "carried"])
def test_a_copied_folder_is_found(board, tmp_path, place):
    bitfile = write_overlay(tmp_path / place / "small", "small")
    bitfile.with_suffix(".sha256").write_text(checksums(bitfile))
    with pm.open("fpga") as dev:
        assert dev.matmul([[200, 100]], [[50], [60]]) == [[62]]
        assert (dev.simulated, dev.bitfile_name, board.downloads) == (False, str(bitfile), ["mmul"])
        assert dev.last_run.clock_mhz == pytest.approx(250, rel=1e-4)


def test_the_choice_among_several_overlays(board, bitfile, monkeypatch, tmp_path):
    write_overlay(board.home / "kr260", "small")
    refused(board, r"several overlays are installed \(kr260, small\)")
    refused(board, r"no kv260 bitstream yet \(only kr260, small\)", config="kv260")
    assert pm.MMulOverlay(config="small").bitfile_name == str(bitfile)
    for folder in (board.home, Path.cwd()):
        default = write_overlay(folder / "kv260", "small")
        assert pm.MMulOverlay().bitfile_name == str(default)
    elsewhere = write_overlay(tmp_path / "elsewhere" / "mine", "small")
    monkeypatch.setenv("PYNQ_MMUL_OVERLAYS", str(tmp_path / "elsewhere"))
    assert pm.MMulOverlay().bitfile_name == str(elsewhere)


def test_no_bitstream_yet(board):
    refused(board, f"run `pynq-mmul build --config kv260`, and copy the folder .*{board.home}")
    refused(board, "there is no bitstream at .*mine.bit", "mine.bit")


def test_a_missing_hwh(board, bitfile):
    bitfile.with_suffix(".hwh").unlink()
    refused(board, "mmul.hwh is missing; copy it")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'INSTANCE="mmul"', b'INSTANCE="myip_0"', "not a pynq_mmul design"),
        (b"hls:mmul_top", b"hls:myip", "not a pynq_mmul design"),
        (f"hls:mmul_top:{registers.VERSION}.0".encode(), b"hls:mmul_top:7.0", "holds version 7.0 of the IP"),
        (b"MEMRANGE", b"OTHER", "lacks the design's clock or addresses"),
        (b"</EDKSYSTEM>", b"", "is damaged"),
    ],
)
def test_another_hwh(board, bitfile, old, new, cause):
    bitfile.with_suffix(".hwh").write_bytes(handoff("small").replace(old, new))
    refused(board, cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a whole bitstream"),
        (bitstream()[:-1], "not a whole bitstream"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a whole bitstream"),
        (bitstream("7z020clg400"), "is for the part 7z020clg400"),
    ],
)
def test_another_bit(board, bitfile, content, cause):
    bitfile.write_bytes(content)
    refused(board, cause)


def test_files_of_two_builds(board, bitfile):
    bitfile.with_suffix(".sha256").write_text(checksums(bitfile))
    bitfile.write_bytes(bitstream(data="newer"))
    refused(board, "are not the pair that mmul.sha256 lists")


def test_an_ip_that_reports_another_version(board, bitfile, monkeypatch):
    built = registers.VERSION
    monkeypatch.setattr(registers, "VERSION", 77)
    with pytest.raises(pm.DeviceError, match=rf"holds version {built} of the IP.*needs version 77"):
        pm.MMulOverlay()


def test_the_simulators_placeholder_never_reaches_the_fpga(board):
    placeholder = board.inner.find_bitfile(None)
    refused(board, "simulator's placeholder", placeholder)


@pytest.mark.parametrize(
    ("model", "carrier", "loads"),
    [
        ("ZynqMP KV260 revB", None, False),
        ("ZynqMP SMK-K26 Rev1/B/A", None, False),
        ("ZynqMP SMK-K26 Rev1/B/A", b"\x01\xc6XILINX\xd0SCK-KV-G", False),
        ("ZynqMP SMK-K26 Rev1/B/A", b"\x01\xc6XILINX\xd0SCK-KR-G", True),
        ("ZynqMP KR260 revB", None, True),
        ("Another maker's carrier", None, False),
    ],
)
def test_ethernet_pins_are_driven_only_on_a_kr260(board, bitfile, model, carrier, loads):
    board_model.BOARD_MODEL.write_text(model)
    if carrier:
        (board_model.I2C_DEVICES / "1-0051").mkdir(parents=True)
        (board_model.I2C_DEVICES / "1-0051" / "eeprom").write_bytes(carrier)
    mac = b'<MODULE INSTANCE="ethernet" FULLNAME="/ethernet" VLNV="xilinx.com:module_ref:mac:1.0"/></MODULES>'
    bitfile.with_suffix(".hwh").write_bytes(handoff("small").replace(b"</MODULES>", mac))
    if loads:
        assert pm.MMulOverlay().bitfile_name == str(bitfile)
    else:
        refused(board, "not known to be a KR260")


def test_a_zcu104_takes_only_a_bitstream_for_its_own_chip(board, bitfile):
    board_model.BOARD_MODEL.write_text("ZynqMP ZCU104 RevC")
    refused(board, "not this board's xczu7ev-ffvc1156-2-e; use `pynq-mmul build --board zcu104`")
    bitfile.write_bytes(bitstream("xczu7ev-ffvc1156-2-e"))
    with pm.open() as dev:
        assert (dev.name, dev.matmul([[3]], [[5]], shift=0)) == ("fpga", [[15]])


def test_not_root(board, bitfile, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    refused(board, "only root can use the FPGA; run `sudo -s`")


@pytest.mark.parametrize("variable", ["XILINX_XRT", "PATH"])
def test_the_environment_is_not_sourced(board, bitfile, monkeypatch, variable):
    monkeypatch.delenv(variable)
    refused(board, "run `source /etc/profile.d/pynq_venv.sh`")


def test_no_fpga(board):
    shutil.rmtree(board.manager)
    refused(board, "finds no FPGA.*hls or rtl")


def test_an_xsa_beside_the_bitstream(board, bitfile):
    bitfile.with_suffix(".xsa").touch()
    refused(board, "while mmul.xsa lies beside it")
