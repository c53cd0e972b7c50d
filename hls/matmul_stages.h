// The matmul engine's dataflow stages, and what they share.
#pragma once

#include "matmul.h"

namespace mmul {
namespace matmul_stages {

static_assert(TILE == BEAT_BYTES && MATMUL_COLUMNS == TILE, "a row of a tile, and a strip's bytes, are one word");
static_assert(MATMUL_PUMPS == 1, "the doubled clock exists in the RTL form alone");
static_assert(MATMUL_MAX_POOL_WORDS == 0, "this form runs a max pool as a job of its own");

constexpr int PIECES = MATMUL_DEPTH / TILE;  // of a pixel in a cycle
constexpr int WIDE_COLUMNS = BEAT_BYTES / 4;
constexpr int IMAGE_PIECES = MATMUL_IMAGE_BYTES / TILE;
constexpr int MIN_TILE_STEPS = 4;  // by when a pixel's sums are back in their memory
constexpr int STORE_STEPS = 8;     // by when a word is in the weight store

using Position = ap_int<30>;  // counts pieces of the image, and may wrap round
using Offset = ap_int<18>;    // counts pieces along a row
using PixelCount = ap_uint<6>;
using Address = ap_uint<16>;     // of a tile in the weight store
using RowAddress = ap_uint<20>;  // of a row of such a tile

using Byte = ap_int<9>;  // of either signedness

inline Byte widened(uint8_t byte, bool is_signed) {
#pragma HLS INLINE
  return is_signed && byte >= 128 ? byte - 256 : byte;
}

inline uint8_t byte_of(Word word, int index) {
#pragma HLS INLINE
  return word.range(8 * index + 7, 8 * index);
}

// Pixels that share each tile of weights.
struct Block {
  PixelCount pixels = 0;
  ap_uint<16> column = 0;  // of the first pixel, whose window's corner is at x and y
  Offset x = 0;
  Position y = 0;
  Position image_start = 0, needs = 0, frees = 0;
  Address b_base = 0;
  bool starts_sums = false, ends_sums = false;  // both are set, unless the job pools
  bool is_last = false;
};

// The part of each of a block's windows that meets one tile of weights.
struct Tap {
  Block block;
  Offset x = 0;
  Position y = 0;
  bool ends_block = false;
};

struct Tile {
  PixelCount pixels = 0;
  RowAddress address = 0;
  ap_uint<4> pieces = 0;  // that lie in the tap's run; the others' weights count as zero
  bool loads = false, starts_sums = false, ends_sums = false, is_last = false;
};

struct Pixel {
  Word piece[PIECES];

  Pixel() {
#pragma HLS INLINE
    for (Word &word : piece) word = 0;
  }
};

// What the array does with a pixel.
struct Turn {
  PixelCount index = 0;  // in its block
  bool multiplies = false, starts_sums = false, ends_sums = false;
};

// One cycle of the array and of its store.
struct Step {
  Pixel pixel;
  Turn turn;
  Word word = 0;  // for the store
  Address write_address = 0, read_address = 0;
  ap_uint<4> write_bank = 0;
  ap_uint<4> read_bank = 0;  // of a constant or a diagonal
  ap_uint<2> part = 0;       // of the next tile, that is fetched
  bool stores = false, gives_constant = false, fetches = false, fetches_zeros = false, swaps = false, is_last = false;
};

struct Sums {
  int32_t column[TILE];
};

// Up to a word of one row of the result.
struct Part {
  Word bytes = 0;
  ap_uint<5> count = 0;
};

// A counter as it was some iterations ago, by when what it counts has reached a memory.
template <typename T>
class Settled {
 public:
  static constexpr int ITERATIONS = 4;

  T follow(T now) {
#pragma HLS INLINE
    const T oldest = third_;
    third_ = second_;
    second_ = first_;
    first_ = now;
    return oldest;
  }

 private:
  T first_ = 0, second_ = 0, third_ = 0;
};

// Cuts the packets into words that each hold up to 16 bytes of one row, padded with zeros.
void split_input(Words &in, MatmulPlan plan, Words &leading_b, Words &image);
void split_weights(Words &weight, MatmulPlan plan, Words &words);

void list_blocks(MatmulPlan plan, hls::stream<Block> &blocks);
void list_tiles(MatmulPlan plan, hls::stream<Block> &blocks, hls::stream<Tap> &taps, hls::stream<Tile> &tiles);

// Buffers the image, and gives each tap of each window.
void read_windows(MatmulPlan plan, Words &image, hls::stream<Tap> &taps, hls::stream<Pixel> &pixels);

// Weights that come on `weights` load meanwhile, for a later job.
void list_steps(MatmulPlan plan, Words &leading_b, Words &weights, hls::stream<Tile> &tiles,
                hls::stream<Pixel> &pixels, hls::stream<Step> &steps);

// Owns the weight store. It gives the job's table and columns, and then each block's sums strip by strip.
void multiply(MatmulPlan plan, hls::stream<Step> &steps, Words &constants, hls::stream<Sums> &by_strip);

void order_sums(MatmulPlan plan, hls::stream<Sums> &by_strip, hls::stream<Sums> &by_pixel);

// Bias, scale, saturation, residual and table.
void finish_sums(MatmulPlan plan, Words &constants, hls::stream<Sums> &by_pixel, Words &side,
                 hls::stream<Part> &parts);

void join_parts(MatmulPlan plan, hls::stream<Part> &parts, Words &out, Results &results);

}  // namespace matmul_stages
}  // namespace mmul
