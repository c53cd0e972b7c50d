"""Binds planned blocks to memory, which makes them launches."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache, partial

import numpy as np

from ....graph.layers import Product
from ....graph.tensor import Tensor
from ....hardware.config import Engines
from ..buffers import buffer_of
from .block_plan import BlockPlan, PlannedBlock, arguments_of
from .blocks import Index
from .folding import copy_pixels
from .launch import CopyIn, CopyOut, Launch, ProgramsAt, TimedPrograms
from .locations import B_ARGUMENT, Location
from .planner.emit import Emitter, RingPlace
from .planner.place import Placement, Pool, place

CACHED_RING_PLACES = 4

MemorySource = Callable[[Pool, int, int], np.ndarray]  # gives DMA memory for a pool, a turn and a size


class Binder:
    """Makes the launches of one call, in order. A pool's turn counts how often its contents have changed."""

    def __init__(self, sizes: Engines, memory_source: MemorySource, transposed_b: bool = False) -> None:
        self._sizes, self._memory_source, self._transposed_b = sizes, memory_source, transposed_b
        self._turns: Counter[Pool] = Counter()
        self._staged_matrices: list[Index] = []  # the pieces that the pool of matrices now holds
        self._programs: dict[Hashable, ProgramsAt] = {}

    def launch(self, block: PlannedBlock) -> Launch:
        plan, arguments = block.plan, arguments_of(block.plan.graph)
        in_place = {arguments[position]: location for position, location in block.in_place.items()}
        placement = place(plan.tiling, in_place)
        filled = self._take_turns(block, placement)
        memory = {
            pool: self._memory_source(pool, self._turns[pool], size)
            for pool, size in placement.pool_bytes.items()
        }
        locations = in_place | _staged_locations(plan, placement, memory)
        return Launch(
            programs_at=self._programs_for(plan, locations),
            span=plan.layout.span,
            tape_residence=plan.tape.residence if plan.layout.tape_stays else None,
            memory=list(memory.values()),
            copies_in=[
                self._copy_in(block, position, locations[tensor])
                for position, tensor in enumerate(plan.graph.inputs)
                if placement.pools.get(tensor) in filled
            ],
            flushed=[buffer_of(memory[pool]) for pool in filled],
            invalidated=[buffer_of(memory[Pool.OUTPUTS])] if Pool.OUTPUTS in memory else [],
            copies_out=[
                CopyOut(position, block.indices[position], locations[tensor.base].array(tensor))
                for position, tensor in enumerate(plan.graph.outputs, len(plan.graph.inputs))
                if position not in block.in_place
            ],
        )

    def _take_turns(self, block: PlannedBlock, placement: Placement) -> list[Pool]:
        """Moves on the turn of each pool that changes, and returns those that the host fills."""
        filled = [Pool.INPUTS] if Pool.INPUTS in placement.pool_bytes else []
        matrices = [
            block.indices[position]
            for position, tensor in enumerate(block.plan.graph.inputs)
            if placement.pools.get(tensor) is Pool.MATRICES
        ]
        if matrices and matrices != self._staged_matrices:
            filled.append(Pool.MATRICES)
            self._staged_matrices = matrices
        self._turns.update([*filled, Pool.OUTPUTS])
        return filled

    def _copy_in(self, block: PlannedBlock, position: int, location: Location) -> CopyIn:
        plan, tensor = block.plan, block.plan.graph.inputs[position]
        target = location.array(tensor)
        if folding := plan.foldings[position]:
            write = folding.copier(target)
        elif plan.tiling.matrices:
            write = partial(target.__setitem__, ...)
        else:
            write = partial(copy_pixels, target)
        transposed = self._transposed_b and position == B_ARGUMENT
        return CopyIn(
            position, block.indices[position], write, transposed, _summed_padding(plan, tensor, location)
        )

    def _programs_for(self, plan: BlockPlan, locations: dict[Tensor, Location]) -> ProgramsAt:
        """Blocks with the same plan, in the same memory, share their programs."""
        key = plan, *locations.values()
        if key not in self._programs:
            emitter = Emitter(self._sizes, plan.tiling, plan.layout, locations, plan.tape.words)
            self._programs[key] = lru_cache(CACHED_RING_PLACES)(partial(_emit_programs, emitter))
        return self._programs[key]


def _emit_programs(emitter: Emitter, span_start: int, b_start: int | None, is_loaded: bool) -> TimedPrograms:
    """A launch calls this as it runs, since only then is its place in the weight ring known."""
    return TimedPrograms(emitter.emit(RingPlace(span_start, b_start, is_loaded)), emitter.tiling.ends)


def _staged_locations(
    plan: BlockPlan, placement: Placement, memory: dict[Pool, np.ndarray]
) -> dict[Tensor, Location]:
    starts = {pool: Location.of(array) for pool, array in memory.items()}
    return {
        tensor: Location(
            starts[pool].buffer,
            starts[pool].offset + placement.offsets[tensor],
            pixel_bytes=plan.tiling.pitches[tensor] * tensor.dtype.itemsize,
        )
        for tensor, pool in placement.pools.items()
    }


def _summed_padding(plan: BlockPlan, tensor: Tensor, location: Location) -> np.ndarray | None:
    """The padding of a product's A, which must be zero: it meets rows of tiles that B did not fill."""
    pitch = plan.tiling.pitches[tensor]
    is_multiplied = any(
        isinstance(op.layer, Product) and op.input.base is tensor for op in plan.graph.operations
    )
    if is_multiplied and pitch > tensor.channels:
        return location.array(tensor.channel_range(tensor.channels, pitch))
    return None
