"""Multigrid on one board's slab, with its swaps of rows among the steps of a cycle's program."""

from collections.abc import Sequence

from ..fpga.poisson.levels import FpgaMultigrid
from ..fpga.poisson.multigrid_jobs import Programs
from ..poisson.levels import Maxima
from ..poisson.swaps import Exchange, Gather, SlabStep
from .node import Node
from .routines import Routine
from .swaps import add_swap


def run_linked(node: Node, slab: FpgaMultigrid, steps: Sequence[SlabStep]) -> Routine[Maxima]:
    """As `OpenHierarchy.run`. Every rank of the ring has a slab."""

    def add_step(programs: Programs, step: SlabStep) -> None:
        if isinstance(step, Exchange | Gather):
            cells = slab.memory.field(step.level, step.field)
            add_swap(programs, node, step, cells, slab.memory.unused_rows(step.level, step.field))
        else:
            slab.add_step(programs, step)

    maxima = []
    for program in slab.programs(steps, add_step):
        yield from node.run(program)
        maxima.append(slab.maxima())
    return slab.finish(steps[-1], maxima)
