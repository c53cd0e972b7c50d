"""Plain sweeps on a slab whose halo rows go from engine to engine over the pipes."""

from dataclasses import replace

import numpy as np

from ...hardware.jobs.jacobi import JACOBI, JACOBI_LANES, padded_columns
from ...hardware.jobs.network import NET_COLLECTIVE, NET_HALO
from ...hardware.layout import Job
from ...hardware.registers import BEAT_BYTES
from ..fpga.buffers import buffer_of
from ..fpga.poisson.levels import FpgaHierarchy
from ..fpga.poisson.tiling import padded, plan_strips, slowest_pass_cycles
from ..fpga.program import Program
from ..poisson.levels import Fill, Hierarchy, Maxima, Sweep
from ..poisson.spans import Span
from .calls import MAXIMUM
from .faults import signatures_of
from .node import Node
from .prepared import CYCLES_PER_BEAT, job_fields
from .routines import Routine

# A strip's last rows are sent before the strip ahead of it runs. They must be whole by then, with their
# overlap, so in a pass's first strip they may not come from the last strip of the pass before.
MIN_STRIPS = 3
PORT_ABOVE, PORT_BELOW = 0b01, 0b10  # in a halo job's `neighbours`


class PipedSweeps:
    """Runs a `Sweep` step of any length as one program, which ends by finding the whole grid's change.

    A slab that is wider than the line buffers passes through them in overlapping strips. Any other is kept
    turned half round on odd ranks; rtl/net/mmul_net_halo.sv says why. A sweep's sum `(N + W) + (S + E)`
    has the same bits either way up.
    """

    def __init__(self, node: Node, hierarchy: Hierarchy, u: Fill, g: Fill) -> None:
        self._node, self._session = node, node.grids
        self._rows, self._columns = hierarchy.shape
        above, below = hierarchy.own_rows.start, self._rows - hierarchy.own_rows.stop
        self._depth = max(above, below)  # of a halo, and so the sweeps in a pass
        self._neighbours = (PORT_ABOVE if above else 0) | (PORT_BELOW if below else 0)
        self._strips = plan_strips(self._columns, node.backend.engines.jacobi_width, self._depth, MIN_STRIPS)
        self._in_strips = len(self._strips) > 1
        self._is_turned = node.rank % 2 == 1 and not self._in_strips
        if self._is_turned:
            hierarchy = replace(hierarchy, own_rows=slice(below, self._rows - above))
            u, g = _turned(u, self._rows), _turned(g, hierarchy.g_shape[0])
        self._own_rows = hierarchy.own_rows
        self.on_device: FpgaHierarchy = node.backend.poisson_engine().open_whole(hierarchy, u, g)
        self._change = node.backend.buffers.allocate(4, np.uint32)
        buffer_of(self._change).flush()
        self._halos_are_loaded = True  # by the host. After the first pass they come from the pipes
        self._programs: dict[object, Program] = {}

    def run(self, step: Sweep) -> Routine[Maxima]:
        key = step, self.on_device.memory.arrangement, self._halos_are_loaded
        if key not in self._programs:
            self._programs[key] = self._program(step.count)
        yield from self._node.run(self._programs[key], signatures_of(self._largest_change()))
        self.on_device.memory.note_passes(-(-step.count // self._depth))
        self._halos_are_loaded = False
        buffer_of(self._change).invalidate()
        return Maxima(float(self._change.view(np.float32)[0]))

    def read_own_rows(self) -> np.ndarray:
        rows = self.on_device.read_own_rows()
        return rows[::-1, ::-1] if self._is_turned else rows

    def _program(self, count: int) -> Program:
        """Passes alternate between two arrays, so the loop holds a pair. The last pass may be shorter."""
        program, index = Program(), 0
        last = (count - 1) // self._depth
        if self._halos_are_loaded and last > 0:  # the very first pass differs from those that follow
            self._add_pass(program, index, self._depth)
            index += 1
        pairs, has_odd_pass = divmod(last - index, 2)
        if pairs:
            with program.repeat(pairs):
                self._add_pass(program, index, self._depth)
                self._add_pass(program, index + 1, self._depth)
        if has_odd_pass:
            self._add_pass(program, last - 1, self._depth)
        self._add_pass(program, last, count - last * self._depth, measured=True)
        return program.add(network=self._largest_change(), target=self._change)

    def _add_pass(self, program: Program, index: int, sweeps: int, measured: bool = False) -> None:
        """`index` counts from the program's first pass."""
        source, target = self.on_device.memory.finest(index), self.on_device.memory.finest(index + 1)
        own = self._own_rows
        is_very_first = self._halos_are_loaded and index == 0
        sends_ahead = self._in_strips and own.stop < self._rows
        for number, strip in enumerate(self._strips):
            # The last rows of the strip that comes next, which after the last strip is the next pass's first.
            if sends_ahead and strip is self._strips[-1]:
                self._send_last_rows(program, target, self._strips[0])
            elif sends_ahead and not is_very_first:
                self._send_last_rows(program, source, self._strips[number + 1])
            left, right = strip.halos
            job = JACOBI.job(
                rows=self._rows,
                columns=len(strip.held),
                sweeps=sweeps,
                halo_top=own.start,
                halo_bottom=self._rows - own.stop,
                halo_left=left,
                halo_right=right,
            )
            flags = {"opens": is_very_first and number == 0, "splices": not is_very_first}
            program.add(
                job,
                network=self._halo_job(strip, self._rows, own.stop - own.start, **flags),
                source=source[:, padded(strip.held)],
                target=target[own, padded(strip.owned)],
                cycles=slowest_pass_cycles(self._node.backend.engines, self._rows, len(strip.held)),
                work=sweeps * self._rows * len(strip.owned),
                measured=measured,
            )

    def _send_last_rows(self, program: Program, cells: np.ndarray, strip: Span) -> None:
        """To the next rank, which needs them as soon as it starts on this strip."""
        rows = cells[self._own_rows][-self._depth :, padded(strip.held)]
        job = self._halo_job(strip, self._depth, self._depth, only_sends=1)
        program.add(network=job, source=rows, cycles=CYCLES_PER_BEAT * rows.nbytes // BEAT_BYTES)

    def _halo_job(self, strip: Span, rows_in: int, rows_out: int, **flags: int) -> Job:
        row_beats = padded_columns(len(strip.held)) // JACOBI_LANES
        return NET_HALO.job(
            session=self._session,
            halo_beats=self._depth * row_beats,
            neighbours=self._neighbours,
            turned=self._is_turned,
            odd_columns=self._columns % 2,
            strips=self._in_strips,
            in_beats=rows_in * row_beats,
            out_beats=rows_out * row_beats,
            **flags,
        )

    def _largest_change(self) -> Job:
        """An allreduce of the measured jobs' change. As bits, NaN is the largest."""
        fields = job_fields(MAXIMUM, MAXIMUM.dtype.itemsize, 0, self._node.rank, self._node.size)
        return NET_COLLECTIVE.job(**fields | {"gives_result": 1, "in_beats": 0})


def _turned(fill: Fill, height: int) -> Fill:
    """The same field, turned half round."""

    def fill_turned(rows: slice, out: np.ndarray) -> None:
        fill(slice(height - rows.stop, height - rows.start), out[::-1, ::-1])

    return fill_turned
