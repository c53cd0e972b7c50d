`default_nettype none

// The stages. The last WEIGHTED of them have multipliers, and multigrid enters just before those:
//
//   feed -+-> stage -> ... -> stage ---+-> stage -> ... -> stage
//         +-> residual, interpolation -+
module mmul_jacobi_chain #(
    parameter int STAGES    = 10,
    parameter int WEIGHTED  = 8,
    parameter int ROW_BEATS = 512,
    parameter bit LENDS     = 1
) (
    input wire clk,
    input wire rst,

    input wire [           STAGES-1:0] working,
    input wire [$clog2(ROW_BEATS)-1:0] last_beat,
    input wire                         multigrid,
    input wire                         red_black,
    input wire                         from_coarser,

    // Conduction borrows eleven of the residual's twelve adders.
    input  wire              lent,
    input  wire              smooths,
    input  wire  [11*64-1:0] smoothing_operands,
    input  wire  [11*64-1:0] inflow_operands,
    output logic [11*32-1:0] sums,

    input wire                              s_early,
    input wire                              s_restart,
    input wire [                      63:0] s_u,
    input wire [                      63:0] s_g,
    input wire [mmul_jacobi_pkg::MARKS-1:0] s_marks,
    input wire [                      31:0] s_side,
    input wire                              s_has_side,

    output logic        m_early,
    output logic        m_restart,
    output logic [63:0] m_u,
    output logic [63:0] m_g,
    output logic [63:0] m_old,
    output logic [ 1:0] m_fixed
);
  localparam int PLAIN = STAGES - WEIGHTED;
  localparam int WEIGHT = mmul_jacobi_pkg::WEIGHT;
  localparam int MARKS = mmul_jacobi_pkg::MARKS;
  localparam logic [WEIGHT-1:0] QUARTER = mmul_jacobi_pkg::QUARTER;
  localparam logic [WEIGHT-1:0] FIXED = mmul_jacobi_pkg::FIXED;

  logic [63:0] residuals;
  logic [MARKS-1:0] residual_marks;
  logic [31:0] start;

  mmul_jacobi_residual #(.ROW_BEATS(ROW_BEATS), .LENDS(LENDS)) residual (
      .s_early(s_early && multigrid),
      .m_g    (residuals),
      .m_marks(residual_marks),
      .*
  );
  mmul_jacobi_interpolate #(.ROW_BEATS(ROW_BEATS)) interpolate (
      .s_early(s_early && multigrid),
      .m_start(start),
      .*
  );

  // Tap 0 is the feed's output, tap PLAIN + 1 is where multigrid enters, and each other follows a stage.
  for (genvar i = 0; i <= STAGES + 1; i++) begin : taps
    logic early, restart;
    logic [63:0] u, g;
    /* verilator lint_off UNUSEDSIGNAL */
    logic [(i > PLAIN ? MARKS : 2)-1:0] marks;
    logic [63:0] old;
    /* verilator lint_on UNUSEDSIGNAL */

    if (i == 0) begin : first
      assign {early, restart, u, g, old} = {s_early && !multigrid, s_restart, s_u, s_g, 64'd0};
      assign marks = {&s_marks[WEIGHT+8+:3], &s_marks[8+:3]};
    end else if (i == PLAIN + 1) begin : entry
      assign old = '0;
      always_ff @(posedge clk) begin
        early <= (multigrid ? s_early : taps[i-1].early) && !rst;
        if (early) begin
          restart <= multigrid ? s_restart : taps[i-1].restart;
          g <= multigrid ? residuals : taps[i-1].g;
          marks <= residual_marks;
          for (int lane = 0; lane < 2; lane++) begin
            u[32*lane+:32] <= !multigrid ? taps[i-1].u[32*lane+:32] : &residual_marks[WEIGHT*lane+8+:3] ? '0 : start;
            if (!multigrid) marks[WEIGHT*lane+:WEIGHT] <= QUARTER | (taps[i-1].marks[lane] ? FIXED : '0);
          end
        end
      end
    end else begin : later
      mmul_jacobi_stage #(
          .ROW_BEATS(ROW_BEATS),
          .WEIGHTED (i > PLAIN),
          .FINAL    (i == STAGES + 1)
      ) stage (
          .working  (working[i>PLAIN?i-2 : i-1]),
          .s_early  (taps[i-1].early),
          .s_restart(taps[i-1].restart),
          .s_u      (taps[i-1].u),
          .s_g      (taps[i-1].g),
          .s_marks  (taps[i-1].marks),
          .m_early  (early),
          .m_restart(restart),
          .m_u      (u),
          .m_g      (g),
          .m_marks  (marks),
          .m_old    (old),
          .*
      );
    end
  end

  assign {m_early, m_restart} = {taps[STAGES+1].early, taps[STAGES+1].restart};
  assign {m_u, m_g, m_old} = {taps[STAGES+1].u, taps[STAGES+1].g, taps[STAGES+1].old};
  assign m_fixed = {&taps[STAGES+1].marks[WEIGHT+8+:3], &taps[STAGES+1].marks[8+:3]};
endmodule

`default_nettype wire
