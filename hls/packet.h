// The only code that touches the data ports. Engines see plain words, in known numbers.
#pragma once

#include <ap_axi_sdata.h>
#include <ap_int.h>
#include <hls_stream.h>

#include "mmul_config.h"
#include "pipes.h"

namespace mmul {

static_assert(STREAM_BYTES == BEAT_BYTES, "wider streams exist in the RTL form alone");

using Word = ap_uint<8 * BEAT_BYTES>;
using Words = hls::stream<Word>;
using Beat = ap_axiu<8 * BEAT_BYTES, 0, 0, 0>;
using Port = hls::stream<Beat>;
using Keep = ap_uint<BEAT_BYTES>;
using Length = uint32_t;  // in bytes
using Index = ap_uint<4>;
using Results = ap_uint<32 * RESULT_WORDS>;  // result0 is the low word

// AMD's ap_int leaves itself unset even in a struct that is `= {}`, so each such member needs an initialiser.

// What a job takes and gives. An engine's plan sets the lengths, or else the error.
struct Packets {
  uint32_t error = ERROR_NONE;
  Length in = 0, side = 0, weight = 0, out = 0;
  Index engine = 0, in_reader = 0, side_reader = 0, weight_reader = 0;
};

struct Status {
  uint32_t error = ERROR_NONE;
  Results results = 0;
};

constexpr unsigned FULL_KEEP = 0xffff;

inline uint32_t words_in(Length length) {
#pragma HLS INLINE
  return length / BEAT_BYTES + (length % BEAT_BYTES != 0);
}

inline Keep final_keep(Length length) {
#pragma HLS INLINE
  return FULL_KEEP >> (-length % BEAT_BYTES);
}

// As a shift count. Given a signed one, ap_uint builds a shifter for each direction.
inline ap_uint<8> bits_in(ap_uint<5> bytes) {
#pragma HLS INLINE
  return 8 * bytes;
}

// `word` with all but its first `count` bytes cleared.
inline Word first_bytes(Word word, ap_uint<5> count) {
#pragma HLS INLINE
  return word & ~(~Word(0) << bits_in(count));
}

inline Word kept_bytes(const Beat &beat) {
#pragma HLS INLINE
  Word word = beat.data;
  if (beat.keep == FULL_KEEP) return word;  // the same result, but C simulation is far quicker
mask:
  for (int i = 0; i < BEAT_BYTES; i++) {
#pragma HLS UNROLL
    if (!beat.keep[i]) word.range(8 * i + 7, 8 * i) = 0;
  }
  return word;
}

// Takes exactly one packet, or none if `length` is zero, and gives one reader exactly the words that hold
// `length` bytes. A short packet is filled up with zeros and a long one is discarded to its end.
template <int READERS>
void read_packet(Port &port, Length length, Index reader, Words words[READERS], uint32_t &error) {
  const Keep last_keep = final_keep(length);
  uint32_t fault = ERROR_NONE;
  bool ended = length == 0;

read_beats:
  for (uint32_t left = words_in(length); left != 0; left--) {
#pragma HLS PIPELINE II=1 style=flp
    Word word = 0;
    if (!ended) {
      const Beat beat = port.read();
      const bool is_final = left == 1;
      word = kept_bytes(beat);
      ended = beat.last;
      if (fault == ERROR_NONE) {
        if (ended != is_final) {
          fault = ended ? ERROR_SHORT_PACKET : ERROR_LONG_PACKET;
        } else if (beat.keep != (is_final ? last_keep : Keep(FULL_KEEP))) {
          fault = ERROR_BAD_KEEP;
        }
      }
    }
  choose_reader:
    for (int i = 0; i < READERS; i++) {
      if (i == reader) words[i].write(word);
    }
  }

discard_beats:
  while (!ended) {
#pragma HLS PIPELINE II=1
    ended = port.read().last;
  }
  error = fault;
}

// Sends the words from one writer that hold `length` bytes as one packet, or nothing if that is zero.
template <int WRITERS>
void write_packet(Words words[WRITERS], Index writer, Length length, Port &port) {
  const Keep last_keep = final_keep(length);

write_beats:
  for (uint32_t left = words_in(length); left != 0; left--) {
#pragma HLS PIPELINE II=1 style=flp
    Beat beat;
    beat.data = 0;
  choose_writer:
    for (int i = 0; i < WRITERS; i++) {
      if (i == writer) beat.data = words[i].read();
    }
    beat.last = left == 1;
    beat.keep = left == 1 ? last_keep : Keep(FULL_KEEP);
    beat.strb = beat.keep;
    port.write(beat);
  }
}

}  // namespace mmul
