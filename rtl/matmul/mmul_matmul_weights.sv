`default_nettype none

// Turns the store's tiles into the array's weights: 9 bits each, column by column, and with each row as
// late as its place in a cascade. Row 0 follows `tile` by two cycles.
module mmul_matmul_weights #(
    parameter int PUMPS = mmul_matmul_pkg::PUMPS
) (
    input wire clk,
    input wire is_signed,
    input wire is_transposed,
    input wire is_diagonal,  // one row of the tile goes on the diagonal, and the rest is zero

    input  wire                coming,  // these three are a cycle ahead of `tile`
    input  wire                is_zero,
    input  wire  [        3:0] diagonal,  // that row
    input  wire  [     2047:0] tile,
    output logic [9*16*16-1:0] weights
);
  logic [5*16-1:0] controls;

  mmul_fanout #(
      .WIDTH (5),
      .COPIES(16)
  ) to_rows (
      .clk,
      .now  ({coming, is_zero, is_zero || is_diagonal, is_signed, is_transposed}),
      .later(controls)
  );

  for (genvar row = 0; row < 16; row++) begin : g_row
    localparam int LATE = (3 + row % 4) / PUMPS - 3 / PUMPS;
    logic [127:0] bytes;  // but for the one on the diagonal
    logic [31:0] candidates;  // for that one, from each quarter of the tile. Choosing takes both cycles
    logic [1:0] quarter;
    logic [143:0] widened, staggered;
    logic [3:0] source;  // the row of the tile that the byte on the diagonal comes from
    logic arrived, came, clears_diagonal, clears, extends_sign, transposes;

    assign {came, clears_diagonal, clears, extends_sign, transposes} = controls[5*row+:5];

    mmul_fanout #(.WIDTH(4), .COPIES(1)) choice (.clk, .now(is_diagonal ? diagonal : 4'(row)), .later(source));

    always_ff @(posedge clk) begin
      {arrived, quarter} <= {came, source[3:2]};
      if (arrived) begin : widen
        logic [127:0] chosen;
        chosen = bytes;
        chosen[8*row+:8] = candidates[8*quarter+:8];
        for (int n = 0; n < 16; n++) widened[9*n+:9] <= {extends_sign && chosen[8*n+7], chosen[8*n+:8]};
      end
      if (came) begin : choose  // a simulator gathers the column only while it is needed
        logic [127:0] column;
        for (int n = 0; n < 16; n++) column[8*n+:8] = tile[128*n+8*row+:8];
        bytes <= transposes ? column : tile[128*row+:128];
        if (clears) bytes <= '0;
        for (int n = 0; n < 4; n++) candidates[8*n+:8] <= clears_diagonal ? '0 : column[8*{2'(n), source[1:0]}+:8];
      end
    end

    // Kept registers, which cross the chip, and not a shift register in LUTs, which would not.
    for (genvar late = 0; late <= LATE; late++) begin : g_late
      wire [143:0] value;
      if (late == 0) begin : g_first
        assign value = widened;
      end else begin : g_next
        mmul_fanout #(.WIDTH(144), .COPIES(1)) delay (.clk, .now(g_late[late-1].value), .later(value));
      end
    end
    assign staggered = g_late[LATE].value;
    for (genvar n = 0; n < 16; n++) begin : g_column
      assign weights[9*(16*n+row)+:9] = staggered[9*n+:9];
    end
  end
endmodule

`default_nettype wire
