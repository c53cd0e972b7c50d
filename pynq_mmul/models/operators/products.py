"""Convolutions and matrix products with constant weights, in each of the forms that quantisers write."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from ...graph.builder import Region, Unsupported
from ...graph.epilogue import INT32, RAW_SUMS
from ...graph.layers import AveragePool, Convolution, Window
from ...graph.tensor import Tensor
from ...graph.transposed import transposed_convolution
from ..axes import Axis
from ..collector import HostOperation, Unfinished
from ..constants import QuantizedArray
from ..layout import Layout
from ..onnx_graph import MIN_PAD_OPSET
from ..sums import Sums
from ..values import Bytes, Constant, OnDevice, Quantizer, Value, require_quantized
from .call import Call
from .channelwise import channel_values
from .conversions import dequantized, round_result
from .windows import SINGLE_ROW, as_window, require_image, window_axes

ONE = np.ones((), np.float32)


@dataclass(frozen=True)
class Kernel:
    """Weights with their output channels last, and a scale and a zero point for each of those."""

    integers: np.ndarray
    scales: np.ndarray
    zero_points: np.ndarray

    @classmethod
    def of(cls, weights: QuantizedArray, arrange: Callable[[np.ndarray], np.ndarray]) -> "Kernel":
        """`arrange` moves the output channels of an array like the weights to its last axis."""
        if not weights.integers.size:
            raise Unsupported("it has no weights")
        if weights.integers.dtype not in (np.int8, np.uint8):
            raise Unsupported("it is quantised to a type other than int8 or uint8")
        integers = arrange(weights.integers)
        parameters = []
        for values in arrange(weights.scales), arrange(weights.zero_points):
            rows = values.reshape(-1, values.shape[-1])
            if (rows != rows[0]).any():
                raise Unsupported("its weights have a scale for each input, not for each output")
            parameters.append(np.broadcast_to(rows[0], integers.shape[-1]).copy())
        return cls(integers, *parameters)

    def layer(self, x: Tensor, zero_point: int, window: Window) -> Convolution:
        return Convolution(
            input_dtype=x.dtype,
            channels=x.channels,
            window=window,
            weights=self.integers.reshape(*window.kernel, -1, len(self.scales)),
            weight_zero_point=self.zero_points,
            input_zero_point=zero_point,
            epilogue=RAW_SUMS,
        )


def conv(call: Call) -> Sums:
    """The Conv of the QDQ format, whose operands come from DequantizeLinear."""
    x, quantizer = call.input_bytes()
    return _plus_bias(call, _convolution(call, x, quantizer, _qdq_weights(call)))


def conv_transpose(call: Call) -> Sums:
    x, quantizer = call.input_bytes()
    require_image(x.shape)
    weights = _qdq_weights(call)
    groups = call.attributes.get("group", 1)
    inputs, outputs, *size = weights.integers.shape

    def arrange(array: np.ndarray) -> np.ndarray:
        """From (inputs, outputs of a group, *taps) to (*taps, inputs of a group, outputs)."""
        taps = array.shape[2:]
        grouped = np.broadcast_to(array, (inputs, outputs, *taps)).reshape(
            groups, inputs // groups, outputs, -1
        )
        return grouped.transpose(3, 1, 0, 2).reshape(*taps, inputs // groups, groups * outputs)

    _require_groups_fit(x.shape[1] == inputs and groups > 0 and inputs % groups == 0)
    kernel = Kernel.of(weights, arrange)
    image = call.collector.image_on_device(x)
    layer = kernel.layer(image, quantizer.zero_point, as_window(*_transposed_axes(call, size)))
    height, width = (1, *call.shape[2:])[-2:]
    sums = Sums(
        regions=transposed_convolution(layer, image, (height, width)),
        device_shape=(call.shape[0], height, width, call.shape[1]),
        layout=Layout.with_channels_at(1, call.shape),
        scale=quantizer.scale * kernel.scales,
        offset=np.zeros(call.shape[1]),
    )
    return _plus_bias(call, sums)


def matmul(call: Call) -> Sums | Unfinished:
    """MatMul and Gemm."""
    x = call.operands[0]
    if isinstance(x, Sums) and _is_mean_of_images(x):
        return _product_of_means(call, x)
    x, quantizer = call.input_bytes()
    return _plus_bias(call, _matrix_product(call, x, quantizer, _qdq_weights(call)))


def qlinear_conv(call: Call) -> Bytes:
    x, quantizer = require_quantized(call.collector, dequantized(call, 0))
    sums = _convolution(call, x, quantizer, _integer_weights(call, 3, scale_at=4, zero_point_at=5))
    return round_result(call, _plus_integer_bias(sums, call.optional(8, "its bias")), scale_at=6)


def qlinear_matmul(call: Call) -> Bytes:
    x, quantizer = require_quantized(call.collector, dequantized(call, 0))
    weights = _integer_weights(call, 3, scale_at=4, zero_point_at=5)
    return round_result(call, _matrix_product(call, x, quantizer, weights), scale_at=6)


def qgemm(call: Call) -> Value:
    x, quantizer = require_quantized(call.collector, dequantized(call, 0))
    sums = _matrix_product(call, x, quantizer, _integer_weights(call, 3, scale_at=4, zero_point_at=5))
    sums = _plus_integer_bias(sums, call.optional(6, "its bias"))
    return round_result(call, sums, scale_at=7) if call.node.input(7) else sums


def integer_product(call: Call) -> Unfinished:
    """ConvInteger and MatMulInteger.

    In dynamic quantisation the input's zero point is known only during the run. The device then takes it as
    zero, and the host subtracts its product with each column's sum of weights.
    """
    x = call.variable()
    weights = _integer_weights(call, 1, scale_at=None, zero_point_at=3)
    assert isinstance(x, Bytes)
    zero_point = call.node.input(2)
    if zero_point and call.shapes.most_elements(zero_point) > 1:
        raise Unsupported("an activation has more than one zero point")
    known = call.operands[2] if zero_point else None
    quantizer = Quantizer(np.float32(1), known.array.item() if isinstance(known, Constant) else 0, x.dtype)
    is_dynamic = bool(zero_point) and not isinstance(known, Constant)

    if call.operator == "MatMulInteger":
        sums = _matrix_product(call, x, quantizer, weights)
    elif is_dynamic:
        sums = _convolution(call, x, quantizer, weights, fill=zero_point)
    else:
        sums = _convolution(call, x, quantizer, weights)
    finish = [_without_zero_point(call, sums, zero_point)] if is_dynamic else []
    return Unfinished(call.builder.assemble(sums.regions, sums.device_shape), sums.layout, finish=finish)


def _without_zero_point(call: Call, sums: Sums, zero_point: str) -> HostOperation:
    layer = sums.regions[0].layer
    assert isinstance(layer, Convolution)
    stored_sums = layer.weights.sum((0, 1, 2), INT32)
    weight_sums = stored_sums - layer.macs_per_sum * layer.weight_zero_point.astype(INT32)
    chain = [HostOperation("Cast", attributes={"to": TensorProto.INT32}), HostOperation("Mul", [weight_sums])]
    return HostOperation("Sub", [call.collector.add_host_nodes(zero_point, chain)])


def _qdq_weights(call: Call) -> QuantizedArray:
    if (weights := call.constant(1, "its second operand").quantized) is None:
        raise Unsupported("its weights are not quantised to 8 bits")
    return weights


def _integer_weights(call: Call, at: int, scale_at: int | None, zero_point_at: int) -> QuantizedArray:
    integers = call.constant(at, "its second operand").array
    scales = ONE if scale_at is None else call.constant(scale_at, "a scale").array
    zero_point = call.optional(zero_point_at, "a zero point")
    has_outputs_first = "Conv" in call.operator or call.attributes.get("transB")
    weights = QuantizedArray.along(
        0 if has_outputs_first else -1, integers, scales, zero_point.array if zero_point else None
    )
    if weights is None:
        raise Unsupported("its scale or zero point is not one value for each output channel")
    return weights


def _plus_bias(call: Call, sums: Sums) -> Sums:
    if (bias := call.optional(2, "its bias")) is None:
        return sums
    if call.operator == "Gemm":
        return sums.plus(channel_values(sums.layout, bias.exact) * call.attributes.get("beta", 1))
    return sums.plus(_for_each_column(bias.exact, sums))


def _plus_integer_bias(sums: Sums, bias: Constant | None) -> Sums:
    if bias is None:
        return sums
    return sums.plus(_for_each_column(bias.array, sums) * sums.scale.astype(np.float64))


def _for_each_column(bias: np.ndarray, sums: Sums) -> np.ndarray:
    if bias.size != 1 and bias.shape not in (sums.scale.shape, (1, *sums.scale.shape)):
        raise Unsupported("its bias is not one value for each output channel")
    return bias.ravel()


def _convolution(call: Call, x: Bytes, quantizer: Quantizer, weights: QuantizedArray, fill: str = "") -> Sums:
    """`fill` names the tensor that holds the padding's value, if only the host knows that."""
    outputs, depth, *size = weights.integers.shape
    window = as_window(*window_axes(call, size))
    groups = call.attributes.get("group", 1)
    _require_groups_fit(x.shape[1] == depth * groups and outputs % groups == 0)
    if fill and any(window.padding):
        x = _padded_on_host(call, x, window, fill)
        window = replace(window, padding=(0, 0, 0, 0))
    image = call.collector.image_on_device(x)
    if isinstance(x, OnDevice) and x.padding and x.padding.fill == quantizer.zero_point:
        top, left, bottom, right = np.add(window.padding, x.padding.widths).tolist()
        image = x.padding.image
        window = replace(window, padding=(top, left, bottom, right))
    if window.output_size(*image.shape[1:3]) != (1, *call.shape[2:])[-2:]:
        raise Unsupported("its window is larger than its input")
    kernel = Kernel.of(weights, lambda array: np.moveaxis(array, (0, 1), (-1, -2)))
    region = Region(kernel.layer(image, quantizer.zero_point, window), image)
    return Sums.of(region, Layout.with_channels_at(1, call.shape), quantizer.scale * kernel.scales)


def _padded_on_host(call: Call, x: Bytes, window: Window, fill: str) -> Bytes:
    if call.collector.graph.opset < MIN_PAD_OPSET:
        raise Unsupported("its padding can change from run to run")
    rank = len(x.shape)
    pads = np.zeros((2, rank), np.int64)
    pads[:, 2:] = np.reshape(window.padding, (2, 2))[:, 4 - rank :]
    name = call.collector.add_host_nodes(call.node.input(0), [HostOperation("Pad", [pads.ravel(), fill])])
    return call.collector.on_host(name, tuple((x.shape + pads.sum(0)).tolist()), x.dtype)


def _require_groups_fit(they_fit: bool) -> None:
    if not they_fit:
        raise Unsupported("its groups do not divide its channels")


def _transposed_axes(call: Call, kernel: list[int]) -> list[Axis]:
    """The rows and the columns of a ConvTranspose. Their padding is what is cut from the result's start."""
    attributes, rank = call.attributes, len(kernel)
    mode = attributes.get("auto_pad", b"NOTSET")
    is_automatic = "output_shape" in attributes or mode.startswith(b"SAME")
    pads = [0] * rank if mode == b"VALID" else attributes.get("pads", [0] * rank)
    axes = [SINGLE_ROW]
    for at, length in enumerate(call.input_shape[2:]):
        stride, dilation = (attributes.get(name, [1] * rank)[at] for name in ("strides", "dilations"))
        axis = Axis(length, kernel[at], stride, dilation, before=0, after=0)
        whole = (length - 1) * stride + axis.span + attributes.get("output_padding", [0] * rank)[at]
        cut = max(0, whole - call.shape[2 + at])
        automatic = cut // 2 if mode == b"SAME_UPPER" else cut - cut // 2
        axes.append(replace(axis, before=automatic if is_automatic else pads[at]))
    return axes[-2:]


def _matrix_product(call: Call, x: Bytes, quantizer: Quantizer, weights: QuantizedArray) -> Sums:
    kernel, scale = _matrix(call, weights, x.shape[-1], quantizer.scale)
    if flattened := _as_flattened_images(x):
        images, groups = flattened
        size = images.shape[1], images.shape[2]
        by_pixel = kernel.integers.reshape(groups, images.channels, -1, len(scale)).swapaxes(1, 2)
        region = Region(
            replace(kernel, integers=by_pixel).layer(images, quantizer.zero_point, Window(size)), images
        )
    else:
        rows = call.collector.to_device(x, len(x.shape) - 1)
        region = Region(kernel.layer(rows, quantizer.zero_point, Window()), rows)
    return Sums.of(region, Layout.with_channels_at(len(call.shape) - 1, call.shape), scale)


def _matrix(
    call: Call, weights: QuantizedArray, depth: int, input_scale: np.ndarray | np.float32
) -> tuple[Kernel, np.ndarray]:
    """The weights as (inputs, outputs), and the scale of each output's sums. A row has `depth` inputs."""
    if weights.integers.ndim != 2 or call.attributes.get("transA"):
        raise Unsupported("its weights are not one matrix, or its input is transposed")
    kernel = Kernel.of(weights, np.transpose if call.attributes.get("transB") else np.asarray)
    if len(kernel.integers) != depth:  # which an older onnxruntime notices only as it runs
        raise Unsupported("its input does not fit its weights")
    return kernel, input_scale * kernel.scales * np.float32(call.attributes.get("alpha", 1))


def _as_flattened_images(x: Bytes) -> tuple[Tensor, int] | None:
    """If each row holds all the channels of several pixels, a product is a convolution over those.

    It returns them as images, and how many of the layout's outer indices each row holds.
    """
    if not isinstance(x, OnDevice) or x.layout.has_channels_at(len(x.shape) - 1):
        return None
    groups, remainder = divmod(x.shape[-1], x.layout.channels * x.layout.inner)
    if remainder:
        return None
    rows = math.prod(x.shape[:-1])
    if len(x.tensor.shape) == 4 and x.tensor.shape[0] == rows:
        return x.tensor, groups
    images = x.tensor.reshaped((rows, 1, x.tensor.pixels // rows))
    return (images, groups) if images else None


def _is_mean_of_images(x: Sums) -> bool:
    layer, image = x.regions[0].layer, x.regions[0].input
    is_global = isinstance(layer, AveragePool) and layer.window == Window((image.shape[1], image.shape[2]))
    is_plain = x.slope is None and not x.offset.any() and (x.scale == x.scale[0]).all()
    return is_global and bool(is_plain) and x.layout.shape == (image.shape[0], image.channels)


def _product_of_means(call: Call, means: Sums) -> Unfinished:
    """PyTorch leaves a global pool unquantised. The device multiplies each pixel, and the host adds up."""
    pool, image = means.regions[0].layer, means.regions[0].input
    assert isinstance(pool, AveragePool)
    kernel, scale = _matrix(call, _qdq_weights(call), image.channels, means.scale[0])
    region = Region(kernel.layer(image, pool.input_zero_point, Window()), image)
    sums = _plus_bias(call, Sums.of(region, Layout.with_channels_at(1, call.shape), scale))
    tensor = call.builder.assemble(sums.regions, sums.device_shape)
    return Unfinished(tensor, sums.layout, lambda by_pixel: sums.to_floats(by_pixel.sum((1, 2), np.int64)))
