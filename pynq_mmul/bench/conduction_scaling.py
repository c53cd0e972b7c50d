"""Weak scaling of a conduction solve over simulated boards, each checked against one device's bits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import api
from ..distributed.ring import cluster
from ..measure.references import require_same
from ..operations.run import duration
from ..poisson.conduction.gradients import SWEEPS_PER_STEP
from ..poisson.partition import CONDUCTION_HALO
from ..support.table import Table
from . import Settings
from .curves import ring_config
from .ethernet_model import ASSUMPTIONS, GridCall

# On each board. A narrow grid is quicker to simulate, and scales worse than a wide one.
SLAB_SHAPE, QUICK_SLAB_SHAPE = (1024, 128), (384, 32)
BOARDS, QUICK_BOARDS = (1, 8), (1, 2)


class Cost(NamedTuple):
    """Of a repeated solve."""

    steps: int
    starts: int
    cycles: int
    projected_seconds: float  # with the host's time


def run(settings: Settings) -> Iterator[Table]:
    config = ring_config(settings, "conduction-scaling")
    rows, columns = QUICK_SLAB_SHAPE if settings.quick else SLAB_SHAPE
    table = Table(
        f"Weak scaling of a repeated solve: {rows}×{columns} cells on each simulated {config} board, 1 Gb/s",
        ["Boards", "Steps", "Starts", "Cycles", "Efficiency", "Projected under MPI", "Its efficiency"],
        note=f"The projection includes the hosts' time. {ASSUMPTIONS}",
    )
    all_boards = QUICK_BOARDS if settings.quick else BOARDS
    costs = {boards: _solve(config, boards, rows, columns) for boards in all_boards}
    alone = costs[1]
    for boards, cost in costs.items():
        in_fabric = f"{cost.cycles:,}", f"{alone.cycles / cost.cycles:.1%}"
        with_host = (
            duration(cost.projected_seconds),
            f"{alone.projected_seconds / cost.projected_seconds:.0%}",
        )
        table.add(boards, cost.steps, cost.starts, *in_fabric, *with_host)
    yield table


def _solve(config: str, boards: int, rows: int, columns: int) -> Cost:
    """A long strip of two materials, heated evenly, with its edges held at zero."""
    k = np.ones((boards * rows, columns), np.float32)
    k[:, 3 * columns // 4 :] = 4.4
    with cluster(boards, config) as ring, api.open("numpy") as host:
        solution = ring.poisson(k.shape, k=k).solve(0, 1)
        require_same(solution.u, host.poisson(k.shape, k=k).solve(0, 1).u, ring.description)
        run = ring.last_run
    assert run and run.cycles and run.projected_seconds
    call = GridCall("conduction", rows, columns, CONDUCTION_HALO, run.starts)
    seconds = run.projected_seconds + call.host_seconds(boards)
    return Cost(solution.iterations // SWEEPS_PER_STEP, run.starts, run.cycles, seconds)
