// The Jacobi engine. A job is one pass over a grid: some plain sweeps, a step of multigrid, or one of conduction.
#pragma once

#include "jacobi_conduction.h"
#include "packet.h"

namespace mmul {

// Of plain sweeps, or a step of multigrid.
struct SweepPlan {
  ap_uint<24> rows = 0;
  ap_uint<16> columns = 0, row_beats = 0;
  ap_uint<32> beats = 0;
  ap_uint<8> sweeps = 0;
  // The rows and beats that go out. Both ends are included.
  ap_uint<24> top = 0, bottom = 0;
  ap_uint<16> left = 0, right = 0;
  // As in the job, and all zero for plain sweeps.
  bool multigrid = false, coarse = false, restricts = false, black_first = false, adds = false;
  ap_uint<2> start = 0;
  ap_uint<16> factor = 0;
};

struct JacobiPlan {
  SweepPlan sweeps;
  ConductionPlan conduction;
};

Packets plan_jacobi(uint32_t opcode, const Args &args, JacobiPlan &plan);

void run_jacobi(JacobiPlan plan, Words &in, Words &side, Words &weight, Words &out, Results &results);

}  // namespace mmul
