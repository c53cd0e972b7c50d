"""`pm.quantize` on photographs. The reference is the float model, given inputs that NumPy has normalised."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import pynq_mmul as pm
from pynq_mmul.quantization import quantizer
from pynq_mmul.quantization.ranges import Range
from tests.models.graphs import Network, expected
from tests.photographs import MEAN, STD, classifier, normalized, scene

FRAMES = np.stack([scene(100 + seed) for seed in range(6)])


def relative_error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def run(path, frames):
    with pm.open("numpy") as dev:
        return dev.load_model(path).run(None, {"x": frames})[0]


def one_convolution(shape, channels=3, before=None):
    net = Network()
    net.conv(before(net) if before else "x", channels, 4, activation=None)
    return net.model(shape)


def test_the_model_is_plain_onnx_and_takes_a_cameras_bytes(folder, tmp_path):
    result = pm.quantize(classifier(), folder, tmp_path / "int8.onnx", MEAN, STD)
    model = onnx.load(result.path)
    onnx.checker.check_model(model, full_check=True)
    assert [item.domain for item in model.opset_import] == [""]
    assert onnx.helper.printable_value_info(model.graph.input[0]) == "%x[UINT8, batchx32x32x3]"
    (wanted,) = expected(classifier(), {"x": normalized(FRAMES)})
    assert relative_error(expected(model, {"x": FRAMES})[0], wanted) < 0.02
    assert relative_error(run(result.path, FRAMES), wanted) < 0.02
    assert result.report.starts == 1 and not result.poor


def test_the_agreement_is_that_of_samples_which_calibration_never_saw(tmp_path):
    frames = [scene(seed) for seed in range(8)]
    result = pm.quantize(classifier(), frames, tmp_path / "a.onnx", MEAN, STD)
    held_out = np.stack(frames[3::4])
    found, (wanted,) = run(result.path, held_out), expected(classifier(), {"x": normalized(held_out)})
    spread = np.linalg.norm(wanted - wanted.mean(1, keepdims=True))
    assert (result.calibration_samples, result.agreement.samples) == (6, 2)
    assert result.agreement.error == pytest.approx(np.linalg.norm(found - wanted) / spread, rel=0.1)
    assert result.agreement.same_class == (found.argmax(1) == wanted.argmax(1)).sum()
    assert "On 2 photographs held out" in str(result) and "top class for 2 of 2" in str(result)

    frames[3::4] = FRAMES[:2]
    pm.quantize(classifier(), frames, tmp_path / "b.onnx", MEAN, STD)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(("mean", "std"), [(None, None), (0.5, 0.5), (MEAN, STD), ((0.9, 0.1, 0.5), None)])
def test_every_byte_is_right_up_to_the_padded_edges_though_the_samples_were_dull(tmp_path, mean, std):
    net = Network()
    net.gemm(net.add("Flatten", "x"), 3 * 8 * 8, 50)
    dull = [scene(seed) // 8 + 100 for seed in range(4)]
    frames = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    x = normalized(frames, mean or 0, std or 1)
    for model, samples in (net.model(["n", 3, 8, 8]), dull), (one_convolution(["n", 3, 8, 8]), [*frames] * 2):
        pm.quantize(model, samples, tmp_path / "int8.onnx", mean, std)
        found, (wanted,) = run(tmp_path / "int8.onnx", frames[:3]), expected(model, {"x": x[:3]})
        assert np.abs(found - wanted).max() < 0.015 * np.ptp(wanted)


def test_a_model_with_its_channels_last(folder, tmp_path):
    model = one_convolution([1, 32, 32, 3], before=lambda net: net.add("Transpose", "x", perm=[0, 3, 1, 2]))
    pm.quantize(model, folder, tmp_path / "int8.onnx", MEAN, STD)
    (wanted,) = expected(model, {"x": normalized(FRAMES[:1]).transpose(0, 2, 3, 1)})
    assert relative_error(run(tmp_path / "int8.onnx", FRAMES[:1]), wanted) < 0.03


def test_a_model_of_grey_images_with_a_fixed_batch(folder, tmp_path):
    model = one_convolution([2, 1, 32, 32], channels=1)
    pm.quantize(model, folder, tmp_path / "int8.onnx", [0.5] * 3, [0.25] * 3)
    grey = np.stack([Image.fromarray(frame).convert("L") for frame in FRAMES[:2]])[..., None]
    (wanted,) = expected(model, {"x": normalized(grey, 0.5, 0.25)})
    assert relative_error(run(tmp_path / "int8.onnx", FRAMES[:2]), wanted) < 0.03


def test_an_open_size_is_fixed_and_the_fit_is_recorded(folder, tmp_path):
    model = one_convolution(["n", 3, "height", "width"])
    onnx.helper.set_model_props(model, {"author": "kept"})
    with pytest.raises(ValueError, match="leaves the size of its image open"):
        pm.quantize(model, folder, tmp_path / "int8.onnx")
    pm.quantize(model, folder, tmp_path / "int8.onnx", fit="letterbox", size=(10, 20))
    written = onnx.load(tmp_path / "int8.onnx")
    metadata = {entry.key: entry.value for entry in written.metadata_props}
    assert json.loads(metadata["pynq_mmul.photographs"]) == {"version": 1, "fit": "letterbox"}
    assert metadata["author"] == "kept"
    assert onnx.helper.printable_value_info(written.graph.input[0]) == "%x[UINT8, nx10x20x3]"


def test_a_bad_file_is_named_and_left_out(folder, tmp_path, capsys):
    (tmp_path / "notes.jpg").write_text("not a picture")
    np.save(tmp_path / "scores.npy", np.zeros(10))
    result = pm.quantize(classifier(), [tmp_path, folder / "00.png"], tmp_path / "int8.onnx")
    assert "notes.jpg" in result.skipped[0] and "notes.jpg" in capsys.readouterr().err
    assert result.agreement is None and "UNKNOWN" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": (123.7, 116.3, 103.5)}, "divide .* by 255"),
        ({"mean": (0.5, 0.5)}, "R, G and B"),
        ({"std": (0.2, 0, 0.2)}, "above zero"),
        ({"std": np.nan}, "R, G and B"),
        ({"fit": "zoom"}, "crop, letterbox or stretch"),
        ({"size": (16, 16)}, "images of 32×32"),
        ({"size": 32}, "a height and a width"),
    ],
)
def test_bad_options_leave_the_old_output_whole(folder, tmp_path, options, message):
    (output := tmp_path / "int8.onnx").write_text("old")
    with pytest.raises(ValueError, match=message):
        pm.quantize(classifier(), folder, output, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_method_that_agrees_best_is_kept(folder, tmp_path, monkeypatch):
    min_max = quantizer.METHODS["min-max"]

    def too_narrow(histogram):
        low, high = min_max(histogram)
        return Range(low / 4, high / 4)

    monkeypatch.setattr(quantizer, "METHODS", {"first": too_narrow, "good": min_max, "last": too_narrow})
    assert pm.quantize(classifier(), folder, tmp_path / "int8.onnx").method == "good"
