`default_nettype none

// Adds up the lanes of four cascades, which is 16 bytes of a pixel against two columns, and brings the sums
// back to the fabric's clock. Adding on the fast side takes half the adders, and leaves a quarter of the
// paths that cross. `sums` follows `lanes` by two cycles with one pump, and by three with two.
module mmul_matmul_collector #(
    parameter int PUMPS = mmul_matmul_pkg::PUMPS
) (
    /* verilator lint_off UNUSEDSIGNAL */
    input wire clk,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire fast_clk,
    input wire enable /*verilator public_flat_rd*/,

    // Each cascade has a port of its own, which spares a simulator packing them in every cycle.
    input wire [35:0] lanes0 /*verilator public_flat_rd*/,
    input wire [35:0] lanes1 /*verilator public_flat_rd*/,
    input wire [35:0] lanes2 /*verilator public_flat_rd*/,
    input wire [35:0] lanes3 /*verilator public_flat_rd*/,

    output logic [40*PUMPS-1:0] sums  // the high and the low column of each pixel
);
  /*verilator no_inline_module*/
  wire enabled = enable || mmul_matmul_pkg::ALWAYS_ENABLED;

  for (genvar column = 0; column < 2; column++) begin : g_column
    logic [17:0] a, b, c, d;
    logic [18:0] upper, lower;
    logic [19:0] total;

    wire [17:0] own_a = lanes3[18*column+:18], own_b = lanes2[18*column+:18];
    wire [17:0] own_c = lanes1[18*column+:18], own_d = lanes0[18*column+:18];

    always_ff @(posedge fast_clk) begin
      if (enabled) begin
        total <= 20'(upper) + 20'(lower);
        upper <= 19'(a) + 19'(b);
        lower <= 19'(c) + 19'(d);
      end
    end

    if (PUMPS == 1) begin : g_one_clock
      assign {a, b, c, d} = {own_a, own_b, own_c, own_d};
      assign sums[20*column+:20] = total;
    end else begin : g_two_clocks
      // At this rate, the wire from a DSP takes a cycle of its own.
      logic [19:0] first, second;
      always_ff @(posedge fast_clk) if (enabled) {first, second} <= {second, total};
      always_ff @(posedge fast_clk) if (enabled) {a, b, c, d} <= {own_a, own_b, own_c, own_d};
      always_ff @(posedge clk) if (enabled) {sums[40+20*column+:20], sums[20*column+:20]} <= {second, first};
    end
  end
endmodule

`default_nettype wire
