"""Works out the fields of one layer job, and the tiles that hold its biases, scales and table."""

from typing import NamedTuple

import numpy as np

from ....graph.epilogue import INT32, Epilogue
from ....graph.layers import POINTWISE, Window
from ....hardware.config import Engines
from ....hardware.jobs.matmul import (
    COLUMN,
    COLUMN_WORDS,
    RESIDUAL_BITS,
    TABLE_TILES,
    TILE,
)

Fields = dict[str, int]

MIN_TILE_CYCLES = 4
STEP_CYCLES = 250  # the gap between two jobs, and the engine's pipeline
MAX_CYCLES_PER_JOB = 1 << 18  # bounds the time to notice a fault or Ctrl-C
MAX_BYTES_PER_JOB = 8 << 20  # of its image, and of its output


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


def even_ranges(length: int, longest: int, unit: int = TILE) -> list[range]:
    """The fewest pieces, of whole units and about equally long, so that no job is mostly overhead."""
    if length <= longest:
        return [range(length)]
    longest = max(unit, longest // unit * unit)
    step = round_up(ceil_div(length, ceil_div(length, longest)), unit)
    return [range(start, min(start + step, length)) for start in range(0, length, step)]


def load_cycles(engines: Engines) -> int:
    """To put a tile of weights in the array. A block of fewer pixels takes as long."""
    return max(MIN_TILE_CYCLES, engines.matmul_depth * engines.matmul_columns // TILE**2)


def max_depth(engines: Engines) -> int:
    """The longest rows of which the image buffer holds two blocks that keep the array busy."""
    return engines.matmul_image_bytes // (2 * load_cycles(engines) * engines.matmul_pumps)


def max_columns(engines: Engines, has_columns: bool, is_wide: bool) -> int:
    """Of a job. With `is_wide`, its sums come in or go out as int32."""
    columns = engines.matmul_sum_words // (2 * load_cycles(engines)) * engines.matmul_columns
    return min(columns, COLUMN_WORDS * word_columns(engines, is_wide)) if has_columns else columns


def tiles_per_word(engines: Engines) -> int:
    """The tiles that a word of the weight stream reaches across."""
    return engines.stream_bytes // TILE


def matrix_tiles(rows: int, columns: int) -> int:
    return ceil_div(rows, TILE) * ceil_div(columns, TILE)


def word_columns(engines: Engines, is_wide: bool) -> int:
    """The columns whose sums are finished in one cycle."""
    return engines.stream_bytes // INT32.itemsize if is_wide else engines.matmul_columns


class Geometry(NamedTuple):
    """A job's images as they arrive, and the windows that it reads from them.

    A product's A is an image that is one pixel wide, with any number of channels. In other images they are a
    multiple of 16. Only the top and left of the window's padding count.
    """

    images: int
    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    columns: int
    window: Window = POINTWISE
    is_diagonal: bool = False  # each strip of columns reads only the channels of the same numbers


def window_runs(engines: Engines, g: Geometry) -> tuple[int, int]:
    """How many runs of contiguous pieces a row of the window has, and the pieces in each."""
    pieces, taps = ceil_div(g.channels, TILE), g.window.kernel[1]
    if g.is_diagonal:
        return taps, engines.matmul_columns // TILE
    return (1, taps * pieces) if g.window.dilation[1] == 1 else (taps, pieces)


def window_fields(engines: Engines, g: Geometry, block: int) -> Fields:
    """Distances in the image count pieces of 16 bytes, with each row padded to whole words."""
    pieces, row_bytes = ceil_div(g.channels, TILE), g.width * g.channels
    pitch = round_up(row_bytes, engines.stream_bytes) // TILE
    x_taps, run = window_runs(engines, g)
    return {
        "in_bytes": g.images * g.height * row_bytes,
        "images": g.images,
        "rows": g.images * g.height,
        "row_bytes": row_bytes,
        "image_size": g.height * pitch,
        "pixels": g.out_height * g.out_width,
        "out_width": g.out_width,
        "n": g.columns,
        "block": block,
        "block_words": ceil_div(block, engines.matmul_pumps) * ceil_div(g.columns, engines.matmul_columns),
        "top_padding": g.window.padding[0] * pitch,
        "y_taps": g.window.kernel[0],
        "y_stride": g.window.stride[0] * pitch,
        "y_dilation": g.window.dilation[0] * pitch,
        "y_span": g.window.span[0] * pitch,
        "left_padding": g.window.padding[1] * pieces,
        "x_taps": x_taps,
        "x_stride": g.window.stride[1] * pieces,
        "x_dilation": g.window.dilation[1] * pieces,
        "x_per_strip": run if g.is_diagonal else 0,
        "run_pieces": run,
    }


def load_fields(matrices: np.ndarray, base: int) -> Fields:
    """To load a stack of matrices into the tiles from `base` on, row by row."""
    count, rows, row_bytes = matrices.shape
    return {
        "weight_bytes": matrices.size,
        "load_rows": count * rows,
        "load_row_bytes": row_bytes,
        "load_matrix_rows": rows,
        "load_base": base,
    }


def load_words(engines: Engines, matrices: np.ndarray) -> int:
    """What loading them takes, at a word a cycle."""
    return matrices.shape[0] * matrices.shape[1] * ceil_div(matrices.shape[2], engines.stream_bytes)


def as_tape(engines: Engines, tiles: np.ndarray) -> np.ndarray:
    """Tiles as matrices that are one word wide, so that any run of those loads at the full rate."""
    ways = tiles_per_word(engines)
    if spare := -len(tiles) % ways:
        tiles = np.concatenate([tiles, np.zeros((spare, TILE, TILE), np.uint8)])
    words = len(tiles) // ways
    return tiles.reshape(words, ways, TILE, TILE).swapaxes(1, 2).reshape(words, TILE, ways * TILE)


def epilogue_fields(epilogue: Epilogue) -> Fields:
    """Without a residual, the result passes that stage with a multiplier of one."""
    is_signed = epilogue.dtype.kind == "i"
    fields = {
        "shift": epilogue.shift,
        "rounds": epilogue.scale is not None,
        "has_columns": epilogue.has_columns,
        "has_table": epilogue.table is not None,
        "out_bytes": epilogue.dtype != INT32,
        "out_signed": is_signed,
        "zero_point": epilogue.zero_point % 2**32,
        "multiplier": 1 << RESIDUAL_BITS,
        "total_signed": is_signed,
        "total_zero_point": epilogue.zero_point % 256,
    }
    if add := epilogue.residual:
        fields |= {
            "adds_residual": True,
            "multiplier": add.multiplier,
            "side_multiplier": add.input_multiplier,
            "side_signed": add.input_dtype.kind == "i",
            "side_zero_point": add.input_zero_point % 256,
            "total_signed": add.dtype.kind == "i",
            "total_zero_point": add.zero_point % 256,
        }
    return fields


def epilogue_tile_count(engines: Engines, epilogue: Epilogue, columns: int, is_wide: bool) -> int:
    table_tiles = 0 if epilogue.table is None else TABLE_TILES
    column_tiles = ceil_div(columns, word_columns(engines, is_wide)) if epilogue.has_columns else 0
    return table_tiles + column_tiles


def epilogue_tiles(engines: Engines, epilogue: Epilogue, columns: int, is_wide: bool) -> np.ndarray:
    """The table, and then the columns. The bias may have 33 bits, and may end before the last columns."""
    tiles = np.zeros((epilogue_tile_count(engines, epilogue, columns, is_wide), TILE, TILE), np.uint8)
    column_tiles = tiles
    if epilogue.table is not None:
        tiles[:TABLE_TILES, 0] = epilogue.table.view(np.uint8).reshape(-1, TILE)
        column_tiles = tiles[TABLE_TILES:]
    if epilogue.has_columns:  # a tile begins with the records of one word of columns
        records = np.zeros((len(column_tiles), word_columns(engines, is_wide)), "<i8")
        packed = _column_records(epilogue)
        records.reshape(-1)[: len(packed)] = packed
        column_tiles.reshape(len(records), -1)[:, : records[0].nbytes] = records.view(np.uint8)
    return tiles


def _column_records(epilogue: Epilogue) -> np.ndarray:
    """A `COLUMN` record for each column, as int64."""
    multiplier, shift = (1, epilogue.shift) if epilogue.scale is None else _as_integers(epilogue.scale)
    bias = np.int64(0) if epilogue.bias is None else epilogue.bias.astype(np.int64)
    values = {"bias_low": bias, "bias_high": bias >> 32, "multiplier": multiplier, "shift": shift}
    records = np.zeros(1, np.int64)
    for name, word, low, width in COLUMN.fields():
        bits = np.asarray(values[name], np.int64) & ((1 << width) - 1)
        records = records | bits << (32 * word + low)
    return records


def _as_integers(scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`multiplier / 2**shift` is exactly the scale, unless that is so small that every result is zero."""
    fraction, exponent = np.frexp(scale)
    return (fraction * 2**24).astype(np.int64), np.minimum(24 - exponent, COLUMN.limit("shift"))
