`default_nettype none

// Lists the tiles that a block meets: for each strip of columns, each tap, and each part of the tap's run.
// A block begins only when its rows have arrived and its sums have room, so nothing after this can stall.
module mmul_matmul_tiles (
    input wire clk,
    input wire rst,

    input wire start,
    input wire allowed,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_pkg::layer_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire [15:0] piece_step,
    input wire [mmul_matmul_pkg::ROW_BITS-1:0] n_rows,

    input  wire mmul_matmul_pkg::block_t             block,
    input  wire                                      block_valid,
    output logic                                     block_taken,
    input  wire [mmul_matmul_pkg::POSITION_BITS-1:0] written,
    input  wire                                      block_drained,

    output mmul_matmul_pkg::tile_t tile,
    output logic                   valid,
    input  wire                    ready_next  // a cycle early, since taking a tile enables many registers
);
  localparam int POSITION_BITS = mmul_matmul_pkg::POSITION_BITS;
  localparam int ROW_BITS = mmul_matmul_pkg::ROW_BITS;
  localparam int PIECES = mmul_matmul_pkg::DEPTH_PIECES;
  localparam int MAX_BLOCKS = 16;  // whose sums wait to be written

  logic [15:0] pieces_left, columns_left;
  logic [7:0] x_taps_left, y_taps_left;
  logic [17:0] run_x, strip_x;
  logic [12:0] words_used;
  logic [4:0] blocks;
  logic taken, in_block, claims, has_rows, has_room, ends_run, ends_row, ends_window, is_last_strip;

  /* verilator lint_off UNUSEDSIGNAL */
  wire [POSITION_BITS-1:0] surplus = written - block.needs;
  /* verilator lint_on UNUSEDSIGNAL */
  wire begins = !in_block && has_rows && has_room;
  wire [4:0] last_index = 5'(32'(block.last_pixel) / mmul_matmul_pkg::PUMPS);
  wire [4:0] least = 5'(tile.loads ? mmul_matmul_pkg::LOAD_CYCLES - 1 : mmul_matmul_pkg::MIN_PERIOD - 1);
  wire [17:0] next_strip_x = strip_x + 18'(job.x_per_strip);
  wire [17:0] next_run_x = run_x + 18'(job.x_dilation);

  assign block_taken = taken && tile.ends_block;

  always_ff @(posedge clk) begin
    has_rows <= allowed && block_valid && !block_taken && !surplus[POSITION_BITS-1];
    has_room <= 32'(words_used + 13'(job.block_words)) <= mmul_pkg::MATMUL_SUM_WORDS && 32'(blocks) < MAX_BLOCKS;
    claims <= begins && block.ends_sums;
    if (claims != block_drained) begin
      words_used <= claims ? words_used + 13'(job.block_words) : words_used - 13'(job.block_words);
      blocks <= claims ? blocks + 1'b1 : blocks - 1'b1;
    end

    // A tile is worked out in one cycle, and offered from the next.
    if (in_block && !valid) begin : describe
      logic run, row, window;
      run = 32'(pieces_left) <= PIECES;
      row = run && x_taps_left == 1;
      window = row && y_taps_left == 1;
      {ends_run, ends_row, ends_window} <= {run, row, window};
      {tile.ends_sums, tile.ends_block} <= {window && block.ends_sums, window && is_last_strip};
      tile.pieces <= run ? pieces_left[3:0] : 4'(PIECES);
      tile.last_but_one <= last_index > least ? last_index - 1'b1 : least - 1'b1;
      {tile.last_pixel, tile.frees, tile.image_start, tile.is_last} <= {block.last_pixel, block.frees, block.image_start, block.is_last};
      valid <= 1'b1;
    end

    taken <= ready_next && (valid ? !taken : in_block);
    if (taken) begin
      {valid, in_block} <= {1'b0, !tile.ends_block};
      {tile.starts_sums, tile.loads} <= {ends_window, !job.one_tile};
      pieces_left <= ends_run ? job.run_pieces : pieces_left - 16'(PIECES);
      if (ends_run) x_taps_left <= ends_row ? job.x_taps : x_taps_left - 1'b1;
      if (ends_row) y_taps_left <= ends_window ? job.y_taps : y_taps_left - 1'b1;
      if (ends_row) tile.tap.y <= ends_window ? '0 : tile.tap.y + POSITION_BITS'(job.y_dilation);
      tile.tap.x <= ends_window ? next_strip_x : ends_row ? strip_x : ends_run ? next_run_x : tile.tap.x + 18'(32'(piece_step) * PIECES);
      if (ends_run) run_x <= ends_window ? next_strip_x : ends_row ? strip_x : next_run_x;
      if (ends_window) begin
        strip_x <= next_strip_x;
        columns_left <= columns_left - 16'(mmul_matmul_pkg::COLUMNS);
        is_last_strip <= 32'(columns_left) <= 2 * mmul_matmul_pkg::COLUMNS;
        tile.b_address <= tile.b_address + ROW_BITS'(32'(n_rows) * mmul_matmul_pkg::COLUMN_PIECES);
      end
    end

    if (begins) begin
      {in_block, tile.starts_sums} <= {1'b1, block.starts_sums};
      {pieces_left, x_taps_left, y_taps_left, columns_left} <= {job.run_pieces, job.x_taps, job.y_taps, job.n};
      is_last_strip <= 32'(job.n) <= mmul_matmul_pkg::COLUMNS;
      {tile.tap, run_x, strip_x} <= '0;
      tile.b_address <= {block.b_base, 4'd0};
    end
    if (start) tile.loads <= 1'b1;
    if (rst) {in_block, valid, taken, claims, has_rows, words_used, blocks} <= '0;
  end
endmodule

`default_nettype wire
