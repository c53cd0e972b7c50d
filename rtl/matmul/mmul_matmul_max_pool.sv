`default_nettype none

// Takes the maximum of each 2 x 2 or 3 x 3 of a job's results as they leave the lanes, with a stride of 2:
// first along the rows, and then down the columns. It cannot be stalled, and takes 13 cycles.
module mmul_matmul_max_pool #(
    parameter int BYTES = mmul_matmul_pkg::COLUMNS,
    parameter int TAG_BITS = 1
) (
    input wire clk,
    input wire rst,

    input wire start,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_pkg::layer_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire [$clog2(mmul_pkg::MAX_POOL_PIXEL_WORDS)-1:0] last_word,  // of a pixel

    input wire [ 8*BYTES-1:0] s_data,
    input wire [TAG_BITS-1:0] s_tag,
    input wire                s_valid,

    output logic [ 8*BYTES-1:0] m_data,
    output logic [TAG_BITS-1:0] m_tag,
    output logic                m_valid
);
  logic [8*BYTES-1:0] data, narrow_data, pooled_data, sign_bits;
  logic [TAG_BITS-1:0] tag, narrow_tag;
  logic [$bits(last_word)-1:0] words_left;
  logic [15:0] columns_left;
  logic [23:0] pixels_left;  // in the image, from the start of this row
  logic enable, valid, takes_three, is_signed, is_one_word, is_one_wide, is_one_high;
  logic ends_pixel, in_last_column, in_last_row, narrow_valid, narrow_ends_row, narrow_in_last_row;

  // With its top bit flipped, a signed byte compares as an unsigned one.
  assign sign_bits = {BYTES{is_signed, 7'd0}};
  assign m_data = pooled_data ^ sign_bits;

  always_ff @(posedge clk) begin
    {enable, takes_three, is_signed} <= {job.max_pool_size != '0, job.max_pool_size == 3, job.max_pool_signed};
    {is_one_word, is_one_wide, is_one_high} <= {last_word == '0, job.out_width == 1, job.pixels == 24'(job.out_width)};

    if (enable || mmul_matmul_pkg::ALWAYS_ENABLED) data <= s_data ^ sign_bits;
    {tag, valid} <= {s_tag, s_valid && enable && !rst};

    if (valid) {words_left, ends_pixel} <= ends_pixel ? {last_word, is_one_word} : {words_left - 1'b1, words_left == 1};
    if (valid && ends_pixel) begin
      {columns_left, in_last_column} <= in_last_column ? {job.out_width, is_one_wide} : {columns_left - 1'b1, columns_left == 2};
    end
    if (valid && ends_pixel && in_last_column) begin
      pixels_left <= in_last_row ? job.pixels : pixels_left - 24'(job.out_width);
      in_last_row <= in_last_row ? is_one_high : pixels_left == 24'({job.out_width, 1'b0});
    end
    if (start) begin
      {words_left, columns_left, pixels_left} <= {last_word, job.out_width, job.pixels};
      {ends_pixel, in_last_column, in_last_row} <= {is_one_word, is_one_wide, is_one_high};
    end
  end

  mmul_matmul_pool_axis #(
      .BYTES(BYTES),
      .TAG_BITS(TAG_BITS + 2),
      .DEPTH(mmul_pkg::MAX_POOL_PIXEL_WORDS)
  ) across (
      .is_padded(job.max_pool_left),
      .s_data(data),
      .s_tag({tag, ends_pixel && in_last_column, in_last_row}),
      .s_ends_unit(ends_pixel),
      .s_in_last_unit(in_last_column),
      .s_valid(valid),
      .m_data(narrow_data),
      .m_tag({narrow_tag, narrow_ends_row, narrow_in_last_row}),
      .m_valid(narrow_valid),
      .*
  );
  mmul_matmul_pool_axis #(
      .BYTES(BYTES),
      .TAG_BITS(TAG_BITS),
      .DEPTH(mmul_pkg::MATMUL_MAX_POOL_WORDS),
      .STYLE("block")
  ) down (
      .is_padded(job.max_pool_top),
      .s_data(narrow_data),
      .s_tag(narrow_tag),
      .s_ends_unit(narrow_ends_row),
      .s_in_last_unit(narrow_in_last_row),
      .s_valid(narrow_valid),
      .m_data(pooled_data),
      .*
  );
endmodule

`default_nettype wire
