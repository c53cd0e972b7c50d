"""Float tensors that are a layer's integer sums with a scale and an offset, and how each is rounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from ..graph.builder import Piece, Unsupported
from ..graph.epilogue import INT32, MAX_SCALE, Epilogue
from ..graph.layers import Convolution, Elementwise
from ..graph.tensor import Shape
from .emitter import Emitter, HostOperation, RawSums
from .layout import Layout
from .values import Bytes, OnDevice, Quantizer, Unrounded

NEGLIGIBLE = 1 / 16  # of a step of the result: what rounding a bias, or dropping a channel's sums, may cost
MAX_BIAS = 2**31 - 1
LARGEST_TERM = 255 * 255
GAINS = np.arange(1, 128)  # the weights that can make the units of an elementwise sum finer


@dataclass(frozen=True, eq=False)
class Sums(Unrounded):
    """`sums * scale + offset`, with one of each for each channel.

    So a bias, a BatchNormalization or any arithmetic with a constant for each channel only changes those two.
    """

    pieces: Sequence[Piece]
    device_shape: Shape
    layout: Layout
    scale: np.ndarray  # float32
    offset: np.ndarray  # float64
    slope: np.ndarray | None = None  # multiplies the values below zero, as in LeakyRelu

    @classmethod
    def of(cls, piece: Piece, layout: Layout, scale: np.ndarray | np.floating) -> "Sums":
        shape = piece.layer.output_shape(piece.input.shape)
        return cls([piece], shape, layout, np.full(shape[-1], scale, np.float32), np.zeros(shape[-1]))

    def plus(self, addends: np.ndarray) -> "Sums":
        return replace(self, offset=self.offset + addends)

    def times(self, factors: np.ndarray) -> "Sums":
        return replace(self, scale=(self.scale * factors).astype(np.float32), offset=self.offset * factors)

    def reshaped(self, shape: Shape) -> "Sums":
        return replace(self, layout=self.layout.reshaped(shape))

    def transposed(self, order: Sequence[int]) -> "Sums":
        return replace(self, layout=self.layout.transposed(order))

    def rounded(self, emitter: Emitter, quantizer: Quantizer) -> Bytes:
        if not (np.isfinite(self.scale).all() and np.isfinite(self.offset).all()):
            raise Unsupported("its scale or bias is not finite")
        sums = self._with_finer_units()._without_dead_channels(quantizer)
        tensor = emitter.builder.assemble(sums.pieces, self.device_shape, sums._epilogue(quantizer))
        return OnDevice.laid_out(tensor, self.layout)

    def raw(self, emitter: Emitter) -> RawSums | None:
        """The sums in int32, for the host to make floats of. Only those of a product are worth fetching."""
        if self.slope is not None or not isinstance(self.pieces[0].layer, Convolution):
            return None
        return RawSums(
            emitter.builder.assemble(self.pieces, self.device_shape), self.layout, self.to_floats()
        )

    def to_floats(self) -> list[HostOperation]:
        operations = [
            HostOperation("Cast", attributes={"to": TensorProto.FLOAT}),
            HostOperation("Mul", [self.scale]),
        ]
        if self.offset.any():
            operations.append(HostOperation("Add", [self.offset.astype(np.float32)]))
        return operations

    def _epilogue(self, quantizer: Quantizer) -> Epilogue:
        scale, negative_scale = self.scale / quantizer.scale, None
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

    def _with_finer_units(self) -> "Sums":
        """Where the sum is the byte itself, a whole bias would be up to half a step out.

        So each channel gets the weight with which its bias comes nearest to a whole number.
        """
        piece = self.pieces[0]
        if not isinstance(piece.layer, Elementwise):
            return self
        biases = np.outer(GAINS, self.offset / np.where(self.scale, self.scale, np.inf))
        gains = GAINS[(np.abs(biases - np.rint(biases)) / GAINS[:, None]).argmin(0)]
        layer = Convolution(
            input_dtype=piece.layer.input_dtype,
            channels=piece.layer.channels,
            weights=gains.astype(np.int8).reshape(1, 1, 1, -1),
            weight_zero_point=np.zeros(len(gains), np.int8),
            epilogue=piece.layer.epilogue,
        )
        return replace(
            self, pieces=[replace(piece, layer=layer)], scale=(self.scale / gains).astype(np.float32)
        )

    def _without_dead_channels(self, quantizer: Quantizer) -> "Sums":
        """Training can leave a channel so small a scale that its bias passes int32, and is all it gives.

        Such a channel gets weights of zero, and a scale that suits its bias.
        """
        dead = np.abs(self.offset) >= MAX_BIAS * np.abs(self.scale.astype(np.float64))
        if not dead.any():
            return self
        pieces = []
        for piece in self.pieces:
            layer = piece.layer
            influence = LARGEST_TERM * layer.macs_per_sum * np.abs(self.scale[dead]).max()
            if not isinstance(layer, Convolution) or influence > NEGLIGIBLE * quantizer.scale:
                raise Unsupported("its bias does not fit int32")
            weights = np.where(dead, layer.weight_zero_point, layer.weights)
            pieces.append(replace(piece, layer=replace(layer, weights=weights)))
        suitable = np.maximum(np.abs(self.offset), quantizer.scale) / 2**20
        return replace(self, pieces=pieces, scale=np.where(dead, suitable, self.scale).astype(np.float32))
