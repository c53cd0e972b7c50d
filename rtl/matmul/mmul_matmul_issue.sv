`default_nettype none

// Plays out each tile: its weights from the store, and then the block's pixels from the image, so timed that
// the two meet in the array. A tile takes as long as the slower of the two.
module mmul_matmul_issue #(
    parameter int PUMPS = mmul_matmul_pkg::PUMPS,
    parameter int PIECES = mmul_matmul_pkg::DEPTH_PIECES,
    parameter int IMAGE_BITS = mmul_matmul_pkg::IMAGE_BITS,
    parameter int TILE_BITS = mmul_matmul_pkg::TILE_BITS,
    parameter int ROW_BITS = mmul_matmul_pkg::ROW_BITS,
    parameter int POSITION_BITS = mmul_matmul_pkg::POSITION_BITS,
    parameter int POINT_BITS = mmul_matmul_pkg::POINT_BITS
) (
    input wire clk,
    input wire rst,

    input wire start,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_pkg::layer_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire [15:0] piece_step,
    input wire [ROW_BITS-1:0] k_rows,
    input wire [ROW_BITS-1:0] n_rows,

    input  wire mmul_matmul_pkg::tile_t tile,
    input  wire                         valid,
    output logic                        ready_next,
    output logic                        active,

    output logic [                 4:0] index,
    output logic                        ends_block,
    input  wire  [POINT_BITS*PUMPS-1:0] corners,

    output logic                                     read_store,
    output logic [                    TILE_BITS-1:0] store_address,
    output logic                                     weights_coming,
    output logic                                     weights_are_zero,
    output logic [                              3:0] diagonal,
    output logic [mmul_matmul_pkg::STORED_TILES-1:0] load,

    output logic                               read_image,
    output logic [IMAGE_BITS*PIECES*PUMPS-1:0] image_addresses,
    output logic [           PIECES*PUMPS-1:0] is_inside,
    output logic [          POSITION_BITS-1:0] freed,
    output logic                               swap,
    output mmul_matmul_pkg::tag_t              pixel_tag
);
  localparam int PARTS = mmul_matmul_pkg::STORED_TILES;
  localparam int WIDE = mmul_matmul_pkg::COLUMN_PIECES;
  // Counted from the cycle of `index`: weights reach the array in cycle 8, and pixels leave the image six
  // cycles after they are asked for.
  localparam int TO_PIXELS = 8 + mmul_matmul_pkg::LOAD_CYCLES - 3 / PUMPS;
  localparam int TO_IMAGE = TO_PIXELS - 6;

  /* verilator lint_off UNUSEDSIGNAL */
  mmul_matmul_pkg::tile_t now;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [ROW_BITS-1:0] row_address;
  logic [PARTS-1:0] part;
  logic [3:0] pieces_left, store_row;
  logic ready, ending, has_pixels, has_part;

  wire taken = valid && ready;
  wire at_last_pixels = 32'(index) == 32'(now.last_pixel) / PUMPS;
  wire is_second = WIDE == 2 && index[0];
  wire mmul_matmul_pkg::tag_t tag = {
    has_pixels, index, now.starts_sums, now.ends_sums, at_last_pixels, now.ends_block, PUMPS == 2 && now.last_pixel[0], now.is_last
  };

  assign ends_block = ending && now.ends_block;
  assign ready_next = ready ? !valid : index == now.last_but_one;

  always_ff @(posedge clk) begin
    read_store <= has_part;
    {store_address, store_row} <= is_second ? row_address + n_rows : row_address;
    if (has_part && (WIDE == 1 || is_second) && pieces_left != '0) begin
      row_address <= row_address + k_rows;
      pieces_left <= pieces_left - 1'b1;
    end
    {part, has_part} <= {part << 1, part << 1 != '0};
    index <= index + 1'b1;
    ending <= !ready && index == now.last_but_one;
    ready <= ready_next;
    if (at_last_pixels) has_pixels <= 1'b0;
    if (ending) active <= 1'b0;
    if (taken) begin
      {now, pieces_left, part, has_part} <= {tile, tile.pieces, PARTS'(tile.loads), tile.loads};
      {active, has_pixels, index} <= {2'b11, 5'd0};
      if (tile.starts_sums) row_address <= tile.b_address;
    end
    if (rst) {active, ending, has_pixels, part, has_part} <= '0;
    if (rst) ready <= 1'b1;
  end

  mmul_delay #(.WIDTH(2), .CYCLES(5)) to_weights (.clk, .enable(1'b1), .now({has_part, pieces_left == '0}), .later({weights_coming, weights_are_zero}));
  mmul_delay #(.WIDTH(4), .CYCLES(4)) to_diagonal (.clk, .enable(1'b1), .now(store_row), .later(diagonal));
  mmul_delay #(.WIDTH(PARTS), .CYCLES(7)) to_cells (.clk, .enable(1'b1), .now(part), .later(load));
  mmul_delay #(.CYCLES(TO_PIXELS - 1)) to_swap (.clk, .enable(1'b1), .now(part[0]), .later(swap));
  mmul_delay #(.WIDTH($bits(tag)), .CYCLES(TO_PIXELS)) to_array (.clk, .enable(1'b1), .now(tag), .later(pixel_tag));
  mmul_delay #(.CYCLES(TO_IMAGE)) to_image (.clk, .enable(1'b1), .now(has_pixels), .later(read_image));

  // The rows are free once the block's last pixels have been read. The loader needs longer than that
  // to hear of it and write over them.
  logic [POSITION_BITS-1:0] frees;
  logic freeing;

  mmul_delay #(.WIDTH(POSITION_BITS + 1), .CYCLES(TO_IMAGE - 2)) to_loader (.clk, .enable(1'b1), .now({ends_block, now.frees}), .later({freeing, frees}));

  always_ff @(posedge clk) begin
    if (freeing) freed <= frees;
    if (start) freed <= '0;
  end

  // Where each piece of each pixel lies, three cycles after `index`.
  logic [POSITION_BITS-1:0] tap_y;
  logic [IMAGE_BITS-1:0] tap_row;
  logic [18*PIECES-1:0] offsets, tap_xs;
  logic [13:0] row_pieces;

  always_ff @(posedge clk) begin
    row_pieces <= 14'((18'(job.row_bytes) + 18'd15) >> 4);
    {tap_y, tap_row} <= {now.tap.y, now.image_start + now.tap.y[IMAGE_BITS-1:0]};
    for (int i = 0; i < PIECES; i++) begin
      offsets[18*i+:18] <= (i % 2 == 1 ? 18'(piece_step) : '0) + 18'(32'(piece_step) * (i & ~1));
      tap_xs[18*i+:18]  <= now.tap.x + offsets[18*i+:18];
    end
  end

  for (genvar pump = 0; pump < PUMPS; pump++) begin : g_pump
    wire mmul_matmul_pkg::point_t corner = corners[POINT_BITS*pump+:POINT_BITS];
    logic [POSITION_BITS-1:0] y;
    logic [18*PIECES-1:0] xs;
    logic [IMAGE_BITS-1:0] row_start;
    logic [IMAGE_BITS*PIECES-1:0] addresses;
    logic [PIECES-1:0] is_in_row;
    logic is_in_image;

    // Compared without its sign, a negative x or y is too large.
    always_ff @(posedge clk) begin
      {y, row_start} <= {corner.y + tap_y, corner.y[IMAGE_BITS-1:0] + tap_row};
      is_in_image <= y < POSITION_BITS'(job.image_size);
      for (int i = 0; i < PIECES; i++) begin
        xs[18*i+:18] <= corner.x + tap_xs[18*i+:18];
        addresses[IMAGE_BITS*i+:IMAGE_BITS] <= row_start + xs[18*i+:IMAGE_BITS];
        is_in_row[i] <= xs[18*i+:18] < 18'(row_pieces);
      end
    end

    mmul_delay #(
        .WIDTH ((IMAGE_BITS + 1) * PIECES),
        .CYCLES(TO_IMAGE - 3)
    ) to_image (
        .clk,
        .enable(1'b1),
        .now({addresses, is_in_row & {PIECES{is_in_image}}}),
        .later({image_addresses[IMAGE_BITS*PIECES*pump+:IMAGE_BITS*PIECES], is_inside[PIECES*pump+:PIECES]})
    );
  end
endmodule

`default_nettype wire
