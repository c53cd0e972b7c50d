"""What follows a layer job's sums: its fields and tiles, and its results in Python's own integers."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from pynq_mmul.hardware.jobs.matmul import COLUMN, RESIDUAL_BITS, TABLE_TILES, TILE
from tests.ip.bench import CONFIG
from tests.reference import random_matrix

BYTES = [np.int8, np.uint8]
nearest_even = np.vectorize(round, [object])


@dataclass
class Epilogue:
    fields: dict
    tiles: np.ndarray  # the table's, and then the columns'
    side: bytes
    results: np.ndarray


def random_epilogue(rng, sums, input_zero_point, side=None, out_bytes=True):
    """`side` is what that stream brings: "sums", "factors", "residual" or nothing."""
    fields, side_values, sums = {"out_bytes": out_bytes}, np.zeros(0), sums.astype(object)
    if side == "sums":
        side_values = rng.integers(-9999, 9999, sums.shape, np.int32)
        sums = sums + side_values
        fields["adds_sums"] = 1
    if side == "factors":
        side_values = random_matrix(rng, sums.shape, rng.choice(BYTES))
        side_zero_point = int(random_matrix(rng, (), side_values.dtype))
        sums = (sums - input_zero_point) * (side_values.astype(object) - side_zero_point)
        fields |= {"multiplies_side": 1} | _quantiser("side", side_values.dtype, side_zero_point)

    word_columns = CONFIG.engines.matmul_columns
    if side == "sums" or not out_bytes:
        word_columns = CONFIG.engines.stream_bytes // 4
    dtype = rng.choice(BYTES) if out_bytes else np.int32
    zero_point = int(random_matrix(rng, (), rng.choice(BYTES) if dtype == np.int32 else dtype))
    spread = int(np.abs(sums).max()) + 1
    bias = rng.integers(-spread, spread, sums.shape[-1]).astype(object)
    records, scaled = _scale(rng, sums, bias, spread)
    tiles = _column_tiles(records, word_columns)
    if rng.integers(2):
        records, negative = _scale(rng, sums, bias, spread)
        scaled = np.where(sums + bias < 0, negative, scaled)
        tiles = np.stack([tiles, _column_tiles(records, word_columns)], 1).reshape(-1, TILE, TILE)
        fields["has_negative_scales"] = 1
    results = _saturated(scaled + zero_point, dtype)
    fields |= {"has_columns": 1, "rounds": 1, "zero_point": zero_point % 2**32}
    fields["out_signed"] = dtype != np.uint8

    if side == "residual":
        side_values = random_matrix(rng, sums.shape, rng.choice(BYTES))
        added, results = _add_residual(rng, results.astype(object) - zero_point, side_values)
        fields |= added
    else:
        fields |= {"multiplier": 1 << RESIDUAL_BITS} | _quantiser("total", dtype, zero_point)

    if out_bytes and rng.integers(2):
        table = random_matrix(rng, 256, np.uint8)
        table_tiles = random_matrix(rng, (TABLE_TILES, TILE, TILE), np.uint8)
        table_tiles[:, 0] = table.reshape(TABLE_TILES, TILE)
        results, tiles = table[results.view(np.uint8)], np.concatenate([table_tiles, tiles])
        fields["has_table"] = 1
    return Epilogue(fields | {"side_bytes": side_values.nbytes}, tiles, side_values.tobytes(), results)


def _scale(rng, sums, bias, spread):
    """Each column's record, and the sums after it. Most of them then fit a byte."""
    columns = len(bias)
    multiplier = rng.integers(-(2**24), 2**24, columns).astype(object)
    shift = (spread.bit_length() + rng.integers(16, 19, columns)).astype(object)
    scale = [Fraction(m, 2**s) for m, s in zip(multiplier, shift, strict=True)]
    records = [
        COLUMN.pack(bias_low=b % 2**32, bias_high=b < 0, multiplier=m % 2**25, shift=s)
        for b, m, s in zip(bias, multiplier, shift, strict=True)
    ]
    return np.array(records, np.uint32), nearest_even((sums + bias) * scale)


def _column_tiles(records, word_columns):
    """A tile begins with the records of one word of columns."""
    words = np.pad(records, ((0, -len(records) % word_columns), (0, 0))).reshape(-1, 2 * word_columns)
    tiles = np.pad(words, ((0, 0), (0, TILE * TILE // 4 - 2 * word_columns)))
    return tiles.view(np.uint8).reshape(-1, TILE, TILE)


def _add_residual(rng, centred, residual):
    dtype = rng.choice(BYTES)
    side_zero_point, zero_point = (int(random_matrix(rng, (), kind)) for kind in (residual.dtype, dtype))
    ours, theirs = map(int, rng.integers(1 << RESIDUAL_BITS, size=2))
    mixed = centred * ours + (residual.astype(object) - side_zero_point) * theirs
    fields = {"adds_residual": 1, "multiplier": ours, "side_multiplier": theirs}
    fields |= _quantiser("side", residual.dtype, side_zero_point) | _quantiser("total", dtype, zero_point)
    return fields, _saturated(nearest_even(mixed * Fraction(1, 2**RESIDUAL_BITS)) + zero_point, dtype)


def _quantiser(name, dtype, zero_point):
    return {f"{name}_signed": dtype == np.int8, f"{name}_zero_point": zero_point % 256}


def _saturated(values, dtype):
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
