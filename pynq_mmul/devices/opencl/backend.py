"""The OpenCL backend: chooses kernels, and takes a product through the device a block at a time."""

import math
import os
import weakref

import numpy as np
import pyopencl as cl

from ...errors import DeviceError
from ...graph.epilogue import Epilogue
from ...support.progress import say
from ..backend import Backend, Meter
from ..host_epilogue import multiply_with_host_epilogue
from ..host_product import STACK_BATCH
from ..poisson.levels import PoissonEngine
from ..weights import Weights, values_of
from .cpu_matmul import CPU_FAMILIES, CpuFamily, cpu_families
from .discovery import describe, is_cpu, is_llvmpipe, require_own_process, select
from .family import Family, contiguous
from .gpu_matmul import GpuFamily
from .gpu_tilings import gpu_families
from .poisson.engine import OpenCLEngine
from .runtime import Runtime

FAMILY_VARIABLE = "PYNQ_MMUL_OPENCL_KERNEL"
MAX_CPU_STACKED_BYTES = 1 << 21


def families(device: cl.Device) -> list[str]:
    """The names of the matmul kernels that a device can run, fastest first."""
    if is_cpu(device) and not is_llvmpipe(device):
        return [*cpu_families(device), *gpu_families(device)]
    return gpu_families(device)


class OpenCLBackend(Backend):
    """One OpenCL device, with the fastest family of matmul kernels that works on it, or the named one."""

    def __init__(self, device: cl.Device, name: str = "opencl", family: str | None = None) -> None:
        self.name = name
        able = families(device)
        if family and family not in able:
            raise ValueError(f"{describe(device)} has no {family!r} kernel; choose from {', '.join(able)}")
        self._packed: weakref.WeakSet[Weights] = weakref.WeakSet()
        try:
            self.runtime = Runtime(device)
        except cl.Error as error:
            raise DeviceError(f"{describe(device)} cannot be opened: {error}") from error
        self.waiting = self.runtime.waiting
        with self.runtime.building():
            self.family = _first_working_family(self.runtime, [family] if family else able)
        for_cpu = isinstance(self.family, CpuFamily)
        stacked = MAX_CPU_STACKED_BYTES if for_cpu else self.max_stacked_bytes
        self.max_stacked_bytes = min(stacked, self.runtime.buffer_bytes // STACK_BATCH)
        self.description = f"OpenCL on {describe(device)}, {self.family.name} kernel"
        self._poisson = OpenCLEngine(self.runtime, for_cpu=for_cpu)

    @property
    def load_seconds(self) -> float:  # type: ignore[override]
        return self.runtime.build_seconds

    def begin(self) -> None:
        require_own_process()
        self.meter = self.runtime.meter = Meter()

    def piece_of_b(self, k: int, n: int) -> tuple[int, int]:
        return self.family.piece_of_b(k, n)

    def pack(self, weights: Weights) -> cl.Buffer | None:
        """Packs B on the device. What does not fit there stays on the host."""
        runtime = self.runtime
        size = self.family.packed_bytes(*weights.matrix.shape)
        if size > runtime.lasting_bytes:
            return None
        with runtime.guarded():
            packed = runtime.new_buffer(size)
            self.family.pack_weights(contiguous(weights.matrix), packed)
        runtime.set_aside(size, weights)
        self._packed.add(weights)
        return packed

    def multiply(self, a: np.ndarray, b: np.ndarray | Weights, epilogue: Epilogue, out: np.ndarray) -> None:
        if not epilogue.only_shifts:
            multiply_with_host_epilogue(self, a, b, epilogue, out)
            return
        packed = b.packed if isinstance(b, Weights) else None
        try:
            self.family.multiply(a, values_of(b), packed, epilogue.shift, out, self.times_tiny_products)
        except cl.Error as error:
            raise self.runtime.failure(error) from error

    def poisson_engine(self) -> PoissonEngine:
        return self._poisson

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with self.runtime.guarded():
            memory = self.runtime.host_memory(math.prod(shape) * dtype.itemsize)
        array: np.ndarray = np.ndarray(shape, dtype, memory)
        array[...] = 0
        return array

    def close(self) -> None:
        super().close()
        for weights in self._packed:
            weights.packed = None
        self.runtime.close()


def _first_working_family(runtime: Runtime, names: list[str]) -> Family:
    *preferred, last = names
    for name in preferred:
        try:
            return _tried_family(runtime, name)
        except DeviceError as error:
            say(f"the {name} kernel is left out: {str(error).splitlines()[0].rstrip(':')}")
    return _tried_family(runtime, last)


def _tried_family(runtime: Runtime, name: str) -> Family:
    """Builds a family, and checks products that take a GPU's direct, packed and unpacked kernels."""
    values = (np.arange(32 * 48) * 37 % 256).astype(np.uint8).reshape(32, 48)
    try:
        family = CpuFamily(runtime, name) if name in CPU_FAMILIES else GpuFamily(runtime, name)
        for a in values[:9, :40], values[:31, :40], values:
            b = a[::-1].T.copy()
            out = np.zeros((len(a), len(a)), np.int32)
            family.multiply(a, b, None, 0, out, timed=False)
            if not np.array_equal(out, a.astype(np.int32) @ b):
                raise DeviceError(f"{describe(runtime.device)} gave a wrong result in a trial product")
    except cl.Error as error:
        raise DeviceError(str(error)) from error
    return family


def open_first_working(selector: str) -> OpenCLBackend:
    """The best of the devices that `opencl:selector` may mean, among those that can be opened."""
    name = f"opencl:{selector}" if selector else "opencl"
    family = os.environ.get(FAMILY_VARIABLE)
    *preferred, last = select(selector)
    for device in preferred:
        try:
            return OpenCLBackend(device, name, family)
        except DeviceError as error:
            say(f"{error}\ntrying the next OpenCL device")
    return OpenCLBackend(last, name, family)
