"""The real driver on the HLS form with its processes running together, which C simulation never does.

That shows a FIFO that is too shallow, as a deadlock, and an untrue dependence, as a wrong result.
"""

from pathlib import Path

import numpy as np
import pytest

import pynq_mmul as pm
from pynq_mmul.graph.layers import AveragePool, Convolution, Elementwise, MaxPool, Multiply
from pynq_mmul.hardware.config import load_config
from pynq_mmul.hardware.sources import read_sources
from pynq_mmul.sim.board import SimulatedKria
from pynq_mmul.sim.fabric import Fabric
from pynq_mmul.sim.hls_model import compile_board, hls_board_sources
from tests.devices.checks import check_multigrid, check_product, check_sweeps, ordinary_field
from tests.layers import (
    check_broadcast_factors,
    check_depthwise_layers,
    check_global_pools,
    check_random_layers,
)

from .pragmas import rewrite

pytestmark = pytest.mark.slow

CONFIG = load_config("kv260")
MODEL = [Path(__file__).with_name(name) for name in ("dataflow.h", "hls_stream.h", "settings.cpp")]


@pytest.fixture(scope="module")
def board():
    sources = {name: rewrite(text) for name, text in hls_board_sources(CONFIG).items()}
    library = compile_board("the HLS IP with bounded FIFOs", sources | read_sources(MODEL), "-O1")
    with pm.MMulOverlay(device=open_board(library)) as dev:
        yield dev


def open_board(library):
    board = SimulatedKria("hls", CONFIG, Fabric(library, private=True))
    set_model(board)
    return board


def set_model(board, pipelines_flush=True, deepest_fifo=1 << 30, added_distance=0):
    board.fabric.library.dataflow_set(2027, pipelines_flush, deepest_fifo, added_distance)


@pytest.fixture(params=[True, False], ids=["as styled", "none flushes"])
def dev(request, board):
    set_model(board.device, pipelines_flush=request.param)
    return board


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (64, 8, 1), (70, 33, 50), (1, 700, 90), (3, 20, 600), (9, 5000, 3)]
)
def test_products(dev, rng, shape):
    for dtype in (np.int32, np.int8):
        check_product(dev, rng, shape, dtype=dtype)


@pytest.mark.parametrize("kind", [Convolution, AveragePool, MaxPool, Elementwise, Multiply])
def test_layers(dev, rng, kind):
    check_random_layers(dev, rng, kind, 12)


@pytest.mark.parametrize("check", [check_depthwise_layers, check_global_pools, check_broadcast_factors])
def test_spread_pooled_and_repeated_windows(dev, rng, check):
    check(dev, rng, 6)


@pytest.mark.parametrize("shape", [(3, 3), (9, 21), (40, 70), (14, CONFIG.engines.jacobi_width)])
def test_sweeps(dev, rng, shape):
    counts = [1, CONFIG.engines.jacobi_stages]
    check_sweeps(dev, ordinary_field(rng, shape), ordinary_field(rng, shape), counts)


@pytest.mark.parametrize("shape", [(5, 5), (33, 70), (12, CONFIG.engines.jacobi_width)])
def test_multigrid(dev, rng, shape):
    check_multigrid(dev, rng, shape)


@pytest.mark.parametrize("shape", [(7, 5), (4, CONFIG.engines.jacobi_conduction_width + 8)])
def test_conduction(dev, host, rng, shape):
    u, f, k = rng.random((3, *shape))
    ours, expected = (device.jacobi(u, f, k=k, tol=0, iterations=8).u for device in (dev, host))
    assert (ours == expected).all()


def test_a_fifo_that_is_too_shallow_is_found(board, rng):
    set_model(board.device, deepest_fifo=64)
    with pytest.raises(pm.DeviceError, match=r"(?s)deadlock.*waits to write waiting"):
        check_multigrid(board, rng, (12, 200))


def test_an_untrue_dependence_is_found(board, rng):
    set_model(board.device, added_distance=2)
    with pytest.raises(AssertionError):
        check_sweeps(board, ordinary_field(rng, (9, 21)), ordinary_field(rng, (9, 21)), [1])
