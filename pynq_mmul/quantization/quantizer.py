"""From a float model and some samples to an 8-bit model."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from .. import api
from ..files.folders import is_photograph
from ..files.replace import replacing
from ..models.reader import ModelSource
from ..models.report import Report
from ..support.progress import Progress
from .agreement import compare, outputs_of
from .calibration import PASSES, Calibration
from .camera import ImageInput, take_camera_bytes
from .equalization import equalize
from .float_model import ModelIndex, read_float_model
from .qdq import write_qdq
from .ranges import METHODS
from .result import QuantizeResult
from .samples import Feed, are_photographs, gather, is_array_file, read_arrays, read_photographs
from .selection import Selection
from .weights import correct_biases

MAX_TRIAL_SAMPLES = 48  # of those for calibration, on which the methods are compared


def quantize(
    model: ModelSource,
    samples: Any,
    output: str | os.PathLike[str],
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    *,
    fit: str | None = None,
    size: Sequence[int] | None = None,
) -> QuantizeResult:
    """Writes an 8-bit form of a float ONNX model to `output`, and says how well the two agree.

    `samples` are typical inputs: a folder, paths, Pillow images, arrays, or dicts of arrays. A model that is
    made from photographs takes a camera's bytes, and computes `(byte / 255 - mean) / std` itself. `fit` is
    "crop", "letterbox" or "stretch". `size` is (height, width), for a model that leaves those open.
    """
    _check_output(output, model)
    with replacing(output) as stream:  # first, so that no work is done for a file that cannot be written
        with _naming(model):
            float_model = read_float_model(model)
        items, fitting = gather(samples), None
        if are_photographs(items, float_model):
            image = ImageInput.of(float_model)
            fitting = image.fitting("crop" if fit is None else fit, size)
            take_camera_bytes(float_model, image, fitting, mean, std)
            read = read_photographs(items, image.name, fitting, image.least_batch)
        elif any(option is not None for option in (mean, std, fit, size)):
            raise ValueError(
                "mean, std, fit and size are for photographs; arrays go to the model as they are"
            )
        else:
            read = read_arrays(items, float_model)

        feeds, held_out = read.split()
        with _naming(model):
            method, quantized = _best_model(float_model, feeds, _black_and_white(feeds[0]) if fitting else [])
            with Progress("checking", 2 * len(held_out), "run"):
                found = outputs_of(quantized, held_out)
                wanted = outputs_of(float_model, held_out)
            report = _report(quantized, feeds[0])
        stream.write(quantized.SerializeToString())
    agreement = compare(found, wanted) if held_out else None
    return QuantizeResult(os.fspath(output), method, len(feeds), agreement, fitting, report, read.skipped)


def _check_output(output: str | os.PathLike[str], model: ModelSource) -> None:
    if isinstance(model, str | os.PathLike) and os.path.realpath(model) == os.path.realpath(output):
        raise ValueError(f"{os.fspath(output)}: the output would overwrite the float model")
    if is_photograph(output) or is_array_file(output):  # as in `-o *.jpg`
        raise ValueError(f"{os.fspath(output)}: the output would overwrite a sample; name it .onnx")


def _best_model(
    float_model: onnx.ModelProto, feeds: Sequence[Feed], limits: Sequence[Feed]
) -> tuple[str, onnx.ModelProto]:
    """The method whose model is nearest to the float one, and that model.

    `limits` are inputs that must never be clipped, if the model's inputs have such limits.
    """
    corrected = onnx.ModelProto()
    corrected.CopyFrom(float_model)
    selection = Selection(ModelIndex(corrected))
    if not selection.products:
        raise ValueError("the model has no Conv, Gemm or MatMul with float32 weights, so nothing to quantise")
    trials = feeds[:: math.ceil(len(feeds) / MAX_TRIAL_SAMPLES)]
    with Progress("calibrating", PASSES * len(feeds) + (2 + len(METHODS)) * len(trials), "run"):
        wanted = outputs_of(float_model, trials)
        equalize(selection, trials)
        calibration = Calibration(selection, feeds)
        fixed = calibration.extremes_on(limits, selection.first_tensors) if limits else {}
        correct_biases(selection.index, selection.products, calibration.input_means)

        def attempt(method: str) -> tuple[float, str, onnx.ModelProto]:
            ranges = {name: METHODS[method](histogram) for name, histogram in calibration.histograms.items()}
            quantized = write_qdq(selection, {**ranges, **fixed}, feeds[0])
            return compare(outputs_of(quantized, trials), wanted).error, method, quantized

        _, method, quantized = min(map(attempt, METHODS), key=lambda outcome: outcome[0])
    return method, quantized


def _black_and_white(feed: Feed) -> list[Feed]:
    return [{name: np.full_like(frames, byte) for name, frames in feed.items()} for byte in (0, 255)]


def _report(quantized: onnx.ModelProto, feed: Feed) -> Report:
    """This device needs nothing built. It shares out a model as the FPGA does, but for huge windows."""
    with api.open("numpy") as device:
        model = device.load_model(quantized)
        model.run(None, feed)
        return model.report()


@contextmanager
def _naming(source: ModelSource) -> Iterator[None]:
    """Puts the model's path before any error about it."""
    try:
        yield
    except ValueError as error:
        if not isinstance(source, str | os.PathLike):
            raise
        raise ValueError(f"{os.fspath(source)}: {error}") from None
