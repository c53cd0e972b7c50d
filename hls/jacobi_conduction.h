// The Jacobi engine's job for conduction: the passes of conjugate gradients, and of its V-cycle.
#pragma once

#include "jacobi_words.h"

namespace mmul {

// Without the job, its line buffers still need a size.
constexpr int CONDUCTION_COLUMNS = JACOBI_CONDUCTION_WIDTH > 0 ? JACOBI_CONDUCTION_WIDTH : CONDUCTION_COLUMN_STEP;
static_assert(CONDUCTION_COLUMNS % CONDUCTION_COLUMN_STEP == 0, "a line buffer holds whole steps of columns");

struct ConductionPlan {
  bool is_chosen = false;
  ap_uint<3> kind = 0;
  bool from_zero = false;
  ap_uint<24> rows = 0;
  ap_uint<16> columns = 0;
  ap_uint<16> first_kept = 0, end_kept = 0;        // the columns that go out
  ap_uint<24> first_counted = 0, end_counted = 0;  // the rows that count toward the totals

  bool keeps(uint32_t column) const {
#pragma HLS INLINE
    return first_kept <= column && column < end_kept;
  }

  bool counts(uint32_t row) const {
#pragma HLS INLINE
    return first_counted <= row && row < end_counted;
  }
};

// What an exchange brings in.
struct Scalars {
  float alpha, beta;
  Bits scale;
};

// What an exchange takes out. Without their signs, floats order as integers do.
struct Totals {
  uint64_t dot;
  Bits largest_term, largest_value;
};

// No product that is kept, and so no sum, is subnormal. So conduction needs no other care for those.
inline float flush_small(float value) {
#pragma HLS INLINE
  return (bits_of(value) & EXPONENT_BITS) < (127 + MIN_VALUE_LOG2) * EXPONENT_ONE ? 0.0f : value;
}

// The RTL's multipliers give no negative zero, and so neither do its sums.
inline float with_one_zero(float value) {
#pragma HLS INLINE
  return bits_of(value) == SIGN_BIT ? 0.0f : value;
}

inline float float_in(const Word &word, uint32_t place) {
#pragma HLS INLINE
  return as_float(value_in(word, place));
}

inline Word word_of_floats(float first, float second, float third, float fourth) {
#pragma HLS INLINE
  return word_of(bits_of(first), bits_of(second), bits_of(third), bits_of(fourth));
}

// Adds the term to the dot product, times the scale and cut to a whole number.
inline void count(Totals &totals, float value, float term, Bits scale) {
#pragma HLS INLINE
  const Bits size = bits_of(term) & ~SIGN_BIT, value_size = bits_of(value) & ~SIGN_BIT;
  const int top_bit = int(size >> 23) + int(scale >> 23) - 2 * 127;
  const uint64_t mantissa = uint64_t(size % EXPONENT_ONE + EXPONENT_ONE) << (63 - 23);
  const bool is_whole = size >= EXPONENT_ONE && top_bit >= 0 && top_bit < MAX_TERM_LOG2;
  const uint64_t units = is_whole ? mantissa >> (63 - top_bit) : 0;
  totals.dot += bits_of(term) & SIGN_BIT ? -units : units;
  if (size > totals.largest_term) totals.largest_term = size;
  if (value_size > totals.largest_value) totals.largest_value = value_size;
}

Packets plan_conduction(const Args &args, ConductionPlan &plan);

void run_conduction(const ConductionPlan &plan, Words &in, Words &side, Words &weight, Words &out);

// DOWN, RESTRICT and UP.
void smooth(const ConductionPlan &plan, const Scalars &scalars, Words &in, Words &side, Words &weight, Words &out,
            Totals &totals);

}  // namespace mmul
