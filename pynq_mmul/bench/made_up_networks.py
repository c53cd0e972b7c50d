"""A segmenter and a detector in the shapes of U-Net and YOLOv8n. Their weights are random.

What a network costs the device depends on its shapes and scales, and not on what it has learnt.
"""

import math

import numpy as np
import onnx

from .onnx_builder import GraphBuilder

UNET_WIDTHS = (32, 64, 128, 256, 512)
UNET_SIZE, UNET_CLASSES = 128, 2
YOLO_SIZE, YOLO_CLASSES = 640, 80
YOLO_STRIDES = (8, 16, 32)
BINS = 16  # YOLOv8 gives the distance to each side of a box as a distribution over so many


class RandomNetwork(GraphBuilder):
    """It remembers the channels of each tensor that a layer gives."""

    def __init__(self) -> None:
        super().__init__()
        self._rng = np.random.default_rng(0)
        self.channels = {"x": 3}

    def layer(
        self, operator: str, x: str, *inputs: str | np.ndarray, channels: int = 0, **attributes: object
    ) -> str:
        """A node whose result has `channels`, or else those of `x`."""
        y = self.add(operator, x, *inputs, **attributes)  # type: ignore[arg-type]
        self.channels[y] = channels or self.channels[x]
        return y

    def conv(self, x: str, channels: int, size: int = 3, stride: int = 1) -> str:
        weights = self._weights((channels, self.channels[x], size, size), self.channels[x] * size * size)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.layer("Conv", x, weights, self._weights((channels,), 100), channels=channels, **window)

    def double_size(self, x: str, channels: int) -> str:
        weights = self._weights((self.channels[x], channels, 2, 2), self.channels[x])
        bias = self._weights((channels,), 100)
        return self.layer("ConvTranspose", x, weights, bias, channels=channels, strides=[2, 2])

    def concat(self, *parts: str) -> str:
        return self.layer("Concat", *parts, channels=sum(self.channels[part] for part in parts), axis=1)

    def _weights(self, shape: tuple[int, ...], terms: int) -> np.ndarray:
        """Of the size that keeps the values from growing or fading through the layers."""
        return self._rng.standard_normal(shape, np.float32) * np.float32(math.sqrt(2 / terms))


def float_unet(widths: tuple[int, ...] = UNET_WIDTHS, size: int = UNET_SIZE) -> onnx.ModelProto:
    net = RandomNetwork()

    def level(x: str, width: int) -> str:
        return net.layer("Relu", net.conv(net.layer("Relu", net.conv(x, width)), width))

    x, skips = "x", []
    for width in widths[:-1]:
        skips.append(level(x, width))
        x = net.layer("MaxPool", skips[-1], kernel_shape=[2, 2], strides=[2, 2])
    x = level(x, widths[-1])
    for skip, width in zip(reversed(skips), reversed(widths[:-1]), strict=True):
        x = level(net.concat(skip, net.double_size(x, width)), width)
    net.conv(x, UNET_CLASSES, size=1)
    return net.model(["batch", 3, size, size])


def float_unet_ends() -> onnx.ModelProto:
    """One layer with the segmenter's input and output, which costs the host all that the network does."""
    net = RandomNetwork()
    net.conv("x", UNET_CLASSES, size=1)
    return net.model(["batch", 3, UNET_SIZE, UNET_SIZE])


def float_yolo(size: int = YOLO_SIZE) -> onnx.ModelProto:
    net = RandomNetwork()
    x = _c2f(net, _silu_conv(net, _silu_conv(net, "x", 16, stride=2), 32, stride=2), 32, 1)
    fine = _c2f(net, _silu_conv(net, x, 64, stride=2), 64, 2)
    middle = _c2f(net, _silu_conv(net, fine, 128, stride=2), 128, 2)
    coarse = _pyramid_pool(net, _c2f(net, _silu_conv(net, middle, 256, stride=2), 256, 1))

    middle = _c2f(net, net.concat(_upsample(net, coarse), middle), 128, 1, shortcuts=False)
    fine = _c2f(net, net.concat(_upsample(net, middle), fine), 64, 1, shortcuts=False)
    middle = _c2f(net, net.concat(_silu_conv(net, fine, 64, stride=2), middle), 128, 1, shortcuts=False)
    coarse = _c2f(net, net.concat(_silu_conv(net, middle, 128, stride=2), coarse), 256, 1, shortcuts=False)

    def branch(x: str, width: int) -> str:
        return net.conv(_silu_conv(net, _silu_conv(net, x, width), width), width, size=1)

    heads = [net.concat(branch(x, 4 * BINS), branch(x, YOLO_CLASSES)) for x in (fine, middle, coarse)]
    return _with_decoded_boxes(net, heads, size)


def float_yolo_ends() -> onnx.ModelProto:
    """The detector's first layer and its last ones, which cost the host all that the whole network does."""
    net, heads = RandomNetwork(), []
    x = _silu_conv(net, "x", 16, stride=2)
    for stride in 4, 2, 2:
        x = net.layer("MaxPool", x, kernel_shape=[1, 1], strides=[stride] * 2)
        heads.append(net.concat(net.conv(x, 4 * BINS, size=1), net.conv(x, YOLO_CLASSES, size=1)))
    return _with_decoded_boxes(net, heads, YOLO_SIZE)


def _silu_conv(net: RandomNetwork, x: str, channels: int, size: int = 3, stride: int = 1) -> str:
    y = net.conv(x, channels, size, stride)
    return net.layer("Mul", y, net.layer("Sigmoid", y))


def _c2f(net: RandomNetwork, x: str, channels: int, depth: int, shortcuts: bool = True) -> str:
    """YOLOv8's block. Half of the channels pass through bottlenecks, and every stage joins the result."""
    half = channels // 2
    parts = net.split(_silu_conv(net, x, channels, size=1), [half, half])
    net.channels |= dict.fromkeys(parts, half)
    for _ in range(depth):
        y = _silu_conv(net, _silu_conv(net, parts[-1], half), half)
        parts.append(net.layer("Add", parts[-1], y) if shortcuts else y)
    return _silu_conv(net, net.concat(*parts), channels, size=1)


def _pyramid_pool(net: RandomNetwork, x: str) -> str:
    parts = [_silu_conv(net, x, net.channels[x] // 2, size=1)]
    for _ in range(3):
        parts.append(net.layer("MaxPool", parts[-1], kernel_shape=[5, 5], pads=[2] * 4))
    return _silu_conv(net, net.concat(*parts), net.channels[x], size=1)


def _upsample(net: RandomNetwork, x: str) -> str:
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return net.layer("Resize", x, "", np.array([1, 1, 2, 2], np.float32), **nearest)  # type: ignore[arg-type]


def _with_decoded_boxes(net: RandomNetwork, heads: list[str], size: int) -> onnx.ModelProto:
    """The outputs are `y`, the centre and size of a box for each cell, and `scores.out`, for its classes."""
    cells = [net.add("Reshape", head, np.array([1, 4 * BINS + YOLO_CLASSES, -1])) for head in heads]
    bins, classes = net.split(net.add("Concat", *cells, axis=2), [4 * BINS, YOLO_CLASSES])
    scores = net.add("Sigmoid", classes, name="scores")

    bins = net.add("Transpose", net.add("Reshape", bins, np.array([1, 4, BINS, -1])), perm=[0, 2, 1, 3])
    means = net.add(
        "Conv", net.add("Softmax", bins, axis=1), np.arange(BINS, dtype=np.float32).reshape(1, -1, 1, 1)
    )
    before, after = net.split(net.add("Reshape", means, np.array([1, 4, -1])), [2, 2])

    grids = [np.indices((size // stride,) * 2, np.float32)[::-1].reshape(1, 2, -1) for stride in YOLO_STRIDES]
    centres = np.concatenate(grids, 2) + np.float32(0.5)
    strides = np.repeat(np.array(YOLO_STRIDES, np.float32), [grid.shape[2] for grid in grids])
    first, last = net.add("Sub", centres, before), net.add("Add", centres, after)
    centre = net.add("Div", net.add("Add", first, last), np.array(2, np.float32))
    net.add("Mul", net.add("Concat", centre, net.add("Sub", last, first), axis=1), strides)
    return net.model([1, 3, size, size], other_outputs=[scores])
