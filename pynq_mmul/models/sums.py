"""Float tensors that are a layer's integer sums with a scale and an offset, and how each is rounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..graph.builder import Region, Unsupported
from ..graph.epilogue import INT32, MAX_SCALE, Epilogue
from ..graph.layers import Convolution, Elementwise
from ..graph.tensor import Shape
from .collector import Collector, Unfinished
from .layout import Layout
from .values import Bytes, OnDevice, Quantizer, Unrounded

NEGLIGIBLE = 1 / 16  # of a step of the result: what rounding a bias, or dropping a channel's sums, may cost
FINE_ENOUGH = 1 / 128  # of a step: a bias that is rounded by less is left as it is
MAX_BIAS = 2**31 - 1
LARGEST_TERM = 255 * 255
GAINS = np.arange(1, 128)[:, None]  # the factors by which int8 weights can grow


@dataclass(frozen=True, eq=False)
class Sums(Unrounded):
    """`sums * scale + offset`, with one of each for each channel.

    So a bias, a BatchNormalization or any arithmetic with a constant for each channel only changes those two.
    """

    regions: Sequence[Region]
    device_shape: Shape
    layout: Layout
    scale: np.ndarray  # float32
    offset: np.ndarray  # float64
    slope: np.ndarray | None = None  # multiplies the values below zero, as in LeakyRelu

    @classmethod
    def of(cls, region: Region, layout: Layout, scale: np.ndarray | np.floating) -> "Sums":
        shape = region.layer.output_shape(region.input.shape)
        return cls([region], shape, layout, np.full(shape[-1], scale, np.float32), np.zeros(shape[-1]))

    def plus(self, addends: np.ndarray) -> "Sums":
        return replace(self, offset=self.offset + addends)

    def times(self, factors: np.ndarray) -> "Sums":
        return replace(self, scale=(self.scale * factors).astype(np.float32), offset=self.offset * factors)

    def reshaped(self, shape: Shape) -> "Sums":
        return replace(self, layout=self.layout.reshaped(shape))

    def transposed(self, order: Sequence[int]) -> "Sums":
        return replace(self, layout=self.layout.transposed(order))

    def _round(self, collector: Collector, quantizer: Quantizer) -> Bytes:
        if not (np.isfinite(self.scale).all() and np.isfinite(self.offset).all()):
            raise Unsupported("its scale or bias is not finite")
        sums = self._with_finer_units(quantizer)._without_dead_channels(quantizer)
        tensor = collector.builder.assemble(sums.regions, self.device_shape, sums._epilogue(quantizer))
        return OnDevice.laid_out(tensor, self.layout)

    def raw(self, collector: Collector) -> Unfinished | None:
        """The sums in int32, for the host to make floats of. Only those of a product are worth fetching.

        Mostly a quantiser follows, and then nothing reads this operation, and the split drops it.
        """
        if self.slope is not None or not isinstance(self.regions[0].layer, Convolution):
            return None
        with collector.builder.naming(self.name):
            tensor = collector.builder.assemble(self.regions, self.device_shape)
        return Unfinished(tensor, self.layout, self.to_floats)

    def to_floats(self, sums: np.ndarray) -> np.ndarray:
        floats = sums.astype(np.float32)
        floats *= self.scale
        floats += self.offset.astype(np.float32)
        return floats

    def _epilogue(self, quantizer: Quantizer) -> Epilogue:
        scale = self.scale / quantizer.scale
        negative_scale = None
        if self.slope is not None:  # a negative scale makes values below zero of the sums above it
            sloped = (scale * self.slope).astype(np.float32)
            scale, negative_scale = np.where(scale < 0, sloped, scale), np.where(scale < 0, scale, sloped)
        steepest = np.abs(scale) if negative_scale is None else np.abs([scale, negative_scale]).max(0)
        if not steepest.max() < MAX_SCALE:
            raise Unsupported("the scale of its result is too small")
        bias = self.offset / self.scale
        if (np.abs(bias - np.rint(bias)) * steepest).max() > NEGLIGIBLE:
            raise Unsupported("its bias is finer than the units of its sums")
        return Epilogue(
            bias=np.rint(bias).astype(INT32) if bias.any() else None,
            scale=scale,
            negative_scale=negative_scale,
            zero_point=quantizer.zero_point,
            dtype=quantizer.dtype,
        )

    def _with_finer_units(self, quantizer: Quantizer) -> "Sums":
        """A bias is a whole number of the sums' units, which are coarse where the weights are small.

        So each channel's weights get the factor with which its bias comes nearest to a whole number.
        """
        layer = self.regions[0].layer
        bias = self.offset / np.where(self.scale, self.scale, np.inf)
        if isinstance(layer, Elementwise):
            layer = _as_convolution(layer)
        elif (np.abs((bias - np.rint(bias)) * self.scale) <= FINE_ENOUGH * quantizer.scale).all():
            return self
        if len(self.regions) > 1 or not isinstance(layer, Convolution):
            return self

        weights = layer.weights.astype(np.int16) - layer.weight_zero_point
        largest = np.abs(weights).max((0, 1, 2))
        if largest.max() > GAINS.max():
            return self
        biases = GAINS * bias
        errors = np.where(GAINS * largest <= GAINS.max(), np.abs(biases - np.rint(biases)) / GAINS, np.inf)
        gains = GAINS.ravel()[errors.argmin(0)]
        layer = replace(
            layer, weights=(weights * gains).astype(np.int8), weight_zero_point=np.zeros(len(gains), np.int8)
        )
        regions = [replace(self.regions[0], layer=layer)]
        return replace(self, regions=regions, scale=(self.scale / gains).astype(np.float32))

    def _without_dead_channels(self, quantizer: Quantizer) -> "Sums":
        """Training can leave a channel so small a scale that its bias passes int32, and is all it gives.

        Such a channel gets weights of zero, and a scale that suits its bias.
        """
        dead = np.abs(self.offset) >= MAX_BIAS * np.abs(self.scale.astype(np.float64))
        if not dead.any():
            return self
        regions = []
        for region in self.regions:
            layer = region.layer
            influence = LARGEST_TERM * layer.macs_per_sum * np.abs(self.scale[dead]).max()
            if not isinstance(layer, Convolution) or influence > NEGLIGIBLE * quantizer.scale:
                raise Unsupported("its bias does not fit int32")
            weights = np.where(dead, layer.weight_zero_point, layer.weights)
            regions.append(replace(region, layer=replace(layer, weights=weights)))
        suitable = np.maximum(np.abs(self.offset), quantizer.scale) / 2**20
        return replace(self, regions=regions, scale=np.where(dead, suitable, self.scale).astype(np.float32))


def _as_convolution(layer: Elementwise) -> Convolution:
    return Convolution(
        input_dtype=layer.input_dtype,
        channels=layer.channels,
        weights=np.ones((1, 1, 1, layer.channels), np.int8),
        weight_zero_point=np.zeros(layer.channels, np.int8),
        epilogue=layer.epilogue,
    )
