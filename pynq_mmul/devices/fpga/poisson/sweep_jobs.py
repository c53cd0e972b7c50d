"""A `Sweep` step as a program. The grid passes back and forth between level 0's two arrays."""

from ....hardware.config import Engines
from ....hardware.jobs.jacobi import JACOBI
from ..program import Program
from .memory import GridMemory
from .tiling import padded, plan_strips, slowest_pass_cycles

STEPS_PER_STRIP = 4  # in a program: two passes in its loop, and two after it


def sweeps_per_pass(engines: Engines, columns: int) -> int:
    """A grid that is wider than the line buffers goes in strips, whose halos must leave half of each."""
    if columns <= engines.jacobi_width:
        return engines.jacobi_stages
    return min(engines.jacobi_stages, engines.jacobi_width // 4)


def count_passes(engines: Engines, columns: int, sweeps: int) -> int:
    return -(-sweeps // sweeps_per_pass(engines, columns))


def sweep_program(engines: Engines, memory: GridMemory, count: int) -> Program:
    """Whole passes in a loop, and then one that measures the change in the grid's own rows."""
    rows, columns = memory.hierarchy.shape
    depth = sweeps_per_pass(engines, columns)
    strips = plan_strips(columns, engines.jacobi_width, depth)
    whole_passes = count_passes(engines, columns, count) - 1
    program = Program()

    def add_pass(index: int, sweeps: int) -> None:
        is_last = index == whole_passes
        source, target = memory.finest(after_passes=index), memory.finest(after_passes=index + 1)
        kept = memory.hierarchy.own_rows if is_last else slice(0, rows)
        for strip in strips:
            left, right = strip.halos
            job = JACOBI.job(
                rows=rows,
                columns=len(strip.held),
                sweeps=sweeps,
                halo_top=kept.start,
                halo_bottom=rows - kept.stop,
                halo_left=left,
                halo_right=right,
            )
            program.add(
                job,
                source=source[:, padded(strip.held)],
                target=target[kept, padded(strip.owned)],
                cycles=slowest_pass_cycles(engines, rows, len(strip.held)),
                work=sweeps * rows * len(strip.owned),
                measured=is_last,
            )

    if whole_passes > 1:
        with program.repeat(whole_passes // 2):
            add_pass(0, depth)
            add_pass(1, depth)
    if whole_passes % 2:
        add_pass(whole_passes - 1, depth)
    add_pass(whole_passes, count - whole_passes * depth)
    return program
