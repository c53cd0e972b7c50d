// The cases of the Jacobi engine's conduction job. Each pass is compared with the textbook's loops.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "jacobi_testbench.h"

namespace {

using namespace mmul;
using namespace testbench;

constexpr float ALPHA = 0.75f, BETA = 0.375f, SCALE = 1 << 20;
constexpr float EAST = 1.5f, SOUTH = 0.625f, LOSS = 0.25f, RECIPROCAL = 0.21f;

struct Grid {
  int rows, columns;
  Values values;

  float &at(int row, int column) { return values[row * columns + column]; }
  float or_zero(int row, int column) {
    return row < 0 || row >= rows || column < 0 || column >= columns ? 0 : at(row, column);
  }
  float pull(int row, int column) {
    return (EAST * or_zero(row, column - 1) + EAST * or_zero(row, column + 1)) +
           (SOUTH * or_zero(row - 1, column) + SOUTH * or_zero(row + 1, column));
  }
};

struct Sums {
  int64_t dot;
  float largest_term, largest_value;

  void count(float value, float term) {
    dot += int64_t(term * SCALE);
    largest_term = std::max(largest_term, std::fabs(term));
    largest_value = std::max(largest_value, std::fabs(value));
  }
};

Values repeated(const Values &beat, int count) {
  Values values;
  while (count--) values.insert(values.end(), beat.begin(), beat.end());
  return values;
}

Bytes exchange() {
  ConductionJob job = {};
  job.kind = PASS_EXCHANGE;
  return run(OP_CONDUCTION, encode(job), bytes_of({ALPHA, BETA, SCALE, 0})).bytes;
}

// The first and the last row are left out of the totals, as a slab's halos are.
bool is_counted(const Grid &shape, int at) { return at >= shape.columns && at < (shape.rows - 1) * shape.columns; }

bool gives(int kind, const Grid &shape, const Values &in, const Values &side, const Values &weight,
           const Values &expected, const Sums &sums) {
  ConductionJob job = {};
  job.rows = shape.rows;
  job.columns = shape.columns;
  job.kind = kind;
  job.first_counted = 1;
  job.end_counted = shape.rows - 1;
  exchange();
  const Reply reply = run(OP_CONDUCTION, encode(job), bytes_of(in), bytes_of(side), bytes_of(weight));
  const Bytes totals = exchange();
  return reply.error == ERROR_NONE && reply.well_formed && reply.bytes == bytes_of(expected) &&
         totals.size() == sizeof sums && std::memcmp(totals.data(), &sums, sizeof sums) == 0;
}

bool updates_state(int kind, int rows, int columns) {
  const int cells = rows * columns;
  const bool has_stencil = kind == PASS_RESTART || kind == PASS_SEARCH;
  const Values given = random_values(cells), state = kind == PASS_LOAD ? Values(4 * cells) : random_values(4 * cells);
  Grid v = {rows, columns, given};
  Values x(cells), expected;
  for (int at = 0; at < cells; at++) {
    x[at] = state[4 * at + 2] + ALPHA * state[4 * at];
    if (kind == PASS_SEARCH) v.values[at] += BETA * state[4 * at];
    if (kind == PASS_RESTART || kind == PASS_READ) v.values[at] = state[4 * at + 3] + x[at];
  }

  Sums sums = {};
  for (int at = 0; at < cells; at++) {
    const int row = at / columns, column = at % columns;
    const float own = v.values[at], p = state[4 * at], u = state[4 * at + 3];
    const float west = column ? EAST * (own - v.at(row, column - 1)) : 0;
    const float north = row ? SOUTH * (own - v.at(row - 1, column)) : 0;
    const float across = EAST * (v.or_zero(row, column + 1) - own) - west;
    const float inflow = (across + (SOUTH * (v.or_zero(row + 1, column) - own) - north)) - LOSS * own;
    const float q = !has_stencil ? 0 : kind == PASS_RESTART ? inflow + given[at] : inflow;
    const Values cell = kind == PASS_SEARCH ? Values{own, q, x[at], u} : Values{p, q, 0, own};
    expected.insert(expected.end(), kind == PASS_READ ? cell.end() - 1 : cell.begin(), cell.end());
    if (is_counted(v, at)) sums.count(own, kind == PASS_SEARCH ? own * q : q);
  }
  return gives(kind, v, kind == PASS_READ ? Values() : given, kind == PASS_LOAD ? Values() : state,
               repeated({EAST, SOUTH, LOSS, 0}, has_stencil ? cells : 0), expected, sums);
}

void relax(Grid &e, Grid &r, int colour) {
  for (int row = 0; row < e.rows; row++) {
    for (int column = (row + colour) % 2; column < e.columns; column += 2) {
      e.at(row, column) = (e.pull(row, column) + r.at(row, column)) * RECIPROCAL;
    }
  }
}

// Two copies of a value that is exact in bfloat16.
float twice(float face) { return as_float(bits_of(face) | bits_of(face) >> 16); }

bool smooths(int kind, int rows, int columns) {
  const int cells = rows * columns;
  const Values in = random_values(kind == PASS_RESTRICT ? 4 * cells : 2 * cells);
  const Values side = random_values(kind == PASS_UP ? cells / 2 : 4 * cells);
  Grid r = {rows, columns, Values(cells)}, e = r;
  for (int at = 0; at < cells; at++) {
    const int colour = (at / columns + at) % 2, pair = at / 2;
    r.values[at] = kind == PASS_RESTRICT ? in[4 * at + 3] + side[4 * at + 3] : in[4 * pair + colour];
    if (kind == PASS_DOWN) r.values[at] += ALPHA * side[4 * at + 1];
    if (kind == PASS_UP) e.values[at] = in[4 * pair + 2] + side[pair];
  }
  for (int turn = 0; turn < HALF_SWEEPS - 1; turn++) relax(e, r, (turn + (kind == PASS_UP)) % 2);
  Grid change = e;
  relax(e, r, kind != PASS_UP);

  Sums sums = {};
  Values expected = kind == PASS_UP ? e.values : Values();
  for (int at = 0; at < cells; at++) {
    change.values[at] = e.values[at] - change.values[at];
    if (kind == PASS_UP && is_counted(e, at)) sums.count(e.values[at], e.values[at] * r.values[at]);
  }
  for (int pair = 0; pair < cells / 2 && kind != PASS_UP; pair++) {
    const int row = 2 * pair / columns, red = 2 * pair + row % 2;
    expected.insert(expected.end(), {r.values[red], r.values[red ^ 1], e.values[red], change.pull(row, red % columns)});
  }
  const Values smoother = repeated({twice(EAST), twice(SOUTH), RECIPROCAL, RECIPROCAL}, cells / 2);
  return gives(kind, r, in, side, smoother, expected, sums);
}

void check_conduction() {
  if (JACOBI_CONDUCTION_WIDTH == 0) return;
  for (int kind : {PASS_READ, PASS_LOAD, PASS_RESTART, PASS_SEARCH}) {
    check("conduction's state", updates_state(kind, 4, 8) && updates_state(kind, 3, JACOBI_CONDUCTION_WIDTH));
  }
  for (int kind : {PASS_DOWN, PASS_RESTRICT, PASS_UP}) {
    check("conduction's V-cycle", smooths(kind, 7, 8) && smooths(kind, 3, JACOBI_CONDUCTION_WIDTH));
  }
}

const bool added = add_cases(check_conduction);

}  // namespace
