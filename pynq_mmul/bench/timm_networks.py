"""timm's classifiers as the float ONNX graphs that PyTorch would export, written from their weights alone."""

from collections.abc import Callable, Mapping

import numpy as np
import onnx

from .onnx_builder import GraphBuilder

Weights = Mapping[str, np.ndarray]

IMAGE_SIZE = 224
NORM_EPSILON = np.float32(1e-5)
HALVING_STAGES = ("1", "2", "3", "5")  # of MobileNets and EfficientNet: their first block has a stride of 2
RELU_STAGES = ("0", "1", "2")  # of MobileNetV3


class _Network(GraphBuilder):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def convolve(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        """A convolution, with the batch normalisation that follows it folded in."""
        weights = self.weights
        kernel = weights[f"{name}.weight"]
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        return self.add(
            "Conv",
            x,
            kernel * gain[:, None, None, None],
            bias,
            name=name,
            strides=[stride] * 2,
            pads=[kernel.shape[-1] // 2] * 4,
            group=len(kernel) if name.endswith("_dw") else 1,
        )

    def with_parameters(self, operator: str, x: str, name: str, **attributes: int) -> str:
        parameters = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.add(operator, x, *parameters, name=name, **attributes)

    def relu6(self, x: str) -> str:
        return self.add("Clip", x, np.array(0, np.float32), np.array(6, np.float32))

    def silu(self, x: str) -> str:
        return self.add("Mul", x, self.add("Sigmoid", x))

    def relu(self, x: str) -> str:
        return self.add("Relu", x)

    def hard_swish(self, x: str) -> str:
        return self.add("HardSwish", x)

    def squeeze_and_excite(self, x: str, name: str, hard: bool) -> str:
        """`hard` is MobileNetV3's form, whose functions are piecewise linear."""
        means = self.add("ReduceMean", x, name=f"{name}.mean", axes=[2, 3])
        hidden = self.with_parameters("Conv", means, f"{name}.conv_reduce")
        gate = self.with_parameters(
            "Conv", self.relu(hidden) if hard else self.silu(hidden), f"{name}.conv_expand"
        )
        gate = self.add("HardSigmoid", gate, alpha=1 / 6) if hard else self.add("Sigmoid", gate)
        return self.add("Mul", x, gate, name=f"{name}.mul")

    def classify(self, x: str, name: str) -> onnx.ModelProto:
        x = self.add("Flatten", self.add("GlobalAveragePool", x, name="pool"), name="flatten")
        self.with_parameters("Gemm", x, name, transB=1)
        return self.model(["batch", 3, IMAGE_SIZE, IMAGE_SIZE])


def float_resnet(weights: Weights) -> onnx.ModelProto:
    net = _Network(weights)
    x = net.add("Relu", net.convolve("x", "conv1", "bn1", 2))
    x = net.add("MaxPool", x, name="maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted({key.split(".conv")[0] for key in weights if ".conv" in key}):
        count = 3 if f"{block}.conv3.weight" in weights else 2
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        y = shortcut = x
        if f"{block}.downsample.0.weight" in weights:
            shortcut = net.convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        for at in range(1, count + 1):
            y = net.convolve(y, f"{block}.conv{at}", f"{block}.bn{at}", stride if at == count - 1 else 1)
            y = net.add("Relu", net.add("Add", y, shortcut, name=f"{block}.add") if at == count else y)
        x = y
    return net.classify(x, "fc")


def float_mobilenet(weights: Weights) -> onnx.ModelProto:
    """MobileNetV2."""
    net = _Network(weights)
    return _inverted_residuals(net, net.relu6)


def float_efficientnet(weights: Weights) -> onnx.ModelProto:
    net = _Network(weights)
    return _inverted_residuals(net, net.silu)


def float_mobilenet_v3(weights: Weights) -> onnx.ModelProto:
    """MobileNetV3-Large."""
    net = _Network(weights)
    x = net.hard_swish(net.convolve("x", "conv_stem", "bn1", 2))
    for block in _blocks(net):
        activate = net.relu if block.split(".")[1] in RELU_STAGES else net.hard_swish
        y = _inverted_residual(net, x, block, activate, hard=True)
        x = y if block.endswith(".0") and block != "blocks.0.0" else net.add("Add", y, x, name=f"{block}.add")
    x = net.hard_swish(net.convolve(x, "blocks.6.0.conv", "blocks.6.0.bn1"))
    x = net.with_parameters("Conv", net.add("GlobalAveragePool", x, name="pool"), "conv_head")
    net.with_parameters("Gemm", net.add("Flatten", net.hard_swish(x), name="flatten"), "classifier", transB=1)
    return net.model(["batch", 3, IMAGE_SIZE, IMAGE_SIZE])


def _inverted_residuals(net: _Network, activate: Callable[[str], str]) -> onnx.ModelProto:
    x = activate(net.convolve("x", "conv_stem", "bn1", 2))
    for block in _blocks(net):
        y = _inverted_residual(net, x, block, activate, hard=False)
        x = y if block.endswith(".0") else net.add("Add", y, x, name=f"{block}.add")
    return net.classify(activate(net.convolve(x, "conv_head", "bn2")), "classifier")


def _blocks(net: _Network) -> list[str]:
    return sorted(key.split(".conv_dw")[0] for key in net.weights if ".conv_dw" in key)


def _inverted_residual(net: _Network, x: str, block: str, activate: Callable[[str], str], hard: bool) -> str:
    """A block without its shortcut."""
    _, stage, place = block.split(".")
    stride = 2 if stage in HALVING_STAGES and place == "0" else 1
    norms = (f"{block}.bn{number}" for number in (1, 2, 3))
    expands = f"{block}.conv_pwl.weight" in net.weights
    y = activate(net.convolve(x, f"{block}.conv_pw", next(norms))) if expands else x
    y = activate(net.convolve(y, f"{block}.conv_dw", next(norms), stride))
    if f"{block}.se.conv_reduce.weight" in net.weights:
        y = net.squeeze_and_excite(y, f"{block}.se", hard)
    return net.convolve(y, f"{block}.conv_pwl" if expands else f"{block}.conv_pw", next(norms))
