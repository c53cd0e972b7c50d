"""Makes the schedule of a call: cuts it into blocks, has each planned, and binds each to memory."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ....graph.graph import Graph, with_transposed_b
from ....graph.layers import Product
from ..buffers import buffer_of
from .binder import Binder
from .block_plan import BlockPlan, PlannedBlock, arguments_of, plan_block
from .blocks import Block, batch_blocks, product_blocks
from .engine import MatmulEngine
from .launch import Launch
from .locations import B_ARGUMENT, Location, Storage
from .planner.place import Pool
from .planner.product_cuts import b_can_stay
from .schedule import Schedule

CACHED_PLANS = 4
MAX_IN_PLACE = 8  # a program reaches 15 buffers, and needs five of its own


class _PlannedCall(NamedTuple):
    blocks: list[PlannedBlock]
    in_place: dict[int, Location]  # by position, the arguments that every block uses where they lie
    b_stays: bool


class Scheduler:
    """Makes the schedules of one graph. A `budget` is the bytes that one staged piece may take."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        self._engine, self._graph = engine, graph
        self._is_one_product = graph.is_one_product
        self._with_transposed_b = with_transposed_b(graph) if self._is_one_product else graph
        self._plan = lru_cache(CACHED_PLANS)(partial(plan_block, engine))

    def pack_weights(self, budget: int) -> None:
        """Plans a network's first block before it runs. That writes the tape, which all blocks share."""
        self._plan(batch_blocks(self._graph, budget)[0].graph, b_stays=False)

    def forget_plans(self) -> None:
        self._plan.cache_clear()

    def schedule(self, storage: Sequence[Storage], budget: int) -> Schedule:
        """`storage` is that of each input and then each output."""
        transposed = self._is_one_product and storage[B_ARGUMENT].transposed
        graph = self._with_transposed_b if transposed else self._graph
        call = self._plan_call(graph, storage, budget)
        binder = Binder(self._engine.sizes, self._pooled_memory, transposed)
        first, *later = [binder.launch(block) for block in call.blocks]
        # Weights never change, so their copy needs no syncing.
        synced = {at: location.buffer for at, location in call.in_place.items() if not storage[at].residence}
        return Schedule(
            first,
            later,
            flushed=list(synced.values()),
            invalidated=[buffer for at, buffer in synced.items() if at >= len(graph.inputs)],
            b_residence=storage[B_ARGUMENT].residence if call.b_stays else None,
        )

    def private_launch(self, budget: int) -> Launch | None:
        """The whole graph with buffers of its own, or None if it needs several blocks."""
        if self._is_one_product or len(batch_blocks(self._graph, budget)) > 1:
            return None
        (block,) = self._plan_blocks(self._graph, {}, budget, b_stays=False)
        return Binder(self._engine.sizes, self._private_memory).launch(block)

    def _plan_call(self, graph: Graph, storage: Sequence[Storage], budget: int) -> _PlannedCall:
        """Tries all arguments in place that might be. Staging one that fails may change the blocks."""
        in_place = _candidates_in_place(graph, storage)
        while True:
            b_stays = B_ARGUMENT in in_place and self._b_can_stay(storage[B_ARGUMENT])
            blocks = self._plan_blocks(graph, in_place, budget, b_stays=b_stays)
            failed = {position for block in blocks for position in in_place.keys() - block.in_place.keys()}
            if not failed:
                return _PlannedCall(blocks, in_place, b_stays)
            in_place = {position: in_place[position] for position in in_place if position not in failed}

    def _b_can_stay(self, storage: Storage) -> bool:
        operation = self._graph.operations[0]
        if not (storage.residence and isinstance(operation.layer, Product)):
            return False
        return b_can_stay(self._engine.sizes, operation.layer, operation.input.shape)

    def _plan_blocks(
        self, graph: Graph, in_place: dict[int, Location], budget: int, *, b_stays: bool
    ) -> list[PlannedBlock]:
        if self._is_one_product:
            staged = [position not in in_place for position in range(len(arguments_of(graph)))]
            blocks = product_blocks(self._engine.sizes, graph, staged, b_stays, budget)
        else:
            blocks = batch_blocks(graph, budget)
        graphs = dict.fromkeys(block.graph for block in blocks)
        plans = {smaller: self._plan(smaller, b_stays=b_stays) for smaller in graphs}
        return [_locate_block(graph, block, plans[block.graph], in_place) for block in blocks]

    def _pooled_memory(self, pool: Pool, turn: int, size: int) -> np.ndarray:
        """Two buffers take turns, so that the host can use one while the fabric uses the other."""
        return self._engine.buffers.staging(f"{pool.value} {turn % 2}", size)

    def _private_memory(self, pool: Pool, turn: int, size: int) -> np.ndarray:
        if pool is Pool.SCRATCH:  # programs run one at a time, and none needs it afterwards
            return self._pooled_memory(pool, turn, size)
        memory = self._engine.buffers.allocate(size)
        buffer_of(memory).flush()
        return memory


def _candidates_in_place(graph: Graph, storage: Sequence[Storage]) -> dict[int, Location]:
    """The arguments in DMA memory that are whole tensors, and that no other argument is a view of."""
    arguments = arguments_of(graph)
    uses = Counter(tensor.base for tensor in arguments)
    candidates: dict[int, Location] = {}
    for position, tensor in enumerate(arguments):
        location = storage[position].location
        if location and uses[tensor] == 1 and len(candidates) < MAX_IN_PLACE:
            candidates[position] = location
    return candidates


def _locate_block(graph: Graph, block: Block, plan: BlockPlan, in_place: dict[int, Location]) -> PlannedBlock:
    """Leaves out the arguments whose piece the plan cannot use as it lies."""
    wholes, pieces = arguments_of(graph), arguments_of(plan.graph)
    folded = {position for position, folding in enumerate(plan.foldings) if folding}
    located = {}
    for position in sorted(in_place.keys() - folded):
        pitch = plan.tiling.pitches[pieces[position]]
        if location := in_place[position].of_block(wholes[position], block.indices[position], pitch):
            located[position] = location
    return PlannedBlock(plan, block.indices, located)
