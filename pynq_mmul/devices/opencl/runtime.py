"""One device's queue: building kernels, moving arrays, and timing both."""

import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ...errors import DeviceError
from ...support.stopwatch import Stopwatch
from ..backend import Meter
from .discovery import describe, is_cpu, is_llvmpipe, reads_any_host_memory

FLAGS = cl.mem_flags
# A buffer's size, which keeps indices within 32 bits and the memory that a product holds modest.
MAX_CPU_BUFFER = 1 << 26
MAX_GPU_BUFFER = 1 << 28
BUFFERS_PER_PRODUCT = 5
PAGE_BYTES = 4096
_START, _END = cl.profiling_info.START, cl.profiling_info.END


def ceil_div(length: int, step: int) -> int:
    return -(-length // step)


def round_up(length: int, step: int) -> int:
    return ceil_div(length, step) * step


def sign_bit(dtype: np.dtype) -> int:
    """How a kernel is told an operand's type: 128 for int8, and 0 for uint8."""
    return 128 if dtype.kind == "i" else 0


def page_aligned(size: int) -> np.ndarray:
    """An array of `size` bytes, not yet set, that starts on a page."""
    pages = np.empty(size + PAGE_BYTES, np.uint8)
    return pages[-pages.ctypes.data % PAGE_BYTES :][:size]


class Scratch(NamedTuple):
    buffer: cl.Buffer
    size: int  # asking the buffer would take a call of the driver


class Runtime:
    """A device's context and queue, its limits, and the buffers and commands that are in use."""

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.is_cpu = is_cpu(device) and not is_llvmpipe(device)
        self.shares_memory = is_cpu(device) or bool(device.host_unified_memory)
        self.reads_any_host_memory = reads_any_host_memory(device)
        self.max_group = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.compute_units = device.max_compute_units
        # Half of the memory is for weights and grids, and the other half for the product in hand.
        self.lasting_bytes = device.global_mem_size // 2
        self.buffer_bytes = min(
            MAX_CPU_BUFFER if self.is_cpu else MAX_GPU_BUFFER,
            device.max_mem_alloc_size,
            self.lasting_bytes // BUFFERS_PER_PRODUCT,
        )
        self.build_seconds = 0.0
        self.waiting = Stopwatch()  # times each call that blocks until the device is done
        self.meter = Meter()
        self._scratch: dict[str, Scratch] = {}
        self._staging: dict[str, np.ndarray] = {}
        self._launches: list[cl.Event] = []
        self._transfers: list[cl.Event] = []
        self._borrowed: list[cl.Buffer] = []

    @contextmanager
    def building(self) -> Iterator[None]:
        """Counts a block as set-up, with the launches in it: PoCL compiles a kernel when it first runs."""
        self.finish()
        meter, before, started = self.meter, self.build_seconds, time.perf_counter()
        waiting = self.waiting
        self.meter, self.waiting = Meter(), Stopwatch()
        try:
            yield
            self.finish()
        finally:
            self.meter, self.waiting = meter, waiting
            self.build_seconds = before + time.perf_counter() - started

    def build(
        self,
        files: Sequence[str],
        defines: Mapping[str, object],
        options: Sequence[str] = (),
        rewrite: Callable[[bytes], bytes] | None = None,
    ) -> cl.Program:
        """Compiles .cl files as one program. `rewrite` may change the binary, which is then loaded again."""
        source = "".join(
            f'#line 1 "{name}"\n{(Path(__file__).parent / name).read_text("utf-8")}'
            for name in ("common.cl", *files)
        )
        flags = ["-w", *options, *(f"-D{name}={value}" for name, value in defines.items())]
        try:
            program = compiled(self.context, source, flags=flags)
            if rewrite:
                program = compiled(self.context, [self.device], [rewrite(program.binaries[0])])
        except cl.Error as error:  # its text holds the build log
            raise DeviceError(f"{describe(self.device)} cannot build {files[-1]}:\n{error}") from error
        return program

    def launch(self, kernel: cl.Kernel, groups: tuple[int, ...], group: int, *arguments: Any) -> None:
        """Starts a kernel on a grid of `groups` work-groups, each a row of `group` items."""
        global_size = (groups[0] * group, *groups[1:])
        local_size = (group, *[1] * (len(groups) - 1))
        self._launches.append(kernel(self.queue, global_size, local_size, *arguments))

    def largest_group(self, kernels: Sequence[cl.Kernel]) -> int:
        """The work-items that these kernels' registers and local memory leave room for."""
        size: Any = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return min(int(kernel.get_work_group_info(size, self.device)) for kernel in kernels)

    def new_buffer(self, size: int) -> cl.Buffer:
        if self.is_cpu:  # NumPy asks for huge pages, which are several times quicker to touch first
            return cl.Buffer(self.context, FLAGS.READ_WRITE | FLAGS.USE_HOST_PTR, hostbuf=page_aligned(size))
        return cl.Buffer(self.context, FLAGS.READ_WRITE, size)

    def set_aside(self, size: int, owner: object) -> None:
        """Takes memory out of `lasting_bytes` for as long as its owner lives."""
        self.lasting_bytes -= size
        weakref.finalize(owner, self._give_back, size)

    def scratch(self, role: str, size: int) -> cl.Buffer:
        """A buffer that is used again whenever the same role is asked for."""
        held = self._scratch.get(role)
        if held is None or held.size < size:
            held = self._scratch[role] = Scratch(self.new_buffer(size), size)
        return held.buffer

    def host_memory(self, size: int) -> np.ndarray:
        """Bytes that are not yet set: page-aligned if the device shares them, or else pinned for its DMA."""
        if self.shares_memory or not 0 < size <= self.buffer_bytes:
            return page_aligned(size)
        pinned = cl.Buffer(self.context, FLAGS.READ_WRITE | FLAGS.ALLOC_HOST_PTR, size)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self.queue, pinned, access, 0, (size,), np.dtype(np.uint8))[0]

    def staging(self, role: str, size: int) -> np.ndarray:
        """`host_memory` that is used again for the same role, since pinning takes longer than a transfer."""
        if len(self._staging.get(role, ())) < size:
            self._staging[role] = self.host_memory(1 << (size - 1).bit_length())
        return self._staging[role][:size]

    def run_in_place(
        self, kernel: cl.Kernel, items: int, arguments: Sequence[Any], out: np.ndarray | None = None
    ) -> None:
        """Runs lone work-items on a CPU, which uses the contiguous arrays among `arguments` where they lie.

        Only `out` is sure to show what they wrote. Small products take this path, so each command counts.
        """
        queue = self.queue
        borrowed = self._set_in_place(kernel, arguments)
        fetches = []
        try:
            launch = cl.enqueue_nd_range_kernel(queue, kernel, (items,), (1,))
            if out is not None and id(out) in borrowed:
                fetches.append(self.waiting.time(cl.enqueue_copy, queue, out, borrowed[id(out)]))
        finally:
            self.waiting.time(queue.finish)  # even after Ctrl-C, which would free the kernel's memory
        self.record([launch], fetches)

    def send(self, role: str, array: np.ndarray) -> cl.Buffer:
        """Lets kernels read a contiguous array until the next `finish`."""
        if self.shares_memory:
            return self._borrow(array, FLAGS.READ_ONLY)
        buffer = self.scratch(role, array.nbytes)
        self.store(buffer, array)
        return buffer

    def space_for(self, array: np.ndarray) -> cl.Buffer:
        """Where kernels write what `fetch` will then bring into a contiguous array."""
        if self.shares_memory:
            return self._borrow(array, FLAGS.WRITE_ONLY)
        return self.scratch("result", array.nbytes)

    def store(self, buffer: cl.Buffer, array: np.ndarray, **layout: Any) -> None:
        """Starts a transfer to the device."""
        self._transfers.append(cl.enqueue_copy(self.queue, buffer, array, is_blocking=False, **layout))

    def fetch(self, array: np.ndarray, buffer: cl.Buffer, **layout: Any) -> None:
        """Brings a buffer to the host. It moves nothing if the buffer borrows that array."""
        self._transfers.append(self.waiting.time(cl.enqueue_copy, self.queue, array, buffer, **layout))

    def copy_within(self, target: cl.Buffer, source: cl.Buffer, start: int, size: int) -> None:
        """Starts to copy a range of bytes to the same place in another buffer."""
        cl.enqueue_copy(self.queue, target, source, byte_count=size, src_offset=start, dst_offset=start)

    def finish(self) -> None:
        """Waits for all that was started, and adds its times to the meter."""
        launches, self._launches = self._launches, []
        transfers, self._transfers = self._transfers, []
        self.waiting.time(self.queue.finish)
        self._borrowed.clear()
        self.record(launches, transfers)

    def record(self, launches: list[cl.Event], transfers: list[cl.Event]) -> None:
        """Adds finished commands to the meter."""
        meter = self.meter
        meter.transfers += len(transfers)
        meter.kernel_seconds = (meter.kernel_seconds or 0.0) + _seconds(launches)
        meter.transfer_seconds = (meter.transfer_seconds or 0.0) + _seconds(transfers)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Finishes what a block starts, however it ends, and reports the driver's errors as DeviceError."""
        try:
            try:
                yield
            finally:
                self.finish()
        except cl.Error as error:
            raise self.failure(error) from error

    def failure(self, error: cl.Error) -> DeviceError:
        return DeviceError(f"{describe(self.device)} failed: {error}")

    def close(self) -> None:
        self._scratch.clear()
        self._staging.clear()

    def _set_in_place(self, kernel: cl.Kernel, arguments: Sequence[Any]) -> dict[int, cl.Buffer]:
        """Sets a kernel's arguments. Returns the buffer of each array that needed one, by the array's id."""
        borrowed = {}
        for index, argument in enumerate(arguments):
            if not isinstance(argument, np.ndarray):
                kernel.set_arg(index, argument)
            elif self.reads_any_host_memory and argument.flags.writeable:  # as PyOpenCL demands
                kernel.set_arg(index, cl.SVM(argument))
            else:
                access = FLAGS.READ_WRITE if argument.flags.writeable else FLAGS.READ_ONLY
                buffer = cl.Buffer(self.context, access | FLAGS.USE_HOST_PTR, hostbuf=argument)
                borrowed[id(argument)] = buffer
                kernel.set_arg(index, buffer)
        return borrowed

    def _give_back(self, size: int) -> None:
        self.lasting_bytes += size

    def _borrow(self, array: np.ndarray, access: int) -> cl.Buffer:
        # Held here, with its array, so that an interrupt cannot free memory under a running kernel.
        self._borrowed.append(cl.Buffer(self.context, access | FLAGS.USE_HOST_PTR, hostbuf=array))
        return self._borrowed[-1]


def compiled(context: cl.Context, *source: Any, flags: Sequence[str] = ()) -> cl.Program:
    """Builds quietly: some drivers write a log for every kernel, which PyOpenCL turns into a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Program(context, *source).build(list(flags))


def kernel_of(program: cl.Program, name: str, signature: str) -> cl.Kernel:
    """A kernel whose arguments are, letter by letter, a buffer (`b`) or a 32-bit integer (`i`)."""
    kernel = cl.Kernel(program, name)
    kernel.set_scalar_arg_dtypes([None if letter == "b" else np.int32 for letter in signature])
    return kernel


def _seconds(events: list[Any]) -> float:
    nanoseconds = 0
    for event in events:
        nanoseconds += event.get_profiling_info(_END) - event.get_profiling_info(_START)
    return 1e-9 * nanoseconds
