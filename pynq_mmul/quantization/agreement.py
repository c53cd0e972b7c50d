"""Measures how well a quantised model agrees with the float one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ..models.runtime import Optimization, Session
from ..support.progress import advance
from .samples import Feed

Outputs = list[list[Any]]  # for each sample, each of a model's outputs

LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Agreement:
    """How near a quantised model's outputs are to the float model's."""

    samples: int
    error: float  # the RMS difference over the float outputs' RMS, for whichever output has the most
    same_class: int | None  # the samples that keep their top class, if the first output scores classes


def outputs_of(model: onnx.ModelProto, feeds: Sequence[Feed]) -> Outputs:
    session = Session(model, Optimization.ALL, threaded=True)
    outputs = []
    for feed in feeds:
        outputs.append(list(session.run(feed).values()))
        advance(1)
    return outputs


def compare(found: Outputs, wanted: Outputs) -> Agreement:
    errors = [
        _relative_error([sample[place] for sample in found], [sample[place] for sample in wanted])
        for place, output in enumerate(wanted[0])
        if isinstance(output, np.ndarray) and output.dtype.kind in "biuf"
    ]
    same_class = None
    if all(_are_scores(sample[0]) for sample in wanted):
        same_class = sum(
            np.array_equal(ours[0].argmax(1), theirs[0].argmax(1))
            for ours, theirs in zip(found, wanted, strict=True)
        )
    return Agreement(len(wanted), max(errors, default=0.0), same_class)


def _are_scores(output: Any) -> bool:
    """Floats of shape (batch, classes). Some convolutional networks add axes of length one."""
    if not (isinstance(output, np.ndarray) and output.dtype.kind == "f" and output.ndim >= 2):
        return False
    return output.shape[1] > 1 and output.size == len(output) * output.shape[1]


def _relative_error(found: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> float:
    if wanted[0].dtype.kind != "f":
        return float(np.mean([_share_changed(*pair) for pair in zip(found, wanted, strict=True)]))
    difference = size = 0.0
    for ours, theirs in zip(found, wanted, strict=True):
        if _are_scores(theirs) and ours.shape == theirs.shape:
            ours, theirs = _centred_logits(ours, theirs)
        energy = np.square(theirs, dtype=np.float64).sum()
        size += energy
        # A detector that gives a different number of boxes is counted as wholly wrong.
        same_shape = ours.shape == theirs.shape
        difference += np.square(ours.astype(np.float64) - theirs).sum() if same_shape else energy
    if not np.isfinite(difference):
        return np.inf
    return float(np.sqrt(difference / size)) if size else float(difference > 0)


def _share_changed(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Integers are mostly the numbers of classes, between which no distance has meaning."""
    return np.count_nonzero(ours != theirs) / max(1, theirs.size) if ours.shape == theirs.shape else 1


def _centred_logits(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the differences between scores count, whether or not the model ends in a Softmax."""
    if theirs.min() >= 0 and np.allclose(theirs.sum(1), 1, atol=1e-3):
        ours, theirs = (np.log(np.maximum(each, LEAST_PROBABILITY)) for each in (ours, theirs))
        ours = ours + (theirs - ours).mean(1, keepdims=True)  # Softmax has lost the scores' common part
    centre = theirs.mean(1, keepdims=True)
    return ours - centre, theirs - centre
