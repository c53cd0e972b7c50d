`default_nettype none

// A queue in block RAM, which is empty at the start of a job. Its users keep it from running over or dry.
// A word is in `m_data` from READ cycles after `read`, until the next one replaces it.
module mmul_conduction_queue #(
    parameter int WORDS = 512,
    parameter int WIDTH = 32
) (
    input wire clk,
    input wire running,

    input  wire              write,
    input  wire  [WIDTH-1:0] s_data,
    input  wire              read,
    output logic [WIDTH-1:0] m_data
);
  logic [$clog2(WORDS)-1:0] head, tail;

  mmul_ram #(
      .WIDTH(WIDTH),
      .DEPTH(2 ** $clog2(WORDS))
  ) ram (
      .write_address(tail),
      .write_data   (s_data),
      .read_address (head),
      .read_data    (m_data),
      .*
  );

  always_ff @(posedge clk) begin
    if (write) tail <= tail + 1'b1;
    if (read) head <= head + 1'b1;
    if (!running) {head, tail} <= '0;
  end
endmodule

`default_nettype wire
