"""What ONNX defines a model's tensors to be. It shares no code with the package, or with onnxruntime.

Most operators come from `onnx.reference`. Those with windows are written here from the formulas of the
specification, since that evaluator refuses or miscomputes some of their attributes.
"""

import math
from collections import ChainMap

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

MAX_SHARE_ROUNDED_OTHERWISE = 0.1  # a float bias is rounded, and an average of few values is often a tie


def evaluate(model, feeds):
    """The model's outputs."""
    tensors = _all_tensors(model, feeds, {})
    return [tensors[output.name] for output in model.graph.output]


def _all_tensors(model, feeds, substitutes):
    """Nodes read the `substitutes` in place of the tensors that have their names."""
    opset = next(item.version for item in model.opset_import if not item.domain)
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | feeds
    for node in model.graph.node:
        tensors |= evaluate_node(node, ChainMap(substitutes, tensors), opset)
    return tensors


def evaluate_node(node, tensors, opset):
    if operator := OPERATORS.get(node.op_type):
        attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        return {node.output[0]: operator(*(tensors.get(name) for name in node.input), **attributes)}
    inputs = {name: tensors[name] for name in node.input if name}
    graph = helper.make_graph(
        [node], "node", *(map(helper.make_empty_tensor_value_info, names) for names in (inputs, node.output))
    )
    return dict(
        zip(node.output, ReferenceEvaluator(graph, opsets={"": opset}).run(None, inputs), strict=True)
    )


def _along(values, axis, rank):
    shape = [1] * rank
    if values is not None and np.size(values) > 1:
        shape[axis] = -1
    return 0 if values is None else np.reshape(values, shape)


def quantize(x, scale, zero_point=None, axis=1):
    dtype = np.uint8 if zero_point is None else zero_point.dtype
    steps = np.rint(x / _along(scale, axis, x.ndim)).astype(np.float64) + _along(zero_point, axis, x.ndim)
    return np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def dequantize(x, scale, zero_point=None, axis=1):
    steps = x.astype(np.int64) - _along(zero_point, axis, x.ndim)
    return steps.astype(np.float32) * _along(scale, axis, x.ndim)


def _taps(x, fill, kernel_shape, strides=None, dilations=None, pads=None, auto_pad=b"NOTSET", ceil_mode=0):
    """Each tap of a window with what it sees: `fill` in the padding, and NaN beyond that."""
    rank = len(kernel_shape)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    padding, beyond, counts = [(0, 0)] * 2, [(0, 0)] * 2, []
    for axis, (length, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        span, (before, after) = (kernel_shape[axis] - 1) * dilations[axis] + 1, pads[axis::rank]
        if auto_pad.startswith(b"SAME"):
            count = math.ceil(length / stride)
            total = max(0, (count - 1) * stride + span - length)
            before = total // 2 if auto_pad == b"SAME_UPPER" else total - total // 2
            after = total - before
        else:
            count = (math.ceil if ceil_mode else math.floor)((before + length + after - span) / stride) + 1
            if ceil_mode and (count - 1) * stride >= before + length:
                count -= 1
        padding.append((before, after))
        beyond.append((0, stride))
        counts.append(count)
    padded = np.pad(
        np.pad(x.astype(np.float64), padding, constant_values=fill), beyond, constant_values=np.nan
    )
    for tap in np.ndindex(*kernel_shape):
        yield tap, padded[(..., *map(_every, np.multiply(tap, dilations), counts, strides))]


def _every(start, count, step):
    return slice(start, start + count * step, step)


def max_pool(x, **window):
    return np.nanmax([seen for _, seen in _taps(x, -np.inf, **window)], axis=0).astype(x.dtype)


def average_pool(x, count_include_pad=0, **window):
    taps = _taps(x, 0 if count_include_pad else np.nan, **window)
    return np.ma.masked_invalid([seen for _, seen in taps]).mean(0).filled(0).astype(x.dtype)


def _convolve(x, w, group=1, **window):
    grouped, y = w.reshape(group, -1, *w.shape[1:]), 0
    for tap, seen in _taps(x, 0, **window | {"kernel_shape": w.shape[2:]}):
        pixels = seen.reshape(len(x), group, w.shape[1], -1)
        y = y + (grouped[(..., *tap)] @ pixels).reshape(len(x), len(w), *seen.shape[2:])
    return y


def conv(x, w, bias=None, **attributes):
    return (_convolve(x, w, **attributes) + _along(bias, 1, x.ndim)).astype(np.float32)


def conv_transpose(
    x, w, bias=None, group=1, strides=None, dilations=None, pads=None, output_padding=None, **_
):
    rank, size = x.ndim - 2, np.array(x.shape[2:])
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    whole = (size - 1) * strides + np.subtract(w.shape[2:], 1) * dilations + 1 + (output_padding or 0)
    y = np.zeros((len(x), w.shape[1] * group, *whole))
    grouped = w.reshape(group, -1, *w.shape[1:]).swapaxes(1, 2).astype(np.float64)
    pixels = x.reshape(len(x), group, len(w) // group, -1)
    for tap in np.ndindex(*w.shape[2:]):
        spread = (grouped[(..., *tap)] @ pixels).reshape(len(x), -1, *size)
        y[(..., *map(_every, np.multiply(tap, dilations), size, strides))] += spread
    y = y[(..., *map(slice, pads[:rank], whole - pads[rank:]))]
    return (y + _along(bias, 1, x.ndim)).astype(np.float32)


def resize(
    x, roi=None, scales=None, sizes=None, mode=b"nearest", nearest_mode=b"round_prefer_floor", **attributes
):
    """One axis after another. ONNX's evaluator would take each element by itself."""
    coordinates, y = attributes.get("coordinate_transformation_mode", b"half_pixel"), x.astype(np.float64)
    for axis, length in enumerate(x.shape):
        factor = scales[axis] if sizes is None else sizes[axis] / length
        outputs = np.arange(int(length * factor) if sizes is None else sizes[axis])
        places = {
            b"half_pixel": (outputs + 0.5) / factor - 0.5,
            b"asymmetric": outputs / factor,
            b"align_corners": outputs * (length - 1) / max(1, len(outputs) - 1),
        }[coordinates].clip(0, length - 1)
        if mode == b"nearest":
            places = {b"floor": np.floor(places), b"round_prefer_floor": np.ceil(places - 0.5)}[nearest_mode]
        weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(length)))
        y = np.moveaxis(np.tensordot(weights, y, (1, axis)), 0, axis)
    return y.astype(x.dtype)


def batch_normalization(x, gain, bias, mean, variance, epsilon=1e-5, **_):
    gain, bias, mean, variance = (_along(values, 1, x.ndim) for values in (gain, bias, mean, variance))
    return ((x - mean) / np.sqrt(variance + epsilon) * gain + bias).astype(np.float32)


def conv_integer(x, w, x_zero_point=None, w_zero_point=None, **attributes):
    x, w = dequantize(x, np.float32(1), x_zero_point), dequantize(w, np.float32(1), w_zero_point, 0)
    return _convolve(x, w, **attributes).astype(np.int32)


def qlinear_conv(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias=None, **attributes):
    bias = None if bias is None else dequantize(bias, x_scale * w_scale, axis=0)
    y = conv(dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, 0), bias, **attributes)
    return quantize(y, y_scale, y_zero)


def qgemm(x, x_scale, x_zero, w, w_scale, w_zero, bias, y_scale, y_zero, transB=0, alpha=1):
    sums = dequantize(x, x_scale, x_zero) @ dequantize(w.T if transB else w, w_scale, w_zero)
    return quantize(alpha * (sums + dequantize(bias, x_scale * w_scale, axis=0)), y_scale, y_zero)


def qlinear_concat(y_scale, y_zero, *operands, axis):
    parts = [dequantize(*operands[at : at + 3]) for at in range(0, len(operands), 3)]
    return quantize(np.concatenate(parts, axis), y_scale, y_zero)


def _between_quantizers(function):
    """The QLinear form of a float operator."""

    def operator(*inputs, channels_last=0, opset=None, **attributes):
        *operands, y_scale, y_zero = inputs
        floats = [dequantize(*operands[at : at + 3], axis=-1) for at in range(0, len(operands), 3)]
        return quantize(function(*floats, **attributes), y_scale, y_zero)

    return operator


def _mean_over_image(x):
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


OPERATORS = {
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "GlobalAveragePool": _mean_over_image,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "ConvInteger": conv_integer,
    "BatchNormalization": batch_normalization,
    "Resize": resize,
    "QLinearConv": qlinear_conv,
    "QGemm": qgemm,
    "QLinearConcat": qlinear_concat,
    "QLinearMatMul": _between_quantizers(np.matmul),
    "QLinearAdd": _between_quantizers(np.add),
    "QLinearMul": _between_quantizers(np.multiply),
    "QLinearAveragePool": _between_quantizers(average_pool),
    "QLinearGlobalAveragePool": _between_quantizers(_mean_over_image),
    "QLinearSigmoid": _between_quantizers(lambda x: 1 / (1 + np.exp(-x))),
    "QLinearLeakyRelu": _between_quantizers(lambda x, alpha=0.01: np.where(x < 0, x * np.float32(alpha), x)),
    "QLinearSoftmax": _between_quantizers(lambda x, axis=-1: np.exp(x) / np.exp(x).sum(axis, keepdims=True)),
}


def assert_follows_definition(dev, model, feeds):
    """Holds each 8-bit tensor to within a step of its definition, given the device's tensors before it.

    A value that is rounded the other way would otherwise move those after it by any amount.
    Returns the outputs.
    """
    defined = _all_tensors(model, feeds, {})
    exposed = ModelProto()
    exposed.CopyFrom(model)
    outputs = [value.name for value in model.graph.output]
    inner = [name for node in model.graph.node for name in node.output if _is_bytes(defined[name])]
    exposed.graph.output.extend(ValueInfoProto(name=name) for name in inner if name not in outputs)
    loaded = dev.load_model(exposed)
    found = dict(zip(loaded.outputs, loaded.run(None, feeds), strict=True))

    defined = _all_tensors(model, feeds, {name: found[name] for name in inner})
    for name, values in found.items():
        wanted = defined[name]
        assert (values.shape, values.dtype) == (wanted.shape, wanted.dtype), name
        if _is_bytes(wanted):
            errors = np.abs(values.astype(int) - wanted)
            assert errors.max(initial=0) <= 1, name
            assert np.count_nonzero(errors) <= 2 + MAX_SHARE_ROUNDED_OTHERWISE * errors.size, name
        else:
            np.testing.assert_allclose(values, wanted, atol=1e-4 * (1 + np.abs(wanted).max()), err_msg=name)
    return [found[name] for name in outputs]


def _is_bytes(values):
    return values.dtype in (np.int8, np.uint8)
