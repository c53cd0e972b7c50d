"""The third pass: lowers each node that the device can run, and notes why the others stay on the host."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ..graph.builder import Unsupported
from ..graph.graph import Operation
from ..graph.layers import Layer
from ..graph.tensor import Tensor
from .constants import Constants
from .emitter import Emitter, RawSums
from .onnx_graph import Node, OnnxGraph, ancestors
from .operators.call import Call
from .operators.evaluator import Evaluator
from .operators.table import OPERATORS, Result
from .shapes import Shapes
from .steps import Compute
from .sums import Sums
from .values import Constant, OnDevice, OnHost, Unrounded, Value

CONVERSIONS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}


class Lowering:
    """It offers the host every tensor that the device can give. The split keeps what the outputs need.

    `kept_on_host` are nodes that it must leave alone, each with the reason.
    """

    def __init__(
        self,
        graph: OnnxGraph,
        shapes: Shapes,
        constants: Constants,
        evaluator: Evaluator,
        why_unsupported: Callable[[Layer], str | None],
        kept_on_host: Mapping[Node, str],
    ) -> None:
        self._graph, self._shapes, self._constants, self._evaluator = graph, shapes, constants, evaluator
        self.emitter = Emitter(graph, why_unsupported)
        self._reasons = dict(kept_on_host)
        self._values: dict[str, Value] = {}
        for name in constants.measured:
            del self.emitter.writers[name]
        for node in graph.needed:
            if node not in kept_on_host and node.outputs[0] not in constants:
                self._lower(node)

    def why_on_host(self, node: Node) -> str:
        """For a node that the host has to run."""
        if node.operator in CONVERSIONS:
            return "it converts between floats and integers"
        if node in self._reasons:
            return self._reasons[node]
        if isinstance(self._values.get(node.outputs[0]), OnHost):
            return "its input is on the host, and it changes no byte"
        return "its result is not quantised"

    def _lower(self, node: Node) -> None:
        builder = self.emitter.builder
        builder.name, builder.operations = node.outputs[0], []
        try:
            for name, result in zip(node.outputs, self._results(node), strict=True):
                self._offer(name, result)
        except Unsupported as reason:
            self._refuse(node, str(reason))
        self._record(node, builder.operations)

    def _results(self, node: Node) -> Sequence[Result]:
        if (entry := OPERATORS.get(node.operator)) is None:
            raise Unsupported("the engine has no such operation")
        if (shape := self._shapes.shape(node.outputs[0])) is None:
            raise Unsupported("its result is a single number, or has a shape that depends on the data")
        if 0 in shape:
            raise Unsupported("its result is empty")
        operands = [self._value(name) for name in node.proto.input]
        results = entry(
            Call(node, node.operator, operands, shape, self._shapes, self.emitter, self._evaluator)
        )
        return results if isinstance(results, list) else [results]

    def _value(self, name: str) -> Value | None:
        if name in self._constants:
            return Constant(name, self._constants)
        if name not in self._values and self._shapes.is_bytes(name):
            shape, dtype = self._shapes.shape(name), self._shapes.dtype(name)
            if shape and dtype and 0 not in shape:
                self._values[name] = OnHost.whole(name, shape, dtype)
        return self._values.get(name)

    def _offer(self, name: str, result: Result) -> None:
        """Makes a result known to the nodes that read it, on the device and on the host."""
        raw = result.raw(self.emitter) if isinstance(result, Sums) else result
        if isinstance(raw, RawSums):
            self.emitter.publish(name, raw.tensor, raw.layout, raw.finish)
        elif isinstance(result, OnDevice):
            self.emitter.publish(name, result.tensor, result.layout)
        if not isinstance(result, RawSums):
            self._values[name] = result

    def _refuse(self, node: Node, reason: str) -> None:
        """If a QuantizeLinear fails, the nodes that were waiting to be rounded stay on the host with it."""
        if node.operator != "QuantizeLinear":
            self._reasons[node] = self._reason_for_floats(node) or reason
        elif node.input(0) in self._values:
            self._reasons |= dict.fromkeys(self._nodes_behind(node, set()), reason)

    def _reason_for_floats(self, node: Node) -> str | None:
        """An input that is quantised, but not in a way that the device takes, is the real reason."""
        for name in node.inputs if node.operator in OPERATORS else ():
            writer = self._graph.writers.get(name)
            if writer and writer.operator == "DequantizeLinear" and writer in self._reasons:
                return self._reasons[writer]
        return None

    def _record(self, node: Node, operations: list[Operation]) -> None:
        """Makes steps of the operations that a node has added."""
        by_output: dict[Tensor, list[Operation]] = defaultdict(list)
        for operation in operations:
            by_output[operation.output.base].append(operation)
        read = {tensor.base for operation in operations for tensor in operation.inputs}
        nodes = self._nodes_behind(node, read) if operations else []
        for tensor, writers in by_output.items():
            self.emitter.writers[tensor] = Compute(writers, nodes)

    def _nodes_behind(self, node: Node, read: set[Tensor]) -> list[Node]:
        """A node, after those that lead to it from bytes. Tables that it does not `read` count as leading."""

        def writer_of(name: str) -> Node | None:
            value = self._values.get(name)
            is_skipped_table = (
                bool(read) and isinstance(value, OnDevice) and value.origin and value.tensor not in read
            )
            if name in node.outputs or isinstance(value, Unrounded) or is_skipped_table:
                return self._graph.writers[name]
            return None

        return [each for each in ancestors(node.outputs, writer_of) if each.operator != "DequantizeLinear"]
