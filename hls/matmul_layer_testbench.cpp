// The matmul engine's cases for layers. Each result is worked out again from the tensors, value by value.
#include <algorithm>
#include <cmath>
#include <functional>

#include "testbench.h"

namespace {

using namespace mmul;
using namespace testbench;

constexpr int PIECES = MATMUL_DEPTH / TILE;
constexpr int INPUT_ZERO_POINT = 7, SIDE_ZERO_POINT = -3, ZERO_POINT = 5;

using Sums = std::vector<int64_t>;

Bytes random_bytes(size_t size) {
  Bytes bytes(size);
  for (uint8_t &byte : bytes) byte = random_bits();
  return bytes;
}

int saturated(double value) { return std::min(std::max(value, -128.0), 127.0); }

// Square uint8 images, and the square windows over them.
struct Images {
  int count, size, channels, kernel, stride, dilation, padding;
  Bytes bytes = random_bytes(count * size * size * channels);

  int span() const { return (kernel - 1) * dilation + 1; }
  int out_size() const { return (size + 2 * padding - span()) / stride + 1; }
  int pixels() const { return count * out_size() * out_size(); }

  int seen(int pixel, int tap, int channel) const {
    const int image = pixel / out_size() / out_size();
    const int y = pixel / out_size() % out_size() * stride + tap / kernel * dilation - padding;
    const int x = pixel % out_size() * stride + tap % kernel * dilation - padding;
    const bool is_inside = x >= 0 && x < size && y >= 0 && y < size;
    return is_inside ? bytes[((image * size + y) * size + x) * channels + channel] : INPUT_ZERO_POINT;
  }

  // Each column of each output pixel, from `combine(value so far, pixel, tap, column)`.
  Sums over_taps(int columns, const std::function<int64_t(int64_t, int, int, int)> &combine) const {
    Sums sums(pixels() * columns);
    for (size_t at = 0; at < sums.size(); at++) {
      for (int tap = 0; tap < kernel * kernel; tap++) sums[at] = combine(sums[at], at / columns, tap, at % columns);
    }
    return sums;
  }

  // Of a job in which each strip of columns reads the channels of the same numbers.
  LayerJob job() const {
    const int pieces = channels / TILE, pitch = size * pieces;
    LayerJob job = {};
    job.in_bytes = bytes.size();
    job.images = count;
    job.rows = count * size;
    job.row_bytes = size * channels;
    job.image_size = size * pitch;
    job.pixels = out_size() * out_size();
    job.out_width = job.block = out_size();
    job.n = channels;
    job.top_padding = padding * pitch;
    job.y_stride = stride * pitch;
    job.y_dilation = dilation * pitch;
    job.y_span = span() * pitch;
    job.left_padding = padding * pieces;
    job.x_stride = stride * pieces;
    job.x_dilation = dilation * pieces;
    job.y_taps = job.x_taps = kernel;
    job.run_pieces = job.x_per_strip = job.k_step = 1;
    job.padding_byte = INPUT_ZERO_POINT;
    return job;
  }
};

// A job up to its sums.
struct Layer {
  LayerJob job;
  Bytes image, weights;
  Sums sums;
};

// To one strip of columns.
Layer convolution(const Images &x) {
  const Bytes weights = random_bytes(x.kernel * x.kernel * x.channels * TILE);
  LayerJob job = x.job();
  job.n = TILE;
  job.run_pieces = x.channels / TILE;
  job.b_signed = true;
  return {job, x.bytes, weights, x.over_taps(TILE, [&](int64_t sum, int pixel, int tap, int column) {
            for (int i = 0; i < x.channels; i++) {
              sum += x.seen(pixel, tap, i) * int8_t(weights[(tap * x.channels + i) * TILE + column]);
            }
            return sum;
          })};
}

Layer depthwise(const Images &x, bool spreads) {
  const int taps = x.kernel * x.kernel;
  const Bytes diagonals = random_bytes(taps * x.channels);
  LayerJob job = x.job();
  job.b_diagonals = job.b_signed = true;
  job.n_step = taps;
  job.spreads = spreads;
  if (spreads) std::swap(job.x_taps, job.run_pieces);
  return {job, x.bytes, diagonals, x.over_taps(x.channels, [&](int64_t sum, int pixel, int tap, int column) {
            return sum + x.seen(pixel, tap, column) * int8_t(diagonals[(column / TILE * taps + tap) * TILE + column % TILE]);
          })};
}

Layer pooling(const Images &x, bool takes_max) {
  LayerJob job = x.job();
  job.one_tile = job.b_diagonals = true;
  job.takes_max = takes_max;
  return {job, x.bytes, Bytes(PIECES * TILE, 1), x.over_taps(x.channels, [&](int64_t sum, int pixel, int tap, int column) {
            const int64_t value = x.seen(pixel, tap, column);
            return takes_max ? std::max(sum, value) : sum + value;
          })};
}

// Each 16 channels count as an output pixel, and each row of the image is a block of those.
Layer global_pooling(int count, int size, int channels) {
  Layer layer = pooling({count, size, channels, size, 1, 1, 0}, false);
  LayerJob &job = layer.job;
  job.pools = job.spreads = true;
  job.n = TILE;
  job.out_width = job.block = channels / TILE;
  job.pixels = size * job.block;
  job.x_stride = job.x_taps = job.y_taps = 1;
  job.run_pieces = size;
  job.y_span = job.y_stride;
  job.padding_byte = 0;
  return layer;
}

// Every window sees the one pixel of its image.
Layer repeated(int channels, int times) {
  Layer layer = pooling({1, 1, channels, 1, 1, 1, 0}, false);
  layer.job.pixels = times;
  layer.job.y_stride = 0;
  const Sums pixel = layer.sums;
  for (int i = 1; i < times; i++) layer.sums.insert(layer.sums.end(), pixel.begin(), pixel.end());
  return layer;
}

enum class Side { NOTHING, SUMS, FACTORS, RESIDUAL };
enum class Extra { NOTHING, TABLE, NEGATIVE_SCALES };

// A column's bias and scale. The negative scale is an eighth of that.
int bias_of(int column) { return 100 * column - 1500; }
int multiplier_of(int column) { return 30 + column; }

// The table's tiles, and then one for each word of columns, or two with negative scales.
Bytes epilogue_tiles(const LayerJob &job, const Bytes &table) {
  Bytes tiles(job.has_table ? TABLE_TILES * TILE * TILE : 0);
  for (size_t entry = 0; job.has_table && entry < table.size(); entry++) {
    tiles[entry / TILE * TILE * TILE + entry % TILE] = table[entry];
  }
  const int word_columns = job.adds_sums ? BEAT_BYTES / 4 : TILE;
  for (int first = 0; first < int(job.n); first += word_columns) {
    for (uint32_t negative = 0; negative <= job.has_negative_scales; negative++) {
      for (int column = first; column < first + word_columns; column++) {
        const Column record = {uint32_t(bias_of(column)), bias_of(column) < 0, uint32_t(multiplier_of(column)),
                               job.shift + 3 * negative};
        for (int i = 0; i < 8; i++) tiles.push_back(encode(record).word[i / 4] >> 8 * (i % 4));
      }
      tiles.resize((tiles.size() / (TILE * TILE) + 1) * TILE * TILE);
    }
  }
  return tiles;
}

// Doubles hold these values exactly, and `nearbyint` rounds ties to even.
Bytes expected_bytes(const LayerJob &job, const Sums &sums, const Bytes &side, const Bytes &table) {
  Bytes bytes;
  for (size_t at = 0; at < sums.size(); at++) {
    const int column = at % job.n;
    double sum = sums[at];
    if (job.adds_sums) sum += side[4 * at] + 256 * side[4 * at + 1];
    if (job.multiplies_side) sum = (sum - INPUT_ZERO_POINT) * (int8_t(side[at]) - SIDE_ZERO_POINT);
    sum += bias_of(column);
    const int shift = job.shift + (job.has_negative_scales && sum < 0 ? 3 : 0);
    int value = saturated(std::nearbyint(std::ldexp(sum * multiplier_of(column), -shift)) + ZERO_POINT);
    if (job.adds_residual) {
      value = saturated(std::nearbyint(value - ZERO_POINT + 0.5 * (int8_t(side[at]) - SIDE_ZERO_POINT)) + ZERO_POINT);
    }
    bytes.push_back(job.has_table ? table[uint8_t(value)] : uint8_t(value));
  }
  return bytes;
}

// A job with no pixels loads the tiles first. `shift` should bring the scaled sums within a byte.
bool computes(const Layer &layer, int shift, Side use = Side::NOTHING, Extra extra = Extra::NOTHING) {
  LayerJob job = layer.job;
  job.block_words = job.block * job.n / TILE;
  job.shift = shift;
  job.has_columns = job.rounds = job.out_bytes = job.out_signed = job.side_signed = job.total_signed = true;
  job.has_table = extra == Extra::TABLE;
  job.has_negative_scales = extra == Extra::NEGATIVE_SCALES;
  job.adds_sums = use == Side::SUMS;
  job.multiplies_side = use == Side::FACTORS;
  job.adds_residual = use == Side::RESIDUAL;
  job.zero_point = job.total_zero_point = ZERO_POINT;
  job.side_zero_point = uint8_t(SIDE_ZERO_POINT);
  job.multiplier = 1 << RESIDUAL_BITS;
  job.side_multiplier = job.adds_residual ? job.multiplier / 2 : 0;

  Bytes side = random_bytes(use == Side::NOTHING ? 0 : layer.sums.size() * (job.adds_sums ? 4 : 1));
  for (size_t at = 0; job.adds_sums && at < side.size(); at += 4) side[at + 2] = side[at + 3] = 0;
  job.side_bytes = side.size();

  const Bytes table = random_bytes(256);
  Bytes tiles = epilogue_tiles(job, table);
  job.b_base = tiles.size() / (TILE * TILE);
  tiles.insert(tiles.end(), layer.weights.begin(), layer.weights.end());
  LayerJob load = {};
  load.weight_bytes = tiles.size();
  load.load_rows = load.load_matrix_rows = tiles.size() / TILE;
  load.load_row_bytes = TILE;

  const Reply loaded = run(OP_LAYER, encode(load), {}, {}, tiles), reply = run(OP_LAYER, encode(job), layer.image, side);
  return loaded.error == ERROR_NONE && reply.error == ERROR_NONE && reply.well_formed &&
         reply.bytes == expected_bytes(job, layer.sums, side, table);
}

}  // namespace

// Images are {count, size, channels, kernel, stride, dilation, padding}.
void check_layers() {
  check("a strided convolution with a residual", computes(convolution({2, 7, 16, 3, 2, 1, 1}), 16, Side::RESIDUAL));
  check("a dilated convolution with a table", computes(convolution({1, 4, 48, 2, 1, 2, 1}), 16, Side::NOTHING, Extra::TABLE));
  check("partial sums", computes(convolution({1, 3, 32, 1, 1, 1, 0}), 16, Side::SUMS));
  check("negative scales", computes(convolution({1, 3, 16, 2, 1, 1, 0}), 15, Side::NOTHING, Extra::NEGATIVE_SCALES));
  check("depthwise, a tap to a tile", computes(depthwise({1, 4, 32, 3, 1, 1, 1}, false), 15));
  bool passed = true;
  for (int channels : {16, 32, 48, 64}) passed &= computes(depthwise({1, 5, channels, 3, 2, 1, 1}, true), 15);
  check("depthwise, with taps side by side", passed);
  check("max pooling", computes(pooling({1, 5, 32, 3, 2, 1, 1}, true), 9));
  check("average pooling to one pixel", computes(pooling({2, 6, 16, 6, 1, 1, 0}, false), 12));
  check("global pooling", computes(global_pooling(2, 7, 48), 12));
  check("a product of two tensors", computes(pooling({1, 3, 32, 1, 1, 1, 0}, false), 13, Side::FACTORS));
  check("a factor for each channel", computes(repeated(32, 9), 13, Side::FACTORS));
}
