`default_nettype none

// Cuts a stream of full words into words of 1 to BYTES / UNIT units. Words of single bytes are padded
// with zeros. A word appears STAGES + 1 cycles after its request is granted, and cannot be stalled.
module mmul_byte_splitter #(
    parameter int BYTES  = mmul_pkg::STREAM_BYTES,
    parameter int UNIT   = 1,                      // in bytes: 1 or 16
    parameter int STAGES = $clog2(BYTES) / 2       // of the shifter; with whole beats, any number
) (
    input wire clk,
    input wire restart,  // drops what is left of the current word

    input  wire  [8*BYTES-1:0] s_data,
    input  wire                s_valid,
    output logic               s_ready,

    input  wire                      request,
    input  wire  [$clog2(BYTES)-1:0] last_byte,
    output logic                     grant,
    output logic [      8*BYTES-1:0] word
);
  localparam int BITS = $clog2(BYTES);
  localparam logic [BITS-1:0] WHOLE_UNITS = BITS'(BYTES - UNIT);
  localparam int PIECES = BYTES / 16;

  /* verilator lint_off UNUSEDSIGNAL */
  logic [8*BYTES-1:0] rest;  // the word before `newest`, of which the top `unread` bytes were still to come
  /* verilator lint_on UNUSEDSIGNAL */
  logic [8*BYTES-1:0] newest;
  logic [BITS-1:0] unread;
  logic [PIECES-1:0] took;

  wire needs_word = last_byte >> $clog2(UNIT) >= unread >> $clog2(UNIT);

  assign s_ready = request && needs_word;
  assign grant = request && (s_valid || !needs_word);
  assign word = g_stage[STAGES].bytes;

  mmul_fanout #(.COPIES(PIECES)) to_rest (.clk, .now(s_ready && s_valid), .later(took));

  always_ff @(posedge clk) begin
    for (int i = 0; i < PIECES; i++) if (took[i]) rest[128*i+:128] <= newest[128*i+:128];
    newest <= s_data;
    if (grant) unread <= (unread + (~last_byte & WHOLE_UNITS)) & WHOLE_UNITS;
    if (restart) unread <= '0;
  end

  // One base-4 digit of the shift a stage, since a LUT is a four-way multiplexer.
  for (genvar stage = 0; stage <= STAGES; stage++) begin : g_stage
    localparam int STEP = BYTES >> 2 * stage;
    localparam int KEPT = BYTES + (STEP > UNIT ? STEP - UNIT : 0);
    /* verilator lint_off UNUSEDSIGNAL */
    logic [8*KEPT-1:0] bytes;
    // These are a cycle ahead of `bytes`, so that each piece of the next stage can have a copy.
    logic [BITS-1:0] offset, last;
    logic valid;
    /* verilator lint_on UNUSEDSIGNAL */

    if (stage == 0) begin : g_window
      assign {valid, offset, last, bytes} = {grant, ~unread, last_byte, (8 * KEPT)'({newest, rest} >> 8 * UNIT)};
    end else if (STEP < UNIT) begin : g_wait
      assign {valid, offset, last} = '0;
      always_ff @(posedge clk) bytes <= g_stage[stage-1].bytes;
    end else begin : g_shift
      always_ff @(posedge clk) {valid, offset, last} <= {g_stage[stage-1].valid, g_stage[stage-1].offset, g_stage[stage-1].last};

      for (genvar low = 0; low < KEPT; low += 16) begin : g_piece
        localparam int COUNT = KEPT - low < 16 ? KEPT - low : 16;
        logic [1:0] digit;
        logic moves;

        mmul_fanout #(.WIDTH(3), .COPIES(1)) controls (.clk, .now({g_stage[stage-1].valid, g_stage[stage-1].offset[BITS-2*stage+:2]}), .later({moves, digit}));

        always_ff @(posedge clk) begin
          if (moves) begin
            for (int d = 0; d < 4; d++) if (digit == 2'(d)) bytes[8*low+:8*COUNT] <= g_stage[stage-1].bytes[8*(STEP*d+low)+:8*COUNT];
            for (int i = low; STEP == 1 && i < low + COUNT; i++) if (i > 0 && 32'(last) < i) bytes[8*i+:8] <= '0;
          end
        end
      end
    end
  end
endmodule

`default_nettype wire
