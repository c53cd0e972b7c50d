"""A slab of a Jacobi grid whose halo rows go from engine to engine over the pipes."""

import numpy as np

from ...hardware.jobs.jacobi import JACOBI, JACOBI_LANES, padded_columns
from ...hardware.jobs.network import NET_COLLECTIVE, NET_HALO
from ...hardware.layout import Job
from ..fpga.buffers import buffer_of
from ..fpga.poisson.grid import slowest_pass_cycles
from ..fpga.poisson.tiling import Span, padded, plan_strips
from ..fpga.program import Program
from .calls import MAXIMUM
from .node import Node
from .prepared import CYCLES_PER_BEAT, job_fields
from .steps import Steps

# A strip's last rows are sent before the strip ahead of it runs. They must be whole by then, with their
# overlap, so in a pass's first strip they may not come from the last strip of the pass before.
MIN_STRIPS = 3


class PipedSlab:
    """The host loads it once. Any number of sweeps, with the convergence check, is then one program.

    `u` and `g` hold the slab with its `halos`, which are the rows above and below that neighbours own.
    A slab that is wider than the line buffers passes through them in overlapping strips. Any other is kept
    turned half round on odd ranks; rtl/net/mmul_net_halo.sv says why. A sweep's sum `(N + W) + (S + E)`
    has the same bits either way up.
    """

    def __init__(self, node: Node, u: np.ndarray, g: np.ndarray | None, halos: tuple[int, int]) -> None:
        self._node, self._session = node, node.grids
        self._rows, self._columns = u.shape
        self._depth = max(halos)
        self._strips = plan_strips(self._columns, node.backend.engines.jacobi_width, self._depth, MIN_STRIPS)
        self._in_strips = len(self._strips) > 1
        self._turned = 0 if self._in_strips else node.rank % 2
        self._turn = slice(None, None, -1 if self._turned else 1)
        self._top, self._bottom = halos[::-1] if self._turned else halos
        self._neighbours = bool(halos[0]) | bool(halos[1]) << 1
        self._passes_done = 0
        self._programs: dict[tuple[int, int, bool], Program] = {}

        allocate = node.backend.buffers.allocate
        self._change = allocate(4, np.uint32)
        # The passes go back and forth between these two. Both need g in the halo rows, which no pass writes.
        self._cells = [allocate((self._rows, padded_columns(self._columns), 2), np.float32) for _ in range(2)]
        self._cells[0][:, : self._columns, 0] = u[self._turn, self._turn]
        self._cells[0][:, : self._columns, 1] = 0 if g is None else g[self._turn, self._turn]
        for rows in (slice(self._top), slice(self._rows - self._bottom, None)):
            self._cells[1][rows] = self._cells[0][rows]
        for array in (self._change, *self._cells):
            buffer_of(array).flush()

    def sweep(self, count: int) -> Steps[int]:
        """Returns the bits of the last sweep's change in the whole grid."""
        key = count, self._passes_done % 2, self._passes_done == 0
        if key not in self._programs:
            self._programs[key] = self._program(count)
        yield from self._node.run(self._programs[key], self._check().words[:2] * 2)
        self._passes_done += -(-count // self._depth)
        buffer_of(self._change).invalidate()
        return int(self._change[0])

    def read(self) -> np.ndarray:
        cells = self._cells[self._passes_done % 2]
        buffer_of(cells).invalidate()
        return cells[self._top : self._rows - self._bottom, : self._columns, 0][self._turn, self._turn].copy()

    def _program(self, count: int) -> Program:
        program, index = Program(), self._passes_done
        last = index + (count - 1) // self._depth
        if index == 0 < last:  # the very first pass differs from those that follow
            self._add_pass(program, index, self._depth)
            index += 1
        if pairs := (last - index) // 2:
            with program.repeat(pairs):
                self._add_pass(program, index, self._depth)
                self._add_pass(program, index + 1, self._depth)
        if (last - index) % 2:
            self._add_pass(program, last - 1, self._depth)
        self._add_pass(program, last, (count - 1) % self._depth + 1, measured=True)
        return program.add(network=self._check(), target=self._change)

    def _add_pass(self, program: Program, index: int, sweeps: int, measured: bool = False) -> None:
        """The host has loaded the halos of pass 0. In each later one they are spliced in from the pipes."""
        source, target = self._cells[index % 2], self._cells[1 - index % 2]
        own_rows = slice(self._top, self._rows - self._bottom)
        for number, strip in enumerate(self._strips, 1):
            is_last = number == len(self._strips)
            if self._in_strips and self._bottom and (index or is_last):
                following = self._strips[0 if is_last else number]
                rows = (target if is_last else source)[own_rows][-self._depth :, padded(following.held)]
                job = self._halo_job(following, self._depth, self._depth, only_sends=1)
                program.add(network=job, source=rows, cycles=CYCLES_PER_BEAT * rows.size // 4)
            left, right = strip.halos
            halos = {
                "halo_top": self._top,
                "halo_bottom": self._bottom,
                "halo_left": left,
                "halo_right": right,
            }
            opens = index == 0 and number == 1
            program.add(
                JACOBI.job(rows=self._rows, columns=len(strip.held), sweeps=sweeps, **halos),
                network=self._halo_job(
                    strip, self._rows, len(source[own_rows]), opens=opens, splices=index > 0
                ),
                source=source[:, padded(strip.held)],
                target=target[own_rows, padded(strip.owned)],
                cycles=slowest_pass_cycles(self._node.backend.engines, self._rows, len(strip.held)),
                work=sweeps * self._rows * len(strip.owned),
                measured=measured,
            )

    def _halo_job(self, strip: Span, rows_in: int, rows_out: int, **flags: int) -> Job:
        row_beats = padded_columns(len(strip.held)) // JACOBI_LANES
        return NET_HALO.job(
            session=self._session,
            halo_beats=self._depth * row_beats,
            neighbours=self._neighbours,
            turned=self._turned,
            odd_columns=self._columns % 2,
            strips=self._in_strips,
            in_beats=rows_in * row_beats,
            out_beats=rows_out * row_beats,
            **flags,
        )

    def _check(self) -> Job:
        """An allreduce of the measured jobs' change. As bits, NaN is the largest."""
        fields = job_fields(MAXIMUM, MAXIMUM.dtype.itemsize, 0, self._node.rank, self._node.size)
        return NET_COLLECTIVE.job(**fields | {"gives_result": 1, "in_beats": 0})
