`default_nettype none

// Cuts a stream of rows that lie back to back into words that each hold a part of one row.
module mmul_row_reader #(
    parameter int BYTES = mmul_pkg::STREAM_BYTES
) (
    input wire clk,
    input wire rst,

    input  wire         start,
    input  wire  [23:0] rows,
    input  wire  [16:0] row_bytes,
    input  wire         allowed,
    output logic        reading,  // from the cycle after `start` until the last row has left the stream

    input  wire  [8*BYTES-1:0] s_data,
    input  wire                s_valid,
    output logic               s_ready,

    output logic [8*BYTES-1:0] word,
    output logic               ends_row,
    output logic               valid
);
  localparam int BITS = $clog2(BYTES);

  logic [23:0] rows_left;
  logic [16-BITS:0] more_words, words_left;
  logic [BITS-1:0] final_byte, last_byte;
  logic at_row_end, at_last_row, is_one_word, is_two_words, grant, granted, row_ended;
  logic [BITS/2-1:0] valids, ends;

  wire [16:0] row_last_byte = row_bytes - 1'b1;

  // Both counters move a cycle late, as `grant` comes too late to enable them.
  wire has_one_more = row_ended ? is_two_words : words_left == $bits(words_left)'({granted, !granted});
  wire next_ends_row = at_row_end ? is_one_word : has_one_more;

  always_ff @(posedge clk) begin
    {valid, valids} <= {valids, grant};
    {ends_row, ends} <= {ends, at_row_end};
    granted <= grant && !start;
    row_ended <= grant && at_row_end && !start;
    is_two_words <= more_words == 1;
    if (granted) words_left <= row_ended ? more_words : words_left - 1'b1;
    if (row_ended) rows_left <= rows_left - 1'b1;
    if (grant) begin
      {at_row_end, last_byte} <= {next_ends_row, next_ends_row ? final_byte : {BITS{1'b1}}};
      if (at_row_end) {at_last_row, reading} <= {rows_left == {23'd1, row_ended}, !at_last_row};
    end
    if (start) begin
      {more_words, final_byte} <= row_last_byte;
      {words_left, last_byte} <= {row_last_byte[16:BITS], 32'(row_bytes) <= BYTES ? row_last_byte[BITS-1:0] : {BITS{1'b1}}};
      {at_row_end, is_one_word} <= {2{32'(row_bytes) <= BYTES}};
      {rows_left, at_last_row, reading} <= {rows, rows == 1, rows != '0};
    end
    if (rst) {reading, valid, valids} <= '0;
  end

  mmul_byte_splitter splitter (
      .restart(start),
      .request(reading && allowed),
      .*
  );
endmodule

`default_nettype wire
