"""The third pass: lowers each node that the device can run, and notes why the others stay on the host.

It gives each tensor a value, node by node. For a convolution in the QDQ format:

    x = DequantizeLinear(bytes)    Function: a float for each of the 256 bytes
    s = Conv(x, weights, bias)     Sums: a Convolution layer with a scale and an offset, but no epilogue yet
    r = Relu(s)                    Moved: clip whatever bytes `s` is rounded to
    y = QuantizeLinear(r)          OnDevice: only now are the operations added, with y's scale in the epilogue

Whether anything reads a result is not known yet. So the Conv also adds an operation that gives its sums in
int32, in case the host needs `s`. The split drops all that the model's outputs do not depend on.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..graph.builder import Unsupported
from ..graph.layers import Layer
from .attribution import as_actions, waiting_for
from .collector import Collector, Unfinished
from .constants import Constants
from .onnx_graph import Node, OnnxGraph
from .operators.call import Call
from .operators.evaluator import Evaluator
from .operators.table import OPERATORS, Result
from .shapes import Shapes
from .sums import Sums
from .values import Constant, Function, OnDevice, OnHost, Unrounded, Value

CONVERSIONS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
FEW_FLOATS = 1 << 14  # so many NumPy dequantises for less than it costs to call onnxruntime


class Lowering:
    """A model lowered for one set of shapes. Its `collector` holds the actions that can give each tensor.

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
        self._graph = graph
        self._shapes = shapes
        self._constants = constants
        self._evaluator = evaluator
        self.collector = Collector(graph, why_unsupported)
        self._reasons = dict(kept_on_host)
        self._values: dict[str, Value] = {}
        for name in constants.measured:
            self.collector.writers.pop(name, None)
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
        operations = self.collector.builder.begin(node.outputs[0])
        try:
            for name, result in zip(node.outputs, self._results(node), strict=True):
                self._offer(name, result)
        except Unsupported as reason:
            self._refuse(node, str(reason))
        for action in as_actions(self._graph, self._values, node, operations) if operations else ():
            self.collector.writers[action.outputs[0]] = action

    def _results(self, node: Node) -> Sequence[Result]:
        if (entry := OPERATORS.get(node.operator)) is None:
            raise Unsupported("the engine has no such operation")
        if (shape := self._shapes.shape(node.outputs[0])) is None:
            raise Unsupported("its result is a single number, or has a shape that depends on the data")
        if 0 in shape:
            raise Unsupported("its result is empty")
        operands = [self._value(name) for name in node.proto.input]
        results = entry(
            Call(node, node.operator, operands, shape, self._shapes, self.collector, self._evaluator)
        )
        return results if isinstance(results, list) else [results]

    def _value(self, name: str) -> Value | None:
        if name in self._constants:
            return Constant(name, self._constants)
        if name not in self._values and self._shapes.is_bytes(name):
            shape = self._shapes.shape(name)
            dtype = self._shapes.dtype(name)
            if shape and dtype and 0 not in shape:
                self._values[name] = OnHost(shape, dtype, name)
        return self._values.get(name)

    def _offer(self, name: str, result: Result) -> None:
        """Makes a result known to the nodes that read it, on the device and on the host."""
        if isinstance(result, Unrounded) and not (result.name or isinstance(result, Function)):
            result = replace(result, name=name)
        if for_host := self._for_host(name, result):
            self.collector.publish(name, for_host)
        if not isinstance(result, Unfinished):
            self._values[name] = result

    def _for_host(self, name: str, result: Result) -> OnDevice | Unfinished | None:
        """What the host fetches if it needs a result. With None it runs the node itself."""
        if isinstance(result, Sums):
            return result.raw(self.collector)
        if isinstance(result, Function) and name in self._graph.outputs:
            return _few_floats(result) if self._graph.writers[name].operator == "DequantizeLinear" else None
        return result if isinstance(result, OnDevice | Unfinished) else None

    def _refuse(self, node: Node, reason: str) -> None:
        """If a QuantizeLinear fails, the nodes that were waiting to be rounded stay on the host with it."""
        if node.operator != "QuantizeLinear":
            self._reasons[node] = self._reason_for_floats(node) or reason
        elif node.input(0) in self._values:
            self._reasons |= dict.fromkeys(waiting_for(self._graph, self._values, node), reason)

    def _reason_for_floats(self, node: Node) -> str | None:
        """An input that is quantised, but not in a way that the device takes, is the real reason."""
        for name in node.inputs if node.operator in OPERATORS else ():
            writer = self._graph.writers.get(name)
            if writer and writer.operator == "DequantizeLinear" and writer in self._reasons:
                return self._reasons[writer]
        return None


def _few_floats(function: Function) -> Unfinished | None:
    """A classifier's scores then need no stage on the host."""
    root = function.root
    if not isinstance(root, OnDevice) or root.layout.inner > 1 or math.prod(root.shape) > FEW_FLOATS:
        return None
    assert function.quantizer
    return Unfinished(root.tensor, root.layout, function.quantizer.dequantize)
