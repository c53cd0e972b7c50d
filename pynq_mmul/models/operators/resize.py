"""Resize by whole factors, to the nearest pixel or bilinear."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ...graph.builder import Unsupported
from ...graph.epilogue import MAX_SCALE, Epilogue
from ...graph.resampling import Blend, Resampling, gather_pixels, interpolate
from ...graph.tensor import Shape, Tensor
from ..collector import Collector
from ..values import Bytes, OnDevice, Quantizer, Unrounded, Value
from .call import Call
from .movement import moved
from .windows import require_image

HALF = Fraction(1, 2)
MIN_MODES_OPSET = 11  # before it, Resize had no choice of coordinates, and took its scales as second input
# Where an output pixel lies in the input, from its index, the factor and the input's length.
COORDINATES: dict[bytes, Callable[[int, int, int], Fraction]] = {
    b"half_pixel": lambda index, factor, _: (index + HALF) / factor - HALF,
    b"asymmetric": lambda index, factor, _: Fraction(index, factor),
    b"tf_half_pixel_for_nn": lambda index, factor, _: (index + HALF) / factor,
    b"align_corners": lambda index, factor, length: Fraction(
        index * (length - 1), max(1, length * factor - 1)
    ),
}
COORDINATES[b"pytorch_half_pixel"] = COORDINATES[b"half_pixel_symmetric"] = COORDINATES[b"half_pixel"]
NEAREST: dict[bytes, Callable[[Fraction], int]] = {
    b"floor": math.floor,
    b"ceil": math.ceil,
    b"round_prefer_floor": lambda place: math.ceil(place - HALF),
    b"round_prefer_ceil": lambda place: math.floor(place + HALF),
}


@dataclass(frozen=True, eq=False)
class Interpolated(Unrounded):
    """A bilinear Resize of a quantised image."""

    image: Tensor
    quantizer: Quantizer
    rows: Resampling
    columns: Resampling
    shape: Shape

    def _round(self, collector: Collector, quantizer: Quantizer) -> Bytes:
        scale = np.full(self.image.channels, self.quantizer.scale / quantizer.scale)
        if not scale[0] < MAX_SCALE:
            raise Unsupported("the scale of its result is too small")
        epilogue = Epilogue(scale=scale, zero_point=quantizer.zero_point, dtype=quantizer.dtype)
        result = interpolate(
            collector.builder, self.image, self.quantizer.zero_point, self.rows, self.columns, epilogue
        )
        return OnDevice.with_channels_at(1, self.shape, result)


def resize(call: Call) -> Value:
    mode = call.attributes.get("mode", b"nearest")
    if mode not in (b"nearest", b"linear"):
        raise Unsupported(f"it is {mode.decode()}, and neither nearest nor linear")
    rows, columns = _resamplings(call, mode)
    if mode == b"linear":
        x, quantizer = call.input_bytes()
        return Interpolated(call.collector.image_on_device(x), quantizer, rows, columns, call.shape)

    def move(x: Bytes) -> Bytes:
        result = gather_pixels(call.builder, call.collector.image_on_device(x), rows, columns)
        return OnDevice.with_channels_at(1, call.shape, result)

    return moved(call, move)


def _resamplings(call: Call, mode: bytes) -> list[Resampling]:
    coordinates, rounding = b"asymmetric", b"floor"
    if call.collector.graph.opset >= MIN_MODES_OPSET:
        coordinates = call.attributes.get("coordinate_transformation_mode", b"half_pixel")
        rounding = call.attributes.get("nearest_mode", b"round_prefer_floor")
    if coordinates not in COORDINATES or rounding not in NEAREST:
        raise Unsupported(f"it places its pixels by {coordinates.decode()}")

    axes = [Resampling([Blend(0)])]
    for length, factor in zip(call.input_shape[2:], _factors(call), strict=True):
        places = (COORDINATES[coordinates](index, factor, length) for index in range(length * factor))
        inside = [min(max(place, Fraction(0)), Fraction(length - 1)) for place in places]
        if factor == 1:
            blends = [Blend(index) for index in range(length)]
        elif mode == b"nearest":
            blends = [Blend(NEAREST[rounding](place)) for place in inside]
        else:
            blends = [_between_neighbours(place) for place in inside]
        axes.append(Resampling(blends, period=factor))
    return axes[-2:]


def _factors(call: Call) -> list[int]:
    """Those of the spatial axes."""
    require_image(call.shape)
    scales = call.setting("scales", 2 if call.collector.graph.opset >= MIN_MODES_OPSET else 1, [])
    factors = np.divide(call.shape, call.input_shape)
    is_stretched = call.attributes.get("keep_aspect_ratio_policy", b"stretch") == b"stretch"
    if (np.hstack([factors, scales]) % 1).any() or not is_stretched:
        raise Unsupported("its factors are not whole numbers")
    if (factors[:2] != 1).any():
        raise Unsupported("it resizes the batch or the channels")
    return factors[2:].astype(int).tolist()


def _between_neighbours(place: Fraction) -> Blend:
    first, share = divmod(place, 1)
    return Blend(first, (share.denominator - share.numerator, share.numerator)) if share else Blend(first)
