/* verilator lint_off UNUSEDPARAM */
package mmul_matmul_pkg;
  // Each cycle, PUMPS pixels of DEPTH bytes meet a tile of DEPTH x COLUMNS weights.
  localparam int DEPTH = mmul_pkg::MATMUL_DEPTH;
  localparam int COLUMNS = mmul_pkg::MATMUL_COLUMNS;
  localparam int PUMPS = mmul_pkg::MATMUL_PUMPS;
  localparam int BYTES = mmul_pkg::STREAM_BYTES;

  // A simulator passes quickly over the array and the lanes while they idle, if their registers hold still.
  // On a chip, those enables would only cost control sets and wires. A test runs without them too.
`ifdef SYNTHESIS
  localparam bit ALWAYS_ENABLED = 1;
`elsif MMUL_ALWAYS_ENABLED
  localparam bit ALWAYS_ENABLED = 1;
`else
  localparam bit ALWAYS_ENABLED = 0;
`endif

  // The sizes in units of 16: pieces of the image, and the tiles of the weight store.
  localparam int DEPTH_PIECES = DEPTH / 16;
  localparam int COLUMN_PIECES = COLUMNS / 16;
  localparam int WORD_PIECES = BYTES / 16;
  localparam int IMAGE_PIECES = mmul_pkg::MATMUL_IMAGE_BYTES / 16;
  localparam int STORED_TILES = DEPTH_PIECES * COLUMN_PIECES;

  // A sum is back in its memory four cycles after it was read.
  localparam int MIN_PERIOD = 4;
  localparam int LOAD_CYCLES = STORED_TILES > MIN_PERIOD ? STORED_TILES : MIN_PERIOD;
  // The columns of a word whose sums come or go as int32.
  localparam int WIDE_COLUMNS = BYTES / 4;

  localparam int IMAGE_BITS = $clog2(IMAGE_PIECES);
  localparam int TILE_BITS = $clog2(mmul_pkg::MATMUL_B_TILES);
  localparam int ROW_BITS = TILE_BITS + 4;  // of a row of a stored tile
  localparam int SUM_BITS = $clog2(mmul_pkg::MATMUL_SUM_WORDS);
  localparam int POSITION_BITS = 30;  // of a count of pieces, which may wrap round
  localparam int POINT_BITS = 18 + POSITION_BITS;

  // A block's pixels share each tile of weights. Its positions count from the job's first piece.
  typedef struct packed {
    logic [5:0]               last_pixel;
    logic [POSITION_BITS-1:0] needs;        // the image up to here
    logic [POSITION_BITS-1:0] frees;        // when it is done
    logic [IMAGE_BITS-1:0]    image_start;
    logic [TILE_BITS-1:0]     b_base;
    logic                     starts_sums;  // both are set, unless the job pools
    logic                     ends_sums;
    logic                     is_last;
  } block_t;

  // The top left corner of a window, or what a tap adds to that. Both may be negative.
  typedef struct packed {
    logic [17:0]              x;
    logic [POSITION_BITS-1:0] y;
  } point_t;

  // One tile of weights, and the part of each window that meets it.
  typedef struct packed {
    point_t                   tap;
    logic [3:0]               pieces;       // that lie in the run; the others' weights count as zero
    logic [ROW_BITS-1:0]      b_address;    // of the strip
    logic                     loads;
    logic                     starts_sums;
    logic                     ends_sums;
    logic                     ends_block;
    logic [4:0]               last_but_one;  // of its cycles
    logic [5:0]               last_pixel;
    logic [POSITION_BITS-1:0] frees;
    logic [IMAGE_BITS-1:0]    image_start;
    logic                     is_last;
  } tile_t;

  // Travels beside the pixels of one cycle.
  typedef struct packed {
    logic       valid;
    logic [4:0] index;  // in the block
    logic       starts_sums;
    logic       ends_sums;
    logic       ends_tile;
    logic       ends_block;
    logic       is_odd;  // the block's last pixel is the second of a pair
    logic       is_last;
  } tag_t;

  // The fields of a job that the lanes use.
  typedef struct packed {
    logic        multiplies_side;
    logic [8:0]  input_offset;  // minus the zero point of a sum that the side multiplies
    logic        has_columns;
    logic        has_negative_scales;
    logic [4:0]  shift;
    logic        rounds;
    logic [31:0] zero_point;
    logic        out_signed;
    logic [25:0] multiplier;
    logic [25:0] side_multiplier;
    logic        side_signed;
    logic [7:0]  side_zero_point;
    logic        total_signed;
    logic [7:0]  total_zero_point;
    logic        has_table;
  } epilogue_t;
endpackage
/* verilator lint_on UNUSEDPARAM */
