"""The report's figures are checked against counts by hand."""

import time

import numpy as np
import onnx
import pytest

import pynq_mmul as pm
from pynq_mmul.models.stages import DeviceStage

from . import graphs
from .graphs import Network, Qdq, quantize, random_input


def report_after_a_run(dev, model, **sizes):
    loaded = dev.load_model(model)
    loaded.run(None, {"x": random_input(model, **sizes)})
    return loaded.report()


def rows(report):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in str(report).splitlines()]


def test_it_names_each_layer_and_groups_the_hosts_nodes(dev):
    report = dev.load_model(quantize(graphs.inception(Network()))).report()
    assert report.summary.endswith("runs 11 layers in 1 start, with 100% of the multiplications.")
    assert ["conv0", "Conv", f"{12 * 14 * 8 * 27:,}"] in rows(report)
    assert ["conv13", "Conv, Add", f"{6 * 7 * 12 * 108:,}"] in rows(report)
    assert "- 1 Softmax: the engine has no such operation" in str(report)
    assert report.host_seconds is None and "Run the model" in str(report)
    notes = {node.name: (node.on_device, node.note) for node in report.nodes}
    assert notes["add15"] == (True, "part of conv13")


@pytest.mark.parametrize("form", ["qdq-s8s8-by-channel", "qoperator-s8s8", "dynamic-u8"])
def test_attention_counts_against_the_share(dev, form):
    report = report_after_a_run(dev, quantize(graphs.transformer(Network()), form), batch=2, length=50)
    weighted, attention = 100 * (4 * 16 * 16 + 2 * 16 * 40), 2 * (2 * 2 * 50 * 50 * 8)
    assert report.device_share == weighted / (weighted + attention)
    assert "59% of the multiplications" in report.summary
    assert len(str(report).splitlines()) < 30
    assert ("quantised dynamically" in report.summary) == (form == "dynamic-u8")
    assert ("pynq-mmul quantize FLOAT.onnx SAMPLES.npy" in report.summary) == (form == "dynamic-u8")


def test_a_float_model_gets_the_command_with_its_own_path(dev, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(graphs.vgg(Network()), "my net.onnx")
    report = dev.load_model("my net.onnx").report()
    assert report.device_share == 0 and report.summary.startswith("Nothing was offloaded")
    assert report.summary.endswith("pynq-mmul quantize 'my net.onnx' PHOTOS -o int8.onnx")


def test_layers_without_a_product_do_not_read_as_success(dev):
    net = Qdq()
    net.add("Conv", net.rounded(net.max_pool(net.rounded("x"))), net.random(4, 6, 3, 3))
    summary = dev.load_model(net.model([1, 6, 64, 64])).report().summary
    assert summary.startswith("No product was offloaded") and "pynq-mmul quantize" in summary


def test_other_products_are_counted_or_named(dev):
    net = Qdq()
    y = net.rounded(net.add("MatMul", net.rounded("x"), net.weights(8, 8)))
    y = net.add("RNN", y, net.random(1, 5, 8), net.random(1, 5, 5), hidden_size=5)
    y = net.add("ConvTranspose", y, net.random(1, 2, 3, 3))
    net.add("Einsum", y, net.random(7, 2), equation="abcd,de->abce")
    report = dev.load_model(net.model([4, 3, 8])).report()
    assert report.multiplications.on_device == 12 * 8 * 8
    assert report.multiplications.on_host == 12 * 5 * (8 + 5) + 4 * 3 * 5 * 2 * 9
    assert "apart from those of Einsum" in report.summary


def test_the_hosts_time_is_all_of_it_and_the_arrays_use_follows_from_the_cycles(monkeypatch):
    input_arrays = DeviceStage.input_arrays
    monkeypatch.setattr(DeviceStage, "input_arrays", lambda *each: time.sleep(0.02) or input_arrays(*each))
    with pm.open("rtl", "small") as dev:
        model = dev.load_model(quantize(graphs.vgg(Network())))
        model.run(None, {"x": np.zeros((1, 1, 12, 16), np.float32)})
        run = dev.last_run
        dev.matmul([[1]], [[1]])
        report = model.report()
        list(model.stream([{"x": np.zeros((1, 1, 12, 16), np.float32)}] * 2))
        assert model.report().host_seconds >= 0.02
    assert report.host_seconds == run.host_seconds >= 0.02 + report.nodes_seconds
    macs = 12 * 16 * 6 * 9 + 6 * 8 * 7 * 54 + 84 * 30 + 30 * 10
    assert report.array_use == pytest.approx(macs / run.cycles / dev.backend.engines.macs_per_cycle)
    assert f"{run.cycles:,} simulated cycles" in str(report).splitlines()[2]
