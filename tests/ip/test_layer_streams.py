"""The matmul engine's layer job at its ports, where each of four streams keeps its own pace."""

from dataclasses import dataclass, replace

import cocotb
import numpy as np
import pytest
from cocotb.triggers import ClockCycles

from pynq_mmul.hardware.jobs.matmul import LAYER, TILE
from pynq_mmul.hardware.registers import Error
from tests.ip.bench import PACES, SequencedBench, run_on_ip
from tests.ip.layer_epilogue import BYTES, random_epilogue
from tests.ip.layer_jobs import (
    ENGINES,
    STRIP,
    Windows,
    convolution,
    depthwise,
    global_pooling,
    pooling,
    repeated,
    spread_depthwise,
)
from tests.reference import random_matrix

rng = np.random.default_rng(2027)
timed_test = cocotb.test(timeout_time=2, timeout_unit="ms")


def test_layer_streams(tmp_path):
    run_on_ip(__name__, tmp_path)


@pytest.mark.slow
def test_layer_streams_with_wide_words_and_two_clocks(tmp_path):
    """With the enables as synthesis has them, which no other simulation does."""
    run_on_ip(__name__, tmp_path, "kv260-matmul", ["-DMMUL_ALWAYS_ENABLED"])


def random_windows(channels, largest_kernel=3, size=None, **given):
    dtype = rng.choice(BYTES)
    shape = {
        "kernel": rng.integers(1, largest_kernel + 1, 2),
        "stride": rng.integers(1, 3, 2),
        "dilation": rng.integers(1, 3, 2),
        "padding": rng.integers(0, 3, 2),
        "padding_value": int(random_matrix(rng, (), dtype)),
    }
    windows = Windows(None, **shape | given)
    size = size or (rng.integers(1, 3), *windows.span + rng.integers(3, size=2))
    windows.images = random_matrix(rng, (*size, channels), dtype)
    return windows


@dataclass
class Layer:
    fields: dict
    image: bytes
    side: bytes
    tiles: np.ndarray
    expected: np.ndarray


def finished(sums, largest_block=3, **options):
    """With a random epilogue, and blocks of a random size."""
    input_dtype = np.int8 if sums.fields["a_signed"] else np.uint8
    input_zero_point = int(np.uint8(sums.fields["padding_byte"]).view(input_dtype))
    epilogue = random_epilogue(rng, sums.values, input_zero_point, **options)
    block = sums.fields.get("block") or rng.integers(1, largest_block + 1)
    block_words = -(-block // ENGINES.matmul_pumps) * -(-sums.fields["n"] // STRIP)
    fields = sums.fields | epilogue.fields | {"block": block, "block_words": block_words}
    tiles = np.concatenate([epilogue.tiles, sums.tiles])
    return Layer(fields | {"b_base": len(epilogue.tiles)}, sums.image, epilogue.side, tiles, epilogue.results)


def max_pooled(layer, size, top, left):
    """The last window of each axis reaches the last result, and may reach one beyond it."""
    is_signed = bool(rng.integers(2))
    results = layer.expected.view(np.int8 if is_signed else np.uint8)
    padded = np.pad(results.astype(int), ((0, 0), (top, 1), (left, 1), (0, 0)), constant_values=-999)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::2, ::2]
    pool = {"max_pool_size": size, "max_pool_top": top, "max_pool_left": left, "max_pool_signed": is_signed}
    return replace(layer, fields=layer.fields | pool, expected=windows.max((4, 5)).astype(results.dtype))


def load_fields(tiles, base):
    rows = len(tiles) * TILE
    shape = {"load_rows": rows, "load_matrix_rows": rows, "load_row_bytes": TILE}
    return shape | {"weight_bytes": tiles.size, "load_base": base % ENGINES.matmul_b_tiles}


async def check_layers(bench, layers):
    """A layer's tiles load during the layer before it if both fit, and go round the end of their ring."""
    ring, base, is_loaded = ENGINES.matmul_b_tiles, -3, False
    for layer, following in zip(layers, [*layers[1:], None], strict=True):
        if not is_loaded:
            load = LAYER.pack(**load_fields(layer.tiles, base))
            assert await bench.follow(LAYER.opcode, load, weight=layer.tiles.tobytes()) == (Error.NONE, b"")
        fields = layer.fields | {
            "epilogue_base": base % ring,
            "b_base": (base + layer.fields["b_base"]) % ring,
        }
        base, weights = base + len(layer.tiles), b""
        is_loaded = following is not None and len(layer.tiles) + len(following.tiles) <= ring
        if is_loaded:
            fields, weights = fields | load_fields(following.tiles, base), following.tiles.tobytes()
        error, reply = await bench.follow(
            LAYER.opcode, LAYER.pack(**fields), layer.image, layer.side, weights
        )
        assert error == Error.NONE
        found = np.frombuffer(reply, layer.expected.dtype)
        np.testing.assert_array_equal(found, layer.expected.ravel(), str(fields))


@timed_test
@cocotb.parametrize(pace=PACES)
async def convolutions_with_each_use_of_the_side_stream(dut, pace):
    layers = [
        finished(convolution(rng, random_windows(32, 2), 21)),
        finished(convolution(rng, random_windows(16), 32), side="residual"),
        finished(convolution(rng, random_windows(16), 16), side="sums", out_bytes=bool(rng.integers(2))),
    ]
    await check_layers(await SequencedBench.start(dut, pace), layers)


@timed_test
@cocotb.parametrize(pace=[(0.5, 0), (0.2, 0.6)])
async def layers_whose_strips_read_their_own_channels(dut, pace):
    layers = [
        finished(depthwise(rng, random_windows(32, 2)), side="residual"),
        finished(pooling(random_windows(48, 2), takes_max=True)),
        finished(pooling(random_windows(16), takes_max=False), out_bytes=False),
    ]
    await check_layers(await SequencedBench.start(dut, pace), layers)


@timed_test
@cocotb.parametrize(pace=[(0, 0), (0.3, 0.5)])
async def taps_side_by_side_with_each_spacing_of_the_banks(dut, pace):
    layers = [
        finished(spread_depthwise(rng, random_windows(channels, dilation=(1, 1))), side=side)
        for channels, side in [(16, None), (32, "residual"), (48, None), (64, None)]
    ]
    await check_layers(await SequencedBench.start(dut, pace), layers)


@timed_test
@cocotb.parametrize(pace=[(0, 0), (0.3, 0.5)])
async def whole_images_are_pooled_as_they_pass(dut, pace):
    layers = [
        finished(global_pooling(random_matrix(rng, shape, rng.choice(BYTES)), takes_max))
        for shape, takes_max in [((2, 7, 5, 48), False), ((3, 4, 1, 16), False), ((2, 3, 2, 32), True)]
    ]
    await check_layers(await SequencedBench.start(dut, pace), layers)


@timed_test
@cocotb.parametrize(pace=[(0, 0), (0.3, 0.5)])
async def the_side_stream_multiplies(dut, pace):
    pointwise = {"stride": (1, 1), "padding": (0, 0)}
    layers = [
        finished(pooling(random_windows(48, 1, (2, 3, 3), **pointwise), takes_max=False), side="factors"),
        finished(repeated(random_matrix(rng, (2, 32), rng.choice(BYTES)), 7), side="factors"),
    ]
    await check_layers(await SequencedBench.start(dut, pace), layers)


if ENGINES.matmul_max_pool_words:

    @timed_test
    @cocotb.parametrize(pace=[(0, 0), (0.3, 0.5)])
    async def results_are_pooled_as_they_leave(dut, pace):
        layers = []
        for size, top, left, columns in (2, 0, 1, 16), (3, 1, 0, 80), (2, 1, 0, 64), (3, 0, 1, 32):
            shape = (2, *rng.integers(2, 7, 2))
            windows = random_windows(16, 1, shape, stride=(1, 1), padding=(0, 0))
            layers.append(max_pooled(finished(convolution(rng, windows, columns), 8), size, top, left))
        layers.insert(2, finished(convolution(rng, random_windows(16), 32)))
        await check_layers(await SequencedBench.start(dut, pace), layers)


@timed_test
@cocotb.parametrize(starved=["side", "out"])
async def a_stalled_stream_fills_every_buffer_and_loses_nothing(dut, starved):
    """In the small configuration, the image goes round its ring, and so do the sums."""
    bench = await SequencedBench.start(dut)
    windows = random_windows(16, size=(1, 40, 5), kernel=(2, 1), stride=(1, 1), padding=(1, 0))
    layer = finished(convolution(rng, windows, 16), largest_block=16, side="residual")
    stream = bench.side if starved == "side" else bench.sink
    stream.pause = True
    checking = cocotb.start_soon(check_layers(bench, [layer]))
    await ClockCycles(dut.ap_clk, 1200)
    assert not checking.done()
    stream.pause = False
    await checking
