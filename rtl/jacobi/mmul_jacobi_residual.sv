`default_nettype none

// Turns g into the residual, ((E - C) - (C - W)) + ((S - C) - (C - N)) + g. It is a delay of one row and
// RESIDUAL_BEATS. Each difference serves two cells. Times count from when the centre is known.
module mmul_jacobi_residual #(
    parameter int ROW_BEATS = 512,
    parameter bit LENDS     = 1
) (
    input wire clk,
    input wire [$clog2(ROW_BEATS)-1:0] last_beat,

    // Conduction borrows eleven of the residual's twelve adders.
    input  wire              lent,
    input  wire              smooths,
    input  wire  [11*64-1:0] smoothing_operands,
    input  wire  [11*64-1:0] inflow_operands,
    output logic [11*32-1:0] sums,

    input wire                              s_early,
    input wire                              s_restart,
    input wire [                      63:0] s_u,
    input wire [                      63:0] s_g,
    input wire [mmul_jacobi_pkg::MARKS-1:0] s_marks,

    output logic [                      63:0] m_g,
    output logic [mmul_jacobi_pkg::MARKS-1:0] m_marks
);
  localparam int ADD = mmul_jacobi_pkg::ADD;
  localparam int MARKS = mmul_jacobi_pkg::MARKS;

  logic [63:0] south, centre;  // time 0
  logic [31:0] west;
  logic [MARKS-1:0] marks;
  logic [63:0] from_west, to_south;  // time ADD
  logic [63:0] own_from_west, own_to_south, from_north;  // time ADD + 1
  logic [63:0] across, down;  // time 2 * ADD + 1
  logic [63:0] early_g, laplacian, g;  // the last two at time 3 * ADD + 1
  logic [63:0] total, later;  // time 4 * ADD + 1, and one more

  wire [63:0] own_to_east = {from_west[31:0], own_from_west[63:32]};
  wire early = s_early;
  wire restart = s_restart;
  logic [2:0] enable;
  mmul_jacobi_enable copies[2:0] (.clk(clk), .early(early), .enable(enable));

  mmul_jacobi_line #(
      .WIDTH(MARKS + 192),
      .DEPTH(ROW_BEATS)
  ) line (
      .last  (last_beat),
      .s_data({s_marks, s_g, s_u, to_south}),
      .m_data({marks, early_g, centre, from_north}),
      .*
  );

  // Six pairs of adders, of which the first four subtract.
  wire [6*64-1:0] a = {laplacian, across, own_to_south, own_to_east, south, centre};
  wire [6*64-1:0] b = {g, down, from_north, own_from_west, centre, centre[31:0], west};
  wire [6*64-1:0] all_sums;
  wire [12*64-1:0] for_smoothing = {64'd0, smoothing_operands}, for_inflow = {64'd0, inflow_operands};
  assign {total, laplacian, down, across, to_south, from_west} = all_sums;
  assign sums = all_sums[11*32-1:0];

  for (genvar i = 0; i < 6; i++) begin : adders
    mmul_jacobi_shared_add #(
        .SUBTRACT(i < 4),
        .LENT    (!LENDS ? 0 : i < 5 ? 2 : 1)
    ) add (
        .a                 (a[64*i+:64]),
        .b                 (b[64*i+:64]),
        .sum               (all_sums[64*i+:64]),
        .smoothing_operands(for_smoothing[128*i+:128]),
        .inflow_operands   (for_inflow[128*i+:128]),
        .*
    );
  end

  mmul_jacobi_lag #(
      .BEATS(3 * ADD + 1 - mmul_jacobi_pkg::G_LAG)
  ) g_to_adder (
      .enable(enable[0]),
      .s_data(early_g),
      .m_data(g),
      .*
  );
  mmul_jacobi_lag #(
      .WIDTH(MARKS),
      .BEATS(mmul_jacobi_pkg::RESIDUAL_BEATS - 1)
  ) marks_to_output (
      .enable(enable[0]),
      .s_data(marks),
      .m_data(m_marks),
      .*
  );

  always_ff @(posedge clk) begin
    if (enable[1]) {south, west, own_from_west, own_to_south} <= {s_u, centre[63:32], from_west, to_south};
    if (enable[2]) {m_g, later} <= {later, total};
  end
endmodule

`default_nettype wire
