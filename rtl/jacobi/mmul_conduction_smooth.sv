`default_nettype none

// The V-cycle's four half-sweeps: black, red, black, red. On the way down the red cells have had their first
// half-sweep already, and the last one finds their residual instead: the pull of the black cells' last change.
module mmul_conduction_smooth #(
    parameter int PAIRS = 472
) (
    input wire clk,
    input wire running,
    input wire goes_up,

    input wire mmul_conduction_pkg::tag_t         s_tag,
    input wire                            [ 31:0] s_e,
    input wire                                    s_smoother_valid,
    input wire                            [127:0] s_smoother,
    input wire                                    s_r_valid,
    input wire                            [ 63:0] s_r,

    output logic [9*64-1:0] operands,
    input  wire  [9*32-1:0] sums,

    // The values last for two cycles.
    output mmul_conduction_pkg::tag_t        m_tag,
    output logic                      [31:0] m_last,    // the red cell's z, or its residual
    output logic                      [31:0] m_before,  // the black cell's z, or the red cell's e
    output logic                      [63:0] m_r
);
  localparam int ADD = mmul_conduction_pkg::ADD;
  localparam int READ = mmul_conduction_pkg::READ;
  localparam int WORDS = PAIRS + mmul_conduction_pkg::SPARE_CELLS;
  localparam int HALF_SWEEP_CYCLES = READ + 2 + 3 * ADD + mmul_conduction_pkg::MULTIPLY + mmul_conduction_pkg::SCALE;

  if (mmul_pkg::HALF_SWEEPS != 4) begin : bad_package
    $error("mmul_conduction_smooth names each half-sweep");
  end

  logic [31:0] earlier, subtrahend;
  logic [READ:1] soon;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [ADD:0] valid, row_end, last_row;  // of the change
  /* verilator lint_on UNUSEDSIGNAL */

  // Tap 0 is the input, and each other follows a half-sweep.
  for (genvar i = 0; i <= 4; i++) begin : taps
    /* verilator lint_off UNUSEDSIGNAL */
    logic [2:0] tag;
    logic [31:0] e, centre;
    logic [63:0] faces, r, reciprocals;
    logic is_soon, faces_valid, r_valid, reciprocals_valid;
    /* verilator lint_on UNUSEDSIGNAL */

    if (i == 0) begin : first
      assign {tag, e, r_valid, r, centre, is_soon} = {s_tag, s_e, s_r_valid, s_r, 33'd0};
      assign {reciprocals_valid, faces_valid, reciprocals, faces} = {{2{s_smoother_valid}}, s_smoother};
    end else begin : later
      mmul_conduction_relax #(
          .PAIRS(PAIRS),
          .BLACK(i % 2 == 1)
      ) relax (
          .pulls              (i == 4 && !goes_up),
          .s_tag              (i == 4 ? {valid[ADD], row_end[ADD], last_row[ADD]} : taps[i-1].tag),
          .s_e                (i == 4 ? sums[8*32+:32] : taps[i-1].e),
          .s_faces_valid      (taps[i-1].faces_valid),
          .s_faces            (taps[i-1].faces),
          .s_r_valid          (taps[i-1].r_valid),
          .s_r                (taps[i-1].r),
          .s_reciprocals_valid(taps[i-1].reciprocals_valid),
          .s_reciprocals      (taps[i-1].reciprocals),
          .operands           (operands[128*(i-1)+:128]),
          .sums               (sums[64*(i-1)+:64]),
          .m_tag              (tag),
          .m_e                (e),
          .m_soon             (is_soon),
          .m_faces_valid      (faces_valid),
          .m_faces            (faces),
          .m_centre           (centre),
          .m_r_valid          (r_valid),
          .m_r                (r),
          .m_reciprocals_valid(reciprocals_valid),
          .m_reciprocals      (reciprocals),
          .*
      );
    end
  end

  assign operands[8*64+:64] = {!subtrahend[31], subtrahend[30:0], taps[3].e};

  mmul_conduction_tags #(.CYCLES(ADD)) tags (.tag(taps[3].tag), .*);
  mmul_conduction_queue #(.WORDS(PAIRS + HALF_SWEEP_CYCLES)) first_black (  // it waits a row and two half-sweeps
      .write (taps[2].faces_valid),
      .s_data(taps[2].centre),
      .read  (taps[3].is_soon),
      .m_data(earlier),
      .*
  );
  mmul_conduction_queue #(.WORDS(WORDS)) other_colour (
      .write (goes_up ? taps[4].faces_valid : taps[3].faces_valid),
      .s_data(goes_up ? taps[4].centre : taps[3].centre),
      .read  (soon[READ]),
      .m_data(m_before),
      .*
  );
  mmul_conduction_queue #(.WORDS(mmul_conduction_pkg::SPARE_CELLS), .WIDTH(64))
      residuals (.write(taps[4].r_valid), .s_data(taps[4].r), .read(soon[READ]), .m_data(m_r), .*);

  always_ff @(posedge clk) begin
    subtrahend <= goes_up ? '0 : earlier;
    soon <= {soon[READ-1:1], taps[4].is_soon};
    m_tag <= taps[4].tag;
    if (taps[4].tag[2]) m_last <= taps[4].e;
  end
endmodule

`default_nettype wire
