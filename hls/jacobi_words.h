// The values in a word of a stream, and a position in a grid.
#pragma once

#include "jacobi_float.h"
#include "packet.h"

namespace mmul {

// Counts through the beats of a pass, and the idle slots between its rows.
struct Position {
  uint32_t row, slot;

  bool ends_row(uint32_t slots) const {
#pragma HLS INLINE
    return slot == slots - 1;
  }
  void advance(uint32_t slots) {
#pragma HLS INLINE
    row += ends_row(slots);
    slot = ends_row(slots) ? 0 : slot + 1;
  }
};

inline Bits value_in(const Word &word, uint32_t place) {
#pragma HLS INLINE
  const Bits values[] = {Bits(word.range(31, 0)), Bits(word.range(63, 32)), Bits(word.range(95, 64)),
                         Bits(word.range(127, 96))};
#pragma HLS ARRAY_PARTITION variable=values type=complete
  return values[place % 4];
}

inline Word word_of(Bits first, Bits second, Bits third, Bits fourth) {
#pragma HLS INLINE
  Word word = 0;
  word.range(31, 0) = first;
  word.range(63, 32) = second;
  word.range(95, 64) = third;
  word.range(127, 96) = fourth;
  return word;
}

}  // namespace mmul
