// The matmul engine's cases for plain products.
#include <algorithm>

#include "testbench.h"

void check_layers();  // in matmul_layer_testbench.cpp

namespace {

using namespace mmul;
using namespace testbench;

// Random bytes, or all `fill` if that is a byte.
Bytes matrix(size_t size, int fill = -1) {
  Bytes bytes(size);
  for (uint8_t &byte : bytes) byte = fill < 0 ? random_bits() : fill;
  return bytes;
}

Bytes textbook_product(const MatmulJob &job, const Bytes &a, const Bytes &b) {
  Bytes result;
  for (uint32_t row = 0; row < job.m; row++) {
    for (uint32_t column = 0; column < job.n; column++) {
      int64_t sum = 0;
      for (uint32_t i = 0; i < job.k; i++) {
        const uint8_t x = a[row * job.k + i], y = b[job.b_transposed ? column * job.k + i : i * job.n + column];
        sum += (job.a_signed ? int(int8_t(x)) : int(x)) * (job.b_signed ? int(int8_t(y)) : int(y));
      }
      sum >>= job.shift;
      const int64_t lowest = job.out_signed ? -128 : 0;
      if (job.out_bytes) sum = std::min(std::max(sum, lowest), lowest + 255);
      for (int byte = 0; byte < (job.out_bytes ? 1 : 4); byte++) result.push_back(uint8_t(sum >> 8 * byte));
    }
  }
  return result;
}

MatmulJob matmul_job(uint32_t m, uint32_t k, uint32_t n) {
  MatmulJob job = {};
  job.m = m;
  job.k = k;
  job.n = n;
  job.shift = 8;
  job.load_b = true;
  return job;
}

// Runs the job with B in its packet, and then again with a new A against the B that it left behind.
bool multiplies(MatmulJob job, int fill = -1) {
  const Bytes b = matrix(job.k * job.n, fill);
  bool passed = true;
  for (bool load_b : {true, false}) {
    job.load_b = load_b;
    const Bytes a = matrix(job.m * job.k, fill);
    Bytes packet = load_b ? b : Bytes();
    packet.resize((packet.size() + BEAT_BYTES - 1) / BEAT_BYTES * BEAT_BYTES);
    packet.insert(packet.end(), a.begin(), a.end());
    const Reply reply = run(OP_MATMUL, encode(job), packet);
    passed &= reply.error == ERROR_NONE && reply.well_formed && reply.bytes == textbook_product(job, a, b);
  }
  return passed;
}

bool reports(uint32_t error, size_t packet_bytes) {
  const Reply reply = run(OP_MATMUL, encode(matmul_job(4, 16, 2)), matrix(packet_bytes));
  return reply.error == error && reply.well_formed && reply.bytes.size() == 4 * 2 * sizeof(int32_t);
}

void check_products() {
  // First, so that no later case reads a word that was never written, which co-simulation shows as X.
  check("whole tiles", multiplies(matmul_job(32, 256, 64)));
  check("64x8 by 8x1", multiplies(matmul_job(64, 8, 1)));
  check("one value", multiplies(matmul_job(1, 1, 1)));

  MatmulJob extreme = matmul_job(3, 256, 17);
  extreme.shift = 0;
  check("all 255", multiplies(extreme, 255));
  extreme.a_signed = extreme.b_signed = true;
  check("all -128", multiplies(extreme, 128));

  bool passed = true;
  for (int flags = 0; flags < 32; flags++) {
    MatmulJob job = matmul_job(1 + random_bits() % 20, 1 + random_bits() % 70, 1 + random_bits() % 40);
    job.a_signed = flags & 1;
    job.b_signed = flags & 2;
    job.out_bytes = flags & 4;
    job.out_signed = flags & 8;
    job.b_transposed = flags & 16;
    job.shift = random_bits() % 14;
    job.b_base = random_bits() % 8;
    passed &= multiplies(job);
  }
  check("every signedness, result type and layout", passed);

  check("short packet", reports(ERROR_SHORT_PACKET, 40));
  check("long packet", reports(ERROR_LONG_PACKET, 200));
  check("missing bytes", reports(ERROR_BAD_KEEP, 95));
  check("K of zero", run(OP_MATMUL, encode(matmul_job(1, 0, 1)), {}).error == ERROR_BAD_ARGUMENT);
  MatmulJob past_the_end = matmul_job(1, 1, TILE + 1);
  past_the_end.b_base = MATMUL_B_TILES - 1;
  check("B past the end of its memory", run(OP_MATMUL, encode(past_the_end), {}).error == ERROR_BAD_ARGUMENT);
  check("a good job after bad ones", multiplies(matmul_job(5, 33, 7)));
}

void check_engine() {
  check_products();
  check_layers();
}

const bool added = add_cases(check_engine);

}  // namespace
