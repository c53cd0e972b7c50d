#include "matmul.h"

#include "matmul_stages.h"

namespace mmul {

using namespace matmul_stages;

namespace {

// Spells a plain product out as a layer, and returns whether it fits.
bool as_layer(const MatmulJob &plain, LayerJob &job) {
#pragma HLS INLINE
  const ap_uint<10> k_tiles = words_in(plain.k);
  const ap_uint<13> n_tiles = words_in(plain.n);
  const ap_uint<24> m = plain.m;
  const uint32_t b_bytes = plain.load_b ? uint32_t(ap_uint<13>(plain.k) * ap_uint<16>(plain.n)) : 0;
  const ap_uint<38> in_bytes = m == 0 ? ap_uint<38>(b_bytes) : ap_uint<38>(TILE * words_in(b_bytes) + m * ap_uint<13>(plain.k));

  // The largest block of which both buffers hold two.
  uint32_t block = 1;
double_block:
  for (int size = 2; size <= BLOCK_CYCLES; size *= 2) {
#pragma HLS UNROLL
    if (size * k_tiles <= IMAGE_PIECES / 2 && size * n_tiles <= MATMUL_SUM_WORDS / 2) block = size;
  }

  job = LayerJob();
  job.in_bytes = in_bytes;
  job.rows = job.pixels = plain.m;
  job.row_bytes = plain.k;
  job.n = plain.n;
  job.images = job.out_width = job.y_taps = job.x_taps = 1;
  job.image_size = m * k_tiles;
  job.y_stride = job.y_span = job.run_pieces = k_tiles;
  job.block = block;
  job.block_words = ap_uint<6>(block) * n_tiles;
  job.k_step = plain.b_transposed ? 1 : uint32_t(n_tiles);
  job.n_step = plain.b_transposed ? uint32_t(k_tiles) : 1;
  job.a_signed = plain.a_signed;
  job.b_signed = plain.b_signed;
  job.b_transposed = plain.b_transposed;
  job.b_base = job.load_base = plain.b_base;
  job.shift = plain.shift;
  job.out_bytes = plain.out_bytes;
  job.out_signed = job.total_signed = plain.out_signed;
  job.multiplier = 1 << RESIDUAL_BITS;
  job.load_b = plain.load_b;
  job.load_rows = !plain.load_b ? 0 : plain.b_transposed ? plain.n : plain.k;
  job.load_row_bytes = plain.b_transposed ? plain.k : plain.n;
  return plain.k != 0 && plain.k <= MAX_K && plain.n != 0 && (plain.load_b || plain.m != 0) &&
         plain.b_base + k_tiles * n_tiles <= MATMUL_B_TILES && in_bytes >> 32 == 0 && k_tiles <= IMAGE_PIECES / 2 &&
         n_tiles <= MATMUL_SUM_WORDS;
}

// A layer's other fields come from the driver alone. Wrong ones give wrong sums or a timeout.
bool is_usable(const LayerJob &job) {
#pragma HLS INLINE
  return job.pixels == 0 || (job.block != 0 && job.block <= BLOCK_CYCLES && job.n != 0 &&
                             job.block_words <= MATMUL_SUM_WORDS && job.run_pieces != 0 && job.images != 0);
}

}  // namespace

Packets plan_matmul(uint32_t opcode, const Args &args, MatmulPlan &plan) {
  LayerJob job = decode_layer(args);
  Packets packets = {};
  if (!(opcode == OP_MATMUL ? as_layer(decode_matmul(args), job) : is_usable(job))) {
    packets.error = ERROR_BAD_ARGUMENT;
    return packets;
  }
  plan.job = job;
  plan.is_wide = !job.out_bytes || job.adds_sums;
  plan.strips = words_in(job.n);
  plan.pixel_words = plan.is_wide ? words_in(4 * job.n) : words_in(job.n);
  plan.row_words = words_in(job.row_bytes);
  plan.load_row_words = words_in(job.load_row_bytes);
  plan.windows = ap_uint<16>(job.images) * ap_uint<24>(job.pixels);
  plan.image_pixels = job.pools && job.pixels != 0 ? job.block : job.pixels;
  plan.pixels = ap_uint<16>(job.images) * plan.image_pixels;
  plan.piece_step = job.spreads ? job.x_dilation : 1;
  plan.k_rows = job.b_diagonals ? job.k_step : TILE * job.k_step;
  plan.n_rows = job.b_diagonals ? job.n_step : TILE * job.n_step;
  plan.column_words = !job.has_columns ? 0 : job.has_negative_scales ? 2 * int(plan.pixel_words) : int(plan.pixel_words);
  plan.image_words = job.pixels == 0 ? 0 : uint32_t(ap_uint<24>(job.rows) * plan.row_words);
  plan.load_words = ap_uint<24>(job.load_rows) * plan.load_row_words;

  packets.in = job.in_bytes;
  packets.side = job.side_bytes;
  packets.weight = job.weight_bytes;
  packets.out = plan.pixels * ap_uint<18>(job.out_bytes ? job.n : 4 * job.n);
  return packets;
}

void run_matmul(MatmulPlan plan, Words &in, Words &side, Words &weight, Words &out, Results &results) {
#pragma HLS DATAFLOW
  Words leading_b("leading_b"), image("image"), weights("weights"), constants("constants");
  hls::stream<Block> blocks("blocks");
  hls::stream<Tap> taps("taps");
  hls::stream<Tile> tiles("tiles");
  hls::stream<Pixel> pixels("pixels");
  hls::stream<Step> steps("steps");
  hls::stream<Sums> by_strip("by_strip"), by_pixel("by_pixel");
  hls::stream<Part> parts("parts");
// The array reads a tile a turn before its pixels, and the windows run ahead by as many as wait here. With one
// pixel to a block, each stage of read_windows's pipeline holds a tap of its own, whose tile must find room.
#pragma HLS STREAM variable=taps depth=4
#pragma HLS STREAM variable=tiles depth=64
#pragma HLS STREAM variable=pixels depth=16
#pragma HLS STREAM variable=steps depth=4
#pragma HLS STREAM variable=by_strip depth=32
#pragma HLS BIND_STORAGE variable=taps type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=tiles type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=pixels type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=steps type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=by_strip type=fifo impl=srl
#pragma HLS BIND_STORAGE variable=by_pixel type=fifo impl=srl
#pragma HLS AGGREGATE variable=pixels compact=bit
#pragma HLS AGGREGATE variable=steps compact=bit
#pragma HLS AGGREGATE variable=by_strip compact=bit
#pragma HLS AGGREGATE variable=by_pixel compact=bit

  split_input(in, plan, leading_b, image);
  split_weights(weight, plan, weights);
  list_blocks(plan, blocks);
  list_tiles(plan, blocks, taps, tiles);
  read_windows(plan, image, taps, pixels);
  list_steps(plan, leading_b, weights, tiles, pixels, steps);
  multiply(plan, steps, constants, by_strip);
  order_sums(plan, by_strip, by_pixel);
  finish_sums(plan, constants, by_pixel, side, parts);
  join_parts(plan, parts, out, results);
}

}  // namespace mmul
