`default_nettype none

// Either stores a word of unsigned bytes and passes it on, or gives the larger of each of its bytes and
// those of a stored word. The result follows by three cycles.
module mmul_matmul_larger #(
    parameter int BYTES = mmul_matmul_pkg::COLUMNS,
    parameter int DEPTH = 32,
    parameter STYLE = "distributed"
) (
    input wire clk,
    input wire enable,

    input  wire                      valid,
    input  wire                      compares,
    input  wire  [$clog2(DEPTH)-1:0] address,
    input  wire  [      8*BYTES-1:0] word,
    output logic [      8*BYTES-1:0] larger
);
  logic [8*BYTES-1:0] stored;
  (* keep = "true" *) logic [8*BYTES-1:0] waiting, fresh;  // too short to be worth a shift register in LUTs
  logic [1:0] comparing;

  mmul_ram #(
      .WIDTH(8 * BYTES),
      .DEPTH(DEPTH),
      .STYLE(STYLE)
  ) ram (
      .clk,
      .write(valid && !compares),
      .write_address(address),
      .write_data(word),
      .read(valid && compares),
      .read_address(address),
      .read_data(stored)
  );

  always_ff @(posedge clk) begin
    if (enable || mmul_matmul_pkg::ALWAYS_ENABLED) begin
      {fresh, waiting, comparing} <= {waiting, word, comparing[0], compares};
      for (int i = 0; i < BYTES; i++) begin
        larger[8*i+:8] <= comparing[1] && stored[8*i+:8] > fresh[8*i+:8] ? stored[8*i+:8] : fresh[8*i+:8];
      end
    end
  end
endmodule

`default_nettype wire
