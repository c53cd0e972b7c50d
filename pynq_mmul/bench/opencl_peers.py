"""The rivals of the OpenCL matmul. Each function gives a call to time, or None if its rival is absent."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
import pyopencl as cl

from ..devices.opencl.runtime import FLAGS, Runtime, compiled
from ..errors import DeviceError

Call = Callable[[], object]
CLBLAST_ROW_MAJOR, CLBLAST_AS_IT_IS = 101, 111

BARE_KERNEL = """
kernel void multiply(global const uchar *a, global const uchar *b, global int *out, int k, int n)
{
    int row = get_global_id(0) / n, column = get_global_id(0) % n, sum = 0;
    for (int i = 0; i < k; i++)
        sum += a[row * k + i] * b[i * n + column];
    out[get_global_id(0)] = sum >> 8;
}
"""


def float64_blas(a: np.ndarray, b: np.ndarray) -> Call:
    return lambda: (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int32) >> 8


def onnxruntime(a: np.ndarray, b: np.ndarray, resident: bool) -> Call | None:
    """MatMulInteger with its default threads. It packs a `resident` B once, and it does not shift."""
    try:
        from onnx import TensorProto, helper, numpy_helper
        from onnxruntime import InferenceSession
    except ImportError:
        return None
    feeds = {"a": a} if resident else {"a": a, "b": b}
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["y"])],
        "product",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(b, "b")] if resident else [],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return partial(
        InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run, None, feeds
    )


def resident(runtime: Runtime, array: np.ndarray) -> cl.Buffer:
    return cl.Buffer(runtime.context, FLAGS.READ_WRITE | FLAGS.COPY_HOST_PTR, hostbuf=array)


def clblast(runtime: Runtime, a: np.ndarray, b: np.ndarray, repeats: int = 1) -> Call | None:
    """SGEMM alone, on float32 operands that are on the device already."""
    try:
        library = ctypes.CDLL("libclblast.so.1")
    except OSError:
        return None
    (m, k), n = a.shape, b.shape[1]
    left, right = (resident(runtime, x.astype(np.float32)) for x in (a, b))
    product = runtime.new_buffer(4 * m * n)
    size = ctypes.c_size_t
    queue = ctypes.c_void_p(runtime.queue.int_ptr)

    def matrix(buffer: cl.Buffer, pitch: int) -> tuple[object, ...]:
        return ctypes.c_void_p(buffer.int_ptr), size(0), size(pitch)

    def call() -> None:
        orders = CLBLAST_ROW_MAJOR, CLBLAST_AS_IT_IS, CLBLAST_AS_IT_IS
        alpha, beta = ctypes.c_float(1), ctypes.c_float(0)
        operands = alpha, *matrix(left, k), *matrix(right, n), beta, *matrix(product, n)
        for _ in range(repeats):
            status = library.CLBlastSgemm(
                *orders, size(m), size(n), size(k), *operands, ctypes.byref(queue), None
            )
            if status:
                raise DeviceError(f"CLBlast failed with status {status}")
        runtime.queue.finish()

    return call


def cublas(a: np.ndarray, b: np.ndarray, column_major_b: bool, repeats: int) -> Call | None:
    """cuBLAS's int8 product through PyTorch, which takes only some shapes."""
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available() or len(a) <= 16 or any(side % 8 for side in b.shape):
        return None
    left, right = (torch.from_numpy(x.view(np.int8)).cuda() for x in (a, b))
    if column_major_b:
        right = right.t().contiguous().t()
    out = torch._int_mm(left, right)

    def call() -> None:
        for _ in range(repeats):
            torch._int_mm(left, right, out=out)
        torch.cuda.synchronize()

    return call


def bare_pyopencl(device: cl.Device, a: np.ndarray, b: np.ndarray) -> Call:
    """Copy, launch and copy, with everything else made beforehand and nothing checked or timed."""
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(compiled(context, BARE_KERNEL), "multiply")
    out = np.empty((len(a), b.shape[1]), np.int32)
    left, right, product = (cl.Buffer(context, FLAGS.READ_WRITE, x.nbytes) for x in (a, b, out))
    kernel.set_scalar_arg_dtypes([None, None, None, np.int32, np.int32])

    def call() -> None:
        cl.enqueue_copy(queue, left, a, is_blocking=False)
        cl.enqueue_copy(queue, right, b, is_blocking=False)
        kernel(queue, (out.size,), None, left, right, product, *b.shape)
        cl.enqueue_copy(queue, out, product)

    return call
