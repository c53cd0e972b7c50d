// The processes before the Jacobi chain.
#include "jacobi_beats.h"

namespace mmul {
namespace {

void unpack_pairs(Words &in, const SweepPlan &plan, hls::stream<Cells> &out) {
unpack_beats:
  for (uint32_t left = plan.beats; left != 0; left--) {
#pragma HLS PIPELINE II=1
    const Word word = in.read();
    out.write(Cells{{{value_in(word, 0), value_in(word, 2)}}, {{value_in(word, 1), value_in(word, 3)}}, 0});
  }
}

// ((E - C) - (C - W)) + ((S - C) - (C - N)) + g, one row behind the input. Each difference serves two cells.
void take_residuals(Words &in, Words &weight, const SweepPlan &plan, hls::stream<Cells> &out,
                    hls::stream<Lanes> &waiting) {
  Bits line_u[JACOBI_LANES][LINE_WORDS], line_g[JACOBI_LANES][LINE_WORDS], line_steps[JACOBI_LANES][LINE_WORDS];
#pragma HLS ARRAY_PARTITION variable=line_u type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=line_g type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=line_steps type=complete dim=1
#pragma HLS BIND_STORAGE variable=line_u type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_g type=ram_s2p impl=bram
#pragma HLS BIND_STORAGE variable=line_steps type=ram_s2p impl=bram

  const uint32_t rows = plan.rows, columns = plan.columns, row_beats = plan.row_beats, slots = slots_in_row(plan);
  Word u_word = 0, g_word = 0;
  Lanes centre = {};  // on a coarse level, these are the cells' factors, and u is zero
  Bits from_west = 0;
  Position at = {};  // of the input

residual_beats:
  while (at.row <= rows) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=line_u type=inter direction=RAW distance=15 dependent=true
#pragma HLS DEPENDENCE variable=line_g type=inter direction=RAW distance=15 dependent=true
#pragma HLS DEPENDENCE variable=line_steps type=inter direction=RAW distance=15 dependent=true
    const bool row_ends = at.ends_row(slots);
    if (at.row < rows && at.slot < row_beats && at.slot % 2 == 0) {
      u_word = in.read();
      g_word = weight.read();
    }
    Lanes ahead;
  read_ahead:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      ahead.at[lane] = at.row != 0 || row_ends ? line_u[lane][row_ends ? 0 : at.slot + 1] : 0;
    }
    const Bits to_east[] = {subtract(centre.at[1], centre.at[0]), subtract(ahead.at[0], centre.at[1])};

    Cells cells = {};
  residual_lanes:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      const Bits g = at.row != 0 ? line_g[lane][at.slot] : 0;
      const Bits from_north = at.row != 0 ? line_steps[lane][at.slot] : 0;
      const Bits south = value_in(u_word, JACOBI_LANES * at.slot + lane);
      const Bits to_south = subtract(south, centre.at[lane]);
      const Bits across = subtract(to_east[lane], lane == 0 ? from_west : to_east[0]);
      const Bits laplacian = add(across, subtract(to_south, from_north));
      const Bits residual = add(plan.coarse ? 0 : laplacian, g);
      const bool fixed = is_mark(g) || on_ring(at.row - 1, JACOBI_LANES * at.slot + lane, rows, columns);
      const Bits own_factor = plan.restricts ? centre.at[lane] & 0xffff : centre.at[lane] >> 16;
      cells.g.at[lane] = fixed ? QUIET_NAN : residual;
      cells.weights |= (plan.coarse ? own_factor : Bits(plan.factor)) << 16 * lane;

      line_u[lane][at.slot] = south;
      line_g[lane][at.slot] = value_in(g_word, JACOBI_LANES * at.slot + lane);
      line_steps[lane][at.slot] = to_south;
    }
    if (at.row != 0 && at.slot < row_beats) {
      out.write(cells);
      if (plan.adds) waiting.write(plan.coarse ? Lanes{} : centre);
    }
    centre = ahead;
    from_west = to_east[1];
    at.advance(slots);
  }
}

// A beat needs only one value, since the first half-sweep overwrites its other cell. It goes out one beat
// late, once the coarse cells on its right are known.
void interpolate(hls::stream<Cells> &in, Words &side, const SweepPlan &plan, hls::stream<Cells> &out) {
  Bits line[ROW_BEATS];  // the next level's last row
#pragma HLS BIND_STORAGE variable=line type=ram_s2p impl=bram

  const uint32_t rows = plan.rows, row_beats = plan.row_beats, beats = plan.beats;
  const bool from_coarser = plan.start == START_COARSER, from_earlier = plan.start == START_EARLIER;
  Word word = 0;
  Cells cells = {};
  Bits left_pair = 0;
  bool left_averages = false;
  Position at = {};

start_beats:
  for (uint32_t done = 0; done <= beats; done++) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=line type=inter direction=RAW distance=4 dependent=true
    const bool averages = from_coarser && at.row % 2 == 1 && at.row < rows - 1;
    const bool has_side = averages || (from_coarser && at.row == 0) || (from_earlier && at.row < rows);
    if (has_side && at.slot % (from_coarser ? 4 : 2) == 0) word = side.read();
    const uint32_t kept_lane = (at.row + plan.black_first) % 2;
    const Bits fresh = has_side ? value_in(word, from_coarser ? at.slot : JACOBI_LANES * at.slot + kept_lane) : 0;
    const Bits above = from_coarser && at.row != 0 ? line[at.slot] : fresh;
    if (has_side) line[at.slot] = fresh;

    const Bits pair = add(above, averages ? fresh : 0);
    const Bits total = add(left_pair, left_averages ? pair : 0);
    const Bits start = left_averages ? quarter(total, MIN_WEIGHED) : total;
  start_lanes:
    for (int lane = 0; lane < JACOBI_LANES; lane++) {
#pragma HLS UNROLL
      cells.u.at[lane] = is_mark(cells.g.at[lane]) ? 0 : start;
    }
    if (done != 0) out.write(cells);
    if (done != beats) cells = in.read();
    left_pair = pair;
    left_averages = averages;
    at.advance(row_beats);
  }
}

}  // namespace

void feed_cells(Words &in, Words &weight, SweepPlan plan, hls::stream<Cells> &out, hls::stream<Lanes> &waiting) {
  if (plan.multigrid) {
    take_residuals(in, weight, plan, out, waiting);
  } else {
    unpack_pairs(in, plan, out);
  }
}

void start_cells(hls::stream<Cells> &in, Words &side, SweepPlan plan, hls::stream<Cells> &out) {
  if (plan.multigrid) {
    interpolate(in, side, plan, out);
  } else {
    copy_cells(in, plan, out);
  }
}

}  // namespace mmul
