"""How often real classifiers keep their top class, after pm.quantize and after onnxruntime's own methods.

    python scripts/quantize_agreement.py PHOTOS... [--model NAME]

A few of the photographs, spread evenly, go to each quantiser. The figures are for all the others.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx

import pynq_mmul as pm
from pynq_mmul.bench import pretrained
from pynq_mmul.bench.onnx_builder import as_calibration_data
from pynq_mmul.files.folders import expand_folders
from pynq_mmul.files.photographs import Fitting
from pynq_mmul.quantization.agreement import Outputs, compare, outputs_of
from pynq_mmul.support.table import Table

MODELS = ["ResNet-18", "MobileNetV2", "EfficientNet-B0"]
PEERS = ["MinMax", "Entropy", "Percentile"]  # its other method, Distribution, is for 8-bit floats
SAMPLES = 40  # onnxruntime's histograms take about 100 MB for each


def normalized(frame: np.ndarray) -> np.ndarray:
    x = (frame / 255 - pretrained.IMAGENET_MEAN) / pretrained.IMAGENET_STD
    return x.transpose(2, 0, 1)[None].astype(np.float32, order="C")


def quantized_outputs(source: Path, samples: list[np.ndarray], frames: list[np.ndarray]) -> Iterator[Outputs]:
    """Those of our model, on a device, and then those of each peer's, in onnxruntime."""
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        prepared, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        pm.quantize(source, samples, target, pretrained.IMAGENET_MEAN, pretrained.IMAGENET_STD)
        with pm.open("numpy") as dev:
            model = dev.load_model(target)
            yield [model.run(None, {"x": frame[None]}) for frame in frames]
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        for method in PEERS:
            quantization.quantize_static(
                prepared,
                target,
                as_calibration_data(map(normalized, samples)),
                per_channel=True,
                calibrate_method=quantization.CalibrationMethod[method],
            )
            yield outputs_of(onnx.load(target), [{"x": normalized(frame)} for frame in frames])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="photographs, or folders of them")
    parser.add_argument("--model", action="append", choices=list(pretrained.CLASSIFIERS))
    args = parser.parse_args()

    fitting = Fitting("crop", pretrained.IMAGE_SIZE, pretrained.IMAGE_SIZE)
    everything = [fitting.apply(path) for path in expand_folders(args.photos)]
    if len(everything) < 2 * SAMPLES:
        parser.error(f"give at least {2 * SAMPLES} photographs, not {len(everything)}")
    chosen = [place * len(everything) // SAMPLES for place in range(SAMPLES)]
    samples = [everything[place] for place in chosen]
    frames = [frame for place, frame in enumerate(everything) if place not in chosen]

    table = Table(
        f"The float model's top class is kept for this many of {len(frames)} photographs",
        ["Model", "pm.quantize", *PEERS],
        note=f"Each quantiser had {SAMPLES} others. In brackets is the RMS error of the scores.",
    )
    for name in args.model or MODELS:
        source = pretrained.float_classifier(name)
        wanted = outputs_of(onnx.load(source), [{"x": normalized(frame)} for frame in frames])
        with redirect_stdout(sys.stderr):  # onnxruntime prints as it calibrates
            results = [compare(found, wanted) for found in quantized_outputs(source, samples, frames)]
        table.add(name, *(f"{result.same_class} ({result.error:.0%})" for result in results))
    print(table)


if __name__ == "__main__":
    main()
