"""Questions about views: what they cover, and where they lie once their base has moved."""

from .tensor import Tensor, View


def is_dense(x: Tensor) -> bool:
    """Whether a view's pixels follow one another in its base."""
    flat = x.reshaped((x.pixels,))
    return flat is not None and flat.strides == (1,)


def has_every_pixel(x: Tensor) -> bool:
    return x.pixels == x.base.pixels and is_dense(x)


def is_whole(x: Tensor) -> bool:
    return x.channels == x.base.channels and has_every_pixel(x)


def channels_of(x: Tensor) -> range:
    first = x.as_view().first_channel
    return range(first, first + x.channels)


def share_channels(a: Tensor, b: Tensor) -> bool:
    return channels_of(a).start < channels_of(b).stop and channels_of(b).start < channels_of(a).stop


def channels_within(inner: Tensor, outer: Tensor) -> bool:
    return (
        channels_of(outer).start <= channels_of(inner).start
        and channels_of(inner).stop <= channels_of(outer).stop
    )


def side_by_side(a: Tensor, b: Tensor) -> View | None:
    """One view of both, if they have the same pixels and the channels of `b` follow those of `a`."""
    first, second = a.as_view(), b.as_view()
    pixels = [(view.base, view.shape[:-1], view.first_pixel, view.strides) for view in (first, second)]
    if pixels[0] != pixels[1] or channels_of(a).stop != second.first_channel:
        return None
    return first.channel_range(0, a.channels + b.channels)


def in_shape_of(like: Tensor, x: Tensor) -> Tensor | None:
    return x if x.shape == like.shape else x.reshaped(like.shape[:-1])


def within(x: Tensor, destination: Tensor) -> Tensor | None:
    """Where a view lies if its base lies in `destination`. None if no strides can describe that."""
    if is_whole(x):
        return in_shape_of(x, destination)
    view = x.as_view()
    if (flat := destination.reshaped((destination.pixels,))) is None:
        return None
    spacing = flat.strides[0]
    return View(
        shape=x.shape,
        dtype=destination.dtype,
        name=x.name,
        owner=destination.base,
        first_pixel=flat.first_pixel + view.first_pixel * spacing,
        first_channel=flat.first_channel + view.first_channel,
        strides=tuple(stride * spacing for stride in view.strides),
    )
