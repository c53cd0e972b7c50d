`default_nettype none

// A tag's bits, each by the cycles since it came in. All are low between jobs.
module mmul_conduction_tags #(
    parameter int CYCLES = 2
) (
    input wire clk,
    input wire running,

    input  wire  mmul_conduction_pkg::tag_t            tag,
    output logic                            [CYCLES:0] valid,
    output logic                            [CYCLES:0] row_end,
    output logic                            [CYCLES:0] last_row
);
  logic [CYCLES:1] valid_reg, row_end_reg, last_row_reg;
  logic idle;
  mmul_jacobi_enable copy (.clk, .early(!running), .enable(idle));

  assign valid = {valid_reg, tag.valid};
  assign row_end = {row_end_reg, tag.row_end};
  assign last_row = {last_row_reg, tag.last_row};

  always_ff @(posedge clk) begin
    if (idle) {valid_reg, row_end_reg, last_row_reg} <= '0;
    else {valid_reg, row_end_reg, last_row_reg} <= {valid[CYCLES-1:0], row_end[CYCLES-1:0], last_row[CYCLES-1:0]};
  end
endmodule

`default_nettype wire
