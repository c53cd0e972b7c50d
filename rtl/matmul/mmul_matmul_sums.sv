`default_nettype none

// A ring buffer that takes a block's finished sums strip by strip, so that they can leave pixel by pixel.
// Each 16 columns of each pixel of a cycle have a memory of their own, and a block takes `block_words` of all.
module mmul_matmul_sums #(
    parameter int PUMPS = mmul_matmul_pkg::PUMPS,
    parameter int WIDTH = 32 * mmul_matmul_pkg::COLUMNS,
    parameter int PIECES = mmul_matmul_pkg::COLUMN_PIECES,
    parameter int BITS  = mmul_matmul_pkg::SUM_BITS
) (
    input wire clk,
    input wire rst,

    input wire            start,
    input wire [BITS-1:0] strips,
    input wire [BITS-1:0] block_words,

    input wire [WIDTH*PUMPS-1:0]      sums,
    input wire mmul_matmul_pkg::tag_t sum_tag,

    // The oldest whole block.
    output logic [5:0] last_pixel,
    output logic       is_one_pixel,
    output logic       is_last,
    output logic       valid,
    input  wire        drained,

    input  wire                    read,
    input  wire  [BITS*PIECES-1:0] read_addresses,  // for each 16 columns
    output logic [WIDTH*PUMPS-1:0] read_data  // two cycles later
);
  logic [BITS-1:0] address, strip_start, block_start;
  logic [7:0] ended_block;
  logic running, has_ended;

  /* verilator lint_off UNUSEDSIGNAL */
  wire unused = sum_tag.starts_sums;
  /* verilator lint_on UNUSEDSIGNAL */
  // The tags that a reset finds on their way have no reset of their own.
  wire write = running && sum_tag.valid && sum_tag.ends_sums;
  wire ends_block = write && sum_tag.ends_tile && sum_tag.ends_block;
  wire [5:0] pixel = PUMPS == 2 ? {sum_tag.index, sum_tag.is_odd} : {1'b0, sum_tag.index};
  wire [BITS-1:0] next_strip = sum_tag.ends_block ? block_start + block_words : strip_start + 1'b1;

  always_ff @(posedge clk) begin
    if (write) address <= sum_tag.ends_tile ? next_strip : address + strips;
    if (write && sum_tag.ends_tile) strip_start <= next_strip;
    if (ends_block) block_start <= next_strip;
    if (start) {address, strip_start, block_start, running} <= (3 * BITS + 1)'(1);
    {has_ended, ended_block} <= {ends_block, pixel, pixel == '0, sum_tag.is_last};
    if (rst) {running, has_ended} <= '0;
  end

  /* verilator lint_off PINCONNECTEMPTY */
  mmul_fifo #(
      .WIDTH(8),
      .DEPTH(16)
  ) blocks (
      .clk,
      .rst,
      .s_data (ended_block),
      .s_valid(has_ended),
      .s_ready(),
      .m_data ({last_pixel, is_one_pixel, is_last}),
      .m_valid(valid),
      .m_ready(drained)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  for (genvar i = 0; i < PUMPS * PIECES; i++) begin : g_memory
    mmul_ram #(
        .WIDTH(512),
        .DEPTH(2 ** BITS)
    ) ram (
        .clk,
        .write,
        .write_address(address),
        .write_data(sums[512*i+:512]),
        .read,
        .read_address(read_addresses[BITS*(i%PIECES)+:BITS]),
        .read_data(read_data[512*i+:512])
    );
  end
endmodule

`default_nettype wire
