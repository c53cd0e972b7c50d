`default_nettype none

// The matmul engine. Weights stay in URAM while an image streams in and the result streams out.
//
//   weight -> store -> weights -\                     side -\
//   in -> image -> windows ------> array -> sums -> drain -> lanes -> max pool -> packer -> out
//
// `pixels` groups the output's pixels into blocks, `tiles` lists the tiles that each block meets, and
// `issue` plays them out. A plain product is an image that is one pixel wide.
module mmul_matmul #(
    parameter int BYTES = mmul_pkg::STREAM_BYTES
) (
    input wire clk,
    input wire clk_2x,
    input wire rst,

    input  wire                                   start,
    input  wire  [                           7:0] opcode,
    input  wire  [32*mmul_pkg::JOB_ARG_WORDS-1:0] args,
    output logic                                  planned,  // a pulse, with `fits` and the packets' lengths
    output logic                                  fits,
    output logic [                          31:0] in_bytes,
    output logic [                          31:0] side_bytes,
    output logic [                          31:0] weight_bytes,
    output logic                                  done,
    output logic [                          63:0] results,

    input  wire  [8*BYTES-1:0] in_data,
    input  wire                in_valid,
    output logic               in_ready,
    input  wire  [8*BYTES-1:0] side_data,
    input  wire                side_valid,
    output logic               side_ready,
    input  wire  [8*BYTES-1:0] weight_data,
    input  wire                weight_valid,
    output logic               weight_ready,

    output logic [8*BYTES-1:0] out_data,
    output logic [  BYTES-1:0] out_keep,
    output logic               out_last,
    output logic               out_valid,
    input  wire                out_ready
);
  localparam int DEPTH = mmul_matmul_pkg::DEPTH;
  localparam int COLUMNS = mmul_matmul_pkg::COLUMNS;
  localparam int PUMPS = mmul_matmul_pkg::PUMPS;
  localparam int TILE_BITS = mmul_matmul_pkg::TILE_BITS;
  localparam int ROW_BITS = mmul_matmul_pkg::ROW_BITS;
  localparam int SUM_BITS = mmul_matmul_pkg::SUM_BITS;
  localparam int SETTLE_CYCLES = 5;  // for a job's last tile to reach the store

  mmul_pkg::layer_job_t job;
  logic [3:0] accepted;  // the values that follow from the job settle meanwhile
  logic [SETTLE_CYCLES-1:0] settling;
  logic [15:0] last_channel;  // of an output pixel
  logic [13:0] last_word;
  logic [15:0] piece_step;  // from one piece of a run to the next
  logic [ROW_BITS-1:0] k_rows, n_rows;  // the job's steps through the store, in rows of tiles
  logic [SUM_BITS-1:0] strips;
  logic launch, compute, running, writing, loading, reading, b_is_in_front, is_signed;
  // After a reset, the array's pipeline has to run empty before a job may use it.
  logic [5:0] flushing;
  logic waiting;

  assign {in_bytes, side_bytes, weight_bytes, results} = {job.in_bytes, job.side_bytes, job.weight_bytes, 64'd0};

  always_ff @(posedge clk) begin : sequence_job
    logic [15:0] last_column;
    last_column = job.n - 1'b1;
    last_channel <= COLUMNS == 32 && job.pairs ? last_column >> 1 : last_column;
    last_word <= 14'(!job.out_bytes || job.adds_sums ? 32'(last_channel) / mmul_matmul_pkg::WIDE_COLUMNS : 32'(last_channel) / COLUMNS);
    strips <= SUM_BITS'(32'(last_column) / COLUMNS + 1);
    piece_step <= job.spreads ? job.x_dilation : 16'd1;
    k_rows <= job.b_diagonals ? ROW_BITS'(job.k_step) : ROW_BITS'({job.k_step, 4'd0});
    n_rows <= job.b_diagonals ? ROW_BITS'(job.n_step) : ROW_BITS'({job.n_step, 4'd0});
    is_signed <= job.a_signed || job.b_signed;

    flushing <= flushing - 6'(flushing != '0);
    accepted <= {accepted[2:0], planned && fits};
    waiting <= (accepted[3] || waiting) && flushing != '0;
    launch <= (accepted[3] || waiting) && flushing == '0;
    compute <= (accepted[3] || waiting) && flushing == '0 && job.pixels != '0;
    b_is_in_front <= launch ? job.load_b : b_is_in_front && loading;

    if (out_valid && out_ready && out_last) writing <= 1'b0;
    settling <= {settling[SETTLE_CYCLES-2:0], running && !loading && !reading && !writing};
    done <= running && settling[SETTLE_CYCLES-1];
    if (settling[SETTLE_CYCLES-1]) running <= 1'b0;
    if (launch) {running, writing} <= {1'b1, compute};
    if (rst) {accepted, waiting, launch, compute, running, settling, done} <= '0;
    if (rst) flushing <= '1;
  end

  mmul_matmul_planner planner (.*);

  // Loading

  logic [8*BYTES-1:0] b_word, a_word;
  logic b_ready, b_ends_row, b_valid, a_ready, a_valid, has_room, unused_ends_row;
  logic [BYTES/16-1:0] takes_in;
  logic [8*BYTES-1:0] b_data;

  assign in_ready = a_ready || (b_ready && job.load_b);
  assign weight_ready = b_ready && !job.load_b;

  mmul_fanout #(.COPIES(BYTES / 16)) to_pieces (.clk, .now(job.load_b), .later(takes_in));
  for (genvar i = 0; i < BYTES / 16; i++) begin : g_piece
    assign b_data[128*i+:128] = takes_in[i] ? in_data[128*i+:128] : weight_data[128*i+:128];
  end

  mmul_row_reader b_rows (
      .clk,
      .rst,
      .start(launch),
      .rows(job.load_rows),
      .row_bytes(17'(job.load_row_bytes)),
      .allowed(1'b1),
      .reading(loading),
      .s_data(b_data),
      .s_valid(job.load_b ? in_valid : weight_valid),
      .s_ready(b_ready),
      .word(b_word),
      .ends_row(b_ends_row),
      .valid(b_valid)
  );

  mmul_row_reader a_rows (
      .clk,
      .rst,
      .start(compute),
      .rows(job.rows),
      .row_bytes(job.row_bytes),
      .allowed(has_room && !b_is_in_front),
      .reading,
      .s_data(in_data),
      .s_valid(in_valid),
      .s_ready(a_ready),
      .word(a_word),
      .ends_row(unused_ends_row),
      .valid(a_valid)
  );

  // The order of work

  mmul_matmul_pkg::block_t block;
  mmul_matmul_pkg::tile_t tile;
  mmul_matmul_pkg::tag_t pixel_tag, sum_tag;
  logic [mmul_matmul_pkg::POSITION_BITS-1:0] written, freed;
  logic [mmul_matmul_pkg::POINT_BITS*PUMPS-1:0] corners;
  logic [mmul_matmul_pkg::IMAGE_BITS*DEPTH/16*PUMPS-1:0] image_addresses;
  logic [DEPTH/16*PUMPS-1:0] is_inside;
  logic [mmul_matmul_pkg::STORED_TILES-1:0] load;
  logic [TILE_BITS-1:0] store_address, setup_address;
  logic [4:0] index;
  logic [3:0] diagonal;
  logic block_valid, block_taken, ends_block, drained, tile_valid, tile_ready_next, active, setting_up;
  logic read_store, weights_coming, weights_are_zero, read_image, swap;

  mmul_matmul_pixels pixel_walker (.start(compute), .*);
  mmul_matmul_tiles tile_walker (
      .start(compute),
      .allowed(!setting_up),
      .block_drained(drained),
      .valid(tile_valid),
      .ready_next(tile_ready_next),
      .*
  );
  mmul_matmul_issue issue (.start(launch), .valid(tile_valid), .ready_next(tile_ready_next), .*);

  // The products

  logic [2047:0] stored_tile;
  logic [9*16*16-1:0] weights;
  logic [9*DEPTH*PUMPS-1:0] pixels;
  logic [32*COLUMNS*PUMPS-1:0] sums, read_data;

  mmul_matmul_store store (
      .clk,
      .rst,
      .start(launch),
      .base(job.load_base[TILE_BITS-1:0]),
      .matrix_rows(job.load_matrix_rows),
      .row_bytes(job.load_row_bytes),
      .word(b_word),
      .ends_row(b_ends_row),
      .valid(b_valid),
      .read(read_store || setting_up),
      .read_address(setting_up ? setup_address : store_address),
      .tile(stored_tile)
  );

  mmul_matmul_weights weight_bus (
      .clk,
      .is_signed(job.b_signed),
      .is_transposed(job.b_transposed),
      .is_diagonal(job.b_diagonals),
      .coming(weights_coming),
      .diagonal,
      .is_zero(weights_are_zero),
      .tile(stored_tile),
      .weights
  );

  mmul_matmul_image image (
      .start(launch),
      .word(a_word),
      .valid(a_valid),
      .is_signed(job.a_signed),
      .padding_byte(job.padding_byte),
      .read(read_image),
      .addresses(image_addresses),
      .*
  );

  mmul_matmul_array array (.takes_max(job.takes_max), .*);

  // The results

  logic [32*COLUMNS-1:0] word_sums;
  logic [8*BYTES-1:0] side;
  logic [SUM_BITS*COLUMNS/16-1:0] read_addresses;
  logic [$clog2(BYTES)-1:0] last_byte;
  logic [31:0] table_data;
  logic [5:0] last_pixel, table_address;
  logic [4:0] word, column_address;
  logic is_one_pixel, is_last, has_block, read, allowed, valid, last, write_table, write_columns;

  mmul_matmul_setup setup (
      .start(compute),
      .last_word(job.has_negative_scales ? {last_word[3:0], 1'b1} : last_word[4:0]),
      .read(setting_up),
      .address(setup_address),
      .first_row(stored_tile[127:0]),
      .*
  );
  mmul_matmul_sums finished (.start(launch), .block_words(job.block_words[SUM_BITS-1:0]), .valid(has_block), .*);
  mmul_matmul_drain drain (.start(launch), .block_valid(has_block), .sums(word_sums), .*);
  mmul_matmul_output lanes (
      .start(compute),
      .column_data(stored_tile[64*COLUMNS-1:0]),
      .active(has_block),
      .sums(word_sums),
      .*
  );

  if (DEPTH < 32 || DEPTH < BYTES || DEPTH < COLUMNS || (COLUMNS != 16 && COLUMNS != 32) || COLUMNS > BYTES ||
      4 * COLUMNS < BYTES || (PUMPS != 1 && PUMPS != 2)) begin : g_bad_shape
    $error("the array is 16 or 32 columns wide, at least 32 deep, and has 1 or 2 pumps; a word holds its columns");
  end
endmodule

`default_nettype wire
