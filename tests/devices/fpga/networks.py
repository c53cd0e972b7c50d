"""The shapes of well-known networks for one image, as graphs with random weights."""

import numpy as np

from pynq_mmul.graph.epilogue import Epilogue, Residual
from pynq_mmul.graph.graph import Graph, apply
from pynq_mmul.graph.layers import AveragePool, Convolution, MaxPool, Multiply, Window
from pynq_mmul.graph.tensor import Tensor
from tests.layers import INT8
from tests.reference import random_matrix

# The stages of inverted bottlenecks: expansion, channels, blocks, stride and kernel.
MOBILENET_V2 = [
    *[(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3)],
    *[(6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3)],
]
EFFICIENTNET_B0 = [
    *[(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)],
    *[(6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)],
]


class Builder:
    """Each layer has a gain near one, so that a wrong value anywhere reaches the output."""

    def __init__(self, rng):
        self._rng, self._operations = rng, []
        self.image = Tensor((1, 224, 224, 3), INT8, "image")

    def graph(self):
        return Graph(
            [self.image], self._operations, [self._operations[-1].output], channels_first=[self.image]
        )

    def convolve(self, x, channels, taps=1, stride=1, depthwise=False, residual=None, table=False):
        depth = 1 if depthwise else x.channels
        epilogue = Epilogue(
            bias=self._rng.integers(-999, 999, channels, np.int32),
            scale=np.full(channels, 1 / (74 * taps * depth**0.5), np.float32),
            dtype=INT8,
            residual=residual and Residual(INT8, 0, 1 << 19, 1 << 20, 0, INT8),
            table=np.roll(np.arange(256), 1).astype(INT8) if table else None,
        )
        layer = Convolution(
            input_dtype=INT8,
            channels=x.channels,
            window=Window((taps, taps), (stride, stride), padding=(taps // 2,) * 4),
            weights=random_matrix(self._rng, (taps, taps, depth, channels), INT8),
            weight_zero_point=np.zeros(channels, INT8),
            epilogue=epilogue,
        )
        return self._add(layer, x, "depthwise" if depthwise else "convolution", residual=residual)

    def max_pool(self, x):
        window = Window((3, 3), (2, 2), padding=(1, 1, 1, 1))
        return self._add(MaxPool(**self._scaling(x, 0.5), window=window), x, "max pool")

    def average(self, x):
        return self._add(
            AveragePool(**self._scaling(x, 1 / x.pixels), window=Window(x.shape[1:3])), x, "average"
        )

    def multiply(self, x, factors):
        layer = Multiply(**self._scaling(x, 1 / 128), right_zero_point=-128)
        return self._add(layer, x, "multiply", right=factors.broadcast(x.shape[:3]))

    def _scaling(self, x, scale):
        epilogue = Epilogue(scale=np.full(x.channels, scale, np.float32), dtype=INT8)
        return {"input_dtype": INT8, "channels": x.channels, "epilogue": epilogue}

    def _add(self, layer, x, name, **others):
        self._operations.append(apply(layer, x, name, **others))
        return self._operations[-1].output


def resnet(rng, depth):
    net = Builder(rng)
    x = net.max_pool(net.convolve(net.image, 64, 7, 2))
    for width, blocks in zip([64, 128, 256, 512], [2, 2, 2, 2] if depth == 18 else [3, 4, 6, 3], strict=True):
        channels = width if depth == 18 else 4 * width
        for block in range(blocks):
            stride = 2 if width > 64 and block == 0 else 1
            shortcut = x if x.channels == channels else net.convolve(x, channels, 1, stride)
            y = net.convolve(x if depth == 18 else net.convolve(x, width), width, 3, stride)
            x = net.convolve(y, channels, 3 if depth == 18 else 1, residual=shortcut)
    net.convolve(net.average(x), 1000)
    return net.graph()


def mobile_network(rng, stages):
    """EfficientNet has SiLU, which is a table, and squeeze-and-excite."""
    net, excites = Builder(rng), stages is EFFICIENTNET_B0
    x = net.convolve(net.image, 32, 3, 2, table=excites)
    for expansion, channels, blocks, stride, taps in stages:
        for block in range(blocks):
            y = net.convolve(x, expansion * x.channels, table=excites) if expansion > 1 else x
            y = net.convolve(y, y.channels, taps, 1 if block else stride, depthwise=True, table=excites)
            if excites:
                squeezed = net.convolve(net.average(y), x.channels // 4, table=True)
                y = net.multiply(y, net.convolve(squeezed, y.channels, table=True))
            x = net.convolve(y, channels, residual=x if block else None)
    net.convolve(net.average(net.convolve(x, 1280, table=excites)), 1000)
    return net.graph()
