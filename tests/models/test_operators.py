"""One operation at a time, whose result is within a step of onnxruntime's, and nearly always equal."""

from importlib import import_module

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from tests.reference import random_matrix

from .definition import evaluate
from .graphs import STATIC, Network, Qdq, assert_close, expected, operators, quantize, random_input

ON_DEVICE = ["convinteger_with_padding", "convinteger_without_padding", "matmulinteger", "maxpool_2d_uint8"]
ON_DEVICE += ["qlinearconv", "qlinearmatmul_2D_uint8_float32", "qlinearmatmul_2D_int8_float32"]
ON_DEVICE += ["qlinearmatmul_2D_uint8_float16", "qlinearmatmul_2D_int8_float16"]
IMAGE = ["batch", 6, 13, 10]


def onnx_case(name):
    """Importing an operator's module registers its cases. Collecting those of all operators takes long."""
    import_module(f"{node_cases.__name__}.{name.split('_')[0]}")
    return next(case for case in node_cases._NodeTestCases if case.name == f"test_{name}")


def check(dev, model, layers=1, reference=expected, **sizes):
    loaded, feeds = dev.load_model(model), {"x": random_input(model, **sizes)}
    assert_close(loaded.run(None, feeds)[0], reference(model, feeds)[0])
    assert loaded.report().layers == layers
    return loaded


def check_qdq(dev, build, shape=IMAGE, layers=1, opset=17, **sizes):
    net = Qdq()
    net.rounded(build(net), 0.0173, 101, np.uint8)
    return check(dev, net.model(shape, opset), layers, **sizes)


@pytest.mark.parametrize("name", [*ON_DEVICE, "qlinearmatmul_3D_uint8_float32", "dynamicquantizelinear"])
@pytest.mark.parametrize("stored", [False, True], ids=["as published", "with constant weights"])
def test_onnxs_own_cases(any_dev, name, stored):
    case = onnx_case(name)
    model, ((inputs, outputs),) = onnx.load_from_string(case.model.SerializeToString()), case.data_sets
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.input, inputs, strict=True)}
    for constant in list(feeds)[1:] if stored else []:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(constant), constant))
    if "_int8_" in name:  # onnx 1.17 wraps a value round in these, where the definition saturates it
        outputs = evaluate(model, feeds)
    loaded = any_dev.load_model(model)
    for found, wanted in zip(loaded.run(None, feeds), outputs, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert loaded.report().layers == (name in ON_DEVICE)


def test_weights_that_are_inputs_may_change(dev, rng):
    loaded = dev.load_model(onnx_case("matmulinteger").model)
    a, b, zero_point = random_matrix(rng, (4, 3)), random_matrix(rng, (3, 2)), np.uint8([7])
    for _ in range(2):
        feeds = {"A": a, "B": b, "a_zero_point": zero_point, "b_zero_point": zero_point}
        np.testing.assert_array_equal(loaded.run(None, feeds)[0], (a - np.int64([7])) @ (b - np.int64([7])))
        b[0] += 1


@st.composite
def windows(draw):
    def sizes(high, low=1):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    rank = draw(st.integers(1, 2))
    kernel, mode = sizes(4, 2), draw(st.sampled_from(["pads", "pads", "SAME_UPPER", "SAME_LOWER", "VALID"]))
    attributes = {"kernel_shape": kernel, "strides": sizes(2)}
    if mode != "pads":
        return attributes | {"auto_pad": mode}, sizes(14, 9)
    pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": sizes(2), "strides": sizes(3)}, sizes(14, 9)


@given(windows(), st.sampled_from([1, 2, 6]), st.sampled_from([*STATIC, "dynamic-u8"]))
@settings(max_examples=40)
def test_convolutions(dev, window, group, form):
    (attributes, size), net = window, Network()
    net.conv("x", 6, 12, attributes["kernel_shape"], None, group=group, **attributes)
    model = quantize(net.model(["batch", 6, *size]), form)
    loaded, feeds = dev.load_model(model), {"x": random_input(model)}
    assert_close(loaded.run(None, feeds)[0], expected(model, feeds)[0])
    assert loaded.report().layers == 1


@given(windows(), st.integers(0, 1), st.booleans())
def test_maximum_pooling(dev, window, ceil_mode, open_size):
    attributes, size = window
    attributes["ceil_mode"] = ceil_mode * ("pads" in attributes)
    size = ["any"] * len(size) if open_size and "pads" in attributes else size
    check_qdq(dev, lambda net: net.add("MaxPool", net.rounded("x"), **attributes), ["batch", 5, *size])


@given(windows())
@settings(max_examples=30)
def test_average_pooling(dev, window):
    attributes, size = window
    attributes = {name: value for name, value in attributes.items() if name != "dilations"}
    check_qdq(
        dev,
        lambda net: net.add("AveragePool", net.rounded("x"), count_include_pad=1, **attributes),
        ["batch", 5, *size],
        reference=evaluate,  # onnxruntime's kernel for Arm rounds otherwise
    )


@pytest.mark.parametrize("bias_shape", [(), (9,), (1, 9)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm(dev, bias_shape, transposed):
    def build(net):
        scales = np.linspace(0.002, 0.004, 9)
        weights = net.weights(*[40, 9][:: 1 - 2 * transposed], scale=scales, axis=1 - transposed)
        bias = net.random(*bias_shape, size=0.2)
        return net.add(
            "Gemm", net.rounded("x"), weights, np.asarray(bias), alpha=0.25, beta=0.25, transB=transposed
        )

    check_qdq(dev, build, ["batch", 40], batch=500)


@pytest.mark.parametrize("shape", [[40], [7, 40], [3, 7, 40], [2, 3, 7, 40], [2, 2, 3, 7, 40]], ids=str)
def test_a_matrix_product_of_any_rank(dev, shape):
    check_qdq(dev, lambda net: net.add("MatMul", net.rounded("x"), net.weights(40, 30)), shape)


def test_a_product_whose_result_stays_float(dev):
    net = Qdq()
    net.image_conv()
    model = net.model(IMAGE)
    loaded, feeds = dev.load_model(model), {"x": random_input(model)}
    np.testing.assert_allclose(loaded.run(None, feeds)[0], expected(model, feeds)[0], atol=1e-5)
    assert operators(loaded, True) == ["Conv"]


@pytest.mark.parametrize("limits", [None, (0, 1), (-0.4, 100), (0.5, 0.9)], ids=str)
def test_clipping_before_the_quantiser_is_part_of_the_layer(dev, limits):
    def build(net):
        y = net.image_conv()
        return net.add("Clip", y, *np.float32(limits)) if limits else net.add("Relu", y)

    assert set(operators(check_qdq(dev, build), False)) == {"QuantizeLinear", "DequantizeLinear"}


@pytest.mark.parametrize("function", ["Sigmoid", "Tanh", "HardSwish", "Elu", "Abs", "Softplus"])
def test_a_function_becomes_the_table_of_the_layer_before(dev, function):
    loaded = check_qdq(dev, lambda net: net.add(function, net.rounded(net.image_conv())))
    assert operators(loaded, True) == ["Conv", function]


def test_a_function_alone(dev):
    check_qdq(dev, lambda net: net.add("Tanh", net.rounded("x")))


@pytest.mark.parametrize("swapped", [False, True])
def test_a_residual_is_added_by_the_layer_before(dev, swapped):
    def build(net):
        both = net.rounded(net.image_conv(), 0.02, 140, np.uint8), net.rounded("x", 0.04, -9)
        return net.add("Relu", net.add("Add", *both[:: -1 if swapped else 1]))

    assert operators(check_qdq(dev, build), True) == ["Conv", "Add", "Relu"]


def test_an_addition_of_results_that_are_read_elsewhere_too(dev):
    net = Qdq()
    a, b = net.rounded(net.image_conv()), net.rounded(net.image_conv(), 0.02137)
    y = net.rounded(net.add("Add", net.rounded(net.add("Add", a, b), 0.05219), a), 0.07331)
    net.rounded(net.add("Sum", y, b), 0.09173)
    check(dev, net.model(IMAGE), layers=5)


@pytest.mark.parametrize(
    ("shape", "fused"), [((6, 1, 1), True), ((1, 6, 1, 1), True), ((6,), False), ((6, 1), False)]
)
def test_adding_a_constant(dev, shape, fused):
    def build(net):
        return net.add("Add", net.rounded(net.image_conv()), net.weights(*shape))

    assert ("Add" in operators(check_qdq(dev, build, ["batch", 6, 6, 6]), True)) == fused


@pytest.mark.parametrize("keep", [0, 1])
def test_a_mean_over_the_image_as_pytorch_exports_it(dev, keep):
    def build(net):
        mean = net.add("ReduceMean", net.rounded(net.image_conv(20)), np.int64([-1, -2]), keepdims=keep)
        rows = net.add("Reshape", mean, np.int64([-1, 20])) if keep else mean
        return net.add("Gemm", net.rounded(rows, 0.0113), net.weights(20, 30))

    assert check_qdq(dev, build, layers=3, opset=18).report().starts == 1


def test_a_reshape_that_is_no_flattening(dev):
    def build(net):
        rows = net.add("Reshape", net.rounded(net.image_conv()), np.int64([-1, 6]))
        return net.add("MatMul", net.rounded(rows), net.weights(6, 5))

    assert check_qdq(dev, build, layers=2).report().starts == 2


@pytest.mark.parametrize(
    ("build", "shape", "reason"),
    [
        (
            lambda net: net.add("Conv", net.rounded("x"), net.weights(4, 2, 2, 2, 2)),
            [3, 2, 5, 5, 5],
            "3 spatial axes",
        ),
        (
            lambda net: net.add("Conv", net.rounded("x"), net.random(4, 6, 1, 1)),
            IMAGE,
            "weights are not quantised",
        ),
        (lambda net: net.add("Conv", "x", net.weights(4, 6, 1, 1)), IMAGE, "an input is not quantised"),
        (
            lambda net: net.add("MatMul", net.rounded("x"), net.rounded("x")),
            [9, 9],
            "second operand can change",
        ),
        (lambda net: net.add("Gemm", net.rounded("x"), net.weights(9, 9), transA=1), [9, 9], "transposed"),
        (
            lambda net: net.add(
                "MatMul", net.rounded("x"), net.weights(9, 9, scale=np.linspace(2e-3, 4e-3, 9), axis=0)
            ),
            [9, 9],
            "a scale for each input",
        ),
        (
            lambda net: net.add("MatMul", net.rounded("x", np.linspace(0.02, 0.04, 9)), net.weights(9, 9)),
            [9, 9],
            "more than one scale",
        ),
        (
            lambda net: net.add("MatMul", net.rounded("x", 1e-4, 0, np.int16), net.weights(9, 9)),
            [9, 9],
            "other than int8",
        ),
        (
            lambda net: net.add("MatMul", net.rounded("x", 0.0005), net.weights(33_000, 9)),
            [2, 33_000],
            "33,000 terms",
        ),
        (
            lambda net: net.add("AveragePool", net.rounded("x"), kernel_shape=[3, 3], pads=[1] * 4),
            IMAGE,
            "fewer pixels",
        ),
        (lambda net: net.add("Add", net.rounded("x", 1.2), net.rounded("x")), IMAGE, "64 times"),
    ],
)
def test_what_the_engine_cannot_do_runs_on_the_host_and_says_why(dev, build, shape, reason):
    report = check_qdq(dev, build, shape, layers=0, opset=21, reference=evaluate).report()
    assert any(reason in node.note for node in report.nodes)
    assert report.summary.startswith("Nothing was offloaded")
