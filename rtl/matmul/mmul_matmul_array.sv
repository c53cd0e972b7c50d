`default_nettype none

// Multiplies PUMPS pixels a cycle by one tile of weights, and adds up each pixel's sums over the tiles.
// With two pumps the DSPs run on the doubled clock, and everything else on the fabric's.
//
// A tile arrives as 16 x 16 parts, one a cycle, while the tile before it is still in use. Its first pixels
// come LOAD_CYCLES - 3 / PUMPS cycles after its first part, along with `swap`.
module mmul_matmul_array #(
    parameter int DEPTH   = mmul_matmul_pkg::DEPTH,
    parameter int COLUMNS = mmul_matmul_pkg::COLUMNS,
    parameter int PUMPS   = mmul_matmul_pkg::PUMPS
) (
    input wire clk,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire clk_2x,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire rst,
    input wire active,  // a tile is being issued
    input wire is_signed,
    input wire takes_max,

    input wire [mmul_matmul_pkg::STORED_TILES-1:0] load,  // which part is on `weights` in the next cycle
    input wire [                      9*16*16-1:0] weights,
    input wire                                     swap,  // a cycle ahead of the pixels
    input wire [                9*DEPTH*PUMPS-1:0] pixels,
    input wire mmul_matmul_pkg::tag_t              pixel_tag,

    output logic [32*COLUMNS*PUMPS-1:0] sums,
    output mmul_matmul_pkg::tag_t       sum_tag
);
  localparam int GROUPS = DEPTH / 4;
  localparam int PAIRS = COLUMNS / 2;
  localparam int PAIRS_PER_COPY = 4;  // of a fast operand, and of the enables that load weights
  localparam int PARTS = mmul_matmul_pkg::STORED_TILES;
  localparam int LOAD_STEPS = 6 / PUMPS - 3 / PUMPS + 1;  // the cycles over which a cascade's weights come
  localparam int CELL_CYCLES = PUMPS == 1 ? 10 : 6;
  localparam int TO_MEMORY = CELL_CYCLES + $clog2(GROUPS) - 2;
  localparam int BUSY_CYCLES = 63;  // from a tile's issue until its sums are out
  localparam int TAG_BITS = $bits(pixel_tag);

  wire fast_clk = PUMPS == 1 ? clk : clk_2x;

  logic [5:0] cycles_to_idle;
  logic enable;
  logic [GROUPS-1:0] signs, swaps;
  logic [PARTS*(LOAD_STEPS-1)-1:0] earlier_loads;
  logic [7*PUMPS*COLUMNS/4-1:0] sum_controls;
  mmul_matmul_pkg::tag_t early_tag;

  wire [PARTS*LOAD_STEPS-1:0] recent_loads = {earlier_loads, load};

  always_ff @(posedge clk) begin
    earlier_loads <= recent_loads[PARTS*(LOAD_STEPS-1)-1:0];
    cycles_to_idle <= active || rst ? 6'(BUSY_CYCLES) : cycles_to_idle - 6'(cycles_to_idle != '0);
    enable <= cycles_to_idle != '0;
  end

  mmul_fanout #(.COPIES(GROUPS)) to_groups (.clk, .now(is_signed), .later(signs));
  mmul_fanout #(.COPIES(GROUPS)) to_feeders (.clk, .now(swap), .later(swaps));
  mmul_delay #(.WIDTH(TAG_BITS), .CYCLES(TO_MEMORY)) to_memory (.clk, .enable(1'b1), .now(pixel_tag), .later(early_tag));
  mmul_delay #(.WIDTH(TAG_BITS), .CYCLES(4)) to_sums (.clk, .enable(1'b1), .now(early_tag), .later(sum_tag));
  mmul_fanout #(
      .WIDTH (7),
      .COPIES(PUMPS * COLUMNS / 4)
  ) to_accumulators (
      .clk,
      .now  ({early_tag.valid, early_tag.starts_sums, early_tag.index}),
      .later(sum_controls)
  );

  for (genvar g = 0; g < GROUPS; g++) begin : g_group
    wire [36*PUMPS-1:0] own_pixels;
    wire [39:0] staggered;
    wire [40*PAIRS/PAIRS_PER_COPY-1:0] operands;

    for (genvar pump = 0; pump < PUMPS; pump++) begin : g_pump
      assign own_pixels[36*pump+:36] = pixels[9*DEPTH*pump+36*g+:36];
    end

    mmul_matmul_feeder feeder (
        .clk,
        .fast_clk,
        .pixels(own_pixels),
        .swap(swaps[g]),
        .operands(staggered)
    );
    mmul_fanout #(.WIDTH(40), .COPIES(PAIRS / PAIRS_PER_COPY)) copies (.clk(fast_clk), .now(staggered), .later(operands));

    for (genvar copy = 0; copy < PAIRS / PAIRS_PER_COPY; copy++) begin : g_copy
      localparam int PART = g / 4 * (COLUMNS / 16) + copy * PAIRS_PER_COPY / 8;
      wire [LOAD_STEPS-1:0] coming, loading;
      wire [3:0] loads;

      for (genvar step = 0; step < LOAD_STEPS; step++) begin : g_step
        assign coming[step] = recent_loads[PARTS*step+PART];
      end
      mmul_fanout #(.WIDTH(LOAD_STEPS), .COPIES(1)) to_cells (.clk, .now(coming), .later(loading));
      for (genvar i = 0; i < 4; i++) begin : g_position
        assign loads[i] = loading[(3+i)/PUMPS-3/PUMPS];
      end
    end

    for (genvar pair = 0; pair < PAIRS; pair++) begin : g_pair
      wire [35:0] lanes;
      mmul_matmul_cell products (
          .clk,
          .fast_clk,
          .enable,
          .is_signed(signs[g]),
          .loads(g_copy[pair/PAIRS_PER_COPY].loads),
          .low_weights(weights[9*16*(2*pair%16)+36*(g%4)+:36]),
          .high_weights(weights[9*16*(2*pair%16+1)+36*(g%4)+:36]),
          .operands(operands[40*(pair/PAIRS_PER_COPY)+:40]),
          .lanes
      );
    end
  end

  for (genvar piece = 0; piece < DEPTH / 16; piece++) begin : g_piece
    for (genvar pair = 0; pair < PAIRS; pair++) begin : g_pair
      wire [40*PUMPS-1:0] collected;

      mmul_matmul_collector collector (
          .clk,
          .fast_clk,
          .enable,
          .lanes0(g_group[4*piece].g_pair[pair].lanes),
          .lanes1(g_group[4*piece+1].g_pair[pair].lanes),
          .lanes2(g_group[4*piece+2].g_pair[pair].lanes),
          .lanes3(g_group[4*piece+3].g_pair[pair].lanes),
          .sums  (collected)
      );
    end
  end

  for (genvar pump = 0; pump < PUMPS; pump++) begin : g_pump
    for (genvar column = 0; column < COLUMNS; column++) begin : g_column
      wire [20*DEPTH/16-1:0] parts;
      wire [6:0] controls = sum_controls[7*((COLUMNS*pump+column)/4)+:7];

      for (genvar piece = 0; piece < DEPTH / 16; piece++) begin : g_part
        assign parts[20*piece+:20] = g_piece[piece].g_pair[column/2].collected[40*pump+20*(column%2)+:20];
      end

      mmul_matmul_accumulator accumulator (
          .clk,
          .enable,
          .is_signed,
          .takes_max,
          .parts,
          .valid(controls[6]),
          .starts(controls[5]),
          .index(controls[4:0]),
          .total(sums[32*(COLUMNS*pump+column)+:32])
      );
    end
  end
endmodule

`default_nettype wire
