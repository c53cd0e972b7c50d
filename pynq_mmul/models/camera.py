"""The input of a model that takes a camera's bytes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..files.photographs import Fitting, Photograph, whole_frame
from .inputs import Input


@dataclass(frozen=True)
class CameraInput:
    """What it takes to make a model's feed of a photograph."""

    name: str
    batch: int  # the least that the model takes
    fitting: Fitting | None  # None if the model takes any size

    @classmethod
    def of(cls, inputs: Mapping[str, Input], metadata: Mapping[str, str]) -> "CameraInput":
        if [each.takes_frames for each in inputs.values()] != [True]:
            raise ValueError(
                "photographs need a model that takes uint8 of shape (batch, height, width, 3). To make one "
                "of the float model, run: pynq-mmul quantize FLOAT.onnx PHOTOS -o OUTPUT.onnx"
            )
        (only,) = inputs.values()
        batch, height, width, _ = (size if isinstance(size, int) else None for size in only.shape or ())
        fitting = Fitting.from_metadata(metadata, height, width) if height and width else None
        return cls(only.name, batch or 1, fitting)

    def feed(self, photograph: Photograph) -> dict[str, np.ndarray]:
        """A model with a fixed batch gets the photograph in every place of it."""
        frame = self.fitting.apply(photograph) if self.fitting else whole_frame(photograph)
        return {self.name: frame[None] if self.batch == 1 else np.stack([frame] * self.batch)}
