// The array's path from the fabric's clock, through one cascade of DSPs on the doubled clock, and back.
// The collector gets that cascade four times.
module crossing_harness (
    input wire clk,
    input wire fast_clk,
    input wire is_signed,
    input wire load,
    input wire [35:0] low_weights,
    input wire [35:0] high_weights,
    input wire swap,
    input wire [71:0] pixels,
    output wire [79:0] sums
);
  wire [39:0] staggered, operands;
  wire [35:0] lanes;
  logic [2:0] loading;

  always_ff @(posedge clk) loading <= {loading[1:0], load};

  mmul_matmul_feeder #(.PUMPS(2)) feeder (.operands(staggered), .*);
  mmul_fanout #(.WIDTH(40), .COPIES(1)) copies (.clk(fast_clk), .now(staggered), .later(operands));
  mmul_matmul_cell products (.enable(1'b1), .loads({loading[2:1], loading[1:0]}), .*);
  mmul_matmul_collector #(.PUMPS(2)) collector (.enable(1'b1), .lanes0(lanes), .lanes1(lanes), .lanes2(lanes), .lanes3(lanes), .*);
endmodule
