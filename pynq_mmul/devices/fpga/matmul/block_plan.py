"""The plan of one block: what the planner makes of its graph, before there is any memory for it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ....graph.graph import Graph
from ....graph.tensor import Tensor
from .blocks import Index
from .engine import MatmulEngine, Tape
from .folding import Folding, fold_inputs
from .jobs import matrix_tiles
from .locations import B_ARGUMENT, Location
from .planner.planes import store_in_planes
from .planner.ring import RingLayout, lay_out_ring
from .planner.tile import Tiling, tile


@dataclass(eq=False)
class BlockPlan:
    """All that follows from a block's graph alone. Blocks of one size share it."""

    tiling: Tiling  # of the graph with its inputs folded
    foldings: list[Folding | None]  # of each input
    layout: RingLayout
    tape: Tape

    @property
    def graph(self) -> Graph:
        return self.tiling.graph


@dataclass
class PlannedBlock:
    """A block's plan, and where its pieces of the call's arguments are. Arguments go by their positions."""

    plan: BlockPlan
    indices: Sequence[Index]  # of the piece of each
    in_place: dict[int, Location]  # of the pieces that are not staged


def plan_block(engine: MatmulEngine, graph: Graph, *, b_stays: bool) -> BlockPlan:
    """With `b_stays`, the graph is one product whose whole B is resident on the chip."""
    folded, foldings = fold_inputs(graph)
    tiling = tile(engine.sizes, folded, b_stays)
    del tiling.ends[: -len(graph.operations)]  # what folding adds is timed with the graph's first operation
    store_in_planes(tiling)
    resident_tiles = matrix_tiles(*graph.inputs[B_ARGUMENT].shape) if b_stays else 0
    layout = lay_out_ring(engine.sizes, tiling, resident_tiles)
    return BlockPlan(tiling, foldings, layout, engine.tape(_tape_key(graph, tiling, foldings), tiling.parts))


def arguments_of(graph: Graph) -> list[Tensor]:
    return [*graph.inputs, *graph.outputs]


def _tape_key(graph: Graph, tiling: Tiling, foldings: Sequence[Folding | None]) -> Hashable:
    """A network's parts seldom depend on its tensors' size, so its graphs can mostly share a tape."""
    if tiling.matrices:
        return tiling
    layers = [operation.layer for operation in graph.operations]
    return *layers, *foldings, *((part.reach, part.columns, part.terms.count) for part in tiling.parts)
