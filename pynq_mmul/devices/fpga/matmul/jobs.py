"""The engine's limits, and a job's fields and tiles for loading weights and for its epilogue."""

import numpy as np

from ....graph.epilogue import INT32, Epilogue
from ....hardware.config import Engines
from ....hardware.jobs.matmul import (
    COLUMN,
    COLUMN_WORDS,
    IMAGE_MARGIN_WORDS,
    RESIDUAL_BITS,
    TABLE_TILES,
    TILE,
)

Fields = dict[str, int]

MIN_TILE_CYCLES = 4
STEP_CYCLES = 250  # the gap between two jobs, and the engine's pipeline
PORT_BYTES, MEMORY_BYTES = 14, 48  # what a port and the memory are expected to move in a cycle
SHORTEST_RUN = 64  # bytes; a shorter one costs the memory as much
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


def window_bytes(engines: Engines) -> int:
    """The most that one pixel's window may span."""
    return (engines.matmul_image_bytes - IMAGE_MARGIN_WORDS * engines.stream_bytes) // 2


def max_columns(engines: Engines, epilogue: Epilogue, is_wide: bool) -> int:
    """Of a job. With `is_wide`, its sums come in or go out as int32."""
    columns = engines.matmul_sum_words // (2 * load_cycles(engines)) * engines.matmul_columns
    if not epilogue.has_columns:
        return columns
    return min(columns, COLUMN_WORDS // records_per_column(epilogue) * word_columns(engines, is_wide))


def records_per_column(epilogue: Epilogue) -> int:
    """A scale for negative sums takes a second."""
    return int(epilogue.has_columns) + int(epilogue.negative_scale is not None)


def tiles_per_word(engines: Engines) -> int:
    """The tiles that a word of the weight stream reaches across."""
    return engines.stream_bytes // TILE


def matrix_tiles(rows: int, columns: int) -> int:
    return ceil_div(rows, TILE) * ceil_div(columns, TILE)


def word_columns(engines: Engines, is_wide: bool) -> int:
    """The columns whose sums are finished in one cycle."""
    return engines.stream_bytes // INT32.itemsize if is_wide else engines.matmul_columns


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
        "has_negative_scales": epilogue.negative_scale is not None,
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
    return table_tiles + ceil_div(columns, word_columns(engines, is_wide)) * records_per_column(epilogue)


def epilogue_tiles(engines: Engines, epilogue: Epilogue, columns: int, is_wide: bool) -> np.ndarray:
    """The table, and then the columns. The bias may have 33 bits, and may end before the last columns."""
    tiles = np.zeros((epilogue_tile_count(engines, epilogue, columns, is_wide), TILE, TILE), np.uint8)
    column_tiles = tiles
    if epilogue.table is not None:
        tiles[:TABLE_TILES, 0] = epilogue.table.view(np.uint8).reshape(-1, TILE)
        column_tiles = tiles[TABLE_TILES:]
    # A tile begins with the records of one word of columns. Those with the negative scales are in the next.
    scales = [epilogue.scale, epilogue.negative_scale][: records_per_column(epilogue)]
    for first, scale in enumerate(scales):
        own_tiles = column_tiles.reshape(-1, TILE * TILE)[first :: len(scales)]
        records = np.zeros((len(own_tiles), word_columns(engines, is_wide)), "<i8")
        packed = _column_records(epilogue, scale)
        records.reshape(-1)[: len(packed)] = packed
        own_tiles[:, : records[0].nbytes] = records.view(np.uint8)
    return tiles


def _column_records(epilogue: Epilogue, scale: np.ndarray | None) -> np.ndarray:
    """A `COLUMN` record for each column, as int64."""
    multiplier, shift = (1, epilogue.shift) if scale is None else _as_integers(scale)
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
