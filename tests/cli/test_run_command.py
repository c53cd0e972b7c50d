import io

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from pynq_mmul.cli.main import main
from tests.models import graphs
from tests.models.graphs import Network, assert_close, expected, quantize, random_input


@pytest.fixture(scope="module")
def vgg():
    return quantize(graphs.vgg(Network()))


@pytest.fixture
def run(vgg, tmp_path, monkeypatch, capfd):
    """Runs the command beside vgg.onnx, x.npy, and pair.onnx, which gives a + b and a - b."""
    monkeypatch.chdir(tmp_path)
    onnx.save(vgg, "vgg.onnx")
    np.save("x.npy", random_input(vgg))
    a, b, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.INT32, [1, 2]) for name in ["a", "b", "Add", "Sub"]
    )
    nodes = [helper.make_node(output.name, ["a", "b"], [output.name]) for output in outputs]
    graph = helper.make_graph(nodes, "pair", [a, b], outputs)
    onnx.save(
        helper.make_model(graph, opset_imports=vgg.opset_import, ir_version=vgg.ir_version), "pair.onnx"
    )
    for name, text in ("a", "10,20"), ("b", "1,2"), ("half", "0.5,1"):
        (tmp_path / f"{name}.csv").write_text(text + "\n")

    def run(words, device="numpy"):
        return main(["run", *words.split(), "--device", *device.split()]), *capfd.readouterr()

    return run


def test_from_file_to_file(run, vgg):
    status, out, err = run("vgg.onnx x.npy -o y.npy --report", "hls --config small")
    assert (status, out) == (0, "")
    assert "6 layers in 1 start" in err and "| conv0 " in err
    assert_close(np.load("y.npy"), expected(vgg, {"x": np.load("x.npy")})[0])


def test_standard_output_holds_only_the_result(run, vgg):
    status, out, _ = run("vgg.onnx x.npy")
    assert status == 0
    assert_close(
        np.loadtxt(io.StringIO(out), np.float32, delimiter=","), expected(vgg, {"x": np.load("x.npy")})[0]
    )


def test_several_inputs_and_outputs(run):
    status, out, err = run("pair.onnx a.csv b.csv")
    assert (status, out) == (0, "11,22\n")
    assert "not written: Sub" in err and "pynq-mmul quantize" in err
    assert run("pair.onnx b=a.csv b.csv -o Sub=- -o sum.npy")[:2] == (0, "-9,-18\n")
    assert np.load("sum.npy").tolist() == [[11, 22]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("none.onnx x.npy", "none.onnx: No such file"),
        ("x.npy vgg.onnx", "x.npy: this is not an ONNX model"),
        ("vgg.onnx", "the model needs 'x'"),
        ("vgg.onnx image=x.npy", "there is no input 'image'"),
        ("vgg.onnx x.npy x.npy", "too many"),
        ("vgg.onnx a.csv", "must have the shape"),
        ("vgg.onnx x.npy -o nowhere/y.npy", "does not exist"),
        ("pair.onnx x.npy a.csv", "must be int32, not float32"),
        ("pair.onnx half.csv a.csv", "half.csv: the model takes int32"),
        ("pair.onnx a=a.csv a=b.csv", "given twice"),
        ("pair.onnx a.csv b.csv -o y.npy -o ./y.npy", "the same file"),
    ],
)
def test_bad_input_gets_one_line(run, words, message):
    status, out, err = run(words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
