"""Random quantised graphs, each made from a seed, with the habits of many exporters mixed."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import definition

OPSET = 19
MAX_VALUES = 20_000  # in a tensor that is read again


def random_graph(seed):
    """A model, and an input for it."""
    graph = RandomGraph(np.random.default_rng(seed))
    for _ in range(graph.between(1, 6)):
        graph.grow()
    return graph.finish(), {"x": graph.values["x"]}


class RandomGraph:
    """It computes each node as it adds it, so that scales can suit the values."""

    def __init__(self, rng):
        self.rng, self.nodes, self.stored, self.values = rng, [], [], {}
        size = [self.between(3, 11) for _ in range(self.pick(1, 2, 2, 2, 2))]
        self.values["x"] = self.random(self.pick(1, 1, 2), self.channel_count(), *size)
        self.images = [self.rounded("x")]  # dequantised tensors that later nodes may read

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return self.rng.random() < probability

    def channel_count(self):
        return self.pick(1, 3, 4, 8, 16, 16, 20, 32)

    def random(self, *shape, size=1.0):
        return np.asarray(self.rng.standard_normal(shape) * size, np.float32)

    def shape(self, name):
        return self.values[name].shape

    def add(self, operator, *inputs, outputs=None, **attributes):
        names = [item if isinstance(item, str) else self.store(item) for item in inputs]
        results = [f"{operator}{len(self.nodes)}.{at}" for at in range(outputs or 1)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        self.values |= definition.evaluate_node(self.nodes[-1], self.values, OPSET)
        return results if outputs else results[0]

    def store(self, value):
        """Equal constants are one tensor, as exporters make them."""
        value = np.asarray(value)
        for tensor in self.stored:
            if self.values[tensor.name].dtype == value.dtype and np.array_equal(
                self.values[tensor.name], value
            ):
                return tensor.name
        name = f"x#{len(self.stored)}"
        self.stored.append(numpy_helper.from_array(value, name))
        self.values[name] = value
        return name

    def scale_for(self, name):
        """A scale and a zero point that suit a tensor, and now and then saturate it."""
        values = self.values[name][np.abs(self.values[name]) < 1e30]
        low, high = min(values.min(initial=0), 0), max(values.max(initial=0), 0.01)
        scale = np.float32((high - low) / 255 * self.rng.uniform(0.8, 1.3))
        zero_point = self.pick(min(255, round(-low / scale)), self.between(0, 255), 128)
        return scale, self.pick(np.uint8(zero_point), np.int8(zero_point - 128))

    def rounded(self, name):
        scale, zero_point = self.scale_for(name)
        if self.chance(0.04):
            channels = self.shape(name)[1]
            scale = scale * self.rng.uniform(1, 2, channels).astype(np.float32)
            zero_point = np.full(channels, zero_point)
        return self.add(
            "DequantizeLinear", self.add("QuantizeLinear", name, scale, zero_point), scale, zero_point
        )

    def integer_weights(self, shape, axis):
        """The integers, their scale and their zero point."""
        dtype, columns = self.pick(np.int8, np.int8, np.uint8), self.pick((), (shape[axis],))
        scale = self.rng.uniform(0.5, 1.5, columns) / 70 / math.sqrt(math.prod(shape) / shape[axis])
        zero_point = np.full(columns, self.between(120, 135) if dtype == np.uint8 else 0, dtype)
        integers = self.rng.integers(256, size=shape).astype(dtype)
        return integers, np.asarray(scale, np.float32), zero_point

    def weights(self, *shape, axis=0):
        integers, scale, zero_point = self.integer_weights(shape, axis)
        form = self.pick("stored", "stored", "trained", "clipped")
        if form == "trained":
            floats = definition.dequantize(integers, scale, zero_point, axis)
            integers = self.add("QuantizeLinear", floats, scale, zero_point, axis=axis)
        elif form == "clipped":
            integers = self.add("Clip", integers, integers.min() + integers.dtype.type(1), integers.max())
        return self.add("DequantizeLinear", integers, scale, zero_point, axis=axis)

    def bias(self, columns):
        """A list of one input, or of none."""
        form = self.pick("none", "float", "float", "integer")
        if form == "integer":
            integers = self.rng.integers(-3000, 3000, columns).astype(np.int32)
            return [self.add("DequantizeLinear", integers, np.float32(1.7e-4))]
        return [self.random(columns, size=self.pick(0.3, 0.3, 0.3, 30))] if form == "float" else []

    def window(self, x, is_pool):
        size = self.shape(x)[2:]
        dilations = [self.pick(1, 1, 1, 2, 3) for _ in size]
        kernel = [
            self.between(1, min(4, (length - 1) // step + 1))
            for length, step in zip(size, dilations, strict=True)
        ]
        window = {
            "kernel_shape": kernel,
            "dilations": dilations,
            "strides": [self.pick(1, 1, 2, 3) for _ in size],
        }
        if self.chance(0.3):
            window["auto_pad"] = self.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        else:
            window["pads"] = [self.between(0, taps - 1 if is_pool else taps) for taps in kernel * 2]
        if is_pool and window.get("auto_pad") != "VALID":
            window["ceil_mode"] = self.pick(0, 1)
        return window

    def per_channel(self, x, size=1.0):
        _, channels, *spatial = self.shape(x)
        return self.random(*self.pick((), (1,)), channels, *[1] * len(spatial), size=size)

    def partner(self, x, compared=slice(None)):
        """A tensor of the same shape, or the same along the `compared` axes."""
        others = [name for name in self.images if self.shape(name)[compared] == self.shape(x)[compared]]
        if self.chance(0.5):
            return self.pick(*others)
        _, channels, *size = self.shape(x)
        outputs = channels if compared == slice(None) else self.channel_count()
        return self.rounded(self.add("Conv", x, self.weights(outputs, channels, *[1] * len(size))))

    def grow(self):
        x = self.pick(self.images[-1], self.images[-1], self.pick(*self.images))
        y = self.pick(*STEPS)(self, x)
        if self.chance(0.9):
            y = self.rounded(y)
        if self.values[y].size <= MAX_VALUES and np.abs(self.values[y]).max() < 1e30:
            self.images.append(y)

    def finish(self):
        last = self.images[-1]
        outputs = [classify(self, last) if self.chance(0.3) else last]
        if self.chance(0.2) and (other := self.pick(*self.images)) not in outputs:
            outputs.append(other)
        shape = [
            self.pick(length, f"open{axis}") if axis != 1 else length
            for axis, length in enumerate(self.shape("x"))
        ]
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", [x], results, self.stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)


def convolve(graph, x):
    channels, window = graph.shape(x)[1], graph.window(x, is_pool=False)
    group = graph.pick(1, 1, math.gcd(channels, 2), channels)
    outputs = graph.channel_count() if group == 1 else group * graph.between(1, 2)
    weights = graph.weights(outputs, channels // group, *window["kernel_shape"])
    y = graph.add("Conv", x, weights, *graph.bias(outputs), group=group, **window)
    if graph.chance(0.2):
        y = normalize(graph, y)
    return activate(graph, y) if graph.chance(0.5) else y


def convolve_as_qoperator(graph, x):
    window, outputs = graph.window(x, is_pool=False), graph.channel_count()
    scale, zero_point = graph.scale_for(x)
    integers = graph.add("QuantizeLinear", x, scale, zero_point)
    weights = graph.integer_weights((outputs, graph.shape(x)[1], *window["kernel_shape"]), 0)
    if weights[0].dtype == np.uint8 and zero_point.dtype == np.int8:  # onnxruntime has no such kernel
        weights = weights[0].view(np.int8), weights[1], np.zeros_like(weights[2], np.int8)
    result = scale * np.float32(1.37), zero_point
    bias = graph.rng.integers(-3000, 3000, outputs).astype(np.int32)
    y = graph.add("QLinearConv", integers, scale, zero_point, *weights, *result, bias, **window)
    return graph.add("DequantizeLinear", y, *result)


def convolve_transposed(graph, x):
    _, channels, *size = graph.shape(x)
    group = graph.pick(1, 1, 1, channels)
    outputs = graph.channel_count() if group == 1 else 1
    kernel, strides = [graph.between(1, 4) for _ in size], [graph.between(1, 3) for _ in size]
    window = {
        "strides": strides,
        "dilations": [graph.pick(1, 1, 1, 2) for _ in size],
        "pads": [graph.between(0, (taps - 1) // 2) for taps in kernel * 2],
        "output_padding": [graph.between(0, stride - 1) for stride in strides],
    }
    weights = graph.weights(channels, outputs, *kernel, axis=1)
    return graph.add("ConvTranspose", x, weights, *graph.bias(outputs * group), group=group, **window)


def pool(graph, x):
    window = graph.window(x, is_pool=True)
    if graph.chance(0.5):
        return graph.add("MaxPool", x, **window)
    return graph.add("AveragePool", x, count_include_pad=graph.pick(0, 1, 1), **window)


def activate(graph, x):
    function = graph.pick("Relu", "Relu", "Clip", "LeakyRelu", "PRelu", "Tanh", "HardSwish", "SiLU", "Neg")
    if function == "Clip":
        return graph.add("Clip", x, np.float32(graph.pick(0, -0.5)), np.float32(1.3))
    if function == "LeakyRelu":
        return graph.add("LeakyRelu", x, alpha=0.1037)
    if function == "PRelu":
        return graph.add("PRelu", x, graph.per_channel(x, 0.3))
    if function == "SiLU":
        return graph.add("Mul", x, graph.rounded(graph.add("Sigmoid", x)))
    return graph.add(function, x)


def normalize(graph, x):
    gain, bias, mean, spread = graph.random(4, graph.shape(x)[1])
    return graph.add("BatchNormalization", x, gain, bias, mean, np.abs(spread) + np.float32(0.5))


def combine(graph, x):
    operands = [x, graph.partner(x)][:: graph.pick(1, -1)]
    y = graph.add(graph.pick("Add", "Add", "Mul", "Sub"), *operands)
    return graph.add("Relu", y) if graph.chance(0.3) else y


def combine_with_constant(graph, x):
    constant = graph.pick(graph.per_channel(x), graph.random(), graph.random(graph.shape(x)[-1]))
    if constant.ndim > 1 and graph.chance(0.5):
        parameters = np.float32(0.0213), np.int8(3)
        constant = graph.add("DequantizeLinear", definition.quantize(constant, *parameters), *parameters)
    return graph.add(graph.pick("Add", "Mul", "Sub"), *[x, constant][:: graph.pick(1, -1)])


def squeeze_and_excite(graph, x):
    gate = graph.rounded(graph.add("GlobalAveragePool", x))
    gate = graph.rounded(graph.add("Sigmoid", gate))
    return graph.add("Mul", *[x, gate][:: graph.pick(1, -1)])


def concatenate(graph, x):
    if graph.chance(0.2):
        return graph.add("Concat", x, graph.partner(x), axis=-1)
    return graph.add(
        "Concat", x, *(graph.partner(x, slice(2, None)) for _ in range(graph.between(1, 2))), axis=1
    )


def split(graph, x):
    channels = graph.shape(x)[1]
    if channels == 1:
        return x
    first = graph.pick(channels // 2, graph.between(1, channels - 1))
    left, right = graph.add("Split", x, np.int64([first, channels - first]), outputs=2, axis=1)
    graph.images.append(graph.rounded(left))
    return right


def cut(graph, x):
    axis = graph.between(1, len(graph.shape(x)) - 1)
    start, end = sorted(graph.rng.choice(graph.shape(x)[axis] + 1, 2, replace=False))
    return graph.add("Slice", x, *np.int64([[start], [end], [axis], [graph.pick(1, 1, 2)]]))


def resize(graph, x):
    factors = np.float32([1, 1, *(graph.pick(1, 2, 2, 3, 4, 1.5) for _ in graph.shape(x)[2:])])
    attributes = {
        "mode": graph.pick("nearest", "linear"),
        "nearest_mode": graph.pick("floor", "round_prefer_floor"),
        "coordinate_transformation_mode": graph.pick("asymmetric", "half_pixel"),
    }
    whole = np.array_equal(factors, np.floor(factors))
    if whole and graph.chance(0.5):
        return graph.add("Resize", x, "", factors, **attributes)
    sizes = (factors * graph.shape(x)).astype(np.int64)
    return graph.add("Resize", x, "", "", sizes, **attributes | ({} if whole else {"mode": "linear"}))


def depth_to_space(graph, x):
    if len(graph.shape(x)) != 4 or graph.shape(x)[1] % 4:
        return x
    return graph.add("DepthToSpace", x, blocksize=2, mode=graph.pick("DCR", "CRD"))


def pad(graph, x):
    size = graph.shape(x)[2:]
    before, after = ([0, 0, *(graph.between(0, min(2, length - 1)) for length in size)] for _ in range(2))
    mode = graph.pick("constant", "constant", "reflect", "edge")
    value = [np.float32(0.4)] if mode == "constant" and graph.chance(0.3) else []
    return graph.add("Pad", x, np.int64(before + after), *value, mode=mode)


def rearrange(graph, x):
    batch, channels, *size = graph.shape(x)
    if graph.chance(0.5):
        return graph.add("Transpose", x, perm=[0, *map(int, 1 + graph.rng.permutation(len(size) + 1))])
    return graph.add(
        "Reshape", x, np.int64(graph.pick([0, channels, -1], [0, -1, size[-1]], [batch, channels, 1, -1]))
    )


def classify(graph, x):
    if graph.chance(0.5):
        x = graph.add("GlobalAveragePool", x)
        x = graph.rounded(x) if graph.chance(0.7) else x
    x = graph.add("Flatten", x)
    for _ in range(graph.between(1, 2)):
        depth, columns = graph.shape(x)[1], graph.channel_count()
        if graph.chance(0.5):
            x = graph.add("Gemm", x, graph.weights(columns, depth), *graph.bias(columns), transB=1)
        else:
            x = graph.add("MatMul", x, graph.weights(depth, columns, axis=1))
            for bias in graph.bias(columns):
                x = graph.add("Add", x, bias)
        x = graph.rounded(graph.add("Relu", x) if graph.chance(0.5) else x)
    return x


STEPS = [convolve] * 4 + [pool, combine] * 2
STEPS += [
    convolve_as_qoperator,
    convolve_transposed,
    activate,
    normalize,
    combine_with_constant,
    squeeze_and_excite,
]
STEPS += [concatenate, split, cut, resize, depth_to_space, pad, rearrange]
