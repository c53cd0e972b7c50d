"""The matmul engine's two jobs. docs/registers.md gives their stream formats and limits."""

from ..layout import JobFormat, Record

TILE = 16  # B is stored as TILE x TILE bytes, and the image is addressed in pieces of TILE bytes
MAX_K = 4096  # of a plain job
BLOCK_CYCLES = 32  # a block is at most this many pixels for each one that the array takes in a cycle
COLUMN_WORDS = 32  # the most words of biases and scales in a job
TABLE_TILES = 16  # a table's 256 bytes are the first row of each
IMAGE_MARGIN_WORDS = 8  # of the image buffer, which a block's rows must leave free
MAX_POOL_PIXEL_WORDS = 32  # the most words in a pixel of a job that pools its results
RESIDUAL_BITS = 20  # the fraction of the two multipliers of a residual addition

# A plain product, which fits the argument registers.
MATMUL = JobFormat(
    "matmul",
    opcode=1,
    words=(
        {"m": 24},
        {"k": 13, "n": 16},
        {
            "shift": 5,
            "a_signed": 1,
            "b_signed": 1,
            "out_bytes": 1,
            "out_signed": 1,
            "load_b": 1,
            "b_transposed": 1,
            "b_base": 16,
        },
    ),
)

# A convolution over a batch of images, with all that follows its sums. Meanwhile, it may load tiles for
# a later job. A product is the case of an image that is one pixel wide.
# The x and y of a pixel both count pieces of the image as it is stored, with each row padded to whole words.
LAYER = JobFormat(
    "layer",
    opcode=3,
    words=(
        {"in_bytes": 32},
        {"side_bytes": 32},
        {"weight_bytes": 32},
        {"rows": 24, "padding_byte": 8},  # of all the images
        {"row_bytes": 17, "block": 7, "y_taps": 8},
        {"pixels": 24, "x_taps": 8},  # the output of one image; with none, the job only loads
        {"image_size": 28, "a_signed": 1, "b_signed": 1, "b_transposed": 1, "load_b": 1},
        {"top_padding": 24, "shift": 5, "out_bytes": 1, "out_signed": 1, "rounds": 1},
        {"y_stride": 20, "block_words": 12},
        {
            "y_dilation": 20,
            "has_columns": 1,
            "has_table": 1,
            "takes_max": 1,
            "one_tile": 1,
            "adds_sums": 1,
            "adds_residual": 1,
            "side_signed": 1,
            "total_signed": 1,
            "multiplies_side": 1,  # a sum becomes (sum - padding_byte) * (side byte - side_zero_point)
            "has_negative_scales": 1,  # each word of columns has a second, whose scales negative sums take
            "b_diagonals": 1,  # each row of a stored tile stands for a diagonal tile, and steps count rows
            "spreads": 1,  # the pieces of a run lie x_dilation apart
        },
        {
            "y_span": 20,
            "total_zero_point": 8,
            "pools": 1,  # the blocks of an image add up to one block. It needs one_tile, and one strip
            "pairs": 1,  # of 32 columns, a window gives two pixels of n / 2 channels; see matmul-engine.md
            "odd_width": 1,  # with pairs, the last window of each row gives only its first pixel
        },
        {"images": 16, "out_width": 16},
        {"left_padding": 16, "x_stride": 16},
        {"x_dilation": 16, "x_per_strip": 16},
        {"run_pieces": 16, "n": 16},
        {"k_step": 16, "n_step": 16},
        {"b_base": 16, "b_per_image": 16},
        {"load_rows": 24, "side_zero_point": 8},
        {"load_row_bytes": 16, "load_matrix_rows": 16},
        {"load_base": 16, "epilogue_base": 16},
        {"zero_point": 32},
        {"multiplier": 26},
        {
            "side_multiplier": 26,
            "max_pool_size": 2,  # 2 or 3: only the maxima of such squares of bytes leave, with a stride of 2
            "max_pool_top": 1,  # the first window begins one row above the results
            "max_pool_left": 1,
            "max_pool_signed": 1,
        },
    ),
)

# What a column's sums get: (sum + bias) * multiplier >> shift. The bias has 33 bits, and it and the
# multiplier are signed.
COLUMN = Record("column", words=({"bias_low": 32}, {"bias_high": 1, "multiplier": 25, "shift": 6}))
