`default_nettype none

// A pair of multigrid's adders, which conduction may borrow. It then gives two sets of operands to choose from.
module mmul_jacobi_shared_add #(
    parameter bit SUBTRACT = 0,
    parameter int LENT     = 2  // how many of the two
) (
    input wire clk,
    input wire early,

    input  wire  [63:0] a,
    input  wire  [63:0] b,
    output logic [63:0] sum,

    /* verilator lint_off UNUSEDSIGNAL */
    input wire         lent,
    input wire         smooths,
    input wire [127:0] smoothing_operands,
    input wire [127:0] inflow_operands
    /* verilator lint_on UNUSEDSIGNAL */
);
  if (LENT != 0) begin : shared
    logic is_lent, is_smoothing;
    mmul_jacobi_enable copies[1:0] (.clk(clk), .early({lent, smooths}), .enable({is_lent, is_smoothing}));

    wire [63:0] own_b = b ^ {2{SUBTRACT, 31'd0}};
    wire [127:0] borrowed = is_smoothing ? smoothing_operands : inflow_operands;
    mmul_jacobi_add add (
        .clk,
        .early(early || lent),
        .a    ({is_lent && LENT == 2 ? borrowed[64+:32] : a[63:32], is_lent ? borrowed[0+:32] : a[31:0]}),
        .b    ({is_lent && LENT == 2 ? borrowed[96+:32] : own_b[63:32], is_lent ? borrowed[32+:32] : own_b[31:0]}),
        .sum
    );
  end else begin : own
    mmul_jacobi_add #(.SUBTRACT(SUBTRACT)) add (.*);
  end
endmodule

`default_nettype wire
