"""Weak and strong scaling of Jacobi over simulated boards, beside the analytic model."""

import io
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from ..distributed.ring import cluster
from ..hardware.config import Config, load_config
from ..measure.references import random_grids, reference_sweeps, require_same
from ..operations.run import duration
from ..sim.links import LINE_RATES, LinkedKria
from ..support.progress import Progress
from ..support.table import Table
from . import Settings
from .curves import ring_config, two_panels
from .ethernet_model import ASSUMPTIONS, GridCall
from .scaling_model import Model

SWEEPS = 64
BOARDS = (1, 2, 4, 8, 16, 25)
CURVE_COLUMNS = 64  # far narrower than the engine's widest grid, so that many points can be simulated
PROJECTED_ROWS = (65_536, 16_384, 4096, 1024)
WIDE_BOARDS = 4  # enough for boards with two neighbours, both ways up
FABRIC_NOTE = "The fabric's cycles, without the hosts' time."


@dataclass(frozen=True)
class Point:
    """One simulation: a ring, and the size of the whole grid on it."""

    link: str
    boards: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Study:
    """A problem whose efficiency is followed as the ring grows."""

    weak: bool  # `rows` is for each board, and not for all together
    rows: int
    columns: int

    @property
    def name(self) -> str:
        return f"weak, {self.rows:,} rows a board" if self.weak else f"strong, {self.rows:,} rows"

    def point(self, link: str, boards: int) -> Point:
        rows = self.rows * boards if self.weak else self.rows
        return Point(link if boards > 1 else "1g", boards, rows, self.columns)

    def efficiency(self, boards: int, time_alone: float, time: float) -> float:
        speed_up = time_alone / time
        return speed_up if self.weak else speed_up / boards


def run(settings: Settings) -> Iterator[Table]:
    config = load_config(ring_config(settings, "scaling"))
    boards = BOARDS[:3] if settings.quick else BOARDS
    studies = _narrow_studies(config, settings.quick)
    wide_studies = _wide_studies(config, settings.quick)
    points = {study.point(link, count) for study in studies for link in LINE_RATES for count in boards}
    points |= {study.point("1g", count) for study in wide_studies for count in (1, WIDE_BOARDS)}
    cycles = _simulate_all(config, points)
    for study in studies:
        yield _curve_table(config, study, boards, cycles)
    yield _wide_table(config, wide_studies, WIDE_BOARDS, cycles)
    yield _projection_table(config)
    if settings.plot_folder:
        _plot(settings, config, studies, boards, cycles)


def _narrow_studies(config: Config, quick: bool) -> list[Study]:
    """Those that are simulated at every size of ring."""
    columns = min(CURVE_COLUMNS, config.engines.jacobi_width)
    weak, strong = partial(Study, weak=True, columns=columns), partial(Study, weak=False, columns=columns)
    if quick:
        return [weak(rows=64), strong(rows=256)]
    return [weak(rows=1024), strong(rows=16_384), strong(rows=2048)]


def _wide_studies(config: Config, quick: bool) -> list[Study]:
    """Those that are simulated only on one board and on a small ring, since they take long."""
    widest = config.engines.jacobi_width
    if quick:
        return [Study(weak=True, rows=64, columns=2 * widest)] if widest <= CURVE_COLUMNS else []
    return [Study(weak=True, rows=1024, columns=width) for width in (widest, 2 * widest)]


def simulate(config: str, point: Point) -> int:
    """Runs every board, and checks the bits against one device's. Returns the cycles."""
    u, f = random_grids(point.rows, point.columns)
    with cluster(point.boards, config, point.link) as ring:
        require_same(
            ring.jacobi(u, f, iterations=SWEEPS).u, reference_sweeps(u, f, SWEEPS).u, ring.description
        )
        assert ring.last_run and ring.last_run.cycles
        return ring.last_run.cycles


def _simulate_all(config: Config, points: set[Point]) -> dict[Point, int]:
    LinkedKria("rtl", config)  # builds the models once, before the workers want them
    longest_first = sorted(points, key=lambda point: -point.rows * point.columns)
    with Progress("simulating", len(points), "rings", ticking=True) as progress:
        pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"), initializer=_hush)
        try:
            results = pool.map(simulate, [config.name] * len(points), longest_first)
            cycles = {}
            for point, result in zip(longest_first, results, strict=True):
                cycles[point] = result
                progress.advance()
            return cycles
        finally:
            pool.shutdown(cancel_futures=True)


def _hush() -> None:
    """The progress of many workers would only be noise."""
    sys.stderr = io.StringIO()


def _modelled(config: Config, point: Point) -> float:
    return Model(config, point.link).cycles(point.boards, point.rows, point.columns, SWEEPS)


def _simulated_efficiency(study: Study, link: str, boards: int, cycles: dict[Point, int]) -> float:
    return study.efficiency(boards, cycles[study.point(link, 1)], cycles[study.point(link, boards)])


def _modelled_efficiency(config: Config, study: Study, link: str, boards: int) -> float:
    return study.efficiency(boards, *(_modelled(config, study.point(link, n)) for n in (1, boards)))


def _projected_seconds(config: Config, point: Point) -> float:
    """Of a whole call under MPI: the modelled cycles, and a host's time."""
    rows = -(-point.rows // point.boards)
    call = GridCall("sweeps", rows, point.columns, halo_rows=config.engines.jacobi_stages, starts=1)
    return _modelled(config, point) / (config.clock_mhz * 1e6) + call.host_seconds(point.boards)


def _curve_table(config: Config, study: Study, boards: tuple[int, ...], cycles: dict[Point, int]) -> Table:
    headings = [
        f"{link[:-1]} Gb/s: {what}" for link in LINE_RATES for what in ("cycles", "efficiency", "model")
    ]
    table = Table(
        f"Scaling on simulated {config.name} boards: {study.name}, {study.columns} columns, {SWEEPS} sweeps",
        ["boards", *headings],
        note=FABRIC_NOTE,
    )
    for count in boards:
        cells = []
        for link in LINE_RATES:
            point = study.point(link, count)
            efficiency = _simulated_efficiency(study, link, count, cycles)
            cells += [f"{cycles[point]:,}", f"{efficiency:.1%}", f"{_modelled(config, point):,.0f}"]
        table.add(count, *cells)
    return table


def _wide_table(config: Config, studies: list[Study], boards: int, cycles: dict[Point, int]) -> Table:
    table = Table(
        f"Wide grids: {boards} simulated {config.name} boards, 1 Gb/s, against one board with no halos",
        ["measure", "result"],
        note=FABRIC_NOTE,
    )
    for study in studies:
        efficiency = _simulated_efficiency(study, "1g", boards, cycles)
        table.add(f"{study.name}, {study.columns:,} columns", f"{efficiency:.1%}")
    worst = max(abs(_modelled(config, point) / taken - 1) for point, taken in cycles.items())
    measure = f"the model's largest error, over {len(cycles)} simulations"
    table.add(measure, f"{worst:.1%}")
    return table


def _projection_table(config: Config) -> Table:
    widest, boards = config.engines.jacobi_width, BOARDS[-1]
    widths = (widest // 4, widest, 4 * widest)
    table = Table(
        f"Projected with the hosts' time: {SWEEPS} sweeps on {boards} {config.name} boards at 1 Gb/s",
        ["scaling", *(f"{columns:,} columns" for columns in widths)],
        note=ASSUMPTIONS,
    )
    for weak, rows in (True, 1024), *((False, rows) for rows in PROJECTED_ROWS):
        cells = []
        for columns in widths:
            study = Study(weak, rows, columns)
            alone, on_ring = (_projected_seconds(config, study.point("1g", count)) for count in (1, boards))
            cells.append(f"{duration(on_ring)}, {study.efficiency(boards, alone, on_ring):.0%}")
        table.add(study.name, *cells)
    return table


def _plot(
    settings: Settings,
    config: Config,
    studies: list[Study],
    boards: tuple[int, ...],
    cycles: dict[Point, int],
) -> None:
    every = range(1, boards[-1] + 1)
    title = f"Jacobi on {config.name} boards: points are simulated, and lines are the model"
    with two_panels(settings, "scaling", title) as (weak, strong):
        for study in studies:
            panel = weak if study.weak else strong
            for link in LINE_RATES:
                modelled = [100 * _modelled_efficiency(config, study, link, count) for count in every]
                (line,) = panel.plot(every, modelled, label=f"{study.name}, {link[:-1]} Gb/s")
                simulated = [100 * _simulated_efficiency(study, link, count, cycles) for count in boards]
                panel.plot(boards, simulated, "o" if link == "1g" else "x", color=line.get_color())
            panel.set(xlabel="boards", ylabel="efficiency, %", ylim=(0, 105))
