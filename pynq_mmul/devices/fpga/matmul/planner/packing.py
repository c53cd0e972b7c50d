"""Writes an output of very few channels, such as a segmenter's, with no padding.

Two channels would be padded to 16, and the host would have to pick them out a byte at a time. So the last
convolution takes eight neighbouring pixels at once, whose channels together fill a beat.
"""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from .....graph.graph import Graph, Operation
from .....graph.layers import Convolution
from .....hardware.jobs.matmul import TILE
from .layer_cuts import MAX_STRIDE
from .pairing import neighbours_kernel

MAX_COLUMNS = 3 * TILE  # with more, the array would spend too long on the zeros between the pixels' weights


def pack_outputs(graph: Graph) -> dict[Operation, Operation]:
    """What takes the place of each operation that gains. Its output must then lie with no padding."""
    uses = Counter(tensor.base for tensor in graph.tensors())
    # Those two uses are as the operation's result and as the graph's.
    only_outputs = {tensor for tensor in graph.outputs if uses[tensor] == 2}
    packed = {each: _packed(each) for each in graph.operations if each.output in only_outputs}
    return {operation: replacement for operation, replacement in packed.items() if replacement}


def _packed(operation: Operation) -> Operation | None:
    layer, output = operation.layer, operation.output
    if not isinstance(layer, Convolution) or layer.groups > 1 or operation.residual or len(output.shape) != 4:
        return None
    columns = math.lcm(output.channels, TILE)
    pixels, (down, across) = columns // output.channels, layer.window.stride
    if output.channels >= TILE or columns > MAX_COLUMNS or output.shape[2] % pixels:
        return None
    if layer.window.dilation[1] > 1 or pixels * across > MAX_STRIDE:
        return None

    weights = neighbours_kernel(layer.weights, across, pixels, layer.weight_zero_point)
    rows, taps, _, _ = weights.shape
    wide = replace(
        layer,
        window=replace(layer.window, kernel=(rows, taps), stride=(down, pixels * across)),
        weights=weights,
        weight_zero_point=np.tile(layer.weight_zero_point, pixels),
        epilogue=layer.epilogue.for_columns(np.arange(columns) % output.channels),
    )
    # Each pixel of this view runs on through the next ones in memory.
    return Operation(wide, operation.input, output[:, :, ::pixels].channel_range(0, columns))
