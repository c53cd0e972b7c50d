// The process after the Jacobi chain, which makes the output words and the results.
#include "jacobi_beats.h"

namespace mmul {
namespace {

bool goes_out(const SweepPlan &plan, const Position &at) {
#pragma HLS INLINE
  return plan.top <= at.row && at.row <= plan.bottom && plan.left <= at.slot && at.slot <= plan.right;
}

// One for each lane, so that a cycle holds a single comparison. As integers, infinity and then NaN are on top.
void keep_largest(Bits &largest, Bits value) {
#pragma HLS INLINE
  const Bits size = with_one_nan(value) & ~SIGN_BIT;
  if (size > largest) largest = size;
}

Bits larger(const Lanes &lanes) {
#pragma HLS INLINE
  return lanes.at[0] > lanes.at[1] ? lanes.at[0] : lanes.at[1];
}

// Plain sweeps and corrections share the adders, which give new - old or the correction + u.
Results give_cells(hls::stream<SweptCells> &in, hls::stream<Lanes> &waiting, const SweepPlan &plan, Words &out) {
  const uint32_t rows = plan.rows, columns = plan.columns;
  Lanes largest_u = {}, largest_sum = {}, last_sums = {};
  Position at = {};

give_beats:
  for (uint32_t left = plan.beats; left != 0; left--) {
#pragma HLS PIPELINE II=1
    const SweptCells swept = in.read();
    Lanes waited = {}, sums;
    if (plan.adds) waited = waiting.read();
    const bool kept = goes_out(plan, at);
  give_lanes:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      const bool fixed = is_mark(swept.g.at[lane]) || on_ring(at.row, JACOBI_LANES * at.slot + lane, rows, columns);
      sums.at[lane] = add(swept.u.at[lane], plan.multigrid ? waited.at[lane] : swept.old.at[lane] ^ SIGN_BIT);
      if (kept && (plan.multigrid || !fixed)) {
        keep_largest(largest_u.at[lane], swept.u.at[lane]);
        keep_largest(largest_sum.at[lane], sums.at[lane]);
      }
    }
    if (kept && (!plan.multigrid || at.slot % 2 == 1)) {
      out.write(plan.multigrid ? word_of(last_sums.at[0], last_sums.at[1], sums.at[0], sums.at[1])
                               : word_of(swept.u.at[0], swept.g.at[0], swept.u.at[1], swept.g.at[1]));
    }
    last_sums = sums;
    at.advance(plan.row_beats);
  }
  Results results = 0;
  results.range(31, 0) = plan.multigrid ? larger(largest_u) : larger(largest_sum);
  results.range(63, 32) = plan.multigrid ? larger(largest_sum) : 0;
  return results;
}

// The sums with the stencil (1, 2, 1)^2. Each is whole on the odd row below its centre.
void restrict_cells(hls::stream<SweptCells> &in, const SweepPlan &plan, Words &out) {
  Bits lines[2][LINE_WORDS];  // the sums across the last even row, and the last odd one
#pragma HLS ARRAY_PARTITION variable=lines type=complete dim=1
#pragma HLS BIND_STORAGE variable=lines type=ram_s2p impl=bram

  const uint32_t rows = plan.rows, row_beats = plan.row_beats, slots = slots_in_row(plan);
  Bits west = 0, first = 0, second = 0, third = 0;
  Position at = {};

restrict_beats:
  while (at.row < rows) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=lines type=inter direction=RAW distance=15 dependent=true
    Lanes shares = {};
    if (at.slot < row_beats) shares = in.read().u;
    const Bits below = add(add(west, shares.at[1]), doubled(shares.at[0]));
    const bool is_odd = at.row % 2 == 1, kept = is_odd && goes_out(plan, at);
    const Bits middle = kept ? lines[0][at.slot] : 0, above = kept ? lines[1][at.slot] : 0;
    const Bits sum = add(add(above, below), doubled(middle));
    if (kept && at.slot % 4 == 3) out.write(word_of(first, second, third, sum));
    if (is_odd) {
      lines[1][at.slot] = below;
    } else {
      lines[0][at.slot] = below;
    }
    west = shares.at[1];
    first = second;
    second = third;
    third = sum;
    at.advance(slots);
  }
}

}  // namespace

void finish_cells(hls::stream<SweptCells> &in, hls::stream<Lanes> &waiting, SweepPlan plan, Words &out,
                  Results &results) {
  Results largest = 0;
  if (plan.restricts) {
    restrict_cells(in, plan, out);
  } else {
    largest = give_cells(in, waiting, plan, out);
  }
  results = largest;
}

}  // namespace mmul
