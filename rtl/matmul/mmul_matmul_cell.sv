`default_nettype none

// Four bytes of each pixel against two columns of weights, on a cascade of four DSPs.
//
// The two weights sit 18 bits apart in one operand, so a DSP makes two products. Four of them fill such a
// lane exactly. With signed operands each lane starts from 2^17, so the low one never borrows from the high.
// The DSPs hold the present tile, and the next waits here beside them.
module mmul_matmul_cell (
    input wire clk,
    input wire fast_clk,
    input wire enable    /*verilator public_flat_rd*/,
    input wire is_signed /*verilator public_flat_rd*/,

    // Each position's weights come as late as its operands do, with a bit of `loads`.
    input wire [ 3:0] loads        /*verilator public_flat_rd*/,
    input wire [35:0] low_weights  /*verilator public_flat_rd*/,
    input wire [35:0] high_weights /*verilator public_flat_rd*/,
    // Position i is i fast cycles late. Its tenth bit makes the waiting weights the present ones.
    input wire [39:0] operands     /*verilator public_flat_rd*/,

    output logic [35:0] lanes  // the high one and the low one, on the fast clock
);
  // With this, public inputs and -fno-dfg, Verilator compiles one copy of the code for all cells.
  /*verilator no_inline_module*/

  // A copy, so that no net spans the array and then fans out again.
  (* keep = "true" *) logic biased;

  always_ff @(posedge clk) biased <= is_signed;

  for (genvar i = 0; i < 4; i++) begin : g_dsp
    logic signed [8:0] low, high;
    /* verilator lint_off UNUSEDSIGNAL */
    wire signed [47:0] sum, cascade_in, cascade_out;
    /* verilator lint_on UNUSEDSIGNAL */

    always_ff @(posedge clk) begin
      if (loads[i]) begin
        low  <= low_weights[9*i+:9];
        high <= high_weights[9*i+:9];
      end
    end

    if (i == 0) begin : g_head
      assign cascade_in = '0;
    end else begin : g_cascade
      assign cascade_in = g_dsp[i-1].cascade_out;
    end

    mmul_dsp #(
        .CARRIES(i == 0 ? 0 : 1)
    ) dsp (
        .clk(fast_clk),
        .enable(enable || mmul_matmul_pkg::ALWAYS_ENABLED),
        .load(operands[10*i+9]),
        .a({high, 18'd0}),
        .d(27'(low)),
        .b(18'($signed(operands[10*i+:9]))),
        .c(i == 0 ? {12'd0, biased, 17'd0, biased, 17'd0} : 48'd0),
        .cascade_in,
        .sum,
        .cascade_out
    );
  end

  assign lanes = g_dsp[3].sum[35:0];
endmodule

`default_nettype wire
