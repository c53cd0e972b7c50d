"""Layer jobs built straight from their format, without the driver, and the sums that they must form."""

from dataclasses import dataclass

import numpy as np

from pynq_mmul.hardware.jobs.matmul import TILE
from tests.ip.bench import CONFIG
from tests.reference import random_matrix

ENGINES = CONFIG.engines
STRIP = ENGINES.matmul_columns


@dataclass
class Windows:
    """Images of (count, height, width, channels), and how they are seen. Pairs are (rows, columns)."""

    images: np.ndarray
    kernel: tuple = (1, 1)
    stride: tuple = (1, 1)
    dilation: tuple = (1, 1)
    padding: tuple = (0, 0)  # on both sides
    padding_value: int = 0

    @property
    def span(self):
        return (np.array(self.kernel) - 1) * self.dilation + 1

    @property
    def out_size(self):
        return (self.images.shape[1:3] + 2 * np.array(self.padding) - self.span) // self.stride + 1

    def taps(self):
        """What each tap sees: (kernel rows, kernel columns, count, out height, out width, channels)."""
        edges = (0, 0), (self.padding[0],) * 2, (self.padding[1],) * 2, (0, 0)
        padded = np.pad(self.images.astype(np.int64), edges, constant_values=self.padding_value)
        seen = np.lib.stride_tricks.sliding_window_view(padded, self.span, (1, 2))
        seen = seen[:, :: self.stride[0], :: self.stride[1], :, :: self.dilation[0], :: self.dilation[1]]
        return seen.transpose(4, 5, 0, 1, 2, 3)

    def fields(self):
        count, height, width, channels = self.images.shape
        pieces = channels // TILE
        pitch = -(-width * channels // ENGINES.stream_bytes) * ENGINES.stream_bytes // TILE
        return {
            "in_bytes": self.images.size,
            "a_signed": self.images.dtype == np.int8,
            "padding_byte": self.padding_value % 256,
            "images": count,
            "rows": count * height,
            "row_bytes": width * channels,
            "image_size": height * pitch,
            "pixels": self.out_size.prod(),
            "out_width": self.out_size[1],
            "top_padding": self.padding[0] * pitch,
            "y_taps": self.kernel[0],
            "y_stride": self.stride[0] * pitch,
            "y_dilation": self.dilation[0] * pitch,
            "y_span": self.span[0] * pitch,
            "left_padding": self.padding[1] * pieces,
            "x_taps": self.kernel[1],
            "x_stride": self.stride[1] * pieces,
            "x_dilation": self.dilation[1] * pieces,
            "run_pieces": pieces,
        }


@dataclass
class Sums:
    """A job up to its sums."""

    fields: dict
    image: bytes
    tiles: np.ndarray
    values: np.ndarray  # with the columns last


def convolution(rng, windows, columns):
    weights = _random_weights(rng, (*windows.kernel, windows.images.shape[3], columns))
    fields = windows.fields()
    if windows.dilation[1] == 1 and rng.integers(2):  # a row's taps lie together, and may be one run
        fields |= {"x_taps": 1, "run_pieces": fields["x_taps"] * fields["run_pieces"]}
    sums = np.einsum("yxbhwc,yxcn->bhwn", windows.taps(), weights)
    return _with_matrix(fields, windows, weights.reshape(-1, columns), sums)


def depthwise(rng, windows):
    """Each strip of columns reads the channels of the same numbers."""
    channels = windows.images.shape[3]
    weights = _random_weights(rng, (*windows.kernel, channels))
    is_own = np.arange(STRIP)[:, None] == np.arange(channels) % STRIP
    matrix = (weights[:, :, None] * is_own).reshape(-1, channels)
    sums = np.einsum("yxbhwc,yxc->bhwc", windows.taps(), weights)
    return _with_matrix(windows.fields() | _OWN_CHANNELS, windows, matrix, sums)


def pooling(windows, takes_max):
    fields = windows.fields() | _OWN_CHANNELS | {"one_tile": 1, "takes_max": takes_max}
    sums = (np.max if takes_max else np.sum)(windows.taps(), (0, 1))
    return _with_matrix(fields, windows, np.eye(STRIP, dtype=np.uint8), sums)


def spread_depthwise(rng, windows):
    """A tile takes 16 channels of several taps. With 32 columns, a window gives a pair of pixels."""
    (rows, taps), channels = windows.kernel, windows.images.shape[3]
    weights = _random_weights(rng, (rows, taps, channels))
    per_window, strips, (out_height, out_width) = STRIP // TILE, channels // TILE, windows.out_size
    run = taps + (per_window - 1) * windows.stride[1]
    diagonals = np.zeros((strips, per_window, rows, run, TILE), weights.dtype)
    for strip, pixel in np.ndindex(strips, per_window):
        first = pixel * windows.stride[1]
        own = weights[..., TILE * strip : TILE * (strip + 1)]
        diagonals[strip, (pixel + strip) % per_window, :, first : first + taps] = own

    fields = windows.fields() | {"spreads": 1, "x_taps": 1, "run_pieces": run, "x_per_strip": 1}
    fields |= {"b_diagonals": 1, "b_signed": weights.dtype == np.int8, "k_step": 1, "n_step": rows * run}
    fields |= {"n": per_window * channels, "pairs": per_window == 2, "odd_width": out_width % per_window}
    fields["out_width"] = -(-out_width // per_window)
    fields["pixels"] = out_height * fields["out_width"]
    fields["x_stride"] *= per_window
    tiles = np.pad(diagonals.view(np.uint8).ravel(), (0, -diagonals.size % TILE**2)).reshape(-1, TILE, TILE)
    sums = np.einsum("yxbhwc,yxc->bhwc", windows.taps(), weights)
    return Sums(fields, windows.images.tobytes(), tiles, sums)


def global_pooling(images, takes_max):
    """Each 16 channels count as an output pixel, and each row of the image is a block of those."""
    count, height, width, channels = images.shape
    pieces, windows = channels // TILE, Windows(images, kernel=(1, width))
    fields = windows.fields() | {"pools": 1, "one_tile": 1, "takes_max": takes_max, "run_pieces": 1}
    fields |= {"block": pieces, "out_width": pieces, "pixels": height * pieces, "x_stride": 1}
    identities = 1
    if not takes_max:
        fields |= {"spreads": 1, "x_taps": 1, "run_pieces": width}
        identities = ENGINES.matmul_depth // TILE
    sums = (np.max if takes_max else np.sum)(images.astype(np.int64), (1, 2)).reshape(count, pieces, TILE)
    return _with_matrix(fields, windows, np.tile(np.eye(TILE, dtype=np.uint8), (identities, 1)), sums)


def repeated(pixels, times):
    """Each image is one pixel, which every window sees."""
    windows = Windows(pixels[:, None, None])
    fields = windows.fields() | _OWN_CHANNELS | {"one_tile": 1, "pixels": times, "y_stride": 0}
    sums = np.repeat(pixels[:, None].astype(np.int64), times, 1)
    return _with_matrix(fields, windows, np.eye(STRIP, dtype=np.uint8), sums)


_OWN_CHANNELS = {"run_pieces": STRIP // TILE, "x_per_strip": STRIP // TILE}


def _random_weights(rng, shape):
    return random_matrix(rng, shape, rng.choice([np.int8, np.uint8]))


def _with_matrix(fields, windows, matrix, sums):
    """The tiles of each 16 columns lie together."""
    k_tiles = len(matrix) // TILE
    padded = np.pad(matrix.view(np.uint8), ((0, 0), (0, -matrix.shape[1] % TILE)))
    tiles = padded.reshape(k_tiles, TILE, -1, TILE).transpose(2, 0, 1, 3).reshape(-1, TILE, TILE)
    weights = {"n": sums.shape[-1], "b_signed": matrix.dtype == np.int8, "k_step": 1, "n_step": k_tiles}
    return Sums(fields | weights, windows.images.tobytes(), tiles, sums)
