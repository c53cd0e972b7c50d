// From a block's sums to the bytes of the result.
#include "matmul_stages.h"

namespace mmul {
namespace matmul_stages {
namespace {

// Steps through the blocks of a job, which start afresh with each image.
class BlockSizes {
 public:
  explicit BlockSizes(const MatmulPlan &plan) : left_(plan.image_pixels) { advance(plan); }

  PixelCount last_pixel() const { return last_pixel_; }

  void advance(const MatmulPlan &plan) {
#pragma HLS INLINE
    const ap_uint<24> block = plan.job.block;
    const bool ends_image = left_ <= block;
    last_pixel_ = (ends_image ? left_ : block) - 1;
    left_ = ends_image ? plan.image_pixels : ap_uint<24>(left_ - block);
  }

 private:
  ap_uint<24> left_;
  PixelCount last_pixel_ = 0;
};

template <typename T>
Byte saturated(T value, bool is_signed) {
#pragma HLS INLINE
  const Byte lowest = is_signed ? -128 : 0, highest = is_signed ? 127 : 255;
  return value < lowest ? lowest : value > highest ? highest : Byte(value);
}

// Whether a quotient rounds up to the nearest even. `halves` is twice it, rounded down.
bool rounds_up(int64_t halves, bool is_inexact) {
#pragma HLS INLINE
  return (halves & 1) != 0 && ((halves & 2) != 0 || is_inexact);
}

// A scaled sum with its zero point, in both forms. Each lane builds only the forms that it uses.
struct Scaled {
  uint32_t integer;  // wrapped round
  Byte byte;         // saturated
};

// The exact quotient by a power of two, rounded down or to the nearest even. One bit of the shift is taken at a
// time, so that synthesis drops the bits that can no longer reach the result. Whole shifters take twice the area.
Scaled divided(int64_t product, uint32_t shift, const LayerJob &job) {
#pragma HLS INLINE
  constexpr int NEAR_BITS = 10;  // with its sign. A longer quotient saturates a byte, whatever the zero point
  const bool is_negative = product < 0;
  int64_t halves = 2 * product;
  bool is_inexact = false, is_far = false;
shift_steps:
  for (int level = 5; level >= 0; level--) {
#pragma HLS UNROLL
    const int step = 1 << level;
    const int64_t ones = (int64_t(1) << step) - 1;
    if (shift & step) {
      is_inexact |= (halves & ones) != 0;
      halves >>= step;
    }
    // The shifts to come add up to less than this one, so these bits must be copies of the sign.
    is_far |= (halves >> (NEAR_BITS + step - 1) & ones) != (is_negative ? ones : 0);
  }

  const bool carry = job.rounds && rounds_up(halves, is_inexact);
  const ap_int<NEAR_BITS + 2> near_total = ap_int<NEAR_BITS>(halves >> 1) + Byte(job.zero_point) + carry;
  const ap_int<NEAR_BITS + 2> far_total = is_negative ? -256 : 256;
  const uint32_t integer = uint32_t(halves >> 1) + job.zero_point + carry;
  return {integer, saturated(is_far ? far_total : near_total, job.out_signed)};
}

using Bias = ap_int<33>;

void keep_column(ap_uint<64> record, Bias &bias, ap_int<25> &multiplier, ap_uint<6> &shift) {
#pragma HLS INLINE
  Args words = {};
  words.word[0] = record.range(31, 0);
  words.word[1] = record.range(63, 32);
  const Column column = decode_column(words);
  bias = int64_t(column.bias_high) << 32 | column.bias_low;
  multiplier = column.multiplier;
  shift = column.shift;
}

Scaled scaled(int32_t sum, ap_uint<5> word, const Bias biases[COLUMN_WORDS], const ap_int<25> multipliers[COLUMN_WORDS],
              const ap_uint<6> shifts[COLUMN_WORDS], const LayerJob &job) {
#pragma HLS INLINE
  const Bias biased = job.has_columns ? Bias(sum + biases[word]) : Bias(sum);
  const ap_uint<5> scale_word = job.has_negative_scales && biased < 0 ? ap_uint<5>(word | 1) : word;
  const ap_int<25> multiplier = job.has_columns ? multipliers[scale_word] : ap_int<25>(1);
  const ap_uint<6> shift = job.has_columns ? shifts[scale_word] : ap_uint<6>(job.shift);
  return divided(ap_int<58>(biased * multiplier), shift, job);
}

// A job with no residual multiplies by one and by zero here.
uint8_t with_residual(Byte own, Byte side_centred, const LayerJob &job) {
#pragma HLS INLINE
  const Byte centred = own - Byte(job.zero_point);
  const ap_int<37> mixed = centred * ap_uint<26>(job.multiplier) + side_centred * ap_uint<26>(job.side_multiplier);
  const bool carry = rounds_up(mixed >> (RESIDUAL_BITS - 1), ap_uint<RESIDUAL_BITS - 1>(mixed) != 0);
  const ap_int<19> total = (mixed >> RESIDUAL_BITS) + carry + widened(job.total_zero_point, job.total_signed);
  return saturated(total, job.total_signed);
}

}  // namespace

// A ring takes each block strip by strip, and gives it pixel by pixel once it is whole.
void order_sums(MatmulPlan plan, hls::stream<Sums> &by_strip, hls::stream<Sums> &by_pixel) {
  static int32_t ring[TILE][MATMUL_SUM_WORDS];
#pragma HLS ARRAY_PARTITION variable=ring type=complete dim=1
#pragma HLS BIND_STORAGE variable=ring type=ram_s2p impl=bram latency=2
  using Place = ap_uint<14>;  // may wrap round
  static_assert(MATMUL_SUM_WORDS <= 1 << 12, "a Place tells a full ring from an empty one");

  const LayerJob &job = plan.job;
  const ap_uint<13> last_strip = plan.strips - 1;
  const Place room = MATMUL_SUM_WORDS - job.block_words;
  BlockSizes in_block(plan), out_block(plan);
  Settled<Place> settled_filled, settled_emptied;
  Place filled = 0, emptied = 0, strip_place = 0, in_place = 0, out_place = 0;
  ap_uint<13> in_strip = 0, out_strip = 0;
  PixelCount in_pixel = 0, out_pixel = 0;
  ap_uint<40> pixels_left = plan.pixels;

order_words:
  while (pixels_left != 0) {
#pragma HLS PIPELINE II=1 style=flp
#pragma HLS DEPENDENCE variable=ring type=inter dependent=true distance=4
#pragma HLS DEPENDENCE variable=ring type=intra dependent=false
    const bool has_room = Place(filled - settled_emptied.follow(emptied)) <= room;
    const bool has_block = settled_filled.follow(filled) != emptied;

    // Sums are taken as they come, so that waiting for them never holds up a block that is whole.
    Sums sums;
    if (has_room && by_strip.read_nb(sums)) {
    put_columns:
      for (int column = 0; column < TILE; column++) ring[column][in_place % MATMUL_SUM_WORDS] = sums.column[column];
      const bool ends_strip = in_pixel == in_block.last_pixel(), ends_block = ends_strip && in_strip == last_strip;
      in_pixel = ends_strip ? PixelCount(0) : PixelCount(in_pixel + 1);
      if (ends_block) {
        filled += job.block_words;
        in_block.advance(plan);
      }
      if (ends_strip) {
        in_strip = ends_block ? ap_uint<13>(0) : ap_uint<13>(in_strip + 1);
        strip_place = ends_block ? filled : Place(strip_place + 1);
      }
      in_place = ends_strip ? strip_place : Place(in_place + plan.strips);
    }

    if (has_block) {
    get_columns:
      for (int column = 0; column < TILE; column++) sums.column[column] = ring[column][out_place % MATMUL_SUM_WORDS];
      by_pixel.write(sums);
      const bool ends_pixel = out_strip == last_strip, ends_block = ends_pixel && out_pixel == out_block.last_pixel();
      out_strip = ends_pixel ? ap_uint<13>(0) : ap_uint<13>(out_strip + 1);
      if (ends_pixel) {
        out_pixel = ends_block ? PixelCount(0) : PixelCount(out_pixel + 1);
        pixels_left--;
      }
      if (ends_block) {
        emptied += job.block_words;
        out_block.advance(plan);
      }
      out_place = ends_block ? emptied : Place(out_place + 1);
    }
  }
}

void finish_sums(MatmulPlan plan, Words &constants, hls::stream<Sums> &by_pixel, Words &side,
                 hls::stream<Part> &parts) {
  static uint8_t tables[TILE][256];  // a copy for each lane
  // A column's record is kept in parts, since the sign of the biased sum may choose another word's scale.
  static Bias biases[TILE][COLUMN_WORDS];
  static ap_int<25> multipliers[TILE][COLUMN_WORDS];
  static ap_uint<6> shifts[TILE][COLUMN_WORDS];
#pragma HLS ARRAY_PARTITION variable=tables type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=biases type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=multipliers type=complete dim=1
#pragma HLS ARRAY_PARTITION variable=shifts type=complete dim=1
#pragma HLS BIND_STORAGE variable=tables type=ram_s2p impl=lutram
#pragma HLS BIND_STORAGE variable=biases type=ram_s2p impl=lutram
#pragma HLS BIND_STORAGE variable=multipliers type=ram_s2p impl=lutram
#pragma HLS BIND_STORAGE variable=shifts type=ram_s2p impl=lutram

  const LayerJob &job = plan.job;
  const ap_uint<9> entries = plan.pixels != 0 && job.has_table ? 256 : 0;
  const ap_uint<9> records = plan.pixels != 0 ? TILE / 2 * int(plan.column_words) : 0;
  Word word = 0;

take_table:
  for (ap_uint<9> entry = 0; entry < entries; entry++) {
#pragma HLS PIPELINE II=1
    word = entry % TILE == 0 ? constants.read() : Word(word >> 8);
  copy_entry:
    for (int lane = 0; lane < TILE; lane++) tables[lane][entry] = word.range(7, 0);
  }
take_columns:
  for (ap_uint<9> i = 0; i < records; i++) {
#pragma HLS PIPELINE II=1
    word = constants.read();
  copy_records:
    for (int lane = 0; lane < TILE; lane++) {
      const ap_uint<64> record = word.range(64 * (lane % 2) + 63, 64 * (lane % 2));
      const ap_uint<5> at = i / (TILE / 2);
      if (lane / 2 == i % (TILE / 2)) keep_column(record, biases[lane][at], multipliers[lane][at], shifts[lane][at]);
    }
  }

  const ap_uint<5> step = plan.is_wide ? WIDE_COLUMNS : TILE;
  const ap_uint<5> final_columns = job.n - (plan.pixel_words - 1) * step;
  const ap_uint<40> count = plan.pixels * plan.pixel_words;
  ap_uint<15> index = 0;
  Sums sums = {};

finish_words:
  for (ap_uint<40> i = 0; i < count; i++) {
#pragma HLS PIPELINE II=1 style=flp
    // Only the first lanes take partial sums and give int32, so a wide job's columns move down to them.
  move_down:
    for (int lane = 0; lane < TILE - WIDE_COLUMNS; lane++) sums.column[lane] = sums.column[lane + WIDE_COLUMNS];
    if (!plan.is_wide || index % (TILE / WIDE_COLUMNS) == 0) sums = by_pixel.read();
    const Word added = job.adds_sums || job.adds_residual || job.multiplies_side ? side.read() : Word(0);
    const ap_uint<5> column_word = job.has_negative_scales ? ap_uint<5>(2 * index) : ap_uint<5>(index);
    Word bytes = 0, integers = 0;

  lanes:
    for (int lane = 0; lane < TILE; lane++) {
      const bool is_wide_lane = lane < WIDE_COLUMNS;
      const int low = 32 * (lane % WIDE_COLUMNS);
      const uint32_t partial = is_wide_lane && job.adds_sums ? uint32_t(added.range(low + 31, low)) : 0;
      const Byte side_centred = widened(byte_of(added, lane), job.side_signed) - widened(job.side_zero_point, job.side_signed);
      const ap_int<10> centred = Byte(sums.column[lane]) - widened(job.padding_byte, job.a_signed);
      const int32_t sum = job.multiplies_side ? int32_t(centred * side_centred) : int32_t(partial + sums.column[lane]);
      const Scaled value = scaled(sum, column_word, biases[lane], multipliers[lane], shifts[lane], job);
      const uint8_t byte = with_residual(value.byte, side_centred, job);
      bytes.range(8 * lane + 7, 8 * lane) = job.has_table ? tables[lane][byte] : byte;
      if (is_wide_lane) integers.range(low + 31, low) = value.integer;
    }

    const bool ends_pixel = index == plan.pixel_words - 1;
    const ap_uint<5> columns_here = ends_pixel ? final_columns : step;
    parts.write({job.out_bytes ? bytes : integers, job.out_bytes ? columns_here : ap_uint<5>(4 * columns_here)});
    index = ends_pixel ? ap_uint<15>(0) : ap_uint<15>(index + 1);
  }
}

}  // namespace matmul_stages
}  // namespace mmul
