`default_nettype none

// A half-sweep. It takes each pair's cell of one colour, and gives the cell of the other colour in the pair above:
//
//   e = (((centre + outer) + (north + south)) + r) * reciprocal
//
// Each neighbour is multiplied by its face, and the centre is the one in the same pair. Pairs come an even number
// of cycles apart. So the multipliers and adders each serve twice: across, then down; the pull, then + r.
module mmul_conduction_relax #(
    parameter int PAIRS = 472,
    parameter bit BLACK = 1     // the colour that it updates
) (
    input wire clk,
    input wire running,
    input wire pulls,    // it gives the neighbours' sum alone

    input wire mmul_conduction_pkg::tag_t        s_tag,
    input wire                            [31:0] s_e,
    // Each of these need only come before it is used, a row later. The red cell's part is the lower.
    input wire                                   s_faces_valid,
    input wire                            [63:0] s_faces,
    input wire                                   s_r_valid,
    input wire                            [63:0] s_r,
    input wire                                   s_reciprocals_valid,
    input wire                            [63:0] s_reciprocals,

    output logic [2*64-1:0] operands,
    input  wire  [2*32-1:0] sums,

    output mmul_conduction_pkg::tag_t        m_tag,
    output logic                      [31:0] m_e,
    output logic                             m_soon,               // READ + 1 cycles before the tag
    output logic                             m_faces_valid,        // and `m_centre`
    output logic                      [63:0] m_faces,
    output logic                      [31:0] m_centre,
    output logic                             m_r_valid,
    output logic                      [63:0] m_r,
    output logic                             m_reciprocals_valid,
    output logic                      [63:0] m_reciprocals
);
  localparam int ADD = mmul_conduction_pkg::ADD;
  localparam int READ = mmul_conduction_pkg::READ;
  localparam int WORDS = PAIRS + mmul_conduction_pkg::SPARE_CELLS / 2;
  localparam int DOWN = READ + 1 + mmul_conduction_pkg::MULTIPLY + ADD;
  localparam int PULL = DOWN + ADD + 1;
  localparam int TOTAL = PULL + ADD;
  localparam int OUT = TOTAL + mmul_conduction_pkg::SCALE;

  if (READ != 2 || (PULL - DOWN) % 2 != 1) begin : bad_package
    $error("mmul_conduction_relax holds a pair for two cycles, and uses its second adder in both kinds of cycle");
  end

  logic [31:0] arrived;
  logic [31:0] ahead, west, north, south;  // times READ and READ + 1, like the next two
  logic [15:0] west_face, north_face;
  logic [31:0] first_product, second_product;
  logic [31:0] across;  // time DOWN
  logic [31:0] pull;  // time PULL
  logic [READ+1:1] stepped, had_north;
  logic filled, has_north, odd_row, enable;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [OUT:0] valid, row_end, last_row;
  /* verilator lint_on UNUSEDSIGNAL */

  wire steps = s_tag.valid && (filled || s_tag.row_end);  // the queue is read a pair ahead
  wire goes_across = valid[READ];
  wire odd_column = odd_row ^ BLACK;
  wire [15:0] outer_face = !odd_column ? west_face : row_end[READ] ? '0 : m_faces[31:16];

  assign operands[63:0] = {second_product, first_product};
  assign operands[127:64] = valid[PULL] ? {pulls ? 32'd0 : m_r[32*BLACK+:32], pull} : {sums[31:0], across};
  assign m_tag = {valid[OUT], row_end[OUT], last_row[OUT]};
  assign m_soon = valid[OUT-READ-1];
  assign {m_faces_valid, m_r_valid, m_reciprocals_valid} = {valid[READ], valid[PULL], valid[TOTAL]};

  mmul_jacobi_enable copy (.early(running), .*);
  mmul_conduction_tags #(.CYCLES(OUT)) tags (.tag({s_tag.valid && filled, s_tag.row_end, s_tag.last_row}), .*);
  mmul_conduction_queue #(.WORDS(WORDS)) values (.write(s_tag.valid), .s_data(s_e), .read(steps), .m_data(ahead), .*);
  mmul_conduction_queue #(.WORDS(WORDS), .WIDTH(48)) above (
      .write (valid[READ]),
      .s_data({m_faces[BLACK ? 32 : 48+:16], m_centre}),
      .read  (valid[0] && has_north),
      .m_data({north_face, north}),
      .*
  );
  mmul_conduction_queue #(.WORDS(WORDS), .WIDTH(64))
      faces (.write(s_faces_valid), .s_data(s_faces), .read(valid[0]), .m_data(m_faces), .*),
      r (.write(s_r_valid), .s_data(s_r), .read(valid[PULL-READ]), .m_data(m_r), .*),
      reciprocals (
          .write(s_reciprocals_valid),
          .s_data(s_reciprocals),
          .read(valid[TOTAL-READ]),
          .m_data(m_reciprocals),
          .*
      );

  mmul_conduction_multiply #(.FACTOR_BITS(16)) centre_or_north (
      .value  (goes_across ? m_centre : north),
      .factor (goes_across ? m_faces[15:0] : had_north[READ+1] ? north_face : '0),
      .product(first_product),
      .*
  );
  mmul_conduction_multiply #(.FACTOR_BITS(16)) outer_or_south (
      .value  (!goes_across ? south : odd_column ? ahead : west),
      .factor (goes_across ? outer_face : m_faces[BLACK ? 48 : 32+:16]),
      .product(second_product),
      .*
  );
  mmul_conduction_scale divide (
      .flushes(!pulls),
      .value  (sums[63:32]),
      .factor (pulls ? mmul_conduction_pkg::ONE : m_reciprocals[32*BLACK+:32]),
      .product(m_e),
      .*
  );

  always_ff @(posedge clk) begin
    if (enable) begin
      stepped <= {stepped[READ:1], steps};
      had_north <= {had_north[READ:1], has_north};
      {pull, across} <= sums;
    end
    if (s_tag.valid) arrived <= s_e;
    if (valid[READ]) south <= arrived;
    if (stepped[READ+1]) {west, m_centre} <= {m_centre, ahead};
    if (valid[READ+1]) west_face <= row_end[READ+1] ? '0 : m_faces[31:16];
    if (valid[READ+1] && row_end[READ+1]) odd_row <= !odd_row;
    if (s_tag.valid && s_tag.row_end) {filled, has_north} <= {1'b1, filled};
    if (!enable) {filled, has_north, odd_row, west_face} <= '0;
  end
endmodule

`default_nettype wire
