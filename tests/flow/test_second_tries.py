"""What a build does in place of giving up: the other form, a mended hold violation, a lower clock."""

import re

import pytest

from pynq_mmul.cli.main import main
from pynq_mmul.devices.fpga.bitfile import check_bitfile, check_handoff
from tests.overlay_files import bitstream, handoff

from .workshop import Workshop, power_report, utilization_report

RTL_STAGES = ["vivado_check", "vivado_design", "vivado_synthesize", "vivado_implement"]


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    workshop = Workshop(tmp_path, monkeypatch)
    workshop.give("rtl/mmul.hwh", handoff(form="rtl"))
    workshop.give("rtl/utilization.rpt", utilization_report())
    return workshop


def built(workshop):
    check_bitfile(workshop.output / "mmul.bit")
    return check_handoff(workshop.output / "mmul.hwh")


HLS_TROUBLES = {
    "hls_simulate": lambda workshop: workshop.answer(failing="csim_design"),
    "hls_synthesize": lambda workshop: workshop.answer(failing="csynth_design"),
    "vivado_synthesize": lambda workshop: workshop.give("utilization.rpt", utilization_report(dsps=1452)),
    "vivado_implement": lambda workshop: workshop.answer(unplaceable_form="hls"),
}


@pytest.mark.parametrize("stage", HLS_TROUBLES)
def test_with_no_form_named_the_rtl_form_takes_over(workshop, capsys, stage):
    HLS_TROUBLES[stage](workshop)
    assert workshop.build() == 0
    assert workshop.stages()[-5:] == [stage, *RTL_STAGES]
    assert built(workshop).form == "rtl"
    said = capsys.readouterr().err
    assert re.search(
        "(failed|not fit).*goes on with the RTL form.*overlay holds the RTL form", said, re.DOTALL
    )
    assert f"logs are in {workshop.work / 'logs'}" in said
    assert (workshop.work / "logs" / f"{stage}.log").is_file()
    assert (workshop.build(), workshop.stages()) == (0, [stage])


@pytest.mark.parametrize("options", [["--ip", "hls"], ["--cosim"]])
def test_a_build_that_asks_for_the_hls_form_stops(workshop, options):
    workshop.answer(failing="csynth_design")
    assert (workshop.build(*options), workshop.stages()[-1], workshop.overlay()) == (1, "hls_synthesize", {})


def test_vivado_alone_builds_the_rtl_form_in_its_usual_folder(workshop, monkeypatch):
    (workshop.bin / "vitis-run").unlink()
    monkeypatch.chdir(workshop.folder)
    assert main(["build", "-o", str(workshop.output)]) == 0
    assert built(workshop).form == "rtl"
    assert (workshop.folder / "build/kv260-rtl/overlay/mmul.bit").is_file()


def test_a_fault_of_vivado_itself_is_not_tried_again(workshop):
    workshop.answer(version="2021.2")
    assert (workshop.build(), workshop.stages()) == (1, ["vivado_check"])


@pytest.mark.parametrize(
    ("routes", "failing", "placements", "is_mended"),
    [(1, "", 1, False), (2, "", 1, True), (3, "", 2, False), (4, "", 2, True), (2, "route_design", 2, False)],
)
def test_a_hold_violation_is_tried_again(workshop, routes, failing, placements, is_mended):
    workshop.give("mended.bit", bitstream(data="mended"))
    workshop.answer(hold="-0.02", routes_to_meet_hold=routes, failing=failing)
    assert workshop.build("--ip", "rtl") == 0
    assert [words[0] for words in workshop.calls("launch_runs")].count("impl_1") == placements
    assert workshop.overlay()["mmul.bit"] == (bitstream(data="mended") if is_mended else bitstream())


# With 2.7 W in the processor and 0.4 W static, 10 W leaves 6.9 W for the fabric's switching.
@pytest.mark.parametrize(
    ("fabric_watts", "slack", "limit", "news"),
    [
        (6.0, "0.1", 250, "estimates 9.1 W on the chip at 250 MHz"),
        (8.0, "0.1", 215.6, "over the board's 10 W, which allows 215.6 MHz. It will run at 200 MHz"),
        (8.0, "-0.2", 215.6, "allows 215.6 MHz"),
        (8.0, "-1.3", 188.6, "meets 188.6 MHz"),
    ],
)
def test_the_clock_keeps_to_the_power_budget(workshop, capsys, fabric_watts, slack, limit, news):
    workshop.give("power.rpt", power_report(fabric_watts))
    workshop.answer(setup=slack)
    assert workshop.build("--ip", "rtl") == 0
    assert built(workshop).clock.max_mhz == limit
    assert news in capsys.readouterr().err


def test_a_board_with_no_known_budget_keeps_its_clock(workshop):
    workshop.give("power.rpt", power_report(12.0))
    assert workshop.build("--ip", "rtl", "--config", "zcu104") == 0
    assert built(workshop).clock.max_mhz == 250


def test_a_missing_estimate_is_only_a_warning(workshop, capsys):
    workshop.answer(failing="report_power")
    assert workshop.build("--ip", "rtl") == 0
    assert "power was not checked" in capsys.readouterr().err
