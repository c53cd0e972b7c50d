"""A comparison as text, as JSON and as a chart."""

import json
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from ..operations.run import duration
from ..support.convergence import new_figure
from ..support.table import Table
from .measure import Measurement

# Of plain C's call. With less in its loops, a speed-up of calls would mostly compare Python's overheads.
MIN_LOOP_SHARE = 0.8
TOO_SMALL = (
    "This problem is too small to compare whole calls: plain C's loops take {loops}, and the rest of its "
    "{call} call is Python. Compare the kernels, or try a larger problem."
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """The measurements of one job on several devices. It prints as a report, in a notebook too."""

    title: str
    reference: str
    measurements: list[Measurement]
    absent: dict[str, str]  # why each other device did not run

    @property
    def correct(self) -> bool:
        return all(measurement.correct for measurement in self.measurements)

    @property
    def ranked(self) -> list[Measurement]:
        """The real devices, fastest first. A simulator's wall time is no hardware's speed."""
        real = [measurement for measurement in self.measurements if not measurement.simulated]
        return sorted(real, key=lambda measurement: (not measurement.correct, measurement.median_seconds))

    @property
    def too_small(self) -> bool:
        c = self._plain_c()
        return c is not None and (c.kernel_seconds or 0) < MIN_LOOP_SHARE * c.median_seconds

    def speedup(self, measurement: Measurement) -> float | None:
        """Of the whole call over plain C's, by the warm medians. A problem that is `too_small` has none."""
        c = self._plain_c()
        if c is None or self.too_small or not _is_comparable(measurement):
            return None
        return _ratio(c.median_seconds, measurement.median_seconds)

    def kernel_speedup(self, measurement: Measurement) -> float | None:
        """Of the computation alone, by the device's own clock, over plain C's loops as timed inside C."""
        c = self._plain_c()
        if c is None or not _is_comparable(measurement):
            return None
        return _ratio(c.kernel_seconds, measurement.kernel_seconds)

    def to_json(self) -> str:
        report = {
            "job": self.title,
            "reference": self.reference,
            "too_small": self.too_small,
            "devices": [self._figures(each) for each in [*self.ranked, *self._simulated()]],
            "not_run": self.absent,
        }
        return json.dumps(report, indent=2)

    def plot(self, figure: Any = None) -> Any:
        """Draws the warm times on a Matplotlib figure, with projections hatched, and returns it."""
        figure = figure or new_figure(width=8)
        axes = figure.subplots()
        for each in self.ranked:
            _draw_measured(axes, each, self.speedup(each))
        for each in self._simulated():
            if each.projected_seconds and each.correct:
                _draw_projected(axes, each, each.projected_seconds)
        axes.set(title=self.title, xlabel="seconds: median and range of the warm runs", xscale="log")
        shortest, longest = axes.get_xlim()
        axes.set_xlim(shortest / 2, longest * max(3, (longest / shortest) ** 0.5))  # room for the labels
        axes.invert_yaxis()
        return figure

    def __str__(self) -> str:
        tables = [str(table) for table in (self._measured_table(), self._simulated_table()) if table.rows]
        legend = "\n".join(f"- {each.device}: {each.description}" for each in self.measurements)
        absent = "\n".join(
            f"- {name} did not run: {textwrap.indent(why, '  ').lstrip()}"
            for name, why in self.absent.items()
        )
        checked = f"Every result was compared bit for bit with {self.reference}." if tables else ""
        advice = ""
        if self.too_small and (c := self._plain_c()):
            advice = TOO_SMALL.format(loops=_time(c.kernel_seconds), call=_time(c.median_seconds))
        return "\n\n".join(filter(None, [self.title, *tables, advice, checked, legend, absent]))

    __repr__ = _repr_markdown_ = __str__

    def _plain_c(self) -> Measurement | None:
        return next((each for each in self.measurements if each.device == "c"), None)

    def _figures(self, measurement: Measurement) -> dict[str, Any]:
        return {
            **asdict(measurement),
            "median_seconds": measurement.median_seconds,
            "speedup_over_c": self.speedup(measurement),
            "kernel_speedup_over_c": self.kernel_speedup(measurement),
        }

    def _simulated(self) -> list[Measurement]:
        return [measurement for measurement in self.measurements if measurement.simulated]

    def _measured_table(self) -> Table:
        columns = ["Device", "Result", "Set-up", "First call", "Warm call", "Spread (runs)", "Kernel"]
        table = Table(
            "Measured on this machine",
            [*columns, "Transfers", "Kernel speed-up", "Call speed-up"],
            note="Python times the calls, a device its own kernels and transfers, and C its own loops.",
        )
        for each in self.ranked:
            warm = each.warm_seconds
            table.add(
                each.device,
                _verdict(each),
                *map(_time, (each.setup_seconds, each.first_seconds, each.median_seconds)),
                f"{duration(min(warm))} to {duration(max(warm))} ({len(warm)})",
                *map(_time, (each.kernel_seconds, each.transfer_seconds)),
                *map(_factor, (self.kernel_speedup(each), self.speedup(each))),
            )
        return table

    def _simulated_table(self) -> Table:
        table = Table(
            "Simulated, and so not ranked",
            ["Device", "Result", "Cycles", "Projection", "Simulator's set-up", "Simulator's wall time"],
            note="A projection is cycles over the clock, with no host time. It is not a board measurement.",
        )
        for each in self._simulated():
            cycles = "no clock" if each.cycles is None else f"{each.cycles:,}"
            times = map(_time, (each.setup_seconds, each.median_seconds))
            table.add(each.device, _verdict(each), cycles, _projection(each), *times)
        return table


def _is_comparable(measurement: Measurement) -> bool:
    return measurement.correct and not measurement.simulated


def _ratio(baseline_seconds: float | None, seconds: float | None) -> float | None:
    return baseline_seconds / seconds if baseline_seconds and seconds else None


def _draw_measured(axes: Any, measurement: Measurement, speedup: float | None) -> None:
    """A bar for the whole call, with the range of its runs, and one for the kernel."""
    median, runs = measurement.median_seconds, measurement.warm_seconds
    label = duration(median)
    if speedup:
        label += f", {_factor(speedup)} plain C"
    elif not measurement.correct:
        label += ", WRONG"
    spread = [[median - min(runs)], [max(runs) - median]]
    colour = "C0" if measurement.correct else "C3"
    bars = axes.barh(f"{measurement.device}, whole call", median, xerr=spread, color=colour)
    axes.bar_label(bars, [label], padding=4)
    if measurement.kernel_seconds and measurement.correct:
        bars = axes.barh(f"{measurement.device}, kernel", measurement.kernel_seconds, color="C9")
        axes.bar_label(bars, [duration(measurement.kernel_seconds)], padding=4)


def _draw_projected(axes: Any, measurement: Measurement, seconds: float) -> None:
    name = f"{measurement.device} (simulated)"
    bars = axes.barh(name, seconds, color="white", edgecolor="grey", hatch="//")
    axes.bar_label(bars, [f"{_projection(measurement)}, projected"], padding=4)


def _verdict(measurement: Measurement) -> str:
    return "exact" if measurement.correct else "WRONG"


def _time(seconds: float | None) -> str:
    return duration(seconds) if seconds else "-"


def _factor(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def _projection(measurement: Measurement) -> str:
    if measurement.projected_seconds is None:
        return "-"
    return f"{duration(measurement.projected_seconds)} at {measurement.clock_mhz:g} MHz"
