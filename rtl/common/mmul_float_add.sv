`default_nettype none

// An IEEE 754 adder that rounds to nearest even. `sum` follows `a` and `b` by mmul_pkg::FLOAT_ADD_CYCLES
// enabled cycles. Every NaN that it gives is the positive quiet one. Without SUBNORMALS, a subnormal operand
// or result counts as a zero of the same sign.
//
// A register's number is its pipeline stage. All logic sits behind `enable`, and the last stage comes first,
// so that a simulator neither evaluates nor copies anything while the adder is idle. There are no functions,
// whose temporaries would stop Verilator from sharing one copy of the code among a hundred adders.
//
// Synthesis turns a choice of zero into a register's reset, which costs a control set. So where a mask takes no
// more LUTs, it stands in place of that choice.
module mmul_float_add #(
    parameter int EXPONENT_BITS = 8,   // 11 for float64
    parameter int MANTISSA_BITS = 23,  // 52 for float64
    parameter bit SUBNORMALS    = 0,
    parameter int ENABLES       = 1    // or one for each stage, the first lowest, which spreads their load
) (
    input wire               clk,
    input wire [ENABLES-1:0] enable,

    input  wire  [EXPONENT_BITS+MANTISSA_BITS:0] a,
    input  wire  [EXPONENT_BITS+MANTISSA_BITS:0] b,
    output logic [EXPONENT_BITS+MANTISSA_BITS:0] sum
);
  localparam int E = EXPONENT_BITS;
  localparam int M = MANTISSA_BITS;
  localparam int SIGN = E + M;
  localparam int W = M + 5;  // carry, hidden bit, mantissa, guard, round, sticky
  localparam int SHIFT_BITS = $clog2(W);

  if (M < 12 || M > 59 || E <= 6) begin : bad_parameters
    $error("mmul_float_add needs 12 to 59 mantissa bits and at least 7 exponent bits");
  end

  logic [SIGN:0] a1, b1;
  logic swap1;
  logic [E-1:0] difference1;
  logic [1:0] bottom1, top1;  // each operand's exponent is all zeros, or all ones
  logic [E-1:0] exponent2, exponent3, exponent4, exponent5, exponent6, exponent7;
  logic [M:0] larger2, larger3;
  logic [M+1:0] smaller2;
  logic [W-2:0] smaller3;
  logic [E-1:1] distance2;
  logic [W-1:0] total4, total5, total6;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [(W-1)/4:1] stops4;  // with SUBNORMALS: the ith four bits of total4, or its exponent, end the left shift
  /* verilator lint_on UNUSEDSIGNAL */
  logic [5:2] shift5;
  logic [5:2] shift6;
  logic [M-1:0] mantissa7;
  logic sign2, subtract2, negligible2, top2, opposed2;
  logic sign6, subtract6, nan6, limited6;
  logic sign7, nan7, round_up7, zero7, special7;
  logic [2:0] flags3, flags4, flags5;  // sign, NaN, subtract

  always_ff @(posedge clk) begin
    if (enable != '0) begin
      if (enable[7%ENABLES]) begin : round  // a carry out of the mantissa raises the exponent, as far as infinity
        logic [SIGN-1:0] rounded;
        rounded = {exponent7, mantissa7} + SIGN'(round_up7);
        sum <= special7 || zero7 ? {sign7, {E{special7}}, nan7, (M - 1)'(0)} : {sign7, rounded};
      end

      // The left shift is found one base-4 digit a stage, since a LUT is a four-way multiplexer.
      // A subnormal result stops short, when the shift reaches the exponent.
      if (enable[6%ENABLES]) begin : normalise_by_ones
        logic [1:0] ones;
        logic [W-1:0] total;
        logic [E:0] exponent;
        logic cancelled;
        ones = '0;
        for (int i = 1; i < 4; i++) begin
          if (total6 >> (W - i) == '0 && (!SUBNORMALS || !limited6 || 2'(i) <= exponent6[1:0])) ones = 2'(i);
        end
        total = total6 << ones;
        cancelled = SUBNORMALS ? total6 == '0 : total6[W-1-:4] == '0;
        exponent = (E + 1)'(exponent6) - (E + 1)'({shift6, ones});
        if (SUBNORMALS) exponent7 <= total[W-1] ? exponent6 + 1'b1 - E'({shift6, ones}) : '0;
        else exponent7 <= exponent[E-1:0] + 1'b1;
        mantissa7 <= total[W-2-:M];
        round_up7 <= total[3] && (total[4] || total[2:0] != '0);
        zero7 <= cancelled || (!SUBNORMALS && exponent[E]);
        special7 <= exponent6[E-1:1] == '1 && (exponent6[0] || (total6[W-1] && shift6 == '0));
        sign7 <= sign6 && !nan6 && !(subtract6 && cancelled && exponent6 != '1);
        nan7 <= nan6;
      end

      if (enable[5%ENABLES]) begin : normalise_by_fours
        logic [1:0] fours;
        fours = '0;
        for (int i = 1; i < 4; i++) if (total5 >> (W - 4 * i) == '0) fours = 2'(i);
        total6 <= total5 << (SUBNORMALS ? {shift5, 2'd0} : {2'd0, fours, 2'd0});
        shift6 <= SUBNORMALS ? shift5 : {shift5[5:4], fours};
        limited6 <= exponent5[E-1:2] == (E - 2)'(shift5);
        {exponent6, sign6, nan6, subtract6} <= {exponent5, flags5};
      end

      // With SUBNORMALS there is more to decide, so this stage only finds two digits, and the next one shifts.
      if (enable[4%ENABLES]) begin : normalise_by_sixteens
        logic [5:2] shift;
        shift = '0;
        if (SUBNORMALS) begin
          shift = 4'((W - 1) / 4);
          for (int i = (W - 1) / 4; i > 0; i--) begin
            if (stops4[i] || (8 * i < W && total4[W-4*i+:4] != '0)) shift = 4'(i - 1);
          end
        end else begin
          for (int i = 1; 16 * i < W; i++) if (total4 >> (W - 16 * i) == '0) shift = 4'(4 * i);
        end
        total5 <= SUBNORMALS ? total4 : total4 << {shift[5:4], 4'd0};
        shift5 <= shift;
        {exponent5, flags5} <= {exponent4, flags4};
      end

      if (enable[3%ENABLES]) begin : add
        logic [W-1:0] total;
        total = {1'b0, larger3, 3'd0} + ({1'b0, smaller3} ^ {W{flags3[0]}}) + W'(flags3[0]);
        total4 <= total;
        // Without a hidden bit this is zero anyway. The reset keeps the exponents out of LUT shift registers.
        exponent4 <= SUBNORMALS || larger3[M] ? exponent3 : '0;
        flags4 <= flags3;
        if (SUBNORMALS) begin
          for (int i = 1; 4 * i < W; i++) begin  // the upper half's carries come too late to look at here
            stops4[i] <= (8 * i >= W && total[W-4*i+:4] != '0) || E'(4 * i) > exponent3;
          end
        end
      end

      if (enable[2%ENABLES]) begin : align  // an operand that lies wholly below the round bit cannot change the sum
        logic [W-2:0] smaller;
        logic [SHIFT_BITS-1:0] distance;
        smaller = {smaller2, 2'd0};
        for (int coarse = 0; coarse < 2; coarse++) begin
          distance = {distance2[SHIFT_BITS-1:1], 1'b0} & (SHIFT_BITS'(7) ^ {SHIFT_BITS{1'(coarse)}});
          smaller = smaller >> distance | (W - 1)'((smaller & ~({(W - 1) {1'b1}} << distance)) != '0);
        end
        if (SUBNORMALS) begin  // quicker but larger, which suits the few adders of this kind
          distance = {distance2[SHIFT_BITS-1:1], 1'b0};
          smaller[0] = ({smaller2, 2'd0} & ~({{(W - 2) {1'b1}}, 1'b0} << distance)) != '0;
        end
        smaller3 <= smaller & {(W - 1) {!negligible2 && distance2[E-1:SHIFT_BITS] == '0}};
        larger3 <= larger2;
        exponent3 <= exponent2;
        flags3 <= {sign2, top2 && (larger2[M-1:0] != '0 || opposed2), subtract2};
      end

      if (enable[1%ENABLES]) begin : order  // the first step of the alignment shares its LUTs with the swap
        logic [SIGN:0] larger;
        logic [M:0] smaller;
        logic [M+1:0] is_odd;  // the difference of the exponents, as a mask
        larger = swap1 ? b1 : a1;
        smaller = {!SUBNORMALS || !(|bottom1), swap1 ? a1[M-1:0] : b1[M-1:0]};
        larger2 <= {!(&bottom1), larger[M-1:0]};
        is_odd = {(M + 2) {difference1[0]}};
        smaller2 <= {1'b0, smaller} & is_odd | {smaller, 1'b0} & ~is_odd;
        negligible2 <= !SUBNORMALS && |bottom1;
        exponent2 <= larger[SIGN-1:M] | E'(SUBNORMALS && &bottom1);
        distance2 <= (difference1[E-1:1] ^ {(E - 1) {swap1}}) + (E - 1)'(swap1 && !difference1[0]);
        top2 <= |top1;
        opposed2 <= &top1 && a1[SIGN] != b1[SIGN];  // as in infinity minus infinity
        sign2 <= !SUBNORMALS && &bottom1 ? a1[SIGN] && b1[SIGN] : larger[SIGN];
        subtract2 <= a1[SIGN] != b1[SIGN];
      end

      if (enable[0%ENABLES]) begin : compare  // a subnormal has the scale of exponent 1
        a1 <= a;
        b1 <= b;
        bottom1 <= {a[SIGN-1:M] == '0, b[SIGN-1:M] == '0};
        top1 <= {a[SIGN-1:M] == '1, b[SIGN-1:M] == '1};
        swap1 <= a[SIGN-1:0] < b[SIGN-1:0];
        difference1 <= (a[SIGN-1:M] | E'(SUBNORMALS && a[SIGN-1:M] == '0)) -
            (b[SIGN-1:M] | E'(SUBNORMALS && b[SIGN-1:M] == '0));
      end
    end
  end
endmodule

`default_nettype wire
