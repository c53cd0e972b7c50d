// The passes of conduction's V-cycle. They take a pair of cells every two cycles, through four half-sweeps that
// each work one row behind the one before. A pair has one cell of each colour, and a half-sweep updates one.
#include "jacobi_conduction.h"

namespace mmul {
namespace {

static_assert(HALF_SWEEPS == 4, "smooth() names each half-sweep");
constexpr int PAIRS = CONDUCTION_COLUMNS / 2;
constexpr int RED = 0, BLACK = 1;

struct Pair {
  Word smoother = 0;
  float r[2] = {0, 0};  // by colour
  float e = 0;          // of the colour that was updated last
  float before = 0;     // e of the other colour
};

// What a half-sweep remembers of the two rows above its input.
struct Lines {
  Word smoother[PAIRS];
  float r_red[PAIRS], r_black[PAIRS], e[PAIRS], before[PAIRS], north[PAIRS];
  uint16_t north_face[PAIRS];
};

// And of the pairs beside the one in hand.
struct Beside {
  float west = 0, centre = 0, west_face = 0;
};

struct Relaxed {
  Pair pair;
  float pull = 0;     // of the updated cell's neighbours
  float replaced = 0;  // its e until now
};

// The faces are four bfloat16.
uint16_t face_bits(const Word &smoother, int index) {
#pragma HLS INLINE
  return uint16_t(value_in(smoother, index / 2) >> 16 * (index % 2));
}

float widened(uint16_t face) {
#pragma HLS INLINE
  return as_float(Bits(face) << 16);
}

// Takes the pair at `at` on its way to half-sweep TURN, and gives the one above it with a cell updated.
template <int TURN>
Relaxed relax(Lines &lines, Beside &beside, const Pair &below, const Position &at, uint32_t pairs) {
#pragma HLS INLINE
  constexpr int COLOUR = TURN % 2 == 1 ? BLACK : RED;
  const bool row_ends = at.ends_row(pairs), filled = at.row != 0, is_odd = at.row % 2 == 1;  // its column
  const float ahead = filled || row_ends ? lines.e[row_ends ? 0 : at.slot + 1] : 0.0f;
  const float north = filled ? lines.north[at.slot] : 0.0f;
  const float north_face = widened(filled ? lines.north_face[at.slot] : 0);
  Relaxed result;
  Pair &pair = result.pair;
  if (filled) {
    pair.smoother = lines.smoother[at.slot];
    pair.r[RED] = lines.r_red[at.slot];
    pair.r[BLACK] = lines.r_black[at.slot];
    result.replaced = lines.before[at.slot];
  }

  const float east_face = widened(face_bits(pair.smoother, 1));
  const float outer = (is_odd ? east_face : beside.west_face) * (!is_odd ? beside.west : row_ends ? 0.0f : ahead);
  const float across = widened(face_bits(pair.smoother, 0)) * beside.centre + outer;
  result.pull = across + (north_face * north + widened(face_bits(pair.smoother, 2 + COLOUR)) * below.e);
  pair.e = flush_small((result.pull + pair.r[COLOUR]) * float_in(pair.smoother, 2 + COLOUR));
  pair.before = beside.centre;

  lines.smoother[at.slot] = below.smoother;
  lines.r_red[at.slot] = below.r[RED];
  lines.r_black[at.slot] = below.r[BLACK];
  lines.e[at.slot] = below.e;
  lines.before[at.slot] = below.before;
  lines.north[at.slot] = beside.centre;
  lines.north_face[at.slot] = face_bits(pair.smoother, 3 - COLOUR);
  beside.west = row_ends ? 0.0f : beside.centre;
  beside.west_face = east_face;
  beside.centre = ahead;
  return result;
}

// A pair's r, and the red cell's e that the half-sweeps start from. `coarse` lasts for four pairs.
Pair gather(const ConductionPlan &plan, const Scalars &scalars, Words &in, Words &side, Words &weight, Word &coarse,
            const Position &at) {
#pragma HLS INLINE
  const bool goes_up = plan.kind == PASS_UP, restricts = plan.kind == PASS_RESTRICT;
  Word work[2] = {0, 0}, beside[2] = {0, 0};
#pragma HLS ARRAY_PARTITION variable=work type=complete
#pragma HLS ARRAY_PARTITION variable=beside type=complete
  Pair pair;
  pair.smoother = weight.read();
  if (!(plan.kind == PASS_DOWN && plan.from_zero)) work[0] = in.read();
  if (restricts) work[1] = in.read();
  if (!goes_up || (!plan.from_zero && at.slot % 4 == 0)) beside[0] = coarse = side.read();
  if (!goes_up) beside[1] = side.read();

gather_colours:
  for (int colour = RED; colour <= BLACK; colour++) {
#pragma HLS UNROLL
    const bool is_odd = (at.row + colour) % 2 == 1;
    const Word own = is_odd ? beside[1] : beside[0];
    const float r = restricts ? float_in(is_odd ? work[1] : work[0], 3) : float_in(work[0], colour);
    pair.r[colour] = r + (restricts ? float_in(own, 3) : flush_small(scalars.alpha * (goes_up ? 0 : float_in(own, 1))));
  }
  pair.e = goes_up ? float_in(work[0], 2) + float_in(coarse, at.slot)
                   : flush_small(pair.r[RED] * float_in(pair.smoother, 2 + RED));
  return pair;
}

}  // namespace

void smooth(const ConductionPlan &plan, const Scalars &scalars, Words &in, Words &side, Words &weight, Words &out,
            Totals &totals) {
  Lines first, second, third, fourth;
#pragma HLS DISAGGREGATE variable=first
#pragma HLS DISAGGREGATE variable=second
#pragma HLS DISAGGREGATE variable=third
#pragma HLS DISAGGREGATE variable=fourth
  Beside beside[HALF_SWEEPS];
#pragma HLS ARRAY_PARTITION variable=beside type=complete

  const uint32_t rows = plan.rows, pairs = plan.columns / 2;
  const bool goes_up = plan.kind == PASS_UP;
  Word coarse = 0;
  float last_even = 0, last_odd = 0;
  Position at = {};  // of the input

smooth_pairs:
  while (at.row < rows + HALF_SWEEPS) {
#pragma HLS PIPELINE II=2
    Pair pair;
    if (at.row < rows) pair = gather(plan, scalars, in, side, weight, coarse, at);
    pair = relax<1>(first, beside[0], pair, at, pairs).pair;
    pair = relax<2>(second, beside[1], pair, at, pairs).pair;
    Relaxed last = relax<3>(third, beside[2], pair, at, pairs);
    // On the way down, a red cell's residual is the pull of the black cells' last change.
    last.pair.e -= goes_up ? 0.0f : last.replaced;
    last = relax<4>(fourth, beside[3], last.pair, at, pairs);
    pair = last.pair;

    const float even = at.row % 2 == 0 ? pair.e : pair.before, odd = at.row % 2 == 0 ? pair.before : pair.e;
    if (at.row >= HALF_SWEEPS && plan.keeps(2 * at.slot)) {
      const Word work = word_of_floats(pair.r[RED], pair.r[BLACK], last.replaced, with_one_zero(last.pull));
      if (!goes_up || at.slot % 2 == 1) out.write(goes_up ? word_of_floats(last_even, last_odd, even, odd) : work);
      if (plan.counts(at.row - HALF_SWEEPS) && goes_up) {
        count(totals, pair.e, pair.e * pair.r[RED], scalars.scale);
        count(totals, pair.before, pair.before * pair.r[BLACK], scalars.scale);
      }
    }
    last_even = even;
    last_odd = odd;
    at.advance(pairs);
  }
}

}  // namespace mmul
