"""Builds and launches the kernels of plain sweeps. One launch does many sweeps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pyopencl as cl

from ....errors import DeviceError
from ...poisson.levels import Hierarchy, SourceKind
from ..discovery import describe, nvidia_capability
from ..runtime import Runtime, ceil_div, kernel_of

CPU_STAGES = 32
CPU_BLOCK_ROWS = 4  # BLOCK in jacobi_cpu.cl
CPU_STRIP_CELLS = {4: 512, 8: 512, 16: 1024}  # by lanes: CPUs with narrow vectors have smaller caches
CPU_MIN_BAND_ROWS = 64
CARD_STAGES = 12
INTEGRATED_STAGES = 4  # an integrated GPU has few registers a work-item
GPU_ITEMS = 128
GPU_GROUPS_PER_UNIT = 6
MAX_VECTORS = 1 << 30  # the kernels index with int
_SIGNATURE = "bbbbiiiiiii"  # SWEEP_ARGUMENTS


class _Division(NamedTuple):
    """How one launch shares a grid among work-groups."""

    groups: int
    band_rows: int
    last_arguments: tuple[Any, ...] = ()


class SweepKernels:
    """A device's kernels, one for each kind of source, built when they are first needed."""

    def __init__(self, runtime: Runtime, for_cpu: bool) -> None:
        self._runtime, self._for_cpu = runtime, for_cpu
        native = runtime.device.native_vector_width_float
        self._lanes = native if for_cpu and native in (8, 16) else 4
        gpu_stages = INTEGRATED_STAGES if runtime.shares_memory else CARD_STAGES
        self.stages = CPU_STAGES if for_cpu else gpu_stages  # the most sweeps in one launch
        self.max_cells = min(runtime.device.max_mem_alloc_size // 4, self._lanes * MAX_VECTORS)
        self._items = 1 if for_cpu else min(GPU_ITEMS, runtime.max_group)
        self._kernels: dict[SourceKind, cl.Kernel] = {}
        self._checked: set[SourceKind] = set()
        # Flushing in hardware is much faster, but OpenCL makes it only a hint, so a trial decides.
        self.hardware_flushes = True

    def pitch(self, columns: int) -> int:
        """The cells from one row to the next, which are whole vectors.

        On a CPU their number is odd, so that a column does not fall into one set of the cache.
        """
        vectors = ceil_div(columns, self._lanes)
        return self._lanes * (vectors | 1 if self._for_cpu else vectors)

    def prepare(self, source: SourceKind, passes_trial: Callable[[], bool]) -> None:
        """Builds the kernel for this kind of source, unless it is ready."""
        if source in self._checked:
            return
        with self._runtime.building():
            self._build(source)
            while not passes_trial():
                if not self.hardware_flushes:
                    raise DeviceError(f"{describe(self._runtime.device)} gave wrong bits in a trial sweep")
                self.hardware_flushes = False
                self._build(source)
        self._checked.add(source)

    def launch(self, hierarchy: Hierarchy, buffers: tuple[Any, ...], sweeps: int, measures: bool) -> None:
        """`buffers` are u, g, the next u, and the change, which it raises if it `measures`."""
        rows, columns = hierarchy.shape
        division = (
            self._divide_for_cpu(rows, columns) if self._for_cpu else self._divide_for_gpu(rows, columns)
        )
        measured = hierarchy.own_rows if measures else slice(0, 0)
        self._runtime.launch(
            self._kernels[hierarchy.source],
            (division.groups,),
            self._items,
            *buffers,
            *(rows, columns, self.pitch(columns) // self._lanes, division.band_rows),
            *(sweeps, measured.start, measured.stop),
            *division.last_arguments,
        )

    def _divide_for_cpu(self, rows: int, columns: int) -> _Division:
        """Into strips that fit the cache, and as few bands as give every core the same number of parts."""
        units, vectors = self._runtime.compute_units, ceil_div(columns, self._lanes)
        strips = ceil_div(vectors * self._lanes, CPU_STRIP_CELLS[self._lanes])
        bands = min(units // math.gcd(strips, units), ceil_div(rows, CPU_MIN_BAND_ROWS))
        groups, strip_vectors = min(units, strips * bands), ceil_div(vectors, strips)
        lines = groups * 2 * (CPU_BLOCK_ROWS + self.stages)
        line_cells = (strip_vectors + 1) * self._lanes + 2 * self.stages
        scratch = self._runtime.scratch("lines", 4 * lines * line_cells)
        return _Division(groups, ceil_div(rows - 2, bands), (scratch, strip_vectors))

    def _divide_for_gpu(self, rows: int, columns: int) -> _Division:
        """Into strips as wide as a work-group less its halos, and enough bands to fill the device."""
        own_vectors = self._items - 2 * ceil_div(self.stages, self._lanes)
        strips = ceil_div(ceil_div(columns, self._lanes), own_vectors)
        bands = max(1, GPU_GROUPS_PER_UNIT * self._runtime.compute_units // strips)
        band_rows = max(ceil_div(rows - 2, bands), self.stages)
        return _Division(strips * ceil_div(rows - 2, band_rows), band_rows)

    def _build(self, source: SourceKind) -> None:
        """Halves the work-group until the kernel's registers fit it. Earlier kernels are then out of date."""
        while self._runtime.largest_group([kernel := self._compile(source)]) < self._items:
            self._checked.clear()
            self._items //= 2
        self._kernels[source] = kernel

    def _compile(self, source: SourceKind) -> cl.Kernel:
        switches = {
            "HAS_SOURCE": source is not SourceKind.ZERO,
            "HAS_FIXED": source is SourceKind.WITH_FIXED_CELLS,
            "HARDWARE_FLUSHES": self.hardware_flushes,
            "PTX": nvidia_capability(self._runtime.device) > (0, 0),
        }
        defines = {"LANES": self._lanes, "STAGES": self.stages, "ITEMS": self._items}
        defines |= {name: 1 for name, is_on in switches.items() if is_on}
        options = ["-cl-denorms-are-zero"] if self.hardware_flushes else []
        file = "poisson/jacobi_cpu.cl" if self._for_cpu else "poisson/jacobi_gpu.cl"
        program = self._runtime.build(["poisson/jacobi_common.cl", file], defines, options)
        return kernel_of(program, "sweep", _SIGNATURE + "bi" if self._for_cpu else _SIGNATURE)
