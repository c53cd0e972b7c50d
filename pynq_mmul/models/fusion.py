"""Moves additions and tables into the epilogue of the layer before them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..graph.epilogue import Epilogue
from ..graph.layers import Elementwise, Layer
from .graph import ancestors
from .steps import DeviceLayer, Step


def fuse(
    writers: dict[str, Step], outputs: Sequence[str], why_unsupported: Callable[[Layer], str | None]
) -> None:
    """Changes `writers`. A layer that was absorbed stays there, but nothing reads it."""
    steps = ancestors(outputs, writers.get)
    readers = Counter(name for step in steps for name in step.inputs)
    for step in steps:
        if not (isinstance(step, DeviceLayer) and isinstance(step.layer, Elementwise)):
            continue
        for name, other, epilogue in _forms(step):
            first = writers[name]
            if (
                isinstance(first, DeviceLayer)
                and readers[name] == 1
                and (both := _merged(first.layer.epilogue, epilogue))
            ):
                layer = replace(first.layer, epilogue=both)
                if not why_unsupported(layer):
                    addend = step.addend if epilogue.residual else first.addend
                    writers[step.output] = DeviceLayer(
                        layer,
                        first.nodes + step.nodes,
                        first.input,
                        step.output,
                        other or first.residual,
                        addend,
                    )
                    break


def _forms(step: DeviceLayer) -> Iterator[tuple[str, str, Epilogue]]:
    """The layer as what follows each of its inputs."""
    epilogue = step.layer.epilogue
    yield step.input, step.residual, epilogue
    if (add := epilogue.residual) and step.addend is None:
        swapped = replace(
            add,
            input_dtype=epilogue.dtype,
            input_zero_point=epilogue.zero_point,
            input_multiplier=add.multiplier,
            multiplier=add.input_multiplier,
        )
        yield step.residual, step.input, replace(epilogue, zero_point=add.input_zero_point, residual=swapped)


def _merged(first: Epilogue, then: Epilogue) -> Epilogue | None:
    if then.residual:
        if first.residual or first.table is not None or first.zero_point != then.zero_point:
            return None
        return replace(first, residual=then.residual, table=then.table)
    assert then.table is not None
    return replace(first, table=then.table if first.table is None else then.table[first.table.view(np.uint8)])
