"""Makes the schedule of a call: cuts it into blocks, has each planned, and gives each plan its memory."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from ....graph.graph import Graph, with_transposed_b
from ....graph.layers import Product
from ....graph.tensor import Tensor
from ..buffers import buffer_of
from .blocks import Block, Index, batch_blocks, product_blocks
from .engine import MatmulEngine, Tape
from .folding import Folding, copy_pixels, fold_inputs
from .jobs import matrix_tiles
from .launch import CopyIn, CopyOut, Launch, ProgramsAt, TimedPrograms
from .locations import Location, Storage
from .planner.emit import Emitter, RingPlace
from .planner.place import Placement, Pool, place
from .planner.product_cuts import b_can_stay
from .planner.ring import RingLayout, lay_out_ring
from .planner.tile import Tiling, tile
from .schedule import Schedule

CACHED_PLANS = 4
CACHED_RING_PLACES = 4
MAX_IN_PLACE = 8  # a program reaches 15 buffers, and needs five of its own

Staging = Callable[[Pool, int, int], np.ndarray]  # gives DMA memory for a pool, a turn and a size


@dataclass(eq=False)
class Plan:
    """All that follows from a block's graph alone."""

    tiling: Tiling  # of the graph with its inputs folded
    foldings: list[Folding | None]
    layout: RingLayout
    tape: Tape

    @property
    def arguments(self) -> list[Tensor]:
        return [*self.tiling.graph.inputs, *self.tiling.graph.outputs]


@dataclass
class PlannedBlock:
    plan: Plan
    indices: Sequence[Index]
    in_place: dict[int, Location]  # by argument


def make_plan(engine: MatmulEngine, graph: Graph, b_stays: bool) -> Plan:
    folded, foldings = fold_inputs(graph)
    tiling = tile(engine.engines, folded, b_stays)
    staying_tiles = matrix_tiles(*graph.inputs[1].shape) if b_stays else 0
    layout = lay_out_ring(engine.engines, tiling, staying_tiles)
    # Only products and global pools are cut by the size of their tensors, so other graphs can share a tape.
    layers, reaches = [op.layer for op in graph.operations], [part.reach for part in tiling.parts]
    key: Hashable = tiling if tiling.matrices else (*layers, *foldings, *reaches)
    return Plan(tiling, foldings, layout, engine.tape(key, tiling.parts))


class Scheduler:
    """Makes the schedules of one graph."""

    def __init__(self, engine: MatmulEngine, graph: Graph) -> None:
        self._engine, self._graph = engine, graph
        self._is_one_product = graph.is_one_product
        self._transposed = with_transposed_b(graph) if self._is_one_product else graph
        self.plan = lru_cache(CACHED_PLANS)(partial(make_plan, engine))

    def schedule(self, storage: Sequence[Storage], budget: int) -> Schedule:
        """`storage` is that of each input and then each output. A staged piece takes about `budget` bytes."""
        transposed = self._is_one_product and storage[1].transposed
        graph = self._transposed if transposed else self._graph
        in_place = _candidates_in_place(graph, storage)
        while True:
            b_stays = 1 in in_place and self._b_can_stay(storage[1])
            blocks = self._plan_blocks(graph, in_place, b_stays, budget)
            usable = {
                at: where for at, where in in_place.items() if all(at in block.in_place for block in blocks)
            }
            if len(usable) == len(in_place):
                break
            in_place = usable  # the others are staged after all, which may change the blocks

        binder = Binder(self._engine, self._pooled_memory, transposed)
        first, *later = [binder.launch(block) for block in blocks]
        return Schedule(
            first,
            later,
            in_place=[where.buffer for at, where in in_place.items() if not storage[at].residence],
            written_in_place=[where.buffer for at, where in in_place.items() if at >= len(graph.inputs)],
            b_residence=storage[1].residence if b_stays else None,
        )

    def private_launch(self, budget: int) -> Launch | None:
        """The whole graph with buffers of its own, or None if it needs several blocks."""
        if self._is_one_product or len(batch_blocks(self._graph, budget)) > 1:
            return None
        (block,) = self._plan_blocks(self._graph, {}, False, budget)
        return Binder(self._engine, self._private_memory).launch(block)

    def _pooled_memory(self, pool: Pool, turn: int, size: int) -> np.ndarray:
        return self._engine.buffers.staging(f"{pool.value} {turn % 2}", size)

    def _private_memory(self, pool: Pool, turn: int, size: int) -> np.ndarray:
        if pool is Pool.SCRATCH:  # programs run one at a time, and none needs it afterwards
            return self._pooled_memory(pool, turn, size)
        memory = self._engine.buffers.allocate(size)
        buffer_of(memory).flush()
        return memory

    def _b_can_stay(self, storage: Storage) -> bool:
        operation = self._graph.operations[0]
        if not (storage.residence and isinstance(operation.layer, Product)):
            return False
        return b_can_stay(self._engine.engines, operation.layer, operation.input.shape)

    def _plan_blocks(
        self, graph: Graph, in_place: dict[int, Location], b_stays: bool, budget: int
    ) -> list[PlannedBlock]:
        if self._is_one_product:
            staged = [at not in in_place for at in range(3)]
            blocks = product_blocks(self._engine.engines, graph, staged, b_stays, budget)
        else:
            blocks = batch_blocks(graph, budget)
        plans = {piece: self.plan(piece, b_stays) for piece in dict.fromkeys(block.graph for block in blocks)}
        return [_locate_block(graph, block, plans[block.graph], in_place) for block in blocks]


def _candidates_in_place(graph: Graph, storage: Sequence[Storage]) -> dict[int, Location]:
    """The arguments in DMA memory that are whole tensors, and that no other argument is a view of."""
    arguments = [*graph.inputs, *graph.outputs]
    uses = Counter(tensor.base for tensor in arguments)
    candidates = [
        (at, where)
        for at, (tensor, (where, _, _)) in enumerate(zip(arguments, storage, strict=True))
        if where and uses[tensor] == 1
    ]
    return dict(candidates[:MAX_IN_PLACE])


def _locate_block(graph: Graph, block: Block, plan: Plan, in_place: dict[int, Location]) -> PlannedBlock:
    """Leaves out the arguments whose piece the plan cannot use as it lies."""
    wholes, pieces = [*graph.inputs, *graph.outputs], plan.arguments
    folded = [at for at, folding in enumerate(plan.foldings) if folding]
    located = {
        at: where.of_block(wholes[at], block.indices[at], plan.tiling.pitches[pieces[at]])
        for at, where in in_place.items()
        if at not in folded
    }
    return PlannedBlock(plan, block.indices, {at: where for at, where in located.items() if where})


class Binder:
    """Turns the blocks of one call into launches. They take turns with two buffers for each pool."""

    def __init__(self, engine: MatmulEngine, staging: Staging, transposed_b: bool = False) -> None:
        self._engine, self._staging, self._transposed_b = engine, staging, transposed_b
        self._turns: Counter[Pool] = Counter()
        self._staged_matrices: list[Index] = []  # the pieces that the pool of matrices now holds
        self._programs: dict[Hashable, ProgramsAt] = {}

    def launch(self, block: PlannedBlock) -> Launch:
        plan, arguments = block.plan, block.plan.arguments
        locations = {arguments[at]: where for at, where in block.in_place.items()}
        placement = place(plan.tiling, locations)
        filled = self._take_turns(block, placement)
        memory = {
            pool: self._staging(pool, self._turns[pool], size) for pool, size in placement.pool_bytes.items()
        }
        for tensor, pool in placement.pools.items():
            buffer, start, _ = Location.of(memory[pool])
            pixel_bytes = plan.tiling.pitches[tensor] * tensor.dtype.itemsize
            locations[tensor] = Location(buffer, start + placement.offsets[tensor], pixel_bytes)

        residence = plan.tape.residence if plan.layout.tape_stays else None
        launch = Launch(
            self._programs_for(plan, locations), plan.layout.span, residence, list(memory.values())
        )
        launch.flushed = [buffer_of(memory[pool]) for pool in filled]
        launch.invalidated = [buffer_of(memory[Pool.OUTPUTS])] if Pool.OUTPUTS in memory else []
        for at, tensor in enumerate(arguments):
            if at < len(plan.foldings):
                if placement.pools.get(tensor) in filled:
                    launch.copies_in.append(self._copy_in(block, at, locations[tensor]))
            elif at not in block.in_place:
                launch.copies_out.append(CopyOut(at, block.indices[at], locations[tensor.base].array(tensor)))
        return launch

    def _take_turns(self, block: PlannedBlock, placement: Placement) -> list[Pool]:
        """Moves on to the other buffer of each pool that changes, and returns those that the host fills."""
        filled = [Pool.INPUTS] if Pool.INPUTS in placement.pool_bytes else []
        matrices = [
            index
            for index, tensor in zip(block.indices, block.plan.arguments, strict=True)
            if placement.pools.get(tensor) is Pool.MATRICES
        ]
        if matrices and matrices != self._staged_matrices:
            filled.append(Pool.MATRICES)
            self._staged_matrices = matrices
        self._turns.update([*filled, Pool.OUTPUTS])
        return filled

    def _copy_in(self, block: PlannedBlock, at: int, location: Location) -> CopyIn:
        plan, tensor = block.plan, block.plan.arguments[at]
        target = location.array(tensor)
        if folding := plan.foldings[at]:
            write = folding.copier(target)
        elif plan.tiling.matrices:
            write = partial(target.__setitem__, ...)
        else:
            write = partial(copy_pixels, target)
        copy = CopyIn(at, block.indices[at], write, transposed=self._transposed_b and at == 1)
        pitch = plan.tiling.pitches[tensor]
        multiplied = [op.input.base for op in plan.tiling.graph.operations if isinstance(op.layer, Product)]
        if tensor in multiplied and pitch > tensor.channels:  # it meets rows of tiles that B did not fill
            copy.zeroed = location.array(tensor.channel_range(tensor.channels, pitch))
        return copy

    def _programs_for(self, plan: Plan, locations: dict[Tensor, Location]) -> ProgramsAt:
        """Blocks with the same plan, in the same memory, share their programs."""
        key = plan, *locations.values()
        if key not in self._programs:
            emitter = Emitter(self._engine.engines, plan.tiling, plan.layout, locations, plan.tape.words)
            self._programs[key] = lru_cache(CACHED_RING_PLACES)(
                lambda *at: TimedPrograms(emitter.emit(RingPlace(*at)))
            )
        return self._programs[key]
