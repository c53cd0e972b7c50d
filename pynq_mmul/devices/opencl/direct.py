"""A GPU's short way for tiny products and stacks: one transfer in, one launch and one transfer out."""

from typing import Any

import numpy as np
import pyopencl as cl

from ...graph.epilogue import LIMITS
from .runtime import Runtime, round_up, sign_bit

MAX_TINY_MACS = 1 << 15  # up to here the time goes on commands, not on arithmetic


class DirectKernel:
    """The kernel of direct.cl, in work-groups of `group` items."""

    def __init__(self, runtime: Runtime, kernel: cl.Kernel, group: int) -> None:
        self._runtime = runtime
        self._kernel = kernel
        self._group = group
        # This queue reads no clock, which would nearly double a tiny product's time.
        self._untimed_queue = cl.CommandQueue(runtime.context)
        self._arguments: tuple[Any, ...] = ()

    def multiply(self, a: np.ndarray, b: np.ndarray, shift: int, out: np.ndarray, timed: bool) -> None:
        """As `Family.multiply`, into a contiguous `out`."""
        runtime = self._runtime
        queue = runtime.queue if timed else self._untimed_queue
        operands = runtime.scratch("operands", a.size + b.size)
        result = runtime.scratch("result", out.nbytes)
        rows_then_columns = a.tobytes() + b.swapaxes(-1, -2).tobytes()
        sent = cl.enqueue_copy(queue, operands, rows_then_columns, is_blocking=False)

        sizes = a.size, out.size, *a.shape[-2:], b.shape[-1]
        signs = sign_bit(a.dtype), sign_bit(b.dtype)
        self._set_arguments((operands, result, *sizes, *signs, shift, *LIMITS[out.dtype]))
        items = round_up(out.size, self._group)
        launched = cl.enqueue_nd_range_kernel(queue, self._kernel, (items,), (self._group,))
        fetched = runtime.waiting.time(cl.enqueue_copy, queue, out, result)
        if timed:
            runtime.record([launched], [sent, fetched])
        else:
            runtime.meter.transfers += 2

    def _set_arguments(self, arguments: tuple[Any, ...]) -> None:
        """A repeated product finds them set already."""
        if arguments != self._arguments:
            self._arguments = ()  # in case Ctrl-C leaves them half set
            self._kernel.set_args(*arguments)
            self._arguments = arguments
