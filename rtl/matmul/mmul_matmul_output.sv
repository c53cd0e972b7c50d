`default_nettype none

// Passes words of sums through the lanes and any max pool, and packs the results into the output packet.
// Nothing here can stall, so `allowed` falls while the FIFO can still take every word on its way.
module mmul_matmul_output #(
    parameter int BYTES   = mmul_matmul_pkg::BYTES,
    parameter int COLUMNS = mmul_matmul_pkg::COLUMNS
) (
    input wire clk,
    input wire rst,

    /* verilator lint_off UNUSEDSIGNAL */
    input wire                       start,
    input wire mmul_pkg::layer_job_t job,
    input wire [13:0]                last_word,  // of a pixel
    /* verilator lint_on UNUSEDSIGNAL */

    input wire                  write_columns,
    input wire [           4:0] column_address,
    input wire [64*COLUMNS-1:0] column_data,
    input wire                  write_table,
    input wire [           5:0] table_address,
    input wire [          31:0] table_data,

    input  wire                      active,  // a word may be begun in this cycle
    output logic                     allowed,
    input  wire                      valid,
    input  wire                      last,
    input  wire  [$clog2(BYTES)-1:0] last_byte,
    input  wire  [              4:0] word,
    input  wire  [      8*BYTES-1:0] side,
    input  wire  [   32*COLUMNS-1:0] sums,

    output logic [8*BYTES-1:0] out_data,
    output logic [  BYTES-1:0] out_keep,
    output logic               out_last,
    output logic               out_valid,
    input  wire                out_ready
);
  localparam int WIDE = mmul_matmul_pkg::WIDE_COLUMNS;
  localparam int BYTE_BITS = $clog2(BYTES);
  localparam int INTEGER_CYCLES = 13, BYTE_CYCLES = 24;  // from `valid` to a lane's result
  localparam int PRODUCT_CYCLES = 3;  // more, if the side multiplies the sums
  localparam int FIFO_DEPTH = 64;
  localparam int IN_FLIGHT = PRODUCT_CYCLES + BYTE_CYCLES + 13;

  mmul_matmul_pkg::epilogue_t epilogue;
  logic [8*BYTES-1:0] integers, results, packed_data;
  logic [8*COLUMNS-1:0] lane_bytes, bytes;
  logic [BYTES-1:0] packed_keep;
  logic [BYTE_BITS:0] integer_tag, lane_tag, byte_tag, result_tag;
  logic [BYTE_CYCLES-1:0] valids;
  logic [5:0] cycles_to_idle;
  logic [6:0] stored;
  logic enable, byte_valid, result_valid, packed_last, packed_valid;
  logic [WIDE-1:0] gives_bytes, adds_sums;
  logic [PRODUCT_CYCLES-1:0] product_valids;
  logic [BYTE_BITS:0] product_tag;
  logic [4:0] product_word;

  wire [8:0] input_offset = -{job.a_signed && job.padding_byte[7], job.padding_byte};
  wire [BYTE_BITS:0] tag = job.multiplies_side ? product_tag : {last, last_byte};

  always_ff @(posedge clk) begin
    epilogue <= {
      job.multiplies_side, input_offset, job.has_columns, job.has_negative_scales,
      job.shift, job.rounds, job.zero_point, job.out_signed, job.multiplier, job.side_multiplier,
      job.side_signed, job.side_zero_point, job.total_signed, job.total_zero_point, job.has_table
    };
    cycles_to_idle <= active ? 6'(IN_FLIGHT) : cycles_to_idle - 6'(cycles_to_idle != '0);
    enable <= active || cycles_to_idle != '0;

    product_valids <= rst ? '0 : {product_valids[PRODUCT_CYCLES-2:0], valid};
    valids <= {valids[BYTE_CYCLES-2:0], job.multiplies_side ? product_valids[PRODUCT_CYCLES-1] : valid};
    result_valid <= job.out_bytes ? byte_valid : valids[INTEGER_CYCLES-1];
    result_tag <= job.out_bytes ? byte_tag : integer_tag;
    for (int i = 0; i < WIDE; i++) results[32*i+:32] <= gives_bytes[i] && 4 * i < COLUMNS ? bytes[32*i%(8*COLUMNS)+:32] : integers[32*i+:32];

    stored <= stored + 7'(packed_valid) - 7'(out_valid && out_ready);
    allowed <= 32'(stored) < FIFO_DEPTH - IN_FLIGHT;
    if (rst || (result_valid && result_tag[BYTE_BITS])) {valids, result_valid} <= '0;
    if (rst) stored <= '0;
  end

  mmul_fanout #(.COPIES(WIDE)) to_results (.clk, .now(job.out_bytes), .later(gives_bytes));
  mmul_fanout #(.COPIES(WIDE)) to_partial_sums (.clk, .now(job.adds_sums), .later(adds_sums));
  mmul_delay #(.WIDTH(BYTE_BITS + 6), .CYCLES(PRODUCT_CYCLES)) to_products (.clk, .enable(1'b1), .now({last, last_byte, word}), .later({product_tag, product_word}));
  mmul_delay #(.WIDTH(BYTE_BITS + 1), .CYCLES(INTEGER_CYCLES)) to_integers (.clk, .enable(1'b1), .now(tag), .later(integer_tag));
  mmul_delay #(.WIDTH(BYTE_BITS + 1), .CYCLES(BYTE_CYCLES - INTEGER_CYCLES)) to_bytes (.clk, .enable(1'b1), .now(integer_tag), .later(lane_tag));

  for (genvar column = 0; column < COLUMNS; column++) begin : g_column
    logic [31:0] partial_sum;
    /* verilator lint_off UNUSEDSIGNAL */
    wire [31:0] integer_result;
    /* verilator lint_on UNUSEDSIGNAL */

    if (column < WIDE) begin : g_wide
      always_ff @(posedge clk) partial_sum <= adds_sums[column] ? side[32*column+:32] : '0;
      assign integers[32*column+:32] = integer_result;
    end else begin : g_narrow
      assign partial_sum = '0;
    end

    mmul_matmul_lane #(
        .WIDE(column < WIDE)
    ) lane (
        .job(epilogue),
        .column_data(column_data[64*column+:64]),
        .word(job.multiplies_side ? product_word : word),
        .side_byte(side[8*column+:8]),
        .sum(sums[32*column+:32]),
        .byte_result(lane_bytes[8*column+:8]),
        .*
    );
  end

  if (mmul_pkg::MATMUL_MAX_POOL_WORDS != 0) begin : g_max_pool
    logic [8*COLUMNS-1:0] pooled;
    logic [BYTE_BITS:0] pooled_tag;
    logic pooled_valid, pools;

    always_ff @(posedge clk) pools <= job.max_pool_size != '0;
    assign {bytes, byte_tag, byte_valid} = pools ? {pooled, pooled_tag, pooled_valid} : {lane_bytes, lane_tag, valids[BYTE_CYCLES-1]};

    mmul_matmul_max_pool #(
        .TAG_BITS(BYTE_BITS + 1)
    ) max_pool (
        .last_word(last_word[$clog2(mmul_pkg::MAX_POOL_PIXEL_WORDS)-1:0]),
        .s_data(lane_bytes),
        .s_tag(lane_tag),
        .s_valid(valids[BYTE_CYCLES-1]),
        .m_data(pooled),
        .m_tag(pooled_tag),
        .m_valid(pooled_valid),
        .*
    );

    // IN_FLIGHT leaves the pool's cycles out. It holds because two words of bytes take one place in the FIFO.
    if (2 * COLUMNS > BYTES) begin : g_narrow_streams
      $error("a max pool on the results needs streams of at least twice as many bytes as the array has columns");
    end
  end else begin : g_no_max_pool
    assign {bytes, byte_tag, byte_valid} = {lane_bytes, lane_tag, valids[BYTE_CYCLES-1]};
  end

  mmul_byte_packer packer (
      .clk,
      .rst,
      .s_data(results),
      .s_last_byte(result_tag[BYTE_BITS-1:0]),
      .s_last(result_tag[BYTE_BITS]),
      .s_valid(result_valid),
      .m_data(packed_data),
      .m_keep(packed_keep),
      .m_last(packed_last),
      .m_valid(packed_valid)
  );

  /* verilator lint_off PINCONNECTEMPTY */
  mmul_fifo #(
      .WIDTH(9 * BYTES + 1),
      .DEPTH(FIFO_DEPTH),
      .STYLE("block")
  ) fifo (
      .clk,
      .rst,
      .s_data ({packed_last, packed_keep, packed_data}),
      .s_valid(packed_valid),
      .s_ready(),
      .m_data ({out_last, out_keep, out_data}),
      .m_valid(out_valid),
      .m_ready(out_ready)
  );
  /* verilator lint_on PINCONNECTEMPTY */
endmodule

`default_nettype wire
