"""The report of a model: where its work runs, and what a user can do about the part that is on the host."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ..support.table import Table


@dataclass(frozen=True)
class NodeReport:
    """Where one of the model's nodes runs."""

    name: str
    operator: str
    on_device: bool
    note: str = ""  # why it is on the host, or which layer it is part of
    cycles: int | None = None  # these two are for the node that heads a layer
    macs: int | None = None


@dataclass(frozen=True)
class Multiplications:
    """The multiply-accumulates of the model's products in one run."""

    on_device: int
    on_host: int
    uncounted: tuple[str, ...] = ()  # the operators of the host's other products


@dataclass(frozen=True)
class Report:
    """What `model.report()` gives. docs/photographs.md lists its fields."""

    device: str
    description: str
    simulated: bool
    nodes: list[NodeReport]  # without constants, and conversions that the layers make needless
    multiplications: Multiplications
    starts: int  # runs of layers with no host between them
    advice: str  # how to quantise the model, if it needs that
    macs_per_cycle: int | None  # the array's peak
    host_seconds: float | None  # all of the last run but waiting for the device, or simulating it
    nodes_seconds: float | None  # the part of that which the host's nodes took

    @property
    def layers(self) -> int:
        return len(self._heads)

    @property
    def device_share(self) -> float:
        """The share of the multiplications that the device does."""
        macs = self.multiplications
        return macs.on_device / (macs.on_device + macs.on_host) if macs.on_device else 0.0

    @property
    def cycles(self) -> int | None:
        return sum(node.cycles or 0 for node in self.nodes) or None

    @property
    def array_use(self) -> float | None:
        """The share of the array's peak that the last run reached, if the device counts cycles."""
        return self._use(self.multiplications.on_device, self.cycles)

    @property
    def summary(self) -> str:
        return f"{self.split_in_words(self.description)} {self.advice}".strip()

    def split_in_words(self, device: str) -> str:
        """How much of the work `device` does, in a sentence or two."""
        macs = self.multiplications
        layers = f"{counted(self.layers, 'layer')} in {counted(self.starts, 'start')}"
        if not self.layers:
            return "Nothing was offloaded."
        if not macs.on_device and (macs.on_host or macs.uncounted):
            return f"No product was offloaded. {device} runs only {layers}, with none of the multiplications."
        if not macs.on_device:
            return f"{device} runs {layers}. The model has no products."
        uncounted = f", apart from those of {' and '.join(macs.uncounted)}" if macs.uncounted else ""
        return (
            f"{device} runs {layers}, with {_percent(self.device_share)} of the multiplications{uncounted}."
        )

    def host_groups(self) -> list[str]:
        """A line for each reason that keeps nodes on the host, the commonest first."""
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for node in self.nodes:
            if not node.on_device:
                groups[node.note][node.operator] += 1
        return [
            f"{', '.join(f'{count:,} {operator}' for operator, count in operators.most_common())}: {reason}"
            for reason, operators in sorted(groups.items(), key=lambda group: -group[1].total())
        ]

    def __str__(self) -> str:
        opening = "\n".join(
            filter(None, [self.split_in_words(self.description), *self._last_run_lines(), self.advice])
        )
        groups = [f"- {line}" for line in self.host_groups()]
        on_host = "\n".join(["On the host:", *groups]) if groups else "No node runs on the host."
        return "\n\n".join(filter(None, [opening, on_host, self._layer_table()]))

    __repr__ = _repr_markdown_ = __str__

    @property
    def _heads(self) -> list[NodeReport]:
        return [node for node in self.nodes if node.macs is not None]

    def _use(self, macs: int | None, cycles: int | None) -> float | None:
        return macs / cycles / self.macs_per_cycle if macs and cycles and self.macs_per_cycle else None

    def _last_run_lines(self) -> list[str]:
        if self.host_seconds is None:
            return ["Run the model for the host's time and the array's use."]
        host = f"The host took {self.host_seconds * 1e3:,.2f} ms of the last run"
        if self.nodes_seconds:
            host += f", and its nodes {self.nodes_seconds * 1e3:,.2f} ms of that"
        if not self.layers:
            return [f"{host}."]
        if not self.cycles:
            return [f"{host}.", "The array's use is unknown, since this device counts no cycles; rtl does."]
        layers = f"The layers took {self.cycles:,} {'simulated ' * self.simulated}cycles"
        if self.array_use:
            layers += (
                f", and used {_percent(self.array_use)} of the array's {self.macs_per_cycle:,} multipliers"
            )
        return [f"{host}.", f"{layers}."]

    def _layer_table(self) -> str:
        parts: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes:
            parts[node.note].append(node.operator)
        timed = ["Cycles", "Use"] if self.cycles else []
        table = Table("", ["Layer", "Operators", "MACs", *timed])
        for head in self._heads:
            use = self._use(head.macs, head.cycles)
            figures = [f"{head.cycles or 0:,}", _percent(use) if use else ""] if timed else []
            operators = ", ".join([head.operator, *parts[part_of(head.name)]])
            table.add(head.name, operators, f"{head.macs:,}" if head.macs else "", *figures)
        return str(table) if table.rows else ""


def part_of(layer: str) -> str:
    """The note of a node that runs inside another's layer."""
    return f"part of {layer}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _percent(share: float) -> str:
    """It reads 0% or 100% only where that is exact."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{share:.1%}"
