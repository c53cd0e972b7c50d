`default_nettype none

// All that follows the product, for one column of a word: bias, scale, saturation, residual and table.
// Only a WIDE lane takes partial sums and gives int32. `integer_result` follows `sum` by 12 cycles, and
// `byte_result` by 23. `word` and `side_byte` come a cycle before `sum`. If the side multiplies the sum, then
// `word` and the results are three cycles later.
module mmul_matmul_lane #(
    parameter bit WIDE = 0
) (
    input wire clk,
    input wire enable /*verilator public_flat_rd*/,
    /* verilator lint_off UNUSEDSIGNAL */
    input wire mmul_matmul_pkg::epilogue_t job /*verilator public_flat_rd*/,

    input wire        write_columns  /*verilator public_flat_rd*/,  // these four are a cycle ahead of their data
    input wire [ 4:0] column_address /*verilator public_flat_rd*/,
    input wire        write_table    /*verilator public_flat_rd*/,
    input wire [ 5:0] table_address  /*verilator public_flat_rd*/,
    input wire [63:0] column_data    /*verilator public_flat_rd*/,
    input wire [31:0] table_data     /*verilator public_flat_rd*/,

    input wire [ 4:0] word        /*verilator public_flat_rd*/,  // of the row
    input wire [ 7:0] side_byte   /*verilator public_flat_rd*/,
    input wire [31:0] sum         /*verilator public_flat_rd*/,
    input wire [31:0] partial_sum /*verilator public_flat_rd*/,
    /* verilator lint_on UNUSEDSIGNAL */

    output logic [31:0] integer_result,
    output logic [ 7:0] byte_result
);
  /*verilator no_inline_module*/
  localparam int BITS = WIDE ? 32 : 9;
  localparam int FRACTION = mmul_pkg::RESIDUAL_BITS;

  wire enabled = enable || mmul_matmul_pkg::ALWAYS_ENABLED;
  wire mmul_pkg::column_t column = column_data;

  (* ram_style = "distributed" *) logic [32:0] biases[mmul_pkg::COLUMN_WORDS];
  (* ram_style = "distributed" *) logic [30:0] scales[mmul_pkg::COLUMN_WORDS];
  (* ram_style = "distributed" *) logic [31:0] entries[64];
  // Copies of the controls.
  (* keep = "true" *) logic writes_column, writes_table, has_columns, multiplies;
  (* keep = "true" *) logic [4:0] column_at, bias_at, later_at, scale_at;
  (* keep = "true" *) logic [5:0] table_at;
  (* keep = "true" *) logic signed [8:0] input_offset;

  always_ff @(posedge clk) begin
    {has_columns, multiplies, input_offset} <= {job.has_columns, job.multiplies_side, job.input_offset};
    {scale_at, later_at, bias_at} <= {later_at, bias_at, word};
    {writes_column, column_at, writes_table, table_at} <= {write_columns, column_address, write_table, table_address};
    if (writes_column) biases[column_at] <= {column.bias_high, column.bias_low};
    if (writes_column) scales[column_at] <= {column.shift, column.multiplier};
    if (writes_table) entries[table_at] <= table_data;
  end

  logic signed [8:0] side_centred;
  logic signed [31:0] total;
  logic signed [32:0] bias, biased, later_biased;
  logic signed [24:0] multiplier;
  logic [5:0] early_shift, shift;
  /* verilator lint_off UNUSEDSIGNAL */
  wire signed [47:0] product, unused_product_cascade;
  /* verilator lint_on UNUSEDSIGNAL */

  mmul_dsp side_product (
      .clk,
      .enable(enabled),
      .load(enabled),
      .a(27'($signed(sum[8:0]))),
      .d(27'(input_offset)),
      .b(18'(side_centred)),
      .c(48'd0),
      .cascade_in(48'd0),
      .sum(product),
      .cascade_out(unused_product_cascade)
  );

  wire [4:0] signed_scale_at = scale_at | 5'(job.has_negative_scales && biased[32]);

  always_ff @(posedge clk) begin
    if (enabled) begin
      {early_shift, multiplier} <= has_columns ? scales[signed_scale_at] : {1'b0, job.shift, 25'd1};
      later_biased <= biased;
      biased <= bias + (multiplies ? product[32:0] : 33'(total));
      bias <= has_columns ? biases[bias_at] : '0;
      total <= WIDE ? sum + partial_sum : sum;
      side_centred <= {job.side_signed && side_byte[7], side_byte} - {job.side_signed && job.side_zero_point[7], job.side_zero_point};
    end
  end

  logic signed [BITS+1:0] scaled;
  logic overflows, negative;

  mmul_delay #(.WIDTH(6), .CYCLES(4)) to_shifter (.clk, .enable(1'b1), .now(early_shift), .later(shift));
  mmul_matmul_scaler #(
      .BITS(BITS)
  ) scaler (
      .rounds(job.rounds),
      .zero_point((BITS + 2)'($signed(job.zero_point))),
      .sum(later_biased),
      .result(scaled),
      .*
  );

  assign integer_result = 32'(scaled);

  // A job with no residual multiplies by one and by zero here.
  logic [7:0] narrowed, saturated;
  logic signed [8:0] centred, residual;
  logic signed [17:0] rounded, moved;
  /* verilator lint_off UNUSEDSIGNAL */
  wire signed [47:0] unused_sum, carried, mixed, unused_cascade;
  /* verilator lint_on UNUSEDSIGNAL */

  mmul_delay #(.WIDTH(9), .CYCLES(15)) to_residual (.clk, .enable(1'b1), .now(side_centred), .later(residual));
  mmul_dsp own_share (
      .clk,
      .enable(enabled),
      .load(enabled),
      .a(27'(job.multiplier)),
      .d(27'd0),
      .b(18'(centred)),
      .c(48'd1 << (FRACTION - 1)),
      .cascade_in(48'd0),
      .sum(unused_sum),
      .cascade_out(carried)
  );
  mmul_dsp #(
      .CARRIES(1)
  ) side_share (
      .clk,
      .enable(enabled),
      .load(enabled),
      .a(27'(job.side_multiplier)),
      .d(27'd0),
      .b(18'(residual)),
      .c(48'd0),
      .cascade_in(carried),
      .sum(mixed),
      .cascade_out(unused_cascade)
  );

  always_ff @(posedge clk) begin
    if (enabled) begin : finish
      logic [31:0] four_entries;
      logic fits, is_low;
      four_entries = entries[saturated[7:2]];
      byte_result <= job.has_table ? four_entries[8*saturated[1:0]+:8] : saturated;

      fits = moved[17:8] == {10{job.total_signed && moved[7]}};
      saturated <= fits ? moved[7:0] : {moved[17] == job.total_signed, {7{!moved[17]}}};
      moved <= rounded + 18'($signed({job.total_signed && job.total_zero_point[7], job.total_zero_point}));
      // A half was added, so a tie has no fraction left.
      rounded <= {mixed[FRACTION+1+:17], mixed[FRACTION] && mixed[FRACTION-1:0] != '0};

      centred <= {job.out_signed && narrowed[7], narrowed} - job.zero_point[8:0];
      fits = !overflows && scaled[BITS+1:8] == {(BITS - 6) {job.out_signed && scaled[7]}};
      is_low = overflows ? negative : scaled[BITS+1];
      narrowed <= fits ? scaled[7:0] : {is_low == job.out_signed, {7{!is_low}}};
    end
  end
endmodule

`default_nettype wire
