`default_nettype none

// Multiplies a float32 by another, or by a bfloat16, and rounds to nearest even. `product` follows by MULTIPLY
// cycles, and must not overflow. It is +0 if it underflows, or if either exponent is zero, whatever the other is.
module mmul_conduction_multiply #(
    parameter int FACTOR_BITS = 32
) (
    input wire clk,
    input wire running  /*verilator public_flat_rd*/,

    input  wire  [           31:0] value   /*verilator public_flat_rd*/,
    input  wire  [FACTOR_BITS-1:0] factor  /*verilator public_flat_rd*/,
    output logic [           31:0] product
);
  // With this and public inputs, Verilator compiles one copy of the code for all of a kind.
  /*verilator no_inline_module*/
  localparam int M = FACTOR_BITS - 9;  // of the factor's mantissa
  localparam int TOP = M + 24;

  // A register's number is its pipeline stage.
  logic [31:0] value1;
  logic [FACTOR_BITS-1:0] factor1;
  logic [TOP:0] full2, full3;
  logic [8:0] exponents2, exponent3;
  logic [30:0] cut4;
  logic [4:2] sign, zero;
  logic round_up4;

  logic [1:0] enable;
  mmul_jacobi_enable copies[1:0] (.clk(clk), .early(running), .enable(enable));

  always_ff @(posedge clk) begin
    if (enable[1]) begin
      product <= zero[4] ? '0 : {sign[4], cut4 + 31'(round_up4)};
      cut4 <= {exponent3[7:0] + 8'(full3[TOP]), full3[TOP] ? full3[TOP-1-:23] : full3[TOP-2-:23]};
      round_up4 <= full3[TOP] ? full3[M] && {full3[M+1], full3[M-1:0]} != '0 :
          full3[M-1] && {full3[M], full3[M-2:0]} != '0;
      {full3, exponent3} <= {full2, exponents2 - 9'd127};
      sign[4:3] <= sign[3:2];
      zero[4:3] <= {zero[3] || exponent3[8], zero[2]};
    end
    if (enable[0]) begin
      full2 <= {1'b1, value1[22:0]} * {1'b1, factor1[M-1:0]};
      exponents2 <= 9'(value1[30:23]) + 9'(factor1[M+:8]);
      sign[2] <= value1[31] ^ factor1[M+8];
      zero[2] <= value1[30:23] == '0 || factor1[M+:8] == '0;
      {value1, factor1} <= {value, factor};
    end
  end
endmodule

`default_nettype wire
