"""The operators that the device can run, each with the function that lowers it."""

from collections.abc import Callable

from ..collector import Unfinished
from ..values import Value
from . import arithmetic, channelwise, conversions, functions, movement, pools, products, resize
from .call import Call
from .conversions import qlinear

Result = Value | Unfinished

OPERATORS: dict[str, Callable[[Call], Result | list[Value]]] = {
    **dict.fromkeys(functions.FUNCTIONS, functions.function),  # but for those that have an entry below
    # Conversions
    "QuantizeLinear": conversions.quantize_linear,
    "DequantizeLinear": conversions.dequantize_linear,
    "Cast": conversions.cast,
    # Products
    "Conv": products.conv,
    "ConvTranspose": products.conv_transpose,
    "MatMul": products.matmul,
    "Gemm": products.matmul,
    "QLinearConv": products.qlinear_conv,
    "QLinearMatMul": products.qlinear_matmul,
    "QGemm": products.qgemm,
    "ConvInteger": products.integer_product,
    "MatMulInteger": products.integer_product,
    # Pools
    "MaxPool": pools.max_pool,
    "GlobalMaxPool": pools.max_pool,
    "AveragePool": pools.average_pool,
    "GlobalAveragePool": pools.global_average_pool,
    "ReduceMean": pools.reduce_mean,
    "QLinearAveragePool": qlinear(pools.average_pool),
    "QLinearGlobalAveragePool": qlinear(pools.global_average_pool),
    # Arithmetic and activations
    "Add": arithmetic.arithmetic,
    "Sum": arithmetic.arithmetic,
    "Sub": arithmetic.arithmetic,
    "Mul": arithmetic.arithmetic,
    "Div": arithmetic.arithmetic,
    "BatchNormalization": channelwise.batch_normalization,
    "Relu": functions.clip,
    "Clip": functions.clip,
    "LeakyRelu": functions.leaky_relu,
    "PRelu": functions.leaky_relu,
    "QLinearAdd": qlinear(arithmetic.arithmetic, operands=2),
    "QLinearMul": qlinear(arithmetic.arithmetic, operands=2),
    "QLinearSigmoid": qlinear(functions.function),
    "QLinearLeakyRelu": qlinear(functions.function),
    # Movement
    "Identity": movement.identity,
    "Reshape": movement.reshape,
    "Flatten": movement.reshape,
    "Squeeze": movement.reshape,
    "Unsqueeze": movement.reshape,
    "Transpose": movement.transpose,
    "Concat": movement.concat,
    "QLinearConcat": movement.qlinear_concat,
    "Split": movement.split,
    "Slice": movement.slice_,
    "Tile": movement.repeat,
    "Expand": movement.repeat,
    "Pad": movement.pad,
    "DepthToSpace": movement.depth_to_space,
    "Resize": resize.resize,
}
