"""Says where each node of a model runs, and why."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..devices.backend import Backend
from ..support.table import Table
from .lowering import CONVERSIONS
from .onnx_graph import Node
from .plan import Plan

QUANTIZED = (*CONVERSIONS, "QLinear", "QGemm", "ConvInteger", "MatMulInteger")  # how their names start
HOW_TO_QUANTIZE = (
    "This is a float model, and the device takes 8-bit integers. Quantise it with `quantize_static` from "
    "`onnxruntime.quantization`, or with `quantize_dynamic` if it is a transformer."
)


@dataclass(frozen=True)
class NodeReport:
    name: str
    operator: str
    on_device: bool
    note: str = ""  # why it is on the host, or which layer it is part of
    cycles: int | None = None  # these two are for the node that heads a layer
    macs: int | None = None


@dataclass(frozen=True)
class Report:
    device: str
    summary: str
    nodes: list[NodeReport]  # without constants, and conversions that the layers make needless
    layers: int = 0
    starts: int = 0  # runs of layers with no host between them
    host_seconds: float | None = None  # what onnxruntime took between them in the last run

    def __str__(self) -> str:
        table = Table(self.summary, ["Node", "Operator", "Runs on", "Cycles", "Note"])
        for node in self.nodes:
            cycles = "" if node.cycles is None else f"{node.cycles:,}"
            table.add(node.name, node.operator, self.device if node.on_device else "host", cycles, node.note)
        return str(table)

    __repr__ = _repr_markdown_ = __str__


def report_plan(plan: Plan, backend: Backend) -> Report:
    layers = _layers(plan)
    found = _device_nodes(layers) | _host_nodes(plan)
    nodes = [
        found.get(node) or NodeReport(node.name, node.operator, True, "needs no work")
        for node in plan.graph.nodes
        if node in found or not _is_hidden(plan, node)
    ]
    starts = len(plan.device_stages)
    if layers:
        summary = (
            f"{backend.description} runs {_count(len(layers), 'layer')} in {_count(starts, 'start')}. "
            f"onnxruntime runs {_count(sum(not node.on_device for node in nodes), 'node')} on the host."
        )
    elif any(node.operator.startswith(QUANTIZED) for node in plan.graph.nodes):
        summary = "Nothing was offloaded. The report's notes say why."
    else:
        summary = f"Nothing was offloaded. {HOW_TO_QUANTIZE}"
    if cycles := sum(layer.cycles for layer in layers.values()):
        summary += f" The layers took {cycles:,} {'simulated ' * backend.simulated}cycles in the last run."
    return Report(backend.name, summary, nodes, len(layers), starts, plan.host_seconds)


@dataclass
class _Layer:
    """The operations that one node heads. A ConvTranspose or a Resize has several."""

    parts: list[Node] = field(default_factory=list)  # the other nodes that they stand for
    cycles: int = 0
    macs: int = 0


def _layers(plan: Plan) -> dict[Node, _Layer]:
    layers: dict[Node, _Layer] = defaultdict(_Layer)
    for stage in plan.device_stages:
        counts = stage.executable.cycles or [0] * len(stage.tasks)
        for task, cycles in zip(stage.tasks, counts, strict=True):
            head, *parts = [node for node in task.nodes if not _is_hidden(plan, node)] or task.nodes[-1:]
            layers[head].parts += parts
            layers[head].cycles += cycles
            layers[head].macs += task.operation.macs
    return layers


def _device_nodes(layers: dict[Node, _Layer]) -> dict[Node, NodeReport]:
    reports = {
        node: NodeReport(node.name, node.operator, True, f"part of {head.name}")
        for head, layer in layers.items()
        for node in layer.parts
    }
    for head, layer in layers.items():
        reports[head] = NodeReport(head.name, head.operator, True, "", layer.cycles or None, layer.macs)
    return reports


def _host_nodes(plan: Plan) -> dict[Node, NodeReport]:
    return {
        node: NodeReport(node.name, node.operator, False, reason)
        for node, reason in plan.reasons.items()
        if node.outputs[0] not in plan.constants
    }


def _is_hidden(plan: Plan, node: Node) -> bool:
    """Conversions, constants, and nodes that no output needs."""
    return node.operator in CONVERSIONS or node not in plan.graph.needed or node.outputs[0] in plan.constants


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
