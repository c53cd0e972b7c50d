"""Loading, running and reporting: files, inputs, and graphs that are more than a chain of layers."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from pynq_mmul.models import reader

from . import graphs
from .definition import evaluate
from .graphs import Network, Qdq, assert_close, expected, operators, quantize, random_input


@pytest.fixture(scope="module")
def vgg():
    return quantize(graphs.vgg(Network()))


@pytest.fixture
def x(vgg):
    return random_input(vgg, batch=3)


@pytest.fixture
def split_file(vgg, tmp_path):
    (tmp_path / "model").mkdir()
    path, copy = tmp_path / "model" / "vgg.onnx", onnx.load_from_string(vgg.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location="vgg.data", size_threshold=0)
    return path


def refused(call, *arguments, error=ValueError):
    with pytest.raises(error) as caught:
        call(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def add_outputs(model, *names):
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def test_paths_bytes_and_protos_load_alike(dev, vgg, x, split_file):
    before = vgg.SerializeToString()
    for source in vgg, before, split_file, str(split_file):
        assert_close(dev.load_model(source).run(None, {"x": x})[0], expected(vgg, {"x": x})[0])
    assert vgg.SerializeToString() == before


def test_a_damaged_file_is_named_in_one_line(dev, vgg, tmp_path, capfd):
    whole, path = vgg.SerializeToString(), tmp_path / "bad.onnx"
    cut_weights, no_writer, unknown, qonnx = (onnx.load_from_string(whole) for _ in range(4))
    largest = max(cut_weights.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = largest.raw_data[:-5]
    del no_writer.graph.node[-3]
    unknown.graph.node[-1].op_type = "Nothing"
    qonnx.graph.node[-1].op_type, qonnx.graph.node[-1].domain = "Quant", "qonnx.custom_op.general"
    for content, cause in [
        (b"", "not a whole ONNX model"),
        (whole[: len(whole) // 2], "damaged or cut short"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "Git LFS pointer, and not the model itself; run `git lfs pull`",
        ),
        (b"\x1c\0\0\0TFL3\x14\0 \0", "TensorFlow Lite model; convert it"),
        (qonnx.SerializeToString(), "QONNX model"),
        (cut_weights.SerializeToString(), f"{largest.name}' is damaged"),
        (no_writer.SerializeToString(), "is not a graph input, initializer, or output of a previous node"),
        (whole.replace(b"MaxPool", b"Max\xffool"), "a name is not text"),
        (unknown.SerializeToString(), "Nothing"),
    ]:
        path.write_bytes(content)
        message = refused(dev.load_model, path)
        assert message.startswith(f"{path}: ") and cause in message
    assert capfd.readouterr().err == ""
    refused(dev.load_model, tmp_path / "none.onnx", error=FileNotFoundError)
    assert "not int" in refused(dev.load_model, 3, error=TypeError)


def test_missing_or_short_external_data(dev, split_file, monkeypatch):
    monkeypatch.chdir(split_file.parent)
    assert "load it by its path" in refused(dev.load_model, split_file.read_bytes())
    data = split_file.with_suffix(".data")
    data.write_bytes(data.read_bytes()[:-100])
    assert "vgg.onnx: " in refused(dev.load_model, split_file)
    data.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert "'vgg.data' is a Git LFS pointer" in refused(dev.load_model, split_file)
    data.unlink()
    assert "'vgg.data' is missing" in refused(dev.load_model, split_file)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_comes_only_from_the_models_folder(dev, split_file, tmp_path, way):
    outside = shutil.move(split_file.with_suffix(".data"), tmp_path)
    split_file.with_suffix(".data").symlink_to(outside)
    model = onnx.load(split_file, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../vgg.data", "absolute": outside, "link": "vgg.data"}[way]
    split_file.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refused(dev.load_model, split_file)


def test_a_model_past_the_limit_is_refused(dev, split_file, monkeypatch):
    monkeypatch.setattr(reader, "MAX_MODEL_BYTES", 100)
    assert "the limit is 2 GiB" in refused(dev.load_model, split_file)


def test_wrong_inputs(dev, vgg, x):
    run = dev.load_model(vgg).run
    assert refused(run, None, {"image": x}) == "the model has no input 'image'; it takes 'x'"
    assert refused(run, None, {}) == "the model needs 'x'"
    assert refused(run, ["z"], {"x": x}) == "the model has no output 'z'; it gives 'y'"
    assert (
        refused(run, None, {"x": x[0]}) == "input 'x' must have the shape (batch, 1, 12, 16), not (1, 12, 16)"
    )
    assert "not (3, 1, 12, 15)" in refused(run, None, {"x": x[..., 1:]})
    assert "masked" in refused(run, None, {"x": np.ma.masked_less(x, 0)})
    assert (
        refused(run, None, {"x": x.astype(float)}, error=TypeError)
        == "input 'x' must be float32, not float64"
    )
    assert "dict from name to array" in refused(run, None, x, error=TypeError)
    assert "list of names" in refused(run, "y", {"x": x}, error=TypeError)


def test_inputs_as_people_hold_them(dev, vgg, x):
    run, (wanted,) = dev.load_model(vgg).run, expected(vgg, {"x": x})
    for given in x.tolist(), np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, 3)[..., ::2]:
        assert_close(run(None, {"x": given})[0], wanted)


def test_results_are_the_callers_to_keep(any_dev):
    net = Qdq()
    net.add("QuantizeLinear", net.add("MatMul", net.rounded("x"), net.weights(8, 8)), np.float32(0.01))
    model = net.model([5, 8])
    loaded, feeds = any_dev.load_model(model), [{"x": random_input(model, seed)} for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda feed: loaded.run(None, feed)[0], feeds))
    for result, feed in zip(results, feeds, strict=True):
        assert_close(result, expected(model, feed)[0])


def test_a_float_model_says_how_to_quantise_it(dev, x):
    model = graphs.vgg(Network())
    loaded = dev.load_model(model)
    np.testing.assert_allclose(loaded.run(None, {"x": x})[0], expected(model, {"x": x})[0], atol=1e-5)
    report = loaded.report()
    assert "Nothing was offloaded" in str(report) and "pynq-mmul quantize" in str(report)
    assert operators(loaded, False) == [
        node.op_type for node in model.graph.node if node.op_type not in ("Shape", "Gather", "Concat")
    ]


def test_any_tensor_can_be_an_output(dev):
    model = quantize(graphs.resnet(Network()), "qdq-u8u8")
    inner = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    add_outputs(model, *inner, "x", model.graph.initializer[0].name)
    loaded, feeds = dev.load_model(model), {"x": random_input(model, batch=2)}
    results = loaded.run(None, feeds)
    for found, wanted in zip(results, expected(model, feeds), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    np.testing.assert_array_equal(loaded.run([inner[3], "y"], feeds)[0], results[4])


def test_branches_sequences_and_unsorted_nodes_around_a_layer(dev):
    def branch(operator):
        nodes = [helper.make_node(operator, [y], ["result"])]
        return helper.make_graph(
            nodes, operator, [], [helper.make_tensor_value_info("result", TensorProto.FLOAT, None)]
        )

    net = Qdq()
    pieces = net.add("SplitToSequence", "x")
    y = net.rounded(
        net.add("MatMul", net.rounded(net.add("ConcatFromSequence", pieces, axis=0)), net.weights(8, 8))
    )
    chosen = net.add("If", np.array(True), then_branch=branch("Neg"), else_branch=branch("Abs"))
    net.add("ConcatFromSequence", net.add("SequenceInsert", pieces, chosen), axis=0)
    model = net.model([5, 8])
    feeds = {"x": random_input(model)}
    (wanted,) = expected(model, feeds)
    model.graph.node.reverse()
    loaded = dev.load_model(model)
    np.testing.assert_array_equal(loaded.run(None, feeds)[0], wanted)
    assert "MatMul" in operators(loaded, True)


def test_layers_whose_shapes_depend_on_the_data_are_planned_as_they_run(any_dev):
    """As a detector's second half does, it keeps some rows, and there may be none."""
    net = Qdq()
    features = net.rounded(net.add("MatMul", net.rounded("x"), net.weights(8, 8)))
    is_kept = net.add("Greater", net.add("Gather", "x", np.int64(0), axis=1), np.float32(0))
    rows = net.rounded(net.add("Compress", features, is_kept, axis=0))
    shortcut = net.rounded(net.add("Compress", "x", is_kept, axis=0), 0.0413)
    y = net.rounded(net.add("MatMul", rows, net.weights(8, 8)), 0.0113)
    net.rounded(net.add("Add", y, shortcut), 0.0373)
    model = net.model([6, 8])
    loaded = any_dev.load_model(model)
    assert "planned during a run" in str(loaded.report())

    feeds = [{"x": random_input(model, seed)} for seed in range(3)]
    feeds.insert(1, {"x": -np.abs(feeds[0]["x"])})
    for feed, (streamed,) in zip(feeds, list(loaded.stream(feeds)), strict=True):
        (wanted,) = evaluate(model, feed)
        np.testing.assert_array_equal(loaded.run(None, feed)[0], wanted, strict=True)
        np.testing.assert_array_equal(streamed, wanted, strict=True)
    assert (operators(loaded, True), loaded.report().starts) == (["MatMul", "MatMul", "Add"], 2)


def test_shapes_that_the_file_states_inside_the_graph_are_not_trusted(dev):
    model = quantize(graphs.resnet(Network()), "qdq-u8u8")
    for size in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        size.dim_param = "side"
    feeds = {"x": random_input(model, batch=2, side=48)}
    found = dev.load_model(model).run(None, feeds)[0]
    del model.graph.value_info[:]
    assert_close(found, expected(model, feeds)[0], equal=0.9)


def test_each_set_of_shapes_gets_its_own_plan(dev):
    net = Qdq()
    net.rounded(
        net.add("Add", net.rounded(net.add("MatMul", net.rounded("x"), net.weights(8, 8))), net.rounded("r"))
    )
    model = net.model(["m", 8])
    model.graph.input.append(helper.make_tensor_value_info("r", TensorProto.FLOAT, ["n", 8]))
    loaded = dev.load_model(model)
    for m, n, summary in (
        (4, 1, "1 layer in 1 start"),
        (0, 0, "Nothing was offloaded"),
        (4, 4, "1 layer in 1 start"),
    ):
        feeds = {"x": net.random(m, 8), "r": net.random(n, 8)}
        np.testing.assert_array_equal(loaded.run(None, feeds)[0], expected(model, feeds)[0], strict=True)
        assert summary in loaded.report().summary
    assert "cannot run on these inputs" in refused(
        loaded.run, None, {"x": net.random(4, 8), "r": net.random(3, 8)}
    )


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['onnx'] = None; import pynq_mmul as pm; "
    program += "pm.open('numpy').load_model('m.onnx')"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "DeviceError" in error and "pip install '.[models]'" in error
