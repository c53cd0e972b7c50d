// The multiplier array, with the store of weights that feeds it.
#include "matmul_stages.h"

namespace mmul {
namespace matmul_stages {
namespace {

constexpr int LANE_BITS = 18;
constexpr int CASCADE = 4;  // this many products fill a lane exactly
constexpr int PAIRS = TILE / 2;

using WeightPair = ap_int<27>;  // two columns' weights, 18 bits apart

// With `b_diagonals`, one row of the stored tile goes on the diagonal, and the rest is zero.
Byte weight_at(const Word tile[TILE], Word diagonal, bool is_zero, int row, int column, const LayerJob &job) {
#pragma HLS INLINE
  const uint8_t stored = job.b_transposed ? byte_of(tile[column], row) : byte_of(tile[row], column);
  const uint8_t on_diagonal = row == column && !is_zero ? byte_of(diagonal, row) : 0;
  return widened(job.b_diagonals || is_zero ? on_diagonal : stored, job.b_signed);
}

void pair_up(const Word tile[TILE], Word diagonal, bool is_zero, const LayerJob &job, WeightPair part[TILE][PAIRS]) {
#pragma HLS INLINE
part_rows:
  for (int row = 0; row < TILE; row++) {
  part_pairs:
    for (int pair = 0; pair < PAIRS; pair++) {
      const Byte low = weight_at(tile, diagonal, is_zero, row, 2 * pair, job);
      const Byte high = weight_at(tile, diagonal, is_zero, row, 2 * pair + 1, job);
      part[row][pair] = high * (1 << LANE_BITS) + low;
    }
  }
}

void copy_part(const WeightPair from[TILE][PAIRS], WeightPair to[TILE][PAIRS]) {
#pragma HLS INLINE
copy_pairs:
  for (int i = 0; i < TILE * PAIRS; i++) to[i / PAIRS][i % PAIRS] = from[i / PAIRS][i % PAIRS];
}

// Each DSP multiplies a byte of the pixel by two columns' weights at once. With signed operands a lane starts
// from 2^17, which keeps it positive, so the low lane never borrows from the high one.
Sums dot(const Pixel &pixel, const WeightPair weights[PIECES][TILE][PAIRS], const LayerJob &job) {
#pragma HLS INLINE
// Rebalancing would turn the cascades into adder trees in the fabric.
#pragma HLS EXPRESSION_BALANCE off
  const int32_t bias = job.a_signed || job.b_signed ? 1 << (LANE_BITS - 1) : 0;
  Sums sums;
start_sums:
  for (int column = 0; column < TILE; column++) sums.column[column] = -bias * (MATMUL_DEPTH / CASCADE);

dot_pieces:
  for (int piece = 0; piece < PIECES; piece++) {
  dot_cascades:
    for (int first = 0; first < TILE; first += CASCADE) {
      Byte bytes[CASCADE];
#pragma HLS ARRAY_PARTITION variable=bytes type=complete
    widen:
      for (int i = 0; i < CASCADE; i++) bytes[i] = widened(byte_of(pixel.piece[piece], first + i), job.a_signed);
    dot_pairs:
      for (int pair = 0; pair < PAIRS; pair++) {
        const ap_int<48> lanes = ap_int<37>((int64_t(bias) << LANE_BITS) + bias) + weights[piece][first][pair] * bytes[0] +
                                 weights[piece][first + 1][pair] * bytes[1] + weights[piece][first + 2][pair] * bytes[2] +
                                 weights[piece][first + 3][pair] * bytes[3];
        sums.column[2 * pair] += ap_uint<LANE_BITS>(lanes);
        sums.column[2 * pair + 1] += ap_uint<LANE_BITS>(lanes >> LANE_BITS);
      }
    }
  }
  return sums;
}

}  // namespace

void multiply(MatmulPlan plan, hls::stream<Step> &steps, Words &constants, hls::stream<Sums> &by_strip) {
  static Word store[TILE][MATMUL_B_TILES];
#pragma HLS ARRAY_PARTITION variable=store type=complete dim=1
#pragma HLS BIND_STORAGE variable=store type=ram_2p impl=uram latency=3
  static int32_t totals[TILE][BLOCK_CYCLES];
#pragma HLS ARRAY_PARTITION variable=totals type=complete dim=1
#pragma HLS BIND_STORAGE variable=totals type=ram_s2p impl=lutram
  // The present tile, and the next, which loads meanwhile.
  static WeightPair present[PIECES][TILE][PAIRS], waiting[PIECES][TILE][PAIRS];
#pragma HLS ARRAY_PARTITION variable=present type=complete dim=0
#pragma HLS ARRAY_PARTITION variable=waiting type=complete dim=0
  const LayerJob &job = plan.job;

take_steps:
  for (bool ended = false; !ended;) {
// A free-running pipeline needs no stall signal to reach hundreds of DSPs. The tool builds one only if it can tell
// in the first stage which streams are read, so this loop reads one, always.
#pragma HLS PIPELINE II=1 style=frp
#pragma HLS DEPENDENCE variable=store type=inter dependent=true distance=8
#pragma HLS DEPENDENCE variable=store type=intra dependent=false
#pragma HLS DEPENDENCE variable=totals type=inter direction=RAW dependent=true distance=4
    static_assert(STORE_STEPS == 8 && MIN_TILE_STEPS == 4, "the DEPENDENCE distances must be true");
    const Step step = steps.read();
    ended = step.is_last;

    const Turn &turn = step.turn;
    if (turn.multiplies) {
      Sums sums = dot(step.pixel, present, job);
    accumulate:
      for (int column = 0; column < TILE; column++) {
        const int32_t old = totals[column][turn.index], term = sums.column[column];
        const int32_t larger = Byte(term) > Byte(old) ? term : old;
        sums.column[column] = turn.starts_sums ? term : job.takes_max ? larger : int32_t(uint32_t(old) + term);
        totals[column][turn.index] = sums.column[column];
      }
      if (turn.ends_sums) by_strip.write(sums);
    }

    // Each set of weights is written after it is read, and so is a plain register with an enable.
    if (step.swaps) {
    swap_parts:
      for (int part = 0; part < PIECES; part++) copy_part(waiting[part], present[part]);
    }
    if (step.fetches || step.gives_constant) {
      Word tile[TILE];
#pragma HLS ARRAY_PARTITION variable=tile type=complete
    read_banks:
      for (int bank = 0; bank < TILE; bank++) tile[bank] = store[bank][step.read_address % MATMUL_B_TILES];
      const Word row = tile[step.read_bank];
      if (step.gives_constant) constants.write(row);

      WeightPair fetched[TILE][PAIRS];
#pragma HLS ARRAY_PARTITION variable=fetched type=complete dim=0
      pair_up(tile, row, step.fetches_zeros, job, fetched);
    choose_part:
      for (int part = 0; part < PIECES; part++) {
        if (step.fetches && part == step.part) copy_part(fetched, waiting[part]);
      }
    }

  write_banks:
    for (int bank = 0; bank < TILE; bank++) {
      if (step.stores && bank == step.write_bank) store[bank][step.write_address % MATMUL_B_TILES] = step.word;
    }
  }
}

}  // namespace matmul_stages
}  // namespace mmul
