`default_nettype none

// sum * multiplier >> shift, exactly, and then rounded down or to the nearest even, plus a zero point.
// `result` follows `sum` and `multiplier` by nine cycles. `shift` comes four cycles after them.
// If it overflows, the result has wrapped round, and `negative` is its true sign.
module mmul_matmul_scaler #(
    parameter int BITS = 9  // of the result, beside its sign
) (
    input wire clk,
    input wire enable,
    input wire rounds,
    input wire signed [BITS+1:0] zero_point,

    input wire signed [32:0] sum,
    input wire signed [24:0] multiplier,
    input wire        [ 5:0] shift,

    output logic signed [BITS+1:0] result,
    output logic                   overflows,
    output logic                   negative
);
  logic signed [15:0] high_half;
  logic signed [24:0] later_multiplier;
  logic [16:0] low_bits;
  /* verilator lint_off UNUSEDSIGNAL */
  wire signed [47:0] low, high, carried, unused_cascade;
  /* verilator lint_on UNUSEDSIGNAL */
  wire enabled = enable || mmul_matmul_pkg::ALWAYS_ENABLED;

  always_ff @(posedge clk) begin
    if (enabled) begin
      high_half <= sum[32:17];
      later_multiplier <= multiplier;
      low_bits <= low[16:0];
    end
  end

  mmul_dsp low_product (
      .clk,
      .enable(enabled),
      .load(enabled),
      .a(27'(multiplier)),
      .d(27'd0),
      .b({1'b0, sum[16:0]}),
      .c(48'd0),
      .cascade_in(48'd0),
      .sum(low),
      .cascade_out(carried)
  );
  mmul_dsp #(
      .CARRIES(2)
  ) high_product (
      .clk,
      .enable(enabled),
      .load(enabled),
      .a(27'(later_multiplier)),
      .d(27'd0),
      .b(18'(high_half)),
      .c(48'd0),
      .cascade_in(carried),
      .sum(high),
      .cascade_out(unused_cascade)
  );

  // One base-4 digit of the shift a stage, since a LUT is a four-way multiplexer. Each stage keeps only the
  // bits that can still reach the result, and one more below it for the rounding.
  for (genvar stage = 0; stage <= 3; stage++) begin : g_stage
    localparam int WIDTH = stage == 0 ? 58 : BITS + (64 >> 2 * stage);
    logic [WIDTH-1:0] value;
    /* verilator lint_off UNUSEDSIGNAL */
    logic [5:0] amount;
    /* verilator lint_on UNUSEDSIGNAL */
    logic sign, sticky, too_large;

    if (stage == 0) begin : g_product
      assign {sign, value, sticky, too_large} = {high[40:0], low_bits, 3'd0};
      always_ff @(posedge clk) if (enabled) amount <= shift;
    end else begin : g_shift
      localparam int STEP = 64 >> 2 * stage;
      localparam int BEFORE = stage == 1 ? 58 : BITS + 4 * STEP;

      always_ff @(posedge clk) begin
        if (enabled) begin : shift_by_digit
          logic [WIDTH+3*STEP+BEFORE-1:0] extended;
          logic [BEFORE-1:0] unlike_sign;
          extended = {{(WIDTH + 3 * STEP) {g_stage[stage-1].sign}}, g_stage[stage-1].value};
          unlike_sign = g_stage[stage-1].value ^ {BEFORE{g_stage[stage-1].sign}};
          for (int digit = 0; digit < 4; digit++) begin
            if (g_stage[stage-1].amount[6-2*stage+:2] == 2'(digit)) begin
              value <= extended[STEP*digit+:WIDTH];
              sticky <= g_stage[stage-1].sticky || (g_stage[stage-1].value & ~({BEFORE{1'b1}} << STEP * digit)) != '0;
              too_large <= g_stage[stage-1].too_large || unlike_sign >> (WIDTH + STEP * digit) != '0;
            end
          end
          {amount, sign} <= {g_stage[stage-1].amount, g_stage[stage-1].sign};
        end
      end
    end
  end

  wire [BITS:0] shifted = g_stage[3].value;
  wire rounds_up = rounds && shifted[0] && (shifted[1] || g_stage[3].sticky);

  always_ff @(posedge clk) begin
    if (enabled) begin
      result <= {{2{g_stage[3].sign}}, shifted[BITS:1]} + zero_point + (BITS + 2)'(rounds_up);
      {overflows, negative} <= {g_stage[3].too_large, g_stage[3].sign};
    end
  end
endmodule

`default_nettype wire
