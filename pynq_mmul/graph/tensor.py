"""Tensors, and strided views of them."""

import math
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]

# A view's channels start at a multiple of this, and end at one or where its base's do.
CHANNEL_ALIGNMENT = 16


@dataclass(eq=False)
class Tensor:
    """A shape and a type, with no values. It never changes, and equals no tensor but itself.

    The last axis holds the channels, and the others count pixels. An image is (batch, height, width,
    channels). A matrix is (rows, columns), so its rows are pixels, and a stack of them has one axis more.
    A device may pad each pixel in memory, so a view never moves values between pixels and channels.
    """

    shape: Shape
    dtype: np.dtype
    name: str  # for messages

    @property
    def base(self) -> "Tensor":
        """The tensor that owns the memory."""
        return self

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def pixels(self) -> int:
        return math.prod(self.shape[:-1])

    def as_view(self) -> "View":
        return View(self.shape, self.dtype, self.name, self, 0, 0, _even_strides(self.shape[:-1], 1))

    def __getitem__(self, index: slice | tuple[slice, ...]) -> "View":
        """Slices the first axes as NumPy does. Only the pixels' axes may have a step."""
        view = self.as_view()
        slices = index if isinstance(index, tuple) else (index,)
        shape = list(view.shape)
        strides = list(view.strides)
        first_pixel = view.first_pixel
        for axis, cut in enumerate(slices[: len(strides)]):
            kept = range(shape[axis])[cut]
            first_pixel += kept.start * strides[axis]
            shape[axis] = len(kept)
            strides[axis] *= kept.step
        channels = range(view.first_channel, view.first_channel + view.channels)
        if len(slices) == len(shape):
            channels = channels[slices[-1]]
            if channels.step != 1:
                raise ValueError("a view's channels lie side by side, so they have no step")
        shape[-1] = len(channels)
        return View(
            tuple(shape), self.dtype, self.name, self.base, first_pixel, channels.start, tuple(strides)
        )

    def channel_range(self, start: int, stop: int) -> "View":
        """Those channels of every pixel. `stop` may reach into the padding that a device gives a pixel."""
        view = self.as_view()
        shape = (*self.shape[:-1], stop - start)
        first_channel = view.first_channel + start
        return View(shape, self.dtype, self.name, self.base, view.first_pixel, first_channel, view.strides)

    def broadcast(self, pixel_shape: Shape) -> "View":
        """Repeats the pixels along each axis of length one."""
        view, strides = self.as_view(), []
        for length, wanted, stride in zip(self.shape[:-1], pixel_shape, view.strides, strict=True):
            if length not in (1, wanted):
                raise ValueError(f"cannot broadcast the pixels of a tensor of {self.shape} to {pixel_shape}")
            strides.append(stride if length == wanted else 0)
        return view.with_pixels(pixel_shape, tuple(strides))

    def reshaped(self, pixel_shape: Shape) -> "View | None":
        """The same pixels in another shape, or None if no strides can give that."""
        view = self.as_view()
        strides = _strides_after_reshape(self.shape[:-1], view.strides, pixel_shape)
        return None if strides is None else view.with_pixels(pixel_shape, strides)

    def within(self, memory: np.ndarray, offset: int = 0, pixel_bytes: int | None = None) -> np.ndarray:
        """This tensor as an array over contiguous `memory`, in which its base starts at byte `offset`."""
        view = self.as_view()
        itemsize = self.dtype.itemsize
        if pixel_bytes is None:
            pixel_bytes = self.base.channels * itemsize
        start = offset + view.first_pixel * pixel_bytes + view.first_channel * itemsize
        strides = (*[stride * pixel_bytes for stride in view.strides], itemsize)
        return np.ndarray(self.shape, self.dtype, memory, start, strides)


@dataclass(eq=False)
class View(Tensor):
    """Some pixels and channels of another tensor, whose memory it shares."""

    owner: Tensor
    first_pixel: int
    first_channel: int
    strides: Shape  # of each axis but the last, in the owner's pixels

    @property
    def base(self) -> Tensor:
        return self.owner

    @property
    def is_aligned(self) -> bool:
        stop = self.first_channel + self.channels
        ends_well = stop % CHANNEL_ALIGNMENT == 0 or stop == self.owner.channels
        return self.first_channel % CHANNEL_ALIGNMENT == 0 and ends_well

    def as_view(self) -> "View":
        return self

    def with_pixels(self, pixel_shape: Shape, strides: Shape) -> "View":
        shape = (*pixel_shape, self.channels)
        return View(shape, self.dtype, self.name, self.owner, self.first_pixel, self.first_channel, strides)

    def with_owner(self, owner: Tensor) -> "View":
        """The same view of another tensor."""
        return View(
            self.shape, self.dtype, self.name, owner, self.first_pixel, self.first_channel, self.strides
        )


def _even_strides(pixel_shape: Shape, spacing: int) -> Shape:
    """The strides of pixels that lie in order, `spacing` apart."""
    strides = []
    for length in reversed(pixel_shape):
        strides.append(spacing)
        spacing *= length
    return tuple(reversed(strides))


def _strides_after_reshape(shape: Shape, strides: Shape, wanted: Shape) -> Shape | None:
    """Merges the axes into runs of evenly spaced pixels, and then divides each run among the new axes."""
    if math.prod(shape) != math.prod(wanted):
        raise ValueError(f"cannot reshape pixels of {shape} to {wanted}")
    runs: list[tuple[int, int]] = []  # a length and a stride each, innermost first
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * length, runs[-1][1])
        elif length > 1:
            runs.append((length, stride))

    remaining_runs = iter(runs)
    left, stride, result = 1, 1, []
    for length in reversed(wanted):
        if left == 1 and length > 1:
            left, stride = next(remaining_runs)
        if left % length:
            return None
        result.append(stride)
        left //= length
        stride *= length
    return tuple(reversed(result))
