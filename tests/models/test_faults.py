"""Valid models that are awkward for onnxruntime or for the lowering. Each gives what ONNX defines."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from .definition import evaluate
from .graphs import Network, operators, quantize

QUANTIZERS = {"s": np.float32(0.02), "t": np.float32(0.1037), "z": np.uint8(128)}
BYTES = np.random.default_rng(0).integers(256, size=(1, 2, 12)).astype(np.uint8)


def parse(text, opset=19, **stored):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    for name, value in (QUANTIZERS | stored).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def check(dev, model, **feeds):
    loaded = dev.load_model(model)
    (found,), (wanted,) = loaded.run(None, feeds), evaluate(model, feeds)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    return loaded


def between_quantizers(nodes, shape="1, 2, 12", **options):
    """The nodes lead from the floats `f` to the floats `g`."""
    body = f"f = DequantizeLinear(x, s, z) {nodes} y = QuantizeLinear(g, t, z)"
    open_shape = ", ".join("?" for _ in shape.split(","))
    return parse(f"(uint8[{shape}] x) => (uint8[{open_shape}] y) {{ {body} }}", **options)


def test_host_nodes_share_an_int8_constant(dev, rng):
    text = """(float[2, 4] x) => (float[2, 4] y) {
        a = DequantizeLinear(w, s, zero)  b = DequantizeLinear(v, scales)
        first = MatMul(x, a)  second = MatMul(first, b)  y = MatMul(second, a) }"""
    w, v = rng.integers(-20, 20, (2, 4, 4)).astype(np.int8)
    model = parse(text, w=w, v=v, zero=np.int8(0), scales=np.float32([0.01, 0.02, 0.03, 0.04]))
    check(dev, model, x=rng.random((2, 4), np.float32))


def test_integer_products_on_the_host_do_not_saturate(dev):
    """These sums of two products pass int16."""
    text = "(uint8[2, 3, 8] x) => (int32[2, 3, 4] y) { y = MatMulInteger(x, w) }"
    loaded = check(dev, parse(text, w=np.full((2, 8, 4), 127, np.int8)), x=np.full((2, 3, 8), 255, np.uint8))
    assert operators(loaded, False) == ["MatMulInteger"]


@pytest.mark.parametrize("opset", [17, 19])
@pytest.mark.parametrize(
    "pool",
    [
        "AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1, count_include_pad=1>",
        "AveragePool<kernel_shape=[4], strides=[3], pads=[1, 1], ceil_mode=1>",
        'AveragePool<kernel_shape=[1], strides=[2], auto_pad="SAME_UPPER", ceil_mode=1>',
        'MaxPool<kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER">',
        'MaxPool<kernel_shape=[2], dilations=[5], strides=[2], auto_pad="SAME_LOWER">',
        "MaxPool<kernel_shape=[2], dilations=[13], pads=[1, 1]>",
    ],
)
def test_awkward_pools(dev, pool, opset):
    check(dev, between_quantizers(f"g = {pool}(f)", opset=opset), x=BYTES)
    on_host = f"sine = Sin(f) g = {pool}(sine)"
    check(dev, between_quantizers(on_host, opset=opset), x=BYTES)


def test_a_quantised_average_pool_with_ceil_mode(dev):
    pool = "com.microsoft.QLinearAveragePool<kernel_shape=[3], strides=[2], ceil_mode=1, count_include_pad=1>"
    check(dev, parse(f"(uint8[1, 2, 12] x) => (uint8[1, 2, 6] y) {{ y = {pool}(x, s, z, t, z) }}"), x=BYTES)


def test_padding_with_zeros_is_not_the_padding_of_a_max_pool(dev):
    text = "(float[1, 1, 3] x) => (float[1, 1, 4] y) { p = Pad(x, pads) y = MaxPool<kernel_shape=[2]>(p) }"
    check(dev, parse(text, pads=np.int64([0, 0, 1, 0, 0, 1])), x=np.float32([[[-1, -2, -3]]]))


def test_quantising_twice_rounds_twice(dev):
    nodes = "sine = Softmax(f) q = QuantizeLinear(sine, coarse, z) g = DequantizeLinear(q, coarse, z)"
    model = between_quantizers(nodes, coarse=np.float32(0.07), t=np.float32(0.0013))
    check(dev, model, x=BYTES)


@pytest.mark.parametrize(
    ("weight_scale", "bias"), [(1e-9, -1.1), (50, 0.4)], ids=["beyond int32", "under a unit"]
)
def test_a_float_bias_that_the_sums_cannot_hold(dev, weight_scale, bias):
    model = between_quantizers(
        "weights = DequantizeLinear(w, u) g = Gemm(f, weights, b)",
        "1, 2",
        w=np.eye(2, dtype=np.int8),
        u=np.float32(weight_scale),
        b=np.float32([bias, -bias]),
    )
    assert "Gemm" in operators(check(dev, model, x=np.uint8([[128, 129]])), True)


def test_a_scale_for_each_channel_of_a_result(dev):
    nodes = "weights = DequantizeLinear(w, s) g = Conv(f, weights)"
    text = f"""(uint8[1, 2, 12] x) => (float[1, 3, 12] y) {{ f = DequantizeLinear(x, s, z) {nodes}
        q = QuantizeLinear(g, scales, zeros) y = DequantizeLinear(q, scales, zeros) }}"""
    w = np.int8([[[3], [-4]], [[9], [1]], [[0], [7]]])
    model = parse(text, w=w, scales=np.float32([0.0103, 0.0207, 0.0309]), zeros=np.uint8([128, 3, 200]))
    assert "Conv" in operators(check(dev, model, x=BYTES), True)


def test_an_input_that_has_a_default_may_be_fed(dev):
    text = """(uint8[1, 2, 12] x, float s) => (float[1, 2, 5] y) {
        f = DequantizeLinear(x, s, z) weights = DequantizeLinear(w, t) y = MatMul(f, weights) }"""
    model = parse(text, w=np.ones((12, 5), np.int8))
    loaded = dev.load_model(model)
    assert list(loaded.inputs) == ["x"]
    for feeds in {}, {"s": np.array(0.3, np.float32)}, {"s": np.array(0.7, np.float32)}, {}:
        feeds["x"] = BYTES
        np.testing.assert_allclose(loaded.run(None, feeds)[0], evaluate(model, feeds)[0], atol=1e-3)


def test_a_long_chain_of_reshapes(dev):
    links = (
        f"f{at} = DequantizeLinear(q{at}, s, z) r{at} = Reshape(f{at}, shape) "
        f"q{at + 1} = QuantizeLinear(r{at}, s, z)"
        for at in range(400)
    )
    model = parse(
        f"(uint8[1, 2, 12] q0) => (uint8[1, 4, 6] q400) {{ {' '.join(links)} }}", shape=np.int64([1, 4, 6])
    )
    np.testing.assert_array_equal(dev.load_model(model).run(None, {"q0": BYTES})[0], BYTES.reshape(1, 4, 6))


def test_a_scan_whose_body_needs_shapes_from_outside(dev):
    text = """(float[steps, width] x) => (float[a, b] y) {
        size = Shape<start=1>(x) zeros = ConstantOfShape(size)
        last, y = Scan<num_scan_inputs=1, body=add_up (total, row) => (next, out) {
            sum = Add(total, row) next = Reshape(sum, size) out = Identity(next) }>(zeros, x) }"""
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.testing.assert_array_equal(dev.load_model(parse(text)).run(None, {"x": x})[0], x.cumsum(0))


def test_a_dilated_average_pool_with_ceil_mode(dev):
    text = """(float[1, 1, 6, 2] x) => (float[a, b, c, d] y) {
        y = AveragePool<kernel_shape=[3, 1], dilations=[3, 1], pads=[2, 0, 1, 0], ceil_mode=1,
            count_include_pad=1>(x) }"""
    (y,) = dev.load_model(parse(text)).run(None, {"x": np.full((1, 1, 6, 2), 3, np.float32)})
    np.testing.assert_allclose(y, np.full((1, 1, 3, 2), 2), rtol=1e-6)  # one tap of each window is padding


def test_an_open_size_that_must_fit_the_weights(dev):
    text = """(uint8[1, 2, width] x) => (float[1, 3] y) {
        f = DequantizeLinear(x, s, z) row = Flatten(f)
        weights = DequantizeLinear(w, s) y = Gemm(row, weights) }"""
    model = parse(text, w=np.ones((24, 3), np.int8))
    loaded = dev.load_model(model)
    np.testing.assert_allclose(loaded.run(None, {"x": BYTES})[0], evaluate(model, {"x": BYTES})[0], rtol=1e-5)
    with pytest.raises(ValueError, match="cannot run on these inputs"):
        loaded.run(None, {"x": BYTES[:, :, :11]})


def test_random_numbers_are_not_constants(dev):
    text = """(uint8[1, 2, 12] x) => (float[1, 2, 3] y) {
        noise = RandomUniform<shape=[12, 3]>() w = QuantizeLinear(noise, s, z)
        weights = DequantizeLinear(w, s, z) f = DequantizeLinear(x, s, z) y = MatMul(f, weights) }"""
    run = dev.load_model(parse(text)).run
    assert not np.array_equal(run(None, {"x": BYTES})[0], run(None, {"x": BYTES})[0])


def run_program(program, model, tmp_path):
    """In a process of its own, which may crash."""
    onnx.save(model, tmp_path / "model.onnx")
    start = "import os, signal, sys, numpy as np, pynq_mmul as pm\n"
    start += "dev = pm.open('numpy')\nmodel = dev.load_model(sys.argv[1])\n"
    command = [sys.executable, "-c", start + program, tmp_path / "model.onnx"]
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()


@pytest.mark.parametrize("form", ["qdq-u8u8", "qoperator-u8s8-by-channel"])
def test_an_empty_batch(tmp_path, form):
    net = Network()
    net.add("Add", net.add("MatMul", "x", net.random(16, 1)), net.add("MatMul", "x", net.random(16, 1)))
    program = "print(*model.run(None, {'x': np.ones((0, 16), np.float32)})[0].shape)"
    assert run_program(program, quantize(net.model(["batch", 16]), form), tmp_path) == ["0", "1"]


def test_a_forked_child_may_run_a_model_drop_it_and_exit(tmp_path):
    text = "(uint8[n, 32] x) => (float[n, 64] y) { a = MatMulInteger(x, w) f = Cast<to=1>(a) y = Softmax(f) }"
    program = """
feeds = {"x": np.ones((1 << 15, 32), np.uint8)}  # enough for the host's stage to have threads
model.run(None, feeds)
for drop in False, True:
    if not (child := os.fork()):
        signal.alarm(20)
        same = (model.run(None, feeds)[0] == 1 / 64).all()
        if drop:
            del model
        sys.exit(0 if same else 1)
    print(os.waitpid(child, 0)[1], flush=True)
"""
    assert run_program(program, parse(text, w=np.ones((32, 64), np.int8)), tmp_path) == ["0", "0"]
