"""The steps of a model besides the host's nodes: layers, and the changes of shape to and from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..graph.layers import Layer
from .graph import Node


@dataclass(frozen=True, eq=False)
class DeviceLayer:
    layer: Layer
    nodes: list[Node]  # that it stands for; its cycles are reported with the first
    input: str
    output: str
    residual: str = ""
    addend: np.ndarray | None = None  # a constant residual, with one value for each channel

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input, self.residual) if self.residual and self.addend is None else (self.input,)


@dataclass(frozen=True)
class ToDevice:
    """Views a host tensor of any rank, whose channels are last, as (batch, height, width, channels)."""

    input: str
    output: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input,)

    def run(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        x = values[self.input]
        *leading, channels = x.shape or (1,)
        spatial = leading[1:][-2:]
        batch = math.prod(leading[: len(leading) - len(spatial)])
        return x.reshape(batch, *[1] * (2 - len(spatial)), *spatial, channels)


@dataclass(frozen=True)
class ToHost:
    """The reverse of `ToDevice`."""

    input: str
    output: str
    rank: int
    like: str = ""  # a host tensor with the same leading axes, which then stand in place of the rank

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input, self.like) if self.like else (self.input,)

    def run(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        y = values[self.input]
        leading = values[self.like].shape[:-1] if self.like else (len(y), *y.shape[5 - self.rank : 3])
        return y.reshape(*leading, y.shape[3])


Step = Node | DeviceLayer | ToDevice | ToHost
