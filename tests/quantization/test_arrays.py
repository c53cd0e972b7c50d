"""`pm.quantize` on arrays: the forms of the samples and the model, and what makes the result accurate."""

import numpy as np
import onnx
import pytest

import pynq_mmul as pm
from tests.models import graphs
from tests.models.graphs import Network, expected, random_input

ROWS = np.random.default_rng(0).standard_normal((16, 12), np.float32)


def perceptron(shape=("batch", 12), opset=17):
    net = Network()
    net.gemm(net.add("Relu", net.gemm("x", 12, 20)), 20, 5)
    return net.model(list(shape), opset)


@pytest.fixture
def quantize(tmp_path):
    return lambda model, samples, **options: pm.quantize(model, samples, tmp_path / "int8.onnx", **options)


def outputs(result, model, feeds):
    """Those of the quantised model on a device, and those of the float model."""
    with pm.open("numpy") as dev:
        return dev.load_model(result.path).run(None, feeds)[0], expected(model, feeds)[0]


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(
    "network", [graphs.mobilenet, graphs.inception, graphs.vgg, graphs.audio, graphs.transformer]
)
def test_networks_agree_and_have_their_products_on_the_device(quantize, caplog, network):
    model = network(Network())
    result = quantize(model, random_input(model, batch=24))
    assert error(*outputs(result, model, {"x": random_input(model, 5, batch=4)})) < 0.06
    on_host = [node.operator for node in result.report.nodes if not node.on_device]
    assert "Conv" not in on_host and "Gemm" not in on_host
    assert on_host.count("MatMul") == (2 if network is graphs.transformer else 0)  # those of attention
    assert not result.poor and not caplog.records


def test_every_form_of_the_samples_gives_the_same_file(quantize, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    np.savez(tmp_path / "rows.npz", ROWS)

    def reusing_memory():
        row = np.empty(12, np.float32)
        for row[:] in ROWS:
            yield row

    files = set()
    for samples in (
        ROWS,
        ROWS[:, None],
        ROWS.astype(float),
        {"x": ROWS},
        tmp_path / "rows.npy",
        tmp_path / "rows.npz",
        reusing_memory(),
    ):
        result = quantize(perceptron(), samples)
        assert (result.calibration_samples, result.agreement.samples) == (12, 4)
        files.add((tmp_path / "int8.onnx").read_bytes())
    assert len(files) == 1


def test_a_fixed_batch_and_an_old_operator_set(quantize):
    model = perceptron((4, 12), opset=9)
    model.ir_version = 3
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in model.graph.initializer
    )
    result = quantize(model, ROWS)
    assert (result.calibration_samples, result.agreement.samples) == (3, 1)
    assert error(*outputs(result, model, {"x": ROWS[:4]})) < 0.03


def test_several_inputs(quantize, tmp_path):
    net = Network()
    net.gemm(net.add("Add", net.gemm("x", 12, 8), net.add("Gather", net.random(5, 8), "word")), 8, 4)
    model = net.model(["batch", 12])
    model.graph.input.append(onnx.helper.make_tensor_value_info("word", onnx.TensorProto.INT64, ["batch"]))
    feeds = {"x": ROWS, "word": np.arange(16) % 5}
    np.savez(tmp_path / "feeds.npz", **feeds)
    for samples in feeds, tmp_path / "feeds.npz":
        assert error(*outputs(quantize(model, samples), model, feeds)) < 0.03
    with pytest.raises(ValueError, match="each sample must be a dict"):
        quantize(model, ROWS)


def test_a_poor_result_is_said_plainly(quantize):
    samples = ROWS.copy()
    samples[3::4] *= 10  # those that are held out
    result = quantize(perceptron(), samples)
    assert result.poor and "POOR" in str(result) and "100 samples or more" in str(result)


def test_a_detectors_scores_are_not_rounded_with_its_coordinates(quantize):
    net = Network()
    boxes = net.add("Mul", net.gemm("x", 12, 4), np.float32([640, 640, 480, 480]))
    net.add("Concat", boxes, net.add("Sigmoid", net.gemm("x", 12, 3)), axis=1)
    model = net.model(["batch", 12])
    result = quantize(model, ROWS)
    found, wanted = outputs(result, model, {"x": ROWS[:3]})
    assert np.abs(found - wanted)[:, 4:].max() < 0.02
    assert "Concat" in str(result)


def test_silu_spends_no_steps_where_it_is_flat(quantize):
    net = Network()
    y = net.add("Gemm", "x", np.eye(2, dtype=np.float32), np.float32([0, -200]))
    net.add("Gemm", net.add("Mul", y, net.add("Sigmoid", y)), np.eye(2, dtype=np.float32))
    model, x = net.model(["batch", 2]), np.linspace(-3, 3, 400, dtype=np.float32).reshape(-1, 2)
    found, wanted = outputs(quantize(model, x), model, {"x": x[10:-10]})
    assert np.abs(found - wanted).max() < 0.06  # a step from -200 to 3 is 0.8


def test_the_bias_makes_up_for_rounded_weights(quantize):
    net = Network()
    net.add("Gemm", "x", np.float32([[127], *[[0.4]] * 11]))  # all but the first round to zero
    model, x = net.model(["batch", 12]), 1 + ROWS / 100
    found, wanted = outputs(quantize(model, x), model, {"x": x})
    assert abs(np.mean(found - wanted)) < 0.5  # it would be 4.4


def test_a_dead_channel_keeps_its_bias(quantize, caplog):
    net = Network()
    net.add("Gemm", "x", net.random(12, 3) * np.float32([1, 1e-12, 0]), np.float32([0, 3.21, -1.23]))
    model = net.model(["batch", 12])
    result = quantize(model, ROWS)
    found, wanted = outputs(result, model, {"x": ROWS})
    np.testing.assert_allclose(found[:, 1:], wanted[:, 1:], atol=1e-4)
    assert result.report.starts == 1 and not caplog.records


def test_an_output_of_classes_counts_those_that_change(quantize):
    net = Network()
    net.add("ArgMax", net.gemm("x", 12, 500), axis=1)
    model, x = net.model(["batch", 12]), np.random.default_rng(1).standard_normal((400, 12), np.float32)
    result = quantize(model, x)
    found, wanted = outputs(result, model, {"x": x[3::4]})
    assert 0 < result.agreement.error == pytest.approx(np.mean(found != wanted))


def test_a_clip_above_zero_is_kept(quantize):
    net = Network()
    net.gemm(net.add("Clip", net.gemm("x", 12, 8), np.float32(0.5), np.float32(2)), 8, 4)
    model = net.model(["batch", 12])
    assert error(*outputs(quantize(model, ROWS), model, {"x": ROWS})) < 0.03


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "there are no samples"),
        (ROWS[:0], {}, "there are no samples"),
        (ROWS[:, :5], {}, "must have the shape"),
        (ROWS * np.float32(np.nan), {}, "NaN"),
        ({"z": ROWS}, {}, "no input 'z'"),
        (ROWS, {"mean": 0.5}, "are for photographs"),
        (np.zeros((4, 4, 3), np.uint8), {}, "give arrays as its samples"),
        ([ROWS, np.zeros((4, 4, 3), np.uint8)], {}, "mix photographs with other arrays"),
    ],
)
def test_bad_samples(quantize, samples, options, message):
    with pytest.raises(ValueError, match=message):
        quantize(perceptron(), samples, **options)


def test_models_that_cannot_be_quantised(quantize):
    for form in "qdq-u8u8", "qoperator-s8s8", "dynamic-u8":
        with pytest.raises(ValueError, match="quantised already"):
            quantize(graphs.quantize(perceptron(), form), ROWS)
    net = Network()
    net.add("Tanh", "x")
    with pytest.raises(ValueError, match="nothing to quantise"):
        quantize(net.model(["batch", 12]), ROWS)
