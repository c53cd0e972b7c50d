"""Stores a concatenation of narrow tensors as one plane for each, where that is quicker.

Two tensors of 32 channels that lie side by side are each written in runs of 32 bytes, at half of the memory's
rate. As planes they are written whole. The short runs then fall to the layer that reads both, and a 3 x 3
convolution has the time for them.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from .....graph.tensor import Tensor, View
from ..jobs import MEMORY_BYTES, SHORTEST_RUN
from .steps import Step, Streams
from .tile import Tiling
from .transfers import is_one_transfer, memory_cost

MIN_GAIN = 0.05  # of the cycles of the steps that use the tensor, since those are only estimates


def store_in_planes(tiling: Tiling) -> None:
    """Only for tensors that the host never sees, and that are no product's B."""
    graph = tiling.graph
    fixed = {tensor.base for tensor in (*graph.inputs, *graph.outputs, *tiling.matrices.values())}
    users: dict[Tensor, list[int]] = defaultdict(list)
    for index, step in enumerate(tiling.steps):
        for base in dict.fromkeys(view.base for view in step.streams.views()):
            users[base].append(index)
    for base, indices in users.items():
        if base not in fixed:
            _try_planes(tiling, base, indices)


def _try_planes(tiling: Tiling, base: Tensor, indices: list[int]) -> None:
    """`indices` are those of the steps that use `base`."""
    steps, pitch = [tiling.steps[index] for index in indices], tiling.pitches[base]
    views = [view for step in steps for view in step.streams.views() if view.base is base]
    width = min(view.channels for view in views)
    if width * base.dtype.itemsize >= SHORTEST_RUN or width >= pitch or pitch % width:
        return
    if not all(_has_whole_planes(view, width, pitch) for view in views):
        return

    planes = Tensor((pitch // width, *base.shape[:-1], width), base.dtype, base.name)
    if not all(is_one_transfer(_in_planes(view, planes), width) for view in views):
        return
    changed = [_with_planes(step, base, planes) for step in steps]
    pitches = tiling.pitches | {planes: width}
    if _cycles(changed, pitches) < (1 - MIN_GAIN) * _cycles(steps, pitches):
        del pitches[base]
        tiling.pitches = pitches
        for index, step in zip(indices, changed, strict=True):
            tiling.steps[index] = step


def _has_whole_planes(view: View, width: int, pitch: int) -> bool:
    first, stop = view.first_channel, view.first_channel + view.channels
    return first % width == 0 and stop % width == 0 and stop <= pitch


def _in_planes(view: View, planes: Tensor) -> View:
    """The same bytes in the same order, with an axis more, which counts the planes."""
    width, plane_pixels = planes.channels, view.base.pixels
    return View(
        shape=(*view.shape[:-1], view.channels // width, width),
        dtype=view.dtype,
        name=view.name,
        owner=planes,
        first_pixel=view.first_pixel + view.first_channel // width * plane_pixels,
        first_channel=0,
        strides=(*view.strides, plane_pixels),
    )


def _with_planes(step: Step, base: Tensor, planes: Tensor) -> Step:
    def moved(view: View) -> View:
        return _in_planes(view, planes) if view.base is base else view

    source, side, target = step.streams
    return replace(step, streams=Streams(moved(source), side and moved(side), moved(target)))


def _cycles(steps: list[Step], pitches: Mapping[Tensor, int]) -> float:
    """Each step goes at the pace of the engine or of the memory, whichever is slower."""
    total = 0.0
    for step in steps:
        moved = sum(memory_cost(view, pitches[view.base]) for view in step.streams.views())
        total += max(step.pace.cycles, moved / MEMORY_BYTES)
    return total
