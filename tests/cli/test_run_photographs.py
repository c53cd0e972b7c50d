import csv
import os
import re

import numpy as np
import onnx
import pytest
from PIL import Image

import pynq_mmul as pm
from pynq_mmul.cli.main import main
from pynq_mmul.support import progress
from tests.models.graphs import Network, expected
from tests.photographs import MEAN, STD, normalized, scene

NAMES = [f"class {number}" for number in range(10)]
PHOTOS = {f"photos/{name}.png": scene(seed, 4, 8) for seed, name in enumerate(["a", "b, c", "d=e"])}


def classifier(batch="batch"):
    net = Network()
    net.gemm(net.add("Flatten", "x"), 3 * 8 * 8, 10)
    return net.model([batch, 3, 8, 8])


def letterboxed(pixels):
    return np.pad(pixels, [(2, 2), (0, 0), (0, 0)], constant_values=114)


SCORES = expected(classifier(), {"x": normalized(np.stack([*map(letterboxed, PHOTOS.values())]))})[0]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(classifier(), folder / "float.onnx")
    for name, batch in ("int8.onnx", "batch"), ("pairs.onnx", 2):
        pm.quantize(classifier(batch), PHOTOS.values(), folder / name, MEAN, STD, fit="letterbox")
    return folder


@pytest.fixture
def run(models, tmp_path, monkeypatch, capfd):
    """Runs the command beside the folder `photos` and labels.txt."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("photos")
    for path, pixels in PHOTOS.items():
        Image.fromarray(pixels).save(path)
    (tmp_path / "labels.txt").write_text("\n".join(NAMES))

    def run(words, model="int8.onnx", device="numpy"):
        status = main(["run", str(models / model), *words.split(), "--device", *device.split()])
        return status, *capfd.readouterr()

    return run


def assert_scores(found, wanted=SCORES):
    assert np.shape(found) == wanted.shape
    np.testing.assert_allclose(found, wanted, atol=0.05)


def test_one_photograph_is_fitted_as_the_model_records(run):
    assert run("photos/a.png -o y.npy")[:2] == (0, "")
    assert_scores(np.load("y.npy"), SCORES[:1])
    os.rename("photos/a.png", "download")
    assert_scores(np.float32([run("x=download")[1].split(",")]), SCORES[:1])


@pytest.mark.parametrize(("model", "device"), [("int8.onnx", "hls --config small"), ("pairs.onnx", "numpy")])
def test_a_folder_with_labels(run, model, device):
    status, out, _ = run("--labels labels.txt photos -o y.npy", model, device)
    assert status == 0
    assert_scores(np.load("y.npy"))
    for line, path, scores in zip(out.splitlines(), PHOTOS, SCORES, strict=True):
        assert line.startswith(f"{path}: {NAMES[scores.argmax()]} (")
        shares = np.sort(100 * np.exp(scores) / np.exp(scores).sum())[:-6:-1]
        np.testing.assert_allclose(np.int64(re.findall(r"\((\d+)%\)", line)), shares, atol=2)


def test_without_labels_each_row_starts_with_its_file(run):
    rows = list(csv.reader(run("photos")[1].splitlines()))
    assert [row[0] for row in rows] == list(PHOTOS)
    assert_scores(np.float32([row[1:] for row in rows]))


def test_labels_for_an_array(run, tmp_path):
    np.save("frames.npy", [*map(letterboxed, PHOTOS.values())])
    (tmp_path / "labels.txt").write_text("\n".join(["background", *NAMES]))
    lines = run("frames.npy --labels labels.txt")[1].splitlines()
    assert [line.split(" (")[0] for line in lines] == [NAMES[best] for best in SCORES.argmax(1)]


def test_bad_files_are_named_and_lose_no_other_result(run, tmp_path):
    (tmp_path / "photos/b.jpg").write_text("not a picture")
    status, out, err = run("gone.jpg photos -o y.npy")
    assert (status, out.splitlines()) == (2, list(PHOTOS))
    assert "gone.jpg: No such file" in err and "photos/b.jpg: not a photograph" in err
    assert "2 of 5 photographs could not be read" in err
    assert_scores(np.load("y.npy"))


def test_a_folder_shows_progress_in_a_terminal(run, monkeypatch):
    assert "running" not in run("photos")[2]
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    assert re.search(r"running: .* \d/3 ", run("photos")[2])


@pytest.mark.parametrize(
    ("model", "words", "message"),
    [
        ("float.onnx", "photos/a.png", "run: pynq-mmul quantize"),
        ("float.onnx", "photos", "run: pynq-mmul quantize"),
        ("int8.onnx", "gone.jpg", "gone.jpg: No such file"),
        ("int8.onnx", "gone.jpg --labels labels.txt", "gone.jpg: No such file"),
        ("int8.onnx", "photos --labels gone.txt", "gone.txt: No such file"),
        ("int8.onnx", "photos --labels two.txt", "two.txt has 2 labels, but the model scores 10 classes"),
        ("int8.onnx", "photos --labels labels.txt -o -", "give -o a file"),
    ],
)
def test_bad_input_gets_one_line(run, tmp_path, model, words, message):
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    status, out, err = run(words, model)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
