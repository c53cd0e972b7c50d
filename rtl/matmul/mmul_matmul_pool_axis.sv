`default_nettype none

// A max pool with a stride of 2 along one axis. A line of the image is made of units, each of several words:
// a row of pixels, or an image of rows. Counted from the padding, each odd unit is compared with the one
// before it. If windows are three units long, the next even unit is then compared with that result.
// The last unit of a line always ends a window.
module mmul_matmul_pool_axis #(
    parameter int BYTES = mmul_matmul_pkg::COLUMNS,
    parameter int TAG_BITS = 1,
    parameter int DEPTH = 32,  // the most words in a unit
    parameter STYLE = "distributed"
) (
    input wire clk,
    input wire rst,
    input wire enable,

    input wire start,
    input wire takes_three,
    input wire is_padded,  // by one unit, in front

    input wire [ 8*BYTES-1:0] s_data,
    input wire [TAG_BITS-1:0] s_tag,
    input wire                s_ends_unit,
    input wire                s_in_last_unit,
    input wire                s_valid,

    // The words that end a window, six cycles later.
    output logic [ 8*BYTES-1:0] m_data,
    output logic [TAG_BITS-1:0] m_tag,
    output logic                m_valid
);
  localparam int BITS = $clog2(DEPTH);
  localparam int STAGE_CYCLES = 3;

  logic [8*BYTES-1:0] of_two;
  logic [BITS-1:0] address, later_address;
  logic [STAGE_CYCLES-1:0] valids;
  logic [2*STAGE_CYCLES-2:0] kept;
  logic is_odd, is_second, is_third, later_is_third;

  wire ends_window = s_in_last_unit || (takes_three ? is_third : is_odd);

  always_ff @(posedge clk) begin
    if (s_valid) address <= s_ends_unit ? '0 : address + 1'b1;
    if (s_valid && s_ends_unit) {is_odd, is_second, is_third} <= {!is_odd, !is_odd, is_odd && takes_three};
    if (start || (s_valid && s_ends_unit && s_in_last_unit)) {is_odd, is_second, is_third} <= {is_padded, 2'b00};
    if (start) address <= '0;

    valids <= {valids[STAGE_CYCLES-2:0], s_valid};
    {m_valid, kept} <= {kept, s_valid && ends_window};
    if (rst) {valids, kept, m_valid} <= '0;
  end

  mmul_delay #(.WIDTH(BITS + 1), .CYCLES(STAGE_CYCLES)) to_thirds (.clk, .enable(1'b1), .now({address, is_third}), .later({later_address, later_is_third}));
  mmul_delay #(.WIDTH(TAG_BITS), .CYCLES(2 * STAGE_CYCLES)) to_output (.clk, .enable(1'b1), .now(s_tag), .later(m_tag));

  mmul_matmul_larger #(
      .BYTES(BYTES),
      .DEPTH(DEPTH),
      .STYLE(STYLE)
  ) seconds (
      .clk,
      .enable,
      .valid(s_valid),
      .compares(is_second),
      .address,
      .word(s_data),
      .larger(of_two)
  );
  mmul_matmul_larger #(
      .BYTES(BYTES),
      .DEPTH(DEPTH),
      .STYLE(STYLE)
  ) thirds (
      .clk,
      .enable,
      .valid(valids[STAGE_CYCLES-1]),
      .compares(later_is_third),
      .address(later_address),
      .word(of_two),
      .larger(m_data)
  );
endmodule

`default_nettype wire
