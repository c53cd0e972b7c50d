"""The families of GPU kernels: which of them a device can run, and the tiles that each works in."""

import re
from dataclasses import dataclass, field, replace

import pyopencl as cl

from ...errors import DeviceError
from .discovery import describe, nvidia_capability
from .operand import Operand
from .runtime import Runtime

CHUNK_BYTES = 16  # the kernels take K in chunks of this many bytes
MIN_TILED_GROUP = 16
# NVIDIA's compute capabilities that brought dp4a, the int8 mma instruction and wgmma.
PASCAL, AMPERE, HOPPER = (6, 1), (8, 0), (9, 0)
# Packing repays its launch only beyond this many terms in all, and its pass over memory only if an operand's
# byte is in more terms than this, on average. Both were measured on an H100.
MAX_UNPACKED_TERMS = 1 << 32
MAX_UNPACKED_USES = 256


@dataclass(frozen=True, eq=False)
class Tiling:
    """One kernel, and the tile of results that each of its work-groups computes."""

    files: tuple[str, ...]
    rows: int
    columns: int
    step_chunks: int  # how much of K a work-group takes at a time
    items: int  # in a work-group
    defines: dict[str, int] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    persistent: bool = False  # a work-group on each compute unit takes tile after tile
    can_shrink: bool = False  # it also has forms for smaller work-groups

    @property
    def needs_sm_90a(self) -> bool:
        return "FOR_SM_90A" in self.defines


TENSOR_TILINGS = {
    "wgmma": Tiling(
        ("gpu_tensor.cl", "gpu_wgmma.cl"),
        rows=128,
        columns=256,
        step_chunks=8,
        items=288,
        defines={"STAGES": 4, "FOR_SM_90A": 1},
        persistent=True,
    ),
    "mma": Tiling(
        ("gpu_tensor.cl", "gpu_mma.cl"),
        rows=128,
        columns=128,
        step_chunks=2,
        items=128,
        defines={"STAGES": 4},
    ),
}
_UNPACKED = Tiling(("gpu_tensor.cl", "gpu_unpacked.cl"), rows=64, columns=64, step_chunks=8, items=128)
UNPACKED_TILINGS = {
    "wgmma": replace(_UNPACKED, defines={"STAGES": 6, "FOR_SM_90A": 1}),
    "mma": replace(_UNPACKED, defines={"STAGES": 3}),
}


def gpu_families(device: cl.Device) -> list[str]:
    """The names of those that the device can run, fastest first."""
    capability = nvidia_capability(device)
    can_run = {
        "wgmma": capability == HOPPER,
        "mma": capability >= AMPERE,
        "dot": capability >= PASCAL or "cl_khr_integer_dot_product" in device.extensions,
        "portable": True,
    }
    return [name for name, able in can_run.items() if able]


def tiling_for(family: str, runtime: Runtime, max_items: int) -> Tiling:
    """The family's kernel for packed operands."""
    if family in TENSOR_TILINGS:
        return TENSOR_TILINGS[family]
    if max_items < MIN_TILED_GROUP:
        raise DeviceError(
            f"{describe(runtime.device)} has work-groups of {max_items}; {family} needs {MIN_TILED_GROUP}"
        )
    side = _group_side(runtime, max_items)
    portable = Tiling(
        ("gpu_tiled.cl",),
        rows=64,
        columns=64,
        step_chunks=side // 4,
        items=side * side,
        defines={"SIDE": side},
        can_shrink=True,
    )
    return portable if family == "portable" else _with_dot_products(portable, runtime.device)


def unpacked_tiling_for(family: str, runtime: Runtime) -> Tiling | None:
    """The family's kernel for operands as they lie, if it has one."""
    if runtime.shares_memory:  # a borrowed array may have any alignment
        return None
    return UNPACKED_TILINGS.get(family)


def best_left_unpacked(a: Operand, b: Operand) -> bool:
    """Whether gpu_unpacked.cl can take these operands, and is the quicker way."""
    m, k, n = a.lines, a.k, b.lines
    both_by_rows = a.contiguous and not b.contiguous
    whole_chunks = k % CHUNK_BYTES == 0 and n % CHUNK_BYTES == 0
    if a.packed or b.packed or not both_by_rows or not whole_chunks:
        return False
    return m * k * n <= MAX_UNPACKED_TERMS or m * n <= MAX_UNPACKED_USES * (m + n)


def for_sm_90a(ptx: bytes) -> bytes:
    """Moves NVIDIA's program binary, which is PTX, to Hopper's own target, and uncovers the lines for it.

    NVIDIA's OpenCL compiler does not offer the target sm_90a, which wgmma needs, so the kernels carry those
    instructions as comments. If a driver refuses the result, the `mma` family takes over.
    """
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx).replace(b"//sm_90a ", b"")


def _group_side(runtime: Runtime, max_items: int) -> int:
    """A work-group is a square of work-items."""
    # An integrated GPU has few registers a work-item, so more of them share a tile.
    if runtime.shares_memory and max_items >= 16 * 16:
        return 16
    return 8 if max_items >= 8 * 8 else 4


def _with_dot_products(portable: Tiling, device: cl.Device) -> Tiling:
    dot = replace(portable, step_chunks=4, defines={**portable.defines, "DOT": 1})
    if nvidia_capability(device) >= PASCAL:
        return replace(dot, defines={**dot.defines, "PTX": 1})
    if device.version.startswith("OpenCL 3"):  # which may offer the functions only in OpenCL C 3.0
        return replace(dot, options=("-cl-std=CL3.0",))
    return dot
