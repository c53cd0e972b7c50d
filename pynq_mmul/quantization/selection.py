"""Chooses the nodes that go to 8 bits.

Rounding costs accuracy, so a node is chosen only where that keeps work on the device. An activation such as
SiLU is never chosen: it runs as one table between the nodes around it, with no rounding inside.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from ..models.onnx_graph import STANDARD_DOMAINS
from ..models.operators.functions import FUNCTIONS
from ..models.runtime import Session
from .float_model import ModelIndex

FLOAT_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# These may also follow the last product. The others may not: a detector's last Concat would put scores
# below 1 on one scale with coordinates of 640.
ANYWHERE = {"MaxPool", "AveragePool", "GlobalAveragePool", "ReduceMean", "Resize", "DepthToSpace"}
BETWEEN_PRODUCTS = ANYWHERE | {
    *("Add", "Mul", "Concat", "Split", "Slice", "Pad"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
}
MANY_INPUTS = {"Add", "Mul", "Concat"}  # the rest have their data first, and then parameters
MIN_WEIGHTS = 32  # for a product to be worth a trip from the host back to the device


@dataclass(frozen=True)
class Activation:
    """The nodes that make `output` of the tensor `input`, element by element."""

    nodes: list[onnx.NodeProto]
    input: str
    output: str

    def as_function(self, index: ModelIndex) -> Callable[[np.ndarray], np.ndarray]:
        """It takes an array of any shape, and gives float64."""
        read = dict.fromkeys(name for node in self.nodes for name in node.input if name in index.constants)
        graph = helper.make_graph(
            self.nodes,
            "activation",
            [helper.make_tensor_value_info(self.input, onnx.TensorProto.FLOAT, [None])],
            [onnx.ValueInfoProto(name=self.output)],
            [index.constants[name] for name in read],
        )
        whole = index.model
        session = Session(
            helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)
        )

        def activate(x: np.ndarray) -> np.ndarray:
            y = session.run({self.input: x.astype(np.float32).ravel()})[self.output]
            return y.reshape(x.shape).astype(np.float64)

        return activate


class Selection:
    """The nodes of a float model that onnxruntime's quantiser should take, and what follows from that."""

    def __init__(self, index: ModelIndex) -> None:
        self.index = index
        self.products: list[onnx.NodeProto] = []
        self.nodes: list[onnx.NodeProto] = []  # the products too
        self._roots: dict[str, str] = {}  # of each tensor that is a function of one other
        self._functions: dict[str, list[onnx.NodeProto]] = defaultdict(list)  # by their root
        self._after_product: set[str] = set()
        self._find_functions()
        self._choose()

    @property
    def tensors(self) -> list[str]:
        """Those that need a range."""
        names = (name for node in self.nodes for name in (*self._data(node), *node.output))
        clipped = {node.input[0] for node in self.nodes if self._is_saturation(node)}
        return [name for name in dict.fromkeys(names) if name not in clipped]

    @property
    def first_tensors(self) -> list[str]:
        """Those that no product comes before."""
        return [name for name in self.tensors if name not in self._after_product]

    @property
    def last_matrix_products(self) -> list[onnx.NodeProto]:
        """Their results are better left unrounded, or two close scores of a classifier could tie."""
        chosen = {node.name for node in self.nodes}
        before_product = self._reaching(self.products, through=None)
        return [
            node
            for node in self.products
            if node.op_type in ("Gemm", "MatMul")
            and node.output[0] not in before_product
            and not any(reader.name in chosen for reader in self.index.readers[node.output[0]])
        ]

    def activation_of(self, name: str) -> Activation | None:
        """The one function through which the rest of the model sees a tensor, if there is one."""
        nodes = self._functions.get(name, [])
        inside = {node.name for node in nodes}
        seen = [
            tensor
            for tensor in (name, *(node.output[0] for node in nodes))
            if tensor in self.index.outputs or any(r.name not in inside for r in self.index.readers[tensor])
        ]
        return Activation(nodes, name, seen[0]) if len(seen) == 1 and seen != [name] else None

    def _find_functions(self) -> None:
        """Notes each node that works element by element, under the tensor that its chain starts from."""
        index = self.index
        for node in index.nodes:
            roots = {self._roots.get(name, name) for name in index.variables(node)}
            scalars = all(index.value(name).size == 1 for name in node.input if name in index.constants)
            if node.op_type in FUNCTIONS and len(roots) == 1 and scalars and not self._is_saturation(node):
                self._roots[node.output[0]] = root = roots.pop()
                self._functions[root].append(node)

    def _choose(self) -> None:
        """Takes each product, and each node after one that can keep its result on the device."""
        candidates = list(filter(self._is_product, self.index.nodes))
        before_product = self._reaching(candidates, through=None)
        wanted = self._reaching(candidates, through=BETWEEN_PRODUCTS)
        rounded: set[str] = set()  # what the device can hold in 8 bits
        for node in self.index.nodes:
            data = self._data(node)
            outputs = set(node.output)
            from_device = bool(data) and rounded.issuperset(data)
            if self._after_product.intersection(node.input):
                self._after_product |= outputs
            if self._is_product(node):
                is_trip_back = not from_device and data[0] in self._after_product
                if is_trip_back and self.index.value(node.input[1]).size < MIN_WEIGHTS:
                    continue
                self.products.append(node)
                self.nodes.append(node)
                self._after_product |= outputs
                rounded |= {*data, *outputs}
            elif from_device and self._is_worth_rounding(node, wanted, before_product):
                self.nodes.append(node)
                rounded |= outputs
            elif from_device and self._needs_no_quantizer(node):
                rounded |= outputs

    def _is_worth_rounding(self, node: onnx.NodeProto, wanted: set[str], before_product: set[str]) -> bool:
        """`before_product` lead to a product at all, and `wanted` by nodes that the device can run."""
        if self._is_saturation(node):
            return any(node.input[0] in chosen.output for chosen in reversed(self.nodes))
        gives_indices = node.op_type == "MaxPool" and len(node.output) > 1
        if gives_indices or self._needs_no_quantizer(node):
            return False
        if before_product.intersection(node.output):
            return node.op_type in BETWEEN_PRODUCTS and bool(wanted.intersection(node.output))
        return node.op_type in ANYWHERE or (node.op_type == "Add" and len(self._data(node)) == 2)

    def _reaching(self, products: list[onnx.NodeProto], through: set[str] | None) -> set[str]:
        """The tensors that lead to these products, by functions and these operators or else by any."""
        names = {node.input[0] for node in products}
        for node in reversed(self.index.nodes):
            if names.isdisjoint(node.output):
                continue
            if through is None:
                names.update(node.input)
            elif node.op_type in through or self._needs_no_quantizer(node):
                names.update(self._data(node))
        return names

    def _data(self, node: onnx.NodeProto) -> list[str]:
        """The inputs that a node computes with, as against its parameters."""
        variables = self.index.variables(node)
        if node.op_type in MANY_INPUTS or node.op_type in FUNCTIONS:
            return variables
        return [name for name in node.input[:1] if name in variables]

    def _is_product(self, node: onnx.NodeProto) -> bool:
        if node.op_type not in FLOAT_PRODUCTS or node.domain not in STANDARD_DOMAINS:
            return False
        if self.index.variables(node) != [node.input[0]]:
            return False
        weights = self.index.constants[node.input[1]]
        return weights.data_type == weights.FLOAT and (node.op_type != "MatMul" or len(weights.dims) == 2)

    def _needs_no_quantizer(self, node: onnx.NodeProto) -> bool:
        """The device runs these from 8 bits to 8 bits, with their parameters as they are."""
        return node.output[0] in self._roots or node.op_type in ("BatchNormalization", "Relu", "Clip")

    def _is_saturation(self, node: onnx.NodeProto) -> bool:
        """A Relu or Clip that onnxruntime can drop, since the range of its input then does the same."""
        if node.op_type not in ("Relu", "Clip") or not self.index.has_one_reader(node.input[0]):
            return False
        if self.index.variables(node) != [node.input[0]] or node.input[0] in self._roots:
            return False
        limits = [self.index.value(name) if name else 0 for name in node.input[1:]]
        lowest, highest, *_ = [*limits, 0, 0]  # either may be left out
        return bool(lowest <= 0 <= highest)  # a range always holds zero
