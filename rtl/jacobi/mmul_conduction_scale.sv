`default_nettype none

// A product that follows by SCALE cycles. With `flushes`, a small one becomes zero.
module mmul_conduction_scale (
    input wire clk,
    input wire running,
    input wire flushes,

    input  wire  [31:0] value,
    input  wire  [31:0] factor,
    output logic [31:0] product
);
  logic [31:0] whole;
  mmul_conduction_multiply multiply (.product(whole), .*);

  always_ff @(posedge clk) product <= flushes && whole[30:23] < mmul_conduction_pkg::MIN_EXPONENT ? '0 : whole;
endmodule

`default_nettype wire
