"""`model.stream` gives what `model.run` gives, which the other tests hold to onnxruntime."""

import threading

import numpy as np
import pytest
from onnx import helper

import pynq_mmul as pm
from pynq_mmul.models.stages import DeviceStage
from pynq_mmul.sim.faults import Fault
from tests.interrupts import check_interrupts
from tests.reference import exact_matmul

from . import graphs
from .graphs import Network, Qdq, quantize, random_input


@pytest.fixture(scope="module")
def vgg():
    return quantize(graphs.vgg(Network()))


@pytest.fixture(scope="module")
def transformer():
    """It takes several starts, and its last ones read the input again."""
    return quantize(graphs.transformer(Network()), "dynamic-u8")


@pytest.fixture
def rtl():
    with pm.open("rtl", "small") as dev:
        yield dev


def feeds_for(model, count=4, **sizes):
    return [{"x": random_input(model, seed, batch=1, **sizes)} for seed in range(count)]


def assert_as_run(model, feeds, results):
    for feed, found in zip(feeds, results, strict=True):
        for ours, wanted in zip(found, model.run(None, feed), strict=True):
            np.testing.assert_array_equal(ours, wanted, strict=True)


def in_one_buffer(feeds):
    buffer = np.empty_like(feeds[0]["x"])
    for feed in feeds:
        buffer[...] = feed["x"]
        yield {"x": buffer}
    buffer[...] = 0


def test_the_caller_may_reuse_its_input_and_keep_the_outputs(any_dev, vgg, transformer):
    for source in vgg, transformer:
        model, feeds = any_dev.load_model(source), feeds_for(source, 5, length=6)
        for count in 5, 1, 0, 2:
            stream = model.stream(in_one_buffer(feeds[:count]) if count else [])
            assert_as_run(model, feeds[:count], list(stream))


def test_a_float_model_whose_input_is_also_an_output(dev):
    source = graphs.vgg(Network())
    source.graph.output.append(helper.make_empty_tensor_value_info("x"))
    model, feeds = dev.load_model(source), feeds_for(source)
    assert_as_run(model, feeds, list(model.stream(in_one_buffer(feeds))))


def test_shapes_change_and_with_them_the_number_of_starts(transformer):
    feeds = [{"x": random_input(transformer, batch=batch, length=3)} for batch in (1, 0, 2, 1, 3, 0, 0, 1)]
    with pm.open("hls", "small") as dev:
        model = dev.load_model(quantize(graphs.transformer(Network())))
        assert_as_run(model, feeds, list(model.stream(feeds)))


def test_the_fabric_is_busy_through_all_of_the_hosts_work(rtl, vgg, monkeypatch):
    """The simulated clock runs only while the host polls, so busy means that it has not waited."""
    model, seen = rtl.load_model(vgg), []

    def note(work):
        seen.append((work, rtl.backend.runner.is_busy()))

    def noting(work, method):
        return lambda *arguments: note(work) or method(*arguments)

    def feeds():
        for feed in feeds_for(vgg):
            note("fetch")
            yield feed

    monkeypatch.setattr(DeviceStage, "input_arrays", noting("stage", DeviceStage.input_arrays))
    monkeypatch.setattr(DeviceStage, "results", noting("finish", DeviceStage.results))
    for _ in model.stream(feeds()):
        note("use")
    first, last = [("fetch", False), ("stage", False)], [("finish", False), ("use", False)]
    assert seen == first + 3 * [(work, True) for work in ("fetch", "stage", "finish", "use")] + last


def test_it_reads_one_feed_ahead_and_each_result_has_its_own_figures(rtl, vgg):
    model, feeds = rtl.load_model(vgg), feeds_for(vgg, 5)
    for feed in feeds[:2]:
        model.run(None, feed)
    warm, unread = rtl.last_run.cycles, iter(feeds)
    for number, _ in enumerate(model.stream(unread), 1):
        assert unread.__length_hint__() == max(0, 5 - number - 1)
        assert rtl.last_run.cycles == pytest.approx(warm, 0.05)
    assert model.report().cycles == pytest.approx(warm, 0.05)


@pytest.mark.parametrize("form", ["hls", "rtl"])
def test_the_device_serves_others_during_a_stream_and_after_one_is_left(form, vgg):
    a, feeds, products = np.arange(64, dtype=np.uint8).reshape(8, 8), feeds_for(vgg, 3), []
    with pm.open(form, "small") as dev:
        model = dev.load_model(vgg)
        for feed, one, other in zip(feeds, model.stream(feeds), model.stream(feeds), strict=True):
            thread = threading.Thread(target=lambda: products.append(dev.matmul(a, a)))
            thread.start()
            thread.join()
            assert_as_run(model, [feed, feed], [one, other])
        np.testing.assert_array_equal(products, [exact_matmul(a, a)] * 3)

        for _ in model.stream(feeds):
            break
        suspended = model.stream(feeds)
        next(suspended)
        assert_as_run(model, feeds, list(model.stream(feeds)))
    with pytest.raises(pm.DeviceError, match="closed"):
        next(suspended)


def test_an_error_comes_after_every_earlier_result(rtl, transformer):
    model, good = rtl.load_model(transformer), feeds_for(transformer, 2, length=2)

    def unplugged():
        yield from good
        raise OSError("no camera")

    wrong_type = {"x": good[0]["x"].astype(float)}
    for feeds, error in (unplugged(), OSError), ([*good, wrong_type, *good], TypeError):
        results = []
        with pytest.raises(error):
            results.extend(model.stream(feeds))
        assert_as_run(model, good, results)
    with pytest.raises(TypeError, match="use run"):
        model.stream(good[0])


def test_a_feed_that_fails_inside_the_model_ends_the_stream_in_its_turn(dev):
    net = Network()
    net.gemm(net.add("Reshape", "x", np.int64([-1, 8])), 8, 4)
    model = dev.load_model(quantize(net.model(["batch"]), "dynamic-u8"))
    good, bad = {"x": net.random(16)}, {"x": net.random(7)}
    results, unread = [], iter([good, good, bad, good])
    with pytest.raises(ValueError, match="cannot run on these inputs"):
        results.extend(model.stream(unread))
    assert_as_run(model, [good, good], results)
    assert list(unread) == [good]


def test_a_fault_ends_the_stream_and_the_next_one_is_right(rtl, vgg):
    model, feeds = rtl.load_model(vgg), feeds_for(vgg, 3)
    stream = model.stream(feeds)
    next(stream)
    rtl.device.faults = Fault.SEND_SLAVE_ERROR
    with pytest.raises(pm.DeviceError, match="slave error"):
        list(stream)
    rtl.device.faults = Fault.NONE
    assert_as_run(model, feeds, list(model.stream(feeds)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_line_leaves_the_next_stream_right():
    net = Qdq()
    net.rounded(net.image_conv())
    source = net.model(["batch", 6, 3, 3])
    with pm.open("hls", "small") as dev:
        model, feeds = dev.load_model(source), feeds_for(source, 3)
        wanted = [model.run(None, feed) for feed in feeds]

        def call():
            np.testing.assert_array_equal(list(model.stream(feeds)), wanted)

        assert check_interrupts(dev, lambda _: call) > 100
