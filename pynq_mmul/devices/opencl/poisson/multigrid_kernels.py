"""Builds and launches the kernels of multigrid. A step is at most one launch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyopencl as cl

from ....errors import DeviceError
from ....hardware.jobs.jacobi import MAX_RED_BLACK_SWEEPS, MIN_WEIGHED_LOG2
from ...poisson.levels import HALO, Correct, Level, Restrict
from ..discovery import describe
from ..runtime import Runtime, ceil_div, kernel_of, round_up

CPU_STRIP_CELLS = 384  # ten rows of three arrays then fill a first-level cache
CPU_SHARED_CELLS = 1 << 15  # a smaller level is quicker on one core, in one launch with the next
CPU_KEPT_LINES = 6 * HALO  # KEPT_ROWS times the lines of each, in multigrid_cpu.cl
GPU_ITEMS = 128
GPU_GROUPS_PER_UNIT = 4
GPU_MIN_BAND_ROWS = 8
GPU_SMALL_ITEMS = 512  # of the one work-group that does the smallest levels
GPU_SMALL_CELLS_PER_ITEM = 12
MAX_CELLS = 1 << 30  # the kernels index with int
_SIGNATURE = "bbbbbbbiiiiii"  # STEP_ARGUMENTS


@dataclass
class _Launch:
    """From `level`, some restrictions on the way down, and then some corrections on the way up."""

    level: int
    is_shared: bool  # among work-groups, which cannot wait for each other, so it is a single step
    restrictions: int = 0
    corrections: int = 0
    last_sweeps: int = MAX_RED_BLACK_SWEEPS  # of the last correction; the others do the most

    def can_go_on_with(self, step: Restrict | Correct) -> bool:
        if self.is_shared or step.level != self.level + self.restrictions - self.corrections:
            return False
        return self.last_sweeps == MAX_RED_BLACK_SWEEPS if isinstance(step, Correct) else not self.corrections

    def add(self, step: Restrict | Correct) -> None:
        if isinstance(step, Correct):
            self.corrections += 1
            self.last_sweeps = step.sweeps
        else:
            self.restrictions += 1


class MultigridKernels:
    """A device's kernels, built when they are first needed."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self._runtime, self._for_cpu = runtime, for_cpu
        native = runtime.device.native_vector_width_float
        self._lanes = native if native in (8, 16) else 4
        self._items = 1 if for_cpu else min(GPU_ITEMS, runtime.max_group)
        self.max_cells = min(runtime.device.max_mem_alloc_size // 8, MAX_CELLS)
        self._kernels: dict[str, cl.Kernel] = {}
        self._small_items = min(GPU_SMALL_ITEMS, runtime.max_group)
        self._is_checked = False

    def counters(self, levels: int) -> int:
        """How many follow the two results. By these, a CPU's cores share out each step's tasks."""
        return 2 * levels * self._runtime.compute_units if self._for_cpu else 0

    def prepare(self, passes_trial: Callable[[], bool]) -> None:
        """Builds the kernels, unless they are ready."""
        if self._is_checked:
            return
        with self._runtime.building():
            self._kernels = self._build_for_cpu() if self._for_cpu else self._build_for_gpu()
            if not passes_trial():
                raise DeviceError(f"{describe(self._runtime.device)} gave wrong bits in a trial of multigrid")
        self._is_checked = True

    def launch(
        self, steps: Sequence[Restrict | Correct], levels: Sequence[Level], arguments: tuple[Any, ...]
    ) -> None:
        """`arguments` are the kernels' first ones, up to the level."""
        if self._for_cpu:
            self._launch_on_cpu(steps, levels, arguments)
        else:
            self._launch_on_gpu(steps, levels, arguments)

    def _launch_on_cpu(
        self, steps: Sequence[Restrict | Correct], levels: Sequence[Level], arguments: tuple[Any, ...]
    ) -> None:
        runtime, pair = self._runtime, 2 * self._lanes
        widest = max(level.shape[1] for level in levels)
        # A correction keeps lines of a strip, and a restriction one whole row of the next level.
        vectors = 2 + max(CPU_KEPT_LINES * (CPU_STRIP_CELLS // pair + 1), ceil_div(widest, pair))
        scratch = runtime.scratch("lines", 4 * self._lanes * vectors * runtime.compute_units)
        for launch in _launches(tuple(steps), _count_larger(levels, CPU_SHARED_CELLS)):
            runtime.launch(
                self._kernels["steps"],
                (runtime.compute_units if launch.is_shared else 1,),
                1,
                *arguments,
                *(launch.level, launch.last_sweeps, launch.restrictions, launch.corrections),
                *(scratch, vectors, runtime.compute_units),
            )

    def _launch_on_gpu(
        self, steps: Sequence[Restrict | Correct], levels: Sequence[Level], arguments: tuple[Any, ...]
    ) -> None:
        runtime, kernels, items = self._runtime, self._kernels, self._items
        shared_levels = max(_count_larger(levels, GPU_SMALL_CELLS_PER_ITEM * self._small_items), 1)
        for launch in _launches(tuple(steps), shared_levels):
            rows, columns = levels[launch.level].shape
            common = *arguments, launch.level, launch.last_sweeps
            if not launch.is_shared:
                steps_each_way = launch.restrictions, launch.corrections
                runtime.launch(kernels["small_steps"], (1,), self._small_items, *common, *steps_each_way)
            elif launch.restrictions:
                groups = ceil_div(rows // 2 * (columns // 2 + 1), items)
                runtime.launch(kernels["restrict_residual"], (groups,), items, *common)
            else:
                strips = ceil_div(columns, 2 * (items - HALO))
                bands = max(1, GPU_GROUPS_PER_UNIT * runtime.compute_units // strips)
                band_rows = max(round_up(ceil_div(rows, bands), 2), GPU_MIN_BAND_ROWS)
                runtime.launch(
                    kernels["correct"], (strips * ceil_div(rows, band_rows),), items, *common, band_rows
                )

    def _build_for_cpu(self) -> dict[str, cl.Kernel]:
        strip_pairs = CPU_STRIP_CELLS // (2 * self._lanes)
        program = self._compile("poisson/multigrid_cpu.cl", LANES=self._lanes, STRIP_PAIRS=strip_pairs)
        return {"steps": kernel_of(program, "steps", _SIGNATURE + "iibii")}

    def _build_for_gpu(self) -> dict[str, cl.Kernel]:
        """Halves the work-group until the kernels' registers fit it."""
        while True:
            program = self._compile("poisson/multigrid_gpu.cl", ITEMS=self._items)
            kernels = {
                "restrict_residual": kernel_of(program, "restrict_residual", _SIGNATURE),
                "correct": kernel_of(program, "correct", _SIGNATURE + "i"),
            }
            if self._runtime.largest_group(list(kernels.values())) >= self._items:
                small_steps = kernel_of(program, "small_steps", _SIGNATURE + "ii")
                self._small_items = min(self._small_items, self._runtime.largest_group([small_steps]))
                return kernels | {"small_steps": small_steps}
            self._items //= 2

    def _compile(self, file: str, **defines: int) -> cl.Program:
        common = {"MAX_SWEEPS": MAX_RED_BLACK_SWEEPS, "HALO": HALO, "MIN_WEIGHED": f"0x1p{MIN_WEIGHED_LOG2}f"}
        return self._runtime.build(["poisson/multigrid_common.cl", file], {**common, **defines})


def _count_larger(levels: Sequence[Level], cells: int) -> int:
    """How many levels there are, up to the last one with more than so many cells."""
    count = len(levels)
    while count and math.prod(levels[count - 1].shape) <= cells:
        count -= 1
    return count


@lru_cache(maxsize=64)
def _launches(steps: tuple[Restrict | Correct, ...], shared_levels: int) -> Sequence[_Launch]:
    """Work-groups share each step on the first levels. Steps on the others go together."""
    launches: list[_Launch] = []
    for step in steps:
        is_shared = step.level < shared_levels
        if is_shared or not launches or not launches[-1].can_go_on_with(step):
            launches.append(_Launch(step.level, is_shared))
        launches[-1].add(step)
    return launches
