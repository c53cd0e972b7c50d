"""Conduction on one board's slab. A pass is still one program, which also holds the network block's jobs."""

from collections.abc import Sequence

import numpy as np

from ...hardware.jobs.jacobi import padded_columns
from ...hardware.jobs.network import Collective
from ..fpga.buffers import buffer_of
from ..fpga.poisson.conductor import ConductionPasses
from ..fpga.poisson.multigrid_jobs import Programs
from ..fpga.program import Program
from ..poisson.conductor import TOTALS, Smoother, Stencil, Totals
from ..poisson.spans import Span
from ..poisson.swaps import Exchange, Gather
from .calls import Call
from .node import Node
from .routines import Routine
from .swaps import add_collective, add_swap


class LinkedPasses(ConductionPasses):
    """`swaps` has one for each of the first levels, which follows its pass down.

    A board works through the whole of the other levels by itself. Every rank of the ring has a slab.
    """

    def __init__(
        self,
        node: Node,
        stencil: Stencil,
        smoothers: Sequence[Smoother],
        spans: Sequence[Span],
        swaps: Sequence[Exchange | Gather],
    ) -> None:
        super().__init__(node.backend.engines, node.backend.buffers, stencil, smoothers, spans)
        self._node, self._swaps = node, swaps
        self._gathered_columns = smoothers[swaps[-1].level].east.shape[1]
        self._all_totals = node.backend.buffers.allocate(node.size, TOTALS)
        buffer_of(self._all_totals).flush()

    def run(self, programs: Sequence[Program]) -> Routine[Totals]:
        """Runs a pass together with the other boards."""
        for program in programs:
            yield from self._node.run(program)
        return self.totals()

    def totals(self) -> Totals:
        """Of the whole grid. The boards' come in an order that depends on the rank, which does not matter."""
        buffer_of(self._all_totals).invalidate()
        return Totals.of_parts(self._all_totals)

    def _share_work(self, programs: Programs, level: int, work: np.ndarray) -> None:
        if level >= len(self._swaps):
            return
        swap = self._swaps[level]
        if isinstance(swap, Gather):  # this level is so narrow that its padding could be most of it
            work = work[:, : 2 * padded_columns(self._gathered_columns, 2)]
        add_swap(programs, self._node, swap, work, self.memory.unused)

    def _share_totals(self, programs: Programs) -> None:
        call = Call(Collective.ALLGATHER, 1, TOTALS)
        add_collective(programs, self._node, call, source=self._totals, target=self._all_totals)
