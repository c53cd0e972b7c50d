// The order in which pixels meet tiles, and the buffer from which their windows are read.
#include "matmul_stages.h"

namespace mmul {
namespace matmul_stages {
namespace {

// Steps from one window's corner to the next.
struct Corner {
  ap_uint<16> column = 0;
  Offset x = 0;
  Position y = 0;

  void advance(const LayerJob &job) {
#pragma HLS INLINE
    const bool ends_row = column == ap_uint<16>(job.out_width - 1);
    x = ends_row ? Offset(-int32_t(job.left_padding)) : Offset(x + job.x_stride);
    y = ends_row ? Position(y + job.y_stride) : y;
    column = ends_row ? ap_uint<16>(0) : ap_uint<16>(column + 1);
  }
};

using Place = ap_uint<16>;  // of a piece in the image's ring
using Bank = ap_uint<2>;

// Chooses the bank of each place. The pieces of a pixel lie `step` apart, so their places differ in the bits from
// the step's lowest one up. A bank is the exclusive or of those bits and the lowest, so no two pieces share one.
class Banks {
 public:
  explicit Banks(Place step) : bits_((Place(step & Place(-step)) * (PIECES - 1) | (PIECES - 1)) % IMAGE_PIECES) {}

  Bank of(Place place) const {
#pragma HLS INLINE
    constexpr int BANK_BITS = PIECES / 2;
    static_assert(PIECES == 1 << BANK_BITS, "there are two banks or four");
    const Place chosen = place & bits_;
    Bank bank = 0;
  fold_bits:
    for (int low = 0; low < 16; low += BANK_BITS) bank = bank ^ Bank(chosen.range(low + BANK_BITS - 1, low));
    return bank;
  }

 private:
  Place bits_;
};

Place row_of(Place place) {
#pragma HLS INLINE
  return place % IMAGE_PIECES / PIECES;
}

// The pieces at `places`, with one read of each bank.
Pixel gather(const Word ring[PIECES][IMAGE_PIECES / PIECES], const Banks &banks, const Place places[PIECES]) {
#pragma HLS INLINE
  Word fetched[PIECES];
#pragma HLS ARRAY_PARTITION variable=fetched type=complete
fetch_banks:
  for (int bank = 0; bank < PIECES; bank++) {
    Place place = places[PIECES - 1];
  find_piece:
    for (int i = PIECES - 2; i >= 0; i--) place = banks.of(places[i]) == bank ? places[i] : place;
    fetched[bank] = ring[bank][row_of(place)];
  }
  Pixel pixel;
order_pieces:
  for (int i = 0; i < PIECES; i++) pixel.piece[i] = fetched[banks.of(places[i])];
  return pixel;
}

Position at_most(Position position, Position limit) {
#pragma HLS INLINE
  return position < limit ? position : limit;
}

}  // namespace

// A block needs the image to the end of its last window, and frees it up to the next block's first.
void list_blocks(MatmulPlan plan, hls::stream<Block> &blocks) {
  const LayerJob &job = plan.job;
  const Corner first = {0, -int32_t(job.left_padding), -int32_t(job.top_padding)};
  const Position size = job.image_size;
  Corner corner = first;
  Block block;
  block.starts_sums = true;
  block.b_base = job.b_base;
  ap_uint<24> pixels_left = job.pixels;

list_pixels:
  for (ap_uint<40> left = plan.windows; left != 0; left--) {
#pragma HLS PIPELINE II=1 style=flp
    if (block.pixels == 0) {
      block.column = corner.column;
      block.x = corner.x;
      block.y = corner.y;
    }
    const bool ends_image = pixels_left == 1;
    const Position window_end = corner.y + job.y_span;
    corner.advance(job);
    if (++block.pixels == job.block || ends_image) {
      block.needs = block.image_start + at_most(window_end, size);
      block.frees = block.image_start + (ends_image ? size : at_most(corner.y, size));
      block.ends_sums = ends_image || !job.pools;
      block.is_last = left == 1;
      blocks.write(block);
      block.starts_sums = block.ends_sums;
      block.pixels = 0;
    }
    pixels_left--;
    if (ends_image) {
      corner = first;
      pixels_left = job.pixels;
      block.image_start += size;
      block.b_base += job.b_per_image;
    }
  }
}

// For each strip of columns, each tap, and each part of the tap's run.
void list_tiles(MatmulPlan plan, hls::stream<Block> &blocks, hls::stream<Tap> &taps, hls::stream<Tile> &tiles) {
  const LayerJob &job = plan.job;
  Tap tap;
  Offset x = 0, run_x = 0, strip_x = 0;
  RowAddress strip_address = 0, address = 0;
  ap_uint<16> piece = 0;
  ap_uint<13> strip = 0;
  ap_uint<8> x_tap = 0, y_tap = 0;
  bool starts_block = true, starts_window = true, is_first = true, more = plan.pixels != 0;

list_taps:
  while (more) {
// A tile takes the array at least four cycles.
#pragma HLS PIPELINE II=4 style=flp
    if (starts_block) {
      tap.block = blocks.read();
      strip_address = TILE * tap.block.b_base;
      strip_x = 0;
    }
    if (starts_window) {
      address = strip_address;
      x = run_x = strip_x;
      tap.y = 0;
    }
    const ap_uint<16> pieces_left = job.run_pieces - piece;
    const bool ends_run = pieces_left <= PIECES;
    const bool ends_row = ends_run && x_tap == job.x_taps - 1;
    const bool ends_window = ends_row && y_tap == job.y_taps - 1;
    const ap_uint<4> pieces = ends_run ? ap_uint<4>(pieces_left) : ap_uint<4>(PIECES);
    tap.x = x;
    tap.ends_block = ends_window && strip == plan.strips - 1;
    more = !(tap.ends_block && tap.block.is_last);
    taps.write(tap);
    const bool starts_sums = starts_window && tap.block.starts_sums, ends_sums = ends_window && tap.block.ends_sums;
    tiles.write({tap.block.pixels, address, pieces, is_first || !job.one_tile, starts_sums, ends_sums, !more});

    address += pieces * plan.k_rows;
    piece = ends_run ? ap_uint<16>(0) : ap_uint<16>(piece + PIECES);
    if (ends_run) {
      x_tap = ends_row ? ap_uint<8>(0) : ap_uint<8>(x_tap + 1);
      run_x = ends_row ? strip_x : Offset(run_x + job.x_dilation);
    }
    x = ends_run ? run_x : Offset(x + PIECES * plan.piece_step);
    if (ends_row) {
      y_tap = ends_window ? ap_uint<8>(0) : ap_uint<8>(y_tap + 1);
      tap.y += job.y_dilation;
    }
    if (ends_window) {
      strip = tap.ends_block ? ap_uint<13>(0) : ap_uint<13>(strip + 1);
      strip_x += job.x_per_strip;
      strip_address += plan.n_rows;
    }
    starts_block = tap.ends_block;
    starts_window = ends_window;
    is_first = false;
  }
}

void read_windows(MatmulPlan plan, Words &image, hls::stream<Tap> &taps, hls::stream<Pixel> &pixels) {
  // A ring, in banks so that a cycle can read all the pieces of a pixel.
  static Word ring[PIECES][IMAGE_PIECES / PIECES];
#pragma HLS ARRAY_PARTITION variable=ring type=complete dim=1
#pragma HLS BIND_STORAGE variable=ring type=ram_s2p impl=bram latency=2
  static_assert(IMAGE_PIECES <= 1 << 16, "a Place holds any piece of the ring");

  const LayerJob &job = plan.job;
  const Banks banks(plan.piece_step);
  Word padding = 0;
fill_padding:
  for (int i = 0; i < TILE; i++) {
#pragma HLS UNROLL
    padding.range(8 * i + 7, 8 * i) = job.padding_byte;
  }

  Settled<Position> settled_written, settled_freed;
  Position written = 0, freed = 0;
  uint32_t words_left = plan.image_words;
  Tap tap;
  tap.ends_block = true;
  Corner corner;
  PixelCount pixels_left = 0;
  bool has_tap = false, has_rows = false, has_room = true, more = plan.pixels != 0;

slide_windows:
  while (more || words_left != 0) {
#pragma HLS PIPELINE II=1 style=flp
#pragma HLS DEPENDENCE variable=ring type=inter dependent=true distance=4
#pragma HLS DEPENDENCE variable=ring type=intra dependent=false
    static_assert(Settled<Position>::ITERATIONS == 4, "the DEPENDENCE distance must be true");

    // The image is taken as it comes, so that waiting for it never holds up a block whose rows are here.
    Word word;
    if (words_left != 0 && has_room && image.read_nb(word)) {
      ring[banks.of(written)][row_of(written)] = word;
      written++;
      words_left--;
    }

    if (has_tap && has_rows) {
      const Position y = corner.y + tap.y;
      Offset xs[PIECES];
      Place places[PIECES];
#pragma HLS ARRAY_PARTITION variable=xs type=complete
#pragma HLS ARRAY_PARTITION variable=places type=complete
    place_pieces:
      for (int i = 0; i < PIECES; i++) {
        xs[i] = corner.x + tap.x + i * plan.piece_step;
        places[i] = tap.block.image_start + y + xs[i];
      }
      Pixel pixel = gather(ring, banks, places);
    pad_pieces:
      for (int i = 0; i < PIECES; i++) {
        const bool is_inside = y >= 0 && y < Position(job.image_size) && xs[i] >= 0 && xs[i] < plan.row_words;
        if (!is_inside) pixel.piece[i] = padding;
      }
      pixels.write(pixel);
      corner.advance(job);
      has_tap = --pixels_left != 0;
      if (!has_tap && tap.ends_block) {
        freed = tap.block.frees;
        more = !tap.block.is_last;
      }
    }

    // Both flags are for the next iteration. A new block waits one, until its own needs have been looked at.
    const bool is_new_block = !has_tap && tap.ends_block;
    has_rows = Position(settled_written.follow(written) - tap.block.needs) >= 0 && !is_new_block;
    has_room = Position(written - settled_freed.follow(freed)) < IMAGE_PIECES;
    if (!has_tap && more) {
      tap = taps.read();
      corner = {tap.block.column, tap.block.x, tap.block.y};
      pixels_left = tap.block.pixels;
      has_tap = true;
    }
  }
}

}  // namespace matmul_stages
}  // namespace mmul
