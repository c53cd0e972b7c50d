`default_nettype none

// Reads the blocks of sums pixel by pixel, a word a cycle, with the side stream's word that goes with each.
// A word is all the columns of a strip, or only WIDE_COLUMNS of them if int32 comes in or goes out.
// The outputs describe a word three cycles after it was begun, and its `sums` follow a cycle later.
//
// In a job of pairs, a strip holds 16 channels of two pixels, and each odd strip holds the second pixel first.
// So either pixel's 32 channels lie in the low memory of one strip and the high memory of its neighbour.
module mmul_matmul_drain #(
    parameter int BYTES = mmul_matmul_pkg::BYTES,
    parameter int COLUMNS = mmul_matmul_pkg::COLUMNS,
    parameter int PUMPS = mmul_matmul_pkg::PUMPS,
    parameter int BITS = mmul_matmul_pkg::SUM_BITS
) (
    input wire clk,
    input wire rst,

    input wire start,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_pkg::layer_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire [BITS-1:0] strips,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire [15:0] last_channel,
    /* verilator lint_on UNUSEDSIGNAL */
    input wire [13:0] last_word,  // of a pixel
    input wire allowed,

    input  wire  [5:0] last_pixel,
    input  wire        is_one_pixel,
    input  wire        is_last,
    input  wire        block_valid,
    output logic       drained,

    output logic                        read,
    output logic [ BITS*COLUMNS/16-1:0] read_addresses,
    input  wire  [32*COLUMNS*PUMPS-1:0] read_data,

    input  wire  [8*BYTES-1:0] side_data,
    input  wire                side_valid,
    output logic               side_ready,

    output logic                     valid,
    output logic                     last,
    output logic [$clog2(BYTES)-1:0] last_byte,
    output logic [              4:0] word,
    output logic [      8*BYTES-1:0] side,
    output logic [   32*COLUMNS-1:0] sums
);
  localparam int WIDE = mmul_matmul_pkg::WIDE_COLUMNS;
  localparam int PHASES = COLUMNS / WIDE;
  localparam int SWAPPED = COLUMNS == 32 ? PHASES / 2 : 0;  // the phase that exchanges the halves of a word
  localparam int BYTE_BITS = $clog2(BYTES);

  logic [13:0] index, last_but_one;
  logic [BITS-1:0] pixel_start, block_start;
  logic [5:0] pixel;
  logic [BYTE_BITS-1:0] full_column, final_column, side_last_byte;
  logic is_wide, uses_side, ends_row, is_one_word, granted, at_first_pixel, reached_last;
  logic is_second, is_paired;  // the pixel is the second of a pair, or the first of a whole pair

  wire pairs = COLUMNS == 32 && job.pairs;
  wire wanted = block_valid && allowed;
  wire step = uses_side ? granted : wanted;
  wire next_ends_row = ends_row ? is_one_word : index == last_but_one;
  wire ends_window = ends_row && !is_paired;
  wire ends_block = ends_window && (at_first_pixel ? is_one_pixel : reached_last);
  wire [BYTE_BITS-1:0] last_column = ends_row ? final_column : full_column;
  wire [BYTE_BITS-1:0] next_column = start ? (is_one_word ? final_column : full_column) : next_ends_row ? final_column : full_column;
  wire [BITS-1:0] next_block = block_start + job.block_words[BITS-1:0];

  assign drained = step && ends_block;

  always_ff @(posedge clk) begin
    is_wide <= !job.out_bytes || job.adds_sums;
    uses_side <= job.adds_sums || job.adds_residual || job.multiplies_side;
    full_column <= BYTE_BITS'(is_wide ? WIDE - 1 : COLUMNS - 1);
    final_column <= last_channel[BYTE_BITS-1:0] & full_column;
    {last_but_one, is_one_word} <= {last_word - 1'b1, last_word == '0};

    if (step || start) side_last_byte <= job.adds_sums ? {next_column[BYTE_BITS-3:0], 2'b11} : next_column;
    if (step) {index, ends_row} <= {ends_row ? 14'd0 : index + 1'b1, next_ends_row};
    if (step && ends_window) begin
      pixel <= ends_block ? '0 : pixel + 1'b1;
      {at_first_pixel, reached_last} <= {ends_block, pixel + 1'b1 == last_pixel};
      if (PUMPS == 1 || pixel[0]) pixel_start <= pixel_start + strips;
      if (ends_block) {pixel_start, block_start} <= {2{next_block}};
    end
    if (start) {index, pixel, pixel_start, block_start, ends_row, at_first_pixel} <= {(20 + 2 * BITS)'(0), is_one_word, 1'b1};

    read <= step && !rst;
    for (int half = 0; half < COLUMNS / 16; half++) begin
      read_addresses[BITS*half+:BITS] <=
          pixel_start + (pairs ? BITS'({index, is_second != 1'(half)}) : BITS'(is_wide ? 32'(index) / PHASES : 32'(index)));
    end
  end

  if (COLUMNS == 32) begin : g_pairs
    logic [15:0] windows_left;  // in the image's row
    logic at_row_end, is_one_wide;

    wire next_at_row_end = at_row_end || start ? is_one_wide : windows_left == 2;

    always_ff @(posedge clk) begin
      is_one_wide <= job.out_width == 1;
      if (step && ends_row) {is_second, is_paired} <= {is_paired, 1'b0};
      if ((step && ends_window) || start) begin
        windows_left <= at_row_end || start ? job.out_width : windows_left - 1'b1;
        at_row_end <= next_at_row_end;
        {is_second, is_paired} <= {1'b0, pairs && !(job.odd_width && next_at_row_end)};
      end
    end
  end else begin : g_no_pairs
    assign {is_second, is_paired} = '0;
  end

  mmul_byte_splitter #(
      .UNIT  (16),
      .STAGES(2)
  ) splitter (
      .clk,
      .restart(start),
      .s_data(side_data),
      .s_valid(side_valid),
      .s_ready(side_ready),
      .request(wanted && uses_side),
      .last_byte(side_last_byte),
      .grant(granted),
      .word(side)
  );

  logic [3:0] choice;  // whether a word is coming, and from which memory and phase
  logic [4*COLUMNS/4-1:0] choices;
  logic [1:0] valids;

  wire [4:0] column_word = job.has_negative_scales ? {index[3:0], 1'b0} : index[4:0];
  wire [1:0] word_phase = is_wide ? index[1:0] & 2'(PHASES - 1) : is_second ? 2'(SWAPPED) : 2'd0;

  always_ff @(posedge clk) {valid, valids} <= rst ? '0 : {valids, step};

  mmul_delay #(
      .WIDTH (BYTE_BITS + 6),
      .CYCLES(3)
  ) to_lanes (
      .clk,
      .enable(1'b1),
      .now({ends_block && is_last, job.out_bytes ? last_column : {last_column[BYTE_BITS-3:0], 2'b11}, column_word}),
      .later({last, last_byte, word})
  );
  mmul_delay #(
      .WIDTH (4),
      .CYCLES(2)
  ) wait_for_sums (
      .clk,
      .enable(1'b1),
      .now({step, PUMPS == 2 && pixel[0], word_phase}),
      .later(choice)
  );
  mmul_fanout #(.WIDTH(4), .COPIES(COLUMNS / 4)) to_columns (.clk, .now(choice), .later(choices));

  for (genvar column = 0; column < COLUMNS; column++) begin : g_column
    /* verilator lint_off UNUSEDSIGNAL */
    wire [3:0] own = choices[4*(column/4)+:4];
    /* verilator lint_on UNUSEDSIGNAL */
    always_ff @(posedge clk) begin
      if (own[3]) begin
        for (int pump = 0; pump < PUMPS; pump++) begin
          for (int phase = 0; phase < PHASES; phase++) begin
            // The lanes beyond the wide ones need tell only two phases apart.
            if ((PUMPS == 1 || own[2] == 1'(pump)) && (32'(own[1:0]) & (column < WIDE ? PHASES - 1 : SWAPPED)) == phase)
              sums[32*column+:32] <= read_data[32*(COLUMNS*pump+(column^WIDE*phase))+:32];
          end
        end
      end
    end
  end
endmodule

`default_nettype wire
