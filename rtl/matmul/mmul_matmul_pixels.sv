`default_nettype none

// Walks the output's pixels, one a cycle, and gathers them into blocks. It notes the corner of each
// pixel's window in a table that has room for four blocks, and says what part of the image each block needs.
module mmul_matmul_pixels #(
    parameter int PUMPS = mmul_matmul_pkg::PUMPS,
    parameter int POINT_BITS = mmul_matmul_pkg::POINT_BITS
) (
    input wire clk,
    input wire rst,

    input wire start,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_pkg::layer_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */

    output mmul_matmul_pkg::block_t block,
    output logic                    block_valid,
    input  wire                     block_taken,

    input  wire  [                 4:0] index,
    input  wire                         ends_block,  // this is the last look at the oldest block's corners
    output logic [POINT_BITS*PUMPS-1:0] corners      // a cycle later
);
  localparam int POSITION_BITS = mmul_matmul_pkg::POSITION_BITS;
  localparam int TILE_BITS = mmul_matmul_pkg::TILE_BITS;

  mmul_matmul_pkg::point_t corner, first_corner;
  logic [POSITION_BITS-1:0] image_start;
  logic [TILE_BITS-1:0] b_base;
  logic [23:0] pixels_left;
  logic [15:0] columns_left, images_left;
  logic [5:0] pixel, last_but_one;
  logic [2:0] slots_used;
  logic [1:0] write_slot, read_slot;
  logic walking, step, starting, advance, ends_row, ends_image, fills_block, at_first_block, at_last_image;
  logic is_one_wide, is_one_pixel, is_one_per_block;

  wire closes = ends_image || fills_block;
  wire keeps_walking = starting || (walking && !(step && ends_image && at_last_image));
  wire keeps_room = ends_block || !(slots_used[2] || (slots_used[1:0] == '1 && step && closes));
  wire [POSITION_BITS-1:0] image_size = POSITION_BITS'(job.image_size);

  always_ff @(posedge clk) begin
    first_corner <= {-(18'(job.left_padding)), -(POSITION_BITS'(job.top_padding))};
    {is_one_wide, is_one_pixel, is_one_per_block} <= {job.out_width == 1, job.pixels == 1, job.block == 1};
    last_but_one <= job.block[5:0] - 6'd2;
    {starting, walking, step} <= {start, keeps_walking, keeps_walking && keeps_room};

    // A job begins as if an image had just ended. The end of an image is always the end of a row.
    advance <= start || (keeps_walking && keeps_room);
    if (advance) begin
      corner.x <= ends_row ? first_corner.x : corner.x + 18'(job.x_stride);
      if (ends_row) corner.y <= ends_image ? first_corner.y : corner.y + POSITION_BITS'(job.y_stride);
      columns_left <= ends_row ? job.out_width : columns_left - 1'b1;
      ends_row <= ends_row ? is_one_wide : columns_left == 2;
      pixels_left <= ends_image ? job.pixels : pixels_left - 1'b1;
      ends_image <= ends_image ? is_one_pixel : pixels_left == 2;
      pixel <= closes ? '0 : pixel + 1'b1;
      fills_block <= closes ? is_one_per_block : pixel == last_but_one;
    end
    if (start) {ends_row, ends_image} <= '1;

    if (step) write_slot <= write_slot + 2'(closes);
    if (step && closes) at_first_block <= ends_image;
    if (step && ends_image) begin
      image_start <= image_start + image_size;
      b_base <= b_base + job.b_per_image[TILE_BITS-1:0];
      {images_left, at_last_image} <= {images_left - 1'b1, images_left == 2};
    end
    if (starting) begin
      {image_start, b_base} <= {POSITION_BITS'(0), job.b_base[TILE_BITS-1:0]};
      {images_left, at_last_image, at_first_block} <= {job.images, job.images == 1, 1'b1};
    end

    if ((step && closes) != ends_block) slots_used <= slots_used + {{2{ends_block}}, 1'b1};
    read_slot  <= read_slot + 2'(ends_block);
    if (rst) {walking, step, starting, slots_used, write_slot, read_slot} <= '0;
  end

  for (genvar pump = 0; pump < PUMPS; pump++) begin : g_table
    (* ram_style = "distributed" *) logic [POINT_BITS-1:0] points[4*mmul_pkg::BLOCK_CYCLES];
    always_ff @(posedge clk) begin
      if (step && 32'(pixel) % PUMPS == pump) points[{write_slot, 5'(32'(pixel)/PUMPS)}] <= corner;
      corners[POINT_BITS*pump+:POINT_BITS] <= points[{read_slot, index}];
    end
  end

  // A block needs the image to the end of its last window, and frees it up to the next block's first.
  // Neither goes past the end of its own image.
  mmul_matmul_pkg::block_t closed, spanned, compared, clipped, placed;
  logic [POSITION_BITS-1:0] closed_start, spanned_start, compared_start, clipped_start;
  logic [4:0] valids;
  logic closed_image, spanned_image, needs_all, frees_all;

  always_ff @(posedge clk) begin
    valids <= rst ? '0 : {valids[3:0], step && closes};
    {closed.last_pixel, closed.needs, closed.frees} <= {pixel, corner.y, corner.y};
    {closed.image_start, closed.b_base} <= {image_start[mmul_matmul_pkg::IMAGE_BITS-1:0], b_base};
    {closed.starts_sums, closed.ends_sums} <= {at_first_block || !job.pools, ends_image || !job.pools};
    closed.is_last <= ends_image && at_last_image;
    {closed_start, closed_image} <= {image_start, ends_image};

    {spanned, spanned_start, spanned_image} <= {closed, closed_start, closed_image};
    spanned.needs <= closed.needs + POSITION_BITS'(job.y_span);
    spanned.frees <= corner.y;

    {compared, compared_start} <= {spanned, spanned_start};
    needs_all <= $signed(spanned.needs) > $signed(image_size);
    frees_all <= $signed(spanned.frees) > $signed(image_size) || spanned_image;

    {clipped, clipped_start} <= {compared, compared_start};
    if (needs_all) clipped.needs <= image_size;
    if (frees_all) clipped.frees <= image_size;

    placed <= clipped;
    placed.needs <= clipped.needs + clipped_start;
    placed.frees <= clipped.frees + clipped_start;
  end

  /* verilator lint_off PINCONNECTEMPTY */
  mmul_fifo #(
      .WIDTH($bits(block)),
      .DEPTH(4)
  ) blocks (
      .clk,
      .rst,
      .s_data (placed),
      .s_valid(valids[4]),
      .s_ready(),
      .m_data (block),
      .m_valid(block_valid),
      .m_ready(block_taken)
  );
  /* verilator lint_on PINCONNECTEMPTY */
endmodule

`default_nettype wire
