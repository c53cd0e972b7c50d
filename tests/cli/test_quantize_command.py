import numpy as np
import onnx
import pytest
from PIL import Image

from pynq_mmul.cli.main import main
from tests.models.graphs import expected
from tests.photographs import classifier, normalized, scene


@pytest.fixture
def quantize(tmp_path, monkeypatch, capfd):
    """Runs the command beside float.onnx, a folder of photographs, and an empty one."""
    monkeypatch.chdir(tmp_path)
    onnx.save(classifier(), "float.onnx")
    for folder in "photos", "empty":
        (tmp_path / folder).mkdir()
    for seed in range(8):
        Image.fromarray(scene(seed, 40, 50)).save(f"photos/{seed}.jpg")
    return lambda words: (main(["quantize", *words.split()]), *capfd.readouterr())


def test_from_photographs_to_a_model(quantize):
    status, out, err = quantize("float.onnx photos -o int8.onnx --mean .4 .5 .6 --std .3 .2 .1 --fit stretch")
    assert (status, err) == (0, "")
    assert "calibrated on 6 photographs" in out and "On 2 photographs held out" in out and "stretch" in out
    frame = scene(0)[None]
    (found,) = expected(onnx.load("int8.onnx"), {"x": frame})
    (wanted,) = expected(classifier(), {"x": normalized(frame, (0.4, 0.5, 0.6), (0.3, 0.2, 0.1))})
    assert np.abs(found - wanted).max() < 0.02 * np.ptp(wanted)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("none.onnx photos -o int8.onnx", "none.onnx: No such file"),
        ("photos/0.jpg photos -o int8.onnx", "0.jpg: this is not an ONNX model"),
        ("float.onnx pohtos -o int8.onnx", "pohtos: No such file"),
        ("float.onnx empty -o int8.onnx", "empty: the folder holds no photographs"),
        ("float.onnx photos -o ./float.onnx", "would overwrite"),
        ("float.onnx photos -o photos/0.jpg", "would overwrite"),
        ("float.onnx photos -o nowhere/int8.onnx", "does not exist"),
    ],
)
def test_bad_input_gets_one_line(quantize, words, message):
    status, out, err = quantize(words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
