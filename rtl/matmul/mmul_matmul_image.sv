`default_nettype none

// A ring buffer of the image, in banks of 16-byte pieces, from which the array reads the windows.
// Each pixel of a cycle has a copy of its own, from which it reads BANKS pieces that lie `piece_step` apart.
//
// Those pieces differ in the address's bits from the step's lowest one up, and the pieces of a word differ in
// its lowest bits. A piece's bank is the exclusive or of both, so neither reads nor writes ever collide.
module mmul_matmul_image #(
    parameter int BYTES = mmul_matmul_pkg::BYTES,
    parameter int BANKS = mmul_matmul_pkg::DEPTH_PIECES,
    parameter int PUMPS = mmul_matmul_pkg::PUMPS,
    parameter int BITS = mmul_matmul_pkg::IMAGE_BITS,
    parameter int POSITION_BITS = mmul_matmul_pkg::POSITION_BITS
) (
    input wire clk,
    input wire start,
    input wire [15:0] piece_step,

    input  wire  [      8*BYTES-1:0] word,
    input  wire                      valid,
    output logic [POSITION_BITS-1:0] written,
    input  wire  [POSITION_BITS-1:0] freed,
    output logic                     has_room,

    input  wire                          is_signed,
    input  wire  [                  7:0] padding_byte,
    input  wire                          read,
    input  wire  [ BITS*BANKS*PUMPS-1:0] addresses,  // of each piece
    input  wire  [      BANKS*PUMPS-1:0] is_inside,  // the other pieces are padding
    output logic [9*16*BANKS*PUMPS-1:0] pixels      // six cycles later
);
  localparam int WORD_PIECES = BYTES / 16;
  localparam int LOW = $clog2(BANKS);
  localparam int USABLE = 2 ** BITS - mmul_pkg::IMAGE_MARGIN_WORDS * WORD_PIECES;

  /* verilator lint_off UNUSEDSIGNAL */
  logic [POSITION_BITS-1:0] limit;
  wire [POSITION_BITS-1:0] excess = written - limit;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [BITS-1:0] step_bit, bank_bits;
  logic [8*BYTES-1:0] later_word, write_data;
  logic [BITS-LOW-1:0] later_address, write_address;
  logic [LOW*WORD_PIECES-1:0] first_banks;  // copies of the bank of the word's first piece
  logic [BANKS-1:0] writes;
  logic [8:0] padding;
  logic later_valid;

  function automatic logic [LOW-1:0] folded(input logic [BITS-1:0] bits);
    folded = '0;
    for (int i = 0; i < BITS; i++) folded[i%LOW] = folded[i%LOW] ^ bits[i];
  endfunction

  mmul_fanout #(.WIDTH(LOW), .COPIES(WORD_PIECES)) to_word (.clk, .now(folded(written[BITS-1:0] & bank_bits)), .later(first_banks));

  always_ff @(posedge clk) begin
    step_bit <= BITS'(piece_step & -piece_step);
    bank_bits <= ((step_bit << LOW) - step_bit) | BITS'(BANKS - 1);

    if (valid) written <= written + POSITION_BITS'(WORD_PIECES);
    if (start) written <= '0;
    limit <= freed + POSITION_BITS'(USABLE);
    padding <= {is_signed && padding_byte[7], padding_byte};
    has_room <= excess[POSITION_BITS-1];

    {later_word, later_address, later_valid} <= {word, written[BITS-1:LOW], valid};
    write_address <= later_address;
    for (int i = 0; i < WORD_PIECES; i++) begin
      write_data[128*i+:128] <= later_word[128*((i^32'(first_banks[LOW*i+:LOW]))%WORD_PIECES)+:128];
    end
    for (int bank = 0; bank < BANKS; bank++) begin
      writes[bank] <= later_valid && 32'(first_banks[LOW-1:0]) / WORD_PIECES == bank / WORD_PIECES;
    end
  end

  for (genvar pump = 0; pump < PUMPS; pump++) begin : g_pump
    logic [128*BANKS-1:0] fetched;
    logic [(BITS-LOW)*BANKS-1:0] rows;
    logic [LOW*BANKS-1:0] banks, later_banks, sources;
    logic [BANKS-1:0] inside_pieces;
    logic [3:0] reads;

    always_ff @(posedge clk) begin
      reads <= {reads[2:0], read};
      for (int i = 0; i < BANKS; i++) begin
        rows[(BITS-LOW)*i+:BITS-LOW] <= addresses[BITS*(BANKS*pump+i)+LOW+:BITS-LOW];
        banks[LOW*i+:LOW] <= folded(addresses[BITS*(BANKS*pump+i)+:BITS] & bank_bits);
      end
    end

    mmul_delay #(.WIDTH(LOW * BANKS), .CYCLES(2)) wait_for_data (.clk, .enable(1'b1), .now(banks), .later(later_banks));
    mmul_fanout #(.WIDTH(LOW * BANKS), .COPIES(1)) to_pieces (.clk, .now(later_banks), .later(sources));
    mmul_delay #(
        .WIDTH (BANKS),
        .CYCLES(5)
    ) wait_for_pieces (
        .clk,
        .enable(1'b1),
        .now(is_inside[BANKS*pump+:BANKS]),
        .later(inside_pieces)
    );

    for (genvar bank = 0; bank < BANKS; bank++) begin : g_bank
      logic [BITS-LOW-1:0] read_address;

      always_ff @(posedge clk) begin
        read_address <= rows[(BITS-LOW)*(BANKS-1)+:BITS-LOW];
        for (int i = BANKS - 2; i >= 0; i--) if (banks[LOW*i+:LOW] == LOW'(bank)) read_address <= rows[(BITS-LOW)*i+:BITS-LOW];
      end

      mmul_ram #(
          .DEPTH(2 ** (BITS - LOW))
      ) ram (
          .clk,
          .write(writes[bank]),
          .write_address,
          .write_data(write_data[128*(bank%WORD_PIECES)+:128]),
          .read(reads[1]),
          .read_address,
          .read_data(fetched[128*bank+:128])
      );
    end

    for (genvar place = 0; place < BANKS; place++) begin : g_piece
      logic [127:0] piece;
      logic extends_sign, arrived;

      mmul_fanout #(.WIDTH(2), .COPIES(1)) controls (.clk, .now({reads[3], is_signed}), .later({arrived, extends_sign}));

      always_ff @(posedge clk) begin
        if (arrived) begin
          for (int i = 0; i < 16; i++) begin
            pixels[9*(16*(BANKS*pump+place)+i)+:9] <= inside_pieces[place] ? {extends_sign && piece[8*i+7], piece[8*i+:8]} : padding;
          end
        end
        piece <= fetched[128*sources[LOW*place+:LOW]+:128];
      end
    end
  end
endmodule

`default_nettype wire
