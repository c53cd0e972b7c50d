// What the array and its store of weights do in each cycle. All the waiting for streams is done here.
#include "matmul_stages.h"

namespace mmul {
namespace matmul_stages {
namespace {

static_assert(PIECES <= MIN_TILE_STEPS, "a tile's weights load while the tile before it is in use");

// Deals a matrix's rows into the banks, so that one address across all of them is a 16 x 16 tile.
class Loader {
 public:
  explicit Loader(const MatmulPlan &plan) : band_(plan.job.load_base), rows_left_(plan.job.load_matrix_rows) {}

  void put(Word word, const MatmulPlan &plan, Step &step) {
#pragma HLS INLINE
    step.stores = true;
    step.word = word;
    step.write_bank = bank_;
    step.write_address = band_ + word_;
    const bool ends_row = word_ == ap_uint<13>(plan.load_row_words - 1), ends_matrix = rows_left_ == 1;
    word_ = ends_row ? ap_uint<13>(0) : ap_uint<13>(word_ + 1);
    if (!ends_row) return;
    if (ends_matrix || bank_ == TILE - 1) band_ += plan.load_row_words;
    bank_ = ends_matrix ? ap_uint<4>(0) : ap_uint<4>(bank_ + 1);
    rows_left_ = ends_matrix ? ap_uint<16>(plan.job.load_matrix_rows) : ap_uint<16>(rows_left_ - 1);
  }

 private:
  Address band_;
  ap_uint<16> rows_left_;
  ap_uint<13> word_ = 0;
  ap_uint<4> bank_ = 0;
};

// A tile holds 16 entries of the table in its first row, or a word of columns in its first eight.
// Idle steps come first, in which the last of the leading weights reach the store.
void ask_for_constants(const MatmulPlan &plan, hls::stream<Step> &steps) {
#pragma HLS INLINE
  constexpr int COLUMN_ROWS = TILE / 2;
  const ap_int<11> table_words = plan.job.has_table ? TABLE_TILES : 0;
  const ap_int<11> count = table_words + COLUMN_ROWS * int(plan.column_words);
ask_for_words:
  for (ap_int<11> i = -STORE_STEPS; i < count; i++) {
#pragma HLS PIPELINE II=1 style=flp
    const ap_uint<9> of_columns = i - table_words;
    const bool in_table = i < table_words;
    Step step;
    step.gives_constant = i >= 0;
    step.read_address = plan.job.epilogue_base + (in_table ? int(i) : int(table_words + of_columns / COLUMN_ROWS));
    step.read_bank = in_table ? 0 : int(of_columns % COLUMN_ROWS);
    steps.write(step);
  }
}

}  // namespace

void list_steps(MatmulPlan plan, Words &leading_b, Words &weights, hls::stream<Tile> &tiles,
                hls::stream<Pixel> &pixels, hls::stream<Step> &steps) {
  const uint32_t leading_words = plan.job.load_b ? plan.load_words : 0;
  Loader loader(plan);
store_leading_b:
  for (uint32_t i = 0; i < leading_words; i++) {
#pragma HLS PIPELINE II=1 style=flp
    Step step;
    loader.put(leading_b.read(), plan, step);
    steps.write(step);
  }
  if (plan.pixels != 0) ask_for_constants(plan, steps);

  uint32_t words_left = plan.load_words - leading_words;
  Tile now, next;
  Turn turn;
  PixelCount cycle = 0, last_cycle = MIN_TILE_STEPS - 1;
  RowAddress address = 0;
  bool more = plan.pixels != 0, fetching = more, ended = false;

step_through_tiles:
  while (!ended) {
#pragma HLS PIPELINE II=1 style=flp
    Step step;
    step.is_last = ended = !more && words_left == 0;
    if (words_left != 0) {
      loader.put(weights.read(), plan, step);
      words_left--;
    }

    if (cycle == 0) {
      now = next;
      next = Tile();
      if (fetching) next = tiles.read();
      address = next.address;
    }
    if (cycle == MIN_TILE_STEPS - 2) {  // by now the tile has long been read, so that decides nothing in a hurry
      fetching = fetching && !next.is_last;
      last_cycle = now.pixels > MIN_TILE_STEPS ? PixelCount(now.pixels - 1) : PixelCount(MIN_TILE_STEPS - 1);
    }

    step.part = cycle;
    step.swaps = cycle == 0 && now.loads;
    step.fetches = next.loads && cycle < PIECES;
    step.fetches_zeros = cycle >= next.pieces;
    step.read_address = address / TILE;
    step.read_bank = address % TILE;
    // A pixel comes a step late, so the DSPs take their weights straight from registers, with no choice between.
    step.turn = turn;
    if (turn.multiplies) step.pixel = pixels.read();
    steps.write(step);
    turn = {cycle, cycle < now.pixels, now.starts_sums, now.ends_sums};

    const bool ends_tile = cycle >= MIN_TILE_STEPS - 1 && cycle == last_cycle;
    more = more && !(ends_tile && now.is_last);
    cycle = ends_tile ? PixelCount(0) : PixelCount(cycle + 1);
    address += plan.k_rows;
  }
}

}  // namespace matmul_stages
}  // namespace mmul
