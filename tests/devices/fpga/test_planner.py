"""The planner's passes, each alone and with no board."""

from itertools import combinations

import numpy as np
import pytest

from pynq_mmul.devices.fpga.matmul.planner.place import Pool, place
from pynq_mmul.devices.fpga.matmul.planner.ring import LoadQueue, lay_out_ring
from pynq_mmul.devices.fpga.matmul.planner.tile import tile
from pynq_mmul.graph.epilogue import Epilogue
from pynq_mmul.graph.graph import product_graph
from pynq_mmul.hardware.config import load_config
from tests.layers import INT8, chained, places_of, random_network

SMALL = load_config("small").engines
BIASED = Epilogue(np.zeros(150, np.int32), shift=8, dtype=INT8)
GRAPHS = {
    "a product that is cut every way": lambda rng: product_graph((3, 20, 700), INT8, 150, INT8, BIASED),
    "a stack in groups": lambda rng: product_graph((90, 5, 7), INT8, 3, INT8, Epilogue()),
    "a network": lambda rng: chained(random_network(rng, [40] * 7, [1, 3]), (2, 30, 41, 3)),
}


@pytest.fixture(params=GRAPHS)
def tiling(request, rng):
    return tile(SMALL, GRAPHS[request.param](rng))


def test_tile_finishes_each_value_once_and_with_all_its_terms(tiling):
    for operation in tiling.graph.operations:
        output = operation.output
        writes = np.zeros((output.pixels, tiling.pitches[output]), int)
        for step in tiling.steps:
            if step.streams.target.base is output:
                np.add.at(writes, places_of(step.streams.target), 1)
        assert (writes == 1).all()
    macs = sum(operation.macs for operation in tiling.graph.operations)
    assert macs <= sum(step.macs for step in tiling.steps)


def test_tile_keeps_every_step_within_the_engine(tiling):
    for step in tiling.steps:
        geometry = step.geometry
        assert step.pace.block_pixels > 0
        assert geometry.window.span[0] * geometry.width * geometry.channels <= SMALL.matmul_image_bytes


def test_tile_pads_only_what_is_cut():
    whole = tile(SMALL, product_graph((20, 7), INT8, 3, INT8, Epilogue()))
    assert list(whole.pitches.values()) == [7, 3, 3]
    deep = tile(SMALL, product_graph((20, 700), INT8, 3, INT8, Epilogue()))
    assert list(deep.pitches.values())[:3] == [704, 16, 3]


def test_place_shares_memory_only_between_tensors_that_never_meet(rng):
    tiling = tile(SMALL, GRAPHS["a network"](rng))
    placement = place(tiling)
    scratch = [tensor for tensor, pool in placement.pools.items() if pool is Pool.SCRATCH]
    sizes = {tensor: tensor.pixels * tiling.pitches[tensor] * tensor.dtype.itemsize for tensor in scratch}
    uses = {tensor: [] for tensor in tiling.pitches}
    for index, step in enumerate(tiling.steps):
        for view in step.streams.views():
            uses[view.base].append(index)
    for first, second in combinations(sorted(scratch, key=placement.offsets.get), 2):
        if placement.offsets[first] + sizes[first] > placement.offsets[second]:
            assert uses[first][-1] < uses[second][0] or uses[second][-1] < uses[first][0]
    assert placement.pool_bytes[Pool.SCRATCH] < sum(sizes.values()) / 2


@pytest.mark.parametrize("spare_tiles", [0, 5, 1000])
def test_loads_come_in_time_and_overwrite_nothing_in_use(tiling, spare_tiles):
    layout = lay_out_ring(SMALL, tiling)
    queue, ring = LoadQueue(SMALL, layout, is_loaded=False), np.full(layout.span, -1)
    assert layout.span <= SMALL.matmul_b_tiles

    def load(taken):
        positions = np.arange(taken.position, taken.end)
        ring[positions % layout.span] = positions

    def holds(part):
        positions = np.array(layout.positions[part])
        return np.array_equal(ring[positions % layout.span], positions)

    for index, (step, upcoming) in enumerate(zip(tiling.steps, [*tiling.steps[1:], None], strict=True)):
        while needed := queue.take_needed(step.part):
            load(needed)
        assert holds(step.part)
        if early := queue.take_early(index, step.part, (upcoming or step).part, spare_tiles):
            load(early)
        assert holds(step.part)
