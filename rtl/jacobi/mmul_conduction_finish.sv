`default_nettype none

// Leaves out the halos, makes the output words, and keeps the totals. It sees a cell a cycle: a pair's even
// cell and then its odd one, and in an exchange the four words of the totals.
module mmul_conduction_finish #(
    parameter int WIDTH = 944
) (
    input wire clk,
    input wire rst,
    input wire running,

    input wire [            2:0] kind,
    input wire [            7:0] first_counted,   // of the rows
    input wire [           23:0] end_counted,
    input wire [$clog2(WIDTH):0] first_kept,
    input wire [$clog2(WIDTH):0] last_kept,
    input wire [            7:0] scale_exponent,
    input wire                   reports,         // a pulse that begins an exchange's output

    input wire mmul_conduction_pkg::tag_t        s_cell,
    input wire                            [31:0] s_value,
    input wire                            [31:0] s_q,
    input wire                            [31:0] s_x_or_p,
    input wire                            [31:0] s_u,

    input wire mmul_conduction_pkg::tag_t        s_pair,
    input wire                            [31:0] s_last,
    input wire                            [31:0] s_before,
    input wire                            [63:0] s_r,

    output logic         m_valid,
    output logic         m_last,
    output logic [127:0] m_data,
    output logic         ended    // a pulse, once the totals are whole
);
  localparam int TOTALS_CYCLES = mmul_conduction_pkg::MULTIPLY + 6;
  localparam logic [1:0] PLAIN = 0, WORK = 1, SEARCHED = 2, RESTARTED = 3;

  logic [$clog2(WIDTH):0] column;
  logic [23:0] row;
  logic [127:0] totals;
  logic [31:0] value1, partner1;
  logic [TOTALS_CYCLES:1] ending;
  logic [1:0] form;
  logic [2:0] second;  // the tag of a pair's odd cell
  logic smooths, exchanges, reporting, in_halo, past_kept, counts1, row_counts1, clear, enable;

  wire valid = s_cell.valid || s_pair.valid || second[2] || reporting;
  wire row_end = smooths ? second[2] && second[1] : exchanges ? column[1:0] == '1 : s_cell.row_end;
  wire last_row = smooths ? (second[2] ? second[0] : s_pair.last_row) : exchanges || s_cell.last_row;
  wire kept = valid && (exchanges || !past_kept && (!in_halo || column == first_kept));
  wire is_red = column[0] == row[0];
  wire [31:0] value = smooths ? (is_red ? s_last : s_before) : exchanges ? totals[32*column[1:0]+:32] : s_value;

  mmul_jacobi_enable copy (.early(running), .*);
  mmul_conduction_totals sums (
      .is_linear(form == RESTARTED),
      .s_valid  (counts1 && row_counts1),
      .s_value  (value1),
      .s_partner(partner1),
      .*
  );

  assign ended = ending[TOTALS_CYCLES];

  always_ff @(posedge clk) begin
    if (enable) begin
      smooths   <= kind >= 3'(mmul_pkg::PASS_DOWN);
      exchanges <= kind == 3'(mmul_pkg::PASS_EXCHANGE);
      case (kind)
        3'(mmul_pkg::PASS_DOWN), 3'(mmul_pkg::PASS_RESTRICT): form <= WORK;
        3'(mmul_pkg::PASS_LOAD), 3'(mmul_pkg::PASS_RESTART): form <= RESTARTED;
        3'(mmul_pkg::PASS_SEARCH): form <= SEARCHED;
        default: form <= PLAIN;
      endcase
      row_counts1 <= row >= 24'(first_counted) && row < end_counted;
      value1 <= value;
      partner1 <= !smooths ? s_q : is_red ? s_r[31:0] : s_r[63:32];
    end
    if (valid) begin
      case (form)
        PLAIN: m_data <= {value, m_data[127:32]};
        WORK: m_data <= {s_last, s_before, s_r};
        SEARCHED: m_data <= {s_u, s_x_or_p, s_q, s_value};
        RESTARTED: m_data <= {value, 32'd0, s_q, s_x_or_p};
      endcase
      column <= row_end ? '0 : column + 1'b1;
      if (column == first_kept) in_halo <= 1'b0;
      if (column == last_kept) past_kept <= 1'b1;
      if (row_end) {in_halo, past_kept, reporting, row} <= {3'b100, row + 1'b1};
    end
    if (reports) reporting <= 1'b1;
    m_valid <= kept && (form == PLAIN ? column[1:0] == '1 : form != WORK || column[0]);
    m_last <= last_row && (exchanges || column == last_kept);
    counts1 <= kept && !exchanges && form != WORK;
    second <= s_pair;
    ending <= {ending[TOTALS_CYCLES-1:1], valid && row_end && last_row};
    clear <= rst || (exchanges && ending[1]);
    if (!enable) begin
      {row, column, second, ending} <= '0;
      {in_halo, past_kept, reporting, m_valid, counts1} <= 5'b10000;
    end
  end
endmodule

`default_nettype wire
