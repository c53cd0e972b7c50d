`default_nettype none

// The Jacobi engine's job for conduction. It takes a cell a cycle, and borrows the adders of multigrid's residual.
//
//   feed -> update -+-> inflow -------------+-> finish
//                   +-> four half-sweeps ---+
module mmul_conduction #(
    parameter int WIDTH = 944
) (
    input wire clk,
    input wire rst,

    /* verilator lint_off UNUSEDSIGNAL */
    input  wire  mmul_pkg::conduction_job_t job,
    /* verilator lint_on UNUSEDSIGNAL */
    input  wire  [4:1] planning,     // by the cycles since the job came
    input  wire        is_too_large,  // in the third of those
    output logic       fits,          // in the fourth
    output logic       running,

    // From the second. An exchange's packet is one beat, and for the others this is log2 of a pair's bytes, or 0.
    output logic       exchanges,
    output logic [2:0] in_size,
    output logic [2:0] side_size,
    output logic [2:0] weight_size,

    input  wire  [127:0] in_data,
    input  wire          in_valid,
    output logic         in_ready,
    input  wire  [127:0] side_data,
    input  wire          side_valid,
    output logic         side_ready,
    input  wire  [127:0] weight_data,
    input  wire          weight_valid,
    output logic         weight_ready,

    // The operands of eleven adders, with each one's first operand lowest. `smooths` says which set counts.
    output logic             smooths,
    output logic [11*64-1:0] smoothing_operands,
    output logic [11*64-1:0] inflow_operands,
    input  wire  [11*32-1:0] sums,

    input  wire          room,     // for IN_FLIGHT more words
    output logic         m_valid,
    output logic         m_last,
    output logic [127:0] m_data
);
  localparam int BITS = $clog2(WIDTH) + 1;
  localparam int SETTLING = 6;  // cycles in which the parts take their modes from the job

  if (WIDTH < 8 || WIDTH > 32768 || WIDTH % mmul_pkg::CONDUCTION_COLUMN_STEP != 0) begin : bad_parameters
    $error("mmul_conduction needs a width from 8 to 32768 that is a multiple of 8");
  end

  logic [SETTLING:1] settling;
  logic [BITS-1:0] last_kept;
  logic [16:0] halos;
  logic [31:0] alpha, beta;
  logic [7:0] scale_exponent;
  logic goes_up, restarts, in_range, awaits_scalars, ended, feed_ready;

  wire [2:0] kind = job.kind;
  wire takes_scalars = awaits_scalars && in_valid;
  assign in_ready = feed_ready || awaits_scalars;

  always_ff @(posedge clk) begin
    if (planning[1]) begin
      exchanges <= kind == 3'(mmul_pkg::PASS_EXCHANGE);
      restarts <= kind == 3'(mmul_pkg::PASS_RESTART);
      smooths <= kind >= 3'(mmul_pkg::PASS_DOWN);
      goes_up <= kind == 3'(mmul_pkg::PASS_UP);
      halos <= 17'(job.halo_left) + 17'(job.halo_right);
      last_kept <= job.columns[BITS-1:0] + ~job.halo_right[BITS-1:0];
      case (kind)
        3'(mmul_pkg::PASS_READ): {in_size, side_size, weight_size} <= 9'o050;
        3'(mmul_pkg::PASS_LOAD): {in_size, side_size, weight_size} <= 9'o300;
        3'(mmul_pkg::PASS_RESTART), 3'(mmul_pkg::PASS_SEARCH): {in_size, side_size, weight_size} <= 9'o355;
        3'(mmul_pkg::PASS_DOWN): {in_size, side_size, weight_size} <= job.from_zero ? 9'o054 : 9'o454;
        3'(mmul_pkg::PASS_RESTRICT): {in_size, side_size, weight_size} <= 9'o554;
        3'(mmul_pkg::PASS_UP): {in_size, side_size, weight_size} <= job.from_zero ? 9'o404 : 9'o424;
        default: {in_size, side_size, weight_size} <= '0;
      endcase
    end
    if (planning[2]) begin
      in_range <= job.rows != '0 && job.columns <= 16'(WIDTH) && halos < 17'(job.columns) &&
          (job.columns[2:0] | job.halo_left[2:0] | job.halo_right[2:0]) == '0;
    end
    if (planning[3]) fits <= exchanges || (in_range && !is_too_large);

    settling <= {settling[SETTLING-1:1], planning[4] && fits};
    if (planning[4] && fits) running <= 1'b1;
    if (settling[SETTLING]) awaits_scalars <= exchanges;
    if (takes_scalars) {awaits_scalars, scale_exponent, beta, alpha} <= {1'b0, in_data[64+23+:8], in_data[63:0]};
    if (ended) running <= 1'b0;
    if (rst) {settling, running, awaits_scalars} <= '0;
  end

  mmul_conduction_pkg::tag_t fed, updated_cell, updated_pair, inflow_cell, smoothed_pair;
  logic [127:0] weights;
  logic [63:0] r, smoothed_r;
  logic [31:0] given, scaled, base, u, value, x_or_p, u_or_f, e;
  logic [31:0] inflow_value, inflow_q, inflow_x_or_p, inflow_u, smoothed_last, smoothed_before;
  logic odd, red, x_valid, u_valid, r_valid, past_first_row;

  always_ff @(posedge clk) past_first_row <= running && (past_first_row || (fed.valid && fed.row_end));

  assign inflow_operands[2*64-1:0] = smoothing_operands[2*64-1:0];
  assign inflow_operands[11*64-1:9*64] = '0;

  mmul_conduction_feed #(.WIDTH(WIDTH)) feed (
      .start    (settling[SETTLING] && !exchanges),
      .from_zero(job.from_zero),
      .rows     (job.rows),
      .columns  (job.columns[BITS-1:0]),
      .in_ready (feed_ready),
      .m_tag    (fed),
      .m_odd    (odd),
      .m_red    (red),
      .m_given  (given),
      .m_scaled (scaled),
      .m_base   (base),
      .m_u      (u),
      .m_weights(weights),
      .*
  );

  mmul_conduction_update update (
      .s_tag           (fed),
      .s_odd           (odd),
      .s_red           (red),
      .s_given         (given),
      .s_scaled        (scaled),
      .s_base          (base),
      .s_u             (u),
      .s_red_reciprocal(weights[64+:32]),
      .operands        (smoothing_operands[0+:2*64]),
      .sums            (sums[0+:2*32]),
      .m_cell          (updated_cell),
      .m_value         (value),
      .m_x_valid       (x_valid),
      .m_x_or_p        (x_or_p),
      .m_u_valid       (u_valid),
      .m_u_or_f        (u_or_f),
      .m_pair          (updated_pair),
      .m_e             (e),
      .m_r_valid       (r_valid),
      .m_r             (r),
      .*
  );

  mmul_conduction_inflow #(.WIDTH(WIDTH)) inflow (
      .running        (running && !smooths),
      .s_tag          (updated_cell),
      .s_value        (value),
      .s_stencil_valid(fed.valid && past_first_row),
      .s_stencil      (weights[95:0]),
      .s_x_valid      (x_valid),
      .s_x_or_p       (x_or_p),
      .s_u_valid      (u_valid),
      .s_u_or_f       (u_or_f),
      .operands       (inflow_operands[2*64+:7*64]),
      .sums           (sums[2*32+:7*32]),
      .m_tag          (inflow_cell),
      .m_value        (inflow_value),
      .m_q            (inflow_q),
      .m_x_or_p       (inflow_x_or_p),
      .m_u            (inflow_u),
      .*
  );

  mmul_conduction_smooth #(.PAIRS(WIDTH / 2)) smooth (
      .running         (running && smooths),
      .s_tag           (updated_pair),
      .s_e             (e),
      .s_smoother_valid(fed.valid && odd),
      .s_smoother      (weights),
      .s_r_valid       (r_valid),
      .s_r             (r),
      .operands        (smoothing_operands[2*64+:9*64]),
      .sums            (sums[2*32+:9*32]),
      .m_tag           (smoothed_pair),
      .m_last          (smoothed_last),
      .m_before        (smoothed_before),
      .m_r             (smoothed_r),
      .*
  );

  mmul_conduction_finish #(.WIDTH(WIDTH)) finish (
      .first_counted(job.first_counted),
      .end_counted  (job.end_counted),
      .first_kept   (job.halo_left[BITS-1:0]),
      .reports      (takes_scalars),
      .s_cell       (inflow_cell),
      .s_value      (inflow_value),
      .s_q          (inflow_q),
      .s_x_or_p     (inflow_x_or_p),
      .s_u          (inflow_u),
      .s_pair       (smoothed_pair),
      .s_last       (smoothed_last),
      .s_before     (smoothed_before),
      .s_r          (smoothed_r),
      .*
  );
endmodule

`default_nettype wire
