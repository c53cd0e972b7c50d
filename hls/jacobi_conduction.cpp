// Conduction's job, and its passes over the state of conjugate gradients.
#include "jacobi_conduction.h"

namespace mmul {
namespace {

struct State {
  float v;      // the grid whose inflow is taken: p in a search, and otherwise u
  float other;  // the other of those two
  float extra;  // x in a search, and f in a restart
};

// Brings a cell's vectors up to date. `given` is its z, f or u.
State advance(const ConductionPlan &plan, const Scalars &scalars, const Word &state, float given) {
#pragma HLS INLINE
  const bool searches = plan.kind == PASS_SEARCH;
  const float p = float_in(state, 0), u = float_in(state, 3);
  const float x = float_in(state, 2) + flush_small(scalars.alpha * p);
  const float v = (searches || plan.kind == PASS_LOAD ? given : u) + (searches ? flush_small(scalars.beta * p) : x);
  return State{v, searches ? u : p, searches ? x : given};
}

// READ, LOAD, RESTART and SEARCH, at a cell a cycle. The output is one row behind the input.
void take_inflow(const ConductionPlan &plan, const Scalars &scalars, Words &in, Words &side, Words &weight,
                 Words &out, Totals &totals) {
  float line_v[CONDUCTION_COLUMNS], line_other[CONDUCTION_COLUMNS], line_extra[CONDUCTION_COLUMNS];
  float line_flux[CONDUCTION_COLUMNS];
#pragma HLS BIND_STORAGE variable=line_v type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_other type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_extra type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_flux type=ram_s2p impl=bram

  const uint32_t rows = plan.rows, columns = plan.columns;
  const bool searches = plan.kind == PASS_SEARCH, restarts = plan.kind == PASS_RESTART;
  Word plain = 0;
  float v = 0, west = 0, first = 0, second = 0, third = 0;
  Position at = {};  // of the input

inflow_cells:
  while (at.row <= rows) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=line_v type=inter direction=RAW distance=7 dependent=true
#pragma HLS DEPENDENCE variable=line_other type=inter direction=RAW distance=8 dependent=true
#pragma HLS DEPENDENCE variable=line_extra type=inter direction=RAW distance=8 dependent=true
#pragma HLS DEPENDENCE variable=line_flux type=inter direction=RAW distance=8 dependent=true
    const bool row_ends = at.ends_row(columns), filled = at.row != 0, has_input = at.row < rows;
    Word state = 0, stencil = 0;
    if (has_input && plan.kind != PASS_READ && at.slot % 4 == 0) plain = in.read();
    if (has_input && plan.kind != PASS_LOAD) state = side.read();
    if (filled && (searches || restarts)) stencil = weight.read();
    const State below = advance(plan, scalars, state, has_input ? flush_small(float_in(plain, at.slot)) : 0.0f);

    const float ahead = filled || row_ends ? line_v[row_ends ? 0 : at.slot + 1] : 0.0f;
    const float other = filled ? line_other[at.slot] : 0.0f, extra = filled ? line_extra[at.slot] : 0.0f;
    const float north = filled ? line_flux[at.slot] : 0.0f, loss = float_in(stencil, 2);
    const float east = float_in(stencil, 0) * ((row_ends ? 0.0f : ahead) - v);
    const float south = float_in(stencil, 1) * (below.v - v);
    const float inflow = (((east - west) + (south - north)) - loss * v) + (restarts ? extra : 0.0f);
    const float q = bits_of(loss) & SIGN_BIT ? 0.0f : with_one_zero(inflow);
    line_v[at.slot] = below.v;
    line_other[at.slot] = below.other;
    line_extra[at.slot] = below.extra;
    line_flux[at.slot] = south;

    if (filled && plan.keeps(at.slot)) {
      const Word cell = searches ? word_of_floats(v, q, extra, other) : word_of_floats(other, q, 0.0f, v);
      const bool is_plain = plan.kind == PASS_READ;
      if (!is_plain || at.slot % 4 == 3) out.write(is_plain ? word_of_floats(first, second, third, v) : cell);
      if (plan.counts(at.row - 1)) count(totals, v, (searches ? v : 1.0f) * q, scalars.scale);
    }
    first = second;
    second = third;
    third = v;
    v = ahead;
    west = row_ends ? 0.0f : east;
    at.advance(columns);
  }
}

}  // namespace

Packets plan_conduction(const Args &args, ConductionPlan &plan) {
  const ConductionJob job = decode_conduction(args);
  const ap_uint<24> rows = job.rows;
  const ap_uint<16> columns = job.columns, kept = job.columns - job.halo_left - job.halo_right;
  const ap_uint<40> cells = rows * columns;
  const bool fits = job.rows != 0 && job.columns <= JACOBI_CONDUCTION_WIDTH && cells >> 28 == 0 &&
                    job.halo_left + job.halo_right < job.columns &&
                    (job.columns | job.halo_left | job.halo_right) % CONDUCTION_COLUMN_STEP == 0;
  Packets packets = {};
  if (JACOBI_CONDUCTION_WIDTH == 0 || !(fits || job.kind == PASS_EXCHANGE)) {
    packets.error = ERROR_BAD_ARGUMENT;
    return packets;
  }
  plan.is_chosen = true;
  plan.kind = job.kind;
  plan.from_zero = job.from_zero;
  plan.rows = rows;
  plan.columns = columns;
  plan.first_kept = job.halo_left;
  plan.end_kept = job.columns - job.halo_right;
  plan.first_counted = job.first_counted;
  plan.end_counted = job.end_counted;
  if (job.kind == PASS_EXCHANGE) {
    packets.in = packets.out = BEAT_BYTES;
    return packets;
  }

  // The bytes that a cell takes in each packet, by the kind of pass.
  const uint8_t in[] = {0, 0, 4, 4, 4, 8, 16, 8}, side[] = {0, 16, 0, 16, 16, 16, 16, 2};
  const uint8_t weight[] = {0, 0, 0, 16, 16, 8, 8, 8}, out[] = {0, 4, 16, 16, 16, 8, 8, 4};
  packets.in = job.from_zero && job.kind == PASS_DOWN ? 0 : uint32_t(cells) * in[job.kind];
  packets.side = job.from_zero && job.kind == PASS_UP ? 0 : uint32_t(cells) * side[job.kind];
  packets.weight = uint32_t(cells) * weight[job.kind];
  packets.out = uint32_t(rows * kept) * out[job.kind];
  return packets;
}

void run_conduction(const ConductionPlan &plan, Words &in, Words &side, Words &weight, Words &out) {
  // A program cannot change its jobs' arguments, so these pass through memory and last from job to job.
  static Scalars scalars = {};
  static Totals totals = {};

  if (plan.kind == PASS_EXCHANGE) {
    const Word word = in.read();
    out.write(word_of(Bits(totals.dot), Bits(totals.dot >> 32), totals.largest_term, totals.largest_value));
    scalars = Scalars{float_in(word, 0), float_in(word, 1), value_in(word, 2)};
    totals = Totals{};
  } else if (plan.kind >= PASS_DOWN) {
    smooth(plan, scalars, in, side, weight, out, totals);
  } else {
    take_inflow(plan, scalars, in, side, weight, out, totals);
  }
}

}  // namespace mmul
