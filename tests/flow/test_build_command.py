"""`pynq-mmul build`, with stand-ins for the tools."""

import re
import shutil
import subprocess

import filelock
import pytest

from pynq_mmul.devices.fpga.bitfile import check_bitfile, check_handoff
from pynq_mmul.devices.fpga.pynq_api import parse_hwh
from pynq_mmul.flow import tools
from pynq_mmul.flow.reports import pipelined_loops
from pynq_mmul.support.paths import HLS
from tests.overlay_files import bitstream, handoff

from .workshop import ALL_MET, Workshop, hls_report, utilization_report

HLS_STAGES = ["hls_simulate", "hls_synthesize", "hls_export"]
VIVADO_STAGES = ["vivado_design", "vivado_synthesize", "vivado_implement"]


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    return Workshop(tmp_path, monkeypatch)


def test_one_command_makes_an_overlay_that_the_driver_accepts(workshop, capsys):
    workshop.answer(warning="validate_bd_design")
    assert workshop.build() == 0
    assert workshop.stages() == ["vivado_check", *HLS_STAGES, *VIVADO_STAGES]
    assert sorted(workshop.overlay()) == ["mmul.bit", "mmul.hwh", "mmul.sha256"]
    assert (workshop.overlay()["mmul.bit"], workshop.overlay()["mmul.hwh"]) == (bitstream(), handoff())
    check_bitfile(workshop.output / "mmul.bit")
    printed = capsys.readouterr()
    assert printed.out == f"{workshop.output}\n"
    for news in ["[7/7]", "setup slack: 0.125", "61,234 LUTs", "70.5 BRAMs", "CRITICAL WARNING", "selftest"]:
        assert news in printed.err
    assert "slack" in (workshop.work / "logs" / "vivado_implement.log").read_text()


def test_hls_gets_every_source_and_exports_the_ip_that_the_design_takes(workshop):
    assert workshop.build("--cosim", "--no-csim") == 0
    assert workshop.stages()[1:4] == ["hls_synthesize", "hls_cosimulate", "hls_export"]
    added = [words[:-2] for words in workshop.calls("add_files") if "-cflags" in words]
    assert sorted(words[-1] for words in added) == [
        f"sources/{path.name}" for path in sorted(HLS.glob("*.cpp"))
    ]
    assert all(("-tb" in words) == ("testbench" in words[-1]) for words in added)
    (export,), ((top,),) = workshop.calls("export_design"), workshop.calls("set_top")
    assert f"{export[-5]}:{export[-3]}:{top}:{export[-1]}".encode() in handoff()


def test_the_rtl_form_needs_only_vivado(workshop):
    (workshop.bin / "vitis-run").unlink()
    assert workshop.build("--ip", "rtl") == 0
    assert workshop.stages() == ["vivado_check", *VIVADO_STAGES]


FAULTS = {
    "old Vivado": ({"version": "2021.2"}, {}, "needs 2022.1 or later"),
    "no part": ({"parts": ""}, {}, "add the devices of the KV260"),
    "no board": ({"boards": "*kr260*"}, {}, "no board files for the KV260"),
    "test bench": ({"failing": "csim_design"}, {}, "C simulation failed.*csim_design failed"),
    "silent end": ({"quitting": "csynth_design"}, {}, "HLS synthesis failed"),
    "other cells": ({}, {"mmul.hwh": handoff().replace(b"axi_dma", b"axi_cdma")}, "has no dma block"),
    "DSPs": (
        {},
        {"utilization.rpt": utilization_report(dsps=1452)},
        "not fit the chip: it needs 1,452 DSPs of 1,248",
    ),
    "run": ({"PROGRESS": "40%"}, {}, "synth_1 stopped with .place_design ERROR"),
    "far off": ({"setup": "-50.0"}, {}, "meets only 18.5 MHz, and cannot run below 20"),
    "fixed clock": ({"setup": "-0.1", "slow_clocks": "phy0_rx_clk clk_pl_0"}, {}, "cannot be lowered"),
    "hold": ({"hold": "-0.01"}, {}, "negative hold slack of -0.01 ns at system_i"),
    "no clock": ({"setup": ""}, {}, "has no clock"),
}


@pytest.mark.parametrize(("answers", "files", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_each_time_and_leaves_the_old_overlay(workshop, capsys, answers, files, cause):
    workshop.output.mkdir()
    (workshop.output / "mmul.bit").write_bytes(b"old")
    workshop.answer(**answers)
    for name, content in files.items():
        workshop.give(name, content)
    for _ in range(2):
        assert workshop.build("--ip", "hls") == 1
        assert re.search(cause, capsys.readouterr().err, re.DOTALL)
        assert workshop.overlay() == {"mmul.bit": b"old"}
    assert not (workshop.work / "overlay").exists()


FIRST, SECOND, *_ = sorted(ALL_MET)
WARNINGS = {
    "II": ("csynth.xml", hls_report(ALL_MET | {FIRST: 2}), rf"{FIRST} has II=2.*logs/hls_synthesize\.log"),
    "II above 2": ("csynth.xml", hls_report(ALL_MET | {"smooth_pairs": 3}), "smooth_pairs has II=3"),
    "no pipeline": ("csynth.xml", hls_report(ALL_MET | {FIRST: None}), f"{FIRST} is not pipelined"),
    "flattened": ("csynth.xml", hls_report(ALL_MET | {f"rows_{SECOND}": 3}), f"{SECOND} has II=3"),
    "no loops": ("csynth.xml", hls_report({"VITIS_LOOP_3_1": 4}), f"gives no II for {FIRST}"),
    "bad report": ("csynth.xml", "<profile/>", "no loop's II was checked"),
    "HLS's DSPs": ("csynth.xml", hls_report(DSP=1452), r"HLS estimates 1,452 DSPs of 1,248.*synthesize\.log"),
    "HLS's BRAMs": ("csynth.xml", hls_report(BRAM_18K=289), "144.5 BRAMs of 144"),
    "LUTs": ("utilization.rpt", utilization_report(117121), "unlikely to fit: it needs 117,121 LUTs"),
    "few DSPs": (
        "utilization.rpt",
        utilization_report(dsps=12),
        "uses 12 DSPs, where the RTL is written for",
    ),
    "no URAMs": ("utilization.rpt", utilization_report(urams=0), "uses 0 URAMs, where"),
}


@pytest.mark.parametrize(("name", "content", "warning"), WARNINGS.values(), ids=WARNINGS)
def test_what_can_still_work_is_only_a_warning(workshop, capsys, name, content, warning):
    workshop.give(name, content)
    assert workshop.build() == 0
    assert re.search(f"warning: .*{warning}", capsys.readouterr().err)
    assert "mmul.bit" in workshop.overlay()


def test_amds_warnings_that_matter_are_passed_on(workshop, capsys):
    violations = [f"WARNING: [HLS 200-880] The II Violation in module 'm{index}'" for index in range(9)]
    others = [
        "WARNING: [HLS 200-471] Dataflow form checks found 1 issue(s)",
        "WARNING: [HLS 200-0] Free-running pipeline has been disabled for 'multiply'",
        "WARNING: [RTGEN 206-101] Register 'sum' is power-on initialization.",
    ]
    workshop.answer(hls_log="\n".join([*violations, *others]))
    assert workshop.build() == 0
    said = capsys.readouterr().err
    assert [line in said for line in [*violations[2:4], *others]] == [True, False, True, True, False]
    assert "6 more of that kind" in said and "warning:" not in said


@pytest.mark.parametrize(
    ("slack", "meets", "divisors"),
    [("-0.001", 249.9, (5, 1)), ("-0.2", 238.0, (5, 1)), ("-1.0", 200.0, (5, 1)), ("-1.3", 188.6, (6, 1))],
)
def test_a_setup_miss_leaves_an_overlay_with_the_clock_that_it_meets(
    workshop, capsys, slack, meets, divisors
):
    workshop.answer(setup=slack)
    for _ in range(2):
        assert workshop.build() == 0
    assert f"meets {meets} MHz. It will run at {1000 / divisors[0]:.4g} MHz" in capsys.readouterr().err
    hwh = workshop.output / "mmul.hwh"
    check_bitfile(workshop.output / "mmul.bit")
    assert check_handoff(hwh).clock.max_mhz == meets
    clock = parse_hwh(hwh).clock_dict[0]  # what a plain pynq.Overlay would set
    assert (clock["divisor0"], clock["divisor1"]) == divisors
    assert clock.get("frequency", 0) <= meets


def test_a_setup_miss_at_an_ethernet_pin_keeps_the_clock(workshop, capsys):
    workshop.answer(setup="-0.1", slow_clocks="phy0_rx_clk phy0_rx_clk", STARTPOINT_PIN="phy0_rxd[2]")
    assert workshop.build("--ip", "rtl") == 0
    assert "That link may damage frames" in capsys.readouterr().err
    assert check_handoff(workshop.output / "mmul.hwh").clock.max_mhz == 250


def test_every_pipelined_loop_of_the_ip_is_found():
    for path in HLS.iterdir():
        text = path.read_text()
        pipelined_functions = len(re.findall(r"INLINE off\n#pragma HLS PIPELINE", text))
        loops = text.count("#pragma HLS PIPELINE II=") - pipelined_functions
        assert len(pipelined_loops([text])) == loops, path


def test_a_build_resumes_after_what_is_done(workshop):
    workshop.answer(failing="report_timing_summary")
    assert workshop.build("--ip", "hls") == 1
    workshop.answer()
    assert (workshop.build(), workshop.stages()) == (0, ["vivado_implement"])
    assert (workshop.build(), workshop.stages()) == (0, [])
    assert (workshop.build("--cosim"), workshop.stages()) == (0, ["hls_cosimulate"])
    shutil.rmtree(workshop.work / "hls")
    assert (workshop.build(), workshop.stages()) == (0, [*HLS_STAGES[1:], *VIVADO_STAGES])
    shutil.rmtree(workshop.work / "vivado")
    assert (workshop.build(), workshop.stages()) == (0, VIVADO_STAGES)


def test_a_change_reruns_only_the_stages_that_read_it(workshop):
    assert workshop.build() == 0
    assert (workshop.build("--clock", 200), workshop.stages()) == (0, VIVADO_STAGES)
    assert (workshop.build("--board", "kr260"), workshop.stages()) == (0, ["vivado_check", *VIVADO_STAGES])
    workshop.answer(failing="csynth_design")
    assert workshop.build("--board", "kr260", "--config", "kv260-stencil", "--ip", "hls") == 1
    workshop.answer()
    assert (workshop.build("--board", "kr260"), workshop.stages()) == (0, [*HLS_STAGES, *VIVADO_STAGES])


@pytest.mark.parametrize(("asked", "mhz"), [(200, 200.0), (240, 200.0), (167, 166.667)])
def test_a_lower_clock_is_one_that_the_board_can_make_and_leaves_hls_its_target(workshop, asked, mhz):
    assert workshop.build("--clock", asked) == 0
    assert {words[1] for words in workshop.calls("create_clock")} == {"4.000"}
    assert any(f"FREQMHZ {mhz}" in words[1] for words in workshop.calls("set_property"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *((["--clock", clock], "from 20 to 250 MHz") for clock in (300, 0, "nan")),
        (["--config", "kr260", "--clock", 50], "from 100 to 250 MHz"),
        (["--config", "kr260", "--board", "kv260"], "KV260 has no pins for them"),
        (["--config", "zcu102"], "unknown configuration"),
        (["--ip", "rtl", "--cosim"], "--cosim checks the HLS form"),
        (["--board-files", "nowhere"], "not a folder"),
        *((["--work", name], "AMD's tools cannot work in") for name in ("my work", "w[1]", "$w", "é")),
        (["--work", "."], "holds other files"),
        (["--output", "home/empty/x"], "Not a directory"),
    ],
)
def test_bad_options_are_refused_before_any_tool_runs(workshop, capsys, monkeypatch, options, cause):
    monkeypatch.chdir(workshop.folder)
    assert (workshop.build(*options), workshop.stages()) == (2, [])
    assert cause in capsys.readouterr().err


def test_other_paths_may_hold_anything(workshop):
    odd = workshop.folder / 'my [exit 3] $x {"é'
    odd.mkdir()
    workshop.output = odd / "out"
    assert workshop.build("--ip", "rtl", "--board-files", odd) == 0
    assert "mmul.bit" in workshop.overlay()
    assert workshop.calls("set_param")[0][1].replace("\\", "") == str(odd)


def test_two_builds_cannot_share_a_folder(workshop, capsys):
    with filelock.FileLock(workshop.work / "lock"):
        assert workshop.build() == 1
    assert "another build is running" in capsys.readouterr().err


@pytest.mark.parametrize(("missing", "cause"), [("vivado", "settings64.sh"), ("vitis-run", "use --ip rtl")])
def test_a_missing_tool_is_named(workshop, capsys, missing, cause):
    (workshop.bin / missing).unlink()
    assert (workshop.build("--ip", "hls"), workshop.stages()) == (1, [])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("vivado", "hls", "options"),
    [
        ("Vivado/2022.1/bin/vivado", "Vitis_HLS/2022.1/bin/vitis_hls", "-f"),
        ("Vivado/2024.2/bin/vivado", "Vitis/2024.2/bin/vitis-run", "--mode hls --tcl"),
        ("2025.2/Vivado/bin/vivado", "2025.2/Vitis/bin/vitis-run", "--mode hls --tcl"),
    ],
)
def test_the_newest_installed_release_is_found(workshop, capsys, vivado, hls, options):
    (workshop.bin / "vivado").unlink()
    root = workshop.folder / "Xilinx"
    for path in (root / vivado, root / hls, root / "Vivado/2020.2/bin/vivado"):
        workshop.install(path.parent, path.name)
    assert workshop.build("--dry-run") == 0
    commands = capsys.readouterr().out.splitlines()
    assert commands[1].startswith(f"{root / vivado} -mode batch")
    assert commands[2] == f"{root / hls} {options} scripts/hls_simulate.tcl"


def test_a_dry_run_needs_no_tools_and_its_commands_build_elsewhere(workshop, capsys):
    shutil.rmtree(workshop.bin)
    assert workshop.build("--dry-run") == 0
    assert (workshop.stages(), workshop.output.exists()) == ([], False)
    change_folder, *commands = capsys.readouterr().out.splitlines()
    assert change_folder == f"cd {workshop.work}"
    moved = workshop.work.rename(workshop.folder / "moved")
    workshop.install(workshop.bin, "vivado", "vitis-run")
    subprocess.run(["/bin/sh", "-ec", "\n".join(commands)], cwd=moved, check=True)
    check_bitfile(moved / "overlay" / "mmul.bit")


def test_a_release_without_xlslice_gets_the_inline_slice(workshop):
    workshop.answer(get_ipdefs="")
    assert workshop.build("--ip", "rtl") == 0
    assert ["-type", "inline_hdl", "-vlnv", "xilinx.com:inline_hdl:ilslice:1.0", "fan"] in workshop.calls(
        "create_bd_cell"
    )


def test_a_long_stage_shows_how_far_it_is(workshop, capsys, monkeypatch):
    monkeypatch.setattr(tools, "PROGRESS_SECONDS", 0.01)
    workshop.give("answers.tcl", 'puts "Phase 4 Rip-up And Reroute"; flush stdout; after 100')
    assert workshop.build("--ip", "rtl") == 0
    assert re.search(r"place and route: 0:00:\d\d Phase 4 Rip-up", capsys.readouterr().err)
