"""Real networks, from ONNX file to result, beside onnxruntime and AMD's DPU."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import api
from ..errors import DeviceError
from ..graph.epilogue import Epilogue
from ..graph.graph import Graph, apply
from ..graph.layers import Convolution, Window
from ..graph.tensor import Tensor
from ..measure.host_bounds import HOST_INSTRUCTIONS
from ..measure.layers import BYTE, reference_outputs
from ..measure.projection import Cycles, count_cycles, project
from ..measure.references import random_integers, require_same
from ..measure.timer import best_seconds, rate
from ..models.report import Report
from ..operations.run import duration
from ..support.table import Table
from . import Settings

try:
    import onnx
    import onnxruntime

    from . import pretrained
    from .made_up_networks import UNET_SIZE, YOLO_SIZE, float_unet, float_yolo
except ImportError as error:
    raise DeviceError(f"{error}; in the source folder, run: pip install '.[notebooks]'") from error


@dataclass(frozen=True)
class Network:
    """A quantised network for images."""

    name: str
    file: Callable[[], Path]
    host_cost: str  # its row of HOST_INSTRUCTIONS
    # Images a second that AMD measured for the Vitis AI 2.5 model zoo, with one thread and with several.
    dpu_rates: tuple[int, int] | None


NETWORKS = [
    # As onnxruntime's quantiser writes them, with a float input.
    Network("ResNet-18", partial(pretrained.with_float_input, "ResNet-18"), "network", (220, 240)),
    Network("ResNet-50", partial(pretrained.with_float_input, "ResNet-50"), "network", (84, 88)),
    Network("MobileNetV2", partial(pretrained.with_float_input, "MobileNetV2"), "network", (291, 337)),
    Network("EfficientNet-B0", partial(pretrained.with_float_input, "EfficientNet-B0"), "network", (84, 88)),
    Network("U-Net", partial(pretrained.made_up, float_unet, UNET_SIZE), "segmenter", (165, 179)),
    Network("YOLOv8n", partial(pretrained.made_up, float_yolo, YOLO_SIZE), "detector", None),
    # As `pm.quantize` does, for a camera's bytes.
    Network("ResNet-18 from bytes", partial(pretrained.classifier, "ResNet-18"), "frame", (220, 240)),
    Network("MobileNetV2 from bytes", partial(pretrained.classifier, "MobileNetV2"), "frame", (291, 337)),
]
DEPTHWISE = [(112, 32, 1), (112, 96, 2), (56, 144, 1), (14, 384, 1), (7, 960, 1)]  # size, channels, stride
SENTENCE = "the board runs each layer of the network while the host reads the next picture ."
TOKENS = 128
HOST_RUNS = 10


def run(settings: Settings) -> Iterator[Table]:
    defaults = ["fpga"] if api.default_device() == "fpga" else ["hls", "rtl"]
    networks = NETWORKS[:1] if settings.quick else NETWORKS
    for name in [settings.device] if settings.device else defaults:
        with api.open(name, settings.config) as dev:
            yield _course_table(dev)
            if dev.last_run and dev.last_run.cycles:
                yield _depthwise_table(dev, DEPTHWISE[-1:] if settings.quick else DEPTHWISE)
            for network in networks:
                yield from _network_tables(dev, network, settings.quick)
            yield _minilm_table(dev, TOKENS // 8 if settings.quick else TOKENS, settings.quick)
    yield _agreement_table(["ResNet-18"] if settings.quick else list(pretrained.CLASSIFIERS))


def _course_table(dev: Any) -> Table:
    """The course's 7-2-1 network on 64 inputs. Row 0 of each layer is its bias, which follows the shift."""
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(64, 7))
    hidden = rng.integers(32, size=(8, 2))
    output = rng.integers(256, size=3)
    sigmoid = np.rint(255 / (1 + np.exp(np.linspace(3, -3, 256)))).astype(np.uint8)
    table = Table(
        f"A two-layer network with a sigmoid: {dev.description}", ["Layer", "Beside NumPy", "Cycles"]
    )

    units = dev.matmul(x, hidden[1:], dtype=np.uint8, bias=hidden[0] << 8, table=sigmoid)
    require_same(units, sigmoid[hidden[0] + (x @ hidden[1:] >> 8)], dev.description)
    table.add("product, bias and sigmoid", "bit for bit", _number(dev.last_run.cycles))
    scores = dev.matmul(units, output[1:], bias=output[0] << 8)
    require_same(scores, (output[0] + (units @ output[1:] >> 8)).astype(np.int32), dev.description)
    table.add("product and bias", "bit for bit", _number(dev.last_run.cycles))
    return table


def _depthwise_table(dev: Any, shapes: list[tuple[int, int, int]]) -> Table:
    title = f"MobileNetV2's 3×3 depthwise convolutions: {dev.description}"
    table = Table(title, ["Input", "Stride", "Cycles", "MACs a cycle", "Share of peak"])
    rng = np.random.default_rng(0)
    for size, channels, stride in shapes:
        layer = Convolution(
            input_dtype=BYTE,
            channels=channels,
            window=Window((3, 3), (stride, stride), padding=(1, 1, 1, 1)),
            epilogue=Epilogue(scale=np.full(channels, 0.003, np.float32), zero_point=128, dtype=BYTE),
            weights=random_integers(rng, (3, 3, 1, channels), np.int8),
            weight_zero_point=np.zeros(channels, np.int8),
        )
        x = random_integers(rng, (1, size, size, channels))
        operation = apply(layer, Tensor(x.shape, BYTE, "x"), "y")
        graph = Graph([operation.input], [operation], [operation.output])
        with dev.operation():
            (y,) = dev.backend.compile(graph)(x)
        require_same(y, reference_outputs(graph, x)[0], dev.description)
        cycles = dev.last_run.cycles
        peak = dev.backend.engines.macs_per_cycle
        macs = 9 * y.size / cycles
        table.add(f"{size}×{size}×{channels}", stride, f"{cycles:,}", f"{macs:.0f}", f"{macs / peak:.1%}")
    return table


def _network_tables(dev: Any, network: Network, quick: bool) -> Iterator[Table]:
    path = network.file()
    model = dev.load_model(path)
    peer = onnxruntime.InferenceSession(path)
    load_seconds = dev.last_run.seconds
    feeds = _feeds_for(model)
    with api.open("numpy") as host:
        wanted = host.load_model(path).run(None, feeds)

    def run_and_check() -> None:
        for ours, reference in zip(model.run(None, feeds), wanted, strict=True):
            require_same(ours, reference, dev.description)

    cycles = count_cycles(dev, run_and_check) if dev.name == "rtl" else None
    if cycles is None:
        run_and_check()
    last_run = dev.last_run
    rivals = {"onnxruntime": lambda: peer.run(None, feeds)}
    if not dev.simulated:
        rivals["ours"] = lambda: model.run(None, feeds)
    seconds = {"ours": last_run.seconds} | best_seconds(rivals, quick)
    report = model.report()

    table = Table(f"{network.name}, one image: {dev.description}", ["Measure", "Result"])
    table.add("Layers and starts", f"{report.layers} in {last_run.starts or report.starts}")
    table.add("load_model", duration(load_seconds))
    table.add(_run_label(dev), duration(seconds["ours"]))
    table.add("The host's nodes", duration(_host_seconds(path, feeds, quick)))
    table.add("onnxruntime alone, on this machine", duration(seconds["onnxruntime"]))
    if last_run.cycles is None:
        yield table
        return

    peak = dev.backend.engines.macs_per_cycle
    count = cycles.fast if cycles else last_run.cycles
    table.add("Cycles", f"{count:,}")
    table.add(f"Share of {peak:,} MACs a cycle", f"{report.multiplications.on_device / peak / count:.1%}")
    if cycles:
        _add_projections(table, network, cycles)
    else:
        table.add("Images a second, measured", rate(1, seconds["ours"]))
    if network.dpu_rates:
        one, several = network.dpu_rates
        table.add(
            "Images a second on AMD's DPU, measured by AMD", f"{one}, or {several} with several threads"
        )
    yield table
    yield _layer_table(f"{network.name} by layer: {dev.description}", report, peak)


def _feeds_for(model: Any) -> dict[str, np.ndarray]:
    photo = next(iter(pretrained.photographs().values()))
    declared = model.inputs["x"]
    return (
        model.prepare(photo)
        if declared.takes_frames
        else {"x": pretrained.as_input(photo, declared.shape[2])}
    )


def _add_projections(table: Table, network: Network, cycles: Cycles) -> None:
    """A frame of a stream is taken to cost the host what one call does, which is a little more."""
    instructions = HOST_INSTRUCTIONS[network.host_cost]
    overlapped = instructions - HOST_INSTRUCTIONS["stream-idle"]
    fabric = project(cycles, 0)
    stream = project(cycles, instructions, overlapped)
    table.add("Cycles with slow memory", f"{cycles.slow:,}")
    table.add("Images a second, projected for the fabric alone", fabric.rates())
    table.add("Images a second, projected with the host", project(cycles, instructions).rates())
    table.add(
        "The same in a stream", f"{stream.rates()}, {fabric.fast / stream.fast:.1%} of the fabric's rate"
    )


def _layer_table(title: str, report: Report, peak: int) -> Table:
    table = Table(title, ["Layer", "MACs", "Cycles", "Share of peak"])
    for node in report.nodes:
        if node.cycles:
            share = f"{node.macs / peak / node.cycles:.0%}" if node.macs else ""
            table.add(node.name, _number(node.macs), _number(node.cycles), share)
    return table


def _minilm_table(dev: Any, tokens: int, quick: bool) -> Table:
    path, tokenizer = pretrained.minilm()
    vocabulary = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    words = "[CLS]", *np.resize(SENTENCE.split(), tokens - 2), "[SEP]"
    ids = np.array([[vocabulary[word] for word in words]], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    model = dev.load_model(path)
    peer = _exact_session(path)
    (ours,) = model.run(None, feeds)
    last = dev.last_run
    report = model.report()
    (theirs,) = peer.run(None, feeds)
    whole = best_seconds({"peer": lambda: peer.run(None, feeds)}, quick)["peer"]
    host_seconds = _host_seconds(path, feeds, quick)

    products = [node.on_device for node in report.nodes if node.operator == "MatMulInteger"]
    a = ours[0].mean(0, np.float64)
    b = theirs[0].mean(0, np.float64)
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    table = Table(f"MiniLM, {tokens} tokens: {dev.description}", ["Measure", "Result"])
    table.add("MatMulInteger on the device", f"{sum(products)} of {len(products)}, in {report.starts} starts")
    table.add(
        "Beside onnxruntime", f"cosine {cosine:.6f}; largest difference {np.abs(ours - theirs).max():.2g}"
    )
    table.add(_run_label(dev), duration(last.seconds))
    table.add("onnxruntime alone, on this machine", duration(whole))
    table.add("The host's part", f"{duration(host_seconds)}, {host_seconds / whole:.0%} of that")
    if last.projected_seconds:
        table.add(
            "The device's part",
            f"{last.cycles:,} cycles, {duration(last.projected_seconds)} projected at {last.clock_mhz:g} MHz",
        )
    return table


def _host_seconds(path: Path, feeds: dict[str, np.ndarray], quick: bool) -> float:
    """The least that the host's nodes take. They are the same beside any device, so a fast one serves."""
    times: list[Any] = []
    with api.open("numpy") as host:
        model = host.load_model(path)
        for _ in range(1 if quick else HOST_RUNS):
            model.run(None, feeds)
            times.append(model.report().nodes_seconds)
    return min(times)


def _agreement_table(names: list[str]) -> Table:
    table = Table(
        "Each operation beside onnxruntime, given onnxruntime's inputs",
        ["Network", "Operations", "Largest difference", "Fewest equal values", "The same top class"],
        note="This runs on the numpy device, whose bits every device gives.",
    )
    photos = [{"x": pretrained.as_input(photo)} for photo in pretrained.photographs().values()]
    with api.open("numpy") as host:
        for name in names:
            path = pretrained.with_float_input(name)
            differences = list(_differences(host, onnx.load(path), photos[0]))
            steps = max(map(np.max, differences))
            equal = min(np.mean(each == 0) for each in differences)
            ours = host.load_model(path)
            theirs = _exact_session(path)
            same = sum(ours.run(None, x)[0].argmax() == theirs.run(None, x)[0].argmax() for x in photos)
            table.add(name, len(differences), steps, f"{equal:.3%}", f"{same} of {len(photos)} photographs")
    return table


def _differences(dev: Any, model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """For each operation, in steps."""
    values = dict(feeds)
    for part in _operations(model):
        inputs = {value.name: values[value.name] for value in part.graph.input}
        (theirs,) = _exact_session(part.SerializeToString()).run(None, inputs)
        yield np.abs(dev.load_model(part).run(None, inputs)[0].astype(int) - theirs)
        values[part.graph.output[0].name] = theirs


def _operations(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Cuts a QDQ model after each QuantizeLinear."""
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    sources = {"x": {"x"}}
    for node in model.graph.node:
        name = node.output[0]
        sources[name] = set().union(*(sources.get(read, ()) for read in node.input))
        if node.op_type == "QuantizeLinear":
            yield extractor.extract_model(sorted(sources[name]), [name])
            sources[name] = {name}


def _exact_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or x86 without VNNI saturates sums
    return onnxruntime.InferenceSession(model, options)


def _run_label(dev: Any) -> str:
    return "A run, spent simulating" if dev.simulated else "A run"


def _number(count: int | None) -> str:
    return f"{count:,}" if count else ""
