"""Has onnxruntime run single operators, to tabulate them."""

from collections.abc import Sequence

import numpy as np
import onnx

from ..onnx_graph import OnnxGraph, declare
from ..runtime import Session


class Evaluator:
    """It keeps a session for each operator and set of attributes, which serves all such nodes of a graph."""

    def __init__(self, graph: OnnxGraph) -> None:
        self._graph = graph
        self._sessions: dict[tuple[object, ...], Session] = {}

    def run(self, operator: str, like: onnx.NodeProto, operands: Sequence[np.ndarray | None]) -> np.ndarray:
        """The operator's result, with the attributes of the node `like`. None is an operand left out."""
        names = [
            "" if operand is None else self._graph.derived_name("", at) for at, operand in enumerate(operands)
        ]
        feeds = {name: operand for name, operand in zip(names, operands, strict=True) if operand is not None}
        result = self._graph.derived_name("", "result")
        domain = like.domain if operator == like.op_type else ""
        node = onnx.NodeProto(
            op_type=operator, domain=domain, input=names, output=[result], attribute=like.attribute
        )
        key = node.SerializeToString(), *(operand.dtype for operand in feeds.values())
        if key not in self._sessions:
            inputs = [declare(name, operand.dtype) for name, operand in feeds.items()]
            self._sessions[key] = self._graph.session([node], inputs, [result])
        return self._sessions[key].run(feeds)[result]
