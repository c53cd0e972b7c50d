`default_nettype none

// The Jacobi engine. A job is one pass over a grid: some plain sweeps, a step of multigrid, or one of conduction.
//
//   feed -> chain -> collect -> finish -+-> FIFO -> output
//   conduction -------------------------+
//
// Nothing after the feed can stall. It pauses while the FIFO still has space for every word in flight.
module mmul_jacobi #(
    parameter int STAGES = mmul_pkg::JACOBI_STAGES,
    parameter int WIDTH  = mmul_pkg::JACOBI_WIDTH,
    parameter int CONDUCTION_WIDTH = mmul_pkg::JACOBI_CONDUCTION_WIDTH
) (
    input wire clk,
    input wire rst,

    input  wire                                   start,
    input  wire  [                           7:0] opcode,  // from the cycle before `start`
    /* verilator lint_off UNUSEDSIGNAL */
    input  wire  [32*mmul_pkg::JOB_ARG_WORDS-1:0] args,
    /* verilator lint_on UNUSEDSIGNAL */
    output logic                                  planned,  // a pulse, with `fits` and the packets' lengths
    output logic                                  fits,
    output logic [                          31:0] in_bytes,
    output logic [                          31:0] side_bytes,
    output logic [                          31:0] weight_bytes,
    output logic                                  done,
    output logic [                          63:0] results,

    input  wire  [127:0] in_data,
    input  wire          in_valid,
    output logic         in_ready,
    input  wire  [127:0] side_data,
    input  wire          side_valid,
    output logic         side_ready,
    input  wire  [127:0] weight_data,
    input  wire          weight_valid,
    output logic         weight_ready,

    output logic [127:0] out_data,
    output logic [ 15:0] out_keep,
    output logic         out_last,
    output logic         out_valid,
    input  wire          out_ready
);
  localparam int ADD = mmul_jacobi_pkg::ADD;
  localparam int ROW_BEATS = WIDTH / 2;
  localparam int BEAT_BITS = $clog2(ROW_BEATS);
  localparam int HALF_SWEEPS = 2 * mmul_pkg::MAX_RED_BLACK_SWEEPS;
  localparam int WEIGHTED = STAGES < HALF_SWEEPS ? STAGES : HALF_SWEEPS;
  // The chain's delay while every stage rests.
  localparam int STAGE_BEATS = mmul_jacobi_pkg::STAGE_BEATS + mmul_jacobi_pkg::RESTING_BEATS;
  localparam int PLAIN_BEATS = STAGES * STAGE_BEATS + WEIGHTED * mmul_jacobi_pkg::WEIGH;
  localparam int MULTIGRID_BEATS = PLAIN_BEATS - (STAGES - WEIGHTED) * STAGE_BEATS + mmul_jacobi_pkg::RESIDUAL_BEATS;
  localparam int IN_FLIGHT = STAGES + 14;
  localparam bit CONDUCTS = CONDUCTION_WIDTH != 0;
  localparam int CONDUCTION_IN_FLIGHT = CONDUCTS ? mmul_conduction_pkg::IN_FLIGHT : 0;
  localparam int MOST_IN_FLIGHT = IN_FLIGHT > CONDUCTION_IN_FLIGHT ? IN_FLIGHT : CONDUCTION_IN_FLIGHT;
  localparam int FIFO_DEPTH = 2 ** $clog2(2 * MOST_IN_FLIGHT + 16);  // so that it does not run dry after a pause

  if (STAGES < 1 || STAGES > 255 || WIDTH < 8 || WIDTH > 32768 || WIDTH % 8 != 0) begin : bad_parameters
    $error("mmul_jacobi needs 1 to 255 stages, and a width from 8 to 32768 that is a multiple of 8");
  end

  if (CONDUCTION_WIDTH > WIDTH) begin : bad_conduction_width
    $error("mmul_jacobi's line buffers for conduction are at most as wide as its others");
  end

  if (ADD != mmul_pkg::FLOAT_ADD_CYCLES ||
      32'(mmul_jacobi_pkg::MIN_WEIGHED) != 127 + mmul_pkg::MIN_WEIGHED_LOG2) begin : bad_package
    $error("mmul_jacobi_pkg disagrees with mmul_pkg");
  end

  // What follows from the job, worked out over four cycles.
  /* verilator lint_off UNUSEDSIGNAL */
  mmul_pkg::multigrid_job_t job;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [32*mmul_pkg::ARG_WORDS-1:0] words;
  logic [3:1] planning;
  logic conducts, multigrid, red_black, from_coarser, in_range, halos_fit, kind_fits, sweeps_fit;
  logic [2:0] in_size, side_size, weight_size;  // log2 of the bytes for each beat of the grid, or 0 for no packet
  logic [8:0] conduction_sizes;
  logic exchanges, names_multigrid;
  logic [BEAT_BITS-1:0] last_beat, last_kept;
  logic [BEAT_BITS:0] row_beats, last_column;
  logic [39:0] product;
  logic [16:0] halo_rows, halo_columns;
  logic [15:0] first_row, lead_beats;
  logic [23:0] last_row;
  logic [8:0] lead_rows;
  logic [STAGES-1:0] working;

  assign job = words;
  wire [31:0] beats = 32'(product[27:0]);
  wire [31:0] side_beats = beats + (from_coarser && job.rows[0] ? 32'(row_beats) : '0);
  wire [2:0] step_mask = multigrid ? 3'(mmul_pkg::MULTIGRID_COLUMN_STEP - 1) : 3'(mmul_pkg::JACOBI_LANES - 1);

  always_ff @(posedge clk) begin
    {planned, planning} <= {planning, start};
    names_multigrid <= opcode == 8'(mmul_pkg::OP_MULTIGRID);
    if (start) begin
      conducts <= opcode == 8'(mmul_pkg::OP_CONDUCTION);
      multigrid <= names_multigrid;
      words <= args[32*mmul_pkg::ARG_WORDS-1:0];
      if (!names_multigrid) words[128+:32] <= '0;
    end
    if (planning[1]) begin
      in_range <= job.rows >= 24'(mmul_pkg::JACOBI_MIN_SIDE) && job.columns >= 16'(mmul_pkg::JACOBI_MIN_SIDE) &&
          job.columns <= 16'(WIDTH) && ((job.halo_left[2:0] | job.halo_right[2:0]) & step_mask) == '0;
      kind_fits <= 32'(job.sweeps) <= (multigrid ? WEIGHTED : STAGES) && !(multigrid && job.sweeps == '0) &&
          job.start != '1 && !(job.black_first && job.start == 2'(mmul_pkg::START_COARSER));
      last_column <= (BEAT_BITS + 1)'(job.columns - 1'b1);
      row_beats <= (BEAT_BITS + 1)'(((job.columns + 16'(step_mask)) & {13'h1fff, ~step_mask}) >> 1);
      halo_rows <= 17'(job.halo_top) + 17'(job.halo_bottom);
      halo_columns <= 17'(job.halo_left) + 17'(job.halo_right);
      lead_rows <= 9'(job.sweeps) + 9'(multigrid);
      lead_beats <= 16'(multigrid ? MULTIGRID_BEATS : PLAIN_BEATS) -
          16'(mmul_jacobi_pkg::RESTING_BEATS) * 16'(job.sweeps);
      // A restriction's sum is whole on the odd row below its centre.
      first_row <= job.restricts ? 16'd3 : job.halo_top;
      last_row <= (job.rows + ~{8'd0, job.halo_bottom | 16'(job.restricts)}) | 24'(job.restricts);
      red_black <= multigrid && !job.restricts;
      from_coarser <= job.start == 2'(mmul_pkg::START_COARSER);
      // The last stages work, so that the very last one always holds the old values for `change`.
      for (int i = 0; i < STAGES; i++) working[i] <= job.sweeps >= 8'(STAGES - i);
    end
    if (planning[2]) begin
      halos_fit <= 24'(halo_rows) < job.rows && halo_columns < 17'(job.columns) &&
          (!job.restricts || (job.rows > 24'd3 && halo_rows == '0 && job.sweeps == 8'd1 && job.start == '0 && !job.adds));
      last_beat <= BEAT_BITS'(row_beats - 1'b1);
      last_kept <= BEAT_BITS'(row_beats) + ~job.halo_right[BEAT_BITS:1];
      product <= 40'(job.rows) * 40'(row_beats);
      {in_size, weight_size} <= multigrid ? {3'd3, 3'd3} : {3'd4, 3'd0};
      side_size <= job.start == 2'(mmul_pkg::START_ZERO) ? 3'd0 : from_coarser ? 3'd1 : 3'd3;
      if (conducts) {in_size, side_size, weight_size} <= conduction_sizes;
    end
    if (planning[3]) begin
      sweeps_fit <= in_range && kind_fits && halos_fit && product[39:28] == '0;
      in_bytes <= in_size[2] ? (in_size[0] ? beats << 5 : beats << 4) : beats << 3;
      weight_bytes <= weight_size[2] ? (weight_size[0] ? beats << 5 : beats << 4) : beats << 3;
      side_bytes <= side_size[2] ? side_beats << 5 : !side_size[1] ? side_beats << 1 :
          side_size[0] ? side_beats << 3 : side_beats << 2;
      if (in_size == '0) in_bytes <= exchanges ? 32'(mmul_pkg::BEAT_BYTES) : '0;
      if (side_size == '0) side_bytes <= '0;
      if (weight_size == '0) weight_bytes <= '0;
    end
    if (rst) {planned, planning} <= '0;
  end

  logic conduction_fits, conducting, conducted_valid, conducted_last;
  logic [127:0] conducted;
  logic [2:0] feed_ready, conduction_ready;

  assign fits = conducts ? conduction_fits : sweeps_fit;
  assign {weight_ready, side_ready, in_ready} = feed_ready | conduction_ready;

  logic launch, running, feeding, collecting, room, swept_valid, swept_last;
  logic [127:0] swept;
  wire word_valid = swept_valid || conducted_valid;
  wire [128:0] word = conducting ? {conducted_last, conducted} : {swept_last, swept};
  logic [$clog2(FIFO_DEPTH):0] queued;
  logic [5:0] settling;  // while the last beat passes through `finish`

  always_ff @(posedge clk) begin
    launch <= planned && fits;
    done   <= 1'b0;
    if (running) begin
      queued <= queued + $bits(queued)'(word_valid) - $bits(queued)'(out_valid && out_ready);
      room   <= 32'(queued) < FIFO_DEPTH - (conducts ? MOST_IN_FLIGHT : IN_FLIGHT);
      if (!collecting && settling != '0) settling <= settling - 1'b1;
      if (settling == '0 && queued == '0 && !feeding && !conducting) {running, room, done} <= 3'b001;
    end
    if (launch) begin
      running  <= 1'b1;
      settling <= 6'(job.restricts ? 4 * ADD + 6 : ADD + 6);
    end
    if (rst) {launch, running, room, done, queued} <= '0;
  end

  logic fed_early, fed_restart, fed_has_side, swept_early, swept_restart, in_grid, kept, last;
  logic [63:0] fed_u, fed_g, swept_u, swept_g, swept_old;
  logic [mmul_jacobi_pkg::MARKS-1:0] fed_marks;
  logic [31:0] fed_side;
  logic [1:0] swept_fixed;

  logic [2:0] modes;  // each part's own copy of `multigrid`
  mmul_jacobi_enable copies[2:0] (.clk(clk), .early(multigrid), .enable(modes));

  mmul_jacobi_feed #(.ROW_BEATS(ROW_BEATS)) feed (
      .start     (launch && !conducts),
      .multigrid (modes[0]),
      .in_ready  (feed_ready[0]),
      .side_ready(feed_ready[1]),
      .weight_ready(feed_ready[2]),
      .flush     (collecting),
      .busy      (feeding),
      .m_early   (fed_early),
      .m_restart (fed_restart),
      .m_u       (fed_u),
      .m_g       (fed_g),
      .m_marks   (fed_marks),
      .m_side    (fed_side),
      .m_has_side(fed_has_side),
      .*
  );

  logic smooths;
  logic [11*64-1:0] smoothing_operands, inflow_operands;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [11*32-1:0] sums;
  /* verilator lint_on UNUSEDSIGNAL */

  if (CONDUCTS) begin : with_conduction
    mmul_conduction #(.WIDTH(CONDUCTION_WIDTH)) conduction (
        .planning    (conducts ? {planned, planning} : 4'd0),
        .job         (words),
        .fits        (conduction_fits),
        .is_too_large(product[39:27] != '0),
        .in_size     (conduction_sizes[8:6]),
        .side_size   (conduction_sizes[5:3]),
        .weight_size (conduction_sizes[2:0]),
        .running     (conducting),
        .in_ready    (conduction_ready[0]),
        .side_ready  (conduction_ready[1]),
        .weight_ready(conduction_ready[2]),
        .m_valid     (conducted_valid),
        .m_last      (conducted_last),
        .m_data      (conducted),
        .*
    );
  end else begin : without_conduction
    assign {conduction_fits, conduction_sizes, exchanges, conducting, conduction_ready} = '0;
    assign {conducted_valid, conducted_last, conducted, smooths, smoothing_operands, inflow_operands} = '0;
  end

  mmul_jacobi_chain #(
      .STAGES   (STAGES),
      .WEIGHTED (WEIGHTED),
      .ROW_BEATS(ROW_BEATS),
      .LENDS    (CONDUCTS)
  ) chain (
      .lent      (conducting),
      .multigrid (modes[1]),
      .s_early   (fed_early),
      .s_restart (fed_restart),
      .s_u       (fed_u),
      .s_g       (fed_g),
      .s_marks   (fed_marks),
      .s_side    (fed_side),
      .s_has_side(fed_has_side),
      .m_early   (swept_early),
      .m_restart (swept_restart),
      .m_u       (swept_u),
      .m_g       (swept_g),
      .m_old     (swept_old),
      .m_fixed   (swept_fixed),
      .*
  );

  mmul_jacobi_collect #(.ROW_BEATS(ROW_BEATS)) collect (
      .start     (launch && !conducts),
      .first_kept(job.halo_left[BEAT_BITS:1]),
      .odd_rows  (job.restricts),
      .busy      (collecting),
      .s_early   (swept_early),
      .s_restart (swept_restart),
      .*
  );

  mmul_jacobi_finish #(
      .ROW_BEATS (ROW_BEATS),
      .WAIT_BEATS((WEIGHTED + 1) * ROW_BEATS + MULTIGRID_BEATS + IN_FLIGHT)
  ) finish (
      .start    (launch),
      .running  (running && !conducts),
      .multigrid(modes[2]),
      .restricts(job.restricts),
      .adds     (job.adds),
      .s_in_grid(in_grid),
      .s_kept   (kept),
      .s_last   (last),
      .s_u      (swept_u),
      .s_g      (swept_g),
      .s_old    (swept_old),
      .s_fixed  (swept_fixed),
      .m_valid  (swept_valid),
      .m_last   (swept_last),
      .m_data   (swept),
      .*
  );

  /* verilator lint_off PINCONNECTEMPTY */
  mmul_fifo #(
      .WIDTH(129),
      .DEPTH(FIFO_DEPTH),
      .STYLE("block")
  ) fifo (
      .clk,
      .rst,
      .s_data (word),
      .s_valid(word_valid && running),
      .s_ready(),
      .m_data ({out_last, out_data}),
      .m_valid(out_valid),
      .m_ready(out_ready)
  );
  /* verilator lint_on PINCONNECTEMPTY */
  assign out_keep = '1;
endmodule

`default_nettype wire
