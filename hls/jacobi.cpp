#include "jacobi.h"

#include "jacobi_sweep.h"

namespace mmul {
namespace {

// u waits for a row in each stage that works, and for the pipelines of all.
constexpr int MAX_PIPELINE_CYCLES = 64;
constexpr int WAITING_BEATS =
    WEIGHTED_STAGES * (ROW_BEATS + MAX_PIPELINE_CYCLES) + 8 * JACOBI_STAGES + MAX_PIPELINE_CYCLES;

// The last stages work, so that the very last one always holds the old values for the change.
template <int LATER_STAGES>
void stage(hls::stream<Cells> &in, SweepPlan plan, hls::stream<Cells> &out) {
  if (plan.sweeps > LATER_STAGES) {
    sweep<(LATER_STAGES < WEIGHTED_STAGES)>(in, plan, (plan.sweeps + LATER_STAGES + plan.black_first) % 2 == 0, out);
  } else {
    copy_cells(in, plan, out);
  }
}

void last_stage(hls::stream<Cells> &in, SweepPlan plan, hls::stream<SweptCells> &out) {
  sweep<true>(in, plan, (plan.sweeps + plan.black_first) % 2 == 0, out);
}

// Inlining leaves one process for each stage in the dataflow region, with a FIFO after it.
template <int STAGES>
void chain(hls::stream<Cells> &in, SweepPlan plan, hls::stream<SweptCells> &out) {
#pragma HLS INLINE
  hls::stream<Cells> tap("tap");
#pragma HLS STREAM variable=tap depth=2
#pragma HLS AGGREGATE variable=tap compact=bit
#pragma HLS BIND_STORAGE variable=tap type=fifo impl=srl
  stage<STAGES - 1>(in, plan, tap);
  chain<STAGES - 1>(tap, plan, out);
}

template <>
void chain<1>(hls::stream<Cells> &in, SweepPlan plan, hls::stream<SweptCells> &out) {
#pragma HLS INLINE
  last_stage(in, plan, out);
}

bool fits(const MultigridJob &job, bool multigrid, uint32_t step) {
#pragma HLS INLINE
  const uint32_t halo_rows = job.halo_top + job.halo_bottom;
  if (job.rows < JACOBI_MIN_SIDE || job.columns < JACOBI_MIN_SIDE || job.columns > JACOBI_WIDTH ||
      halo_rows >= job.rows || job.halo_left + job.halo_right >= job.columns ||
      ((job.halo_left | job.halo_right) & (step - 1)) != 0) {
    return false;
  }
  if (!multigrid) return job.sweeps <= JACOBI_STAGES;
  if (job.black_first && job.start == START_COARSER) return false;
  if (job.restricts) return job.rows > 3 && halo_rows == 0 && job.sweeps == 1 && job.start == START_ZERO && !job.adds;
  return job.sweeps != 0 && job.sweeps <= WEIGHTED_STAGES && job.start <= START_EARLIER;
}

Packets plan_sweeps(uint32_t opcode, const Args &args, SweepPlan &plan) {
  const MultigridJob job = decode_multigrid(args);  // a plain job is the same, without the last word
  const bool multigrid = opcode == OP_MULTIGRID, restricts = multigrid && job.restricts;
  const uint32_t step = multigrid ? MULTIGRID_COLUMN_STEP : JACOBI_LANES;
  const ap_uint<16> row_beats = ((job.columns + step - 1) & ~(step - 1)) / JACOBI_LANES;
  const ap_uint<24> rows = job.rows;
  const ap_uint<40> beats = rows * row_beats;
  Packets packets = {};
  if (!fits(job, multigrid, step) || beats >> 28 != 0) {
    packets.error = ERROR_BAD_ARGUMENT;
    return packets;
  }

  plan.rows = rows;
  plan.columns = job.columns;
  plan.row_beats = row_beats;
  plan.beats = beats;
  plan.sweeps = job.sweeps;
  plan.top = restricts ? 3 : job.halo_top;
  plan.bottom = job.rows - job.halo_bottom - 1;
  plan.left = job.halo_left / JACOBI_LANES;
  plan.right = row_beats - job.halo_right / JACOBI_LANES - 1;
  const ap_uint<24> out_rows = restricts ? job.rows / 2 - 1 : job.rows - job.halo_top - job.halo_bottom;
  const ap_uint<16> out_beats = plan.right - plan.left + 1;
  packets.in = uint32_t(beats) * BEAT_BYTES;
  packets.out = uint32_t(out_rows * out_beats) * BEAT_BYTES;
  if (!multigrid) return packets;

  plan.multigrid = true;
  plan.coarse = job.coarse;
  plan.restricts = job.restricts;
  plan.black_first = job.black_first;
  plan.adds = job.adds;
  plan.start = job.start;
  plan.factor = job.factor;
  packets.in /= 2;
  packets.weight = packets.in;
  packets.out = restricts ? packets.out / 4 : packets.out / 2;
  if (job.start == START_EARLIER) packets.side = packets.in;
  if (job.start == START_COARSER) packets.side = 2 * uint32_t(beats + (job.rows % 2 ? uint32_t(row_beats) : 0));
  return packets;
}

void run_sweeps(SweepPlan plan, Words &in, Words &side, Words &weight, Words &out, Results &results) {
#pragma HLS DATAFLOW
  hls::stream<Cells> fed("fed");
  hls::stream<Cells> started("started");
  hls::stream<SweptCells> swept("swept");
  hls::stream<Lanes> waiting("waiting");
#pragma HLS STREAM variable=fed depth=2
#pragma HLS STREAM variable=started depth=2
#pragma HLS STREAM variable=swept depth=2
#pragma HLS STREAM variable=waiting depth=WAITING_BEATS
#pragma HLS AGGREGATE variable=fed compact=bit
#pragma HLS AGGREGATE variable=started compact=bit
#pragma HLS AGGREGATE variable=swept compact=bit
#pragma HLS AGGREGATE variable=waiting compact=bit
#pragma HLS BIND_STORAGE variable=fed type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=started type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=swept type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=waiting type=fifo impl=bram

  feed_cells(in, weight, plan, fed, waiting);
  start_cells(fed, side, plan, started);
  chain<JACOBI_STAGES>(started, plan, swept);
  finish_cells(swept, waiting, plan, out, results);
}

}  // namespace

Packets plan_jacobi(uint32_t opcode, const Args &args, JacobiPlan &plan) {
  return opcode == OP_CONDUCTION ? plan_conduction(args, plan.conduction) : plan_sweeps(opcode, args, plan.sweeps);
}

void run_jacobi(JacobiPlan plan, Words &in, Words &side, Words &weight, Words &out, Results &results) {
  Results largest = 0;
  if (JACOBI_CONDUCTION_WIDTH != 0 && plan.conduction.is_chosen) {
    run_conduction(plan.conduction, in, side, weight, out);
  } else {
    run_sweeps(plan.sweeps, in, side, weight, out, largest);
  }
  results = largest;
}

}  // namespace mmul
