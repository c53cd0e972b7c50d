// The float32 arithmetic of the Jacobi engine, on raw bits, so that C simulation and synthesis give the same results.
#pragma once

#include <stdint.h>

#include "mmul_config.h"

namespace mmul {

using Bits = uint32_t;

constexpr Bits SIGN_BIT = 0x80000000;
constexpr Bits EXPONENT_BITS = 0x7f800000;
constexpr Bits EXPONENT_ONE = 0x00800000;
constexpr Bits QUIET_NAN = 0x7fc00000;
// The least exponents that a plain sweep and multigrid do not flush to zero.
constexpr Bits MIN_QUARTERED = 3 * EXPONENT_ONE, MIN_WEIGHED = (127 + MIN_WEIGHED_LOG2) * EXPONENT_ONE;

// Vitis HLS synthesises a union of two scalars, but not a pointer cast.
union Float32 {
  Bits bits;
  float value;
};

inline float as_float(Bits bits) {
#pragma HLS INLINE
  Float32 number;
  number.bits = bits;
  return number.value;
}

inline Bits bits_of(float value) {
#pragma HLS INLINE
  Float32 number;
  number.value = value;
  return number.bits;
}

// A subnormal becomes zero of the same sign. AMD's core does so itself, but the processor does not.
inline Bits flushed(float value) {
#pragma HLS INLINE
  const Bits bits = bits_of(value);
  return bits & EXPONENT_BITS ? bits : bits & SIGN_BIT;
}

// Each is a core of its own, which also stops the tool from fusing sums into an accumulator.
inline Bits add(Bits a, Bits b) {
#pragma HLS INLINE off
#pragma HLS PIPELINE II=1
  const float sum = as_float(a) + as_float(b);
#pragma HLS BIND_OP variable=sum op=fadd impl=fulldsp
  return flushed(sum);
}

inline Bits subtract(Bits a, Bits b) {
#pragma HLS INLINE
  return add(a, b ^ SIGN_BIT);
}

// Times the bfloat16 in the low half of `weight`.
inline Bits weigh(Bits x, Bits weight) {
#pragma HLS INLINE
  const Bits product = flushed(as_float(x) * as_float(weight << 16));
  return (x & EXPONENT_BITS) < MIN_WEIGHED ? x & SIGN_BIT : product;
}

inline bool is_mark(Bits g) {
#pragma HLS INLINE
  return (g & EXPONENT_BITS) == EXPONENT_BITS;
}

// Processors and cores differ in which NaN they give.
inline Bits with_one_nan(Bits x) {
#pragma HLS INLINE
  return (x & ~SIGN_BIT) > EXPONENT_BITS ? QUIET_NAN : x;
}

// These two are exact, so they need no multiplier.
inline Bits quarter(Bits x, Bits min_exponent) {
#pragma HLS INLINE
  const Bits exponent = x & EXPONENT_BITS;
  if (exponent == EXPONENT_BITS) return with_one_nan(x);
  return exponent < min_exponent ? x & SIGN_BIT : x - 2 * EXPONENT_ONE;
}

inline Bits doubled(Bits x) {
#pragma HLS INLINE
  return x & EXPONENT_BITS ? x + EXPONENT_ONE : x;
}

}  // namespace mmul
