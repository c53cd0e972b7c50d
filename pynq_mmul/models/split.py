"""The fourth pass: splits the actions that the outputs need into groups for the host and for the device."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..graph.tensor import Tensor
from .actions import Action, Compute, Key, Receive, Send
from .onnx_graph import Node, ancestors

# Rough costs on a Kria's processor, in instructions.
START_COST = 400_000  # with the host's stage that follows
COST_OF_BYTE_MOVED = 3
COST_OF_MAC = 0.5
COST_OF_ELEMENT = 3  # to dequantise, compute and quantise it


@dataclass
class HostGroup:
    """What the host runs between two starts."""

    nodes: list[Node]
    outputs: list[str] = field(default_factory=list)  # that later groups read, or the user

    @property
    def inputs(self) -> list[str]:
        return [name for name in _read_by(self.nodes) if isinstance(name, str)]


@dataclass
class DeviceGroup:
    """What runs in one start."""

    sends: list[Send] = field(default_factory=list)
    computes: list[Compute] = field(default_factory=list)
    receives: list[Receive] = field(default_factory=list)
    kept: list[Tensor] = field(default_factory=list)  # that later starts read

    @property
    def inputs(self) -> list[Key]:
        return _read_by([*self.sends, *self.computes])

    @property
    def saving(self) -> float:
        """What the host would need to do the work itself, less what it needs to have the device do it."""
        operations = [operation for action in self.computes for operation in action.operations]
        work = sum(
            COST_OF_MAC * each.macs + COST_OF_ELEMENT * math.prod(each.output.shape) for each in operations
        )
        moved = [*_read_by(self.computes), *(action.tensor for action in self.receives), *self.kept]
        size = sum(math.prod(each.shape) * each.dtype.itemsize for each in moved if isinstance(each, Tensor))
        return work - START_COST - COST_OF_BYTE_MOVED * size


Group = HostGroup | DeviceGroup


def split(
    outputs: Sequence[str], writers: Mapping[Key, Action], is_constant: Callable[[str], bool]
) -> list[Group]:
    """Operations run as early as they can, which takes the fewest starts, and the host's nodes as late."""
    groups: list[Group] = []
    computed: set[Key] = set()

    def add_host_group(needed: Iterable[Key]) -> None:
        nodes = ancestors(needed, lambda name: None if name in computed else writers.get(name))
        groups.append(HostGroup(nodes))
        # Each group makes its own constants, and keeps no float that it can make again of a byte.
        for node in nodes:
            if node.operator not in ("DequantizeLinear", "Constant") and not is_constant(node.outputs[0]):
                computed.update(node.outputs)

    for group in _device_groups(ancestors(outputs, writers.get)):
        add_host_group(action.name for action in group.sends)
        groups.append(group)
        computed.update(action.name for action in group.receives)
    add_host_group(outputs)
    return _with_outputs(groups, outputs)


def not_worth_a_start(groups: Sequence[Group]) -> list[Node]:
    """The nodes of each start that costs the host more than their work would.

    If that is so of every start, the model is a toy or a test, and the device keeps all that it can run.
    """
    starts = [group for group in groups if isinstance(group, DeviceGroup)]
    losing = [group for group in starts if group.saving < 0]
    if len(losing) == len(starts):
        return []
    return [node for group in losing for action in group.computes for node in action.nodes]


def _device_groups(actions: Sequence[Action]) -> list[DeviceGroup]:
    earliest: dict[Key, int] = defaultdict(int)  # the first group that can read each tensor
    groups: dict[int, DeviceGroup] = defaultdict(DeviceGroup)
    sends = {action.tensor: action for action in actions if isinstance(action, Send)}
    for action in actions:
        index = max((earliest[name] for name in action.inputs), default=0)
        if isinstance(action, Compute):
            group = groups[index]
            group.computes.append(action)
            # A send is only a view, so each group that reads it has its own.
            group.sends += [sends[x] for x in action.inputs if x in sends and sends[x] not in group.sends]
        elif isinstance(action, Receive):
            groups[index].receives.append(action)
            index += 1
        earliest.update(dict.fromkeys(action.outputs, index))
    return [groups[index] for index in sorted(groups)]


def _with_outputs(groups: list[Group], outputs: Sequence[str]) -> list[Group]:
    """Tells each group which of its results are read later, and drops those that have none."""
    needed: dict[Key, None] = dict.fromkeys(outputs)
    useful: list[Group] = []
    for group in reversed(groups):
        if isinstance(group, DeviceGroup):
            group.kept = [x for action in group.computes for x in action.outputs if x in needed]
        else:
            group.outputs = [name for node in group.nodes for name in node.outputs if name in needed]
            if not group.outputs:
                continue
            needed = {name: None for name in needed if name not in group.outputs}
        needed |= dict.fromkeys(group.inputs)
        useful.append(group)
    return useful[::-1]


def _read_by(actions: Sequence[Action]) -> list[Key]:
    """What these actions need from others."""
    written = {name for action in actions for name in action.outputs}
    return list(dict.fromkeys(name for action in actions for name in action.inputs if name not in written))
