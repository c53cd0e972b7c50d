"""Says where each node of a model runs, and why."""

from dataclasses import dataclass

from ..devices.backend import Backend
from ..support.table import Table
from .graph import Graph, Node
from .patterns import INTEGER_OPERATORS, QOPERATORS
from .plan import Plan
from .tables import FUNCTIONS

CONVERSIONS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
QUANTIZED = {*CONVERSIONS, *QOPERATORS, *INTEGER_OPERATORS}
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
    cycles: int | None = None  # these two are of the last run, for the node that heads a layer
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
    graph, found = plan.graph, _host_nodes(plan) | _device_nodes(plan)
    nodes = [
        found.get(node) or NodeReport(node.name, node.operator, True, "needs no work")
        for node in graph.nodes
        if node in found or not _is_hidden(graph, node)
    ]
    layers, starts = sum(len(stage.layers) for stage in plan.device_stages), len(plan.device_stages)
    if layers:
        summary = (
            f"{backend.description} runs {_count(layers, 'layer')} in {_count(starts, 'start')}. "
            f"onnxruntime runs {_count(sum(not node.on_device for node in nodes), 'node')} on the host."
        )
    elif any(node.operator in QUANTIZED for node in graph.nodes):
        summary = "Nothing was offloaded. The report's notes say why."
    else:
        summary = f"Nothing was offloaded. {HOW_TO_QUANTIZE}"
    if cycles := sum(sum(stage.cycles or ()) for stage in plan.device_stages):
        summary += f" The layers took {cycles:,} {'simulated ' * backend.simulated}cycles in the last run."
    return Report(backend.name, summary, nodes, layers, starts, plan.host_seconds)


def report_host_run(graph: Graph, backend: Backend, reason: str) -> Report:
    nodes = [NodeReport(node.name, node.operator, False, reason) for node in graph.nodes]
    return Report(backend.name, f"onnxruntime did the whole of the last run, because {reason}.", nodes)


def _device_nodes(plan: Plan) -> dict[Node, NodeReport]:
    heads: dict[Node, NodeReport] = {}
    parts: dict[Node, NodeReport] = {}
    for stage in plan.device_stages:
        for index, step in enumerate(stage.layers):
            shown = [node for node in step.nodes if node not in heads and not _is_hidden(plan.graph, node)]
            head, *others = shown or step.nodes[-1:]
            cycles, macs = (counts[index] if counts else None for counts in (stage.cycles, stage.macs))
            heads[head] = NodeReport(head.name, head.operator, True, "", cycles, macs)
            parts |= {
                node: NodeReport(node.name, node.operator, True, f"part of {head.name}") for node in others
            }
    return parts | heads


def _host_nodes(plan: Plan) -> dict[Node, NodeReport]:
    return {
        node: NodeReport(node.name, node.operator, False, _why_on_host(plan, node))
        for stage in plan.host_stages
        for node in stage.nodes
        if not plan.graph.is_constant(node.outputs[0])
    }


def _is_hidden(graph: Graph, node: Node) -> bool:
    return node.operator in CONVERSIONS or all(map(graph.is_constant, node.outputs))


def _why_on_host(plan: Plan, node: Node) -> str:
    if node.operator in CONVERSIONS:
        return "it converts between floats and integers"
    if node in plan.reasons:
        return plan.reasons[node]
    if node.operator in FUNCTIONS:
        return "it is not a function from one 8-bit tensor to another"
    return "the engine has no such operation"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
