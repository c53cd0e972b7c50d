// The cases of the Jacobi engine's multigrid job.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "jacobi_testbench.h"

namespace {

using namespace mmul;
using namespace testbench;

constexpr float FACTOR = 0.1875f;
constexpr uint32_t FACTOR_BITS = 0x3e40;  // as bfloat16

// Runs a step on the finest level, and compares it with the textbook's loops. `columns` needs no padding.
bool steps(uint32_t rows, uint32_t columns, bool restricts) {
  MultigridJob job = {};
  job.rows = rows;
  job.columns = columns;
  job.sweeps = restricts ? 1 : std::min(JACOBI_STAGES, 2 * MAX_RED_BLACK_SWEEPS);
  job.factor = FACTOR_BITS;
  job.restricts = restricts;
  job.adds = !restricts;
  job.start = restricts ? START_ZERO : START_COARSER;
  const uint32_t half = columns / 2;
  const Values u = random_values(rows * columns), g = random_values(rows * columns);
  const Values coarse = random_values(restricts ? 0 : (rows + 1) / 2 * half);
  const Reply reply = run(OP_MULTIGRID, encode(job), bytes_of(u), bytes_of(coarse), bytes_of(g));

  Values r(u.size()), e(u.size()), expected;
  for (uint32_t done = 0; done <= (restricts ? 0 : job.sweeps); done++) {
    for (uint32_t row = 1; row < rows - 1; row++) {
      for (uint32_t column = 1; column < columns - 1; column++) {
        const uint32_t at = row * columns + column, under = row / 2 * half + column / 2;
        r[at] = ((u[at + 1] - u[at]) - (u[at] - u[at - 1])) + ((u[at + columns] - u[at]) - (u[at] - u[at - columns]));
        r[at] += g[at];
        if (restricts || (row + column + done) % 2 != 0) continue;
        if (done != 0) {
          e[at] = FACTOR * ((e[at - columns] + e[at - 1]) + (e[at + columns] + e[at + 1]) + r[at]);
        } else if (row % 2 == 0) {
          e[at] = coarse[under];
        } else {
          e[at] = ((coarse[under] + coarse[under + half]) + (coarse[under + 1] + coarse[under + half + 1])) / 4;
        }
      }
    }
  }
  if (restricts) {
    for (float &value : r) value *= FACTOR;
    const auto across = [&](uint32_t at) { return (r[at - 1] + r[at + 1]) + 2 * r[at]; };
    for (uint32_t row = 2; row < rows - 1; row += 2) {
      for (uint32_t at = row * columns; at < (row + 1) * columns; at += 2) {
        expected.push_back((across(at - columns) + across(at + columns)) + 2 * across(at));
      }
    }
  } else {
    for (uint32_t at = 0; at < u.size(); at++) expected.push_back(u[at] + e[at]);
  }
  float largest = 0;
  for (float value : e) largest = std::max(largest, std::fabs(value));
  return reply.error == ERROR_NONE && reply.well_formed && reply.bytes == bytes_of(expected) &&
         std::memcmp(&reply.result, &largest, sizeof largest) == 0;
}

void check_multigrid() {
  check("restriction", steps(7, 8, true) && steps(6, JACOBI_WIDTH, true));
  check("correction", steps(3, 8, false) && steps(6, 24, false));
  // In co-simulation this stalls for good if the FIFO in which u waits is too shallow.
  check("correction, whole chain, full width", steps(4 * MAX_RED_BLACK_SWEEPS, JACOBI_WIDTH, false));
}

const bool added = add_cases(check_multigrid);

}  // namespace
