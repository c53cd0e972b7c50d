"""An analytic model of Jacobi on a ring, in cycles. `bench scaling` holds it against the simulation."""

import math
from dataclasses import dataclass

from ..devices.fpga.poisson.tiling import plan_strips
from ..devices.network.halo import MIN_STRIPS
from ..hardware.config import Config
from ..hardware.jobs.jacobi import JACOBI_LANES, padded_columns
from ..hardware.jobs.network import NET_FRAME_WORDS, NET_WORD_BYTES
from ..sim.links import LINE_RATES
from ..sim.model import MEMORY_STALL_PERIOD
from ..sim.rtl_model import LINK_LATENCY_SECONDS

FRAME_OVERHEAD_BYTES = 8 + 32 + 4 + 12  # preamble, headers, frame check and gap
SHORTEST_FRAME_BYTES = 8 + 64  # without the gap
STEP_CYCLES = 130  # between two steps of a program
STAGE_CYCLES = 31  # the pipeline of one Jacobi stage
HOP_CYCLES = 12  # through the collective engine


@dataclass(frozen=True)
class Model:
    """Of boards of one configuration, on links of one speed."""

    config: Config
    link: str

    def cycles(self, boards: int, rows: int, columns: int, sweeps: int) -> float:
        """The fabric's, with one convergence check at the end."""
        engines = self.config.engines
        depth = min(engines.jacobi_stages, (rows - 2) // boards)
        passes = math.ceil(sweeps / depth)
        strips = plan_strips(columns, engines.jacobi_width, depth, MIN_STRIPS if boards > 1 else 1)
        row_beats = [padded_columns(len(strip.held)) // JACOBI_LANES for strip in strips]
        if boards == 1:
            one_pass = sum(
                self._fill_cycles + (rows * self._beat_cycles + depth) * beats for beats in row_beats
            )
            return passes * one_pass

        held_rows = math.ceil((rows - 2) / boards) + min(boards - 1, 2) * depth
        if len(strips) == 1:
            sweeping = self._whole_slab_cycles(boards, held_rows, depth, row_beats[0], passes)
        else:
            sweeping = sum(self._strip_cycles(held_rows, depth, beats, passes) for beats in row_beats)
        return sweeping + self._allreduce_cycles(boards)

    def _whole_slab_cycles(
        self, boards: int, held_rows: int, depth: int, row_beats: int, passes: int
    ) -> float:
        row, fill = row_beats * self._beat_cycles, self._fill_cycles
        one_pass = fill + held_rows * row
        halo = self._wire_cycles(depth * row_beats)
        crossing = halo + self._latency_cycles + fill

        # Rows that end a pass leave when the next starts, and are needed at its end.
        finish = one_pass + (passes - 1) * max(one_pass, crossing)
        if boards > 2:
            # Rows that begin a pass leave once computed, which needs the neighbour's of the pass before.
            lead = min(fill + 3 * depth * row, one_pass)
            last_sent = lead + (passes - 1) * max(one_pass, crossing + 2 * depth * row)
            finish = max(finish, last_sent + one_pass - lead)
            # While they are still leaving, each frame of the convergence check waits for one of theirs.
            longest_wait = (boards // 2 + 2) * self._wire_cycles(NET_FRAME_WORDS)
            finish += min(max(last_sent + halo - finish, 0), longest_wait)
        return finish

    def _strip_cycles(self, held_rows: int, depth: int, row_beats: int, passes: int) -> float:
        """After the first pass, a step of its own sends the last rows, and the first ones must cross."""
        edge = depth * row_beats * self._beat_cycles
        job = self._fill_cycles + held_rows * row_beats * self._beat_cycles
        crossing = self._fill_cycles + 2 * edge + self._wire_cycles(depth * row_beats) + self._latency_cycles
        return job + (passes - 1) * (STEP_CYCLES + edge + max(job, crossing))

    def _allreduce_cycles(self, boards: int) -> float:
        """One word goes half way round, and the last frame is acknowledged."""
        hop = SHORTEST_FRAME_BYTES * self._byte_cycles + self._latency_cycles + HOP_CYCLES
        return STEP_CYCLES + (boards // 2 + 1) * hop

    def _wire_cycles(self, words: int) -> float:
        frames = math.ceil(words / NET_FRAME_WORDS)
        return (words * NET_WORD_BYTES + frames * FRAME_OVERHEAD_BYTES) * self._byte_cycles

    @property
    def _beat_cycles(self) -> float:
        """A second memory port hides the stalls of the first."""
        return 1 if self.config.engines.memory_ports > 1 else MEMORY_STALL_PERIOD / (MEMORY_STALL_PERIOD - 1)

    @property
    def _fill_cycles(self) -> float:
        """From the start of a step until the first row leaves the chain of stages."""
        return STEP_CYCLES + self.config.engines.jacobi_stages * STAGE_CYCLES

    @property
    def _hertz(self) -> float:
        return self.config.clock_mhz * 1e6

    @property
    def _byte_cycles(self) -> float:
        return 8 * self._hertz / LINE_RATES[self.link]

    @property
    def _latency_cycles(self) -> float:
        return LINK_LATENCY_SECONDS * self._hertz
