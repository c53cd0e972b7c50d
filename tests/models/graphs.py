"""Small float networks, onnxruntime's quantiser in each of its formats, and onnxruntime's answers."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from pynq_mmul.bench.onnx_builder import GraphBuilder, as_calibration_data

CONVERSIONS = {"QuantizeLinear", "DequantizeLinear"}
UNSIGNED = {"activation_type": QuantType.QUInt8}
QOPERATOR = {"quant_format": QuantFormat.QOperator, **UNSIGNED}
STATIC = {
    "qdq-s8s8-by-channel": {"per_channel": True},
    "qdq-u8u8": {"weight_type": QuantType.QUInt8, **UNSIGNED},
    "qdq-symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "qdq-as-trained": {
        "per_channel": True,
        "extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False},
    },
    "qoperator-u8s8-by-channel": {"per_channel": True, **QOPERATOR},
    "qoperator-u8u8-by-channel": {"per_channel": True, "weight_type": QuantType.QUInt8, **QOPERATOR},
    "qoperator-s8s8": {"quant_format": QuantFormat.QOperator},
}
DYNAMIC = {
    "dynamic-u8": {"weight_type": QuantType.QUInt8},
    "dynamic-s8-by-channel": {"per_channel": True},
}


class Network(GraphBuilder):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(2027)

    def random(self, *shape, size=1.0):
        return (self.rng.standard_normal(shape) * size).astype(np.float32)

    def conv(self, x, inputs, outputs, kernel=(3, 3), activation="Relu", **attributes):
        weights = self.random(outputs, inputs // attributes.get("group", 1), *kernel)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
        y = self.add(
            "Conv",
            x,
            weights / np.float32(weights[0].size ** 0.5),
            self.random(outputs, size=0.3),
            **attributes,
        )
        if activation == "Clip":
            return self.add("Clip", y, np.float32(0), np.float32(1.5))
        return self.add(activation, y) if activation else y

    def gemm(self, x, inputs, outputs):
        return self.add(
            "Gemm", x, self.random(outputs, inputs, size=inputs**-0.5), self.random(outputs), transB=1
        )

    def linear(self, x, inputs, outputs):
        product = self.add("MatMul", x, self.random(inputs, outputs, size=inputs**-0.5))
        return self.add("Add", self.random(outputs, size=0.3), product)

    def max_pool(self, x, kernel=(2, 2), **attributes):
        return self.add("MaxPool", x, kernel_shape=kernel, **{"strides": [2] * len(kernel)} | attributes)

    def head(self, x, channels):
        return self.gemm(self.add("Flatten", self.add("GlobalAveragePool", x)), channels, 10)


class Qdq(Network):
    """Places QuantizeLinear and DequantizeLinear by hand, as training frameworks do."""

    def rounded(self, x, scale=0.031, zero_point=3, dtype=np.int8, **axis):
        parameters = np.array(scale, np.float32), np.full(np.shape(scale), zero_point, dtype)
        return self.add(
            "DequantizeLinear", self.add("QuantizeLinear", x, *parameters, **axis), *parameters, **axis
        )

    def weights(self, *shape, **options):
        return self.rounded(self.random(*shape, size=0.1), **{"scale": 0.0029, "zero_point": 0} | options)

    def image_conv(self, outputs=6):
        return self.add(
            "Conv", self.rounded("x"), self.weights(outputs, 6, 3, 3), self.random(outputs), pads=[1] * 4
        )


def resnet(net):
    x = net.max_pool(net.conv("x", 3, 8, (7, 7), strides=[2, 2]), (3, 3), pads=[1] * 4)
    x = net.add("Relu", net.add("Add", net.conv(net.conv(x, 8, 8), 8, 8, activation=None), x))
    shortcut = net.conv(x, 8, 20, (1, 1), None, strides=[2, 2])
    y = net.conv(net.conv(x, 8, 20, strides=[2, 2]), 20, 20, activation=None)
    net.head(net.add("Relu", net.add("Add", shortcut, y)), 20)
    return net.model(["batch", 3, 32, 32])


def mobilenet(net):
    x = net.conv("x", 3, 8, activation="HardSwish", auto_pad="SAME_UPPER", strides=[2, 2])
    y = net.conv(net.conv(x, 8, 24, (1, 1), "Clip"), 24, 24, activation=None, group=24)
    y = net.add("Mul", y, net.add("Sigmoid", y))
    net.head(net.add("Add", x, net.conv(y, 24, 8, (1, 1), None)), 8)
    return net.model(["batch", 3, 16, 16])


def inception(net):
    x = net.conv("x", 3, 8)
    pooled = net.add("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    branches = (
        net.conv(x, 8, 4, (1, 1)),
        net.conv(net.conv(x, 8, 6, (1, 5)), 6, 5, (5, 1)),
        net.conv(pooled, 8, 3),
    )
    x = net.max_pool(net.add("Concat", *branches, axis=1), (3, 3), ceil_mode=1)
    net.add("Softmax", net.head(net.add("Add", net.conv(x, 12, 12), x), 12))
    return net.model(["batch", 3, 12, 14])


def vgg(net):
    """It flattens as PyTorch's `x.view(x.size(0), -1)` does."""
    x = net.max_pool(net.conv(net.max_pool(net.conv("x", 1, 6)), 6, 7))
    batch = net.add("Gather", net.add("Shape", x), np.int64([0]))
    x = net.add("Reshape", x, net.add("Concat", batch, np.int64([-1]), axis=0))
    net.gemm(net.add("Relu", net.gemm(x, 7 * 3 * 4, 30)), 30, 10)
    return net.model(["batch", 1, 12, 16])


def audio(net):
    x = net.max_pool(net.conv("x", 2, 8, (5,), "LeakyRelu", strides=[2]), (2,))
    net.add("Tanh", net.add("Add", x, net.conv(x, 8, 8, (3,), None, dilations=[2], pads=[4, 0])))
    return net.model(["batch", 2, "length"])


def transformer(net):
    def heads(x, order):
        return net.add(
            "Transpose", net.add("Reshape", net.linear(x, 16, 16), np.int64([0, 0, 2, 8])), perm=order
        )

    x = net.add("LayerNormalization", "x", net.random(16), net.random(16))
    scores = net.add("Div", net.add("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), np.float32(8))
    mixed = net.add("MatMul", net.add("Softmax", scores), heads(x, [0, 2, 1, 3]))
    mixed = net.add("Reshape", net.add("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([0, 0, 16]))
    x = net.add("Add", net.linear(mixed, 16, 16), x)
    y = net.linear(x, 16, 40)
    gate = net.add("Add", net.add("Erf", net.add("Div", y, np.float32(2**0.5))), np.float32(1))
    net.add("Add", net.linear(net.add("Mul", net.add("Mul", y, gate), np.float32(0.5)), 40, 16), x)
    return net.model(["batch", "length", 16])


def random_input(model, seed=0, **sizes):
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    shape = [size.dim_value or sizes.get(size.dim_param, 21) for size in dimensions]
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def quantize(model, form="qdq-s8s8-by-channel", **options):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
        onnx.save(model, source)
        if form in DYNAMIC:
            quantization.quantize_dynamic(source, target, **DYNAMIC[form] | options)
        else:
            calibration = as_calibration_data([random_input(model, 1)])
            quantization.quantize_static(source, target, calibration, **STATIC[form] | options)
        return onnx.load(target)


def expected(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if _is_unsigned(model):
        options.add_session_config_entry("session.x64quantprecision", "1")  # or some processors saturate
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def _is_unsigned(model):
    zero_points = {
        node.input[2] for node in model.graph.node if node.op_type.startswith(("QLinear", "QGemm"))
    }
    return all(item.data_type == item.UINT8 for item in model.graph.initializer if item.name in zero_points)


def assert_close(found, wanted, steps=1, equal=0.999):
    """The step is found from the result itself, which holds whole multiples of it."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    levels = np.unique(np.concatenate([wanted, found]).astype(np.float64))
    assert len(levels) > 4
    assert np.abs(found.astype(np.float64) - wanted).max() <= 1.001 * steps * np.diff(levels).min()
    assert np.mean(found == wanted) >= equal


def operators(model, on_device):
    return [node.operator for node in model.report().nodes if node.on_device == on_device]
