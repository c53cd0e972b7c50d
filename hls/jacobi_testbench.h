// What the Jacobi engine's cases share.
#pragma once

#include "jacobi_float.h"
#include "testbench.h"

namespace testbench {

using Values = std::vector<float>;

inline Values random_values(uint32_t count) {
  std::normal_distribution<float> normal;
  Values values(count);
  for (float &value : values) value = normal(random_bits);
  return values;
}

inline Bytes bytes_of(const Values &values) {
  const uint8_t *first = reinterpret_cast<const uint8_t *>(values.data());
  return Bytes(first, first + values.size() * sizeof(float));
}

}  // namespace testbench
