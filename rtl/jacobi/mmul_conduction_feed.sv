`default_nettype none

// Takes a cell a cycle from the three streams, and then rows of zeros that push the last rows through.
// It picks out each cell's words. In the V-cycle, a pair's second cell goes only in every other cycle.
module mmul_conduction_feed #(
    parameter int WIDTH = 944
) (
    input wire clk,
    input wire rst,

    input wire                   start,
    input wire [            2:0] kind,
    input wire                   from_zero,
    input wire [           23:0] rows,
    input wire [$clog2(WIDTH):0] columns,
    input wire                   room,

    input  wire  [127:0] in_data,
    input  wire          in_valid,
    output logic         in_ready,
    input  wire  [127:0] side_data,
    input  wire          side_valid,
    output logic         side_ready,
    input  wire  [127:0] weight_data,
    input  wire          weight_valid,
    output logic         weight_ready,

    output mmul_conduction_pkg::tag_t         m_tag,
    output logic                              m_odd,
    output logic                              m_red,
    output logic                      [ 31:0] m_given,   // u, f, z or r, from `in`
    output logic                      [ 31:0] m_scaled,  // p, q, a residual or the next level's z, from `side`
    output logic                      [ 31:0] m_base,    // x, or on the way up the red cell's e
    output logic                      [ 31:0] m_u,
    output logic                      [127:0] m_weights  // a stencil is that of the cell above
);
  logic smooths, restricts, goes_up, has_stencil;
  logic [$clog2(WIDTH):0] column, before_last;
  logic [23:0] rows_left;
  logic [2:0] fillers;  // the rows of zeros that are left
  logic busy, filling, row_ends, odd_row, phase, has_in, has_side, has_weight;

  wire odd = column[0];
  wire is_present = (!has_in || in_valid) && (!has_side || side_valid) && (!has_weight || weight_valid);
  wire takes = busy && room && is_present && (phase || !odd || !smooths);
  wire [1:0] in_word = !smooths ? column[1:0] : restricts ? 2'd3 : {1'b0, odd ^ odd_row};
  wire [1:0] side_word = !smooths ? 2'd0 : goes_up ? column[2:1] : {restricts, 1'b1};
  wire last_row = filling && fillers == 3'd1;

  assign in_ready = takes && has_in && (smooths ? odd || restricts : column[1:0] == '1);
  assign side_ready = takes && has_side && (!goes_up || column[2:0] == '1);
  assign weight_ready = takes && has_weight && (odd || !smooths);

  always_ff @(posedge clk) begin
    phase <= !phase && busy;
    m_tag <= {takes, row_ends, last_row};
    if (busy) begin
      {m_odd, m_red} <= {odd, odd == odd_row};
      m_given <= has_in ? in_data[32*in_word+:32] : '0;
      m_scaled <= has_side ? side_data[32*side_word+:32] : '0;
      m_base <= goes_up ? (has_in ? in_data[64+:32] : '0) : (has_side ? side_data[64+:32] : '0);
      m_u <= has_side ? side_data[96+:32] : '0;
      m_weights <= has_weight ? weight_data : '0;
    end
    if (takes) begin
      column   <= row_ends ? '0 : column + 1'b1;
      row_ends <= column == before_last;
    end
    if (takes && row_ends) begin
      rows_left <= rows_left - 1'b1;
      {busy, odd_row} <= {!last_row, !odd_row};
      if (filling) fillers <= fillers - 1'b1;
      if (rows_left == 24'd1) {filling, has_in, has_side, has_weight} <= 4'b1000;
      if (has_stencil) has_weight <= 1'b1;
    end
    if (start) begin
      smooths <= kind >= 3'(mmul_pkg::PASS_DOWN);
      restricts <= kind == 3'(mmul_pkg::PASS_RESTRICT);
      goes_up <= kind == 3'(mmul_pkg::PASS_UP);
      has_stencil <= kind == 3'(mmul_pkg::PASS_RESTART) || kind == 3'(mmul_pkg::PASS_SEARCH);
      has_in <= kind != 3'(mmul_pkg::PASS_READ) && !(from_zero && kind == 3'(mmul_pkg::PASS_DOWN));
      has_side <= kind != 3'(mmul_pkg::PASS_LOAD) && !(from_zero && kind == 3'(mmul_pkg::PASS_UP));
      has_weight <= kind >= 3'(mmul_pkg::PASS_DOWN);
      fillers <= kind >= 3'(mmul_pkg::PASS_DOWN) ? 3'(mmul_pkg::HALF_SWEEPS) : 3'd1;
      before_last <= columns - $bits(columns)'(2);
      {rows_left, column} <= {rows, {$bits(column) {1'b0}}};
      {busy, filling, row_ends, odd_row} <= 4'b1000;
    end
    if (rst) busy <= 1'b0;
  end
endmodule

`default_nettype wire
