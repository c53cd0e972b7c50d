`default_nettype none

// The dot product and the largest sizes, which last from job to job.
// A cell's term is multiplied by the scale, cut to a whole number, and added in 64 bits.
module mmul_conduction_totals (
    input wire clk,
    input wire running,
    input wire clear,

    input wire [7:0] scale_exponent,
    input wire       is_linear,       // the term is the partner alone

    input wire        s_valid,
    input wire [31:0] s_value,
    input wire [31:0] s_partner,

    output logic [127:0] totals
);
  localparam int MULTIPLY = mmul_conduction_pkg::MULTIPLY;

  // A register's number counts the cycles since the term. The shift takes a base-4 digit a stage.
  logic [31:0] term;
  logic [9:0] top_bit1;
  logic [5:2] top_bit2;
  logic [5:4] top_bit3;
  logic [22:0] mantissa1;
  logic [26:0] shifted2;
  logic [38:0] shifted3;
  logic [63:0] units4, dot;
  logic [4:1] negative, counts;
  logic [30:0] largest_term, largest_value;
  logic [MULTIPLY:1] valid;
  logic enable;

  /* verilator lint_off UNUSEDSIGNAL */
  wire [86:0] shifted = 87'(shifted3) << {top_bit3, 4'd0};
  /* verilator lint_on UNUSEDSIGNAL */

  mmul_jacobi_enable copy (.early(running), .*);
  mmul_conduction_multiply multiply (
      .value  (s_partner),
      .factor (is_linear ? mmul_conduction_pkg::ONE : s_value),
      .product(term),
      .*
  );

  assign totals = {1'b0, largest_value, 1'b0, largest_term, dot};

  always_ff @(posedge clk) begin
    if (enable) begin
      top_bit1 <= 10'(term[30:23]) + 10'(scale_exponent) - 10'(2 * 127);
      {mantissa1, top_bit2, top_bit3} <= {term[22:0], top_bit1[5:2], top_bit2[5:4]};
      shifted2 <= 27'({1'b1, mantissa1}) << top_bit1[1:0];
      shifted3 <= 39'(shifted2) << {top_bit2[3:2], 2'd0};
      units4 <= shifted[86:23] ^ {64{negative[3]}};
      negative <= {negative[3:1], term[31]};
    end
    valid <= enable ? {valid[MULTIPLY-1:1], s_valid} : '0;
    counts <= {
      counts[3:2], counts[1] && top_bit1 < 10'(mmul_pkg::MAX_TERM_LOG2), valid[MULTIPLY] && term[30:23] != '0
    };
    if (counts[4]) dot <= dot + units4 + 64'(negative[4]);
    if (valid[MULTIPLY] && term[30:0] > largest_term) largest_term <= term[30:0];
    if (s_valid && s_value[30:0] > largest_value) largest_value <= s_value[30:0];
    if (clear) {dot, largest_term, largest_value} <= '0;
  end
endmodule

`default_nettype wire
