`default_nettype none

// One column's sum for each pixel of a block: an adder tree over the column's collectors, and then a memory.
// `total` follows `parts` by log2(PARTS) + 2 cycles. `index`, `starts` and `valid` come three cycles
// before the total that they belong to.
module mmul_matmul_accumulator #(
    parameter int PARTS = mmul_matmul_pkg::DEPTH_PIECES
) (
    input wire clk,
    input wire enable    /*verilator public_flat_rd*/,
    input wire is_signed /*verilator public_flat_rd*/,
    input wire takes_max /*verilator public_flat_rd*/,  // of bytes, in place of their sum

    input wire [20*PARTS-1:0] parts  /*verilator public_flat_rd*/,
    input wire                valid  /*verilator public_flat_rd*/,
    input wire                starts /*verilator public_flat_rd*/,
    input wire [         4:0] index  /*verilator public_flat_rd*/,

    output logic [31:0] total
);
  /*verilator no_inline_module*/
  localparam int LEVELS = $clog2(PARTS);
  localparam int TOP = 19 + LEVELS;

  wire enabled = enable || mmul_matmul_pkg::ALWAYS_ENABLED;
  (* keep = "true" *) logic biased, maximum;

  always_ff @(posedge clk) {biased, maximum} <= {is_signed, takes_max};

  for (genvar level = 0; level <= LEVELS; level++) begin : g_level
    for (genvar i = 0; i < PARTS >> level; i++) begin : g_node
      logic [19+level:0] value;
      if (level == 0) begin : g_leaf
        assign value = parts[20*i+:20];
      end else begin : g_sum
        always_ff @(posedge clk) begin
          if (enabled) value <= {1'b0, g_level[level-1].g_node[2*i].value} + {1'b0, g_level[level-1].g_node[2*i+1].value};
        end
      end
    end
  end

  (* ram_style = "distributed" *) logic [31:0] sums[mmul_pkg::BLOCK_CYCLES];
  logic [31:0] old, kept, added;
  (* keep = "true" *) logic [14:0] indexes;  // too short to be worth a shift register in LUTs
  (* keep = "true" *) logic [2:0] valids;
  logic restarts;

  // The cascades' biases add up to the top bit, so taking them away flips it.
  wire [TOP:0] root = g_level[LEVELS].g_node[0].value;
  wire [31:0] term = {{(31 - TOP) {biased && !root[TOP]}}, root[TOP] ^ biased, root[TOP-1:0]};
  wire is_larger = $signed(root[8:0]) > $signed(old[8:0]);

  always_ff @(posedge clk) begin
    if (enabled) begin
      if (valids[2]) sums[indexes[14:10]] <= total;
      total <= kept + added;
      kept <= restarts || (maximum && is_larger) ? '0 : old;
      added <= !restarts && maximum && !is_larger ? '0 : term;
      old <= sums[index];
      {indexes, valids, restarts} <= {indexes[9:0], index, valids[1:0], valid, starts};
    end
  end
endmodule

`default_nettype wire
