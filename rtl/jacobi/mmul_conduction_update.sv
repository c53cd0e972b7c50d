`default_nettype none

// The two multiply-adds that begin every pass, and the first half-sweep, which has no neighbours to add.
//
//   pass            first sum                  second sum
//   SEARCH          x + alpha p                z + beta p
//   RESTART, READ   x + alpha p                u + the first
//   LOAD            0                          u as given
//   DOWN            r + alpha q                the first
//   RESTRICT        the two fine residuals     the first
//   UP              e + the next level's z     r
module mmul_conduction_update (
    input wire clk,
    input wire running,

    input wire [ 2:0] kind,
    input wire [31:0] alpha,
    input wire [31:0] beta,

    input wire mmul_conduction_pkg::tag_t        s_tag,
    input wire                                   s_odd,
    input wire                                   s_red,
    input wire                            [31:0] s_given,
    input wire                            [31:0] s_scaled,
    input wire                            [31:0] s_base,
    input wire                            [31:0] s_u,
    input wire                            [31:0] s_red_reciprocal,

    output logic [2*64-1:0] operands,
    input  wire  [2*32-1:0] sums,

    // For the inflow. The last two, which are x and u in a search and otherwise p and f, come before the tag.
    output mmul_conduction_pkg::tag_t        m_cell,
    output logic                      [31:0] m_value,
    output logic                             m_x_valid,
    output logic                      [31:0] m_x_or_p,
    output logic                             m_u_valid,
    output logic                      [31:0] m_u_or_f,

    // For the half-sweeps. A pair's r, with the red cell's lowest, comes a little after its tag.
    output mmul_conduction_pkg::tag_t        m_pair,
    output logic                      [31:0] m_e,
    output logic                             m_r_valid,
    output logic                      [63:0] m_r
);
  localparam int ADD = mmul_conduction_pkg::ADD;
  localparam int SCALE = mmul_conduction_pkg::SCALE;
  localparam int FIRST = SCALE + ADD;
  localparam int SECOND = FIRST + 1 + ADD;
  localparam int RELAXED = FIRST + SCALE;

  logic smooths, searches, goes_up, adds_to_given, scales, enable;
  logic [31:0] factor;
  logic [31:0] early_base, early_addend;  // time 1
  logic [31:0] base, scaled;  // time SCALE
  logic [31:0] early_p;  // time ADD
  logic [31:0] early_reciprocal;  // time FIRST - 1
  logic [31:0] p, beta_p, reciprocal;  // time FIRST
  logic [31:0] addend, step;  // time FIRST + 1
  logic [31:0] e;  // time RELAXED
  /* verilator lint_off UNUSEDSIGNAL */
  logic [SECOND+1:0] valid, row_end, last_row;
  /* verilator lint_on UNUSEDSIGNAL */
  logic odd_then, red_then;  // time RELAXED
  logic [SECOND+1:RELAXED+1] odd, red;

  wire [31:0] first = sums[31:0];
  wire is_small = s_given[30:23] < mmul_conduction_pkg::MIN_EXPONENT && !smooths;

  mmul_jacobi_enable copy (.early(running), .*);
  mmul_conduction_tags #(.CYCLES(SECOND + 1)) tags (.tag(s_tag), .*);
  mmul_conduction_scale by_alpha (.flushes(scales), .value(s_scaled), .product(scaled), .*);
  mmul_conduction_scale by_beta (.flushes(1'b1), .value(early_p), .factor(beta), .product(beta_p), .*);
  mmul_conduction_scale relax (.flushes(!goes_up), .value(first), .factor(reciprocal), .product(e), .*);
  mmul_conduction_delay #(.CYCLES(SCALE - 1)) base_lag (.now(early_base), .later(base), .*);
  mmul_conduction_delay #(.CYCLES(FIRST)) addend_lag (.now(early_addend), .later(addend), .*);
  mmul_conduction_delay #(.CYCLES(ADD)) p_to_beta (.now(s_scaled), .later(early_p), .*);
  mmul_conduction_delay #(.CYCLES(SCALE)) p_to_output (.now(early_p), .later(p), .*);
  mmul_conduction_delay #(.CYCLES(FIRST - 1)) reciprocal_lag (.now(s_red_reciprocal), .later(early_reciprocal), .*);
  mmul_conduction_delay #(.CYCLES(RELAXED), .WIDTH(2)) place_lag (
      .now({s_odd, s_red}),
      .later({odd_then, red_then}),
      .*
  );

  assign operands = {step, addend, scaled, base};
  assign m_cell = {valid[SECOND] && !smooths, row_end[SECOND], last_row[SECOND]};
  assign m_value = sums[63:32];
  assign {m_x_valid, m_u_valid} = {valid[FIRST+1], valid[1]};
  assign m_pair = {valid[RELAXED+1] && odd[RELAXED+1] && smooths, row_end[RELAXED+1], last_row[RELAXED+1]};
  assign m_r_valid = valid[SECOND+1] && odd[SECOND+1];

  always_ff @(posedge clk) begin
    if (enable) begin
      smooths <= kind >= 3'(mmul_pkg::PASS_DOWN);
      searches <= kind == 3'(mmul_pkg::PASS_SEARCH);
      goes_up <= kind == 3'(mmul_pkg::PASS_UP);
      adds_to_given <= searches || goes_up || kind == 3'(mmul_pkg::PASS_LOAD);
      scales <= kind <= 3'(mmul_pkg::PASS_DOWN);
      factor <= scales ? alpha : mmul_conduction_pkg::ONE;

      early_base <= smooths && !goes_up ? s_given : s_base;
      early_addend <= (adds_to_given ? is_small : smooths) ? '0 : adds_to_given ? s_given : s_u;
      m_u_or_f <= !searches && is_small ? '0 : searches ? s_u : s_given;
      reciprocal <= goes_up ? mmul_conduction_pkg::ONE : early_reciprocal;
      step <= goes_up ? '0 : searches ? beta_p : first;
      m_x_or_p <= searches ? first : p;
      {odd, red} <= {odd[SECOND:RELAXED+1], odd_then, red[SECOND:RELAXED+1], red_then};
    end
    if (valid[RELAXED] && red_then) m_e <= e;
    if (valid[SECOND] && red[SECOND]) m_r[31:0] <= m_value;
    if (valid[SECOND] && !red[SECOND]) m_r[63:32] <= m_value;
  end
endmodule

`default_nettype wire
