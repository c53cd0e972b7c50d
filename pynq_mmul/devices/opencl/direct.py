"""A GPU's short way for tiny products and stacks: one transfer in, one launch and one transfer out."""

from typing import Any

import numpy as np
import pyopencl as cl

from ...graph.epilogue import LIMITS
from .runtime import Runtime, round_up

MAX_TINY_MACS = 1 << 15  # up to here the time goes on commands, not on arithmetic


class DirectKernel:
    def __init__(self, runtime: Runtime, kernel: cl.Kernel, group: int) -> None:
        self._runtime, self._kernel, self._group = runtime, kernel, group
        # This queue reads no clock, which would nearly double a tiny product's time.
        self._untimed_queue = cl.CommandQueue(runtime.context)
        self._arguments: tuple[Any, ...] = ()

    def multiply(self, a: np.ndarray, b: np.ndarray, shift: int, out: np.ndarray, timed: bool) -> None:
        """`out` is contiguous."""
        runtime, kernel = self._runtime, self._kernel
        queue = runtime.queue if timed else self._untimed_queue
        operands, result = runtime.scratch("operands", a.size + b.size), runtime.scratch("result", out.nbytes)
        sent = cl.enqueue_copy(queue, operands, a.tobytes() + b.swapaxes(-1, -2).tobytes(), is_blocking=False)
        signs = 128 * (a.dtype.kind == "i"), 128 * (b.dtype.kind == "i")
        arguments: tuple[Any, ...] = (
            operands,
            result,
            a.size,
            out.size,
            *a.shape[-2:],
            b.shape[-1],
            *signs,
            shift,
            *LIMITS[out.dtype],
        )
        if arguments != self._arguments:
            self._arguments = ()
            kernel.set_args(*arguments)
            self._arguments = arguments
        launched = cl.enqueue_nd_range_kernel(
            queue, kernel, (round_up(out.size, self._group),), (self._group,)
        )
        fetched = runtime.waiting.time(cl.enqueue_copy, queue, out, result)
        if timed:
            runtime.record([launched], [sent, fetched])
        else:
            runtime.meter.transfers += 2
