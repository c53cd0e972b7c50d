import runpy
from dataclasses import asdict, astuple
from pathlib import Path

import pytest

from pynq_mmul.flow.area import (
    MAX_CONTROL_SETS,
    MAX_FANOUT,
    budget,
    excesses,
    measure,
    measure_module,
    netlist_area,
    recorded_area,
)
from pynq_mmul.flow.blocks import elaborated
from pynq_mmul.flow.yosys import synthesize
from pynq_mmul.hardware.boards import KV260
from pynq_mmul.hardware.config import DEFAULT_CONFIG, config_names, load_config

# Tighter than the chip's: the default leaves room for the HLS form, and the densest for routing.
OWN_LIMITS = {DEFAULT_CONFIG: {"luts": 62_000}, "kv260-matmul": {"luts": 76_000, "flip_flops": 150_000}}
MAX_HLS_LUTS = 105_000  # of the default, as an HLS report would count them
FOR_BOARDS = [name for name in config_names() if name != "small"]

KNOWN_DESIGN = """
module parity (input wire [5:0] x, output wire y);
  assign y = ^x;
endmodule

module known (input wire clk, input wire [15:0] x, input wire [11:0] at, output logic [3:0] y,
              output logic [35:0] block_word, output logic [71:0] ultra_word);
  wire first, second, third;
  parity a (x[5:0], first);
  parity b ({first, x[10:6]}, second);
  parity c ({second, x[15:11]}, third);

  (* ram_style = "distributed" *) logic bits[64];
  (* ram_style = "block" *) logic [35:0] block_words[512];
  (* ram_style = "ultra" *) logic [71:0] ultra_words[4096];
  logic [15:0] line;
  assign y[3:1] = {line[15], bits[at[5:0]], 1'b0};
  always_ff @(posedge clk) begin
    y[0] <= third;
    line <= {line[14:0], x[0]};
    bits[at[5:0]] <= x[1];
    if (x[2]) block_words[at[8:0]] <= {3{x[11:0]}};
    else block_word <= block_words[at[8:0]];
    if (x[2]) ultra_words[at] <= {6{x[11:0]}};
    else ultra_word <= ultra_words[at];
  end
endmodule
"""

KNOWN_SETS = """
module held (input wire clk, input wire enable, input wire x, output logic y);
  always_ff @(posedge clk) if (enable) y <= x;
endmodule

module counter (input wire clk, input wire x, output logic y);
  logic odd;
  always_ff @(posedge clk) odd <= !odd;
  held inner (clk, odd, x, y);
endmodule

module sets (input wire clk, input wire [1:0] enable, input wire [4:0] x, output wire [4:0] y);
  held a (clk, enable[0], x[0], y[0]);
  held b (clk, enable[0], x[1], y[1]);
  held c (clk, enable[1], x[2], y[2]);
  counter d (clk, x[3], y[3]);
  counter e (clk, x[4], y[4]);
endmodule
"""


@pytest.mark.parametrize("name", FOR_BOARDS)
def test_the_recorded_area_is_of_todays_rtl_and_fits(name):
    config = load_config(name)
    recorded = recorded_area(config)
    assert recorded, "run: python scripts/area.py --update"
    assert excesses(recorded, budget(config.board)) == [] and recorded["fanout"] <= MAX_FANOUT
    assert excesses(recorded, OWN_LIMITS.get(name, {})) == []
    assert recorded["control_sets"] <= MAX_CONTROL_SETS


def test_the_default_fits_in_the_hls_form_too():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "estimate_hls.py"))
    luts, flip_flops, dsps, brams = script["ip_area"](load_config(DEFAULT_CONFIG).engines)
    used = {"luts": luts, "flip_flops": flip_flops, "dsps": dsps, "brams": brams, "urams": 0}
    assert excesses(used, budget(KV260) | {"luts": MAX_HLS_LUTS}) == []


@pytest.mark.slow
def test_the_widest_datapaths_stay_within_the_recorded_fanout():
    config = load_config(DEFAULT_CONFIG)
    widest = elaborated(config, "mmul_jacobi_stage") + elaborated(config, "mmul_matmul_array")
    assert len(widest) >= 2
    for name, design in widest:
        assert 0 < netlist_area(synthesize(design, name), name).fanout <= recorded_area(config)["fanout"]


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", FOR_BOARDS)
def test_yosys_still_finds_the_recorded_area(name):
    """Another release of Yosys moves its count by a percent or two."""
    config = load_config(name)
    assert asdict(measure(config)) == pytest.approx(recorded_area(config), rel=0.03)


def test_a_design_whose_cells_can_be_counted_by_hand():
    """Three LUTs in a row across modules, one of RAM, one of shift register, and one to invert x[2]."""
    area = measure_module("known", {"known.sv": KNOWN_DESIGN})
    assert (*astuple(area)[:5], area.depth) == (6, 1, 0, 0.5, 1, 3)


def test_control_sets_are_followed_across_modules():
    """Two of the registers share an enable, and each counter makes one of its own."""
    assert measure_module("sets", {"sets.sv": KNOWN_SETS}).control_sets == 5


def test_the_budget():
    assert excesses(KV260.resources | {"luts": 83_697, "brams": 100}, budget(KV260)) == [
        "83,697 LUTs of 83,696"
    ]
