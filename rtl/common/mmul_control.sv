`default_nettype none

// Gives a block one job at a time, from AXI-Lite registers that are laid out as Vitis HLS does for
// ap_ctrl_hs, or from the sequencer. It also counts the job's cycles, from `active` first being high.
module mmul_control #(
    parameter int JOB_BEATS = mmul_pkg::JOB_BEATS,
    // An HLS block listens to the sequencer only once it is started, so the IP's RTL form does the same.
    parameter bit ALWAYS_FOLLOWS = 0
) (
    input wire clk,
    input wire rst,

    input  wire  [mmul_pkg::ADDRESS_BITS-1:0] s_axi_control_AWADDR,
    input  wire                               s_axi_control_AWVALID,
    output logic                              s_axi_control_AWREADY,
    input  wire  [                      31:0] s_axi_control_WDATA,
    input  wire  [                       3:0] s_axi_control_WSTRB,
    input  wire                               s_axi_control_WVALID,
    output logic                              s_axi_control_WREADY,
    output logic [                       1:0] s_axi_control_BRESP,
    output logic                              s_axi_control_BVALID,
    input  wire                               s_axi_control_BREADY,
    input  wire  [mmul_pkg::ADDRESS_BITS-1:0] s_axi_control_ARADDR,
    input  wire                               s_axi_control_ARVALID,
    output logic                              s_axi_control_ARREADY,
    output logic [                      31:0] s_axi_control_RDATA,
    output logic [                       1:0] s_axi_control_RRESP,
    output logic                              s_axi_control_RVALID,
    input  wire                               s_axi_control_RREADY,
    output logic                              irq,

    input  wire  [127:0] job_stream_TDATA,
    input  wire          job_stream_TVALID,
    output logic         job_stream_TREADY,
    output logic [127:0] status_stream_TDATA,
    output logic         status_stream_TVALID,
    input  wire          status_stream_TREADY,

    // `start` is a pulse. `opcode` and `args` hold from then until the `done` pulse, which latches
    // `error` and `results`.
    output logic                                 start,
    output logic [                          7:0] opcode,
    output logic [           128*JOB_BEATS-33:0] args,
    input  wire                                  active,
    input  wire                                  done,
    input  wire  [                          7:0] error,
    input  wire  [32*mmul_pkg::RESULT_WORDS-1:0] results
);
  localparam int INPUTS = 1 + mmul_pkg::ARG_WORDS;
  localparam int OUTPUTS = 2 + mmul_pkg::RESULT_WORDS;

  logic [32*INPUTS-1:0] inputs;
  logic [32*OUTPUTS-1:0] outputs;
  logic [128*JOB_BEATS-1:0] job;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [JOB_BEATS-1:0] clears;  // after each job, for the arguments that the registers lack
  /* verilator lint_on UNUSEDSIGNAL */
  logic [JOB_BEATS-1:0] listens;  // each beat of `job` copies the stream until that is valid, so TVALID drives few pins
  logic [31:0] head, cycles, write_at, read_at;
  logic [$clog2(JOB_BEATS)-1:0] beat;
  logic writing, reading, counting, requested, busy, finished, streamed;
  logic is_follow, copies_inputs, was_reset, interrupts_on;
  logic [1:0] interrupt_enable, interrupt_status;

  wire [31:0] wdata = s_axi_control_WDATA;
  wire writing_low_byte = writing && s_axi_control_WSTRB[0];
  wire follows = ALWAYS_FOLLOWS ? !requested : requested && is_follow;
  wire taking = job_stream_TVALID && job_stream_TREADY;
  wire from_stream = taking && 32'(beat) == JOB_BEATS - 1;
  wire from_registers = requested && !follows && !busy && !job_stream_TREADY && beat == '0;
  wire is_ready_next = (follows || beat != '0) && !busy && !from_stream;
  wire reported = status_stream_TVALID && status_stream_TREADY;
  wire is_last = !ALWAYS_FOLLOWS && (head & mmul_pkg::JOB_FLAG_LAST) != '0;
  wire ends = streamed ? reported && is_last : done;

  assign {args, head} = job;
  assign opcode = head[7:0];
  assign status_stream_TDATA = outputs;

  mmul_axi_lite bus (.*);
  mmul_fanout #(.COPIES(JOB_BEATS)) to_beats (.clk, .now(done || rst), .later(clears));

  always_ff @(posedge clk) begin
    if (writing) begin
      for (int i = 0; i < INPUTS; i++) begin
        for (int lane = 0; lane < 4; lane++) begin
          if (write_at == mmul_pkg::REG_OPCODE + mmul_pkg::INPUT_STRIDE * i && s_axi_control_WSTRB[lane])
            inputs[32*i+8*lane+:8] <= wdata[8*lane+:8];
        end
      end
    end
    is_follow <= inputs[7:0] == 8'(mmul_pkg::OP_FOLLOW);
    was_reset <= rst;  // spares `rst` these registers' pins
    if (was_reset) inputs <= '0;
  end

  always_ff @(posedge clk) begin
    if (reading) begin : read
      logic [31:0] value;
      case (read_at)
        mmul_pkg::REG_CONTROL: value = {22'd0, irq, 5'd0, finished, !requested, finished, requested};
        mmul_pkg::REG_INTERRUPT_GLOBAL: value = 32'(interrupts_on);
        mmul_pkg::REG_INTERRUPT_ENABLE: value = 32'(interrupt_enable);
        mmul_pkg::REG_INTERRUPT_STATUS: value = 32'(interrupt_status);
        default: value = '0;
      endcase
      for (int i = 0; i < INPUTS; i++) begin
        if (read_at == mmul_pkg::REG_OPCODE + mmul_pkg::INPUT_STRIDE * i) value |= inputs[32*i+:32];
      end
      for (int i = 0; i < OUTPUTS; i++) begin
        if (read_at == mmul_pkg::REG_ERROR + mmul_pkg::OUTPUT_STRIDE * i) value |= outputs[32*i+:32];
      end
      s_axi_control_RDATA <= value;
    end
  end

  always_ff @(posedge clk) begin
    job_stream_TREADY <= is_ready_next;
    if (taking) beat <= from_stream ? '0 : beat + 1'b1;
    for (int i = 0; i < JOB_BEATS; i++) begin
      listens[i] <= is_ready_next && 32'(beat) == (taking ? i - 1 : i);
      if (listens[i]) job[128*i+:128] <= job_stream_TDATA;
    end
    if (copies_inputs) job[32*INPUTS-1:0] <= inputs;
    for (int i = INPUTS; i < 4 * JOB_BEATS; i++) if (clears[i/4]) job[32*i+:32] <= '0;

    copies_inputs <= from_registers;
    start <= from_stream || copies_inputs;
    if (from_stream || from_registers) begin
      {busy, streamed, counting} <= {1'b1, from_stream, 1'b0};
      cycles <= '0;
    end else if (counting || active) begin
      counting <= 1'b1;
      cycles   <= cycles + 32'(cycles != '1);
    end
    if (done) begin
      outputs <= {results, cycles, 32'(error)};
      {status_stream_TVALID, busy} <= {2{streamed}};
    end
    if (reported) {status_stream_TVALID, busy} <= '0;

    if (reading && read_at == mmul_pkg::REG_CONTROL) finished <= 1'b0;
    if (writing_low_byte && write_at == mmul_pkg::REG_CONTROL && wdata[0]) requested <= 1'b1;
    if (ends) {requested, finished} <= 2'b01;
    if (rst) begin
      {start, copies_inputs, requested, busy, finished, counting, streamed, beat, outputs} <= '0;
      {job_stream_TREADY, listens, status_stream_TVALID} <= '0;
    end
  end

  always_ff @(posedge clk) begin
    if (writing_low_byte) begin
      if (write_at == mmul_pkg::REG_INTERRUPT_GLOBAL) interrupts_on <= wdata[0];
      if (write_at == mmul_pkg::REG_INTERRUPT_ENABLE) interrupt_enable <= wdata[1:0];
      if (write_at == mmul_pkg::REG_INTERRUPT_STATUS) interrupt_status <= interrupt_status ^ wdata[1:0];
    end
    if (ends) interrupt_status <= interrupt_status | interrupt_enable;
    irq <= interrupts_on && interrupt_status != '0;
    if (rst) {interrupts_on, interrupt_enable, interrupt_status, irq} <= '0;
  end
endmodule

`default_nettype wire
