"""The passes from a model to a plan, each by itself."""

import numpy as np
import onnx
import pytest

from pynq_mmul.graph.builder import Builder, Unsupported
from pynq_mmul.graph.channels import concatenate
from pynq_mmul.graph.epilogue import Epilogue
from pynq_mmul.graph.layers import MaxPool, Window
from pynq_mmul.graph.tensor import Tensor
from pynq_mmul.models.constants import Constants
from pynq_mmul.models.fusion import fuse
from pynq_mmul.models.layout import Layout
from pynq_mmul.models.lowering import Lowering
from pynq_mmul.models.onnx_graph import OnnxGraph
from pynq_mmul.models.operators.evaluator import Evaluator
from pynq_mmul.models.shapes import Shapes
from pynq_mmul.models.split import DeviceGroup, split
from pynq_mmul.models.tasks import Task

from . import graphs
from .graphs import Network, Qdq, quantize, random_input

BYTE = np.dtype(np.uint8)
REVERSING_TABLE = np.arange(255, -1, -1, dtype=np.uint8)
FLATTENING = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    model (float[batch, 4, length] x) => (float[a, b] y, int64[c, d] places) {
        shape = Shape(x)
        first = Constant<value = int64[1] {0}>()
        rest = Constant<value_ints = [-1]>()
        batch = Gather(shape, first)
        flat = Concat<axis = 0>(batch, rest)
        y = Reshape(x, flat)
        places = NonZero(y)
    }""")


def supports_all(layer):
    return None


def test_shapes_follow_from_those_of_the_inputs_unless_they_depend_on_the_data():
    graph = OnnxGraph(FLATTENING)
    shapes = Shapes(graph, {"x": (3, 4, 5)})
    assert (shapes.shape("y"), shapes.shape("places"), shapes.dtype("y")) == ((3, 20), None, np.float32)
    assert Shapes(graph, {}).shape("y") is None


def test_what_is_computed_from_shapes_is_constant_for_those_shapes():
    graph, known = OnnxGraph(FLATTENING), {}
    for batch in 3, 7:
        constants = Constants(graph, Shapes(graph, {"x": (batch, 4, 5)}), known)
        assert constants.value("flat").tolist() == [batch, -1] and "y" not in constants


def test_a_layout_follows_its_channels_through_reshapes_and_transposes():
    image = Layout.with_channels_at(1, (2, 8, 3, 5))
    assert image.reshaped((2, 8, 15)).transposed([0, 2, 1]).channel_axis == 2
    assert image.reshaped((2, 120)).channel_axis is None
    with pytest.raises(Unsupported, match="order of the pixels"):
        image.transposed([0, 1, 3, 2])


def groups_of(model, why_unsupported=supports_all):
    graph = OnnxGraph(model)
    shapes = Shapes(graph, {})
    constants = Constants(graph, shapes, {})
    lowering = Lowering(graph, shapes, constants, Evaluator(graph), why_unsupported, {})
    return lowering, split(graph.outputs, lowering.collector.writers, constants.__contains__)


def test_branches_share_a_start_and_a_node_between_layers_takes_another():
    net = Qdq()
    left, right = net.rounded(net.image_conv()), net.rounded(net.image_conv())
    left = net.rounded(net.add("Conv", net.rounded(net.add("Softmax", left)), net.weights(6, 6, 1, 1)))
    net.rounded(net.add("Add", left, right))
    _, groups = groups_of(net.model([1, 6, 4, 4]))
    first, second = (group for group in groups if isinstance(group, DeviceGroup))
    assert [action.nodes[0].operator for action in first.computes] == ["Conv", "Conv"]
    assert [action.nodes[0].operator for action in second.computes] == ["Conv", "Add"]
    assert first.kept == first.computes[1].outputs


def test_a_layer_that_the_device_refuses_stays_on_the_host_with_the_devices_reason():
    net = Qdq()
    net.rounded(net.image_conv())
    lowering, (group,) = groups_of(net.model([1, 6, 4, 4]), lambda layer: "it is too large")
    assert [lowering.why_on_host(node) for node in group.nodes if node.operator == "Conv"] == [
        "it is too large"
    ]


@pytest.mark.parametrize(("width", "starts"), [(1, 1), (256, 2)])
def test_a_layer_stays_on_the_host_if_that_costs_less_than_a_start(dev, width, starts):
    net = Qdq()
    x = net.rounded(net.add("MatMul", net.rounded("x"), net.weights(256, 256)))
    net.rounded(net.add("MatMul", net.rounded(net.add("Softmax", x)), net.weights(256, width)))
    report = dev.load_model(net.model([64, 256])).report()
    assert report.starts == starts
    assert any("costs less on the host" in node.note for node in report.nodes) == (starts == 1)


def pooled(builder, channels=16):
    layer = MaxPool(input_dtype=BYTE, channels=channels, window=Window((2, 2)), epilogue=Epilogue(dtype=BYTE))
    return builder.apply(layer, Tensor((1, 4, 4, channels), BYTE, "x"))


def fused(builder, *outputs):
    tasks, outputs = fuse([Task(operation, []) for operation in builder.operations], outputs, supports_all)
    return [task.operation for task in tasks], outputs


def test_the_parts_of_a_concatenation_are_written_in_place_through_the_table_after_it():
    builder = Builder(supports_all)
    joined = concatenate(builder, [pooled(builder), pooled(builder, 5)], axis=3)
    operations, (output,) = fused(builder, builder.look_up(joined, REVERSING_TABLE))
    assert [(each.output.base, each.output.first_channel) for each in operations] == [
        (output.base, 0),
        (output.base, 16),
    ]
    assert all(np.array_equal(each.layer.epilogue.table, REVERSING_TABLE) for each in operations)


@pytest.mark.parametrize(("also_read", "count"), [(slice(0, 16), 1), (slice(16, 32), 2)])
def test_a_table_moves_only_into_a_layer_whose_result_nothing_else_reads(also_read, count):
    builder = Builder(supports_all)
    halves = pooled(builder), pooled(builder)
    joined = concatenate(builder, halves, axis=3)
    result = builder.look_up(joined.channel_range(16, 32), REVERSING_TABLE)
    operations, _ = fused(builder, result, joined[:, :, :, also_read])
    assert len(operations) == 1 + count


def test_plans_for_other_shapes_share_their_layers_and_sessions(dev):
    model = quantize(graphs.resnet(Network()))
    loaded, plans = dev.load_model(model), []
    for batch in 2, 3:
        loaded.run(None, {"x": random_input(model, batch=batch)})
        plans.append(loaded._plan)
    first, second = (
        [each.layer for each in plan.device_stages[0].executable.graph.operations] for plan in plans
    )
    assert first == second
    assert plans[0].host_stages[0].session is plans[1].host_stages[0].session
