`default_nettype none

// q = ((east - west) + (south - north)) - loss * v, and in a restart + f, where each of the four is the flux
// through a face. It gives the row above its input. Each flux serves two cells.
module mmul_conduction_inflow #(
    parameter int WIDTH = 944
) (
    input wire clk,
    input wire running,
    input wire restarts,

    input wire mmul_conduction_pkg::tag_t        s_tag,
    input wire                            [31:0] s_value,
    // These three come early.
    input wire                                   s_stencil_valid,
    input wire                            [95:0] s_stencil,
    input wire                                   s_x_valid,
    input wire                            [31:0] s_x_or_p,
    input wire                                   s_u_valid,
    input wire                            [31:0] s_u_or_f,

    output logic [7*64-1:0] operands,
    input  wire  [7*32-1:0] sums,

    output mmul_conduction_pkg::tag_t        m_tag,
    output logic                      [31:0] m_value,
    output logic                      [31:0] m_q,
    output logic                      [31:0] m_x_or_p,
    output logic                      [31:0] m_u
);
  localparam int ADD = mmul_conduction_pkg::ADD;
  localparam int MULTIPLY = mmul_conduction_pkg::MULTIPLY;
  localparam int READ = mmul_conduction_pkg::READ;
  localparam int SPARE = mmul_conduction_pkg::SPARE_CELLS;
  localparam int WINDOW = READ + 1;
  localparam int FLUX = WINDOW + ADD + MULTIPLY;
  localparam int TOTAL = FLUX + 1 + 2 * ADD;
  localparam int LOSS = TOTAL - MULTIPLY;
  localparam int OUT = TOTAL + 2 * ADD + 1;
  localparam logic [31:0] SIGN = 32'h8000_0000;

  logic [31:0] ahead, upcoming;  // time READ; the second is the centre's next value
  logic [31:0] centre, east, south;  // time WINDOW
  logic [63:0] faces;  // time WINDOW + ADD
  logic [31:0] east_flux, south_flux, queued_flux;  // time FLUX
  logic [31:0] to_east, from_west, to_south, from_north;  // time FLUX + 1
  logic [31:0] loss, late_centre;  // time LOSS
  logic [31:0] lost;  // time TOTAL
  logic [31:0] f;  // time TOTAL + ADD
  logic held;  // time OUT - 1
  logic [READ:1] stepped, had_north;
  logic filled, row_began, has_north, enable;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [OUT:0] valid, row_end, last_row;
  /* verilator lint_on UNUSEDSIGNAL */

  wire steps = s_tag.valid && (filled || s_tag.row_end);  // the queue is read a cell ahead
  wire [31:0] across, down, total, net, q, east_step, south_step;
  assign {q, net, total, down, across, south_step, east_step} = sums;
  assign operands = {
    {f, net},
    {lost ^ SIGN, total},
    {down, across},
    {from_north ^ SIGN, to_south},
    {from_west ^ SIGN, to_east},
    {centre ^ SIGN, south},
    {centre ^ SIGN, east}
  };
  assign m_tag = {valid[OUT], row_end[OUT], last_row[OUT]};

  mmul_jacobi_enable copy (.early(running), .*);
  mmul_conduction_tags #(.CYCLES(OUT)) tags (.tag({s_tag.valid && filled, s_tag.row_end, s_tag.last_row}), .*);
  mmul_conduction_queue #(.WORDS(WIDTH + SPARE))
      values (.write(s_tag.valid), .s_data(s_value), .read(steps), .m_data(ahead), .*),
      fluxes (.write(valid[FLUX]), .s_data(south_flux), .read(valid[FLUX-READ] && has_north), .m_data(queued_flux), .*),
      x_or_p (.write(s_x_valid), .s_data(s_x_or_p), .read(valid[OUT-READ]), .m_data(m_x_or_p), .*),
      u_or_f (
          .write(s_u_valid),
          .s_data(s_u_or_f),
          .read(restarts ? valid[TOTAL+ADD-1-READ] : valid[OUT-READ]),
          .m_data(m_u),
          .*
      );
  mmul_conduction_queue #(.WORDS(SPARE), .WIDTH(64)) conductances (
      .write (s_stencil_valid),
      .s_data(s_stencil[63:0]),
      .read  (valid[WINDOW+ADD-READ]),
      .m_data(faces),
      .*
  );
  mmul_conduction_queue #(.WORDS(SPARE)) losses (
      .write (s_stencil_valid),
      .s_data(s_stencil[95:64]),
      .read  (valid[LOSS-READ]),
      .m_data(loss),
      .*
  );
  mmul_conduction_multiply through_east (.value(east_step), .factor(faces[31:0]), .product(east_flux), .*);
  mmul_conduction_multiply through_south (.value(south_step), .factor(faces[63:32]), .product(south_flux), .*);
  mmul_conduction_multiply to_air (.value(late_centre), .factor(loss), .product(lost), .*);
  mmul_conduction_delay #(.CYCLES(WINDOW)) south_lag (.now(s_value), .later(south), .*);
  mmul_conduction_delay #(.CYCLES(LOSS - WINDOW)) centre_to_loss (.now(centre), .later(late_centre), .*);
  mmul_conduction_delay #(.CYCLES(OUT - LOSS)) centre_to_output (.now(late_centre), .later(m_value), .*);
  mmul_conduction_delay #(.CYCLES(OUT - 1 - LOSS), .WIDTH(1)) held_lag (.now(loss[31]), .later(held), .*);

  always_ff @(posedge clk) begin
    if (enable) begin
      stepped <= {stepped[READ-1:1], steps};
      had_north <= {had_north[READ-1:1], has_north};
      east <= row_end[READ] ? '0 : ahead;
      centre <= upcoming;
      to_south <= south_flux;
      from_north <= had_north[READ] ? queued_flux : '0;
      f <= restarts ? m_u : '0;
      m_q <= held ? '0 : q;
    end
    if (stepped[READ]) upcoming <= ahead;
    if (valid[FLUX]) begin
      to_east   <= east_flux;
      from_west <= row_began ? to_east : '0;
      row_began <= !row_end[FLUX];
    end
    if (s_tag.valid && s_tag.row_end) filled <= 1'b1;
    if (valid[FLUX-READ] && row_end[FLUX-READ]) has_north <= 1'b1;
    if (!enable) {filled, row_began, has_north} <= '0;
  end
endmodule

`default_nettype wire
