// One stage of the Jacobi chain: a sweep, or a half-sweep, at two cells a cycle and one row behind its input.
#pragma once

#include "jacobi_beats.h"

namespace mmul {

// Only the last stage passes the old values on.
inline void emit(hls::stream<Cells> &out, const Cells &cells, const Lanes &) {
#pragma HLS INLINE
  out.write(cells);
}

inline void emit(hls::stream<SweptCells> &out, const Cells &cells, const Lanes &old) {
#pragma HLS INLINE
  out.write(SweptCells{cells.u, cells.g, old});
}

// A cell's S + E is the N + W of the cell below and to its right, so that sum waits a row in `pairs`, and
// an update takes three adders. In a correction it updates only the red cells, or only the `black` ones.
template <bool WEIGHTED, typename Output>
void sweep(hls::stream<Cells> &in, const SweepPlan &plan, bool black, hls::stream<Output> &out) {
  Bits line_u[JACOBI_LANES][LINE_WORDS], line_g[JACOBI_LANES][LINE_WORDS], pairs[JACOBI_LANES][LINE_WORDS];
  Bits line_weights[WEIGHTED ? LINE_WORDS : 1];
#pragma HLS ARRAY_PARTITION variable=line_u type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=line_g type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=pairs type=complete dim=1
#pragma HLS BIND_STORAGE variable=line_u type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_g type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=pairs type=ram_s2p impl=bram

  const uint32_t rows = plan.rows, columns = plan.columns, row_beats = plan.row_beats, slots = slots_in_row(plan);
  const bool copies = plan.sweeps == 0;  // the last stage is never bypassed
  const bool weighs = WEIGHTED && plan.multigrid, red_black = weighs && !plan.restricts;
  Lanes centre = {};
  Bits north_west = 0;
  Position at = {};  // of the input; the centre is a row above

sweep_beats:
  while (at.row <= rows) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=line_u type=inter direction=RAW distance=15 dependent=true
#pragma HLS DEPENDENCE variable=line_g type=inter direction=RAW distance=15 dependent=true
#pragma HLS DEPENDENCE variable=pairs type=inter direction=RAW distance=15 dependent=true
#pragma HLS DEPENDENCE variable=line_weights type=inter direction=RAW distance=15 dependent=true
    const bool row_ends = at.ends_row(slots), filled = at.row != 0;
    Cells south = {}, cells;
    if (at.row < rows && at.slot < row_beats) south = in.read();
    Lanes ahead, above;
  read_lines:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      ahead.at[lane] = filled || row_ends ? line_u[lane][row_ends ? 0 : at.slot + 1] : 0;
      above.at[lane] = filled ? pairs[lane][at.slot] : 0;
      cells.g.at[lane] = filled ? line_g[lane][at.slot] : 0;
    }
    cells.weights = weighs && filled ? line_weights[at.slot] : 0;
    if (weighs) line_weights[at.slot] = south.weights;

  update_lanes:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      const Bits south_east = add(south.u.at[lane], lane == 0 ? centre.at[1] : ahead.at[0]);
      const Bits total = add(add(lane == 0 ? north_west : above.at[0], south_east), cells.g.at[lane]);
      const bool held = copies || is_mark(cells.g.at[lane]) || (red_black && (at.row + lane) % 2 != black) ||
                        on_ring(at.row - 1, JACOBI_LANES * at.slot + lane, rows, columns);
      const Bits updated = weighs ? weigh(total, cells.weights >> 16 * lane) : quarter(total, MIN_QUARTERED);
      cells.u.at[lane] = held ? centre.at[lane] : updated;

      line_u[lane][at.slot] = south.u.at[lane];
      line_g[lane][at.slot] = south.g.at[lane];
      pairs[lane][at.slot] = south_east;
    }
    if (filled && at.slot < row_beats) emit(out, cells, centre);
    centre = ahead;
    north_west = above.at[1];
    at.advance(slots);
  }
}

}  // namespace mmul
