"""Makes the report of a plan."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from ..devices.backend import Backend
from .lowering import CONVERSIONS
from .multiplications import PRODUCTS, count_macs
from .onnx_graph import QUANTIZED_OPERATORS, Node
from .plan import Plan
from .report import Multiplications, NodeReport, Report, part_of


def report_plan(plan: Plan, backend: Backend, path: str | None, host_seconds: float | None) -> Report:
    """`path` is the model's file, if it has one. `host_seconds` is None until it has run."""
    found = _device_nodes(_layers(plan)) | _host_nodes(plan)
    nodes = [
        found.get(node) or NodeReport(node.name, node.operator, True, "needs no work")
        for node in plan.graph.nodes
        if node in found or not _is_hidden(plan, node)
    ]
    multiplications = _multiplications(plan)
    return Report(
        device=backend.name,
        description=backend.description,
        simulated=backend.simulated,
        nodes=nodes,
        multiplications=multiplications,
        starts=sum(len(each.device_stages) for each in plan.with_tails),
        advice=_advice(plan, multiplications, path),
        macs_per_cycle=backend.macs_per_cycle,
        host_seconds=host_seconds,
        nodes_seconds=plan.nodes_seconds,
    )


def _multiplications(plan: Plan) -> Multiplications:
    macs = {
        node: count_macs(node, each.shapes)
        for each in plan.with_tails
        for node in each.graph.needed
        if node.operator in PRODUCTS and node.outputs[0] not in each.constants
    }
    reasons = _reasons(plan)
    return Multiplications(
        on_device=sum(count or 0 for node, count in macs.items() if node not in reasons),
        on_host=sum(count or 0 for node, count in macs.items() if node in reasons),
        uncounted=tuple(sorted({node.operator for node, count in macs.items() if count is None})),
    )


def _advice(plan: Plan, multiplications: Multiplications, path: str | None) -> str:
    operators = {node.operator for node in plan.graph.needed}
    if any(operator.startswith("DynamicQuantize") for operator in operators):
        problem = "It is quantised dynamically, so the host converts around every product."
        return f"{problem} If you have its float original, try: {_command(plan, None)}"
    if not any(operator.startswith(QUANTIZED_OPERATORS) for operator in operators):
        return f"This is a float model, and the device takes 8-bit integers. Run: {_command(plan, path)}"
    if multiplications.on_host > multiplications.on_device:
        return f"The report says why. If it has a float original, try: {_command(plan, None)}"
    return ""


def _command(plan: Plan, path: str | None) -> str:
    ranks = [len(value.type.tensor_type.shape.dim) for value in plan.graph.inputs.values()]
    model = shlex.quote(path) if path else "FLOAT.onnx"
    if len(ranks) > 1:
        return f"pynq-mmul quantize {model} SAMPLES.npz -o int8.onnx, with an array for each input, by name"
    return f"pynq-mmul quantize {model} {'PHOTOS' if ranks == [4] else 'SAMPLES.npy'} -o int8.onnx"


@dataclass
class _LayerTotals:
    """The operations that one node heads. A ConvTranspose or a Resize has several."""

    others: list[Node] = field(default_factory=list)  # the other nodes that they stand for
    cycles: int = 0
    macs: int = 0


def _layers(plan: Plan) -> dict[Node, _LayerTotals]:
    layers: dict[Node, _LayerTotals] = defaultdict(_LayerTotals)
    for stage in [stage for each in plan.with_tails for stage in each.device_stages]:
        counts = stage.executable.cycles or [0] * len(stage.tasks)
        for task, cycles in zip(stage.tasks, counts, strict=True):
            head, *others = [node for node in task.nodes if not _is_hidden(plan, node)] or task.nodes[-1:]
            layers[head].others += others
            layers[head].cycles += cycles
            layers[head].macs += task.macs
    return layers


def _device_nodes(layers: dict[Node, _LayerTotals]) -> dict[Node, NodeReport]:
    reports = {
        node: NodeReport(node.name, node.operator, True, part_of(head.name))
        for head, layer in layers.items()
        for node in layer.others
    }
    for head, layer in layers.items():
        reports[head] = NodeReport(head.name, head.operator, True, "", layer.cycles or None, layer.macs)
    return reports


def _host_nodes(plan: Plan) -> dict[Node, NodeReport]:
    return {
        node: NodeReport(node.name, node.operator, False, reason)
        for node, reason in _reasons(plan).items()
        if node.outputs[0] not in plan.constants
    }


def _reasons(plan: Plan) -> dict[Node, str]:
    """Why each of the host's nodes is there. The plan of a model's tail has the last word on its nodes."""
    reasons: dict[Node, str] = {}
    for each in plan.with_tails:
        reasons = {node: why for node, why in reasons.items() if node not in each.graph.needed}
        reasons.update(each.reasons)
    return reasons


def _is_hidden(plan: Plan, node: Node) -> bool:
    """Conversions, constants, and nodes that no output needs."""
    return node.operator in CONVERSIONS or node not in plan.graph.needed or node.outputs[0] in plan.constants
