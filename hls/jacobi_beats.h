// What the Jacobi engine's processes pass to each other, and the processes at its two ends.
#pragma once

#include "jacobi.h"
#include "jacobi_words.h"

namespace mmul {

static_assert(JACOBI_LANES == 2, "a stage pairs each lane with the other one");
constexpr int ROW_BEATS = JACOBI_WIDTH / JACOBI_LANES;
// Narrower rows are stretched with idle slots, so that a line buffer's write lands before it is read back.
constexpr int MIN_SLOTS = 16;
constexpr int LINE_WORDS = ROW_BEATS > MIN_SLOTS ? ROW_BEATS : MIN_SLOTS;
static_assert(MIN_SLOTS - 1 == 15, "the DEPENDENCE pragmas state this distance");

// The last stages have multipliers, for multigrid.
constexpr int WEIGHTED_STAGES = JACOBI_STAGES < 2 * MAX_RED_BLACK_SWEEPS ? JACOBI_STAGES : 2 * MAX_RED_BLACK_SWEEPS;

struct Lanes {
  Bits at[JACOBI_LANES];
};

struct Cells {
  Lanes u, g;    // a g of NaN marks a fixed cell
  Bits weights;  // both cells', as bfloat16
};

struct SweptCells {
  Lanes u, g;
  Lanes old;  // u before the last sweep
};

inline uint32_t slots_in_row(const SweepPlan &plan) {
#pragma HLS INLINE
  return plan.row_beats > MIN_SLOTS ? uint32_t(plan.row_beats) : MIN_SLOTS;
}

inline bool on_ring(uint32_t row, uint32_t column, uint32_t rows, uint32_t columns) {
#pragma HLS INLINE
  return row == 0 || row >= rows - 1 || column == 0 || column >= columns - 1;
}

inline void copy_cells(hls::stream<Cells> &in, const SweepPlan &plan, hls::stream<Cells> &out) {
copy_beats:
  for (uint32_t left = plan.beats; left != 0; left--) {
#pragma HLS PIPELINE II=1
    out.write(in.read());
  }
}

// Gives the cells for plain sweeps, and in multigrid each cell's residual as its g. If the job adds its
// correction to u, then u goes round the chain in `waiting`.
void feed_cells(Words &in, Words &weight, SweepPlan plan, hls::stream<Cells> &out, hls::stream<Lanes> &waiting);

// In multigrid, sets u to what the correction starts from.
void start_cells(hls::stream<Cells> &in, Words &side, SweepPlan plan, hls::stream<Cells> &out);

void finish_cells(hls::stream<SweptCells> &in, hls::stream<Lanes> &waiting, SweepPlan plan, Words &out,
                  Results &results);

}  // namespace mmul
